//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/test/internal/await"
	"github.com/cordwood-io/cordwood/test/internal/nodetest"
)

func helm(ns *nodetest.Namespace, values string, args ...string) error {
	if args[0] != "uninstall" {
		args = append(args, "--values=-")
	}
	_, err := nodetest.Try(values, "helm", append(args, "--namespace="+ns.Name, "--wait", "--timeout="+await.Timeout.String())...)
	return err
}

// topicChart writes an application's chart. Helm renders its large numbers with an exponent.
func topicChart(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	err := os.CopyFS(dir, fstest.MapFS{
		"Chart.yaml":  {Data: []byte("{apiVersion: v2, name: shop, version: 1.0.0}")},
		"values.yaml": {Data: []byte("{partitions: 2, retention: 604800000}")},
		"templates/topic.yaml": {Data: []byte(`
apiVersion: cordwood.io/v1alpha1
kind: Topic
metadata:
  name: {{ .Release.Name }}
spec:
  topicName: orders
  partitions: {{ .Values.partitions }}
  config:
    retention.ms: {{ .Values.retention }}
    delete.retention.ms: {{ .Values.retention | quote }}
`)},
	})
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestHelmWaitsForAGoodTopicAndFailsOnAStalledOne(t *testing.T) {
	t.Parallel()
	ns := nodetest.New(t)
	chart := topicChart(t)
	// Nothing waits here but Helm.
	expectServing := func(err error, partitions int32, retention string) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		var topic v1alpha1.Topic
		ns.Get("orders", &topic)
		if s := topic.Status; s.AvailablePartitions != partitions || s.Config["retention.ms"] != retention || s.Config["delete.retention.ms"] != retention {
			t.Fatalf("Helm returned at %+v, want %d writable partitions and a retention of %s", s, partitions, retention)
		}
	}
	expectServing(helm(ns, "{}", "install", "orders", chart), 2, "604800000")
	expectServing(helm(ns, "{partitions: 3, retention: 2592000000}", "upgrade", "orders", chart), 3, "2592000000")

	// The second release claims the Kafka name that the first has.
	err := helm(ns, "{}", "install", "rival", chart)
	if err == nil || !strings.Contains(err.Error(), "Failed") || strings.Contains(err.Error(), "deadline exceeded") {
		t.Fatalf("Helm said %v, want it to fail on the Topic before its timeout", err)
	}
	ns.AwaitCondition("rival", v1alpha1.ConditionStalled)

	if err := helm(ns, "", "uninstall", "rival", "orders"); err != nil {
		t.Fatal(err)
	}
	if claims := ns.Claims("orders"); len(claims) != 1 || claims[0].DeletionTimestamp != nil {
		t.Errorf("the uninstall left the claims %v, want the Topic's one", claims)
	}
}

// Each value is one that a typed round trip would respell or drop, and each mark one that a GitOps tool prunes by.
const syncedTopic = `{
  "apiVersion": "cordwood.io/v1alpha1", "kind": "Topic",
  "metadata": {
    "name": "orders",
    "labels": {"app.kubernetes.io/instance": "synced-app", "kustomize.toolkit.fluxcd.io/name": "synced-app"},
    "annotations": {"argocd.argoproj.io/tracking-id": "synced-app:cordwood.io/Topic:shop/orders"}
  },
  "spec": {
    "cluster": "cordwood", "partitions": 2, "replicas": 1,
    "config": {
      "retention.ms": "168h", "segment.ms": 604800000, "retention.bytes": "64Mi", "segment.bytes": "16777216",
      "cleanup.policy": "delete, compact", "min.cleanable.dirty.ratio": 0.25, "preallocate": "false"
    },
    "storage": {"size": "1024Mi"},
    "pod": {"tolerations": [], "labels": {}, "resources": {"requests": {"cpu": "0.01"}}}
  }
}`

func TestSyncedTopicShowsNoDiffAndItsMarksReachNoChild(t *testing.T) {
	t.Parallel()
	ns := nodetest.New(t)
	ns.Apply(syncedTopic)
	ns.AwaitReady("orders")
	ns.AwaitCondition("orders", v1alpha1.ConditionGroupsAvailable)

	var synced, live unstructured.Unstructured
	decodeJSON(t, syncedTopic, &synced)
	decodeJSON(t, ns.Kubectl("get", "topic/orders", "--output=json"), &live)
	if diff := cmp.Diff(synced.Object["spec"], live.Object["spec"]); diff != "" || live.GetGeneration() != 1 || len(live.GetFinalizers()) > 0 {
		t.Errorf("generation %d has the finalizers %v and this spec (-synced +live):\n%s", live.GetGeneration(), live.GetFinalizers(), diff)
	}
	for _, serverSide := range []bool{false, true} {
		if diff, err := ns.TryKubectl(syncedTopic, "diff", "--filename=-", fmt.Sprint("--server-side=", serverSide)); err != nil {
			t.Errorf("%v\n%s", err, diff)
		}
	}

	const kinds = "pvc,pods,statefulsets,services,secrets,configmaps,serviceaccounts,roles,rolebindings,pdb,partitions,daemons.cordwood.io"
	children := ns.Kubectl("get", kinds, "--output=json") + ns.Kubectl("get", "topic", v1alpha1.OffsetsResourceName(v1alpha1.DefaultCluster), "--output=json")
	for _, mark := range []string{"synced-app", `"app.kubernetes.io/instance"`} {
		if strings.Contains(children, mark) {
			t.Errorf("%s is on an object that the operator made:\n%s", mark, children)
		}
	}
	claim := ns.Claims("orders")[0]
	if options := claim.Annotations["argocd.argoproj.io/sync-options"]; !strings.Contains(options, "Prune=false") || len(claim.OwnerReferences) > 0 {
		t.Errorf("a sync could remove the claim: its options are %q and its owners %v", options, claim.OwnerReferences)
	}
}

func decodeJSON(t *testing.T, text string, into any) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), into); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
}

// The node's own operator, which watches every namespace, gives way to the chart's.
func TestChartRunsAnOperatorHeldToOneNamespace(t *testing.T) {
	nodetest.StopOperator(t)
	const image, assignedGroup = "localhost/cordwood:chart", 1000670000
	nodetest.LoadImage(t, image)
	home, watched, other := nodetest.New(t), nodetest.New(t), nodetest.New(t)
	other.ApplyTopic("orders", "{}")
	values := fmt.Sprintf(`
image: %s
crds: {install: false}
operator: {replicas: 2}
watchNamespaces: [%s]
readNodes: false
openshift: true
defaults:
  storage: {size: 500Mi}
  pod:
    tolerations: [{key: storage, operator: Exists}]
    securityContext: {fsGroup: %d} # as OpenShift would assign it`, image, watched.Name, assignedGroup)
	if err := helm(home, values, "install", "cordwood", nodetest.RepoPath(t, "charts/cordwood")); err != nil {
		t.Fatal(err)
	}

	orders := startTopic(watched, "orders", "{}")
	orders.Produce(t, []string{"before"})
	pod := watched.Pods("orders")[0]
	for what, c := range map[string]struct{ got, want any }{
		"image":      {pod.Spec.Containers[0].Image, image},
		"toleration": {pod.Spec.Tolerations[0].Key, "storage"},
		"ids":        {[]*int64{pod.Spec.SecurityContext.RunAsUser, pod.Spec.SecurityContext.RunAsGroup, pod.Spec.SecurityContext.FSGroup}, []*int64{nil, nil, new(int64(assignedGroup))}},
		"size":       {watched.Claims("orders")[0].Spec.Resources.Requests.Storage().String(), "500Mi"},
		"leases":     {len(strings.Fields(home.Kubectl("get", "leases", "--output=jsonpath={.items[*].spec.holderIdentity}"))), 1},
		"elsewhere":  {other.Kubectl("get", "topic/orders", "--output=jsonpath={.status.observedGeneration}"), "-1"},
	} {
		if diff := cmp.Diff(c.want, c.got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", what, diff)
		}
	}
	other.Kubectl("delete", "topic/orders")

	if err := helm(home, "", "uninstall", "cordwood"); err != nil {
		t.Fatal(err)
	}
	home.AwaitGone("pods")
	watched.Kubectl("delete", "pod", pod.Name)
	orders.Produce(t, []string{"after"})
	orders.Expect(t, []string{"before", "after"})
}

//go:build e2e

package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/test/internal/kafkatest"
	"github.com/cordwood-io/cordwood/test/internal/nodetest"
)

const (
	stockedSpec = "{partitions: 2}"
	// children are the kinds that the operator makes, apart from PVCs and the cluster's own Secret and ConfigMap.
	children = "cordwood,statefulsets,pods,services"
)

// A stock is a Topic of two partitions with records in both, and a group partway through them.
type stock struct {
	first   kafkatest.Partition
	records [2][]string
}

func newStock(t *testing.T, ns *nodetest.Namespace, name, spec string) *stock {
	t.Helper()
	s := &stock{first: startTopic(ns, name, spec)}
	s.add(t)
	return s
}

func (s *stock) add(t *testing.T) {
	t.Helper()
	for i := range s.records {
		p := sibling(s.first, i)
		more := kafkatest.Values(p.String(), 100+len(s.records[i])+i)
		p.Produce(t, more)
		s.records[i] = append(s.records[i], more...)
		p.Commit(t, "billing", int64(len(s.records[i])/2))
	}
}

// expectBack checks that every record and committed offset is there, and that more can follow.
func (s *stock) expectBack(t *testing.T, ns *nodetest.Namespace) {
	t.Helper()
	s.first.Bootstrap = ns.AwaitReady(s.first.Topic)
	for i, records := range s.records {
		p := sibling(s.first, i)
		p.Expect(t, records)
		if got, want := p.Committed(t, "billing"), int64(len(records)/2); got != want {
			t.Fatalf("the committed offset of %s is %d, want %d", p, got, want)
		}
	}
	s.add(t)
}

func deleteTopic(ns *nodetest.Namespace, name string, flags ...string) {
	ns.Kubectl(append([]string{"delete", "topic", name, "--timeout=2m"}, flags...)...)
	ns.AwaitGone(children, "--selector="+v1alpha1.TopicLabel+"="+name)
}

func TestDeletedTopicComesBack(t *testing.T) {
	t.Parallel()
	ns := nodetest.New(t)
	orders := newStock(t, ns, "orders", stockedSpec)

	t.Log("after the last Topic took the offsets Topic with it")
	deleteTopic(ns, "orders")
	ns.AwaitGone(children)
	ns.ApplyTopic("orders", stockedSpec)
	orders.expectBack(t, ns)

	t.Log("after another Topic came in between and took its broker id")
	deleteTopic(ns, "orders")
	ns.AwaitGone(children)
	payments := newStock(t, ns, "payments", stockedSpec)
	ns.ApplyTopic("orders", stockedSpec)
	orders.expectBack(t, ns)
	payments.expectBack(t, ns)

	t.Log("with nothing left but the PVCs")
	deleteTopic(ns, "orders")
	deleteTopic(ns, "payments")
	ns.AwaitGone(children)
	ns.Kubectl("delete", "secrets,configmaps,serviceaccounts,roles,rolebindings", "--all")
	ns.Apply(nodetest.TopicManifest("payments", stockedSpec) + nodetest.TopicManifest("orders", stockedSpec))
	orders.expectBack(t, ns)
	payments.expectBack(t, ns)
}

func TestTopicAppliedRightAfterItsDeletionComesBack(t *testing.T) {
	t.Parallel()
	ns := nodetest.New(t)
	const spec = "{partitions: 2, replicas: 3}"
	orders := newStock(t, ns, "orders", spec)
	// This is what Argo CD does for Force=true,Replace=true.
	if _, err := ns.TryKubectl(nodetest.TopicManifest("orders", spec), "replace", "--force", "--filename=-"); err != nil {
		t.Fatal(err)
	}
	orders.expectBack(t, ns)
}

// backUp returns the objects as a backup tool restores them: with no UID, owner, status or address.
func backUp(t *testing.T, ns *nodetest.Namespace, kinds string, flags ...string) string {
	t.Helper()
	var list unstructured.UnstructuredList
	if err := list.UnmarshalJSON([]byte(ns.Kubectl(append([]string{"get", kinds, "--output=json"}, flags...)...))); err != nil {
		t.Fatal(err)
	}
	list.Items = slices.DeleteFunc(list.Items, func(item unstructured.Unstructured) bool {
		return item.GetName() == "default" || item.GetName() == "kube-root-ca.crt"
	})
	for _, item := range list.Items {
		delete(item.Object, "status")
		for _, field := range []string{"uid", "resourceVersion", "ownerReferences", "creationTimestamp", "generation"} {
			unstructured.RemoveNestedField(item.Object, "metadata", field)
		}
		// A claim that still said that it is bound would be taken for a second one on its volume.
		unstructured.RemoveNestedField(item.Object, "metadata", "annotations", "pv.kubernetes.io/bind-completed")
		if address, _, _ := unstructured.NestedString(item.Object, "spec", "clusterIP"); address != "None" {
			unstructured.RemoveNestedField(item.Object, "spec", "clusterIP")
			unstructured.RemoveNestedField(item.Object, "spec", "clusterIPs")
		}
	}
	backup, err := json.Marshal(&list)
	if err != nil {
		t.Fatal(err)
	}
	return string(backup)
}

func TestNamespaceRestoredFromABackupRecovers(t *testing.T) {
	t.Parallel()
	ns := nodetest.New(t)
	orders := newStock(t, ns, "orders", stockedSpec)
	// In the order of a restore: the Topics come last.
	claims := backUp(t, ns, "pvc")
	others := backUp(t, ns, "secrets,configmaps,serviceaccounts,roles,rolebindings,services,statefulsets,poddisruptionbudgets,daemons.cordwood.io,partitions,topics")
	namespace := backUp(t, ns, "namespaces", "--field-selector=metadata.name="+ns.Name)
	volumes := strings.Fields(ns.Kubectl("get", "pvc", `--output=jsonpath={range .items[*]}pv/{.spec.volumeName} {end}`))
	patchVolumes := func(patch string) {
		ns.Kubectl(append([]string{"patch", "--patch=" + patch}, volumes...)...)
	}

	patchVolumes(`{"spec": {"persistentVolumeReclaimPolicy": "Retain"}}`)
	ns.Kubectl("delete", "namespace", ns.Name, "--timeout=2m")
	patchVolumes(`{"spec": {"claimRef": {"uid": null, "resourceVersion": null}}}`)
	ns.Apply(namespace)
	ns.Apply(claims)
	ns.Apply(others)

	orders.expectBack(t, ns)
	patchVolumes(`{"spec": {"persistentVolumeReclaimPolicy": "Delete"}}`)

	// The restored children belong to their Topics again.
	deleteTopic(ns, "orders")
	ns.AwaitGone(children)
}

func TestContradictingManifestStallsAndDeletesNothing(t *testing.T) {
	t.Parallel()
	ns := nodetest.New(t)
	orders := newStock(t, ns, "orders", stockedSpec)

	for _, wrong := range []struct{ spec, explained string }{
		// Either would destroy the data if it were acted on.
		{"{partitions: 1, config: {retention.ms: 1}, storage: {whenDeleted: Delete}}", "partitions"},
		{"{partitions: 2, topicName: refunds, config: {retention.ms: 1}, storage: {whenDeleted: Delete}}", "refunds"},
	} {
		deleteTopic(ns, "orders")
		ns.ApplyTopic("orders", wrong.spec)
		stalled := ns.AwaitCondition("orders", v1alpha1.ConditionStalled)
		if !strings.Contains(stalled.Message, wrong.explained) || !strings.Contains(stalled.Message, ordersClaim) {
			t.Errorf("%s is stalled with %q, want it to name %s and %s", wrong.spec, stalled.Message, wrong.explained, ordersClaim)
		}
	}

	deleteTopic(ns, "orders")
	ns.ApplyTopic("orders", stockedSpec)
	orders.expectBack(t, ns)
}

func TestWhenDeletedDeleteRemovesVolumesOnlyWithTheTopic(t *testing.T) {
	t.Parallel()
	ns := nodetest.New(t)
	const spec = "{partitions: 2, storage: {whenDeleted: Delete}}"
	orders := newStock(t, ns, "orders", spec)
	volume := ns.VolumeDir(ordersClaim)

	ns.Kubectl("delete", "statefulset", v1alpha1.StatefulSetName("orders"), "--cascade=foreground", "--timeout=2m")
	awaitServing(t, ns, orders.first)
	orders.expectBack(t, ns)

	deleteTopic(ns, "orders")
	ns.AwaitGone("pvc/" + ordersClaim)
	awaitRemoved(t, volume)

	// The offsets Topic's volume has stayed, but what it holds was committed on other data.
	p := startTopic(ns, "orders", spec)
	p.Expect(t, nil)
	if offset := p.Committed(t, "billing"); offset != -1 {
		t.Errorf("the new Topic has the old one's committed offset, %d", offset)
	}
}

func TestDeletionFinishesWithoutTheOperator(t *testing.T) {
	kept, doomed := nodetest.New(t), nodetest.New(t)
	doomed.ApplyTopic("orders", "{}")
	kept.ApplyTopic("scratch", "{storage: {whenDeleted: Delete}}")
	orders := newStock(t, kept, "orders", stockedSpec)
	kept.AwaitReady("scratch")
	doomed.AwaitReady("orders")

	startOperator := nodetest.StopOperator(t)
	orders.add(t) // clients do not need it either
	doomed.Kubectl("delete", "namespace", doomed.Name, "--wait=false")
	kept.Kubectl("delete", "topic", "scratch", "--cascade=foreground", "--wait=false")
	deleteTopic(kept, "orders", "--cascade=foreground")
	kept.AwaitGone(children+",pvc", "--selector="+v1alpha1.TopicLabel+"=scratch")
	doomed.AwaitGone("namespace/" + doomed.Name)
	startOperator()

	kept.ApplyTopic("orders", stockedSpec)
	orders.expectBack(t, kept)

	// A running operator does not prolong it by making the children again.
	deleteTopic(kept, "orders", "--cascade=foreground")
}

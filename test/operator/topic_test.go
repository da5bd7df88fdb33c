package operator

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/test/internal/nodetest"
)

func TestSteadyTopicsCostNoWrite(t *testing.T) {
	r := newRig(t)
	r.Apply(nodetest.Manifest("TopicCluster", "cordwood", "{}") + nodetest.Manifest("TopicUser", "app", "{}"))
	r.ApplyTopic("orders", "{partitions: 3, replicas: 3, config: {retention.ms: 7d}}")
	r.settled("orders")
	awaitObject(r, offsets, "to have three replicas", func(topic *v1alpha1.Topic) bool { return *topic.Spec.Replicas == 3 })
	r.settled(offsets)
	r.awaitReason("orders", v1alpha1.ConditionGroupsAvailable, "Serving")
	r.awaitEvents("CreatedVolume", "ScaledDaemons", "PlacedPartitions", "CreatedOffsetsTopic", "Ready")
	r.awaitPasses(2)

	r.kill()
	r.start()
	r.awaitPasses(2)
	if writes := r.writes(); writes != 0 {
		t.Errorf("a new operator made %d writes", writes)
	}
	if ready := r.metric(`cordwood_topic_ready\{`); ready != 2 {
		t.Errorf("the metrics show %g ready Topics, want 2", ready)
	}
}

func TestEditedAndDeletedChildrenAreRestored(t *testing.T) {
	r := newRig(t)
	r.ApplyTopic("orders", "{config: {retention.ms: -1}}")
	before := r.settled("orders")

	r.patch(&appsv1.StatefulSet{}, "cw-orders", "spec: {replicas: 0, persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}}")
	awaitObject(r, "cw-orders", "to be as it was", func(set *appsv1.StatefulSet) bool {
		return *set.Spec.Replicas == 1 && set.Spec.PersistentVolumeClaimRetentionPolicy.WhenDeleted == appsv1.RetainPersistentVolumeClaimRetentionPolicyType
	})
	r.patch(&corev1.Service{}, "cordwood-bootstrap", "spec: {selector: {app: other}}")
	awaitObject(r, "cordwood-bootstrap", "to select the cluster", func(service *corev1.Service) bool { return service.Spec.Selector["app"] == "" })
	r.patch(&rbacv1.Role{}, "cw-orders", "rules: []")
	awaitObject(r, "cw-orders", "to have rules", func(role *rbacv1.Role) bool { return len(role.Rules) > 0 })
	r.patch(&v1alpha1.Daemon{}, "cw-orders-0", "spec: {topics: []}")
	awaitObject(r, "cw-orders-0", "to have its topic", func(daemon *v1alpha1.Daemon) bool { return len(daemon.Spec.Topics) == 1 })

	recreated[appsv1.StatefulSet](r, "cw-orders")
	recreated[corev1.ServiceAccount](r, "cw-orders")
	recreated[rbacv1.Role](r, "cw-orders")
	recreated[rbacv1.RoleBinding](r, "cw-orders")
	recreated[corev1.Service](r, "cordwood-bootstrap")
	recreated[corev1.Service](r, "cordwood-daemons")
	recreated[corev1.Secret](r, "cordwood-peer")
	recreated[v1alpha1.Daemon](r, "cw-orders-0")
	recreated[v1alpha1.Partition](r, "orders-0")
	if after := r.settled("orders"); after.Status.TopicID != before.Status.TopicID {
		t.Errorf("the topic id went from %s to %s", before.Status.TopicID, after.Status.TopicID)
	}
}

func recreated[T any, P interface {
	*T
	client.Object
}](r *rig, name string) {
	r.t.Helper()
	before := awaitObject(r, name, "to exist", exists[P])
	r.must(r.Client.Delete(r.t.Context(), before))
	awaitObject(r, name, "to be made again", func(after P) bool { return after.GetUID() != before.GetUID() })
}

func TestPausedTopicIsLeftAlone(t *testing.T) {
	r := newRig(t)
	r.ApplyTopic("orders", "{}")
	r.settled("orders")
	r.Kubectl("annotate", "topic/orders", v1alpha1.PausedAnnotation+"=true")
	r.PatchTopic("orders", "{partitions: 2}")
	if topic := r.awaitReason("orders", v1alpha1.ConditionPaused, "Paused"); topic.Status.Partitions != 1 || len(r.partitions("orders")) != 1 {
		t.Errorf("a paused Topic got a second partition: %+v", topic.Status)
	}
	r.Kubectl("annotate", "topic/orders", v1alpha1.PausedAnnotation+"-")
	r.AwaitTopic("orders", "grown", func(topic *v1alpha1.Topic) bool { return topic.Status.AvailablePartitions == 2 })
}

func TestObjectsOfOthersAreNotTakenOver(t *testing.T) {
	r := newRig(t)
	r.Kubectl("create", "serviceaccount", "cw-orders")
	r.ApplyTopic("orders", "{}")
	r.awaitReason("orders", v1alpha1.ConditionStalled, "NameTaken", "ServiceAccount cw-orders")
	if account := awaitObject(r, "cw-orders", "to exist", exists[*corev1.ServiceAccount]); len(account.Labels)+len(account.OwnerReferences) > 0 {
		t.Errorf("the account was changed: %+v", account.ObjectMeta)
	}
}

func TestDaemonsMayWriteOnlyTheirOwnTopic(t *testing.T) {
	r := newRig(t)
	r.ApplyTopic("orders", "{}")
	r.ApplyTopic("other", "{}")
	r.settled("orders")
	r.settled("other")
	for question, want := range map[[3]string]string{
		{"patch", "partitions/orders-0", "status"}:  "yes",
		{"patch", "daemons/cw-orders-0", "status"}:  "yes",
		{"watch", "secrets/cw-cordwood-access", ""}: "yes",
		{"patch", "partitions/other-0", "status"}:   "no",
		{"patch", "daemons/cw-other-0", "status"}:   "no",
		{"patch", "partitions/orders-0", ""}:        "no",
		{"patch", "topics/orders", ""}:              "no",
		{"list", "secrets", ""}:                     "no",
		{"get", "secrets/cw-cordwood-ca", ""}:       "no",
		{"get", "secrets/cw-cordwood-plugin", ""}:   "no",
	} {
		as := "--as=system:serviceaccount:" + r.Name + ":cw-orders"
		if got, err := r.TryKubectl("", "auth", "can-i", question[0], question[1], "--subresource="+question[2], as); got != want+"\n" {
			t.Errorf("%v: %q and %v, want %s", question, got, err, want)
		}
	}
}

func TestOperatorDefaultsReachEveryPod(t *testing.T) {
	defaults := filepath.Join(t.TempDir(), "defaults.yaml")
	const text = "{pod: {imagePullSecrets: [{name: registry}], tolerations: [{key: storage, operator: Exists}], labels: {team: all}}, storage: {size: 2Gi}}"
	if err := os.WriteFile(defaults, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	r := newRig(t, "--defaults="+defaults, "--omit-user-ids")
	r.ApplyTopic("orders", "{pod: {labels: {team: shop}}}")
	for _, name := range []string{"orders", offsets} {
		r.settled(name)
		pod, size := r.Pods(name)[0], r.Claims(name)[0].Spec.Resources.Requests.Storage().String()
		tolerates := slices.ContainsFunc(pod.Spec.Tolerations, func(toleration corev1.Toleration) bool { return toleration.Key == "storage" })
		if len(pod.Spec.ImagePullSecrets) != 1 || !tolerates || pod.Labels["team"] != "shop" || size != "2Gi" {
			t.Errorf("%s has a volume of %s, the labels %v and %+v", name, size, pod.Labels, pod.Spec)
		}
		if ids := pod.Spec.SecurityContext; ids.RunAsUser != nil || ids.RunAsGroup != nil || ids.FSGroup != nil {
			t.Errorf("%s has fixed ids: %+v", name, ids)
		}
	}
}

package operator

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
)

// restore replaces an object with a backup of it, which gets a new UID and no owner.
func (r *rig) restore(backup client.Object) {
	r.t.Helper()
	r.must(r.Client.Delete(r.t.Context(), backup))
	backup.SetUID("")
	backup.SetResourceVersion("")
	backup.SetOwnerReferences(nil)
	r.must(r.Client.Create(r.t.Context(), backup))
}

// crash stops a daemon until its pod is deleted.
func (r *rig) crash(name string) {
	r.t.Helper()
	const crashed = `{"status": {"phase": "Failed", "conditions": null, "containerStatuses": [{"name": "storaged", "state": {"terminated": {"exitCode": 1}}}]}}`
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}}
	r.must(r.Client.Status().Patch(r.t.Context(), pod, client.RawPatch(types.MergePatchType, []byte(crashed))))
	awaitObject(r, name, "to be marked as gone", func(daemon *v1alpha1.Daemon) bool { return !daemon.Live() })
}

// expectPlacedOn checks the replicas of a Partition other than the given one, once the operator has placed it.
func (r *rig) expectPlacedOn(name string, earlier types.UID, want ...string) {
	r.t.Helper()
	partition := awaitObject(r, name, "to be placed", func(p *v1alpha1.Partition) bool { return p.UID != earlier && p.Placed() })
	if got := slices.Sorted(slices.Values(partition.Spec.Replicas)); !slices.Equal(got, want) || len(partition.Spec.Removed) > 0 {
		r.t.Errorf("%s has %+v, want the replicas %v and no removal", name, partition.Spec, want)
	}
}

func TestRestoredPartitionIsPlacedOnAllThatHoldIt(t *testing.T) {
	r := newRig(t)
	r.pinOffsets()
	r.ApplyTopic("orders", "{}")
	r.settled("orders")
	backup := &r.partitions("orders")[0]
	earlier := backup.UID
	r.PatchTopic("orders", "{replicas: 3}")
	r.expectLayout(3, 3)

	r.Kubectl("annotate", "topic/orders", v1alpha1.PausedAnnotation+"=true")
	r.awaitReason("orders", v1alpha1.ConditionPaused, "Paused")
	r.PatchTopic("orders", "{replicas: 1}")
	holder := awaitObject(r, "cw-orders-1", "to exist", exists[*v1alpha1.Daemon])
	backup.Spec.Removed = []v1alpha1.RemovedReplica{{Daemon: holder.Name, DirectoryID: holder.Status.Volumes[0].DirectoryID}}
	backup.Annotations = map[string]string{slowCopies: "true"}
	r.restore(backup)
	r.awaitReason("orders", v1alpha1.ConditionPartitionsOffline, "NotPlaced", "Partition 0")

	r.Kubectl("annotate", "topic/orders", v1alpha1.PausedAnnotation+"-")
	r.expectPlacedOn("orders-0", earlier, "cw-orders-0", "cw-orders-1", "cw-orders-2")
	r.Kubectl("annotate", "partitions", "--all", slowCopies+"-")
	r.expectLayout(1, 1)
}

func TestMovedPartitionWaitsForADaemonWhoseReportWasRestored(t *testing.T) {
	r := newRig(t)
	r.pinOffsets()
	r.ApplyTopic("orders", "{partitions: 2}")
	r.settled("orders")
	backups := r.partitions("orders")
	r.PatchTopic("orders", "{daemons: 2}")
	r.expectLayout(1, 2)
	moved := slices.IndexFunc(r.partitions("orders"), func(p v1alpha1.Partition) bool { return p.Spec.Replicas[0] == "cw-orders-1" })
	earlier := backups[moved].UID

	r.crash("cw-orders-1")
	r.kill()
	daemon := awaitObject(r, "cw-orders-1", "to exist", exists[*v1alpha1.Daemon])
	report := daemon.Status.DeepCopy()
	report.Volumes[0].Holds = nil // as before the move
	r.restore(daemon)
	daemon.Status = *report
	r.must(r.Client.Status().Update(t.Context(), daemon))
	r.restore(&backups[moved])
	r.start()
	r.awaitReason("orders", v1alpha1.ConditionPartitionsOffline, "WaitingForDaemons", "cw-orders-1")
	if partition := r.partitions("orders")[moved]; partition.Placed() {
		t.Errorf("%s was placed on %v", partition.Name, partition.Spec.Replicas)
	}

	r.delete(&corev1.Pod{}, "cw-orders-1")
	r.expectPlacedOn(backups[moved].Name, earlier, "cw-orders-1")
	r.expectLayout(1, 2)
}

func TestDeletedPartitionIsRemadeWithADaemonThatIsDown(t *testing.T) {
	r := newRig(t)
	r.pinOffsets()
	r.ApplyTopic("orders", "{partitions: 2, daemons: 2}")
	r.expectLayout(1, 2)
	partitions := r.partitions("orders")
	deleted := partitions[slices.IndexFunc(partitions, func(p v1alpha1.Partition) bool { return p.Spec.Replicas[0] == "cw-orders-0" })]

	r.crash("cw-orders-1")
	r.must(r.Client.Delete(t.Context(), &deleted))
	r.expectPlacedOn(deleted.Name, deleted.UID, "cw-orders-0", "cw-orders-1")
	r.AwaitTopic("orders", "without leaders", func(topic *v1alpha1.Topic) bool { return topic.Status.OfflinePartitions == 2 })

	r.delete(&corev1.Pod{}, "cw-orders-1")
	r.expectLayout(1, 2)
}

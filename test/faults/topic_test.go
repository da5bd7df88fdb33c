//go:build faults

package faults

import (
	"fmt"
	"slices"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/test/internal/await"
	"github.com/cordwood-io/cordwood/test/internal/nodetest"
)

// topic is a Topic of three replicas, and ways to watch and to hurt it.
type topic struct {
	*nodetest.Namespace
	t    testing.TB
	name string
}

func newTopic(t testing.TB, partitions int) (_ topic, bootstrap string) {
	tp := topic{nodetest.New(t), t, "orders"}
	tp.ApplyTopic(tp.name, fmt.Sprintf("{partitions: %d, replicas: 3, storage: {size: 1Gi}}", partitions))
	bootstrap = tp.AwaitReady(tp.name)
	tp.awaitHealthy()
	return tp, bootstrap
}

func (tp topic) offsets() topic {
	return topic{tp.Namespace, tp.t, v1alpha1.OffsetsResourceName(v1alpha1.DefaultCluster)}
}

func (tp topic) must(err error) {
	tp.t.Helper()
	if err != nil {
		tp.t.Fatal(err)
	}
}

func (tp topic) partition(index int) *v1alpha1.Partition {
	var p v1alpha1.Partition
	tp.Get(v1alpha1.PartitionName(tp.name, int32(index)), &p)
	return &p
}

// awaitAll waits until all the Partitions exist and pass a check, and returns them.
func (tp topic) awaitAll(what string, check func(*v1alpha1.Partition) bool) []v1alpha1.Partition {
	tp.t.Helper()
	var list v1alpha1.PartitionList
	await.Until(tp.t, tp.name+": "+what, func() error {
		var object v1alpha1.Topic
		if err := tp.Client.Get(tp.t.Context(), client.ObjectKey{Name: tp.name}, &object); err != nil {
			return err
		}
		resolved, err := object.Resolve()
		if err != nil {
			return err
		}
		list = v1alpha1.PartitionList{}
		if err := tp.Client.List(tp.t.Context(), &list, client.MatchingLabels{v1alpha1.TopicLabel: tp.name}); err != nil {
			return err
		}
		if len(list.Items) != int(resolved.Partitions) {
			return fmt.Errorf("there are %d Partitions", len(list.Items))
		}
		for i := range list.Items {
			if p := &list.Items[i]; !check(p) {
				return fmt.Errorf("%s has %+v and %+v", p.Name, p.Spec, p.Status)
			}
		}
		return nil
	})
	return list.Items
}

func healthy(p *v1alpha1.Partition) bool {
	return p.Writable() && len(p.Spec.Replicas) == 3 && slices.Equal(p.CaughtUp(), slices.Sorted(slices.Values(p.Spec.Replicas)))
}

func (tp topic) awaitHealthy() []v1alpha1.Partition {
	tp.t.Helper()
	return tp.awaitAll("three replicas in sync", healthy)
}

// awaitPods waits until no pod is on its way out or in, which would add a fault to the next.
func (tp topic) awaitPods() {
	tp.t.Helper()
	await.Until(tp.t, tp.name+": three running pods", func() error {
		pods := slices.DeleteFunc(tp.Pods(tp.name), func(pod corev1.Pod) bool {
			return pod.DeletionTimestamp != nil || pod.Status.Phase != corev1.PodRunning
		})
		if len(pods) != 3 {
			return fmt.Errorf("there are %d", len(pods))
		}
		return nil
	})
}

func (tp topic) awaitPreferredLeaders() []v1alpha1.Partition {
	tp.t.Helper()
	return tp.awaitAll("the preferred leaders", func(p *v1alpha1.Partition) bool {
		return healthy(p) && p.CurrentLeader() == p.Spec.Replicas[0]
	})
}

// awaitWithout waits until every partition is writable with no help from a daemon.
func (tp topic) awaitWithout(daemon string) {
	tp.t.Helper()
	tp.awaitAll("doing without "+daemon, func(p *v1alpha1.Partition) bool { return p.Writable() && !slices.Contains(p.CaughtUp(), daemon) })
}

func member(p *v1alpha1.Partition, daemon string) v1alpha1.PartitionMember {
	for _, member := range p.CurrentStatus().Members {
		if member.Daemon == daemon {
			return member
		}
	}
	return v1alpha1.PartitionMember{}
}

// restarting runs something that ends daemons, and waits until they are back and in sync.
func (tp topic) restarting(end func(), daemons ...string) {
	tp.t.Helper()
	tp.awaitReturn(end, daemons, func(before, after v1alpha1.PartitionMember) bool { return after.Incarnation != before.Incarnation })
}

// refilling is restarting on a new volume. A kubelet that is slow to learn of a pod's deletion first
// restarts the daemon on the old one.
func (tp topic) refilling(end func(), daemons ...string) {
	tp.t.Helper()
	tp.awaitReturn(end, daemons, func(before, after v1alpha1.PartitionMember) bool { return after.DirectoryID != before.DirectoryID })
}

func (tp topic) awaitReturn(end func(), daemons []string, returned func(before, after v1alpha1.PartitionMember) bool) {
	tp.t.Helper()
	before := map[string]*v1alpha1.Partition{}
	for _, p := range tp.awaitHealthy() {
		before[p.Name] = &p
	}
	end()
	tp.awaitAll(fmt.Sprint(daemons, " to return"), func(p *v1alpha1.Partition) bool {
		return healthy(p) && !slices.ContainsFunc(daemons, func(daemon string) bool {
			return slices.Contains(p.Spec.Replicas, daemon) && !returned(member(before[p.Name], daemon), member(p, daemon))
		})
	})
}

func (tp topic) deletePod(name string) {
	tp.must(tp.Client.Delete(tp.t.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}}))
}

// kill sends SIGKILL to all at once. The kubelet would wait ever longer to restart a pod that has
// crashed before, so such a pod is replaced.
func (tp topic) kill(daemons ...string) {
	var pids []int
	var crashedBefore []string
	for _, name := range daemons {
		pids = append(pids, tp.PID(name))
		var pod corev1.Pod
		if tp.Get(name, &pod); pod.Status.ContainerStatuses[0].RestartCount > 0 {
			crashedBefore = append(crashedBefore, name)
		}
	}
	for _, pid := range pids {
		tp.must(syscall.Kill(pid, syscall.SIGKILL))
	}
	for _, name := range crashedBefore {
		tp.deletePod(name)
	}
}

// loseVolume kills a daemon and deletes its PVC, so that it returns with an empty one.
func (tp topic) loseVolume(daemon string) {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.ClaimName(daemon, 0)}}
	tp.must(tp.Client.Delete(tp.t.Context(), claim))
	tp.Kill(daemon)
	tp.deletePod(daemon)
}

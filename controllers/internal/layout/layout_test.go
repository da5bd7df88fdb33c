package layout

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/controllers/internal/observed"
	"github.com/cordwood-io/cordwood/controllers/internal/retained"
	"github.com/cordwood-io/cordwood/controllers/internal/specs"
)

// A scene is a Topic of one partition that has existed. Its daemons run, and it has no Partition.
type scene struct {
	*observed.Topic
	t        *testing.T
	want     v1alpha1.ResolvedTopic
	identity retained.Identity
}

func newScene(t *testing.T, replicas, daemons int32, holders ...int) *scene {
	s := &scene{
		Topic: observed.New(&v1alpha1.Topic{ObjectMeta: metav1.ObjectMeta{Name: "orders"}}, &observed.Objects{}), t: t,
		want: v1alpha1.ResolvedTopic{Partitions: 1, Replicas: replicas, Daemons: daemons}, identity: retained.Identity{TopicID: "id", Partitions: 1},
	}
	for ordinal := range int(daemons) {
		volume := v1alpha1.VolumeStatus{DirectoryID: s.Name(ordinal), State: v1alpha1.VolumeOnline}
		if slices.Contains(holders, ordinal) {
			volume.Holds = []v1alpha1.HeldTopic{{Name: "orders", ID: "id", Partitions: []int32{0}}}
		}
		s.Daemons[ordinal] = &v1alpha1.Daemon{
			ObjectMeta: metav1.ObjectMeta{Name: s.Name(ordinal), UID: "daemon"},
			Status:     v1alpha1.DaemonStatus{ObjectUID: "daemon", PodUID: "pod", Volumes: []v1alpha1.VolumeStatus{volume}},
		}
		s.Pods[ordinal] = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "pod"}, Status: corev1.PodStatus{
			ContainerStatuses: []corev1.ContainerStatus{{Name: specs.ContainerName, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}},
		}}
		s.AddClaim(&observed.Claim{PersistentVolumeClaim: &corev1.PersistentVolumeClaim{}, Ordinal: ordinal})
	}
	return s
}

func (s *scene) restore(replicas ...int) *v1alpha1.Partition {
	s.Partitions[0] = &v1alpha1.Partition{
		ObjectMeta: metav1.ObjectMeta{UID: "second"}, Spec: v1alpha1.PartitionSpec{ObjectUID: "first", Replicas: s.Names(replicas)},
	}
	return s.Partitions[0]
}

func (s *scene) markEmpty(ordinal int) {
	s.Claims[ordinal].Annotations = map[string]string{v1alpha1.EmptyAnnotation: "true"}
}

func (s *scene) decide() Plan { return Decide(s.Topic, s.want, s.identity) }

func (s *scene) expectOn(want ...int) {
	s.t.Helper()
	plan := s.decide()
	if len(plan.Partitions) != 1 {
		s.t.Fatalf("the plan is %+v, want the replicas %v", plan, want)
	}
	if got := plan.Partitions[0]; !slices.Equal(slices.Sorted(slices.Values(got.Replicas)), want) || len(got.Removed) > 0 {
		s.t.Errorf("got %+v, want the replicas %v and no removal", got, want)
	}
}

func (s *scene) expectWaitFor(want ...int) {
	s.t.Helper()
	if plan := s.decide(); len(plan.Partitions) > 0 || !slices.Equal(plan.Awaited, want) {
		s.t.Errorf("the plan is %+v, want it to wait for %v", plan, want)
	}
}

func TestDeletedPartitionNamesADaemonWithAFailedVolume(t *testing.T) {
	s := newScene(t, 1, 3, 1)
	s.Daemons[2].Status.Volumes[0].State = v1alpha1.VolumeFailed
	s.expectOn(1, 2)
}

func TestDeletedPartitionNamesADaemonThatIsDown(t *testing.T) {
	s := newScene(t, 1, 3, 1)
	delete(s.Pods, 2)
	s.expectOn(1, 2)
}

func TestDeletedPartitionWithNoKnownCopyNamesADaemonThatIsDown(t *testing.T) {
	s := newScene(t, 1, 2)
	delete(s.Pods, 1)
	s.expectOn(0, 1)
}

func TestDeletedPartitionWithUncleanElectionsWaitsForACopy(t *testing.T) {
	s := newScene(t, 1, 2, 0)
	s.want.Config = map[string]string{"unclean.leader.election.enable": "true"}
	holder := s.Pods[0]
	clear(s.Pods)
	s.expectWaitFor(0, 1)
	s.Pods[0] = holder
	s.expectOn(0, 1)
}

func TestDeletedPartitionLeavesOutDaemonsThatCannotHoldIt(t *testing.T) {
	s := newScene(t, 1, 4, 1)
	s.Pods[2].Status = corev1.PodStatus{Phase: corev1.PodPending} // its report is ahead of its kubelet's
	delete(s.Pods, 3)
	s.markEmpty(3)
	s.expectOn(1)
}

func TestRestoredPartitionNamesAllThatMayHoldIt(t *testing.T) {
	s := newScene(t, 1, 4, 0, 1)
	delete(s.Pods, 2)
	s.restore(0)
	s.expectOn(0, 1, 2)
}

func TestRestoredPartitionFollowsAMove(t *testing.T) {
	s := newScene(t, 1, 2, 1)
	s.restore(0)
	s.expectOn(1)
}

func TestRestoredRemovalIsNotObeyed(t *testing.T) {
	s := newScene(t, 1, 2, 0, 1)
	s.restore(0).Spec.Removed = []v1alpha1.RemovedReplica{{Daemon: s.Name(1), DirectoryID: s.Name(1)}}
	s.expectOn(0, 1)
}

func TestRestoredPartitionWaitsForADaemonWithNoReport(t *testing.T) {
	s := newScene(t, 1, 2, 0)
	s.restore(0)
	s.Daemons[1].Status = v1alpha1.DaemonStatus{}
	s.expectWaitFor(1)
}

func TestRestoredReportCountsAsNoneThoughItsPodStillRuns(t *testing.T) {
	s := newScene(t, 1, 2, 0)
	s.Daemons[1].UID = "another"
	s.expectWaitFor(1)
}

func TestRestoredPartitionDoubtsAClaimThatSaysItIsEmpty(t *testing.T) {
	s := newScene(t, 1, 2, 0)
	s.restore(0)
	s.markEmpty(1)
	delete(s.Daemons, 1)
	s.expectWaitFor(1)

	s.want.Daemons = 1
	s.restore(0, 1)
	s.expectWaitFor(1)
}

func TestUncleanElectionEndsTheWaitOnceACopyRuns(t *testing.T) {
	s := newScene(t, 2, 2, 1)
	s.want.Config = map[string]string{"unclean.leader.election.enable": "true"}
	s.restore(0)
	delete(s.Daemons, 0)
	s.expectOn(0, 1)

	s.Daemons[1].Status.Volumes[0].Holds = nil
	s.expectWaitFor(0)
}

func TestNewPartitionIgnoresADaemonThatIsDown(t *testing.T) {
	s := newScene(t, 1, 3, 0)
	s.restore(0).Spec.ObjectUID = "second"
	s.want.Partitions = 2
	delete(s.Pods, 2)
	if plan := s.decide(); len(plan.Partitions) != 2 || len(plan.Partitions[1].Replicas) != 1 || len(plan.Rebuilt) > 0 {
		t.Errorf("the plan is %+v, want one replica for the new partition", plan)
	}
}

func TestRebuildIsNotConfirmedOnceAnotherCopyShows(t *testing.T) {
	cached, fresh := newScene(t, 1, 2, 0).decide(), newScene(t, 1, 2, 0, 1).decide()
	if same := newScene(t, 1, 2, 0).decide(); fresh.Confirms(cached) || !same.Confirms(cached) {
		t.Errorf("want %+v confirmed by its like, and not by %+v", cached, fresh)
	}
}

package operator

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/test/internal/await"
	"github.com/cordwood-io/cordwood/test/internal/nodetest"
)

// pinOffsets keeps the offsets Topic from following the Topic under test, which would only cost time.
func (r *rig) pinOffsets() {
	r.Apply(nodetest.Manifest("TopicCluster", "cordwood", "{offsets: {replicas: 1, pod: {image: 'pinned:1'}}}"))
}

func (r *rig) expectLayout(replicas, daemons int) {
	r.t.Helper()
	r.settled("orders")
	load := map[string]int{}
	for _, partition := range r.partitions("orders") {
		if len(partition.Spec.Replicas) != replicas || len(partition.Spec.Removed) > 0 {
			r.t.Errorf("%s has %+v, want %d replicas", partition.Name, partition.Spec, replicas)
		}
		for _, daemon := range partition.Spec.Replicas {
			load[daemon]++
		}
	}
	if pods := len(r.Pods("orders")); pods != daemons || len(load) != daemons {
		r.t.Errorf("%d pods hold %v, want %d", pods, load, daemons)
	}
}

func TestScalingCopiesBeforeItDropsAndMayChangeHalfway(t *testing.T) {
	r := newRig(t)
	r.pinOffsets()
	r.ApplyTopic("orders", "{partitions: 6, daemons: 3}")
	r.expectLayout(1, 3)

	r.Kubectl("annotate", "partitions", "--all", slowCopies+"=true")
	r.PatchTopic("orders", "{daemons: 1}")
	topic := r.awaitReason("orders", v1alpha1.ConditionScaling, "MovingReplicas", "2 of 6 partitions are in place", "4 replicas are still to copy")
	if topic.Status.MovingPartitions != 4 || topic.Status.AvailablePartitions != 6 || len(r.Pods("orders")) != 3 {
		t.Errorf("with no copy finished there are %d pods and %+v", len(r.Pods("orders")), topic.Status)
	}
	r.PatchTopic("orders", "{daemons: 2}")
	r.awaitReason("orders", v1alpha1.ConditionScaling, "MovingReplicas", "2 replicas are still to copy")
	r.Kubectl("annotate", "partitions", "--all", slowCopies+"-")
	r.expectLayout(1, 2)

	r.PatchTopic("orders", "{replicas: 3, daemons: 4}")
	r.expectLayout(3, 4)
	r.awaitReason("orders", v1alpha1.ConditionReplicasShareNode, "SharedNode", "the-node")
}

func (r *rig) expectSizes(want ...string) {
	r.t.Helper()
	var got []string
	for _, claim := range r.Claims("orders") {
		got = append(got, claim.Status.Capacity.Storage().String())
	}
	if !slices.Equal(got, want) {
		r.t.Errorf("the volumes have %v, want %v", got, want)
	}
}

func TestVolumesGrowAndAFailedSizeIsTakenBack(t *testing.T) {
	r := newRig(t)
	r.ApplyTopic("orders", "{partitions: 2, storage: {size: 1Gi}}")
	r.settled("orders")
	pod := r.Pods("orders")[0].UID
	r.PatchTopic("orders", "{storage: {size: 1Ti}}")
	r.awaitReason("orders", v1alpha1.ConditionResizing, "Growing", "from 1Gi to 1Ti")
	r.PatchTopic("orders", "{storage: {size: 2Gi}}")
	r.settled("orders")
	r.PatchTopic("orders", "{daemons: 2}")
	r.settled("orders")
	r.expectSizes("2Gi", "2Gi")
	if r.Pods("orders")[0].UID != pod {
		t.Error("the pod was replaced")
	}

	r.PatchTopic("orders", "{partitions: 3, storage: {size: 1Gi}}")
	r.awaitReason("orders", v1alpha1.ConditionStalled, "CannotShrink", "has 2Gi")
	r.AwaitTopic("orders", "given its partition", func(topic *v1alpha1.Topic) bool { return topic.Status.AvailablePartitions == 3 })
}

func TestClassThatCannotGrowHoldsUpNoOtherEdit(t *testing.T) {
	r := newRig(t)
	r.ApplyTopic("orders", "{storage: {size: 1Gi, storageClassName: fixed}}")
	r.settled("orders")
	r.PatchTopic("orders", "{storage: {size: 2Gi}, config: {retention.ms: 1h}}")
	if topic := r.awaitReason("orders", v1alpha1.ConditionStalled, "CannotGrow", "back to 1Gi"); topic.Status.Config["retention.ms"] != "3600000" {
		t.Errorf("the config in force is %v", topic.Status.Config)
	}
	r.PatchTopic("orders", "{storage: {size: 1Gi}}")
	r.settled("orders")
}

func (r *rig) awaitBudget(unavailable int) {
	r.t.Helper()
	awaitObject(r, "cw-orders", fmt.Sprint("to let ", unavailable, " pods go"), func(budget *policyv1.PodDisruptionBudget) bool {
		return budget.Spec.MaxUnavailable.IntValue() == unavailable
	})
}

func TestBadImageStopsAtOnePodAndRevertingHeals(t *testing.T) {
	r := newRig(t)
	r.pinOffsets()
	r.ApplyTopic("orders", "{partitions: 3, replicas: 3}")
	r.settled("orders")
	r.awaitBudget(1)
	r.PatchTopic("orders", "{pod: {image: "+brokenImage+"}}")
	topic := r.awaitReason("orders", v1alpha1.ConditionPodsFailing, "ImagePullBackOff")
	r.awaitReason("orders", v1alpha1.ConditionRolling, "ReplacingPods", "Waiting for pod cw-orders-2")
	r.awaitBudget(0)
	if images := r.images("orders"); !slices.Equal(images, []string{"cordwood:1", "cordwood:1", brokenImage}) || topic.Status.AvailablePartitions != 3 {
		t.Errorf("the pods run %v, and %d partitions are available", images, topic.Status.AvailablePartitions)
	}
	r.PatchTopic("orders", "{pod: {image: 'cordwood:2'}}")
	r.settled("orders")
	if images := r.images("orders"); !slices.Equal(images, slices.Repeat([]string{"cordwood:2"}, 3)) {
		t.Errorf("the pods run %v", images)
	}

	r.PatchTopic("orders", "{replicas: 1}")
	r.AwaitGone("poddisruptionbudgets")
	r.settled("orders")
	r.PatchTopic("orders", "{pod: {image: "+brokenImage+"}}")
	r.awaitReason("orders", v1alpha1.ConditionRolling, "ReplacingPods", "short outage")
}

func TestOperatorUpgradeRollsAFewTopicsAtATime(t *testing.T) {
	r := newRig(t)
	r.pinOffsets()
	names := []string{"a", "b", "c", "d"}
	for _, name := range names {
		r.ApplyTopic(name, "{}")
	}
	for _, name := range names {
		r.settled(name)
	}
	// The second operator must learn from the Topics who has a turn.
	for range 2 {
		r.kill()
		r.start("--image="+brokenImage, "--max-concurrent-upgrades=2")
		r.awaitPasses(len(names))
		await.Until(t, "two Topics to fail and two to wait", func() error {
			var failing, waiting int
			for _, name := range names {
				var topic v1alpha1.Topic
				if r.Get(name, &topic); says(topic.Status.Conditions, v1alpha1.ConditionPodsFailing, "ImagePullBackOff") {
					failing++
				} else if says(topic.Status.Conditions, v1alpha1.ConditionRolling, "UpgradeQueued") {
					waiting++
				}
			}
			if failing != 2 || waiting != 2 {
				return fmt.Errorf("%d fail and %d wait", failing, waiting)
			}
			return nil
		})
	}
	r.kill()
	r.start("--image=cordwood:2", "--max-concurrent-upgrades=2")
	for _, name := range names {
		awaitObject(r, v1alpha1.DaemonName(name, 0), "to be upgraded", func(pod *corev1.Pod) bool { return pod.Spec.Containers[0].Image == "cordwood:2" })
		r.settled(name)
	}
}

func TestKilledOperatorFinishesItsWork(t *testing.T) {
	seed := uint64(time.Now().UnixNano())
	t.Logf("seed %d", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	r := newRig(t)
	r.pinOffsets()
	kills := 0
	for _, step := range []struct {
		spec              string
		replicas, daemons int
	}{
		{"{partitions: 4, storage: {size: 1Gi}}", 1, 1},
		{"{partitions: 4, replicas: 3, daemons: 4, storage: {size: 2Gi}}", 3, 4},
		{"{partitions: 4, replicas: 3, storage: {size: 2Gi}, pod: {image: 'cordwood:2'}}", 3, 3},
	} {
		r.ApplyTopic("orders", step.spec)
		for done := false; !done; kills++ {
			allowed := 1 + random.IntN(12)
			await.Until(t, "some more writes", func() error {
				var topic v1alpha1.Topic
				r.must(r.Client.Get(t.Context(), client.ObjectKey{Name: "orders"}, &topic))
				if done = r.kstatus(&topic) == status.CurrentStatus; !done && r.writes() < allowed {
					return fmt.Errorf("the Topic has %+v", topic.Status)
				}
				return nil
			})
			r.kill()
			r.start()
		}
		r.expectLayout(step.replicas, step.daemons)
	}
	r.expectSizes("2Gi", "2Gi", "2Gi", "2Gi")
	t.Logf("the operator was killed %d times", kills)
}

//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/test/internal/await"
	"github.com/cordwood-io/cordwood/test/internal/kafkatest"
	"github.com/cordwood-io/cordwood/test/internal/nodetest"
	"github.com/cordwood-io/cordwood/test/internal/workload"
)

// awaitIdle waits until a Topic is Ready with so many pods, and the operator has no more to do for it.
func awaitIdle(ns *nodetest.Namespace, name string, daemons int32) {
	ns.AwaitTopic(name, "idle", func(topic *v1alpha1.Topic) bool {
		status := topic.Status
		return meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReady) && status.Daemons == daemons &&
			meta.IsStatusConditionFalse(status.Conditions, v1alpha1.ConditionReconciling)
	})
}

func evict(t *testing.T, ns *nodetest.Namespace, pod *corev1.Pod) error {
	return ns.Client.SubResource("eviction").Create(t.Context(), pod, &policyv1.Eviction{})
}

func TestTopicIsScaledResizedRolledAndRepairedUnderLoad(t *testing.T) {
	t.Parallel()
	const partitions, nextImage = 6, "localhost/cordwood:next"
	nodetest.LoadImage(t, nextImage)
	ns := nodetest.New(t)
	first := startTopic(ns, "orders", fmt.Sprintf("{partitions: %d, storage: {size: 300Mi}}", partitions))
	load := workload.New(t, first.Bootstrap, "orders", partitions)
	load.Start(100)
	step := func(name string, daemons int32, do func()) {
		t.Helper()
		start := time.Now()
		do()
		awaitIdle(ns, "orders", daemons)
		load.AwaitWrites()
		load.AwaitCommits()
		t.Logf("%-22s took %5.1f s; the longest pause of a write was %v", name, time.Since(start).Seconds(), load.TakeLongestWait())
	}
	edit := func(spec string) func() { return func() { ns.PatchTopic("orders", spec) } }
	expectImages := func(want ...string) {
		t.Helper()
		for i, pod := range ns.Pods("orders") {
			if image := pod.Spec.Containers[0].Image; image != want[i] {
				t.Errorf("%s runs %s, want %s", pod.Name, image, want[i])
			}
		}
	}

	step("start", 1, func() {})
	step("to 3 replicas", 3, edit("{replicas: 3}"))
	step("to 5 daemons", 5, edit("{daemons: 5}"))
	step("a resize", 5, edit("{storage: {size: 600Mi}}"))
	for _, claim := range ns.Claims("orders") {
		if total, _ := diskSpace(t, ns.VolumeDir(claim.Name)); total < 500<<20 {
			t.Errorf("%s has %d bytes", claim.Name, total)
		}
	}
	step("a good image", 5, edit("{pod: {image: '"+nextImage+"'}}"))
	step("a bad image, reverted", 5, func() {
		const missing = "localhost/cordwood:missing"
		ns.PatchTopic("orders", "{pod: {image: '"+missing+"'}}")
		ns.AwaitCondition("orders", v1alpha1.ConditionPodsFailing)
		load.AwaitWrites()
		expectImages(nextImage, nextImage, nextImage, nextImage, missing)
		ns.PatchTopic("orders", "{pod: {image: '"+nextImage+"'}}")
	})
	expectImages(slices.Repeat([]string{nextImage}, 5)...)
	step("evictions", 5, func() { evictAll(t, ns) })
	step("a replaced volume", 5, func() {
		before := ns.Claims("orders")[1].UID
		ns.Kubectl("cordwood", "replace", "cw-orders-1", "--yes", "--timeout=2m")
		if ns.Claims("orders")[1].UID == before {
			t.Error("the claim is the same")
		}
	})
	step("back to 1 replica", 1, edit("{replicas: 1, daemons: null}"))
	load.Finish()
	load.ExpectClean(ns)
	for _, spare := range ns.Claims("orders")[1:] {
		if held := namesIn(t, ns.VolumeDir(spare.Name), "orders-?"); len(held) > 0 {
			t.Errorf("%s has no pod, and holds %v", spare.Name, held)
		}
	}
}

// evictAll evicts each pod as soon as Kubernetes lets it, as a drain of every node at once would.
func evictAll(t *testing.T, ns *nodetest.Namespace) {
	t.Helper()
	left, evicted := ns.Pods("orders"), map[string]corev1.Pod{}
	check := func() error {
		var partitions v1alpha1.PartitionList
		err := ns.Client.List(t.Context(), &partitions, client.MatchingLabels{v1alpha1.TopicLabel: "orders"})
		for _, p := range partitions.Items {
			if len(p.CaughtUp()) < 2 {
				t.Fatalf("%s fell below its minimum: %+v", p.Name, p.Status)
			}
		}
		return err
	}
	for len(left) > 0 {
		await.Until(t, "an eviction", func() error {
			err := errors.Join(check(), evict(t, ns, &left[0]))
			if err == nil {
				evicted[left[0].Name], left = left[0], left[1:]
			}
			return err
		})
	}
	await.Until(t, "the last evicted pod to be replaced", func() error {
		if slices.ContainsFunc(ns.Pods("orders"), func(pod corev1.Pod) bool { return pod.UID == evicted[pod.Name].UID }) {
			return errors.Join(errors.New("it is still there"), check())
		}
		return check()
	})
}

func TestScaledTopicComesBackWithAllItsData(t *testing.T) {
	t.Parallel()
	ns := nodetest.New(t)
	first := startTopic(ns, "orders", "{partitions: 3}")
	for i := range 3 {
		sibling(first, i).Produce(t, kafkatest.Values(fmt.Sprint("partition-", i), 100))
	}
	ns.PatchTopic("orders", "{daemons: 3}")
	awaitIdle(ns, "orders", 3)

	// Each daemon now has the only copy of something.
	if _, err := ns.TryKubectl("", "cordwood", "replace", "cw-orders-2", "--yes"); err == nil || ns.Claims("orders")[2].DeletionTimestamp != nil {
		t.Errorf("replacing the last copy: %v, want a refusal", err)
	}
	for _, pod := range ns.Pods("orders") {
		if err := evict(t, ns, &pod); err != nil {
			t.Errorf("a Topic of one replica blocks a drain: %v", err)
		}
	}

	ns.Kubectl("delete", "topic", "orders", "--cascade=foreground")
	startTopic(ns, "orders", "{partitions: 3}")
	awaitIdle(ns, "orders", 1)
	for i := range 3 {
		sibling(first, i).Expect(t, kafkatest.Values(fmt.Sprint("partition-", i), 100))
	}
}

func TestFullVolumeSurvivesARestartAndGrows(t *testing.T) {
	t.Parallel()
	ns := nodetest.New(t)
	p := startTopic(ns, "orders", "{storage: {size: 300Mi}}")
	values := largeValues(16 << 10)
	p.Produce(t, values[:100])
	volume := ns.VolumeDir(ordersClaim)
	_, free := diskSpace(t, volume)
	nodetest.Run(t, "", "fallocate", "--length", fmt.Sprint(free-4<<20), filepath.Join(volume, "not-ours"))

	written := make(chan struct{})
	t.Cleanup(func() { <-written })
	go func() {
		defer close(written)
		p.Produce(t, values[100:])
	}()
	if fault := ns.AwaitCondition("orders", v1alpha1.ConditionStorageFault); !strings.Contains(fault.Message, "raise spec.storage.size") {
		t.Errorf("the fault is %q", fault.Message)
	}
	ns.Kubectl("delete", "pod", ordersPod)
	if kept := p.Read(t); len(kept) < 100 || !slices.Equal(kept, values[:len(kept)]) {
		t.Errorf("the full volume serves %d records, which are not the first that were written", len(kept))
	}

	ns.PatchTopic("orders", "{storage: {size: 400Mi}}")
	<-written
	p.Expect(t, values)
	awaitIdle(ns, "orders", 1)
	if _, err := os.Stat(filepath.Join(volume, "not-ours")); err != nil {
		t.Error(err)
	}
}

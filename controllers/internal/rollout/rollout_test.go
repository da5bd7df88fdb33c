package rollout

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func drawTopic(t *rapid.T) ([]Pod, []Partition) {
	pods, ordinals := make([]Pod, rapid.IntRange(1, 6).Draw(t, "pods")), []int{}
	for i := range pods {
		health := rapid.SampledFrom([]int{3, 3, 3, 2, 1, 0}).Draw(t, "health")
		pods[i] = Pod{Present: health > 0, Serving: health > 1, Ready: health > 2, Outdated: health > 0 && rapid.Bool().Draw(t, "outdated")}
		ordinals = append(ordinals, i)
	}
	partitions := make([]Partition, rapid.IntRange(1, 6).Draw(t, "partitions"))
	for p := range partitions {
		replicas := rapid.Permutation(ordinals).Draw(t, "replicas")[:rapid.IntRange(1, len(pods)).Draw(t, "factor")]
		partitions[p] = Partition{
			Replicas: replicas, CaughtUp: replicas[rapid.IntRange(0, len(replicas)).Draw(t, "behind"):],
			MinInSync: rapid.IntRange(1, len(replicas)).Draw(t, "minimum"),
		}
	}
	return pods, partitions
}

// left counts a partition's working replicas with and without a pod.
func left(p Partition, pods []Pod, pod int) (before, after int) {
	for _, replica := range p.CaughtUp {
		if pods[replica].Serving {
			if before++; replica != pod {
				after++
			}
		}
	}
	return before, after
}

func TestNoReplacementTakesAReplicaThatCannotBeSpared(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pods, partitions := drawTopic(t)
		next := Next(pods, partitions)
		if broken := slices.ContainsFunc(pods, func(p Pod) bool { return p.Outdated && !p.Serving }); broken && (next.Action != Replace || pods[next.Pod].Serving) {
			t.Fatalf("a broken pod is outdated, and the decision is %+v", next)
		}
		if next.Action != Replace {
			return
		}
		awaited := slices.ContainsFunc(pods, func(p Pod) bool { return !p.Present || !p.Outdated && !p.Ready })
		if !pods[next.Pod].Outdated || pods[next.Pod].Serving && awaited {
			t.Fatalf("pod %d is replaced", next.Pod)
		}
		for _, p := range partitions {
			unavoidable := len(p.Replicas) == p.MinInSync
			if before, after := left(p, pods, next.Pod); after < before && after < p.MinInSync && (!unavoidable || before < len(p.Replicas)) {
				t.Fatalf("replacing pod %d leaves %+v with %d", next.Pod, p, after)
			}
		}
	})
}

func TestRolloutReplacesEachOutdatedPodOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pods, partitions := drawTopic(t)
		for waits := 0; ; {
			switch next := Next(pods, partitions); next.Action {
			case Done:
				if slices.ContainsFunc(pods, func(p Pod) bool { return p.Outdated }) {
					t.Fatalf("done with %+v", pods)
				}
				return
			case Replace:
				pods[next.Pod], waits = Pod{}, 0
			case WaitForPod, WaitForPartition:
				if waits++; waits > 1 {
					t.Fatalf("all is healthy, and the decision is %+v", next)
				}
				for i := range pods {
					pods[i] = Pod{Present: true, Serving: true, Ready: true, Outdated: pods[i].Outdated}
				}
				for p := range partitions {
					partitions[p].CaughtUp = partitions[p].Replicas
				}
			}
		}
	})
}

func TestEvictionIsAllowedExactlyWhenAnyPodCanBeSpared(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pods, partitions := drawTopic(t)
		safe := true
		for pod := range pods {
			for _, p := range partitions {
				before, after := left(p, pods, pod)
				safe = safe && (len(p.Replicas) == 1 || after == before || after >= p.MinInSync)
			}
		}
		if got := MayEvict(pods, partitions); got != safe {
			t.Fatalf("MayEvict is %t", got)
		}
	})
}

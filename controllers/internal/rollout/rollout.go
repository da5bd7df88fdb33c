// Package rollout decides which of a Topic's pods to replace next, and whether one may be evicted. It is pure.
// Pods are numbered from 0.
package rollout

import (
	"cmp"
	"slices"
)

// Pod is a daemon's pod. The zero value is one that is missing or on its way out.
type Pod struct {
	Present bool
	// Outdated pods must be replaced.
	Outdated bool
	// Serving means that the daemon runs and has reported.
	Serving bool
	// Ready means that its replicas have also caught up since it started.
	Ready bool
}

// Partition is one partition's replicas.
type Partition struct {
	Replicas  []int
	CaughtUp  []int
	MinInSync int
}

// Action is what a rollout does next.
type Action int

const (
	// Done means that no pod is outdated.
	Done Action = iota
	// Replace means that the pod is to be deleted now.
	Replace
	// WaitForPod means that the pod must first be back and ready. A bad change thus stops at one pod.
	WaitForPod
	// WaitForPartition means that the partition cannot spare the pod.
	WaitForPartition
)

// Decision is an action, with the pod and the partition that it concerns.
type Decision struct {
	Action         Action
	Pod, Partition int
}

// Next decides the next step. Pods that do not serve go first and at once, which is how reverting a bad change heals.
// The others go one at a time, unready ones first, each when every partition can spare it.
func Next(pods []Pod, partitions []Partition) Decision {
	var outdated []int
	for i, pod := range slices.Backward(pods) {
		if pod.Present && pod.Outdated {
			outdated = append(outdated, i)
		}
	}
	if len(outdated) == 0 {
		return Decision{Action: Done}
	}
	slices.SortStableFunc(outdated, func(a, b int) int { return cmp.Compare(pods[a].health(), pods[b].health()) })
	if !pods[outdated[0]].Serving {
		return Decision{Action: Replace, Pod: outdated[0]}
	}
	for i, pod := range pods {
		if !pod.Present || !pod.Outdated && !pod.Ready {
			return Decision{Action: WaitForPod, Pod: i}
		}
	}
	for _, pod := range outdated {
		if needing(pod, pods, partitions) < 0 {
			return Decision{Action: Replace, Pod: pod}
		}
	}
	return Decision{Action: WaitForPartition, Pod: outdated[0], Partition: needing(outdated[0], pods, partitions)}
}

func (p Pod) health() int {
	switch {
	case !p.Serving:
		return 0
	case !p.Ready:
		return 1
	}
	return 2
}

// needing returns a partition that must wait before it loses the pod, or -1. One that never has a replica to spare
// takes a short outage instead, once it is whole.
func needing(pod int, pods []Pod, partitions []Partition) int {
	return slices.IndexFunc(partitions, func(p Partition) bool {
		working := p.working(pods)
		wholeWithNoneToSpare := p.NoneToSpare() && len(working) == len(p.Replicas)
		return slices.Contains(working, pod) && len(working) <= p.MinInSync && !wholeWithNoneToSpare
	})
}

// NoneToSpare reports whether the partition needs all of its replicas for acks=all.
func (p Partition) NoneToSpare() bool { return len(p.Replicas) <= p.MinInSync }

func (p Partition) working(pods []Pod) []int {
	return slices.DeleteFunc(slices.Clone(p.CaughtUp), func(i int) bool { return i >= len(pods) || !pods[i].Serving })
}

// MayEvict reports whether every replicated partition could lose any one of its working replicas and keep its minimum.
func MayEvict(pods []Pod, partitions []Partition) bool {
	return !slices.ContainsFunc(partitions, func(p Partition) bool {
		working := len(p.working(pods))
		return len(p.Replicas) > 1 && working > 0 && working <= p.MinInSync
	})
}

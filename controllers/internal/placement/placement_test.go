package placement

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func subset(t *rapid.T, of []int, label string) []int {
	shuffled := rapid.Permutation(of).Draw(t, label)
	return shuffled[:rapid.IntRange(0, len(of)).Draw(t, label+" count")]
}

func upTo(count int) (numbers []int) {
	for i := range count {
		numbers = append(numbers, i)
	}
	return numbers
}

// drawPartitions may put replicas on daemons that are no longer wanted.
func drawPartitions(t *rapid.T, most, daemons int) []Partition {
	partitions := make([]Partition, rapid.IntRange(1, most).Draw(t, "partitions"))
	for p := range partitions {
		replicas := subset(t, upTo(daemons+2), "replicas")
		partitions[p] = Partition{Replicas: replicas, CaughtUp: subset(t, replicas, "caught up")}
	}
	return partitions
}

func drawLocations(t *rapid.T, daemons int) []Location {
	locations, zones := make([]Location, daemons), rapid.IntRange(1, 3).Draw(t, "zones")
	for i := range locations {
		node := rapid.IntRange(0, daemons).Draw(t, "node")
		locations[i] = Location{Node: fmt.Sprint("node", node), Zone: fmt.Sprint("zone", node%zones)}
	}
	return locations
}

func gap(sets [][]int, daemons, places int) int {
	load := make([]int, daemons)
	for _, set := range sets {
		for _, daemon := range set[:places] {
			load[daemon]++
		}
	}
	return slices.Max(load) - slices.Min(load)
}

func newCopies(current []Partition, target [][]int) (count int) {
	for p := range current {
		count += len(without(target[p], current[p].Replicas))
	}
	return count
}

func TestTargetIsEven(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		daemons := rapid.IntRange(1, 9).Draw(t, "daemons")
		replicas := rapid.IntRange(1, daemons).Draw(t, "replicas")
		target := Target(drawPartitions(t, 30, daemons), replicas, make([]Location, daemons))
		for _, set := range target {
			if distinct := slices.Compact(slices.Sorted(slices.Values(set))); len(distinct) != replicas || slices.Max(set) >= daemons {
				t.Fatalf("%v is not %d of %d daemons", set, replicas, daemons)
			}
		}
		if gap(target, daemons, replicas) > 1 || gap(target, daemons, 1) > 1 {
			t.Fatalf("replicas or leaders are uneven: %v", target)
		}
	})
}

func TestTargetUsesEveryNodeAndZoneThatItCan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		daemons := rapid.IntRange(1, 9).Draw(t, "daemons")
		replicas, locations := rapid.IntRange(1, daemons).Draw(t, "replicas"), drawLocations(t, daemons)
		places := func(set []int) (nodes, zones int) {
			seenNodes, seenZones := map[string]bool{}, map[string]bool{}
			for _, daemon := range set {
				seenNodes[locations[daemon].Node], seenZones[locations[daemon].Zone] = true, true
			}
			return len(seenNodes), len(seenZones)
		}
		allNodes, allZones := places(upTo(daemons))
		for _, set := range Target(drawPartitions(t, 12, daemons), replicas, locations) {
			if nodes, zones := places(set); nodes != min(replicas, allNodes) || zones != min(replicas, allZones) {
				t.Fatalf("%v is on %d of %d nodes and %d of %d zones", set, nodes, allNodes, zones, allZones)
			}
		}
	})
}

// fewestCopies tries every even placement.
func fewestCopies(current []Partition, chosen [][]int, replicas, daemons int) int {
	best := 1 << 30
	if len(chosen) == len(current) {
		if gap(chosen, daemons, replicas) <= 1 {
			best = newCopies(current, chosen)
		}
		return best
	}
	for mask := range 1 << daemons {
		if set := slices.DeleteFunc(upTo(daemons), func(d int) bool { return mask>>d&1 == 0 }); len(set) == replicas {
			best = min(best, fewestCopies(current, append(chosen, set), replicas, daemons))
		}
	}
	return best
}

func TestTargetMakesTheFewestCopies(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		daemons := rapid.IntRange(1, 4).Draw(t, "daemons")
		replicas, current := rapid.IntRange(1, daemons).Draw(t, "replicas"), drawPartitions(t, 5, daemons)
		target := Target(current, replicas, make([]Location, daemons))
		if got, want := newCopies(current, target), fewestCopies(current, nil, replicas, daemons); got != want {
			t.Fatalf("%v needs %d new copies, and %d would do", target, got, want)
		}
	})
}

// The operator plans anew at each step, while copies finish in any order and the spec may change.
func TestMovesCopyBeforeTheyDropAndEnd(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		locations := drawLocations(t, 7)
		current := make([]Partition, rapid.IntRange(1, 10).Draw(t, "partitions"))
		for edits := rapid.IntRange(2, 4).Draw(t, "edits"); edits > 0; edits-- {
			daemons := rapid.IntRange(1, len(locations)).Draw(t, "daemons")
			replicas, steps := rapid.IntRange(1, daemons).Draw(t, "replicas"), rapid.IntRange(1, 4).Draw(t, "steps before the next edit")
			for step, settled := 0, false; !settled && (edits == 1 || step < steps); step++ {
				target := Target(current, replicas, locations[:daemons])
				if step > 0 && newCopies(current, target) > 0 || step > 20 {
					t.Fatalf("step %d still asks for %v, from %v", step, target, current)
				}
				settled = true
				for p := range current {
					c := Copies{Partition: current[p], Holders: current[p].Replicas, Members: current[p].Replicas}
					settled = settled && Settled(c, target[p])
					next, removed := Step(c, target[p])
					kept := without(c.CaughtUp, removed)
					if len(removed) > 0 && len(kept) < replicas || len(without(c.Replicas, next)) != len(removed) {
						t.Fatalf("%+v becomes %v, removing %v", c, next, removed)
					}
					current[p] = Partition{Replicas: next, CaughtUp: next}
					if step < 4 {
						current[p].CaughtUp = slices.Concat(kept, subset(t, without(next, kept), "finished"))
					}
				}
			}
		}
	})
}

func TestCopyThatNoListKnowsIsComparedBeforeItGoes(t *testing.T) {
	c := Copies{Partition: Partition{Replicas: []int{0}, CaughtUp: []int{0}}, Holders: []int{0, 1}, Members: []int{0}}
	for range 2 {
		if c.Replicas, c.Removed = Step(c, []int{0}); !slices.Equal(c.Replicas, []int{0, 1}) || c.Removed != nil {
			t.Fatalf("before it is compared: %+v", c)
		}
	}
	c.Members = []int{0, 1}
	if replicas, removed := Step(c, []int{0}); !slices.Equal(replicas, []int{0}) || !slices.Equal(removed, []int{1}) {
		t.Errorf("once it is compared: %v, removing %v", replicas, removed)
	}
}

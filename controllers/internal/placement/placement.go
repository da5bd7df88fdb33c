// Package placement decides which daemons hold each partition and which of them should lead it, and how a partition
// gets from where it is to there. It is pure. Daemons are numbered from 0.
package placement

import "slices"

// Location is where a daemon runs. An empty node or zone is unknown, and is shared with nobody.
type Location struct{ Node, Zone string }

// Partition is where a partition is now. The zero value is one that does not exist yet.
type Partition struct {
	// Replicas keep a copy, or are making one. The first is the preferred leader.
	Replicas []int
	// CaughtUp are the replicas that run and hold every committed record.
	CaughtUp []int
}

// Target returns the daemons that should hold each partition, the preferred leader first. In order of importance, it
//
//  1. spreads each partition's replicas over as many nodes, then zones, as there are;
//  2. gives the daemons equal numbers of replicas, as far as that spread allows;
//  3. makes as few new copies as it can, and keeps a complete copy before an incomplete one;
//  4. gives the daemons equal numbers of preferred leaders, and changes as few of those as it can.
//
// It needs no memory of earlier answers: called again halfway through the moves, it asks for no further copy.
// There must be at least as many daemons as replicas.
func Target(current []Partition, replicas int, daemons []Location) [][]int {
	spread := newSpread(daemons)
	copies := balancer{
		daemons: len(daemons),
		cost: func(p, daemon int) cost {
			switch {
			case slices.Contains(current[p].CaughtUp, daemon):
				return kept
			case slices.Contains(current[p].Replicas, daemon):
				return begun
			}
			return fresh
		},
		penalty: func(_ int, others []int, daemon int) int { return spread.penalty(others, daemon) },
	}
	target := copies.solve(len(current), replicas)

	leaders := balancer{
		daemons: len(daemons),
		cost: func(p, daemon int) cost {
			if len(current[p].Replicas) > 0 && current[p].Replicas[0] == daemon {
				return kept
			}
			return fresh
		},
		penalty: func(p int, _ []int, daemon int) int {
			if slices.Contains(target[p], daemon) {
				return 0
			}
			return 1
		},
	}
	for p, leader := range leaders.solve(len(current), 1) {
		slices.Sort(target[p])
		target[p] = slices.Concat(leader, without(target[p], leader))
	}
	return target
}

// spread numbers the nodes and zones, so that comparing them is cheap.
type spread struct{ node, zone []int }

func newSpread(daemons []Location) spread {
	number := func(name func(Location) string) []int {
		numbers := make([]int, len(daemons))
		for i, daemon := range daemons {
			numbers[i] = i
			if name(daemon) != "" {
				numbers[i] = slices.IndexFunc(daemons, func(other Location) bool { return name(other) == name(daemon) })
			}
		}
		return numbers
	}
	return spread{
		node: number(func(l Location) string { return l.Node }),
		zone: number(func(l Location) string { return l.Zone }),
	}
}

// penalty says how much daemon has in common with others. One shared node outweighs any number of shared zones.
func (s spread) penalty(others []int, daemon int) int {
	total := 0
	for _, other := range others {
		if s.node[other] == s.node[daemon] {
			total += len(s.node)
		}
		if s.zone[other] == s.zone[daemon] {
			total++
		}
	}
	return total
}

// without returns the members of list that are not in drop, in order.
func without(list, drop []int) []int {
	return slices.DeleteFunc(slices.Clone(list), func(d int) bool { return slices.Contains(drop, d) })
}

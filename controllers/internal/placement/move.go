package placement

import "slices"

// Copies is all that is known of one partition's copies.
type Copies struct {
	Partition
	// Removed have been told to delete their copy.
	Removed []int
	// Holders report a copy on a volume.
	Holders []int
	// Members have shown their copy to the other replicas, which have compared it with their own.
	Members []int
	// Lingering are among Removed, and have not finished: they still hold the copy, or still count as in sync.
	Lingering []int
}

// Step returns the replicas and removals that take a partition one step towards target. A nil target asks for no
// move, and only tidies up.
//
// It copies before it drops: a replica goes only when all of target are caught up. A copy that neither list accounts
// for may be the newest one, so it becomes a replica, and goes only after the others have compared it with theirs.
func Step(c Copies, target []int) (replicas, removed []int) {
	strays := without(c.Holders, slices.Concat(c.Replicas, c.Lingering))
	replicas = slices.Concat(c.Replicas, strays)
	replicas = append(replicas, without(target, replicas)...)
	removed = without(c.Lingering, replicas)
	if target == nil || len(replicas) > len(c.Replicas) || len(without(target, c.CaughtUp)) > 0 {
		return replicas, removed
	}
	unjudged := without(c.Holders, c.Members)
	dropped := without(replicas, slices.Concat(target, unjudged))
	for _, daemon := range dropped {
		if slices.Contains(c.Members, daemon) {
			removed = append(removed, daemon)
		}
	}
	return without(replicas, dropped), removed
}

// Settled reports whether the partition is on target's daemons and on no other.
func Settled(c Copies, target []int) bool {
	return len(c.Removed) == 0 && len(c.Replicas) == len(target) && len(without(target, c.Replicas)) == 0
}

// Prefer returns replicas with leader first.
func Prefer(replicas []int, leader int) []int {
	return slices.Concat([]int{leader}, without(replicas, []int{leader}))
}

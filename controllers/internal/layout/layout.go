// Package layout decides what each Partition's spec should say next. Package placement says where replicas belong;
// this one says whether enough is known to act on that. It is pure.
package layout

import (
	"slices"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/controllers/internal/observed"
	"github.com/cordwood-io/cordwood/controllers/internal/placement"
	"github.com/cordwood-io/cordwood/controllers/internal/retained"
)

// Plan is the next step for all of a Topic's partitions.
type Plan struct {
	// Partitions leaves out those that cannot be made yet.
	Partitions []Partition
	// Awaited are the daemons whose reports are needed for more.
	Awaited []int
	// MovingPartitions have replicas to copy or to drop.
	MovingPartitions, ToCopy, ToDrop int
}

// Partition is what one Partition's spec should say.
type Partition struct {
	Index    int32
	Replicas []int
	Removed  []v1alpha1.RemovedReplica
}

// Decide plans one step. It never makes a Partition without a daemon that may hold its records: the replicas would
// agree on an empty log, and the one with the records would later be cut down to it.
func Decide(seen *observed.Topic, want v1alpha1.ResolvedTopic, identity retained.Identity) Plan {
	holdings := seen.Holdings(identity.TopicID)
	copies, current := make([]placement.Copies, want.Partitions), make([]placement.Partition, want.Partitions)
	for index := range want.Partitions {
		copies[index] = seen.Copies(index, holdings[index])
		current[index] = copies[index].Partition
	}
	known := survey(seen, int(want.Daemons))
	var target [][]int
	if known.usable > 0 {
		target = placement.Target(current, min(int(want.Replicas), known.usable), seen.Locations(known.usable))
	}
	mayMove := known.usable == int(want.Daemons)

	plan := Plan{Awaited: known.silent}
	for index := range want.Partitions {
		c, existing := copies[index], seen.Partitions[index]
		var goal []int
		switch {
		case existing != nil && mayMove:
			goal = target[index]
		case existing != nil && len(c.Replicas)+len(c.Holders) > 0:
		case target == nil || known.unknownData || !mayMove && len(seen.Partitions) == 0:
			continue
		case index < identity.Partitions && len(c.Holders) == 0 && len(known.unaccounted) > 0:
			// It has existed, nobody has it, and a daemon's last report may be out of date.
			plan.Awaited = slices.Concat(plan.Awaited, known.unaccounted)
			continue
		default:
			goal = target[index]
		}
		plan.add(seen, index, c, goal, int(want.Replicas))
	}
	slices.Sort(plan.Awaited)
	plan.Awaited = slices.Compact(plan.Awaited)
	return plan
}

// knowledge is how far the daemons' reports can be relied on.
type knowledge struct {
	// usable is how many of the wanted daemons, counting from the first, have reported. Only they are given replicas,
	// so a daemon that never starts can be taken away again at once.
	usable int
	// silent have never reported.
	silent []int
	// unknownData means that one of those may hold a copy.
	unknownData bool
	// unaccounted may hold a copy that they have not reported.
	unaccounted []int
}

func survey(seen *observed.Topic, wanted int) knowledge {
	var k knowledge
	for ordinal := range seen.Needed(wanted) {
		holds := seen.MayHoldData(ordinal)
		switch {
		case !seen.Reported(ordinal) && (holds || ordinal < wanted):
			k.silent, k.unknownData = append(k.silent, ordinal), k.unknownData || holds
		case ordinal == k.usable && ordinal < wanted:
			k.usable++
		}
		if holds && !seen.Accounted(ordinal) {
			k.unaccounted = append(k.unaccounted, ordinal)
		}
	}
	return k
}

func (plan *Plan) add(seen *observed.Topic, index int32, c placement.Copies, goal []int, wanted int) {
	replicas, removed := placement.Step(c, goal)
	next := Partition{Index: index, Replicas: replicas}
	existing := seen.Partitions[index]
	for _, ordinal := range removed {
		next.Removed = append(next.Removed, removal(existing, seen.Name(ordinal)))
	}
	c.Replicas, c.Removed = replicas, removed
	switch {
	case goal == nil:
		if len(replicas) != wanted || len(removed) > 0 {
			plan.MovingPartitions++
			plan.ToCopy += max(0, wanted-len(replicas))
			plan.ToDrop += max(0, len(replicas)-wanted) + len(removed)
		}
	case placement.Settled(c, goal):
		next.Replicas = placement.Prefer(replicas, goal[0])
		if existing != nil {
			plan.countJoining(c, existing)
		}
	default:
		plan.MovingPartitions++
		plan.ToCopy += count(goal, func(ordinal int) bool { return !slices.Contains(c.CaughtUp, ordinal) })
		plan.ToDrop += count(replicas, func(ordinal int) bool { return !slices.Contains(goal, ordinal) }) + len(removed)
	}
	plan.Partitions = append(plan.Partitions, next)
}

// countJoining counts replicas that were added and have never been in sync.
func (plan *Plan) countJoining(c placement.Copies, partition *v1alpha1.Partition) {
	if factor := int(partition.CurrentStatus().ReplicationFactor); factor > 0 && factor < len(c.Replicas) {
		plan.MovingPartitions++
		plan.ToCopy += len(c.Replicas) - factor
	}
}

// removal keeps naming the volume that it first named, so that it can never apply to a later copy on another.
func removal(partition *v1alpha1.Partition, daemon string) v1alpha1.RemovedReplica {
	if i := slices.IndexFunc(partition.Spec.Removed, func(r v1alpha1.RemovedReplica) bool { return r.Daemon == daemon }); i >= 0 {
		return partition.Spec.Removed[i]
	}
	return v1alpha1.RemovedReplica{Daemon: daemon, DirectoryID: partition.DirectoryOf(daemon)}
}

func count(ordinals []int, matches func(int) bool) (n int) {
	for _, ordinal := range ordinals {
		if matches(ordinal) {
			n++
		}
	}
	return n
}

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
	// Partitions leaves out those that cannot be placed yet.
	Partitions []Partition
	// Rebuilt are those of Partitions that have existed and are placed anew, each with the daemons that may hold it.
	Rebuilt []Partition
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

// Decide plans one step. It never places a partition without a daemon that may hold its records: the replicas would
// agree on a shorter log, and the one with the records would later be cut down to it.
//
// It waits for a daemon that has no report, as all have after a restore: naming those would put every partition on
// every daemon. One whose report may be incomplete becomes a replica, so that the others wait for it.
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
	mayMove, unclean := known.usable == int(want.Daemons), want.Config["unclean.leader.election.enable"] == "true"

	plan := Plan{Awaited: known.silent}
	for index := range want.Partitions {
		c, placed, restored := copies[index], seen.Placed(index) != nil, seen.Restored(index)
		existed := index < identity.Partitions || len(c.Holders) > 0
		var goal []int
		switch {
		case placed && mayMove:
			goal = target[index]
		case placed && len(c.Replicas)+len(c.Holders) > 0:
		case restored && unclean && len(known.silent) > 0 && slices.ContainsFunc(c.Holders, seen.Accounted):
			// The Topic has asked not to wait for daemons that are down.
			c.Replicas = plan.rebuild(index, c.Holders, known)
		case target == nil || known.unknownData:
			continue
		case !mayMove && (restored || len(seen.Partitions) == 0):
			// A claim that says that it is empty may come from a backup too.
			continue
		case existed && unclean && len(known.unaccounted) > 0 && !slices.ContainsFunc(c.Holders, seen.Accounted):
			// The replicas would not wait, and the first to return might never have held the partition.
			plan.Awaited = union(plan.Awaited, known.unaccounted)
			continue
		case existed:
			goal, c.Replicas = target[index], plan.rebuild(index, c.Holders, known)
		default:
			goal = target[index]
		}
		plan.add(seen, index, c, goal, int(want.Replicas))
	}
	return plan
}

// rebuild returns the daemons that may hold a partition, and notes that the plan rests on them.
func (plan *Plan) rebuild(index int32, holders []int, known knowledge) []int {
	replicas := union(holders, known.unaccounted)
	plan.Rebuilt = append(plan.Rebuilt, Partition{Index: index, Replicas: replicas})
	return replicas
}

// Confirms reports whether a plan from fresher objects rebuilds all that an earlier one does, from the same daemons.
func (plan *Plan) Confirms(earlier Plan) bool {
	holders := map[int32][]int{}
	for _, partition := range plan.Rebuilt {
		holders[partition.Index] = partition.Replicas
	}
	return !slices.ContainsFunc(earlier.Rebuilt, func(partition Partition) bool {
		fresh, rebuilt := holders[partition.Index]
		return !rebuilt || !slices.Equal(fresh, partition.Replicas)
	})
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
	involved := seen.Involved()
	for ordinal := range seen.Needed(wanted) {
		holds := seen.MayHoldData(ordinal) || involved[ordinal]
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
	existing := seen.Placed(index)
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

// union is sorted.
func union(a, b []int) []int {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

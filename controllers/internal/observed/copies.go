package observed

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/controllers/internal/placement"
	"github.com/cordwood-io/cordwood/controllers/internal/rollout"
)

// Holding is a copy of a partition that a daemon has reported.
type Holding struct {
	Ordinal int
	Volume  *v1alpha1.VolumeStatus
}

// Holdings returns the reported copies of each partition of the topic with the given id.
func (t *Topic) Holdings(topicID string) map[int32][]Holding {
	holdings := map[int32][]Holding{}
	for _, ordinal := range Keys(t.Daemons) {
		volumes := t.Daemons[ordinal].Status.Volumes
		for i := range volumes {
			for _, held := range volumes[i].Holds {
				if held.Name != t.Object.KafkaName() || held.ID != "" && held.ID != topicID {
					continue
				}
				for _, index := range held.Partitions {
					holdings[index] = append(holdings[index], Holding{Ordinal: ordinal, Volume: &volumes[i]})
				}
			}
		}
	}
	return holdings
}

// Reported reports whether a daemon has said what its volumes hold, now or in an earlier run. A report that came
// with a restored Daemon counts as none.
func (t *Topic) Reported(ordinal int) bool {
	daemon := t.Daemons[ordinal]
	return daemon != nil && daemon.Status.ObjectUID == daemon.UID && len(daemon.Status.Volumes) > 0
}

// Accounted reports whether a daemon runs and can read all of its volumes, so that it holds just what it reports.
func (t *Topic) Accounted(ordinal int) bool {
	return t.Reported(ordinal) && (t.Serving(ordinal) || t.justStarted(ordinal)) &&
		!slices.ContainsFunc(t.Daemons[ordinal].Status.Volumes, func(v v1alpha1.VolumeStatus) bool { return !readable(v) })
}

// justStarted reports whether a daemon has reported before its kubelet has said that it runs.
func (t *Topic) justStarted(ordinal int) bool {
	pod, daemon := t.Pods[ordinal], t.Daemons[ordinal]
	return pod != nil && pod.Status.Phase == corev1.PodPending && daemon.Live() && daemon.Status.PodUID == string(pod.UID)
}

func readable(volume v1alpha1.VolumeStatus) bool {
	return volume.State == v1alpha1.VolumeOnline || volume.State == v1alpha1.VolumeFull
}

// MayHoldData reports whether one of a daemon's claims has had a partition placed on it.
func (t *Topic) MayHoldData(ordinal int) bool {
	return slices.ContainsFunc(t.Claims, func(c *Claim) bool { return c.Ordinal == ordinal && !c.Empty() })
}

// Involved returns the daemons that a Partition names or that report a copy of anything.
func (t *Topic) Involved() map[int]bool {
	involved := map[int]bool{}
	add := func(names ...string) {
		for _, ordinal := range t.Ordinals(names) {
			involved[ordinal] = true
		}
	}
	for _, partition := range t.Partitions {
		status := partition.CurrentStatus()
		add(partition.Spec.Replicas...)
		add(status.InSync...)
		add(status.Candidates...)
		for _, removed := range partition.Spec.Removed {
			add(removed.Daemon)
		}
	}
	for _, daemon := range t.Daemons {
		if slices.ContainsFunc(daemon.Status.Volumes, func(v v1alpha1.VolumeStatus) bool { return len(v.Holds) > 0 }) {
			add(daemon.Name)
		}
	}
	return involved
}

// Needed is the number of daemons that must run: those that the spec wants, and those up to the last that may hold
// a copy.
func (t *Topic) Needed(wanted int) int {
	needed := wanted
	for ordinal := range t.Involved() {
		needed = max(needed, ordinal+1)
	}
	for _, claim := range t.Claims {
		if !claim.Empty() {
			needed = max(needed, claim.Ordinal+1)
		}
	}
	return needed
}

// Working returns the replicas that run and hold every committed record. The in-sync set alone does not say that: it
// keeps members that have since died or lost their volume.
func (t *Topic) Working(partition *v1alpha1.Partition) []int {
	return slices.DeleteFunc(t.Ordinals(partition.CaughtUp()), func(ordinal int) bool {
		return !t.Serving(ordinal) || t.VolumeOf(partition, ordinal) == nil
	})
}

// VolumeOf returns the readable volume on which a daemon has the copy that the Partition knows, or nil.
func (t *Topic) VolumeOf(partition *v1alpha1.Partition, ordinal int) *v1alpha1.VolumeStatus {
	if !t.Reported(ordinal) {
		return nil
	}
	id, volumes := partition.DirectoryOf(t.Name(ordinal)), t.Daemons[ordinal].Status.Volumes
	if i := slices.IndexFunc(volumes, func(v v1alpha1.VolumeStatus) bool { return v.DirectoryID == id && readable(v) }); i >= 0 {
		return &volumes[i]
	}
	return nil
}

// Placed returns a Partition whose spec is in force, or nil.
func (t *Topic) Placed(index int32) *v1alpha1.Partition {
	if partition := t.Partitions[index]; partition != nil && partition.Placed() {
		return partition
	}
	return nil
}

// Restored reports whether a Partition has a spec that was written for an earlier object.
func (t *Topic) Restored(index int32) bool {
	partition := t.Partitions[index]
	return partition != nil && !partition.Placed() && partition.Spec.ObjectUID != ""
}

// Copies returns all that is known of one partition's copies, whether or not its Partition exists. The replicas and
// removals of a restored one are of another time, and are left out.
func (t *Topic) Copies(index int32, holdings []Holding) placement.Copies {
	var copies placement.Copies
	for _, holding := range holdings {
		if !slices.Contains(copies.Holders, holding.Ordinal) {
			copies.Holders = append(copies.Holders, holding.Ordinal)
		}
	}
	partition := t.Placed(index)
	if partition == nil {
		copies.Replicas = copies.Holders
		return copies
	}
	status := partition.CurrentStatus()
	copies.Replicas = t.Ordinals(partition.Spec.Replicas)
	if status.Leader != "" && len(status.Candidates) == 0 {
		copies.CaughtUp = t.Working(partition)
	}
	for _, member := range status.Members {
		copies.Members = append(copies.Members, t.Ordinals([]string{member.Daemon})...)
	}
	for _, removed := range partition.Spec.Removed {
		ordinal, ok := t.Ordinal(removed.Daemon)
		if !ok {
			continue
		}
		copies.Removed = append(copies.Removed, ordinal)
		held := slices.ContainsFunc(holdings, func(h Holding) bool { return h.Ordinal == ordinal && h.Volume.DirectoryID == removed.DirectoryID })
		if held || !t.Reported(ordinal) || slices.Contains(status.InSync, removed.Daemon) || slices.Contains(status.Candidates, removed.Daemon) {
			copies.Lingering = append(copies.Lingering, ordinal)
		}
	}
	return copies
}

// Locations says where the first count daemons last ran.
func (t *Topic) Locations(count int) []placement.Location {
	locations := make([]placement.Location, count)
	for ordinal := range locations {
		if daemon := t.Daemons[ordinal]; daemon != nil {
			locations[ordinal] = placement.Location{Node: daemon.Spec.Node, Zone: daemon.Spec.Zone}
		}
	}
	return locations
}

// Rollout returns the pods, and the partitions in the order of Keys, as package rollout takes them.
func (t *Topic) Rollout() (pods []rollout.Pod, partitions []rollout.Partition) {
	pods = make([]rollout.Pod, t.Size())
	for ordinal := range pods {
		if pod := t.Pods[ordinal]; pod != nil && pod.DeletionTimestamp == nil {
			// A ready pod serves even while its Daemon, deleted by mistake, has no status.
			ready := t.Ready(ordinal)
			pods[ordinal] = rollout.Pod{Present: true, Outdated: t.Outdated(ordinal), Serving: ready || t.Serving(ordinal), Ready: ready}
		}
	}
	for _, index := range Keys(t.Partitions) {
		partition := t.Partitions[index]
		partitions = append(partitions, rollout.Partition{
			Replicas:  t.Ordinals(partition.Spec.Replicas),
			CaughtUp:  t.Ordinals(partition.CaughtUp()),
			MinInSync: max(1, int(partition.CurrentStatus().MinInSync)),
		})
	}
	return pods, partitions
}

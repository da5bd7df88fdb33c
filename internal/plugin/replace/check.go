// Package replace discards a daemon's volumes so that it refills elsewhere, once it is sure that they hold no last copy.
package replace

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/internal/plugin/daemons"
)

// maxVolumes is the most that spec.storage.volumes allows.
const maxVolumes = 16

// facts is what the decision rests on.
type facts struct {
	target     *v1alpha1.Daemon
	partitions []v1alpha1.Partition           // of the target's cluster
	peers      []v1alpha1.Daemon              // the other replicas of the target's partitions
	claims     []corev1.PersistentVolumeClaim // of the namespace
	// readings has the peers' and the target's. The target was asked first, so a complete copy is at least as long as
	// the target's high watermark.
	readings map[string]*daemons.Reading
}

// Copy is a partition that the daemon holds, and where else it is.
type Copy struct {
	Topic     string   `json:"topic"`
	Partition int32    `json:"partition"`
	AlsoOn    []string `json:"alsoOn"`            // daemons with every committed record
	Problem   string   `json:"problem,omitempty"` // why there is none
}

// copies judges everything that the target is meant to hold or was last known to hold.
func (f facts) copies() []Copy {
	held := map[daemons.ReplicaID]string{} // to the topic id on the volume
	for _, volume := range f.target.Status.Volumes {
		for _, topic := range volume.Holds {
			for _, index := range topic.Partitions {
				held[daemons.ReplicaID{Topic: topic.Name, Partition: index}] = topic.ID
			}
		}
	}
	copies := []Copy{}
	for i := range f.partitions {
		p := &f.partitions[i]
		id := daemons.ReplicaID{Topic: p.Spec.TopicName, Partition: p.Spec.Index}
		topicID, holds := held[id]
		if holds && (topicID == "" || topicID == p.Spec.TopicID) {
			delete(held, id)
		}
		if holds || names(p, f.target.Name) {
			copies = append(copies, f.judge(p, id))
		}
	}
	for id := range held {
		copies = append(copies, Copy{Topic: id.Topic, Partition: id.Partition, AlsoOn: []string{}, Problem: "the volume holds a log that belongs to no Partition, so no other copy is known"})
	}
	slices.SortStableFunc(copies, func(a, b Copy) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	return copies
}

func names(p *v1alpha1.Partition, daemon string) bool {
	return slices.Contains(p.Spec.Replicas, daemon) || slices.Contains(p.Status.InSync, daemon)
}

func (f facts) judge(p *v1alpha1.Partition, id daemons.ReplicaID) Copy {
	result := Copy{Topic: id.Topic, Partition: id.Partition, AlsoOn: []string{}}
	var doubts []string
	for _, name := range p.Spec.Replicas {
		if name == f.target.Name {
			continue
		}
		if doubt := f.doubt(name, p, id); doubt != "" {
			doubts = append(doubts, name+" "+doubt)
		} else {
			result.AlsoOn = append(result.AlsoOn, name)
		}
	}
	if len(result.AlsoOn) == 0 {
		result.Problem = cmp.Or(strings.Join(doubts, "; "), "there is no other replica")
	}
	return result
}

// doubt says why a daemon cannot be trusted to hold every committed record of a partition, or nothing if it can. The
// in-sync set is not enough: it keeps members that have since died or lost their volume.
func (f facts) doubt(name string, p *v1alpha1.Partition, id daemons.ReplicaID) string {
	i := slices.IndexFunc(f.peers, func(d v1alpha1.Daemon) bool { return d.Name == name })
	if i < 0 || !f.peers[i].Live() {
		return "is not running"
	}
	reading := f.readings[name]
	log, own := reading.Replicas[id], f.readings[f.target.Name].Replicas[id]
	switch {
	case !slices.Contains(p.CaughtUp(), name):
		return "is not in sync"
	case !hasDirectory(&f.peers[i], p.DirectoryOf(name)):
		return "no longer has the volume that was in sync"
	case slices.ContainsFunc(claimsOf(name, f.claims), func(c corev1.PersistentVolumeClaim) bool { return c.DeletionTimestamp != nil }):
		return "is being replaced too"
	case reading.Err != nil:
		return fmt.Sprintf("did not answer (%v)", reading.Err)
	case log == nil || log.Faulty || slices.ContainsFunc(p.Status.Members, func(m v1alpha1.PartitionMember) bool { return m.Daemon == name && m.Damaged }):
		return "has no sound copy"
	case own != nil && log.End < own.HighWatermark:
		return fmt.Sprintf("ends at offset %d, short of the committed %d", log.End, own.HighWatermark)
	}
	return ""
}

// hasDirectory reports whether a daemon can read the volume with this id.
func hasDirectory(daemon *v1alpha1.Daemon, id string) bool {
	return id != "" && slices.ContainsFunc(daemon.Status.Volumes, func(v v1alpha1.VolumeStatus) bool {
		return v.DirectoryID == id && (v.State == v1alpha1.VolumeOnline || v.State == v1alpha1.VolumeFull)
	})
}

func claimsOf(daemon string, claims []corev1.PersistentVolumeClaim) []corev1.PersistentVolumeClaim {
	var own []corev1.PersistentVolumeClaim
	for volume := range maxVolumes {
		if i := slices.IndexFunc(claims, func(c corev1.PersistentVolumeClaim) bool { return c.Name == v1alpha1.ClaimName(daemon, volume) }); i >= 0 {
			own = append(own, claims[i])
		}
	}
	return own
}

// unknownContents says why the target's volumes may hold more than is known, or nothing.
func (f facts) unknownContents() string {
	for _, volume := range f.target.Status.Volumes {
		if volume.State == v1alpha1.VolumeForeign {
			return "volume " + volume.Path + " holds another cluster's data"
		}
	}
	// The operator places partitions once the daemons have reported, so retained data can be there before either.
	if len(f.target.Status.Volumes) == 0 && len(f.copies()) == 0 {
		for _, claim := range claimsOf(f.target.Name, f.claims) {
			if claim.Spec.VolumeName != "" {
				return "it has never reported what " + claim.Name + " holds"
			}
		}
	}
	return ""
}

package health

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/controllers/internal/observed"
)

// survey is the state of all of a Topic's partitions.
type survey struct {
	available int
	// A partition is offline without a live leader, unwritable without enough replicas for acks=all, and behind while
	// a replica is out of sync.
	offline, unwritable, behind []int32
	// whyOffline is about the partition that most needs a person.
	whyOffline              Note
	sharedNode, noneToSpare Note
	// factor is the lowest replica count that a partition's defaults rest on, or 0.
	factor int32
}

func surveyPartitions(seen *observed.Topic, unplaced Note) survey {
	var s survey
	for _, index := range observed.Keys(seen.Partitions) {
		partition := seen.Partitions[index]
		status, working := partition.CurrentStatus(), seen.Working(partition)
		leader, led := seen.Ordinal(status.Leader)
		withRoom := slices.DeleteFunc(slices.Clone(working), func(ordinal int) bool {
			return seen.VolumeOf(partition, ordinal).State == v1alpha1.VolumeFull
		})
		switch {
		case !partition.Placed() || !led || !slices.Contains(working, leader):
			s.offline = append(s.offline, index)
			if why := whyOffline(partition, unplaced); !s.whyOffline.Set() || why.Reason == v1alpha1.OfflineNoSafeLeader && s.whyOffline.Reason != why.Reason {
				s.whyOffline = why
			}
		case !slices.Contains(withRoom, leader) || len(withRoom) < int(status.MinInSync) || len(status.Candidates) > 0:
			s.unwritable = append(s.unwritable, index)
		default:
			s.available++
		}
		// A replica that is joining for the first time is progress, not a loss.
		if factor := status.ReplicationFactor; factor > 0 {
			if factor > 1 && len(working) < int(factor) {
				s.behind = append(s.behind, index)
			}
			if s.factor == 0 || factor < s.factor {
				s.factor = factor
			}
		}
		s.noteRisks(seen, partition)
	}
	return s
}

func (s *survey) noteRisks(seen *observed.Topic, partition *v1alpha1.Partition) {
	replicas := seen.Ordinals(partition.Spec.Replicas)
	if minimum := int(partition.CurrentStatus().MinInSync); !s.noneToSpare.Set() && len(replicas) > 1 && minimum >= len(replicas) {
		s.noneToSpare = Notef("MinimumEqualsReplicas", "acks=all needs all %d replicas, so every restart stops writes and no pod can be evicted: "+
			"raise spec.replicas or lower min.insync.replicas", len(replicas))
	}
	if told := seen.InForce(); s.sharedNode.Set() || told == nil || told.Replicas < 2 {
		return
	}
	onNode := map[string]string{}
	for _, ordinal := range slices.Sorted(slices.Values(replicas)) {
		daemon := seen.Daemons[ordinal]
		if daemon == nil || daemon.Spec.Node == "" {
			continue
		}
		if other, shared := onNode[daemon.Spec.Node]; shared {
			s.sharedNode = Notef("SharedNode", "%s and %s hold replicas of one partition and both run on node %s, so losing that node loses both",
				other, daemon.Name, daemon.Spec.Node)
			return
		}
		onNode[daemon.Spec.Node] = daemon.Name
	}
}

func whyOffline(partition *v1alpha1.Partition, unplaced Note) Note {
	status, index := partition.CurrentStatus(), partition.Spec.Index
	switch {
	case !partition.Placed() && unplaced.Set():
		return unplaced
	case !partition.Placed():
		return Notef("NotPlaced", "Partition %d is new or restored, and waits for the operator to confirm its replicas", index)
	case status.Offline != nil && status.Offline.Reason == v1alpha1.OfflineNoSafeLeader:
		return Notef(v1alpha1.OfflineNoSafeLeader, "Partition %d: %s", index, status.Offline.Message)
	case status.Offline != nil:
		return Notef(v1alpha1.OfflineWaitingForReplicas, "Partition %d: %s", index, status.Offline.Message)
	case status.Leader != "":
		return Notef("LeaderDown", "The leader of partition %d, %s, is down, and no other replica has taken over", index, status.Leader)
	}
	return Notef("Electing", "Partition %d waits for %s to elect a leader", index, strings.Join(partition.Spec.Replicas, ", "))
}

func (s survey) offlineNote() Note {
	if len(s.offline) == 0 {
		return Note{}
	}
	return Notef(s.whyOffline.Reason, "No leader: %s. %s", partitionList(s.offline), s.whyOffline.Message)
}

func (s survey) needsPerson() Note {
	if s.whyOffline.Reason != v1alpha1.OfflineNoSafeLeader {
		return Note{}
	}
	return s.offlineNote()
}

func (s survey) behindNote() Note {
	if len(s.behind) == 0 {
		return Note{}
	}
	return Notef("ReplicasBehind", "A replica is down or out of sync: %s", partitionList(s.behind))
}

func partitionList(indexes []int32) string {
	const shown = 5
	var words []string
	for _, index := range indexes[:min(shown, len(indexes))] {
		words = append(words, strconv.Itoa(int(index)))
	}
	switch list := strings.Join(words, ", "); {
	case len(indexes) == 1:
		return "partition " + list
	case len(indexes) <= shown:
		return "partitions " + list
	default:
		return fmt.Sprintf("partitions %s and %d more", list, len(indexes)-shown)
	}
}

// configInForce adds the two configs whose default follows the number of replicas that are in sync.
func configInForce(told *v1alpha1.DaemonTopic, factor int32) map[string]string {
	const minInSyncKey, flushKey = "min.insync.replicas", "flush.messages"
	if factor == 0 {
		factor = told.Replicas
	}
	minInSync := v1alpha1.DefaultMinInSync(factor)
	if set, err := strconv.ParseInt(told.Config[minInSyncKey], 10, 32); err == nil {
		minInSync = min(int32(set), factor)
	}
	config := map[string]string{flushKey: strconv.FormatInt(v1alpha1.DefaultFlushMessages(minInSync), 10)}
	maps.Copy(config, told.Config)
	config[minInSyncKey] = strconv.Itoa(int(minInSync))
	return config
}

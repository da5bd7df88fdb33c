package group

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cordwood-io/cordwood/storaged/internal/group/offsetrecord"
)

// OffsetFetch returns committed offsets.
func (c *Coordinator) OffsetFetch(ctx context.Context, req *kmsg.OffsetFetchRequest) *kmsg.OffsetFetchResponse {
	resp := &kmsg.OffsetFetchResponse{Version: req.Version}
	fetch := offsetFetch{coordinator: c, allowance: c.newAllowance(), stable: req.RequireStable}
	if req.Version >= 8 {
		for _, g := range req.Groups {
			resp.Groups = append(resp.Groups, fetch.group(ctx, g))
		}
		return resp
	}

	asked := kmsg.OffsetFetchRequestGroup{Group: req.Group}
	if req.Topics != nil || req.Version < 2 {
		asked.Topics = make([]kmsg.OffsetFetchRequestGroupTopic, len(req.Topics))
	}
	for i, t := range req.Topics {
		asked.Topics[i] = kmsg.OffsetFetchRequestGroupTopic{Topic: t.Topic, Partitions: t.Partitions}
	}
	answer := fetch.group(ctx, asked)
	resp.ErrorCode = answer.ErrorCode
	if answer.ErrorCode != 0 && req.Version < 2 {
		// Version 1 has no place for the group's error but each partition.
		answer.Topics = eachPartition(asked.Topics, func(at topicPartition) fetched { return noOffset(at, answer.ErrorCode) })
	}
	for _, t := range answer.Topics {
		topic := kmsg.OffsetFetchResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.OffsetFetchResponseTopicPartition(p))
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

type fetched = kmsg.OffsetFetchResponseGroupTopicPartition

type offsetFetch struct {
	coordinator *Coordinator
	allowance   *allowance
	stable      bool // the client retries on UNSTABLE_OFFSET_COMMIT
}

func (f offsetFetch) group(ctx context.Context, asked kmsg.OffsetFetchRequestGroup) kmsg.OffsetFetchResponseGroup {
	answer := kmsg.OffsetFetchResponseGroup{Group: asked.Group}
	err := f.coordinator.runCommitted(ctx, asked.Group, func(s *shard, _ time.Time) *kerr.Error {
		var offsets offsetTable
		if e := s.groups[asked.Group]; e != nil {
			offsets = e.offsets
		}
		if !f.allowance.spend(0) {
			return kerr.InvalidRequest
		}
		if asked.Topics == nil {
			asked.Topics = byTopic(offsets.matching(f.coordinator.applies))
		}
		answer.Topics = eachPartition(asked.Topics, func(at topicPartition) fetched { return f.partition(offsets, at) })
		if !f.allowance.spend(0) {
			return kerr.InvalidRequest
		}
		return nil
	})
	if err != nil {
		answer.ErrorCode, answer.Topics = err.Code, nil
	}
	return answer
}

func (f offsetFetch) partition(offsets offsetTable, at topicPartition) fetched {
	offset, ok := offsets.all[at]
	if !ok {
		return noOffset(at, 0)
	}
	f.allowance.spend(offsetBytes(at, offset.Metadata))
	if f.coordinator.applies(at, offset) {
		return fetched{Partition: at.partition, Offset: offset.Offset, LeaderEpoch: offset.LeaderEpoch, Metadata: new(offset.Metadata)}
	}
	if _, _, replaced := f.coordinator.options.Topics(at.topic); replaced {
		return noOffset(at, 0)
	}
	// The client may have heard of the topic's return before we have. Until we know
	// whether its data came back too, neither the offset nor its absence is safe to report.
	if f.stable {
		return noOffset(at, kerr.UnstableOffsetCommit.Code)
	}
	return noOffset(at, kerr.UnknownTopicOrPartition.Code)
}

// applies reports whether an offset is for the topic that has its name now.
func (c *Coordinator) applies(at topicPartition, offset offsetrecord.Offset) bool {
	id, _, ok := c.options.Topics(at.topic)
	return ok && (offset.TopicID == id || offset.TopicID.IsZero())
}

func noOffset(at topicPartition, errorCode int16) fetched {
	return fetched{Partition: at.partition, Offset: -1, LeaderEpoch: offsetrecord.None, Metadata: new(""), ErrorCode: errorCode}
}

func byTopic(sorted []topicPartition) []kmsg.OffsetFetchRequestGroupTopic {
	var topics []kmsg.OffsetFetchRequestGroupTopic
	for i, at := range sorted {
		if i == 0 || at.topic != sorted[i-1].topic {
			topics = append(topics, kmsg.OffsetFetchRequestGroupTopic{Topic: at.topic})
		}
		last := &topics[len(topics)-1]
		last.Partitions = append(last.Partitions, at.partition)
	}
	return topics
}

func eachPartition(asked []kmsg.OffsetFetchRequestGroupTopic, answer func(topicPartition) fetched) []kmsg.OffsetFetchResponseGroupTopic {
	topics := make([]kmsg.OffsetFetchResponseGroupTopic, len(asked))
	for i, t := range asked {
		topics[i] = kmsg.OffsetFetchResponseGroupTopic{Topic: t.Topic, Partitions: make([]fetched, len(t.Partitions))}
		for j, partition := range t.Partitions {
			topics[i].Partitions[j] = answer(topicPartition{t.Topic, partition})
		}
	}
	return topics
}

// Offset is a group's position in a partition.
type Offset struct {
	Group, Topic string
	Partition    int32
	Offset       int64
}

// Offsets returns the offsets of the loaded groups, for metrics. It does not wait for commits under way.
func (c *Coordinator) Offsets() []Offset {
	var all []Offset
	for _, s := range c.allShards() {
		s.mu.Lock()
		for _, e := range s.groups {
			for at, offset := range e.offsets.all {
				if c.applies(at, offset) {
					all = append(all, Offset{Group: e.id, Topic: at.topic, Partition: at.partition, Offset: offset.Offset})
				}
			}
		}
		s.mu.Unlock()
	}
	return all
}

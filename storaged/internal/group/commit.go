package group

import (
	"context"
	"math"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cordwood-io/cordwood/internal/kafkaid"
	"github.com/cordwood-io/cordwood/storaged/internal/group/classic"
	"github.com/cordwood-io/cordwood/storaged/internal/group/offsetrecord"
)

// maxCommitOffsets is more than a batch of maxBatchBytes can hold.
const maxCommitOffsets = maxBatchBytes / 64

// OffsetCommit stores offsets, all or none, and answers once they are committed.
func (c *Coordinator) OffsetCommit(ctx context.Context, req *kmsg.OffsetCommitRequest) *kmsg.OffsetCommitResponse {
	resp := &kmsg.OffsetCommitResponse{Version: req.Version, Topics: make([]kmsg.OffsetCommitResponseTopic, len(req.Topics))}
	var (
		records []offsetrecord.Record
		known   []*kmsg.OffsetCommitResponseTopicPartition // those that share the group's fate
	)
	for i, t := range req.Topics {
		topicID, partitions := c.lookUp(t.Topic)
		topic := strings.Clone(t.Topic)
		resp.Topics[i] = kmsg.OffsetCommitResponseTopic{
			Topic: topic, Partitions: make([]kmsg.OffsetCommitResponseTopicPartition, len(t.Partitions)),
		}
		for j, p := range t.Partitions {
			answer := &resp.Topics[i].Partitions[j]
			answer.Partition = p.Partition
			if p.Partition < 0 || p.Partition >= partitions {
				answer.ErrorCode = kerr.UnknownTopicOrPartition.Code
				continue
			}
			known = append(known, answer)
			if p.Metadata != nil && longerThan(*p.Metadata, c.options.Config.MaxMetadataBytes) {
				answer.ErrorCode = kerr.OffsetMetadataTooLarge.Code
			} else if len(records) <= maxCommitOffsets {
				records = append(records, offsetRecord(req.Group, topicPartition{topic, p.Partition}, newOffset(req, p, topicID)))
			}
		}
	}
	if len(known) == 0 {
		return resp
	}
	err := c.runCommitted(ctx, req.Group, func(s *shard, now time.Time) *kerr.Error { return s.commit(now, req, records) })
	if err != nil {
		for _, answer := range known {
			answer.ErrorCode = err.Code
		}
	}
	return resp
}

// lookUp gives an unknown topic no partitions.
func (c *Coordinator) lookUp(topic string) (kafkaid.ID, int32) {
	if id, partitions, ok := c.options.Topics(topic); ok {
		return id, partitions
	}
	return kafkaid.ID{}, 0
}

// longerThan counts as Kafka does: in UTF-16 units, whatever the setting's name says.
func longerThan(text string, limit int) bool {
	if len(text) <= limit {
		return false
	}
	for _, r := range text {
		if limit -= utf16.RuneLen(r); limit < 0 {
			return true
		}
	}
	return false
}

func newOffset(req *kmsg.OffsetCommitRequest, p kmsg.OffsetCommitRequestTopicPartition, topicID kafkaid.ID) *offsetrecord.Offset {
	offset := &offsetrecord.Offset{Offset: p.Offset, LeaderEpoch: offsetrecord.None, TopicID: topicID}
	if req.Version >= 6 {
		offset.LeaderEpoch = max(p.LeaderEpoch, offsetrecord.None)
	}
	if p.Metadata != nil {
		offset.Metadata = strings.Clone(*p.Metadata)
	}
	return offset
}

// expireTime honours the retention that clients could choose up to version 4.
func expireTime(req *kmsg.OffsetCommitRequest, now time.Time) int64 {
	if req.Version > 4 || req.RetentionTimeMillis == offsetrecord.None {
		return offsetrecord.None
	}
	return now.UnixMilli() + min(max(req.RetentionTimeMillis, 0), math.MaxInt64-now.UnixMilli())
}

func (s *shard) commit(now time.Time, req *kmsg.OffsetCommitRequest, records []offsetrecord.Record) *kerr.Error {
	if s.groups[req.Group] == nil && req.Generation >= 0 {
		if req.Version >= 9 {
			return kerr.GroupIDNotFound
		}
		return kerr.IllegalGeneration
	}
	e := s.entry(req.Group, now)
	defer s.account(e)
	who := classic.Identity{MemberID: req.MemberID, InstanceID: req.InstanceID}
	if err := e.group.AllowCommit(now, who, req.Generation); err != nil || len(records) == 0 {
		return err
	}
	if len(records) > maxCommitOffsets {
		return kerr.InvalidCommitOffsetSize
	}
	var growth int64
	for _, r := range records {
		r.Offset.CommitTime, r.Offset.ExpireTime = now.UnixMilli(), expireTime(req, now)
		growth += max(e.offsets.growth(topicPartition{r.Topic, r.Partition}, *r.Offset), 0)
	}
	if growth > 0 && growth > s.room(e, !e.group.Has(who)) {
		s.coordinator.warnFull(now, req.Group)
		return kerr.InvalidCommitOffsetSize
	}
	if err := s.write(now, records...); err != nil {
		return err
	}
	e.logged = true
	for _, r := range records {
		e.offsets.set(topicPartition{r.Topic, r.Partition}, *r.Offset)
	}
	return nil
}

// OffsetDelete deletes a group's offsets for topics that it is not consuming.
func (c *Coordinator) OffsetDelete(ctx context.Context, req *kmsg.OffsetDeleteRequest) *kmsg.OffsetDeleteResponse {
	resp := &kmsg.OffsetDeleteResponse{Version: req.Version}
	err := kerr.InvalidGroupID
	if req.Group != "" {
		err = c.runCommitted(ctx, req.Group, func(s *shard, now time.Time) *kerr.Error { return s.offsetDelete(now, req, resp) })
	}
	if err != nil {
		resp.ErrorCode, resp.Topics = err.Code, nil
	}
	return resp
}

func (s *shard) offsetDelete(now time.Time, req *kmsg.OffsetDeleteRequest, resp *kmsg.OffsetDeleteResponse) *kerr.Error {
	e := s.groups[req.Group]
	if e == nil {
		return kerr.GroupIDNotFound
	}
	if e.group.State() != classic.Empty && e.group.ProtocolType() != classic.ConsumerProtocol {
		return kerr.NonEmptyGroup
	}
	doomed := map[topicPartition]bool{}
	for _, t := range req.Topics {
		_, partitions := s.coordinator.lookUp(t.Topic)
		topic := kmsg.OffsetDeleteResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			answer := kmsg.OffsetDeleteResponseTopicPartition{Partition: p.Partition}
			switch {
			case p.Partition < 0 || p.Partition >= partitions:
				answer.ErrorCode = kerr.UnknownTopicOrPartition.Code
			case e.group.Subscribes(t.Topic):
				answer.ErrorCode = kerr.GroupSubscribedToTopic.Code
			default:
				doomed[topicPartition{t.Topic, p.Partition}] = true
			}
			topic.Partitions = append(topic.Partitions, answer)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return s.deleteOffsets(e, now, e.offsets.matching(func(at topicPartition, _ offsetrecord.Offset) bool { return doomed[at] }))
}

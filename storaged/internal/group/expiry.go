package group

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cordwood-io/cordwood/storaged/internal/group/classic"
	"github.com/cordwood-io/cordwood/storaged/internal/group/offsetrecord"
)

// tombstoneBatchBytes keeps batches of tombstones well under the default max.message.bytes.
const tombstoneBatchBytes = 128 << 10

// expired is Kafka's rule. An offset is kept while its group may be using it. After
// that it lasts for the retention, from when the group emptied or else from its commit.
func expired(g *classic.Group, topic string, offset offsetrecord.Offset, now time.Time, retention time.Duration) bool {
	since := offset.CommitTime
	switch {
	case g.ProtocolType() == "":
	case g.State() == classic.Empty:
		if !g.StateTime().IsZero() {
			since = g.StateTime().UnixMilli()
		}
	case g.State() != classic.Stable || g.ProtocolType() != classic.ConsumerProtocol || g.Subscribes(topic):
		return false
	}
	if offset.ExpireTime != offsetrecord.None {
		return now.UnixMilli() >= offset.ExpireTime
	}
	return now.UnixMilli()-since >= retention.Milliseconds()
}

func (c *Coordinator) expirePeriodically() {
	ticker := time.NewTicker(c.options.Config.RetentionCheckInterval)
	defer ticker.Stop()
	for {
		select {
		case <-c.ctx.Done():
			return
		case <-ticker.C:
			c.sweep(c.ctx, "expired offsets", (*shard).expire)
		}
	}
}

func (s *shard) expire(e *entry, now time.Time) *kerr.Error {
	old := e.offsets.matching(func(at topicPartition, offset offsetrecord.Offset) bool {
		return expired(e.group, at.topic, offset, now, s.config.OffsetsRetention)
	})
	if len(old) == len(e.offsets.all) && e.group.Idle() {
		return s.deleteGroup(e, now)
	}
	return s.deleteOffsets(e, now, old)
}

// TopicDeleted deletes the offsets of a topic whose data is gone for good. Any
// that it cannot delete still do not apply to a new topic, which has another id.
func (c *Coordinator) TopicDeleted(ctx context.Context, topic string) {
	c.sweep(ctx, "the offsets of a deleted topic", func(s *shard, e *entry, now time.Time) *kerr.Error {
		successor, _, exists := c.options.Topics(topic)
		return s.deleteOffsets(e, now, e.offsets.matching(func(at topicPartition, offset offsetrecord.Offset) bool {
			return at.topic == topic && (!exists || offset.TopicID != successor)
		}))
	})
}

// sweep lets clean delete from every loaded group.
func (c *Coordinator) sweep(ctx context.Context, what string, clean func(*shard, *entry, time.Time) *kerr.Error) {
	for _, s := range c.allShards() {
		err := s.runCommitted(ctx, func(s *shard, now time.Time) *kerr.Error {
			for _, e := range s.groups {
				if err := clean(s, e, now); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil && s.unavailable() == nil {
			s.logger.Warn("cannot delete "+what+" for now", "error", err)
		}
	}
}

func (s *shard) deleteOffsets(e *entry, now time.Time, doomed []topicPartition) *kerr.Error {
	for len(doomed) > 0 {
		var tombstones []offsetrecord.Record
		for size := 0; len(tombstones) < len(doomed) && size < tombstoneBatchBytes; {
			at := doomed[len(tombstones)]
			tombstones = append(tombstones, offsetRecord(e.id, at, nil))
			size += len(e.id) + len(at.topic) + 32
		}
		if err := s.write(now, tombstones...); err != nil {
			return err
		}
		for _, at := range doomed[:len(tombstones)] {
			e.offsets.delete(at)
		}
		s.account(e)
		doomed = doomed[len(tombstones):]
	}
	return nil
}

func (s *shard) deleteGroup(e *entry, now time.Time) *kerr.Error {
	everything := e.offsets.matching(func(topicPartition, offsetrecord.Offset) bool { return true })
	if err := s.deleteOffsets(e, now, everything); err != nil {
		return err
	}
	if err := s.write(now, offsetrecord.Record{Kind: offsetrecord.KindGroup, Group: e.id}); err != nil {
		return err
	}
	s.logger.Info("deleted group", "group", e.id, "offsets", len(everything))
	s.drop(e)
	return nil
}

func offsetRecord(group string, at topicPartition, offset *offsetrecord.Offset) offsetrecord.Record {
	return offsetrecord.Record{Kind: offsetrecord.KindOffset, Group: group, Topic: at.topic, Partition: at.partition, Offset: offset}
}

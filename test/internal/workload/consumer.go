package workload

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// consumer is one member of the group.
type consumer struct {
	*Load
	client *kgo.Client
	// lists says where in each partition's polls this member's present assignment is. Guarded by mu.
	lists map[int32]int
}

func newConsumer(w *Load) *consumer {
	c := &consumer{Load: w, lists: map[int32]int{}}
	release := func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
		w.mu.Lock()
		defer w.mu.Unlock()
		for _, partition := range partitions[w.topic] {
			delete(c.lists, partition)
		}
	}
	c.client = w.client(kgo.ConsumerGroup(Group), kgo.ConsumeTopics(w.topic), kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(),
		kgo.SessionTimeout(10*time.Second), kgo.RebalanceTimeout(10*time.Second), kgo.HeartbeatInterval(time.Second),
		kgo.OnPartitionsRevoked(release), kgo.OnPartitionsLost(release))
	return c
}

func (c *consumer) run(ctx context.Context) {
	for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		// The poll has a limit so that a commit that failed is tried again when no more records come.
		pollCtx, cancel := context.WithTimeout(ctx, time.Second)
		fetches := c.client.PollFetches(pollCtx)
		cancel()
		fetches.EachError(func(_ string, _ int32, err error) {
			if _, truncated := errors.AsType[*kgo.ErrDataLoss](err); truncated {
				c.fail("a consumer saw a truncation: %v", err)
			}
		})
		c.commit(ctx, c.note(fetches.Records()))
		c.client.AllowRebalance()
	}
}

// note records a poll, and returns the last record read of each partition that is not committed.
func (c *consumer) note(records []*kgo.Record) (uncommitted []*kgo.Record) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, record := range records {
		p := c.partitions[record.Partition]
		list, assigned := c.lists[record.Partition]
		if !assigned {
			list, p.polls = len(p.polls), append(p.polls, nil)
			c.lists[record.Partition] = list
		}
		p.polls[list] = append(p.polls[list], sighting{record.Offset, parseValue(string(record.Value))})
	}
	for partition, list := range c.lists {
		p := c.partitions[partition]
		if last := p.polls[list][len(p.polls[list])-1].offset; last >= p.committed {
			uncommitted = append(uncommitted, &kgo.Record{Topic: c.topic, Partition: partition, Offset: last, LeaderEpoch: -1})
		}
	}
	return uncommitted
}

func (c *consumer) commit(ctx context.Context, records []*kgo.Record) {
	if len(records) == 0 || c.client.CommitRecords(ctx, records...) != nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, record := range records {
		p := c.partitions[record.Partition]
		p.committed = max(p.committed, record.Offset+1)
	}
}

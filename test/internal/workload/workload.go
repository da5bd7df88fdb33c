//go:build faults

package faults

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cordwood-io/cordwood/test/internal/await"
	"github.com/cordwood-io/cordwood/test/internal/kafkatest"
)

const (
	group     = "readers"
	producers = 2
	consumers = 2
)

// workload is the clients of one topic, and what they have seen.
type workload struct {
	t                *testing.T
	bootstrap, topic string

	stopProducing, stopConsuming context.CancelFunc
	producing, consuming         sync.WaitGroup

	mu         sync.Mutex
	partitions []*tracked
	// longestWait is the most that a record has waited for its acknowledgement since takeLongestWait.
	longestWait time.Duration
}

type tracked struct {
	history
	lastAckedSend time.Time
	committed     int64 // the highest offset whose commit was acknowledged
}

func newWorkload(t *testing.T, bootstrap, topic string, partitions int) *workload {
	w := &workload{t: t, bootstrap: bootstrap, topic: topic}
	for range partitions {
		w.partitions = append(w.partitions, &tracked{history: history{sent: map[int]int{}}})
	}
	return w
}

// client gives up on a silent daemon sooner than the default 20 s, and asks for a new leader sooner.
func (w *workload) client(options ...kgo.Opt) *kgo.Client {
	return kafkatest.Client(w.t, w.bootstrap, append(options,
		kgo.DialTimeout(time.Second), kgo.RequestTimeoutOverhead(2*time.Second), kgo.ProduceRequestTimeout(time.Second),
		kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }), kgo.FetchMaxWait(time.Second),
	)...)
}

func (w *workload) producer() *kgo.Client {
	return w.client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.DefaultProduceTopic(w.topic),
		kgo.ProducerLinger(0), kgo.StopProducerOnDataLossDetected(), kgo.UnknownTopicRetries(-1))
}

// start runs the clients, with so many records a second in all.
func (w *workload) start(rate int) {
	var produceCtx, consumeCtx context.Context
	produceCtx, w.stopProducing = context.WithCancel(w.t.Context())
	consumeCtx, w.stopConsuming = context.WithCancel(w.t.Context())
	for id := range producers {
		client := w.producer()
		w.producing.Go(func() { w.produce(produceCtx, client, id, producers*time.Second/time.Duration(rate)) })
	}
	for range consumers {
		c := newConsumer(w)
		w.consuming.Go(func() { c.run(consumeCtx) })
	}
	admin := kadm.NewClient(w.client())
	w.consuming.Go(func() { w.watchCommits(consumeCtx, admin) })
	w.t.Cleanup(func() {
		w.producing.Wait()
		w.consuming.Wait()
	})
}

func (w *workload) produce(ctx context.Context, client *kgo.Client, id int, interval time.Duration) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for i := 0; ctx.Err() == nil; i++ {
		<-ticker.C
		w.send(client, id, i%len(w.partitions))
	}
	w.flush(client)
}

func (w *workload) send(client *kgo.Client, producer, partition int) {
	p, sentAt := w.partitions[partition], time.Now()
	w.mu.Lock()
	v := value{producer, p.sent[producer]}
	p.sent[producer]++
	w.mu.Unlock()
	client.Produce(w.t.Context(), &kgo.Record{Partition: int32(partition), Value: []byte(v.String())}, func(record *kgo.Record, err error) {
		if err != nil {
			w.fail("partition %d: the producer gave up on %v: %v", partition, v, err)
			return
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		p.acked = append(p.acked, sighting{record.Offset, v})
		p.lastAckedSend, w.longestWait = sentAt, max(w.longestWait, time.Since(sentAt))
	})
}

func (w *workload) flush(client *kgo.Client) {
	ctx, cancel := context.WithTimeout(w.t.Context(), await.Timeout)
	defer cancel()
	if err := client.Flush(ctx); err != nil {
		w.fail("%d records were never acknowledged: %v", client.BufferedProduceRecords(), err)
	}
}

// fail ignores what clients say while a test that has ended closes them.
func (w *workload) fail(format string, args ...any) {
	if w.t.Context().Err() == nil {
		w.t.Errorf(format, args...)
	}
}

// awaitWrites waits until every partition has acknowledged a record that was sent after this call.
func (w *workload) awaitWrites() {
	w.t.Helper()
	since := time.Now()
	w.awaitEach("writes", func(p *tracked) bool { return p.lastAckedSend.After(since) })
}

// awaitCommits waits until the group has committed every record that was acknowledged before this call.
func (w *workload) awaitCommits() {
	w.t.Helper()
	targets := map[*tracked]int64{}
	w.awaitEach("the group's commits", func(p *tracked) bool {
		if _, set := targets[p]; !set {
			targets[p] = int64(len(p.acked))
		}
		return p.committed >= targets[p]
	})
}

func (w *workload) awaitEach(what string, done func(*tracked) bool) {
	w.t.Helper()
	await.Until(w.t, what, func() (err error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		for i, p := range w.partitions {
			if !done(p) {
				err = fmt.Errorf("partition %d has %d records acknowledged and %d committed", i, len(p.acked), p.committed)
			}
		}
		return err
	})
}

func (w *workload) takeLongestWait() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	longest := w.longestWait
	w.longestWait = 0
	return longest.Round(10 * time.Millisecond)
}

// finish lets the group read all that was written, and stops the clients.
func (w *workload) finish() {
	w.stopProducing()
	w.producing.Wait()
	w.awaitCommits()
	w.stopConsuming()
	w.consuming.Wait()
}

// watchCommits requires that the coordinator never forgets a commit that it acknowledged.
func (w *workload) watchCommits(ctx context.Context, admin *kadm.Client) {
	for ; ctx.Err() == nil; time.Sleep(250 * time.Millisecond) {
		var floors []int64
		w.mu.Lock()
		for _, p := range w.partitions {
			floors = append(floors, p.committed)
		}
		w.mu.Unlock()
		offsets, err := admin.FetchOffsets(ctx, group)
		if err != nil || offsets.Error() != nil {
			continue
		}
		for i, floor := range floors {
			if got, _ := offsets.Lookup(w.topic, int32(i)); floor > 0 && got.At < floor {
				w.fail("partition %d: the committed offset went back from %d to %d", i, floor, got.At)
			}
		}
	}
}

// consumer is one member of the group.
type consumer struct {
	*workload
	client *kgo.Client
	// lists says where in each partition's polls this member's present assignment is. Guarded by mu.
	lists map[int32]int
}

func newConsumer(w *workload) *consumer {
	c := &consumer{workload: w, lists: map[int32]int{}}
	release := func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
		w.mu.Lock()
		defer w.mu.Unlock()
		for _, partition := range partitions[w.topic] {
			delete(c.lists, partition)
		}
	}
	c.client = w.client(kgo.ConsumerGroup(group), kgo.ConsumeTopics(w.topic), kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(),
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

// Package workload runs idempotent producers and a consumer group against a topic on the local node, and checks all
// that they saw against what the topic holds in the end.
package workload

import (
	"context"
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
	// Group is the consumers' group.
	Group     = "readers"
	producers = 2
	consumers = 2
)

// Load is the clients of one topic, and what they have seen.
type Load struct {
	t                *testing.T
	bootstrap, topic string

	stopProducing, stopConsuming context.CancelFunc
	producing, consuming         sync.WaitGroup

	mu         sync.Mutex
	partitions []*tracked
	// longestWait is the most that a record has waited for its acknowledgement since TakeLongestWait.
	longestWait time.Duration
}

type tracked struct {
	history
	lastAckedSend time.Time
	committed     int64 // the highest offset whose commit was acknowledged
}

// New makes a load that has not started.
func New(t *testing.T, bootstrap, topic string, partitions int) *Load {
	w := &Load{t: t, bootstrap: bootstrap, topic: topic}
	for range partitions {
		w.partitions = append(w.partitions, &tracked{history: history{sent: map[int]int{}}})
	}
	return w
}

// client gives up on a silent daemon sooner than the default 20 s, and asks for a new leader sooner.
func (w *Load) client(options ...kgo.Opt) *kgo.Client {
	return kafkatest.Client(w.t, w.bootstrap, append(options,
		kgo.DialTimeout(time.Second), kgo.RequestTimeoutOverhead(2*time.Second), kgo.ProduceRequestTimeout(time.Second),
		kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }), kgo.FetchMaxWait(time.Second),
	)...)
}

func (w *Load) producer() *kgo.Client {
	return w.client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.DefaultProduceTopic(w.topic),
		kgo.ProducerLinger(0), kgo.StopProducerOnDataLossDetected(), kgo.UnknownTopicRetries(-1))
}

// Start runs the clients, with so many records a second in all.
func (w *Load) Start(rate int) {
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

func (w *Load) produce(ctx context.Context, client *kgo.Client, id int, interval time.Duration) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for i := 0; ctx.Err() == nil; i++ {
		<-ticker.C
		w.send(client, id, i%len(w.partitions))
	}
	w.flush(client)
}

// Write sends records to the first partition of a load that has not started, and waits for their acknowledgements.
func (w *Load) Write(records int) {
	producer := w.producer()
	for range records {
		w.send(producer, 0, 0)
	}
	w.flush(producer)
}

func (w *Load) send(client *kgo.Client, producer, partition int) {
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

func (w *Load) flush(client *kgo.Client) {
	ctx, cancel := context.WithTimeout(w.t.Context(), await.Timeout)
	defer cancel()
	if err := client.Flush(ctx); err != nil {
		w.fail("%d records were never acknowledged: %v", client.BufferedProduceRecords(), err)
	}
}

// fail ignores what clients say while a test that has ended closes them.
func (w *Load) fail(format string, args ...any) {
	if w.t.Context().Err() == nil {
		w.t.Errorf(format, args...)
	}
}

// AwaitWrites waits until every partition has acknowledged a record that was sent after this call.
func (w *Load) AwaitWrites() {
	w.t.Helper()
	since := time.Now()
	w.awaitEach("writes", func(p *tracked) bool { return p.lastAckedSend.After(since) })
}

// AwaitCommits waits until the group has committed every record that was acknowledged before this call.
func (w *Load) AwaitCommits() {
	w.t.Helper()
	targets := map[*tracked]int64{}
	w.awaitEach("the group's commits", func(p *tracked) bool {
		if _, set := targets[p]; !set {
			targets[p] = int64(len(p.acked))
		}
		return p.committed >= targets[p]
	})
}

func (w *Load) awaitEach(what string, done func(*tracked) bool) {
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

// TakeLongestWait returns the most that a record has waited for its acknowledgement since the last call.
func (w *Load) TakeLongestWait() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	longest := w.longestWait
	w.longestWait = 0
	return longest.Round(10 * time.Millisecond)
}

// Finish lets the group read all that was written, and stops the clients.
func (w *Load) Finish() {
	w.stopProducing()
	w.producing.Wait()
	w.AwaitCommits()
	w.stopConsuming()
	w.consuming.Wait()
}

// watchCommits requires that the coordinator never forgets a commit that it acknowledged.
func (w *Load) watchCommits(ctx context.Context, admin *kadm.Client) {
	for ; ctx.Err() == nil; time.Sleep(250 * time.Millisecond) {
		var floors []int64
		w.mu.Lock()
		for _, p := range w.partitions {
			floors = append(floors, p.committed)
		}
		w.mu.Unlock()
		offsets, err := admin.FetchOffsets(ctx, Group)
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

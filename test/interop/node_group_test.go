//go:build interop

package interop

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/test/internal/await"
	"github.com/cordwood-io/cordwood/test/internal/kafkatest"
	"github.com/cordwood-io/cordwood/test/internal/nodetest"
)

const (
	storyGroup      = "readers"
	storyPartitions = 3
)

// A story is what the producers and the group's consumers have done so far.
type story struct {
	t         *testing.T
	bootstrap string
	admin     *kadm.Client

	mu sync.Mutex
	// written and read hold values by partition and offset.
	written, read map[kafkatest.Partition]map[int64]string
	// committed holds the greatest offset that a commit was acknowledged or shown with.
	committed map[kafkatest.Partition]int64
}

// repeat calls step in the background until the returned function is called or the test ends.
func (s *story) repeat(pause time.Duration, step func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(s.t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			step(ctx)
			time.Sleep(pause)
		}
	})
	stop = func() { cancel(); running.Wait() }
	s.t.Cleanup(stop)
	return stop
}

func (s *story) note(in map[kafkatest.Partition]map[int64]string, r *kgo.Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	at := kafkatest.Partition{Topic: r.Topic, Index: r.Partition}
	if in[at] == nil {
		in[at] = map[int64]string{}
	}
	in[at][r.Offset] = string(r.Value)
}

func (s *story) noteCommitted(topic string, partition int32, offset int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	at := kafkatest.Partition{Topic: topic, Index: partition}
	s.committed[at] = max(s.committed[at], offset)
}

func (s *story) produce(topic string) (stop func()) {
	client := kafkatest.Client(s.t, s.bootstrap, kgo.RecordPartitioner(kgo.RoundRobinPartitioner()), kgo.UnknownTopicRetries(-1))
	context.AfterFunc(s.t.Context(), client.Close) // nothing else ends a write in flight when the test fails
	var count int
	return s.repeat(20*time.Millisecond, func(context.Context) {
		count++
		// The write in flight is left to finish, so that each one's fate is known.
		record, err := client.ProduceSync(s.t.Context(), &kgo.Record{Topic: topic, Value: fmt.Appendf(nil, "%s %d", topic, count)}).First()
		if err != nil {
			s.t.Errorf("produce to %s: %v", topic, err)
			return
		}
		s.note(s.written, record)
	})
}

// join adds a member that reads every Topic, also those to come, and commits what it has read.
func (s *story) join() (leave func()) {
	client := kafkatest.Client(s.t, s.bootstrap, kgo.ConsumerGroup(storyGroup), kgo.ConsumeRegex(), kgo.ConsumeTopics("^stream-"),
		kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(),
		kgo.MetadataMaxAge(time.Second), kgo.HeartbeatInterval(300*time.Millisecond), kgo.FetchMaxWait(500*time.Millisecond))
	stop := s.repeat(50*time.Millisecond, func(ctx context.Context) {
		defer client.AllowRebalance()
		records := client.PollFetches(ctx).Records()
		for _, record := range records {
			s.note(s.read, record)
		}
		// A commit may fail in a rebalance or a failover. Later records then bring another.
		if client.CommitRecords(s.t.Context(), records...) == nil {
			for _, record := range records {
				s.noteCommitted(record.Topic, record.Partition, record.Offset+1)
			}
		}
	})
	return func() { stop(); client.Close() }
}

func (s *story) snapshot() map[kafkatest.Partition]int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.committed)
}

// checkCommitted fails the test if the coordinator shows less than was known before it was asked.
func (s *story) checkCommitted(ctx context.Context) error {
	known := s.snapshot()
	shown, err := s.admin.FetchOffsets(ctx, storyGroup)
	if err != nil {
		return err
	}
	if err := shown.Error(); err != nil {
		return err
	}
	for at, least := range known {
		if offset, _ := shown.Lookup(at.Topic, at.Index); offset.At < least {
			s.t.Errorf("the committed offset of %s went back from %d to %d", at, least, offset.At)
		}
	}
	shown.Each(func(offset kadm.OffsetResponse) { s.noteCommitted(offset.Topic, offset.Partition, offset.At) })
	return nil
}

// awaitProgress waits until that many members share all partitions, and each partition has a new commit.
func (s *story) awaitProgress(after string, members, topics int) (coordinator string) {
	s.t.Helper()
	began := time.Now()
	await.Until(s.t, "a stable group after "+after, func() error {
		ctx, cancel := context.WithTimeout(s.t.Context(), 5*time.Second)
		defer cancel()
		described, err := s.admin.DescribeGroups(ctx, storyGroup)
		group, busy := described[storyGroup], 0
		for _, member := range group.Members {
			if assigned, ok := member.Assigned.AsConsumer(); ok && len(assigned.Topics) > 0 {
				busy++
			}
		}
		if group.State != "Stable" || len(group.Members) != members || busy != members {
			return fmt.Errorf("it is %q, and %d of its %d members have work (%w)", group.State, busy, len(group.Members), err)
		}
		coordinator, _, _ = strings.Cut(group.Coordinator.Host, ".")
		return nil
	})
	before := s.snapshot()
	await.Until(s.t, "commits after "+after, func() error {
		now := s.snapshot()
		maps.DeleteFunc(now, func(at kafkatest.Partition, offset int64) bool { return offset == before[at] })
		if len(now) != topics*storyPartitions {
			return fmt.Errorf("only these have moved: %v", now)
		}
		return nil
	})
	s.t.Logf("%d members read %d Topics %v after %s", members, topics, time.Since(began).Round(time.Millisecond), after)
	return coordinator
}

func (s *story) allRead() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for at, values := range s.written {
		if !maps.Equal(values, s.read[at]) {
			return fmt.Errorf("the %d records read from %s are not the %d written", len(s.read[at]), at, len(values))
		}
	}
	return nil
}

func TestGroupReadsManyTopicsThroughChanges(t *testing.T) {
	t.Parallel()
	ns := nodetest.New(t)
	spec := func(replicas int) string {
		return fmt.Sprintf("{partitions: %d, replicas: %d}", storyPartitions, replicas)
	}
	ns.Apply(nodetest.TopicManifest("stream-a", spec(3)) + nodetest.TopicManifest("stream-b", spec(1)) + nodetest.TopicManifest("stream-c", spec(1)))
	bootstrap := ns.AwaitReady("stream-a")
	s := &story{
		t: t, bootstrap: bootstrap, admin: kadm.NewClient(kafkatest.Client(t, bootstrap)), committed: map[kafkatest.Partition]int64{},
		written: map[kafkatest.Partition]map[int64]string{}, read: map[kafkatest.Partition]map[int64]string{},
	}
	var producers []func()
	start := func(topic string) {
		if address := ns.AwaitReady(topic); address != bootstrap {
			t.Fatalf("Topic %s is reached through %s, and the first through %s", topic, address, bootstrap)
		}
		producers = append(producers, s.produce(topic))
	}
	start("stream-a")
	start("stream-b")
	start("stream-c")
	// The offsets follow the most replicated Topic, so the coordinator that is killed has a successor.
	offsets := v1alpha1.OffsetsResourceName(v1alpha1.DefaultCluster)
	ns.AwaitTopic(offsets, "replicated three times", func(*v1alpha1.Topic) bool { return len(ns.Pods(offsets)) == 3 })
	ns.AwaitReady(offsets)

	first := s.join()
	s.join()
	s.awaitProgress("two joined", 2, 3)
	s.repeat(20*time.Millisecond, func(ctx context.Context) { _ = s.checkCommitted(ctx) }) // it has no answer during a failover
	third := s.join()
	s.awaitProgress("a third joined", 3, 3)
	first()
	s.awaitProgress("the first left", 2, 3)
	s.join()
	ns.ApplyTopic("stream-d", spec(1))
	start("stream-d")
	coordinator := s.awaitProgress("one joined and a fourth Topic came", 3, 4)

	ns.Kill(coordinator)
	s.awaitProgress("the coordinator, "+coordinator+", was killed", 3, 4)
	third()
	s.join()
	s.awaitProgress("one took another's place", 3, 4)

	for _, stop := range producers {
		stop()
	}
	await.Until(t, "every record to be read", s.allRead)
	await.Until(t, "the committed offsets", func() error { return s.checkCommitted(t.Context()) })
}

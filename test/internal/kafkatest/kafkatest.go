// Package kafkatest writes and reads records for tests, with franz-go. Each call makes a client of
// its own, so it sees the cluster as a new application would.
package kafkatest

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cordwood-io/cordwood/test/internal/await"
)

func newClient(t testing.TB, bootstrap string, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	defaults := []kgo.Opt{kgo.SeedBrokers(bootstrap), kgo.MetadataMinAge(250 * time.Millisecond)}
	client, err := kgo.NewClient(append(defaults, options...)...)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

// Client returns a client that is closed when the test ends.
func Client(t testing.TB, bootstrap string, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client := newClient(t, bootstrap, options...)
	t.Cleanup(client.Close)
	return client
}

// Values returns count different values that start with prefix.
func Values(prefix string, count int) []string {
	values := make([]string, count)
	for i := range values {
		values[i] = fmt.Sprintf("%s-%06d", prefix, i)
	}
	return values
}

// A Partition is one partition of a topic, as reached through a bootstrap address.
type Partition struct {
	Bootstrap string
	Topic     string
	Index     int32
	// Login is nil on a listener that is open to all.
	Login interface{ Options() []kgo.Opt }
}

func (p Partition) client(t testing.TB, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	if p.Login != nil {
		options = append(options, p.Login.Options()...)
	}
	return newClient(t, p.Bootstrap, options...)
}

func (p Partition) String() string { return fmt.Sprintf("%s-%d", p.Topic, p.Index) }

// Produce returns once all values are acknowledged under acks=all. It does not compress them.
func (p Partition) Produce(t testing.TB, values []string, options ...kgo.Opt) {
	t.Helper()
	defaults := []kgo.Opt{kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression())}
	client := p.client(t, append(defaults, options...)...)
	records := make([]*kgo.Record, len(values))
	for i, value := range values {
		records[i] = &kgo.Record{Topic: p.Topic, Partition: p.Index, Value: []byte(value)}
	}
	ctx, cancel := context.WithTimeout(t.Context(), await.Timeout)
	defer cancel()
	// Closing is also what ends the wait: an idempotent producer keeps a batch in flight past its context's end.
	context.AfterFunc(ctx, client.Close)
	if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
		t.Fatalf("produce to %s: %v", p, err)
	}
}

// retry calls an admin request until it succeeds, as applications do while leaders change.
func (p Partition) retry(t testing.TB, what string, call func(context.Context, *kadm.Client) error) {
	t.Helper()
	await.Until(t, fmt.Sprintf("%s of %s", what, p), func() error {
		client := p.client(t)
		defer client.Close()
		ctx, cancel := context.WithTimeout(t.Context(), 15*time.Second)
		defer cancel()
		return call(ctx, kadm.NewClient(client))
	})
}

// Offsets returns the log start offset and the high watermark.
func (p Partition) Offsets(t testing.TB) (start, end int64) {
	t.Helper()
	pick := func(all kadm.ListedOffsets, err error) (int64, error) {
		if listed, found := all.Lookup(p.Topic, p.Index); found {
			return listed.Offset, listed.Err
		}
		return 0, fmt.Errorf("not listed in %v (%w)", all, err)
	}
	p.retry(t, "the offsets", func(ctx context.Context, admin *kadm.Client) (err error) {
		if start, err = pick(admin.ListStartOffsets(ctx, p.Topic)); err == nil {
			end, err = pick(admin.ListEndOffsets(ctx, p.Topic))
		}
		return err
	})
	return start, end
}

// Read returns the values of all records that the partition holds now, in order.
func (p Partition) Read(t testing.TB) []string {
	t.Helper()
	next, end := p.Offsets(t)
	client := p.client(t, kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{p.Topic: {p.Index: kgo.NewOffset().AtStart()}}))
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), await.Timeout)
	defer cancel()
	var values []string
	for next < end {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			t.Fatalf("read %s at offset %d of %d: %v", p, next, end, err)
		}
		for _, record := range fetches.Records() {
			values = append(values, string(record.Value))
			next = record.Offset + 1
		}
	}
	return values
}

// Expect fails the test unless the partition holds exactly these values, in this order.
func (p Partition) Expect(t testing.TB, values []string) {
	t.Helper()
	if diff := cmp.Diff(values, p.Read(t)); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", p, diff)
	}
}

// Commit stores a group's offset for the partition.
func (p Partition) Commit(t testing.TB, group string, offset int64) {
	t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(p.Topic, p.Index, offset, -1)
	p.retry(t, "a commit", func(ctx context.Context, admin *kadm.Client) error {
		return admin.CommitAllOffsets(ctx, group, offsets)
	})
}

// Committed returns a group's offset for the partition, or -1 if it has none.
func (p Partition) Committed(t testing.TB, group string) int64 {
	t.Helper()
	offset := int64(-1)
	p.retry(t, "the committed offset", func(ctx context.Context, admin *kadm.Client) error {
		all, err := admin.FetchOffsets(ctx, group)
		if committed, found := all.Lookup(p.Topic, p.Index); found {
			offset, err = committed.At, committed.Err
		}
		return err
	})
	return offset
}

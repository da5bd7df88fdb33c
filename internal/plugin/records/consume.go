package records

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// quietPeriod is how long a consumer that is to stop at the end waits before it asks whether anything is left.
	quietPeriod   = 2 * time.Second
	commitTimeout = 15 * time.Second
)

// Consumer says which records to print.
type Consumer struct {
	Topic      string
	Partitions []int32  // empty: all
	From       Position // in a group, only where nothing is committed
	Group      string
	Count      int64 // stop after this many; zero: no limit
	Exit       bool  // stop at the end offsets as they were at the start
	Format     Format
	Warn       func(error) // gets the faults that the consumer carries on from
}

// session is one run of a Consumer.
type session struct {
	Consumer
	client  *kgo.Client
	out     *bufio.Writer
	printed int64
	unread  map[int32]Span // what is left of each partition that has not reached its end

	mu    sync.Mutex
	owned map[int32]bool // the group's assignment; nil until there is one
}

// Consume prints records until the count or the end is reached, or ctx ends, which is not a failure. In a group it
// commits what it has printed, and nothing more.
func (c Consumer) Consume(ctx context.Context, connect Connect, out io.Writer) error {
	spans, err := c.locate(ctx, connect)
	if err != nil {
		return err
	}
	s := &session{Consumer: c, out: bufio.NewWriter(out), unread: maps.Clone(spans)}
	maps.DeleteFunc(s.unread, func(_ int32, span Span) bool { return span.From >= span.End })
	if s.client, err = connect(s.clientOptions(spans)...); err != nil {
		return err
	}
	defer s.client.Close()
	for err == nil && ctx.Err() == nil && !s.finished() {
		err = s.poll(ctx)
	}
	if c.Group != "" {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), commitTimeout)
		defer cancel()
		if commitErr := s.client.CommitMarkedOffsets(ctx); commitErr != nil {
			err = errors.Join(err, fmt.Errorf("committing for group %s, which will get some records again: %w", c.Group, commitErr))
		}
	}
	return err
}

func (c Consumer) locate(ctx context.Context, connect Connect) (map[int32]Span, error) {
	client, err := connect()
	if err != nil {
		return nil, err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	spans, err := c.From.Locate(ctx, admin, c.Topic, c.Partitions)
	if err != nil || c.Group == "" {
		return spans, err
	}
	committed, err := admin.FetchOffsets(ctx, c.Group)
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("reading the offsets of group %s: %w", c.Group, err)
	}
	for partition, span := range spans {
		if commit, ok := committed.Lookup(c.Topic, partition); ok && commit.Err == nil && commit.At >= 0 {
			spans[partition] = Span{From: commit.At, End: span.End}
		}
	}
	return spans, nil
}

func (s *session) clientOptions(spans map[int32]Span) []kgo.Opt {
	// Control records are kept because one of them may be the last before the end.
	options := []kgo.Opt{kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.FetchMaxWait(time.Second)}
	starts := map[int32]kgo.Offset{}
	for partition, span := range spans {
		starts[partition] = kgo.NewOffset().At(span.From)
	}
	if s.Group == "" {
		return append(options, kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{s.Topic: starts}))
	}
	return append(options,
		kgo.ConsumerGroup(s.Group), kgo.ConsumeTopics(s.Topic), kgo.AutoCommitMarks(),
		kgo.Balancers(kgo.RangeBalancer(), kgo.CooperativeStickyBalancer()),
		kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, assigned map[string][]int32) { s.own(assigned, true) }),
		kgo.OnPartitionsLost(func(_ context.Context, _ *kgo.Client, lost map[string][]int32) { s.own(lost, false) }),
		kgo.OnPartitionsRevoked(func(ctx context.Context, client *kgo.Client, revoked map[string][]int32) {
			s.own(revoked, false)
			if err := client.CommitMarkedOffsets(ctx); err != nil && ctx.Err() == nil {
				s.Warn(err)
			}
		}),
		kgo.AdjustFetchOffsetsFn(func(_ context.Context, offsets map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
			for partition, offset := range offsets[s.Topic] {
				if start, ok := starts[partition]; ok && offset.EpochOffset().Offset < 0 { // nothing is committed
					offsets[s.Topic][partition] = start
				}
			}
			return offsets, nil
		}),
	)
}

func (s *session) own(partitions map[string][]int32, owned bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.owned == nil {
		s.owned = map[int32]bool{}
	}
	for _, partition := range partitions[s.Topic] {
		s.owned[partition] = owned
	}
}

func (s *session) finished() bool {
	return s.Count > 0 && s.printed >= s.Count || s.Exit && len(s.unread) == 0
}

func (s *session) poll(ctx context.Context) error {
	wait, cancel := context.WithTimeout(ctx, quietPeriod)
	defer cancel()
	fetches := s.client.PollFetches(wait)
	var fatal error
	for _, failure := range fetches.Errors() {
		if errors.Is(failure.Err, wait.Err()) {
			continue
		}
		if code, ok := errors.AsType[*kerr.Error](failure.Err); ok && !code.Retriable && !transient(code) {
			fatal = cmp.Or(fatal, fmt.Errorf("reading %s: %w", s.Topic, failure.Err))
			continue
		}
		s.Warn(failure.Err)
	}
	if fetches.NumRecords() == 0 && s.Exit && ctx.Err() == nil {
		s.giveUpOnUnreadable(ctx)
	}
	return cmp.Or(s.print(fetches.Records()), fatal)
}

// transient reports whether the client recovers from an error that Kafka does not call retriable.
func transient(code *kerr.Error) bool {
	return slices.Contains([]*kerr.Error{kerr.UnknownMemberID, kerr.IllegalGeneration, kerr.RebalanceInProgress, kerr.OffsetOutOfRange}, code)
}

func (s *session) print(records []*kgo.Record) error {
	var done []*kgo.Record
	for _, record := range records {
		span, open := s.unread[record.Partition]
		if s.finished() || s.Exit && !open {
			continue
		}
		if span.From = record.Offset + 1; span.From < span.End {
			s.unread[record.Partition] = span
		} else {
			delete(s.unread, record.Partition)
		}
		done = append(done, record)
		if record.Attrs.IsControl() {
			continue
		}
		if err := s.Format(s.out, record); err != nil {
			return err
		}
		s.printed++
	}
	if err := s.out.Flush(); err != nil {
		return err
	}
	s.client.MarkCommitRecords(done...)
	return nil
}

// giveUpOnUnreadable stops waiting for ends that no record will reach: the partition belongs to another member of the
// group, or what was left of it has been deleted or compacted away.
func (s *session) giveUpOnUnreadable(ctx context.Context) {
	for partition, span := range s.unread {
		s.mu.Lock()
		elsewhere := s.owned != nil && !s.owned[partition]
		s.mu.Unlock()
		if elsewhere {
			delete(s.unread, partition)
			continue
		}
		switch left, err := holdsRecords(ctx, s.client, s.Topic, partition, span); {
		case err != nil:
			s.Warn(fmt.Errorf("still waiting for %s-%d: %w", s.Topic, partition, err))
		case !left:
			delete(s.unread, partition)
		}
	}
}

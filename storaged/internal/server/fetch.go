package server

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cordwood-io/cordwood/storaged/internal/access"
	"github.com/cordwood-io/cordwood/storaged/internal/replication"
	"github.com/cordwood-io/cordwood/storaged/internal/server/wire"
)

const (
	readCommitted = 1
	// recheckEvery is how often a long poll looks at what no replica signals:
	// a revoked login, and others' need for its memory.
	recheckEvery = time.Second
)

// fetch is one Fetch request. Every client is a consumer, whatever replica id
// it gives: followers use the peer port.
type fetch struct {
	request kmsg.FetchRequest
	// partitions are those of all the request's topics, in order.
	partitions []fetchPartition
	wake       chan struct{}
	// frame is the answer without its batches.
	frame []byte
}

type fetchPartition struct {
	*kmsg.FetchRequestTopicPartition
	topic   string
	replica *replication.Replica
	// refused is why the partition cannot be read; err, why this read failed.
	refused, err error
	result       replication.ReadResult
	diverging    *kmsg.FetchResponseTopicPartitionDivergingEpoch
	// at is where in the frame the batches belong.
	at int
}

var fetches = sync.Pool{New: func() any { return &fetch{wake: make(chan struct{}, 1)} }}

func (s *session) fetch(ctx context.Context, c *call) error {
	f := fetches.Get().(*fetch)
	defer f.recycle()
	if err := c.decode(&f.request); err != nil {
		return err
	}
	// Sessions are optional: answering with id 0 keeps clients sending full requests.
	if epoch := f.request.SessionEpoch; epoch != 0 && epoch != -1 {
		response := kmsg.NewPtrFetchResponse()
		response.Version, response.ErrorCode = c.version, s.code(kerr.FetchSessionIDNotFound)
		return c.reply(response)
	}
	f.request.Topics = slices.DeleteFunc(f.request.Topics, func(topic kmsg.FetchRequestTopic) bool { return len(topic.Partitions) == 0 })
	for _, topic := range f.request.Topics {
		for i := range topic.Partitions {
			p := fetchPartition{FetchRequestTopicPartition: &topic.Partitions[i], topic: topic.Topic}
			p.replica, p.refused = s.replica(access.Read, p.topic, p.Partition)
			f.partitions = append(f.partitions, p)
		}
	}
	if !s.readAll(f) && f.request.MaxWaitMillis > 0 {
		if err := s.longPoll(ctx, f, c.out); err != nil {
			return err
		}
	}
	return s.sendFetchAnswer(f, c)
}

func (f *fetch) recycle() {
	for i := range f.partitions {
		f.partitions[i].result.Slice.Release()
	}
	if cap(f.partitions) > 16*maxGathered {
		return
	}
	clear(f.partitions)
	f.request, f.partitions, f.frame = kmsg.FetchRequest{}, f.partitions[:0], f.frame[:0]
	fetches.Put(f)
}

// longPoll reads again whenever a partition changes, until there is enough.
func (s *session) longPoll(ctx context.Context, f *fetch, out *wire.Output) error {
	// Any refusal would have been answered at once, so each has a replica.
	for i := range f.partitions {
		f.partitions[i].replica.Watch(f.wake)
	}
	defer func() {
		for i := range f.partitions {
			f.partitions[i].replica.Unwatch(f.wake)
		}
	}()
	deadline := s.call.began.Add(boundedWait(f.request.MaxWaitMillis))
	timer := time.NewTimer(min(time.Until(deadline), recheckEvery))
	defer timer.Stop()
	for !s.readAll(f) {
		select {
		case <-f.wake:
		case <-timer.C:
			left := time.Until(deadline)
			if left <= 0 || out.Wanted() {
				return nil
			}
			timer.Reset(min(left, recheckEvery))
		case <-out.Stopping():
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
		if err := s.refreshGrants(); err != nil {
			return err
		}
	}
	return nil
}

// readAll reads every partition anew, and reports whether to answer now.
func (s *session) readAll(f *fetch) bool {
	request := &f.request
	room := min(int(request.MaxBytes), s.Settings.FetchMaxBytes)
	total, urgent := 0, len(f.partitions) == 0
	for i := range f.partitions {
		p := &f.partitions[i]
		p.result.Slice.Release()
		p.result, p.err = replication.ReadResult{HighWatermark: -1, LastStableOffset: -1, LogStartOffset: -1}, p.refused
		if p.err == nil && !s.grants.Allow(access.Read, access.Topic, p.topic) {
			p.err = kerr.TopicAuthorizationFailed
		}
		if p.err == nil {
			// The first batch goes whatever its size, or the consumer would be stuck.
			p.read(request, max(min(room-total, int(p.PartitionMaxBytes)), 0), total == 0)
		}
		total += p.result.Slice.Len()
		// A new leader learns its high watermark in a moment, which is worth the wait.
		failed := p.err != nil && !errors.Is(p.err, kerr.OffsetNotAvailable)
		// A read ends with its segment, so waiting would not make it any larger.
		behind := p.result.Slice.Len() > 0 && p.result.Slice.NextOffset() < p.result.LastStableOffset
		urgent = urgent || failed || behind || p.diverging != nil
	}
	return urgent || total >= int(request.MinBytes)
}

func (p *fetchPartition) read(request *kmsg.FetchRequest, maxBytes int, minOneBatch bool) {
	offset := p.FetchOffset
	if p.LastFetchedEpoch >= 0 {
		if p.err = p.checkEpoch(); p.err != nil {
			return
		}
		if p.diverging != nil { // it gets the log's offsets, and no batch
			offset, maxBytes, minOneBatch = p.diverging.EndOffset, 0, false
		}
	}
	result, err := p.replica.Read(replication.ReadRequest{
		Offset: offset, MaxBytes: maxBytes, MinOneBatch: minOneBatch,
		ReadCommitted: request.IsolationLevel == readCommitted, CurrentEpoch: p.CurrentLeaderEpoch,
	})
	if p.err = err; err == nil {
		p.result = result
	}
}

// checkEpoch finds out whether the client has read records that this log lacks.
func (p *fetchPartition) checkEpoch() error {
	epoch, end, err := p.replica.EpochEnd(p.CurrentLeaderEpoch, p.LastFetchedEpoch)
	switch {
	case err != nil:
		return err
	case end < 0:
		return kerr.OffsetOutOfRange
	case epoch < p.LastFetchedEpoch || end < p.FetchOffset:
		p.diverging = &kmsg.FetchResponseTopicPartitionDivergingEpoch{Epoch: epoch, EndOffset: end}
	}
	return nil
}

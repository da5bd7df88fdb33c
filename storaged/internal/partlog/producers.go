package partlog

import (
	"fmt"
	"math"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cordwood-io/cordwood/storaged/internal/batch"
)

const (
	// remembered is how many of a producer's batches are recognised again: as many as it may have in flight.
	remembered = 5
	// evictableAfter is how long a producer must be silent before a new one may take its place. It is
	// the time for which Java's producer retries by default.
	evictableAfter = 120_000
	// producersOfRight is how many a log may remember however full the others are.
	producersOfRight = 16
	// producerBytes is the memory of one, with its place in the map.
	producerBytes = 256
)

// ProducerPool bounds the producers that all logs of a daemon remember together. The zero value has no bound.
type ProducerPool struct {
	MaxBytes int64
	count    atomic.Int64
}

func (pool *ProducerPool) full() bool {
	return pool.MaxBytes > 0 && pool.count.Load()*producerBytes >= pool.MaxBytes
}

// sent is a batch that a producer wrote.
type sent struct {
	lastOffset, timestamp     int64
	lastSequence, offsetDelta int32
}

type producer struct {
	id               int64
	epoch            int16
	count            int16 // of batches, which are all of this epoch
	coordinatorEpoch int32
	batches          [remembered]sent // oldest first
	seen             int64
	older, newer     *producer
}

// producers is what the log remembers of idempotent producers, in the order in which they last wrote.
type producers struct {
	limit          int
	pool           *ProducerPool
	byID           map[int64]*producer
	oldest, newest *producer
	open           map[int64]int64 // the first offset of each producer's open transaction
}

func (ps *producers) full() bool {
	return len(ps.byID) >= ps.limit || len(ps.byID) >= producersOfRight && ps.pool.full()
}

func nextSequence(last int32) int32 { return (last + 1) & math.MaxInt32 }

func (p *producer) next() int32 {
	if p.count == 0 {
		return 0
	}
	return nextSequence(p.batches[p.count-1].lastSequence)
}

func (p *producer) add(s sent) {
	if p.count == remembered {
		p.count = int16(copy(p.batches[:], p.batches[1:]))
	}
	p.batches[p.count] = s
	p.count++
}

// duplicate finds an earlier write of the same batch.
func (ps *producers) duplicate(b batch.Batch) (sent, bool) {
	if p := ps.byID[b.ProducerID()]; p != nil && p.epoch == b.ProducerEpoch() {
		for _, s := range p.batches[:p.count] {
			if s.lastSequence == b.LastSequence() && s.offsetDelta == b.LastOffsetDelta() {
				return s, true
			}
		}
	}
	return sent{}, false
}

// continues reports whether b is the very batch that a known producer is expected to send.
func (ps *producers) continues(b batch.Batch) bool {
	p := ps.byID[b.ProducerID()]
	return p != nil && p.epoch == b.ProducerEpoch() && p.next() == b.BaseSequence()
}

// check returns the code with which a leader refuses b, if it does. An unknown producer may start anywhere.
func (ps *producers) check(b batch.Batch, now int64) (code *kerr.Error, problem string) {
	if !b.HasProducerID() {
		return nil, ""
	}
	p, expected := ps.byID[b.ProducerID()], int32(0)
	switch {
	case p == nil && ps.full() && now-ps.oldest.seen < evictableAfter:
		return kerr.ThrottlingQuotaExceeded, fmt.Sprintf("%d producers have written in the last %d seconds, which is the limit; reuse producers", len(ps.byID), evictableAfter/1000)
	case p == nil:
		return nil, ""
	case b.ProducerEpoch() < p.epoch:
		return kerr.InvalidProducerEpoch, fmt.Sprintf("producer %d sent epoch %d after epoch %d", p.id, b.ProducerEpoch(), p.epoch)
	case b.ProducerEpoch() == p.epoch:
		expected = p.next()
	}
	if b.BaseSequence() != expected {
		return kerr.OutOfOrderSequenceNumber, fmt.Sprintf("producer %d sent sequence %d where %d belongs", p.id, b.BaseSequence(), expected)
	}
	return nil, ""
}

// expectFirst is for a batch that could not be written. If it was a new producer's first, the next
// must not be taken for a start somewhere else.
func (ps *producers) expectFirst(b batch.Batch, now int64) {
	if b.HasProducerID() && b.BaseSequence() == 0 && ps.byID[b.ProducerID()] == nil && !ps.full() {
		ps.touch(b.ProducerID(), b.ProducerEpoch(), now)
	}
}

// touch makes a producer the newest, and forgets the oldest if there are too many.
func (ps *producers) touch(id int64, epoch int16, seen int64) *producer {
	p := ps.byID[id]
	if p != nil {
		ps.unlink(p)
	} else {
		if ps.full() {
			ps.forget(ps.oldest)
		}
		if ps.byID == nil {
			ps.byID = map[int64]*producer{}
		}
		p = &producer{id: id, epoch: epoch, coordinatorEpoch: -1}
		ps.byID[id] = p
		ps.pool.count.Add(1)
	}
	if p.older, ps.newest = ps.newest, p; p.older != nil {
		p.older.newer = p
	} else {
		ps.oldest = p
	}
	if p.epoch != epoch {
		p.epoch, p.count = epoch, 0
	}
	p.seen = max(p.seen, seen)
	return p
}

func (ps *producers) unlink(p *producer) {
	if p.older != nil {
		p.older.newer = p.newer
	} else {
		ps.oldest = p.newer
	}
	if p.newer != nil {
		p.newer.older = p.older
	} else {
		ps.newest = p.older
	}
	p.older, p.newer = nil, nil
}

// forget leaves the producer's open transaction, if any, for its marker to end.
func (ps *producers) forget(p *producer) {
	ps.unlink(p)
	delete(ps.byID, p.id)
	ps.pool.count.Add(-1)
}

func (ps *producers) addData(b batch.Batch, seen int64) {
	ps.touch(b.ProducerID(), b.ProducerEpoch(), seen).add(sent{b.LastOffset(), b.MaxTimestamp(), b.LastSequence(), b.LastOffsetDelta()})
	if b.IsTransactional() {
		ps.begin(b.ProducerID(), b.BaseOffset())
	}
}

func (ps *producers) begin(id, offset int64) {
	if ps.open == nil {
		ps.open = map[int64]int64{}
	}
	if _, begun := ps.open[id]; !begun {
		ps.open[id] = offset
	}
}

// addMarker returns the first offset of the transaction that it ends, or -1.
func (ps *producers) addMarker(b batch.Batch, marker batch.Marker, seen int64) int64 {
	ps.touch(b.ProducerID(), b.ProducerEpoch(), seen).coordinatorEpoch = marker.CoordinatorEpoch
	first, begun := ps.open[b.ProducerID()]
	if !begun {
		return -1
	}
	delete(ps.open, b.ProducerID())
	return first
}

func (ps *producers) firstOpen() int64 {
	first := int64(never)
	for _, offset := range ps.open {
		first = min(first, offset)
	}
	return first
}

// expire forgets producers that were last seen at or before a time.
func (ps *producers) expire(before int64) {
	for ps.oldest != nil && ps.oldest.seen <= before {
		ps.forget(ps.oldest)
	}
	if len(ps.byID) == 0 {
		ps.byID = nil // A map never shrinks.
	}
}

// export lists every remembered batch, each producer's newest last. Kafka writes only that one, and
// on reading lets it replace those before it.
func (ps *producers) export() (entries []Producer) {
	for id, first := range ps.open {
		if ps.byID[id] == nil {
			entries = append(entries, Producer{ID: id, LastSequence: -1, LastOffset: -1, LastTimestamp: -1, CoordinatorEpoch: -1, OpenSince: first})
		}
	}
	for p := ps.oldest; p != nil; p = p.newer {
		entry := Producer{p.id, p.epoch, -1, -1, 0, p.seen, p.coordinatorEpoch, -1}
		if first, begun := ps.open[p.id]; begun {
			entry.OpenSince = first
		}
		if p.count == 0 {
			entries = append(entries, entry)
		}
		for _, s := range p.batches[:p.count] {
			entry.LastSequence, entry.LastOffset, entry.OffsetDelta, entry.LastTimestamp = s.lastSequence, s.lastOffset, s.offsetDelta, s.timestamp
			entries = append(entries, entry)
		}
	}
	return entries
}

// restore replaces the state with that of a snapshot.
func (ps *producers) restore(entries []Producer, now int64) {
	ps.pool.count.Add(-int64(len(ps.byID)))
	*ps = producers{limit: ps.limit, pool: ps.pool}
	for _, e := range entries {
		p := ps.touch(e.ID, e.Epoch, replayedAt(now))
		p.coordinatorEpoch = e.CoordinatorEpoch
		if e.LastOffset >= 0 {
			p.add(sent{e.LastOffset, e.LastTimestamp, e.LastSequence, e.OffsetDelta})
		}
		if e.OpenSince >= 0 {
			ps.begin(e.ID, e.OpenSince)
		}
	}
}

// replayedAt is when a producer that is read from disk counts as seen. Its records' times say nothing
// of when it wrote, so it gets a whole new term, but does not keep a newcomer out.
func replayedAt(now int64) int64 { return now - evictableAfter }

// transactional reports whether any producer is known to have used transactions.
func (ps *producers) transactional() bool {
	for p := ps.oldest; p != nil; p = p.newer {
		if p.coordinatorEpoch >= 0 {
			return true
		}
	}
	return len(ps.open) > 0
}

// lastBatch is what compaction must leave of a producer for a replica to rebuild its state.
type lastBatch struct {
	epoch      int16
	lastOffset int64 // -1 if it has only a marker in this epoch
}

func (ps *producers) lastBatches() map[int64]lastBatch {
	last := make(map[int64]lastBatch, len(ps.byID))
	for id, p := range ps.byID {
		last[id] = lastBatch{p.epoch, -1}
		if p.count > 0 {
			last[id] = lastBatch{p.epoch, p.batches[p.count-1].lastOffset}
		}
	}
	return last
}

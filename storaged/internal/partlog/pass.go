package partlog

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/cordwood-io/cordwood/storaged/internal/batch"
	"github.com/cordwood-io/cordwood/storaged/internal/segment"
)

// pass is one round of compaction. It always starts at the beginning of the log.
type pass struct {
	log         *Log
	interrupted func() error
	now         int64
	horizon     int64 // for tombstones and markers that have none yet
	keys        *keyMap
	// end is the first offset that is not in keys. Nothing from there on is dropped.
	end            int64
	aborted        []segment.Aborted
	lastOfProducer map[int64]lastBatch

	unfinished  map[int64]bool // producers whose transaction has shown data and no marker yet
	spent       map[int64]bool // the offsets of markers whose transactions have no data left
	lastHorizon int64          // the latest that was kept, or 0
	scratch     []byte
}

// read shows look the batches of a segment, and has any damage in it examined.
func (p *pass) read(s *segment.Segment, from int64, look func(batch.Batch) (bool, error)) error {
	_, err := p.log.lookAt(s, func(s *segment.Segment) (bool, error) {
		if s.Suspected() { // A rewrite would lose the evidence.
			return false, fmt.Errorf("%s: %w", s.Path(), errUnexamined)
		}
		return false, eachBatch(s, from, func(b batch.Batch) (bool, error) {
			if err := p.interrupted(); err != nil {
				return false, err
			}
			return look(b)
		})
	})
	return err
}

// mapKeys fills the map from the dirty records, and lowers end to the first that does not fit.
func (p *pass) mapKeys(c cleanable) error {
	if c.dirty >= c.end {
		return nil
	}
	for _, s := range c.segments[floor(c.segments, c.dirty):] {
		err := p.read(s, c.dirty, func(b batch.Batch) (bool, error) {
			if b.IsControl() || p.isAborted(b) {
				return true, nil
			}
			err := b.Each(func(r batch.Record) bool {
				if r.Key != nil && r.Offset >= c.dirty && !p.keys.put(r.Key, r.Offset) {
					p.end = r.Offset
				}
				return p.end == c.end
			})
			return p.end == c.end, err
		})
		if err != nil || p.end < c.end {
			return err
		}
	}
	return nil
}

func (p *pass) isAborted(b batch.Batch) bool {
	if !b.IsTransactional() {
		return false
	}
	for _, a := range markedIn(p.aborted, b.BaseOffset(), never) {
		if a.ProducerID == b.ProducerID() {
			return a.FirstOffset <= b.LastOffset()
		}
		if a.LastStableOffset > b.LastOffset() {
			break
		}
	}
	return false
}

var errUnchanged = errors.New("compaction has changed nothing")

// clean rewrites a group of segments, which ends at the offset next, as one.
func (p *pass) clean(group []*segment.Segment, next int64) error {
	p.spent = map[int64]bool{}
	changed := len(group) > 1
	err := p.log.rewrite(group, func(fresh *segment.Segment) ([]segment.Aborted, error) {
		w := segment.NewWriter(fresh)
		// The last batch stays, if only as a header. It shows a recovery which segments the new one
		// replaces, and lets consumers and followers get past the end.
		last := group[0].Base()
		for _, s := range group {
			if s.Size() > 0 {
				last = s.NextOffset()
			}
		}
		for _, s := range group {
			err := p.read(s, s.Base(), func(b batch.Batch) (bool, error) {
				kept, err := p.filter(b, b.NextOffset() == last)
				changed = changed || !bytes.Equal(kept, b)
				if err != nil || kept == nil {
					return true, err
				}
				return true, w.Add(kept)
			})
			if err != nil {
				return nil, err
			}
		}
		if !changed {
			return nil, errUnchanged
		}
		aborted := slices.Clone(markedIn(p.aborted, group[0].Base(), next))
		return slices.DeleteFunc(aborted, func(a segment.Aborted) bool { return p.spent[a.LastOffset] }), w.Flush()
	})
	if !changed && errors.Is(err, errUnchanged) {
		return nil
	}
	return err
}

// filter returns what remains of a batch, or nil.
func (p *pass) filter(b batch.Batch, last bool) (kept batch.Batch, err error) {
	if b.BaseOffset() >= p.end {
		return b, nil
	}
	horizon, hasHorizon := b.DeleteHorizon()
	expired := hasHorizon && horizon <= p.now
	waiting := false // something is kept that the horizon will drop
	f := batch.Filter{DeleteHorizon: p.horizon}
	switch {
	case b.IsControl():
		f.SpentMarker = !p.unfinished[b.ProducerID()]
		p.spent[b.LastOffset()] = f.SpentMarker
		delete(p.unfinished, b.ProducerID())
		waiting = f.SpentMarker && !expired
		f.Keep = func(batch.Record) bool { return !f.SpentMarker || !expired }
	case p.isAborted(b):
		f.Keep = func(batch.Record) bool { return false }
	default:
		f.Keep = func(r batch.Record) bool {
			keep := r.Offset >= p.end || r.Key != nil && !p.keys.supersedes(r.Key, r.Offset) && (r.Value != nil || !expired)
			waiting = waiting || keep && r.Value == nil
			return keep
		}
	}
	if b.IsTransactional() && !b.IsControl() {
		p.unfinished[b.ProducerID()] = true
	}
	if cap(p.scratch) < len(b) {
		p.scratch = make([]byte, 0, len(b)+len(b)/4)
	}
	if kept, err = b.Filter(p.scratch, f); err != nil {
		return nil, fmt.Errorf("the batch at offset %d: %w", b.BaseOffset(), err)
	}
	if kept == nil && (last || p.isLastOfProducer(b)) {
		return b.Emptied(p.scratch), nil
	}
	if kept != nil && waiting {
		horizon, _ = kept.DeleteHorizon()
		p.lastHorizon = max(p.lastHorizon, horizon)
	}
	return kept, nil
}

func (p *pass) isLastOfProducer(b batch.Batch) bool {
	last, known := p.lastOfProducer[b.ProducerID()]
	if last.lastOffset < 0 {
		return known && b.IsControl() && b.ProducerEpoch() == last.epoch
	}
	return known && b.LastOffset() == last.lastOffset
}

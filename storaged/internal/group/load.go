package group

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cordwood-io/cordwood/storaged/internal/batch"
	"github.com/cordwood-io/cordwood/storaged/internal/group/classic"
	"github.com/cordwood-io/cordwood/storaged/internal/group/offsetrecord"
)

const (
	firstLoadRetry = 100 * time.Millisecond
	lastLoadRetry  = time.Minute
)

// loadThenServe calls released when the leadership has ended and the log is no longer in use.
func (s *shard) loadThenServe(released func()) {
	s.loadUntilDone()
	context.AfterFunc(s.ctx, func() {
		s.release()
		released()
	})
}

// loadUntilDone keeps a partition that cannot be read unavailable. Serving part of it
// would tell consumers that they have no offset, and they would skip or repeat records.
func (s *shard) loadUntilDone() {
	for pause := firstLoadRetry; ; pause = min(2*pause, lastLoadRetry) {
		replay := newReplay()
		err := s.log.Replay(s.ctx, s.epoch, replay.batch)
		if s.ctx.Err() != nil {
			return
		}
		if err == nil {
			s.serve(replay)
			return
		}
		s.logger.Error("cannot load groups from the offsets topic; they are unavailable until it can be read", "error", err, "retryIn", pause)
		s.notReady.Store(kerr.CoordinatorNotAvailable)
		select {
		case <-s.ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

func (s *shard) serve(r *replay) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	for id, stored := range r.groups {
		e := s.entry(id, now)
		e.offsets, e.logged = stored.offsets, true
		if stored.state != nil {
			e.group = classic.Restore(s.rules(), *stored.state, now)
		}
		s.step(e, now, func(*classic.Group) {})
	}
	if len(r.open) > 0 {
		s.logger.Warn("ignoring offsets of transactions that never ended", "transactions", len(r.open))
	}
	s.logger.Debug("loaded groups", "groups", len(r.groups))
	s.notReady.Store(nil)
}

// replay folds a partition's records into the last word on each key.
type replay struct {
	groups map[string]*storedGroup
	// open holds, by producer id, the offsets of transactions that have not ended.
	open map[int64]map[offsetKey]tentative
}

type storedGroup struct {
	state   *offsetrecord.Group
	offsets offsetTable
}

type offsetKey struct {
	group string
	topicPartition
}

type tentative struct {
	offsetrecord.Offset
	position int64 // in the offsets topic
}

func newReplay() *replay {
	return &replay{groups: map[string]*storedGroup{}, open: map[int64]map[offsetKey]tentative{}}
}

func (r *replay) batch(b batch.Batch) error {
	if err := b.CheckCRC(); err != nil {
		return fmt.Errorf("batch at offset %d: %w", b.BaseOffset(), err)
	}
	if b.IsControl() {
		return r.marker(b)
	}
	var unreadable error
	err := b.Each(func(raw batch.Record) bool {
		record, err := offsetrecord.Decode(raw.Key, raw.Value)
		if err != nil {
			unreadable = fmt.Errorf("record at offset %d: %w", raw.Offset, err)
			return false
		}
		r.record(b, raw.Offset, record)
		return true
	})
	if err != nil {
		err = fmt.Errorf("batch at offset %d: %w", b.BaseOffset(), err)
	}
	return errors.Join(err, unreadable)
}

func (r *replay) record(b batch.Batch, position int64, record offsetrecord.Record) {
	key := offsetKey{record.Group, topicPartition{record.Topic, record.Partition}}
	switch {
	case record.Kind == offsetrecord.KindGroup:
		// Kafka deletes this record and keeps the offsets when a group moves to its newer protocol.
		r.change(record.Group, func(g *storedGroup) { g.state = record.State })
	case record.Kind != offsetrecord.KindOffset:
	case b.IsTransactional() && record.Offset != nil:
		if r.open[b.ProducerID()] == nil {
			r.open[b.ProducerID()] = map[offsetKey]tentative{}
		}
		r.open[b.ProducerID()][key] = tentative{*record.Offset, position}
	default:
		r.setOffset(key, record.Offset, position)
	}
}

func (r *replay) marker(b batch.Batch) error {
	marker, ok, err := b.Marker()
	if err != nil {
		return fmt.Errorf("marker at offset %d: %w", b.BaseOffset(), err)
	}
	if !ok {
		return nil
	}
	offsets := r.open[b.ProducerID()]
	delete(r.open, b.ProducerID())
	if marker.Type == batch.Commit {
		for key, t := range offsets {
			r.setOffset(key, &t.Offset, t.position)
		}
	}
	return nil
}

// setOffset makes the later record win, whenever its transaction ends: compaction keeps that one too.
func (r *replay) setOffset(key offsetKey, offset *offsetrecord.Offset, position int64) {
	for _, offsets := range r.open {
		if offsets[key].position < position {
			delete(offsets, key)
		}
	}
	r.change(key.group, func(g *storedGroup) {
		if offset == nil {
			g.offsets.delete(key.topicPartition)
		} else {
			g.offsets.set(key.topicPartition, *offset)
		}
	})
}

func (r *replay) change(id string, apply func(*storedGroup)) {
	g := r.groups[id]
	if g == nil {
		g = &storedGroup{}
		r.groups[id] = g
	}
	apply(g)
	if g.state == nil && len(g.offsets.all) == 0 {
		delete(r.groups, id)
	}
}

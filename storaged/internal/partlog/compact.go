package partlog

import (
	"cmp"
	"context"
	"errors"

	"github.com/cordwood-io/cordwood/storaged/internal/segment"
)

// cleanable is the part of a log that compaction may rewrite.
type cleanable struct {
	segments []*segment.Segment
	// The offsets in [dirty, end) have not been compacted.
	dirty, end int64
	ratio      float64
	overdue    bool
}

// overdue reports whether the first batch of a loaded segment has waited for max.compaction.lag.ms.
func overdue(s *segment.Segment, config *Config, now int64) bool {
	return s.FirstTimestamp() >= 0 && now-s.FirstTimestamp() > config.MaxCompactionLagMs
}

// findCleanable takes the sealed segments that are committed and older than min.compaction.lag.ms.
func (l *Log) findCleanable(config *Config, now int64) (c cleanable, err error) {
	l.mu.Lock()
	segments, sealing := l.segments, l.sealing
	l.mu.Unlock()
	stable := l.LastStableOffset()
	c.dirty = max(l.cleaned.Load(), l.start.Load())
	var dirtyBytes int64
	for i, s := range segments[:len(segments)-1] {
		next := segments[i+1].Base()
		if next > stable || sealing != nil && sealing.segment == s {
			break
		}
		if next > c.dirty {
			young, late, err := l.age(s, config, now)
			if err != nil {
				return c, err
			}
			if young {
				break
			}
			dirtyBytes, c.overdue = dirtyBytes+s.Size(), c.overdue || late
		}
		c.segments, c.end = segments[:i+1], next
	}
	if dirtyBytes > 0 {
		c.ratio = float64(dirtyBytes) / float64(sizeOf(c.segments))
	}
	return c, nil
}

func (l *Log) age(s *segment.Segment, config *Config, now int64) (young, late bool, err error) {
	if config.MinCompactionLagMs == 0 && config.MaxCompactionLagMs == never {
		return false, false, nil
	}
	if !s.Acquire() {
		return false, false, segment.ErrRetired
	}
	defer s.Release()
	newest, err := l.newestTime(s)
	if err != nil {
		return false, false, err
	}
	return config.MinCompactionLagMs > 0 && now-newest < config.MinCompactionLagMs, overdue(s, config, now), nil
}

// NeedsCompaction returns the share of the cleanable bytes that is dirty, and whether Compact is due:
// for that share, for max.compaction.lag.ms, or to drop tombstones.
func (l *Log) NeedsCompaction() (dirtyRatio float64, due bool) {
	config, now := l.config.Load(), l.now()
	if !config.Compact || l.writable() != nil {
		return 0, false
	}
	l.cutting.RLock()
	defer l.cutting.RUnlock()
	c, err := l.findCleanable(config, now)
	if err != nil {
		return 0, true // Compact will meet the error too, and can report it.
	}
	return c.ratio, c.ratio > config.MinCleanableDirtyRatio || c.overdue || now >= l.tombstonesDue.Load()
}

// Compact makes one pass, beside appends and reads. Its map of keys takes at most mapBytes, or 8 MiB
// for 0; dirty records whose keys do not fit are left for the next pass.
func (l *Log) Compact(ctx context.Context, mapBytes int) error {
	l.rewriting.Lock()
	defer l.rewriting.Unlock()
	config := l.config.Load()
	if err := l.writable(); err != nil || !config.Compact {
		return err
	}
	err := l.compact(ctx, config, cmp.Or(mapBytes, defaultKeyMapBytes))
	if l.Err() == nil && (errors.Is(err, errSuperseded) || errors.Is(err, segment.ErrRetired)) {
		return nil // Retention, truncation or a new config came first.
	}
	return l.storageError("compact", err)
}

func (l *Log) compact(ctx context.Context, config *Config, mapBytes int) error {
	l.syncing.enter()
	err := l.seal()
	l.syncing.leave()
	if err != nil {
		return err
	}
	now := l.now()
	c, err := l.findCleanable(config, now)
	if err != nil {
		return err
	}
	p := &pass{
		log: l, now: now, horizon: after(now, config.DeleteRetentionMs), end: c.end,
		keys: newKeyMap(mapBytes, c.dirty, c.end), aborted: l.abortedList(), unfinished: map[int64]bool{},
		interrupted: func() error {
			if l.impatient.Load() > 0 || !l.config.Load().Compact {
				return errSuperseded
			}
			return ctx.Err()
		},
	}
	l.writing.Lock()
	p.lastOfProducer = l.producers.lastBatches()
	l.writing.Unlock()
	if err := p.mapKeys(c); err != nil {
		return err
	}
	for rest := c.segments; len(rest) > 0 && rest[0].Base() < p.end; {
		n, next, err := p.group(rest, c.end, config)
		if err == nil {
			err = p.clean(rest[:n], next)
		}
		if err != nil {
			return err
		}
		rest = rest[n:]
	}
	l.cleaned.Store(max(l.cleaned.Load(), p.end))
	l.tombstonesDue.Store(cmp.Or(p.lastHorizon, never))
	return l.dropMergedSnapshots(p.end)
}

// dropMergedSnapshots removes the snapshots below end whose segments have been merged into others.
func (l *Log) dropMergedSnapshots(end int64) error {
	l.syncing.enter()
	defer l.syncing.leave()
	if len(l.snapshots) == 0 {
		return nil
	}
	segments, newest := l.list(), l.snapshots[len(l.snapshots)-1]
	return l.dropSnapshots(func(offset int64) bool {
		return offset < min(end, newest) && segments[floor(segments, offset)].Base() != offset
	})
}

// group counts the leading segments that fit into one by their present sizes, and returns the offset
// after them. The last of all ends at end.
func (p *pass) group(segments []*segment.Segment, end int64, config *Config) (n int, next int64, err error) {
	var bytes, offsets, times int64
	for i, s := range segments {
		if !s.Acquire() {
			return 0, 0, segment.ErrRetired
		}
		if err = s.Load(); err == nil {
			moreOffsets, moreTimes := s.IndexSizes()
			bytes, offsets, times = bytes+s.Size(), offsets+moreOffsets, times+moreTimes
		}
		s.Release()
		if err != nil {
			return 0, 0, err
		}
		fits := bytes <= config.SegmentBytes && max(offsets, times) <= config.SegmentIndexBytes &&
			s.NextOffset()-1-segments[0].Base() <= segment.MaxSpan
		if i > 0 && (!fits || s.Base() >= p.end) {
			return i, s.Base(), nil
		}
	}
	return len(segments), end, nil
}

package partlog

import (
	"math/rand/v2"

	"github.com/cordwood-io/cordwood/storaged/internal/batch"
	"github.com/cordwood-io/cordwood/storaged/internal/segment"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
)

// queued is what will be written to the active segment ahead of some batch.
type queued struct{ bytes, batches int64 }

// fits applies Kafka's rules for rolling to the header b. With nothing queued it is exact, and
// otherwise it errs towards false.
func (l *Log) fits(b batch.Batch, lastOffset int64, ahead queued, config *Config, now int64) bool {
	s := l.active
	if lastOffset-s.Base() > segment.MaxSpan {
		return false
	}
	if s.Size() == 0 {
		return ahead.batches == 0
	}
	age := now - l.activeSince
	if first := s.FirstTimestamp(); first >= 0 {
		age = max(b.MaxTimestamp(), batch.NoTimestamp) - first
	}
	return s.Size()+ahead.bytes+int64(b.Size()) <= config.SegmentBytes &&
		age <= config.rollAge(l.jitter) && s.IndexRoom(config.SegmentIndexBytes) > ahead.batches
}

// makeRoom rolls if the active segment cannot take the batch whose header is b.
func (l *Log) makeRoom(b batch.Batch, config *Config, now int64) error {
	if l.fits(b, b.LastOffset(), queued{}, config, now) {
		return nil
	}
	// A segment starts where the last one ends, even before a gap, so that recovery can tell a lost tail.
	base := l.end.Load()
	if b.LastOffset()-base > segment.MaxSpan {
		l.noteGap(base, b.BaseOffset())
		if err := l.saveInventoryNow(); err != nil {
			return err
		}
		base = b.BaseOffset()
	}
	err := l.roll(base)
	if vfs.IsFull(err) {
		l.fullTicks.Store(2)
	}
	return err
}

// roll starts a segment at base and has the old one sealed in the background. It needs writing.
//
// Recovery relies on two things here. Only the segment before the active one is ever unsealed, and
// in a log that has no snapshot not even that one is.
func (l *Log) roll(base int64) error {
	if err := l.finishActive(); err != nil {
		return err
	}
	var mustWait bool
	l.locked(func() { mustWait = l.sealing != nil || !l.hasSnapshot })
	if mustWait {
		if err := l.Sync(never); err != nil {
			return err
		}
	}
	next, err := l.createSegment(base)
	if err != nil {
		return l.check("start a segment", err)
	}
	old := l.settlement()
	old.offset = base
	l.locked(func() {
		l.segments, l.sealing, l.newNames = append(l.segments, next), old, true
		l.end.Store(base)
	})
	l.activate(next)
	l.opts.inBackground(l.sealInBackground)
	return nil
}

// finishActive leaves a segment that may be damaged as it is, since its tail and indexes are evidence.
func (l *Log) finishActive() error {
	if l.active.Suspected() {
		return nil
	}
	return l.check("write the indexes", l.active.Finish())
}

func (l *Log) createSegment(base int64) (*segment.Segment, error) {
	var preallocate int64
	if config := l.config.Load(); config.Preallocate {
		preallocate = config.SegmentBytes
	}
	return segment.Create(&l.dir, base, "", preallocate)
}

func (l *Log) activate(s *segment.Segment) {
	l.active, l.activeSince, l.jitter, l.writtenBack = s, l.now(), rand.Float64(), s.Size()
}

// rollIf rolls a segment that is not empty if due says so, which it does under the writer's lock.
func (l *Log) rollIf(due func(active *segment.Segment) bool) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	if err := l.writable(); err != nil || l.end.Load() == l.active.Base() || !due(l.active) {
		return err
	}
	return l.roll(l.end.Load())
}

package partlog

import (
	"slices"
	"sync/atomic"

	"github.com/cordwood-io/cordwood/storaged/internal/segment"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
)

// TruncateTo durably removes the batches that reach offset or lie above it.
func (l *Log) TruncateTo(offset int64) error {
	return l.exclusively(func() error {
		if err := l.checkTarget(offset); err != nil {
			return err
		}
		switch {
		case offset < l.list()[0].Base():
			return l.reset(offset)
		case offset < l.end.Load():
			if err := l.truncate(offset); err != nil {
				return err
			}
		}
		return l.check("truncate", l.retireDamage(min(offset, l.end.Load())))
	})
}

// Reset durably empties the log and has it start at offset.
func (l *Log) Reset(offset int64) error {
	return l.exclusively(func() error {
		if err := l.checkTarget(offset); err != nil {
			return err
		}
		return l.reset(offset)
	})
}

func (l *Log) checkTarget(offset int64) error {
	if offset < 0 {
		return l.outOfRange(offset)
	}
	return l.writable()
}

func (l *Log) reset(offset int64) error {
	// A crash on the way leaves a prefix of the old log, or an empty one.
	if err := l.truncate(l.list()[0].Base()); err != nil {
		return err
	}
	l.producers.restore(nil, 0)
	l.firstOpen.Store(never)
	l.locked(func() { l.setEpochs(nil) })
	l.syncing.enter()
	err := inOrder(
		func() error { return l.dropSnapshots(func(int64) bool { return true }) },
		func() error { return vfs.RemoveIfExists(l.dir.FS, l.path(EpochsFile)) },
		func() error { return l.retireDamage(0) },
	)
	if err == nil && offset < l.start.Load() { // The checkpoint must not claim more than the files hold.
		l.lower(offset)
		err = l.opts.SaveCheckpoint()
	}
	l.syncing.leave()
	if err != nil {
		return l.fail(err)
	}
	return l.startOver(offset)
}

// lower brings all marks but the end down to offset.
func (l *Log) lower(offset int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, mark := range []*atomic.Int64{&l.start, &l.synced, &l.highWatermark, &l.cleaned} {
		mark.Store(min(mark.Load(), offset))
	}
}

// truncate needs all that exclusively takes.
func (l *Log) truncate(offset int64) error {
	l.syncing.enter()
	defer l.syncing.leave()
	if err := l.seal(); err != nil {
		return err
	}
	segments := l.list()
	i := floor(segments, offset)
	s := segments[i]
	position, end, err := l.findCut(s, offset)
	if err != nil {
		return l.readFailed(s, err)
	}
	if len(l.abortedList()) > 0 || l.producers.transactional() {
		if err := l.markCopying(); err != nil {
			return err
		}
	}
	// All that says the log once reached further goes first, or a crash would make the cut look like damage.
	l.lower(end)
	if err := l.opts.SaveCheckpoint(); err != nil {
		return l.storageError("save the checkpoint before truncating", err)
	}
	l.cutting.Lock()
	defer l.cutting.Unlock()
	l.cuts.Add(1)
	l.locked(func() {
		l.segments = slices.Clone(segments[:i+1])
		l.end.Store(end)
		l.setEpochs(l.epochs.below(end))
	})
	l.lower(end)
	err = inOrder(func() error { return l.dropSnapshots(func(at int64) bool { return at > end }) }, l.syncDir)
	for _, later := range slices.Backward(segments[i+1:]) {
		if later.Retire(); err == nil {
			err = inOrder(func() error { return l.removeFiles(later.Base(), segmentSuffixes, "") }, l.syncDir)
		}
	}
	if err != nil {
		return l.fail(err)
	}
	l.forgetGaps(s.Base())
	return l.fail(l.cutActive(s, position))
}

// findCut returns where to cut a segment so that nothing reaches offset, and the end offset after that.
func (l *Log) findCut(s *segment.Segment, offset int64) (position, end int64, err error) {
	if err := s.Load(); err != nil {
		return 0, 0, err
	}
	for _, d := range l.Damage() {
		if d.base == s.Base() && d.FirstOffset <= offset && s.Suspected() { // The hole is still in the file.
			return min(d.Position, s.Size()), d.FirstOffset, nil
		}
	}
	if position, err = s.Find(offset); err != nil {
		return 0, 0, err
	}
	end, err = s.OffsetAt(position)
	return position, end, err
}

func (l *Log) cutActive(s *segment.Segment, position int64) error {
	if err := s.Cut(position); err != nil {
		return err
	}
	l.activate(s)
	// Stale entries could mislead a recovery once other batches have taken these offsets.
	return inOrder(
		func() error { return unlessFull(s.WriteIndexes()) },
		s.SyncAll,
		l.syncDir,
		func() error { return l.rebuildProducers(l.end.Load()) },
		func() error { return unlessFull(l.saveEpochs()) },
		func() error { return unlessFull(l.saveAborted()) },
		func() error { l.synced.Store(l.end.Load()); return nil },
	)
}

// rebuildProducers replays the log, which ends at end, from its last snapshot. It needs writing and syncing.
func (l *Log) rebuildProducers(end int64) error {
	segments := l.list()
	offset, entries, unsound, err := l.loadSnapshot(func(at int64) bool { return at >= segments[0].Base() && at <= end })
	if err == nil {
		err = l.dropSnapshots(func(at int64) bool { return slices.Contains(unsound, at) })
	}
	if err != nil {
		return err
	}
	l.producers.restore(entries, l.now())
	from := max(offset, segments[0].Base())
	l.locked(func() { l.dropAborted(from) })
	for _, s := range segments[floor(segments, from):] {
		if err := s.Load(); err != nil {
			return err
		}
		if damaged, err := s.Replay(from, l.replay); err != nil {
			return err
		} else if damaged {
			l.suspect(s, false)
		}
	}
	l.locked(func() { l.setEpochs(l.epochs.from(l.start.Load())) })
	l.firstOpen.Store(l.producers.firstOpen())
	return nil
}

// startOver leaves one empty segment at offset, where nothing in the log is wanted any more. It reuses
// the last .log, so it needs no room. It needs reshaping and writing.
func (l *Log) startOver(offset int64) error {
	l.syncing.enter()
	defer l.syncing.leave()
	if err := l.seal(); err != nil {
		return err
	}
	l.cutting.Lock()
	defer l.cutting.Unlock()
	l.cuts.Add(1)
	segments, last := l.list(), l.active
	for _, s := range segments[:len(segments)-1] {
		s.Retire()
		if err := inOrder(func() error { return l.removeFiles(s.Base(), segmentSuffixes, "") }, l.syncDir); err != nil {
			return l.failClosed(err)
		}
	}
	empty := segment.Open(&l.dir, offset, segment.NoCeiling, 0)
	err := inOrder(
		func() error { return last.Cut(0) },
		func() error { return l.dropSnapshots(func(at int64) bool { return at != offset }) },
		func() error { return l.removeFiles(last.Base(), indexSuffixes, "") },
		l.syncDir,
		func() error {
			if last.Base() == offset {
				return nil
			}
			return l.dir.FS.Rename(last.Path(), empty.Path())
		},
		func() error { _, err := empty.Recover(offset, l.replay); return err },
		func() error { return unlessFull(empty.WriteIndexes()) },
		l.syncDir,
	)
	if err != nil {
		empty.Retire()
		return l.failClosed(err)
	}
	l.locked(func() {
		l.segments, l.aborted = []*segment.Segment{empty}, nil
		for _, mark := range []*atomic.Int64{&l.start, &l.end, &l.synced, &l.highWatermark} {
			mark.Store(offset)
		}
		l.setEpochs(l.epochs.from(offset))
	})
	last.Retire()
	l.forgetGaps(0)
	l.activate(empty)
	return nil
}

// failClosed is fail for a log whose list holds retired segments: it has nothing left to read.
func (l *Log) failClosed(cause error) error {
	l.locked(func() {
		for _, s := range l.segments[:len(l.segments)-1] {
			s.Retire()
		}
		l.segments = []*segment.Segment{l.active}
	})
	return l.fail(cause)
}

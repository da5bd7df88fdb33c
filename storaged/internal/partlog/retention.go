package partlog

import (
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cordwood-io/cordwood/storaged/internal/segment"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
)

// DeleteRecords durably moves the log start up to offset, or to the high watermark for -1, and returns
// the log start. Maintain then removes the segments below it.
func (l *Log) DeleteRecords(offset int64) (start int64, err error) {
	if err := l.writable(); err != nil {
		return -1, err
	}
	if config := l.config.Load(); config.Compact && !config.Delete {
		return -1, l.refuse(kerr.PolicyViolation, "records cannot be deleted while cleanup.policy is compact alone")
	}
	mark := l.highWatermark.Load()
	if offset == -1 {
		offset = mark
	}
	if offset < 0 || offset > mark {
		return -1, l.refuse(kerr.OffsetOutOfRange, "cannot delete up to offset %d, since the high watermark is %d", offset, mark)
	}
	l.AdvanceStart(offset)
	if err := l.opts.SaveCheckpoint(); err != nil {
		return -1, l.storageError("save the log start offset", err)
	}
	return l.start.Load(), nil
}

// AdvanceStart moves the log start up to offset, but not past the high watermark. It does no I/O.
func (l *Log) AdvanceStart(offset int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if offset = min(offset, l.highWatermark.Load()); offset > l.start.Load() {
		l.start.Store(offset)
		l.setEpochs(l.epochs.from(offset))
	}
}

// expired counts the oldest segments that retention may delete, given that the last ends at end.
func (l *Log) expired(segments []*segment.Segment, end int64, config *Config, now int64) (n int, err error) {
	excess := int64(-1)
	if config.Delete && config.RetentionBytes >= 0 {
		excess = sizeOf(segments) - config.RetentionBytes
	}
	for i, s := range segments {
		next := min(ceiling(segments, i), end)
		if next > l.highWatermark.Load() || next <= s.Base() {
			return i, nil
		}
		if excess -= s.Size(); next <= l.start.Load() || excess >= 0 {
			continue
		}
		if !config.Delete || config.RetentionMs < 0 {
			return i, nil
		}
		if newest, err := l.newestTime(s); err != nil || now-newest <= config.RetentionMs {
			return i, err
		}
	}
	return len(segments), nil
}

// newestTime returns a segment's highest timestamp, or when it was last written if it has none.
func (l *Log) newestTime(s *segment.Segment) (int64, error) {
	if err := s.Load(); err != nil {
		return 0, err
	}
	if l.unexamined(s) {
		return never, nil
	}
	if newest := s.Latest().Timestamp; newest >= 0 {
		return newest, nil
	}
	info, err := l.dir.FS.Stat(s.Path())
	return info.ModTime.UnixMilli(), err
}

// retain needs reshaping.
func (l *Log) retain(config *Config, now int64) error {
	l.mu.Lock()
	segments, end := l.segments, l.end.Load()
	l.mu.Unlock()
	n, err := l.expired(segments, end, config, now)
	if n == 0 {
		return l.storageError("apply retention", err)
	}
	var rollErr error
	if n == len(segments) {
		rollErr = l.rollIf(func(*segment.Segment) bool { return l.end.Load() == end })
		if ceiling(l.list(), n-1) != end { // It is still active, or has taken more records.
			n--
		}
	}
	if err := l.deleteOldest(n); err != nil {
		return err
	}
	if vfs.IsFull(rollErr) {
		rollErr = l.emptyWithoutRoom(end)
	}
	return errors.Join(rollErr, l.storageError("apply retention", err))
}

func (l *Log) deleteOldest(n int) error {
	if n == 0 {
		return nil
	}
	first := l.list()[n].Base()
	l.syncing.enter()
	err := l.seal()
	if err == nil {
		l.AdvanceStart(first)
		err = l.saveStart()
	}
	l.syncing.leave()
	if err != nil || l.start.Load() < first { // The high watermark may have fallen.
		return err
	}
	var gone []*segment.Segment
	l.locked(func() {
		gone, l.segments = l.segments[:n], slices.Clone(l.segments[n:])
		l.aborted = markedIn(l.aborted, first, never)
	})
	// Each removal is durable before the next, or a crash could leave a gap.
	for _, s := range gone {
		if s.Retire(); err == nil {
			err = inOrder(func() error { return l.discard(s) }, l.syncDir)
		}
	}
	if err != nil {
		return l.fail(err)
	}
	l.cutFiles = slices.DeleteFunc(l.cutFiles, func(name string) bool {
		base, _, _ := segment.ParseName(name)
		if base < first {
			err = errors.Join(err, vfs.RemoveIfExists(l.dir.FS, l.path(name)))
		}
		return base < first
	})
	l.syncing.enter()
	defer l.syncing.leave()
	return l.check("apply retention", errors.Join(err, l.dropSnapshots(func(offset int64) bool { return offset < first })))
}

// emptyWithoutRoom deletes an active segment that has expired up to end, when no other can be started.
func (l *Log) emptyWithoutRoom(end int64) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	if l.end.Load() != end {
		return nil
	}
	l.AdvanceStart(end)
	if err := l.opts.SaveCheckpoint(); err != nil || l.start.Load() != end {
		return l.storageError("save the log start offset", err)
	}
	l.epochsLag.Store(true)
	return l.startOver(end)
}

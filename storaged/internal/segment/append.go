package segment

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/cordwood-io/cordwood/storaged/internal/batch"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
)

// Append writes whole, checked batches with one call. If it fails the segment is as it was, and the
// error satisfies vfs.IsPassing only when appending again is safe.
func (s *Segment) Append(batches []byte) error {
	position := s.Size()
	if err := s.log.writeAt(batches, position); err != nil {
		if vfs.IsPassing(err) && !vfs.IsFull(err) {
			return err // The file could not be reopened, so nothing was written.
		}
		if undo := s.log.truncate(position); undo != nil {
			return fmt.Errorf("cannot undo a partial write (%s): %s", err.Error(), undo.Error())
		}
		return err
	}
	for rest := batches; len(rest) > 0; {
		b := batch.Batch(rest)
		s.track(b, position)
		position += int64(b.Size())
		rest = rest[b.Size():]
	}
	return nil
}

// track indexes the batch at position by Kafka's rule and shows it to readers.
func (s *Segment) track(b batch.Batch, position int64) {
	s.observe(b, position)
	if s.sinceEntry > s.dir.IndexInterval.Load() {
		s.offsets.add(entry{b.LastOffset() - s.base, position})
		s.indexLatest()
		s.sinceEntry = 0
	}
	s.sinceEntry += int64(b.Size())
}

// observe moves the end of the segment past the batch at position.
func (s *Segment) observe(b batch.Batch, position int64) {
	if position == 0 {
		s.firstTimestamp = b.MaxTimestamp()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if b.MaxTimestamp() > s.latest.Timestamp {
		s.latest = TimeEntry{b.MaxTimestamp(), b.LastOffset()}
	}
	s.next = b.NextOffset()
	s.size.Store(position + int64(b.Size()))
	s.remember(landmark{b.BaseOffset(), position})
}

func (s *Segment) indexLatest() {
	if s.latest.Timestamp > s.times.last[byValue] {
		s.times.add(entry{s.latest.Offset - s.base, s.latest.Timestamp})
	}
}

// FirstTimestamp returns the highest timestamp in the first batch, or -1. It is for the writer.
func (s *Segment) FirstTimestamp() int64 { return s.firstTimestamp }

// IndexRoom returns how many more entries both indexes can take within maxBytes each, leaving room
// for the closing time entry. It is for the writer.
func (s *Segment) IndexRoom(maxBytes int64) int64 {
	return min(maxBytes/OffsetEntrySize-s.offsets.written-s.offsets.unwritten(), maxBytes/TimeEntrySize-1-s.times.written-s.times.unwritten())
}

// IndexPageReady reports whether enough entries are waiting to be worth a call of WriteIndexes.
func (s *Segment) IndexPageReady() bool { return s.offsets.unwritten() >= pageEntries }

// WriteIndexes writes the entries that are only in memory. They stay there if it fails.
func (s *Segment) WriteIndexes() error {
	if err := s.createIndexes(); err != nil {
		return err
	}
	return errors.Join(s.offsets.write(), s.times.write())
}

// Finish leaves the files as Kafka expects them after a roll or a clean stop: the closing time entry
// written and no padding. It syncs nothing, may be repeated, and does not rule out more appends.
func (s *Segment) Finish() error {
	s.indexLatest()
	if s.padded {
		if err := s.log.truncate(s.Size()); err != nil {
			return err
		}
		s.padded = false
	}
	if err := s.WriteIndexes(); err != nil {
		return err
	}
	s.offsets.shrink()
	s.times.shrink()
	return nil
}

// SyncLog makes all that has been appended durable. It may run beside the writer.
func (s *Segment) SyncLog() error {
	size := s.Size()
	if err := s.log.sync(); err != nil {
		return errors.Join(err, s.redirty())
	}
	s.syncedSize.Store(size)
	return nil
}

// SyncAll is SyncLog, and also makes durable what WriteIndexes has written.
func (s *Segment) SyncAll() error {
	return errors.Join(s.SyncLog(), s.offsets.sync(), s.times.sync())
}

// SyncedSize returns how much of the .log is known to be durable.
func (s *Segment) SyncedSize() int64 { return s.syncedSize.Load() }

// StartWriteback begins to write a range of the .log to disk, so that a later fsync is short.
func (s *Segment) StartWriteback(from, to int64) error {
	return s.log.file.StartWriteback(from, to-from)
}

// redirty writes the unsynced part of the .log over itself. After a failed fsync, Linux keeps such
// pages readable but marks them clean; the next process would find them whole, sync, and wrongly
// believe them durable.
func (s *Segment) redirty() error {
	from, to := s.syncedSize.Load(), s.Size()
	if from >= to {
		return nil
	}
	f, err := s.dir.FS.OpenFile(s.Path(), os.O_RDWR)
	if err != nil {
		return err
	}
	_, err = vfs.CopyRange(io.NewOffsetWriter(f, from), f, from, to-from)
	return errors.Join(err, f.Close())
}

package segment

import (
	"errors"
	"os"

	"github.com/cordwood-io/cordwood/storaged/internal/batch"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
)

// Load opens a segment that was closed in good order, if it is not open yet. It reads the indexes
// and the batches after their last entry, or the whole .log if the indexes must be rebuilt.
func (s *Segment) Load() error {
	if s.loaded.Load() {
		return nil
	}
	err := s.load(func() error {
		ok, err := s.trustIndexes()
		if !ok && err == nil {
			err = s.rebuild()
		}
		if err == nil && s.dir.IsLoss != nil && s.dir.IsLoss(s.next, s.ceiling) {
			s.suspect, s.cutShort = true, true
		}
		return err
	})
	if err == nil && s.dir.Suspected != nil && s.Suspected() {
		s.dir.Suspected()
	}
	return err
}

// Recover is Load for a segment that is known to be durable only below the offset from. It checks
// and indexes the batches from there on, shows each to visit, and returns the holes among them.
// A hole that ends the file is left out of Size; Cut or Finish removes it.
func (s *Segment) Recover(from int64, visit func(*Scanner) error) (holes []Hole, err error) {
	err = s.load(func() error {
		if holes, err = s.reindex(from, visit); err != nil {
			return err
		}
		s.log.dirty.Store(true) // The last process may not have synced what it wrote.
		s.syncedSize.Store(s.unchecked.to)
		s.padded = len(holes) > 0 && holes[len(holes)-1].Last
		return nil
	})
	return holes, err
}

func (s *Segment) load(fill func() error) error {
	s.loading.Lock()
	defer s.loading.Unlock()
	if s.loaded.Load() {
		return nil
	}
	if s.retired {
		return ErrRetired
	}
	log, err := s.dir.FS.OpenFile(s.Path(), os.O_RDWR)
	if err != nil {
		return err
	}
	size := s.Size()
	s.content = newContent(s.base)
	s.log.file = log
	s.syncedSize.Store(size)
	err = errors.Join(s.offsets.open(s.dir.FS, s.file(IndexSuffix)), s.times.open(s.dir.FS, s.file(TimeIndexSuffix)))
	if err == nil {
		err = fill()
	}
	if err != nil {
		err = errors.Join(err, s.closeFiles())
		s.content = nil
		s.size.Store(size)
		return err
	}
	s.loaded.Store(true)
	return nil
}

// trustIndexes adopts both indexes if they are whole and agree with the end of the .log.
func (s *Segment) trustIndexes() (bool, error) {
	offsetsOK, err := s.offsets.adopt(MaxSpan)
	if err != nil {
		return false, err
	}
	timesOK, err := s.times.adopt(MaxSpan)
	if err != nil || !offsetsOK || !timesOK {
		return false, err
	}
	size, last, closing := s.Size(), s.offsets.last, s.times.last
	if last[byValue] >= size {
		return false, nil
	}
	if closing != noEntry {
		s.latest = TimeEntry{closing[byValue], s.base + closing[byOffset]}
	}
	c := s.scan(max(last[byValue], 0), size, Checked)
	defer c.Close()
	for c.Next() {
		h := c.Header()
		if c.position == last[byValue] && h.LastOffset()-s.base > last[byOffset] || h.MaxTimestamp() > s.latest.Timestamp {
			return false, nil
		}
		// An index that was emptied is sound in itself, and would make every lookup a scan.
		if last == noEntry && c.position > s.dir.IndexInterval.Load() {
			return false, nil
		}
		s.next = h.NextOffset()
	}
	if c.err != nil || max(last[byOffset], closing[byOffset]) >= s.next-s.base {
		return false, unlessCorrupt(c.err)
	}
	s.unchecked = span{0, max(last[byValue], 0)}
	return true, s.readFirstTimestamp()
}

func unlessCorrupt(err error) error {
	if IsCorrupt(err) {
		return nil
	}
	return err
}

func (s *Segment) readFirstTimestamp() error {
	c := s.Scan(0, Headers)
	defer c.Close()
	c.readTo = 0
	if c.Next() {
		s.firstTimestamp = c.Header().MaxTimestamp()
	}
	return unlessCorrupt(c.err)
}

// rebuild makes both indexes anew from the .log.
func (s *Segment) rebuild() error {
	holes, err := s.reindex(s.base, func(*Scanner) error { return nil })
	if err != nil {
		return err
	}
	if n := len(holes); n > 0 && holes[n-1].Last && holes[n-1].Blank {
		s.padded, holes = true, holes[:n-1]
	}
	s.suspect = len(holes) > 0 || s.cutShort
	if !s.suspect { // Otherwise the old indexes are evidence, and a repair will replace them.
		if err = s.Finish(); err == nil {
			err = s.SyncAll()
		}
		if err != nil && !vfs.IsFull(err) {
			return err
		}
	}
	if s.dir.Rebuilt != nil && !s.suspect {
		s.dir.Rebuilt(s)
	}
	return nil
}

// reindex keeps the index entries below the offset from and makes the rest from the .log, in memory.
func (s *Segment) reindex(from int64, visit func(*Scanner) error) ([]Hole, error) {
	size, err := s.log.file.Size()
	if err != nil {
		return nil, err
	}
	indexed, err := s.highestIndexed()
	if err != nil {
		return nil, err
	}
	start, err := s.rewind(from, size)
	if err != nil {
		return nil, err
	}
	c := s.scan(start, size, Checked)
	defer c.Close()
	holes, err := c.Walk(func(c *Scanner) error {
		s.track(c.Header(), c.position)
		if c.Header().LastOffset() < from {
			return nil
		}
		return visit(c)
	})
	if err != nil {
		return nil, err
	}
	s.unchecked = span{0, start}
	if len(holes) > 0 && !holes[0].Last {
		s.unchecked.to = s.Size()
	}
	s.cutShort = indexed >= s.next && indexed < s.ceiling && s.ceiling != NoCeiling
	s.offsets.stale, s.times.stale = true, true
	return holes, nil
}

// highestIndexed returns the highest offset that an index, sound in itself, says the segment holds.
func (s *Segment) highestIndexed() (int64, error) {
	highest := int64(unknownOffset)
	for _, x := range []*index{&s.offsets, &s.times} {
		intact, err := x.adopt(MaxSpan)
		if err != nil {
			return 0, err
		}
		if intact && x.last[byValue] > 0 {
			highest = max(highest, s.base+x.last[byOffset])
		}
	}
	return highest, nil
}

// rewind returns the segment to the moment when it made its last index entry below the offset from,
// and returns that entry's position. It goes back to the start if the files do not bear the entry out.
func (s *Segment) rewind(from, size int64) (int64, error) {
	if _, err := s.offsets.adopt(from - s.base - 1); err != nil {
		return 0, err
	}
	last := s.offsets.last
	if _, err := s.times.adopt(last[byOffset]); err != nil {
		return 0, err
	}
	s.next, s.sinceEntry, s.landmarks, s.checked = s.base, 0, [len(s.landmarks)]landmark{}, span{}
	s.firstTimestamp, s.latest = batch.NoTimestamp, TimeEntry{batch.NoTimestamp, s.base}
	if last == noEntry {
		s.size.Store(0)
		return 0, nil
	}
	c := s.scan(last[byValue], size, Checked)
	defer c.Close()
	c.readTo = min(size, last[byValue]+4096)
	if !c.Next() || c.Header().LastOffset() != s.base+last[byOffset] || c.Header().MaxTimestamp() > s.times.last[byValue] {
		if err := unlessCorrupt(c.err); err != nil {
			return 0, err
		}
		return s.rewind(s.base, size)
	}
	if latest := s.times.last; latest != noEntry {
		s.latest = TimeEntry{latest[byValue], s.base + latest[byOffset]}
	}
	s.size.Store(last[byValue])
	return last[byValue], s.readFirstTimestamp()
}

// Cut durably removes the .log from position on, where a batch or a hole starts, and reindexes what
// is left. The segment must have no readers but those that hold a Region.
func (s *Segment) Cut(position int64) error {
	if err := s.WriteIndexes(); err != nil && !vfs.IsFull(err) {
		return err
	}
	kept, err := s.offsets.floor(byValue, position-1)
	if err != nil {
		return err
	}
	if err := s.log.truncate(position); err != nil {
		return err
	}
	s.padded, s.ceiling = false, NoCeiling
	s.syncedSize.Store(min(s.syncedSize.Load(), position))
	unchecked := s.unchecked
	holes, err := s.reindex(s.base+kept[byOffset]+1, func(*Scanner) error { return nil })
	if err != nil {
		return err
	}
	if len(holes) == 0 {
		s.unchecked.to = min(s.unchecked.to, unchecked.to)
	}
	s.suspect = s.suspect || len(holes) > 0
	return s.SyncLog()
}

// Suspect marks the segment as needing a Survey. If cutShort, batches are known to be missing after its end.
func (s *Segment) Suspect(cutShort bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.suspect, s.cutShort = true, s.cutShort || cutShort
}

// Suspected reports whether the segment has shown a sign of damage.
func (s *Segment) Suspected() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.suspect
}

// CutShort reports whether there is evidence of batches after the segment's last.
func (s *Segment) CutShort() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cutShort
}

// CheckFormat returns ErrOldFormat if the .log at base starts with a message from before v2. It changes nothing.
func CheckFormat(dir *Dir, base, size int64) error {
	return peek(dir, base, LogSuffix, size, Headers, func(c *Scanner) error {
		if c.Next() || !IsCorrupt(c.err) {
			return c.err
		}
		return c.refuseOldFormat()
	})
}

// StagedEnd returns the offset after the last sound batch of the .log.swap at base.
func StagedEnd(dir *Dir, base int64) (next int64, err error) {
	info, err := dir.FS.Stat(dir.File(base, LogSuffix+Swap))
	if err != nil {
		return 0, err
	}
	err = peek(dir, base, LogSuffix+Swap, info.Size, Checked, func(c *Scanner) error {
		_, err := c.Walk(func(*Scanner) error { return nil })
		next = c.expected
		return err
	})
	return next, err
}

// peek scans a file of batches without its indexes.
func peek(dir *Dir, base int64, suffix string, size int64, depth Depth, look func(*Scanner) error) error {
	f, err := dir.FS.OpenFile(dir.File(base, suffix), os.O_RDONLY)
	if err != nil {
		return err
	}
	c := bare(f, dir, base, size).Scan(0, depth)
	defer c.Close()
	return errors.Join(look(c), f.Close())
}

// ScanFile starts a Checked scan of an open .log, without its indexes. The caller closes both.
func ScanFile(f vfs.File, dir *Dir, base, position, size int64) *Scanner {
	return bare(f, dir, base, size).Scan(position, Checked)
}

func bare(f vfs.File, dir *Dir, base, size int64) *Segment {
	s := Open(dir, base, NoCeiling, size)
	s.content = &content{log: dirtyFile{file: f}}
	return s
}

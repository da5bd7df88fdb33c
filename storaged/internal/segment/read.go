package segment

import (
	"errors"
	"io"

	"github.com/cordwood-io/cordwood/storaged/internal/batch"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
)

// landmark says that the first batch that reaches offset is at position. Appends and reads leave
// them behind, so a reader that follows either needs no index and no scan.
type landmark struct{ offset, position int64 }

// remember needs s.mu.
func (s *Segment) remember(m landmark) {
	s.landmarks[s.landmark] = m
	s.landmark = (s.landmark + 1) % len(s.landmarks)
}

// Region is a run of whole batches in a .log. NextOffset is where the following read should start.
type Region struct{ Position, Length, NextOffset int64 }

var errIndexMismatch = errors.New("the index entry for this position names a lower offset than the batch there")

// Find returns the position of the first batch that reaches offset, or Size if none does.
func (s *Segment) Find(offset int64) (int64, error) {
	m, err := s.seek(offset)
	return m.position, err
}

// seek returns the boundary before the first batch that reaches offset. Its offset is at most the given one.
func (s *Segment) seek(offset int64) (landmark, error) {
	if offset <= s.base {
		return landmark{offset, 0}, nil
	}
	s.mu.Lock()
	end, landmarks := landmark{s.next, s.Size()}, s.landmarks
	s.mu.Unlock()
	if offset >= end.offset {
		return end, nil
	}
	for _, m := range landmarks {
		if m.offset == offset {
			return m, nil
		}
	}
	e, err := s.offsets.floor(byOffset, offset-s.base)
	if err != nil {
		return landmark{}, err
	}
	c := s.scan(max(e[byValue], 0), end.position, Headers)
	defer c.Close()
	for c.Next() {
		h := c.Header()
		if c.position == e[byValue] && h.LastOffset()-s.base > e[byOffset] {
			break
		}
		if h.LastOffset() >= offset {
			return landmark{min(h.BaseOffset(), offset), c.position}, s.checkSkipped(max(e[byValue], 0), c.position)
		}
	}
	if c.err != nil {
		return landmark{}, c.err
	}
	return landmark{}, c.corrupt(e[byValue], errIndexMismatch)
}

// checkSkipped checks batches that a search passed over on the word of their headers.
func (s *Segment) checkSkipped(from, to int64) error {
	_, err := s.check(from, to)
	return err
}

// Read finds the batches from the one that reaches offset, all below limitOffset and within
// maxBytes. With minOneBatch the first batch may exceed maxBytes. Batches written before this
// process started have their CRCs checked; the region ends before any that is bad.
func (s *Segment) Read(offset, maxBytes, limitOffset int64, minOneBatch bool) (Region, error) {
	start, err := s.seek(offset)
	if err != nil {
		return Region{}, err
	}
	end, err := s.readEnd(start.position, start.position+max(maxBytes, 0), limitOffset, minOneBatch)
	if err != nil || end.position <= start.position {
		return Region{}, err
	}
	if sound, err := s.check(start.position, end.position); err != nil {
		if !IsCorrupt(err) || sound.position == start.position {
			return Region{}, err
		}
		end = sound
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if end.offset != s.next {
		s.remember(end)
	}
	return Region{start.position, end.position - start.position, end.offset}, nil
}

// readEnd returns the last boundary that is at most limit and has no batch before it that reaches limitOffset.
func (s *Segment) readEnd(start, limit, limitOffset int64, minOneBatch bool) (landmark, error) {
	end, err := s.seek(limitOffset)
	if IsCorrupt(err) { // What lies before the damage can still be read.
		return s.walkTo(start, start, limit, limitOffset, minOneBatch)
	}
	if err != nil || end.position <= limit {
		return end, err
	}
	e, err := s.offsets.floor(byValue, limit)
	if err != nil {
		return landmark{}, err
	}
	if e[byValue] > start {
		if end, err = s.walkTo(start, e[byValue], limit, limitOffset, false); !IsCorrupt(err) {
			return end, err
		}
	}
	return s.walkTo(start, start, limit, limitOffset, minOneBatch)
}

// walkTo is readEnd by a scan of the headers from the position from.
func (s *Segment) walkTo(start, from, limit, limitOffset int64, minOneBatch bool) (landmark, error) {
	c := s.Scan(from, Headers)
	defer c.Close()
	end := landmark{unknownOffset, from}
	for c.Next() {
		h := c.Header()
		if end.offset == unknownOffset {
			end.offset = h.BaseOffset()
		}
		if h.LastOffset() >= limitOffset || c.end > limit && (!minOneBatch || c.position > start) {
			return end, nil
		}
		end = landmark{h.NextOffset(), c.end}
	}
	if end.offset != unknownOffset {
		return end, unlessCorrupt(c.err)
	}
	return end, c.err
}

// check verifies the batches between two boundaries, unless that has been done or this process
// wrote them. With an error it returns the last good boundary.
func (s *Segment) check(from, to int64) (landmark, error) {
	s.mu.Lock()
	unchecked, checked := s.unchecked, s.checked
	s.mu.Unlock()
	to = min(to, unchecked.to)
	if to <= max(from, unchecked.from) || from >= checked.from && to <= checked.to {
		return landmark{}, nil
	}
	sound, err := s.checkRange(from, to)
	s.mu.Lock()
	defer s.mu.Unlock()
	if from >= s.checked.from && from <= s.checked.to {
		s.checked.to = max(s.checked.to, sound.position)
	} else {
		s.checked = span{from, sound.position}
	}
	if s.checked.from <= s.unchecked.from {
		s.unchecked.from = max(s.unchecked.from, s.checked.to)
	}
	return sound, err
}

func (s *Segment) checkRange(from, to int64) (landmark, error) {
	c := s.Scan(from, Checked)
	defer c.Close()
	c.readTo = min(c.limit, to+batch.HeaderSize)
	sound := landmark{position: from}
	for sound.position < to && c.Next() {
		sound = landmark{c.expected, c.end}
	}
	if c.err == nil && from > 0 && sound.position < c.limit {
		// A scan that starts midway knows no offset to expect, so the next header must vouch for it.
		if h, err := c.headerAt(sound.position); err == nil && h.BaseOffset() < sound.offset {
			return landmark{position: from}, c.corrupt(sound.position, errors.New("the offsets go backwards"))
		}
	}
	return sound, c.err
}

// Scrub checks about maxBytes more of what was written before this process started, and returns how
// much that was: 0 once nothing is left.
func (s *Segment) Scrub(maxBytes int64) (int64, error) {
	s.mu.Lock()
	left := s.unchecked
	s.mu.Unlock()
	if left.from >= left.to {
		return 0, nil
	}
	sound, err := s.check(left.from, left.from+min(max(maxBytes, 1), left.to-left.from))
	return max(sound.position-left.from, 1), err
}

// FindTime returns the first record at or after the offset from whose timestamp is at least the given one.
func (s *Segment) FindTime(timestamp, from int64) (found TimeEntry, ok bool, err error) {
	e, err := s.times.floor(byValue, timestamp)
	if err != nil {
		return found, false, err
	}
	position, err := s.Find(max(s.base+e[byOffset], from))
	if err != nil {
		return found, false, err
	}
	c := s.Scan(position, Headers)
	defer c.Close()
	for !ok && c.Next() {
		if c.Header().MaxTimestamp() < timestamp {
			continue
		}
		if err := s.checkSkipped(position, c.end); err != nil {
			return found, false, err
		}
		b, err := c.Batch()
		if err != nil {
			return found, false, err
		}
		if err := b.Each(func(r batch.Record) bool {
			found, ok = TimeEntry{r.Timestamp, r.Offset}, r.Timestamp >= timestamp && r.Offset >= from
			return !ok
		}); err != nil {
			return found, false, err
		}
	}
	return found, ok, c.err
}

// ReadAt fills p from the .log.
func (s *Segment) ReadAt(p []byte, position int64) error {
	return vfs.ReadFull(s.log.file, p, position)
}

// SendTo writes a range of the .log to w, by sendfile if w is a socket.
func (s *Segment) SendTo(w io.Writer, position, length int64) (int64, error) {
	return s.log.file.SendTo(w, position, length)
}

// OffsetAt returns the offset after the batches that lie before position, where one must start.
func (s *Segment) OffsetAt(position int64) (int64, error) {
	e, err := s.offsets.floor(byValue, position-1)
	if err != nil {
		return 0, err
	}
	c := s.scan(max(e[byValue], 0), position, Headers)
	defer c.Close()
	next := s.base
	for c.Next() {
		next = c.expected
	}
	return next, c.err
}

// Replay shows visit the sound batches from the one that reaches the offset from, and reports whether
// it had to step over holes.
func (s *Segment) Replay(from int64, visit func(*Scanner) error) (damaged bool, err error) {
	position, err := s.Find(from)
	if err := unlessCorrupt(err); err != nil {
		return false, err
	}
	c := s.Scan(position, Checked)
	defer c.Close()
	holes, err := c.Walk(func(c *Scanner) error {
		if c.Header().LastOffset() < from {
			return nil
		}
		return visit(c)
	})
	return len(holes) > 0, err
}

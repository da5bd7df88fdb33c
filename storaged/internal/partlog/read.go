package partlog

import (
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cordwood-io/cordwood/storaged/internal/batch"
	"github.com/cordwood-io/cordwood/storaged/internal/segment"
)

// Slice is a run of whole batches in one file. It outlives retention and compaction, and must be
// released. The zero value is empty.
type Slice struct {
	log     *Log
	segment *segment.Segment
	region  segment.Region
	cuts    int64
}

// Len returns the size of the batches.
func (s *Slice) Len() int { return int(s.region.Length) }

// NextOffset returns where to read on after a slice that is not empty.
func (s *Slice) NextOffset() int64 { return s.region.NextOffset }

// Release empties the slice.
func (s *Slice) Release() {
	if s.segment != nil {
		s.segment.Release()
	}
	*s = Slice{}
}

// Suspect has Maintain examine the slice's segment, for a reader that found a bad CRC in it.
func (s *Slice) Suspect() { s.log.suspect(s.segment, false) }

// ReadInto copies the batches to the start of p, which must have room for them.
func (s *Slice) ReadInto(p []byte) error {
	if s.segment == nil {
		return nil
	}
	return s.vouch(s.log.storageError("read", s.segment.ReadAt(p[:s.Len()], s.region.Position)))
}

// WriteTo sends the batches, by sendfile if w is a socket. After an error, w holds part of a frame or
// the wrong bytes, and must be closed.
func (s *Slice) WriteTo(w io.Writer) (int64, error) {
	if s.segment == nil {
		return 0, nil
	}
	if err := s.vouch(nil); err != nil {
		return 0, err
	}
	n, err := s.segment.SendTo(w, s.region.Position, s.region.Length)
	return n, s.vouch(err)
}

// HasZstd reports whether any batch is compressed with zstd, which old clients cannot read.
func (s *Slice) HasZstd() (bool, error) {
	if s.segment == nil {
		return false, nil
	}
	s.log.cutting.RLock()
	defer s.log.cutting.RUnlock()
	c := s.segment.Scan(s.region.Position, segment.Headers)
	defer c.Close()
	for end := s.region.Position + s.region.Length; c.Next(); {
		if c.Header().Codec() == batch.Zstd {
			return true, s.vouch(nil)
		}
		if c.Position()+int64(c.Header().Size()) >= end {
			break
		}
	}
	return false, s.vouch(s.log.storageError("read", c.Err()))
}

// vouch returns err, unless a truncation may have put other bytes in the slice's place.
func (s *Slice) vouch(err error) error {
	if s.log.cuts.Load() != s.cuts {
		return s.log.refuse(kerr.NotLeaderForPartition, "the log was truncated during a read")
	}
	return err
}

// Read finds whole batches below limitOffset, from the one that holds offset or follows it, within
// maxBytes. With minOneBatch the first may exceed maxBytes. It reads from one segment only.
func (l *Log) Read(offset int64, maxBytes int, limitOffset int64, minOneBatch bool) (Slice, error) {
	l.cutting.RLock()
	defer l.cutting.RUnlock()
	start, end := l.start.Load(), l.end.Load()
	if offset < start || offset > end {
		return Slice{}, l.outOfRange(offset)
	}
	var slice Slice
	limitOffset = min(limitOffset, end)
	err := l.visit(offset, limitOffset, func(s *segment.Segment) (more bool, err error) {
		if offset >= s.NextOffset() {
			return true, nil
		}
		region, err := s.Read(offset, min(int64(maxBytes), math.MaxInt32), limitOffset, minOneBatch)
		if err == nil && region.Length > 0 && s.Acquire() {
			slice = Slice{l, s, region, l.cuts.Load()}
		}
		return false, err
	})
	// Retention may have taken the segment that held offset, and left a later one to be found.
	if err == nil && offset < l.start.Load() {
		slice.Release()
		err = l.outOfRange(offset)
	}
	return slice, err
}

func (l *Log) outOfRange(offset int64) error {
	return l.refuse(kerr.OffsetOutOfRange, "offset %d is outside the log, which runs from %d to %d", offset, l.start.Load(), l.end.Load())
}

// visit loads in turn the segments that may hold offsets in [from, to) and shows them to look, for as
// long as it wants more. If one is replaced meanwhile, it starts again there. It needs cutting.
func (l *Log) visit(from, to int64, look func(*segment.Segment) (more bool, err error)) error {
	for from < to {
		if l.closed.Load() {
			return ErrClosed
		}
		segments := l.list()
		i := floor(segments, from)
		more, err := l.lookAt(segments[i], look)
		switch {
		case errors.Is(err, segment.ErrRetired):
		case err != nil || !more || i == len(segments)-1:
			return err
		default:
			from = segments[i+1].Base()
		}
	}
	return nil
}

var errUnexamined = errors.New("it may be damaged and is being examined")

func (l *Log) lookAt(s *segment.Segment, look func(*segment.Segment) (bool, error)) (more bool, err error) {
	if !s.Acquire() {
		return false, segment.ErrRetired
	}
	defer s.Release()
	if err = s.Load(); err == nil {
		more, err = look(s)
	}
	if more && err == nil && l.unexamined(s) { // Going on could skip lost records before anyone is told.
		err = fmt.Errorf("%s: %w", s.Path(), errUnexamined)
	}
	return more, l.readFailed(s, err)
}

// readFailed has Maintain examine a segment in which a reader found bad bytes.
func (l *Log) readFailed(s *segment.Segment, err error) error {
	if err == nil || errors.Is(err, segment.ErrRetired) {
		return err
	}
	if segment.IsCorrupt(err) && s.Loaded() {
		s.Suspect(false)
		l.suspects.Store(true)
	}
	return l.storageError("read", err)
}

// SegmentInfo describes one segment. Index sizes count entries that are still in memory.
type SegmentInfo struct {
	BaseOffset, LogBytes, IndexBytes, TimeIndexBytes int64
	// MaxTimestamp is -1 if no record has a time.
	MaxTimestamp int64
}

// Segments lists the segments, oldest first.
func (l *Log) Segments() (infos []SegmentInfo, err error) {
	l.cutting.RLock()
	defer l.cutting.RUnlock()
	err = l.visit(0, never, func(s *segment.Segment) (bool, error) {
		for len(infos) > 0 && infos[len(infos)-1].BaseOffset >= s.Base() {
			infos = infos[:len(infos)-1] // Compaction has merged it into s.
		}
		offsets, times := s.IndexSizes()
		infos = append(infos, SegmentInfo{s.Base(), s.Size(), offsets, times, s.Latest().Timestamp})
		return true, nil
	})
	return infos, err
}

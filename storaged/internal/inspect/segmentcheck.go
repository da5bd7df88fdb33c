package inspect

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/cordwood-io/cordwood/storaged/internal/batch"
	"github.com/cordwood-io/cordwood/storaged/internal/segment"
)

const willBeRebuilt = " (no record is lost: the daemon rebuilds this file)"

// segmentCheck verifies one segment in a single pass over its .log.
//
// Valid replicas differ in which index entries they have, so it does not compare with a rebuilt
// index. It checks that each entry that is there is true.
type segmentCheck struct {
	*verifier
	totals        *partitionReport
	dir           string
	base, ceiling int64

	offsets follower[segment.OffsetEntry]
	times   follower[segment.TimeEntry]
	aborts  follower[segment.Aborted]

	next, end    int64 // the offset and the position after the last sound batch
	maxTimestamp int64
	// scanning says that the current offset entry's position has been passed and its offset has not.
	// Older followers of Kafka index a whole fetched chunk with one entry.
	scanning           bool
	damaged, compacted bool
}

// follower steps through an index beside the log, and stops at the first entry that is wrong.
type follower[E any] struct {
	index[E]
	at    int
	fault string
}

func (f *follower[E]) current() (entry E, ok bool) {
	if f.fault != "" || f.at >= len(f.entries) {
		return entry, false
	}
	return f.entries[f.at], true
}

func (f *follower[E]) failf(format string, args ...any) { f.fault = fmt.Sprintf(format, args...) }

// conclude reports what is wrong with the index once the whole log has been read.
func (f *follower[E]) conclude(c *segmentCheck, readErr error) {
	_, leftOver := f.current()
	switch {
	case errors.Is(readErr, os.ErrNotExist):
		c.problemf(f.path, 0, "the file is missing%s", willBeRebuilt)
	case readErr != nil:
		c.problemf(f.path, 0, "%v", readErr)
	case c.damaged: // Entries for the lost batches cannot be judged.
	case f.fault != "":
		c.problemf(f.path, f.position(f.at), "%s%s", f.fault, willBeRebuilt)
	case leftOver:
		c.problemf(f.path, f.position(f.at), "the entry points past the end of the log; either it is wrong or the log was cut short")
	case f.stray > 0:
		c.problemf(f.path, f.strayPosition(), "the file ends inside an entry%s", willBeRebuilt)
	case f.padding > f.entrySize && c.sealed():
		c.problemf(f.path, f.position(f.at), "a sealed segment's index is padded with %d zeros%s", f.padding, willBeRebuilt)
	}
}

func (c *segmentCheck) sealed() bool { return c.ceiling != segment.NoCeiling }

func (c *segmentCheck) file(suffix string) string {
	return filepath.Join(c.dir, segment.Name(c.base, suffix))
}

func (c *segmentCheck) run() {
	var offsetsErr, timesErr, abortsErr error
	c.offsets.index, offsetsErr = readOffsetIndex(c.file(segment.IndexSuffix), c.base)
	c.times.index, timesErr = readTimeIndex(c.file(segment.TimeIndexSuffix), c.base)
	if c.aborts.index, abortsErr = readTxnIndex(c.file(segment.TxnIndexSuffix)); errors.Is(abortsErr, os.ErrNotExist) {
		abortsErr = nil
	}
	c.maxTimestamp = batch.NoTimestamp
	path := c.file(segment.LogSuffix)
	if err := scanLog(path, c.base, 0, c.walk); err != nil {
		c.damaged = true
		c.problemf(path, c.end, "%v", err)
	}
	if n := len(c.times.entries); c.sealed() && c.maxTimestamp > 0 && c.times.at == n && (n == 0 || c.times.entries[n-1].Timestamp < c.maxTimestamp) {
		c.times.failf("the closing entry for time %d is missing", c.maxTimestamp)
	}
	c.offsets.conclude(c, offsetsErr)
	c.times.conclude(c, timesErr)
	c.aborts.conclude(c, abortsErr)
}

func (c *segmentCheck) walk(scanner *segment.Scanner) error {
	path := c.file(segment.LogSuffix)
	holes, err := scanner.Walk(func(s *segment.Scanner) error {
		b, err := s.Batch()
		if err != nil {
			return err
		}
		if err := c.checkRecords(b); err != nil {
			c.problemf(path, s.Position(), "%v", err)
		}
		if b.LastOffset() >= c.ceiling && c.next <= c.ceiling {
			c.problemf(path, s.Position(), "the batch reaches offset %d, but the next segment starts at %d", b.LastOffset(), c.ceiling)
		}
		c.compacted = c.compacted || b.BaseOffset() > c.next || b.Count() <= b.LastOffsetDelta()
		c.next, c.end, c.maxTimestamp = b.NextOffset(), s.Position()+int64(len(b)), max(c.maxTimestamp, b.MaxTimestamp())
		c.followOffsets(b, s.Position())
		c.followTimes(b)
		c.followAborts(b)
		c.totals.Batches++
		c.totals.Bytes += int64(len(b))
		c.progress.advance(path, int64(len(b)))
		return nil
	})
	for _, h := range holes {
		if h.Blank && h.Last && (!c.sealed() || c.next == c.ceiling) {
			c.notef(path, h.Position, "%d bytes of zero padding", h.End-h.Position)
			continue
		}
		c.damaged = true
		c.problemf(path, h.Position, "%s", describeHole(h))
	}
	return err
}

func (c *segmentCheck) checkRecords(b batch.Batch) error {
	var disorder error
	lowest := b.BaseOffset()
	err := b.Each(func(r batch.Record) bool {
		if r.Offset < lowest || r.Offset > b.LastOffset() {
			disorder = fmt.Errorf("a record has offset %d, where %s remain in its batch", r.Offset, span(lowest, b.LastOffset()))
		}
		lowest = r.Offset + 1
		c.totals.Records++
		return disorder == nil
	})
	return errors.Join(err, disorder)
}

func (c *segmentCheck) followOffsets(b batch.Batch, position int64) {
	e, ok := c.offsets.current()
	if !ok || e.Position > position {
		return
	}
	switch c.scanning = c.scanning || e.Position == position; {
	case !c.scanning:
		c.offsets.failf("the entry gives position %d, which is out of order or not the start of a batch", e.Position)
	case e.Offset < b.LastOffset():
		c.offsets.failf("the entry gives offset %d for position %d, but the batch at %d has offsets %s", e.Offset, e.Position, position, span(b.BaseOffset(), b.LastOffset()))
	case e.Offset == b.LastOffset():
		c.offsets.at++
		c.scanning = false
	case c.offsets.at+1 < len(c.offsets.entries) && c.offsets.entries[c.offsets.at+1].Position == position:
		c.offsets.failf("the entry's offset %d is not before the next entry's position %d", e.Offset, position)
	}
}

func (c *segmentCheck) followTimes(b batch.Batch) {
	e, ok := c.times.current()
	switch {
	case !ok || e.Offset > b.LastOffset():
	case c.times.at > 0 && e.Timestamp <= c.times.entries[c.times.at-1].Timestamp:
		c.times.failf("the entry's time %d is not above the one before it", e.Timestamp)
	case e.Offset < b.BaseOffset():
		c.times.failf("the entry gives offset %d, which is out of order or not in the log", e.Offset)
	case e.Timestamp != c.maxTimestamp:
		c.times.failf("the entry gives time %d for offset %d, but the latest time up to there is %d", e.Timestamp, e.Offset, c.maxTimestamp)
	default:
		c.times.at++
	}
}

func (c *segmentCheck) followAborts(b batch.Batch) {
	e, ok := c.aborts.current()
	if !ok || e.LastOffset > b.LastOffset() {
		return
	}
	marker, isMarker, err := b.Marker()
	if err != nil || !b.IsControl() || isMarker && marker.Type != batch.Abort || e.LastOffset != b.LastOffset() || e.ProducerID != b.ProducerID() {
		c.aborts.failf("the log has no abort marker of producer %d at offset %d", e.ProducerID, e.LastOffset)
		return
	}
	c.aborts.at++
}

package partlog

import (
	"github.com/cordwood-io/cordwood/storaged/internal/batch"
	"github.com/cordwood-io/cordwood/storaged/internal/segment"
)

// TimedOffset is a record found by its time.
type TimedOffset struct {
	Offset, Timestamp int64
	// Epoch is that of the leader that wrote it, or -1.
	Epoch int32
}

// OffsetForTime finds the first record whose timestamp is at least the given one.
func (l *Log) OffsetForTime(timestamp int64) (record TimedOffset, found bool, err error) {
	l.cutting.RLock()
	defer l.cutting.RUnlock()
	start := l.start.Load()
	var entry segment.TimeEntry
	err = l.visit(start, l.end.Load(), func(s *segment.Segment) (more bool, err error) {
		if s.Latest().Timestamp >= timestamp {
			entry, found, err = s.FindTime(timestamp, start)
		}
		return !found, err
	})
	return l.timed(entry, found, err)
}

// MaxTimestamp finds the first record that has the highest timestamp.
func (l *Log) MaxTimestamp() (record TimedOffset, found bool, err error) {
	l.cutting.RLock()
	defer l.cutting.RUnlock()
	start := l.start.Load()
	best := segment.TimeEntry{Timestamp: batch.NoTimestamp}
	err = l.visit(start, l.end.Load(), func(s *segment.Segment) (bool, error) {
		latest := s.Latest().Timestamp
		if latest <= best.Timestamp {
			return true, nil
		}
		entry, ok, err := s.FindTime(latest, start)
		if !ok && err == nil { // That record has been deleted or compacted away.
			entry, err = scanForLatest(s, start)
		}
		if entry.Timestamp > best.Timestamp {
			best = entry
		}
		return true, err
	})
	return l.timed(best, best.Timestamp > batch.NoTimestamp, err)
}

func scanForLatest(s *segment.Segment, from int64) (segment.TimeEntry, error) {
	best := segment.TimeEntry{Timestamp: batch.NoTimestamp}
	err := eachBatch(s, from, func(b batch.Batch) (bool, error) {
		if b.MaxTimestamp() <= best.Timestamp {
			return true, nil
		}
		return true, b.Each(func(r batch.Record) bool {
			if r.Offset >= from && r.Timestamp > best.Timestamp {
				best = segment.TimeEntry{Timestamp: r.Timestamp, Offset: r.Offset}
			}
			return true
		})
	})
	return best, err
}

func (l *Log) timed(entry segment.TimeEntry, found bool, err error) (TimedOffset, bool, error) {
	if err != nil || !found {
		return TimedOffset{}, false, err
	}
	return TimedOffset{entry.Offset, entry.Timestamp, l.EpochAt(entry.Offset)}, true, nil
}

// eachBatch checks the batches of a loaded segment from the one that reaches the offset from, and
// shows them to look for as long as it wants more.
func eachBatch(s *segment.Segment, from int64, look func(batch.Batch) (more bool, err error)) error {
	position, err := s.Find(from)
	if err != nil {
		return err
	}
	c := s.Scan(position, segment.Checked)
	defer c.Close()
	for c.Next() {
		b, err := c.Batch()
		if err != nil {
			return err
		}
		if more, err := look(b); !more || err != nil {
			return err
		}
	}
	return c.Err()
}

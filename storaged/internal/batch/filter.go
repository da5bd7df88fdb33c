package batch

import "math"

// Filter says what compaction keeps of a batch.
type Filter struct {
	// Keep is asked once about each record, in order.
	Keep func(Record) bool
	// DeleteHorizon is now plus delete.retention.ms. It is stamped on a batch
	// that has none yet and keeps a tombstone or a spent marker.
	DeleteHorizon int64
	// SpentMarker says that the batch is the marker of a transaction of which
	// no data remains.
	SpentMarker bool
}

// Filter returns the batch without the records that f drops: b itself if
// nothing changes, nil if no record is left, and otherwise a new batch built in
// scratch, which may be nil. That one keeps b's offsets, producer, epoch, flags
// and codec, so that sequences and the log's end stay as they were.
func (b Batch) Filter(scratch []byte, f Filter) (Batch, error) {
	body, space, err := b.unpack()
	if err != nil {
		return nil, err
	}
	defer space.release()
	kept, err := b.selectRecords(body, f.Keep)
	if err != nil || kept.count == 0 {
		return nil, err
	}
	_, hasHorizon := b.DeleteHorizon()
	stamp := !hasHorizon && (kept.tombstone || f.SpentMarker)
	if kept.count == b.Count() && !stamp {
		return b, nil
	}

	header := Batch(append(scratch[:0], b[:HeaderSize]...))
	switch {
	case stamp:
		header.setFlag(flagDeleteHorizon, true)
		header.putInt64(posBaseTimestamp, f.DeleteHorizon)
	case !hasHorizon:
		header.putInt64(posBaseTimestamp, kept.firstTimestamp)
	}
	header.putInt64(posMaxTimestamp, kept.maxTimestamp)
	header.putInt32(posCount, kept.count)
	p := newPacker(header, Compression{Codec: b.Codec()}, math.MaxInt32)
	c := b.cursor(body)
	for i := 0; c.next(); i++ {
		if kept.bits[i/64]&(1<<(i%64)) != 0 {
			p.add(&c.Record)
		}
	}
	return p.finish()
}

// selection is the records of a batch that survive.
type selection struct {
	bits                         []uint64 // by position in the batch
	count                        int32
	tombstone                    bool
	firstTimestamp, maxTimestamp int64
}

func (b Batch) selectRecords(body []byte, keep func(Record) bool) (selection, error) {
	s := selection{maxTimestamp: NoTimestamp}
	c := b.cursor(body)
	for i := 0; c.next(); i++ {
		if i%64 == 0 {
			s.bits = append(s.bits, 0)
		}
		if !keep(c.Record) {
			continue
		}
		if s.count == 0 {
			s.firstTimestamp = c.Timestamp
		}
		s.bits[i/64] |= 1 << (i % 64)
		s.count++
		s.tombstone = s.tombstone || c.Value == nil
		s.maxTimestamp = max(s.maxTimestamp, c.Timestamp)
	}
	return s, c.err
}

// Emptied returns b's header with no records, built in scratch, which may be
// nil. Compaction leaves it where a producer's last sequence or the log's end
// offset would otherwise be lost.
func (b Batch) Emptied(scratch []byte) Batch {
	empty := Batch(append(scratch[:0], b[:HeaderSize]...))
	empty.setCodec(None)
	empty.setFlag(flagDeleteHorizon, false)
	empty.putInt64(posBaseTimestamp, NoTimestamp)
	empty.putInt32(posCount, 0)
	return empty.seal()
}

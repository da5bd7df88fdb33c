package server

import (
	"slices"

	"github.com/cordwood-io/cordwood/storaged/internal/partlog"
	"github.com/cordwood-io/cordwood/storaged/internal/server/wire"
)

// copyBelow is the size under which copying batches into the answer is cheaper
// than the write and the sendfile that would surround them.
const copyBelow = 16 << 10

func (s *session) sendFetchAnswer(f *fetch, c *call) error {
	s.encodeFetchFrame(f, &c.header)
	sent := 0
	for i := range f.partitions {
		p := &f.partitions[i]
		if p.result.Slice.Len() == 0 {
			continue
		}
		c.out.Set(append(c.out.Bytes(), f.frame[sent:p.at]...))
		sent = p.at
		if err := sendBatches(c.out, &p.result.Slice); err != nil {
			return err
		}
		s.Metrics.Topic(p.topic).Fetched(int64(p.result.Slice.Len()))
	}
	c.out.Set(append(c.out.Bytes(), f.frame[sent:]...))
	return c.out.Flush()
}

func sendBatches(out *wire.Output, batches *partlog.Slice) error {
	size := batches.Len()
	if size >= copyBelow {
		return out.Send(batches, size)
	}
	gathered := slices.Grow(out.Bytes(), size)
	end := len(gathered) + size
	if err := batches.ReadInto(gathered[len(gathered):end]); err != nil {
		return err
	}
	if out.Set(gathered[:end]); out.Full() {
		return out.Flush()
	}
	return nil
}

func (s *session) encodeFetchFrame(f *fetch, h *header) {
	const firstSession = 7
	w, start := h.beginAnswer(f.frame)
	w.int32(0) // throttle time
	if h.version >= firstSession {
		w.int16(0) // error code
		w.int32(0) // session id
	}
	w.length(len(f.request.Topics))
	partitions, batchBytes := f.partitions, 0
	for _, topic := range f.request.Topics {
		w.string(topic.Topic)
		w.length(len(topic.Partitions))
		for i := range topic.Partitions {
			s.encodeFetchPartition(&w, &partitions[i], h.version, f.request.IsolationLevel == readCommitted)
			batchBytes += partitions[i].result.Slice.Len()
		}
		w.noTags()
		partitions = partitions[len(topic.Partitions):]
	}
	w.noTags()
	f.frame = w.endAnswer(start, batchBytes)
}

func (s *session) encodeFetchPartition(w *writer, p *fetchPartition, version int16, committed bool) {
	const firstLogStart, firstStorageError, firstPreferredReplica = 5, 6, 11
	w.int32(p.Partition)
	w.int16(s.code(retriableIf(version < firstStorageError, p.err)))
	w.int64(p.result.HighWatermark)
	w.int64(p.result.LastStableOffset)
	if version >= firstLogStart {
		w.int64(p.result.LogStartOffset)
	}
	if committed && p.err == nil {
		w.length(len(p.result.Aborted))
		for _, aborted := range p.result.Aborted {
			w.int64(aborted.ProducerID)
			w.int64(aborted.FirstOffset)
			w.noTags()
		}
	} else {
		w.length(-1)
	}
	if version >= firstPreferredReplica {
		w.int32(-1)
	}
	w.length(p.result.Slice.Len()) // never null: several clients cannot read that
	p.at = len(w.buf)
	if p.diverging == nil {
		w.noTags()
		return
	}
	const tags, divergingEpochTag, divergingEpochBytes = 1, 0, 13
	w.uvarint(tags)
	w.uvarint(divergingEpochTag)
	w.uvarint(divergingEpochBytes)
	w.int32(p.diverging.Epoch)
	w.int64(p.diverging.EndOffset)
	w.noTags()
}

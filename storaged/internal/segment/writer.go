package segment

import "github.com/cordwood-io/cordwood/storaged/internal/batch"

const writerBufferSize = 256 << 10

// Writer fills a segment that has no readers yet, gathering small batches into large writes.
type Writer struct {
	segment *Segment
	buffer  []byte
}

// NewWriter returns a Writer that appends to s.
func NewWriter(s *Segment) *Writer { return &Writer{segment: s} }

// Add copies or writes b.
func (w *Writer) Add(b batch.Batch) error {
	if len(w.buffer)+len(b) > writerBufferSize {
		if err := w.Flush(); err != nil {
			return err
		}
	}
	if len(b) > writerBufferSize {
		return w.segment.Append(b)
	}
	w.buffer = append(w.buffer, b...)
	return nil
}

// Flush writes what Add has gathered.
func (w *Writer) Flush() error {
	if len(w.buffer) > 0 {
		if err := w.segment.Append(w.buffer); err != nil {
			return err
		}
	}
	w.buffer = w.buffer[:0]
	return w.segment.WriteIndexes()
}

package server

import "github.com/twmb/franz-go/pkg/kbin"

// kmsg codes all messages but Produce and Fetch's answer. Those two use the
// types below, so that batches are neither copied nor allocated for.

// reader decodes classic and flexible encodings without copying.
type reader struct {
	kbin.Reader
	flexible bool
}

// length reads the length of an array or of bytes; -1 is null.
func (r *reader) length() int {
	if r.flexible {
		return int(r.Uvarint()) - 1
	}
	return int(r.Int32())
}

func (r *reader) nullableBytes() []byte { return r.nullable(r.length()) }

func (r *reader) nullableString() []byte {
	if r.flexible {
		return r.nullableBytes()
	}
	return r.nullable(int(r.Int16()))
}

func (r *reader) nullable(length int) []byte {
	if length < 0 {
		return nil
	}
	return r.Span(length)
}

func (r *reader) skipTags() {
	if !r.flexible {
		return
	}
	for count := r.Uvarint(); count > 0 && r.Ok(); count-- {
		r.Uvarint()
		r.Span(int(r.Uvarint()))
	}
}

// writer encodes classic and flexible encodings.
type writer struct {
	buf      []byte
	flexible bool
}

func (w *writer) int16(v int16) { w.buf = kbin.AppendInt16(w.buf, v) }
func (w *writer) int32(v int32) { w.buf = kbin.AppendInt32(w.buf, v) }
func (w *writer) int64(v int64) { w.buf = kbin.AppendInt64(w.buf, v) }
func (w *writer) uvarint(v int) { w.buf = kbin.AppendUvarint(w.buf, uint32(v)) }

// length writes the length of an array or of bytes; -1 is null.
func (w *writer) length(n int) {
	if w.flexible {
		w.uvarint(n + 1)
	} else {
		w.int32(int32(n))
	}
}

func (w *writer) string(s string) { w.nullableString(&s) }

func (w *writer) nullableString(s *string) {
	if w.flexible {
		w.buf = kbin.AppendCompactNullableString(w.buf, s)
	} else {
		w.buf = kbin.AppendNullableString(w.buf, s)
	}
}

func (w *writer) noTags() {
	if w.flexible {
		w.uvarint(0)
	}
}

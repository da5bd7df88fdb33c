package vfs

import (
	"io"
	"sync"
	"syscall"
)

// Socket wraps a connection so that File.SendTo allocates nothing. It serves one sender at a time.
type Socket struct {
	io.Writer
	raw  syscall.RawConn // nil if bytes must pass through Write, as under TLS
	step func(socket uintptr) bool

	// The transfer in progress.
	file        int
	offset, end int64
	err         error
}

// NewSocket prepares conn for File.SendTo. Write deadlines set on conn apply.
func NewSocket(conn io.Writer) *Socket {
	s := &Socket{Writer: conn}
	if c, ok := conn.(syscall.Conn); ok {
		if raw, err := c.SyscallConn(); err == nil {
			s.raw = raw
		}
	}
	return s
}

const copyBufferSize = 64 << 10

var copyBuffers = sync.Pool{New: func() any { return new([copyBufferSize]byte) }}

// CopyRange is File.SendTo through a pooled buffer.
func CopyRange(w io.Writer, r io.ReaderAt, offset, length int64) (int64, error) {
	buf := copyBuffers.Get().(*[copyBufferSize]byte)
	defer copyBuffers.Put(buf)
	var sent int64
	for sent < length {
		chunk := buf[:min(length-sent, copyBufferSize)]
		if err := ReadFull(r, chunk, offset+sent); err != nil {
			return sent, err
		}
		n, err := w.Write(chunk)
		sent += int64(n)
		if err != nil {
			return sent, err
		}
	}
	return sent, nil
}

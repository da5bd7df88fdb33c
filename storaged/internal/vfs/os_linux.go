package vfs

import (
	"errors"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// lockFile takes an open file description lock. It conflicts with Java's process-wide locks, and
// also with a second lock from this process.
func lockFile(f *os.File) error {
	return unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
}

// widenReadAhead doubles how far the kernel reads ahead of a sequential reader. A fetch looks at its
// last batch before it sends the first, and outside that window the look would wait for the disk.
func widenReadAhead(f *os.File) {
	_ = unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_SEQUENTIAL) // It is only advice.
}

func (f osFile) Sync() error {
	for {
		if err := unix.Fdatasync(int(f.Fd())); !errors.Is(err, unix.EINTR) {
			return f.wrap("fdatasync", err)
		}
	}
}

// StartWriteback passes no WAIT flag, so it cannot consume an error that Sync must see.
func (f osFile) StartWriteback(offset, length int64) error {
	err := unix.SyncFileRange(int(f.Fd()), offset, length, unix.SYNC_FILE_RANGE_WRITE)
	if errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EPERM) || errors.Is(err, unix.EINTR) {
		return nil // Some sandboxes lack the call, and it is only advice.
	}
	return f.wrap("sync_file_range", err)
}

func (f osFile) wrap(op string, err error) error {
	if err == nil {
		return nil
	}
	return &os.PathError{Op: op, Path: f.Name(), Err: err}
}

func (f osFile) SendTo(w io.Writer, offset, length int64) (int64, error) {
	s, ok := w.(*Socket)
	if !ok {
		if _, ok := w.(syscall.Conn); !ok {
			return CopyRange(w, f, offset, length)
		}
		s = NewSocket(w)
	}
	if s.raw == nil {
		return CopyRange(s.Writer, f, offset, length)
	}
	if s.step == nil {
		s.step = s.sendfile
	}
	s.file, s.offset, s.end, s.err = int(f.Fd()), offset, offset+length, nil
	err := s.raw.Write(s.step)
	sent := s.offset - offset
	switch {
	case err != nil:
		return sent, err
	case errors.Is(s.err, unix.EINVAL), errors.Is(s.err, unix.ENOSYS), errors.Is(s.err, unix.EOPNOTSUPP):
		n, err := CopyRange(s.Writer, f, offset+sent, length-sent)
		return sent + n, err
	}
	return sent, f.wrap("sendfile", s.err)
}

// sendfile returns false to be called again once the socket has room.
func (s *Socket) sendfile(socket uintptr) bool {
	for s.offset < s.end {
		n, err := unix.Sendfile(int(socket), s.file, &s.offset, int(min(s.end-s.offset, 1<<30)))
		switch {
		case errors.Is(err, unix.EINTR):
		case errors.Is(err, unix.EAGAIN):
			return false
		case err != nil:
			s.err = err
			return true
		case n == 0:
			s.err = io.ErrUnexpectedEOF
			return true
		}
	}
	return true
}

package crashfs

import (
	"io"
	"os"
	"slices"
	"syscall"

	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
)

// file implements vfs.File. Its FS's lock guards it.
type file struct {
	fs                          *FS
	inode                       *inode
	path                        string
	writable, holdsLock, closed bool
}

func (f *file) run(op Op, bytes int, do func() error, failed func()) error {
	usable := func() error {
		switch {
		case f.closed:
			return os.ErrClosed
		case !f.writable && (op == OpWrite || op == OpTruncate):
			return syscall.EBADF
		}
		return nil
	}
	return f.fs.run(Call{Op: op, Path: f.path, Bytes: bytes}, func() error {
		if err := usable(); err != nil {
			return err
		}
		return do()
	}, func() {
		if failed != nil && usable() == nil {
			failed()
		}
	})
}

func (f *FS) change(n *inode, w write) {
	before := len(n.data)
	n.data, n.writes, n.modTime = w.apply(n.data), append(n.writes, w), f.now()
	f.used += int64(len(n.data) - before)
}

func (f *file) ReadAt(p []byte, offset int64) (n int, err error) {
	err = f.run(OpRead, len(p), func() error {
		if offset < 0 {
			return syscall.EINVAL
		}
		n = copy(p, f.inode.data[min(offset, int64(len(f.inode.data))):])
		return nil
	}, nil)
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

func (f *file) WriteAt(p []byte, offset int64) (n int, err error) {
	writeWhatFits := func(p []byte) {
		n = int(min(int64(len(p)), max(int64(len(f.inode.data))+f.fs.room()-offset, 0)))
		if n > 0 {
			f.fs.change(f.inode, write{offset: offset, data: slices.Clone(p[:n])})
		}
	}
	err = f.run(OpWrite, len(p), func() error {
		if writeWhatFits(p); n < len(p) {
			return syscall.ENOSPC
		}
		return nil
	}, func() { writeWhatFits(p[:f.fs.random.IntN(max(len(p), 1))]) })
	return n, err
}

// Truncate never lacks room, because a real file grows by a hole.
func (f *file) Truncate(size int64) error {
	return f.run(OpTruncate, 0, func() error {
		if size < 0 {
			return syscall.EINVAL
		}
		f.fs.change(f.inode, write{offset: size})
		return nil
	}, nil)
}

func (f *file) Size() (size int64, err error) {
	err = f.run(OpStat, 0, func() error { size = int64(len(f.inode.data)); return nil }, nil)
	return size, err
}

func (f *file) Sync() error {
	return f.run(OpSync, 0, func() error { f.inode.sync(); return nil }, func() {
		f.inode.writes = slices.DeleteFunc(f.inode.writes, func(w write) bool { return w.data != nil })
	})
}

func (f *file) StartWriteback(int64, int64) error { return nil }

func (f *file) SendTo(w io.Writer, offset, length int64) (int64, error) {
	return vfs.CopyRange(w, f, offset, length)
}

func (f *file) Close() error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if f.closed {
		return &os.PathError{Op: "close", Path: f.path, Err: os.ErrClosed}
	}
	f.closed = true
	f.inode.locked = f.inode.locked && !f.holdsLock
	f.inode.handles--
	f.fs.handles--
	f.fs.reclaim(f.inode)
	return nil
}

// Package vfs is the seam between the daemon and its disks. All file access goes through FS, so that
// tests can put a file system there that fails, fills up or loses power.
package vfs

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// FS is a POSIX file system. A file's bytes are durable once File.Sync returns, and its name (after
// creation, renaming or removal) once SyncDir of its directory returns. An open File survives Rename
// and Remove. Errors match fs.ErrNotExist, fs.ErrExist and syscall.Errno values under errors.Is.
type FS interface {
	// OpenFile takes os.O_RDONLY or os.O_RDWR, with any of os.O_CREATE, os.O_EXCL and os.O_TRUNC.
	OpenFile(path string, flag int) (File, error)
	MkdirAll(path string) error
	// ReadDir lists a directory in order of name.
	ReadDir(path string) ([]Entry, error)
	Stat(path string) (Info, error)
	SetModTime(path string, t time.Time) error
	Rename(from, to string) error
	Remove(path string) error
	RemoveAll(path string) error
	SyncDir(path string) error
	// Lock creates path if need be and locks it against Kafka and other daemons, or returns ErrLocked.
	Lock(path string) (io.Closer, error)
	// Usage describes the volume that holds path.
	Usage(path string) (Usage, error)
}

// File is an open file. It has no cursor and is safe for concurrent use.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() (int64, error)
	Truncate(size int64) error
	// Sync makes the content and the size durable. After a failure, unsynced bytes may be lost even if
	// a later Sync succeeds.
	Sync() error
	// StartWriteback asks the kernel to begin writing a range to disk. It promises no durability.
	StartWriteback(offset, length int64) error
	// SendTo writes a range to w, by sendfile when w is a socket. It returns io.ErrUnexpectedEOF if the
	// file ends inside the range.
	SendTo(w io.Writer, offset, length int64) (int64, error)
}

// Entry is one name in a directory. IsDir follows symbolic links.
type Entry struct {
	Name  string
	IsDir bool
}

// Info describes a file or directory.
type Info struct {
	Size    int64
	ModTime time.Time
	IsDir   bool
}

// Usage is the size of a volume and the room left on it for an unprivileged process.
type Usage struct {
	TotalBytes  int64
	UsableBytes int64
}

// ErrLocked means that another process holds the lock.
var ErrLocked = errors.New("locked by another process")

// IsFull reports whether err means that the volume or the quota has no room.
func IsFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// IsPassing reports whether err is a lack of room, descriptors or memory, which says nothing against the disk.
func IsPassing(err error) bool {
	return IsFull(err) || errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) || errors.Is(err, syscall.ENOMEM)
}

// ReadFile returns the whole content of a small file.
func ReadFile(fsys FS, path string) (data []byte, err error) {
	f, err := fsys.OpenFile(path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	size, err := f.Size()
	if err != nil {
		return nil, err
	}
	data = make([]byte, size)
	return data, ReadFull(f, data, 0)
}

// ReadFull fills p from offset, or returns io.ErrUnexpectedEOF if the file ends first.
func ReadFull(r io.ReaderAt, p []byte, offset int64) error {
	n, err := r.ReadAt(p, offset)
	switch {
	case n == len(p):
		return nil
	case err == nil || errors.Is(err, io.EOF):
		return io.ErrUnexpectedEOF
	}
	return err
}

// WriteFile creates or overwrites path in place and syncs its content, but not its name.
func WriteFile(fsys FS, path string, data []byte) error {
	f, err := fsys.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	if _, err = f.WriteAt(data, 0); err == nil {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}

// TempSuffix ends the name under which ReplaceFile prepares a file, as in Kafka.
const TempSuffix = ".tmp"

// ReplaceFile durably gives path the content data. A crash leaves the old content or the new.
func ReplaceFile(fsys FS, path string, data []byte) error {
	if err := WriteFile(fsys, path+TempSuffix, data); err != nil {
		return errors.Join(err, RemoveIfExists(fsys, path+TempSuffix))
	}
	if err := fsys.Rename(path+TempSuffix, path); err != nil {
		return err
	}
	return fsys.SyncDir(filepath.Dir(path))
}

// RemoveIfExists is Remove for a file that may already be gone.
func RemoveIfExists(fsys FS, path string) error {
	if err := fsys.Remove(path); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

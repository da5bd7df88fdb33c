package crashfs

import (
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
)

func components(path string) []string {
	return strings.FieldsFunc(filepath.Clean("/"+path), func(r rune) bool { return r == '/' })
}

func (f *FS) walk(names []string) (*inode, error) {
	n := f.root
	for _, name := range names {
		if !n.isDir() {
			return nil, syscall.ENOTDIR
		}
		if n = n.entries[name]; n == nil {
			return nil, syscall.ENOENT
		}
	}
	return n, nil
}

// parent returns the directory that holds path, or would, and the name in it.
func (f *FS) parent(path string) (*inode, string, error) {
	const maxName = 255
	names := components(path)
	if len(names) == 0 {
		return nil, "", syscall.EISDIR
	}
	dir, err := f.walk(names[:len(names)-1])
	name := names[len(names)-1]
	switch {
	case err != nil:
		return nil, "", err
	case !dir.isDir():
		return nil, "", syscall.ENOTDIR
	case len(name) > maxName:
		return nil, "", syscall.ENAMETOOLONG
	}
	return dir, name, nil
}

// at runs a call on the inode at path.
func (f *FS) at(op Op, path string, do func(*inode) error) error {
	return f.run(Call{Op: op, Path: path}, func() error {
		n, err := f.walk(components(path))
		if err != nil {
			return err
		}
		return do(n)
	}, nil)
}

func (f *FS) create(dir *inode, name string, n *inode) error {
	if f.room() == 0 {
		return syscall.ENOSPC
	}
	n.modTime = f.now()
	dir.relink(relink{add: name, target: n})
	return nil
}

func (f *FS) open(path string, flag int) (*file, error) {
	dir, name, err := f.parent(path)
	if err != nil {
		return nil, err
	}
	n := dir.entries[name]
	switch {
	case n == nil && flag&os.O_CREATE == 0:
		return nil, syscall.ENOENT
	case n == nil:
		n = &inode{}
		if err := f.create(dir, name, n); err != nil {
			return nil, err
		}
	case flag&os.O_EXCL != 0:
		return nil, syscall.EEXIST
	case n.isDir():
		return nil, syscall.EISDIR
	case flag&os.O_TRUNC != 0:
		f.change(n, write{})
	}
	n.handles++
	f.handles++
	return &file{fs: f, inode: n, path: path, writable: flag&(os.O_RDWR|os.O_WRONLY) != 0}, nil
}

// OpenFile implements vfs.FS.
func (f *FS) OpenFile(path string, flag int) (vfs.File, error) {
	call := Call{Op: OpOpen, Path: path}
	if flag&(os.O_CREATE|os.O_TRUNC) != 0 {
		call.Op = OpCreate
	}
	var opened *file
	if err := f.run(call, func() (err error) { opened, err = f.open(path, flag); return err }, nil); err != nil {
		return nil, err
	}
	return opened, nil
}

// Lock implements vfs.FS.
func (f *FS) Lock(path string) (io.Closer, error) {
	var opened *file
	err := f.run(Call{Op: OpLock, Path: path}, func() (err error) {
		if n, err := f.walk(components(path)); err == nil && n.locked {
			return vfs.ErrLocked
		}
		if opened, err = f.open(path, os.O_RDWR|os.O_CREATE); err == nil {
			opened.inode.locked, opened.holdsLock = true, true
		}
		return err
	}, nil)
	if err != nil {
		return nil, err
	}
	return opened, nil
}

// MkdirAll implements vfs.FS.
func (f *FS) MkdirAll(path string) error {
	return f.run(Call{Op: OpMkdir, Path: path}, func() error {
		dir := f.root
		for _, name := range components(path) {
			if dir.entries[name] == nil {
				if err := f.create(dir, name, newDir()); err != nil {
					return err
				}
			}
			if dir = dir.entries[name]; !dir.isDir() {
				return syscall.ENOTDIR
			}
		}
		return nil
	}, nil)
}

// ReadDir implements vfs.FS.
func (f *FS) ReadDir(path string) (entries []vfs.Entry, err error) {
	err = f.at(OpReadDir, path, func(dir *inode) error {
		if !dir.isDir() {
			return syscall.ENOTDIR
		}
		for _, name := range slices.Sorted(maps.Keys(dir.entries)) {
			entries = append(entries, vfs.Entry{Name: name, IsDir: dir.entries[name].isDir()})
		}
		return nil
	})
	return entries, err
}

// Stat implements vfs.FS.
func (f *FS) Stat(path string) (info vfs.Info, err error) {
	err = f.at(OpStat, path, func(n *inode) error {
		info = vfs.Info{Size: int64(len(n.data)), ModTime: n.modTime, IsDir: n.isDir()}
		return nil
	})
	return info, err
}

// SetModTime implements vfs.FS.
func (f *FS) SetModTime(path string, t time.Time) error {
	return f.at(OpSetTime, path, func(n *inode) error { n.modTime = t; return nil })
}

// SyncDir implements vfs.FS.
func (f *FS) SyncDir(path string) error {
	return f.at(OpSyncDir, path, func(n *inode) error { n.sync(); return nil })
}

// Usage implements vfs.FS.
func (f *FS) Usage(path string) (usage vfs.Usage, err error) {
	err = f.at(OpUsage, path, func(*inode) error {
		usage = vfs.Usage{TotalBytes: f.capacity, UsableBytes: f.room()}
		return nil
	})
	return usage, err
}

// Rename implements vfs.FS. Within one directory it is atomic, across a power cut too.
func (f *FS) Rename(from, to string) error {
	return f.run(Call{Op: OpRename, Path: from}, func() error {
		fromDir, fromName, err := f.parent(from)
		if err != nil {
			return err
		}
		toDir, toName, err := f.parent(to)
		if err != nil {
			return err
		}
		moved, replaced := fromDir.entries[fromName], toDir.entries[toName]
		switch {
		case moved == nil:
			return syscall.ENOENT
		case moved == replaced:
			return nil
		case replaced != nil && (replaced.isDir() || moved.isDir()):
			return syscall.EEXIST
		case replaced != nil:
			f.unlink(replaced)
		}
		if fromDir != toDir {
			fromDir.relink(relink{remove: fromName})
			fromName = ""
		}
		toDir.relink(relink{remove: fromName, add: toName, target: moved})
		return nil
	}, nil)
}

// Remove implements vfs.FS.
func (f *FS) Remove(path string) error {
	return f.run(Call{Op: OpRemove, Path: path}, func() error {
		dir, name, err := f.parent(path)
		if err != nil {
			return err
		}
		n := dir.entries[name]
		switch {
		case n == nil:
			return syscall.ENOENT
		case len(n.entries) > 0:
			return syscall.ENOTEMPTY
		}
		f.unlink(n)
		dir.relink(relink{remove: name})
		return nil
	}, nil)
}

// RemoveAll implements vfs.FS with one call for each name, so that a crash can interrupt it.
func (f *FS) RemoveAll(path string) error {
	entries, err := f.ReadDir(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err != nil && !errors.Is(err, syscall.ENOTDIR) {
		return err
	}
	for _, entry := range entries {
		if err := f.RemoveAll(filepath.Join(path, entry.Name)); err != nil {
			return err
		}
	}
	return f.Remove(path)
}

func (f *FS) unlink(n *inode) {
	n.unlinked = true
	f.reclaim(n)
}

// reclaim frees a file's space once it has neither a name nor a handle.
func (f *FS) reclaim(n *inode) {
	if n.unlinked && n.handles == 0 {
		f.used -= int64(len(n.data))
	}
}

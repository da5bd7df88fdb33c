package vfs

import (
	"errors"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// Cache is an FS on which any number of files can be open while few descriptors are. It closes the
// least recently used descriptors and reopens them on demand.
//
// The kernel may forget a writeback error once no descriptor is open, so a file with unsynced writes
// is the last to lose its descriptor and is synced first. If that fails, so does every later write
// or Sync of the file.
//
// A call never waits for a descriptor, since a slow socket could hold it. The limit is therefore
// exceeded while more calls than that are in progress. Close the files in a directory before
// renaming or removing the directory.
type Cache struct {
	FS
	limit int

	mu           sync.Mutex
	descriptors  int
	clean, dirty queue // files with a descriptor and a name
	byPath       map[string][]*cachedFile
}

// NewCache keeps at most limit descriptors of fsys open.
func NewCache(fsys FS, limit int) *Cache {
	return &Cache{FS: fsys, limit: max(limit, 1), byPath: map[string][]*cachedFile{}}
}

// DefaultCacheLimit is half of this process's limit on open files. The rest is for sockets.
func DefaultCacheLimit() int {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return 128
	}
	return int(min(limit.Cur/2, 1<<16))
}

// OpenFile implements FS.
func (c *Cache) OpenFile(path string, flag int) (File, error) {
	c.makeRoom()
	file, err := c.FS.OpenFile(path, flag)
	if err != nil {
		return nil, err
	}
	f := &cachedFile{cache: c, path: path, flag: flag &^ (os.O_CREATE | os.O_EXCL | os.O_TRUNC)}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.byPath[path] = append(c.byPath[path], f)
	f.attach(file)
	return f, nil
}

// Rename implements FS.
func (c *Cache) Rename(from, to string) error {
	return c.unlink(from, to, func() error { return c.FS.Rename(from, to) })
}

// Remove implements FS.
func (c *Cache) Remove(path string) error {
	return c.unlink("", path, func() error { return c.FS.Remove(path) })
}

// unlink runs change, which takes the name to away from its file and gives it to the file named
// from, if any. Both hold their descriptors meanwhile, and the nameless one does until it is closed.
func (c *Cache) unlink(from, to string, change func() error) error {
	c.mu.Lock()
	affected := slices.Concat(c.byPath[from], c.byPath[to])
	c.mu.Unlock()
	for _, f := range affected {
		if _, err := f.acquire(false); err == nil {
			defer f.release()
		} else if !errors.Is(err, os.ErrClosed) && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	if err := change(); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range c.byPath[to] {
		f.nameless = true
		f.requeue()
	}
	delete(c.byPath, to)
	for _, f := range c.byPath[from] {
		f.path = to
		c.byPath[to] = append(c.byPath[to], f)
	}
	delete(c.byPath, from)
	return nil
}

// makeRoom closes descriptors until one more fits, or all that remain are in use.
func (c *Cache) makeRoom() {
	for {
		c.mu.Lock()
		var victim *cachedFile
		if c.descriptors >= c.limit {
			if victim = claimIdle(&c.clean); victim == nil {
				victim = claimIdle(&c.dirty)
			}
		}
		if victim == nil {
			c.mu.Unlock()
			return
		}
		file, dirty := victim.detach(), victim.dirty
		victim.dirty = false
		c.mu.Unlock()

		var err error
		if dirty {
			err = file.Sync()
		}
		if err = errors.Join(err, file.Close()); err != nil && victim.flag != os.O_RDONLY {
			victim.lose(err)
		}
		victim.transition.Unlock()
	}
}

// claimIdle returns the least recently used file that no call is using, with its transition lock held.
func claimIdle(q *queue) *cachedFile {
	for f := q.oldest; f != nil; f = f.newer {
		if f.users == 0 && f.transition.TryLock() {
			return f
		}
	}
	return nil
}

// queue orders files by last use. The links are in the files, so moving one allocates nothing.
type queue struct{ oldest, newest *cachedFile }

func (q *queue) push(f *cachedFile) {
	f.queue, f.older = q, q.newest
	if q.newest == nil {
		q.oldest = f
	} else {
		q.newest.newer = f
	}
	q.newest = f
}

func (q *queue) remove(f *cachedFile) {
	if f.older == nil {
		q.oldest = f.newer
	} else {
		f.older.newer = f.newer
	}
	if f.newer == nil {
		q.newest = f.older
	} else {
		f.newer.older = f.older
	}
	f.queue, f.older, f.newer = nil, nil, nil
}

package vfs

import (
	"io"
	"os"
	"slices"
	"sync"
)

// cachedFile is a File of a Cache, with or without a descriptor.
type cachedFile struct {
	cache *Cache
	flag  int
	// transition is held while the descriptor is opened or closed. Take it before cache.mu.
	transition sync.Mutex

	// The rest is guarded by cache.mu.
	path         string
	file         File // nil without a descriptor
	users        int  // calls in progress
	dirty        bool
	nameless     bool
	closed       bool
	lost         error // why writes may not have reached the disk
	queue        *queue
	older, newer *cachedFile
}

func (f *cachedFile) attach(file File) {
	f.file = file
	f.cache.descriptors++
	f.requeue()
}

func (f *cachedFile) detach() File {
	file := f.file
	f.file = nil
	f.cache.descriptors--
	f.requeue()
	return file
}

// requeue marks the file as just used.
func (f *cachedFile) requeue() {
	if f.queue != nil {
		f.queue.remove(f)
	}
	switch {
	case f.file == nil || f.nameless:
	case f.dirty:
		f.cache.dirty.push(f)
	default:
		f.cache.clean.push(f)
	}
}

func (f *cachedFile) lose(err error) {
	f.cache.mu.Lock()
	defer f.cache.mu.Unlock()
	f.lost = err
}

// acquire returns a descriptor that stays open until release.
func (f *cachedFile) acquire(forWriting bool) (File, error) {
	if file, err := f.use(forWriting, nil); file != nil || err != nil {
		return file, err
	}
	f.transition.Lock()
	defer f.transition.Unlock()
	if file, err := f.use(forWriting, nil); file != nil || err != nil {
		return file, err
	}
	f.cache.makeRoom()
	// The path cannot change here: a rename acquires the file first.
	file, err := f.cache.FS.OpenFile(f.path, f.flag)
	if err != nil {
		return nil, err
	}
	return f.use(forWriting, file)
}

// use counts one more user of the descriptor, if there is one or reopened supplies it.
func (f *cachedFile) use(forWriting bool, reopened File) (File, error) {
	f.cache.mu.Lock()
	defer f.cache.mu.Unlock()
	if reopened != nil {
		f.attach(reopened)
	}
	switch {
	case f.closed:
		return nil, &os.PathError{Op: "use", Path: f.path, Err: os.ErrClosed}
	case f.file == nil && f.nameless:
		return nil, &os.PathError{Op: "reopen", Path: f.path, Err: os.ErrNotExist}
	case forWriting && f.lost != nil:
		return nil, f.lost
	case f.file != nil:
		f.users++
	}
	return f.file, nil
}

func (f *cachedFile) release() { f.releaseAfter(false) }

// releaseAfter marks the file dirty after a write and not before, so that a concurrent Sync cannot clear the mark.
func (f *cachedFile) releaseAfter(wrote bool) {
	f.cache.mu.Lock()
	f.users--
	f.dirty = f.dirty || wrote
	f.requeue()
	var orphan File
	if f.closed && f.users == 0 {
		orphan = f.detach()
	}
	f.cache.mu.Unlock()
	if orphan != nil {
		_ = orphan.Close() // Its owner has gone, and learnt from Sync what is durable.
	}
}

func (f *cachedFile) Close() error {
	c := f.cache
	f.transition.Lock()
	defer f.transition.Unlock()
	c.mu.Lock()
	f.closed = true
	c.byPath[f.path] = slices.DeleteFunc(c.byPath[f.path], func(other *cachedFile) bool { return other == f })
	if len(c.byPath[f.path]) == 0 {
		delete(c.byPath, f.path)
	}
	if f.file == nil || f.users > 0 {
		c.mu.Unlock()
		return nil
	}
	file := f.detach()
	c.mu.Unlock()
	return file.Close()
}

func (f *cachedFile) Sync() error {
	file, err := f.acquire(true)
	if err != nil {
		return err
	}
	defer f.release()
	f.cache.mu.Lock()
	f.dirty = false
	f.cache.mu.Unlock()
	if err = file.Sync(); err != nil {
		f.lose(err)
	}
	return err
}

func (f *cachedFile) ReadAt(p []byte, offset int64) (int, error) {
	file, err := f.acquire(false)
	if err != nil {
		return 0, err
	}
	defer f.release()
	return file.ReadAt(p, offset)
}

func (f *cachedFile) WriteAt(p []byte, offset int64) (int, error) {
	file, err := f.acquire(true)
	if err != nil {
		return 0, err
	}
	defer f.releaseAfter(true)
	return file.WriteAt(p, offset)
}

func (f *cachedFile) Truncate(size int64) error {
	file, err := f.acquire(true)
	if err != nil {
		return err
	}
	defer f.releaseAfter(true)
	return file.Truncate(size)
}

func (f *cachedFile) Size() (int64, error) {
	file, err := f.acquire(false)
	if err != nil {
		return 0, err
	}
	defer f.release()
	return file.Size()
}

func (f *cachedFile) StartWriteback(offset, length int64) error {
	file, err := f.acquire(false)
	if err != nil {
		return err
	}
	defer f.release()
	return file.StartWriteback(offset, length)
}

func (f *cachedFile) SendTo(w io.Writer, offset, length int64) (int64, error) {
	file, err := f.acquire(false)
	if err != nil {
		return 0, err
	}
	defer f.release()
	return file.SendTo(w, offset, length)
}

package segment

import (
	"sync"
	"sync/atomic"

	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
)

// dirtyFile is a file that knows whether it needs an fsync.
type dirtyFile struct {
	file    vfs.File
	dirty   atomic.Bool
	syncing sync.Mutex // keeps a caller from taking an fsync in progress for a finished one
	syncErr error
}

func (f *dirtyFile) writeAt(p []byte, position int64) error {
	defer f.dirty.Store(true)
	_, err := f.file.WriteAt(p, position)
	return err
}

func (f *dirtyFile) truncate(size int64) error {
	defer f.dirty.Store(true)
	return f.file.Truncate(size)
}

// sync fails for ever once it has failed: a retry could succeed without the lost pages.
func (f *dirtyFile) sync() error {
	f.syncing.Lock()
	defer f.syncing.Unlock()
	if f.syncErr == nil && f.dirty.Swap(false) {
		f.syncErr = f.file.Sync()
	}
	return f.syncErr
}

func (f *dirtyFile) close() error {
	if f.file == nil {
		return nil
	}
	return f.file.Close()
}

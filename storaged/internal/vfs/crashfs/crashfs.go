// Package crashfs is an in-memory vfs.FS for tests. It promises only what POSIX does: at a power
// cut, any part of the unsynced writes and directory changes may be lost, in no particular order. It
// can also fail any call and run out of space. All its choices follow from a seed.
//
// To crash a workload at each call in turn:
//
//	for n := 1; ; n++ {
//		fsys := crashfs.New(seed)
//		fsys.CrashAt(n)
//		workload(fsys)
//		if !fsys.Crashed() {
//			break
//		}
//		check(fsys.PowerCycle(crashfs.LoseSome))
//	}
package crashfs

import (
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
)

// ErrCrashed is what every call returns once the machine is down.
var ErrCrashed = fmt.Errorf("the machine has crashed: %w", syscall.EIO)

// Op is a kind of call.
type Op string

// The calls that are counted and can be made to fail.
const (
	OpOpen     Op = "open"
	OpCreate   Op = "create" // an open with O_CREATE or O_TRUNC
	OpRead     Op = "read"
	OpWrite    Op = "write"
	OpTruncate Op = "truncate"
	OpSync     Op = "sync"
	OpMkdir    Op = "mkdir"
	OpReadDir  Op = "readdir"
	OpStat     Op = "stat"
	OpSetTime  Op = "settime"
	OpRename   Op = "rename"
	OpRemove   Op = "remove"
	OpSyncDir  Op = "syncdir"
	OpLock     Op = "lock"
	OpUsage    Op = "usage"
)

// Mutates reports whether the call can change what is on the disk.
func (op Op) Mutates() bool {
	return op != OpOpen && op != OpRead && op != OpReadDir && op != OpStat && op != OpUsage
}

// Call describes one call to the function given to Inject.
type Call struct {
	Op Op
	// Path is the name under which the file was opened; for a rename, the old name.
	Path string
	// Bytes is the length of a read or write.
	Bytes int
}

// defaultCapacity is the size of a new file system.
const defaultCapacity = 1 << 40

// FS implements vfs.FS. It is safe for concurrent use.
type FS struct {
	mu       sync.Mutex
	random   *rand.Rand
	root     *inode
	now      func() time.Time
	capacity int64
	used     int64
	handles  int
	calls    int
	crashed  bool
	crashAt  int
	failAt   int
	failWith error
	inject   func(Call) error
}

var _ vfs.FS = (*FS)(nil)

// New returns an empty file system.
func New(seed uint64) *FS {
	return &FS{random: rand.New(rand.NewPCG(seed, 0)), root: newDir(), now: time.Now, capacity: defaultCapacity}
}

func (f *FS) locked(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

// Calls returns the number of calls so far.
func (f *FS) Calls() (n int) {
	f.locked(func() { n = f.calls })
	return n
}

// OpenFiles returns the number of files that are open.
func (f *FS) OpenFiles() (n int) {
	f.locked(func() { n = f.handles })
	return n
}

// Used returns the bytes held by files that have a name or are open.
func (f *FS) Used() (n int64) {
	f.locked(func() { n = f.used })
	return n
}

// Crashed reports whether the machine is down.
func (f *FS) Crashed() (down bool) {
	f.locked(func() { down = f.crashed })
	return down
}

// CrashAt takes the machine down at the nth call from now, counting from 1.
func (f *FS) CrashAt(n int) { f.locked(func() { f.crashAt = f.calls + n }) }

// FailAt makes the nth call from now, and only that one, fail with err.
func (f *FS) FailAt(n int, err error) { f.locked(func() { f.failAt, f.failWith = f.calls+n, err }) }

// Inject shows each call to decide before it runs; a non-nil result fails the call. decide may block,
// and may be called concurrently. Nil removes it.
//
// However it is made to fail, a write may have written a prefix, and a Sync leaves the unsynced
// writes readable but never to become durable, as Linux does.
func (f *FS) Inject(decide func(Call) error) { f.locked(func() { f.inject = decide }) }

// SetCapacity sets the size of the volume. A write that needs more writes what fits and fails with
// ENOSPC, as does creating anything on a volume with no room at all.
func (f *FS) SetCapacity(bytes int64) { f.locked(func() { f.capacity = bytes }) }

// SetClock sets the source of modification times.
func (f *FS) SetClock(now func() time.Time) { f.locked(func() { f.now = now }) }

// run counts a call and runs do under the lock. If the call is to fail, it runs failed, which may
// be nil, in its place.
func (f *FS) run(call Call, do func() error, failed func()) error {
	var decide func(Call) error
	f.locked(func() { decide = f.inject })
	var err error
	if decide != nil {
		err = decide(call)
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	f.calls++
	if f.calls == f.failAt {
		err = f.failWith
	}
	f.crashed = f.crashed || f.calls == f.crashAt
	switch {
	case f.crashed:
		err = ErrCrashed
		if f.calls == f.crashAt && call.Op == OpWrite {
			failed()
		}
	case err == nil:
		err = do()
	case failed != nil:
		failed()
	}
	if err != nil {
		return &os.PathError{Op: string(call.Op), Path: call.Path, Err: err}
	}
	return nil
}

func (f *FS) room() int64 { return max(f.capacity-f.used, 0) }

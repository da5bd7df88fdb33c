// Package segment keeps one stretch of a partition's log: a .log file of record batches and its
// sparse .index and .timeindex, byte for byte as Kafka writes them.
//
// The .log is the truth. The indexes are checked against it when a segment is first used, and
// rebuilt if they disagree. A segment has one writer at a time and any number of readers.
package segment

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/cordwood-io/cordwood/storaged/internal/batch"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
)

// MaxSpan is the most by which an offset in a segment can exceed its base.
const MaxSpan = math.MaxInt32

// NoCeiling stands for the base of the next segment when there is none.
const NoCeiling = math.MaxInt64

// ErrRetired means that the segment left its log before it was first used. Look the offset up again.
var ErrRetired = errors.New("the segment has been removed from its log")

// Dir is what the segments of one log share.
type Dir struct {
	FS   vfs.FS
	Path string
	// IndexInterval is index.interval.bytes.
	IndexInterval atomic.Int64
	// Rebuilt, if set, is told of each segment whose indexes were found wrong and made anew.
	Rebuilt func(*Segment)
	// IsLoss, if set, says whether records belong between a segment's end and the next one's base.
	IsLoss func(end, next int64) bool
	// Suspected, if set, is called once Load has found a sign of damage.
	Suspected func()
}

// File returns the path of the file with the given suffix for an offset.
func (d *Dir) File(offset int64, suffix string) string {
	return filepath.Join(d.Path, Name(offset, suffix))
}

// Segment is a .log file with its indexes. It costs little and opens nothing until Load, which must
// precede all methods but Base, Size, Path and those that count references.
type Segment struct {
	dir     *Dir
	base    int64
	ceiling int64 // no batch reaches this offset
	size    atomic.Int64
	refs    atomic.Int32

	loading sync.Mutex
	loaded  atomic.Bool
	retired bool // guarded by loading
	*content
}

// content is the part of a Segment that exists once it is loaded.
type content struct {
	log            dirtyFile
	offsets, times index
	syncedSize     atomic.Int64

	// The writer's own.
	stage          string // of the file names
	sinceEntry     int64  // bytes since the last index entry
	firstTimestamp int64
	padded         bool // the file is longer than size

	mu        sync.Mutex
	next      int64
	latest    TimeEntry // the highest timestamp, and the last offset of the first batch that has it
	landmarks [8]landmark
	landmark  int // the next one to replace
	unchecked span
	checked   span // a part of unchecked that readers have since checked
	suspect   bool
	cutShort  bool
}

// span is a range of positions.
type span struct{ from, to int64 }

// Open describes a segment that exists. ceiling is the next segment's base, or NoCeiling.
func Open(dir *Dir, base, ceiling, size int64) *Segment {
	s := &Segment{dir: dir, base: base, ceiling: ceiling}
	s.size.Store(size)
	s.refs.Store(1)
	return s
}

// Create makes an empty segment, whose files end in stage. Nothing is synced. The .log is given the
// length preallocate until Finish.
func Create(dir *Dir, base int64, stage string, preallocate int64) (*Segment, error) {
	s := Open(dir, base, NoCeiling, 0)
	s.content = newContent(base)
	s.stage = stage
	log, err := dir.FS.OpenFile(s.file(LogSuffix), os.O_RDWR|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return nil, err
	}
	s.log.file = log
	if err = s.createIndexes(); vfs.IsFull(err) {
		err = nil // WriteIndexes tries again.
	}
	if err == nil && preallocate > 0 {
		s.padded, err = true, s.log.truncate(preallocate)
	}
	if err != nil {
		return nil, errors.Join(err, s.closeFiles(), s.Unlink())
	}
	s.loaded.Store(true)
	return s, nil
}

func newContent(base int64) *content {
	c := &content{next: base, firstTimestamp: batch.NoTimestamp, latest: TimeEntry{batch.NoTimestamp, base}}
	c.offsets.layout, c.offsets.last = offsetLayout, noEntry
	c.times.layout, c.times.last = timeLayout, noEntry
	return c
}

func (s *Segment) file(suffix string) string { return s.dir.File(s.base, suffix+s.stage) }

// createIndexes makes the index files that are missing.
func (s *Segment) createIndexes() error {
	return errors.Join(s.createIndex(&s.offsets, IndexSuffix), s.createIndex(&s.times, TimeIndexSuffix))
}

func (s *Segment) createIndex(x *index, suffix string) error {
	if x.file != nil {
		return nil
	}
	f, err := s.dir.FS.OpenFile(s.file(suffix), os.O_RDWR|os.O_CREATE|os.O_TRUNC)
	if err == nil {
		x.file = f
	}
	return err
}

// Restage renames the file with the given suffix from one stage to another.
func (d *Dir) Restage(offset int64, suffix, from, to string) error {
	return d.FS.Rename(d.File(offset, suffix+from), d.File(offset, suffix+to))
}

// Unlink removes the files of a segment that Create made and that never joined a log.
func (s *Segment) Unlink() error {
	var errs []error
	for _, suffix := range []string{IndexSuffix, TimeIndexSuffix, LogSuffix} {
		errs = append(errs, vfs.RemoveIfExists(s.dir.FS, s.file(suffix)))
	}
	return errors.Join(errs...)
}

// Base returns the offset in the segment's name. Its first batch may start above it.
func (s *Segment) Base() int64 { return s.base }

// Size returns the bytes of whole batches in the .log.
func (s *Segment) Size() int64 { return s.size.Load() }

// Path returns the path of the .log.
func (s *Segment) Path() string { return s.dir.File(s.base, LogSuffix) }

// Loaded reports whether Load would return at once.
func (s *Segment) Loaded() bool { return s.loaded.Load() }

// NextOffset returns the offset after the last batch, or the base if there is none.
func (s *Segment) NextOffset() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.next
}

// Latest returns the highest timestamp, or -1, and the last offset of the first batch that has it.
func (s *Segment) Latest() TimeEntry {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.latest
}

// IndexSizes returns the bytes in each index, counting entries not yet written.
func (s *Segment) IndexSizes() (offsets, times int64) {
	return s.offsets.entries() * OffsetEntrySize, s.times.entries() * TimeEntrySize
}

// Acquire keeps the files open until Release. It fails once the last reference has gone.
func (s *Segment) Acquire() bool {
	for {
		n := s.refs.Load()
		if n == 0 || s.refs.CompareAndSwap(n, n+1) {
			return n != 0
		}
	}
}

// Release ends an Acquire.
func (s *Segment) Release() {
	if s.refs.Add(-1) == 0 && s.content != nil {
		_ = s.closeFiles() // Whatever had to be durable has been synced, and its errors seen.
	}
}

// Retire drops the reference that Open or Create gave. Call it before the files are renamed or
// removed: readers that have loaded the segment go on, and others get ErrRetired.
func (s *Segment) Retire() {
	s.loading.Lock()
	first := !s.retired
	s.retired = true
	s.loading.Unlock()
	if first {
		s.Release()
	}
}

func (s *Segment) closeFiles() error {
	return errors.Join(s.log.close(), s.offsets.close(), s.times.close())
}

// CorruptError says where a .log, or the index that led there, stopped making sense.
type CorruptError struct {
	Path     string
	Position int64
	Cause    error
}

func (e *CorruptError) Error() string {
	return fmt.Sprintf("%s at position %d: %v", e.Path, e.Position, e.Cause)
}

// IsCorrupt reports whether err holds a *CorruptError.
func IsCorrupt(err error) bool {
	_, ok := errors.AsType[*CorruptError](err)
	return ok
}

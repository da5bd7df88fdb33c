package segment

import (
	"errors"
	"os"
	"sync"

	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
)

// pageEntries is how many index entries are read or written at a time.
const pageEntries = 256

var pages = sync.Pool{New: func() any { return new([pageEntries * TimeEntrySize]byte) }}

// noEntry is lower in both columns than any real entry.
var noEntry = entry{-1, -1}

// index is a sparse index: a file that is never padded, followed by the newest entries in memory.
// The file is searched with reads and not mapped, so it adds nothing to resident memory.
// One goroutine at a time may change an index, while any number search it.
type index struct {
	layout layout
	dirtyFile
	stale bool // the file may hold more than the written entries

	mu      sync.Mutex
	written int64 // entries in the file
	pending []byte
	last    entry
}

// open leaves the index without a file if there is none; write makes one.
func (x *index) open(fsys vfs.FS, path string) error {
	f, err := fsys.OpenFile(path, os.O_RDWR)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	x.file = f
	return err
}

func (x *index) entries() int64 {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.written + x.unwritten()
}

func (x *index) unwritten() int64 { return int64(len(x.pending)) / x.layout.size() }

func (x *index) add(e entry) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.pending = x.layout.appendTo(x.pending, e)
	x.last = e
}

// write moves the pending entries to the file. If it fails they stay searchable in memory.
func (x *index) write() error {
	if x.stale {
		if err := x.trim(); err != nil {
			return err
		}
		x.stale = false
	}
	if len(x.pending) == 0 {
		return nil
	}
	if err := x.writeAt(x.pending, x.written*x.layout.size()); err != nil {
		return err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.written += x.unwritten()
	x.pending = x.pending[:0]
	return nil
}

// shrink frees the buffer of an index that has nothing pending.
func (x *index) shrink() {
	x.mu.Lock()
	defer x.mu.Unlock()
	if len(x.pending) == 0 {
		x.pending = nil
	}
}

// adopt takes as the whole index the longest prefix of the file that rises in both columns and has
// no offset above maxOffset. intact says that the file holds nothing else.
func (x *index) adopt(maxOffset int64) (intact bool, err error) {
	x.written, x.pending, x.last = 0, nil, noEntry
	if x.file == nil {
		return false, nil
	}
	size, err := x.file.Size()
	if err != nil {
		return false, err
	}
	page := pages.Get().(*[pageEntries * TimeEntrySize]byte)
	defer pages.Put(page)
	for total := size / x.layout.size(); x.written < total; {
		n := min(total-x.written, pageEntries)
		if err := vfs.ReadFull(x.file, page[:n*x.layout.size()], x.written*x.layout.size()); err != nil {
			return false, err
		}
		for i := range n {
			e := x.layout.at(page[:], i)
			padding := x.layout == offsetLayout && e[byValue] == 0
			if padding || e[byOffset] <= x.last[byOffset] || e[byValue] <= x.last[byValue] || e[byOffset] > maxOffset {
				return false, nil
			}
			x.written, x.last = x.written+1, e
		}
	}
	return size%x.layout.size() == 0, nil
}

// trim cuts the file after the adopted entries.
func (x *index) trim() error {
	want := x.written * x.layout.size()
	if size, err := x.file.Size(); err != nil || size == want {
		x.dirty.Store(true) // The last process may not have synced it.
		return err
	}
	return x.truncate(want)
}

// floor returns the last entry whose column is at most target, or noEntry.
func (x *index) floor(by column, target int64) (entry, error) {
	x.mu.Lock()
	written, last := x.written, x.last
	if last[by] <= target {
		x.mu.Unlock()
		return last, nil
	}
	if n := x.layout.floor(x.pending, by, target); n > 0 {
		defer x.mu.Unlock()
		return x.layout.at(x.pending, n-1), nil
	}
	x.mu.Unlock()
	return x.searchFile(by, target, written, last[by])
}

// searchFile is a binary search by pages. Offsets and positions mostly rise evenly, so every other
// step interpolates, which tends to find the page at once.
func (x *index) searchFile(by column, target, entries, highKey int64) (entry, error) {
	page := pages.Get().(*[pageEntries * TimeEntrySize]byte)
	defer pages.Put(page)
	// Entries before low are at most target, and best is the last of them. Those from high on are above it.
	best, low, high := noEntry, int64(0), entries
	for step := 0; low < high; step++ {
		fraction := 0.5
		if step < 2 || step%2 == 1 {
			fraction = (float64(target) - float64(best[by])) / max(float64(highKey)-float64(best[by]), 1)
		}
		n := min(high-low, pageEntries)
		start := low + int64(min(max(fraction, 0), 1)*float64(high-low)) - n/2
		start = min(max(start, low), high-n)
		b := page[:n*x.layout.size()]
		if err := vfs.ReadFull(x.file, b, start*x.layout.size()); err != nil {
			return noEntry, err
		}
		switch found := x.layout.floor(b, by, target); found {
		case 0:
			high, highKey = start, x.layout.at(b, 0)[by]
		case n:
			low, best = start+n, x.layout.at(b, n-1)
		default:
			return x.layout.at(b, found-1), nil
		}
	}
	return best, nil
}

package crashfs

import (
	"maps"
	"time"
)

// inode is a file or a directory: what is visible now, what is durable, and the changes between.
type inode struct {
	modTime time.Time

	data, durableData []byte
	writes            []write
	handles           int
	unlinked, locked  bool

	entries, durableEntries map[string]*inode // nil for a file
	relinks                 []relink
}

// write is an unsynced write or, with nil data, a truncation to offset.
type write struct {
	offset int64
	data   []byte
}

// relink is one atomic change to a directory. Either name may be empty.
type relink struct {
	remove, add string
	target      *inode
}

func newDir() *inode {
	return &inode{entries: map[string]*inode{}, durableEntries: map[string]*inode{}}
}

func (n *inode) isDir() bool { return n.entries != nil }

func (n *inode) relink(change relink) {
	change.apply(n.entries)
	n.relinks = append(n.relinks, change)
}

func (r relink) apply(entries map[string]*inode) {
	delete(entries, r.remove)
	if r.add != "" {
		entries[r.add] = r.target
	}
}

func (w write) apply(data []byte) []byte {
	if w.data == nil {
		return resize(data, w.offset)
	}
	data = resize(data, max(int64(len(data)), w.offset+int64(len(w.data))))
	copy(data[w.offset:], w.data)
	return data
}

func resize(data []byte, size int64) []byte {
	if grow := size - int64(len(data)); grow > 0 {
		return append(data, make([]byte, grow)...)
	}
	return data[:size]
}

func (n *inode) sync() {
	if n.isDir() {
		n.durableEntries, n.relinks = maps.Clone(n.entries), nil
		return
	}
	for _, w := range n.writes {
		n.durableData = w.apply(n.durableData)
	}
	n.durableData, n.writes = resize(n.durableData, int64(len(n.data))), nil
}

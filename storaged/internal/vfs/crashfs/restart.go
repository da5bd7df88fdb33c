package crashfs

import (
	"maps"
	"math/rand/v2"
	"slices"
)

// Loss says how much of what was not synced a power cut takes.
type Loss int

const (
	// LoseAll leaves only what was synced.
	LoseAll Loss = iota
	// LoseSome keeps a random part: each directory change may or may not have happened, and each
	// write may be whole, missing, cut short, or have a hole of zeros.
	LoseSome
)

// PowerCycle takes the machine down, if it is not yet, and returns the disk as the next boot finds
// it. Each call draws anew from the same crash. Only the capacity and the clock carry over.
func (f *FS) PowerCycle(loss Loss) *FS {
	return f.restart(func(old *inode) *inode {
		n := &inode{modTime: old.modTime}
		if old.isDir() {
			n.entries = maps.Clone(old.durableEntries)
			for _, change := range old.relinks {
				if loss == LoseSome && f.random.IntN(2) == 0 {
					change.apply(n.entries)
				}
			}
			n.durableEntries = maps.Clone(n.entries)
			return n
		}
		n.data = slices.Clone(old.durableData)
		if loss == LoseSome {
			n.data = f.replaySome(n.data, old.writes)
		}
		n.durableData = slices.Clone(n.data)
		return n
	})
}

// Kill is like PowerCycle for a process that dies while the machine stays up: everything written is
// still visible, and what was not synced can still be lost later.
func (f *FS) Kill() *FS {
	return f.restart(func(old *inode) *inode {
		return &inode{
			modTime: old.modTime,
			data:    slices.Clone(old.data), durableData: slices.Clone(old.durableData), writes: slices.Clone(old.writes),
			entries: maps.Clone(old.entries), durableEntries: maps.Clone(old.durableEntries), relinks: slices.Clone(old.relinks),
		}
	})
}

// replaySome keeps the writes up to a random point, as a disk mostly does, and is careless after it.
func (f *FS) replaySome(data []byte, writes []write) []byte {
	whole, careless := f.random.IntN(len(writes)+1), f.random.IntN(2) == 0
	for i, w := range writes {
		switch {
		case i < whole:
		case i > whole && (!careless || f.random.IntN(2) == 0):
			continue
		case w.data != nil:
			from := 0
			if careless {
				from = f.random.IntN(len(w.data))
				data = resize(data, max(int64(len(data)), w.offset+int64(f.random.IntN(len(w.data)+1))))
			}
			w = write{offset: w.offset + int64(from), data: w.data[from : from+f.random.IntN(len(w.data)-from+1)]}
		case f.random.IntN(2) == 0:
			continue
		}
		data = w.apply(data)
	}
	return data
}

// restart builds a new file system from a survivor of each inode. Directories are walked in order
// of name, so that a seed always gives the same disk.
func (f *FS) restart(survivor func(*inode) *inode) *FS {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.crashed, f.crashAt = true, 0
	next := &FS{random: rand.New(rand.NewPCG(f.random.Uint64(), 0)), now: f.now, capacity: f.capacity}
	copies := map[*inode]*inode{}
	var visit func(*inode) *inode
	visit = func(old *inode) *inode {
		if old == nil || copies[old] != nil {
			return copies[old]
		}
		n := survivor(old)
		copies[old] = n
		for _, entries := range []map[string]*inode{n.entries, n.durableEntries} {
			for _, name := range slices.Sorted(maps.Keys(entries)) {
				entries[name] = visit(entries[name])
			}
		}
		for i := range n.relinks {
			n.relinks[i].target = visit(n.relinks[i].target)
		}
		return n
	}
	next.root = visit(f.root)
	next.used = separate(next.root, map[*inode]bool{})
	return next
}

// separate returns the bytes under dir. A file that a lost rename left with two names becomes two
// files, since nothing here counts links.
func separate(dir *inode, seen map[*inode]bool) (used int64) {
	for _, name := range slices.Sorted(maps.Keys(dir.entries)) {
		n := dir.entries[name]
		switch {
		case seen[n] && n.isDir():
			continue
		case n.isDir():
			seen[n] = true
			used += separate(n, seen)
			continue
		case seen[n]:
			n = &inode{modTime: n.modTime, data: slices.Clone(n.data), durableData: slices.Clone(n.data)}
			dir.entries[name], dir.durableEntries[name] = n, n
		}
		seen[n] = true
		used += int64(len(n.data))
	}
	return used
}

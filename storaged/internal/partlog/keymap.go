package partlog

import (
	"hash/maphash"
	"math"
	"math/bits"
)

const (
	defaultKeyMapBytes = 8 << 20
	keySlotBytes       = 20
	minKeySlots        = 16
)

// keyMap holds the newest offset of each key in fixed memory. Keys are told apart by 128 bits of
// hashes whose seeds are random, so a producer cannot make two collide.
type keyMap struct {
	seeds   [2]maphash.Seed
	hashes  [][2]uint64
	offsets []uint32 // counted from base; 0 marks a free slot
	base    int64
	room    int
}

// newKeyMap is for offsets in [from, to), and takes no more memory than they can need.
func newKeyMap(maxBytes int, from, to int64) *keyMap {
	slots := int(max(min(int64(maxBytes/keySlotBytes), min(to-from, math.MaxInt32)*2), minKeySlots))
	return &keyMap{
		seeds:  [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()},
		hashes: make([][2]uint64, slots), offsets: make([]uint32, slots), room: slots * 7 / 8, base: -1,
	}
}

func (m *keyMap) slot(key []byte) (i int, hash [2]uint64) {
	hash = [2]uint64{maphash.Bytes(m.seeds[0], key), maphash.Bytes(m.seeds[1], key)}
	home, _ := bits.Mul64(hash[0], uint64(len(m.hashes)))
	for i = int(home); m.offsets[i] != 0 && m.hashes[i] != hash; {
		if i++; i == len(m.hashes) {
			i = 0
		}
	}
	return i, hash
}

// put takes rising offsets. It returns false if the map cannot hold this one, which is never so of the first.
func (m *keyMap) put(key []byte, offset int64) bool {
	if m.base < 0 {
		m.base = offset
	}
	i, hash := m.slot(key)
	isNew := m.offsets[i] == 0
	if isNew && m.room == 0 || offset-m.base >= math.MaxUint32 {
		return false
	}
	if isNew {
		m.room--
	}
	m.hashes[i], m.offsets[i] = hash, uint32(offset-m.base+1)
	return true
}

// supersedes reports whether the key has a newer record than that at offset.
func (m *keyMap) supersedes(key []byte, offset int64) bool {
	i, _ := m.slot(key)
	return m.offsets[i] != 0 && m.base+int64(m.offsets[i])-1 > offset
}

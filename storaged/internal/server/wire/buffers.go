package wire

import (
	"math/bits"
	"sync"
)

// stepBits gives each power of two four buffer sizes, so that rounding a
// request up wastes at most a fifth of its buffer.
const stepBits = 2

// pools holds one pool per size class. The collector empties them when the
// daemon goes idle.
var pools [32 << stepBits]sync.Pool

// sizeClass returns the pool for a buffer of at least size bytes, and the size
// of that pool's buffers.
func sizeClass(size int) (class, capacity int) {
	last := uint(max(size, smallBuffer) - 1)
	shift := bits.Len(last) - 1 - stepBits
	steps := int(last>>shift) + 1
	return shift<<stepBits + steps, steps << shift
}

func getBuffer(size int) *[]byte {
	class, capacity := sizeClass(size)
	if buffer, ok := pools[class].Get().(*[]byte); ok {
		return buffer
	}
	buffer := make([]byte, capacity)
	return &buffer
}

func putBuffer(buffer *[]byte) {
	class, _ := sizeClass(len(*buffer))
	pools[class].Put(buffer)
}

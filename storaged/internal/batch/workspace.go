package batch

import (
	"errors"
	"fmt"
	"runtime"
	"sync"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sys/unix"
)

// Decompression has two tiers, so that its memory is bounded whatever peers
// send. Every batch first tries one of a few small buffers. One that does not
// fit gives that back and queues for the only large buffer, so batches that
// expand enormously delay each other and not ordinary traffic.
const (
	// DefaultDecompressionLimit is the most that the records of one batch may
	// expand to, unless SetDecompressionLimit says otherwise.
	DefaultDecompressionLimit = 32 << 20

	// smallSize holds the batches of every mainstream client at its defaults.
	smallSize = 2 << 20
	// maxParallel caps the small buffers, and the compressors, in use at once.
	maxParallel = 4
	// largeSlack lets zstd finish the block that crosses the limit; without
	// room for it, the decoder would move its whole output to the heap.
	largeSlack = 512 << 10
)

// errNoRoom says that the output did not fit the workspace.
var errNoRoom = errors.New("no room for the decompressed records")

// workspace is a buffer for decompressed records and the decoders that fill it.
type workspace struct {
	buf   []byte // its length is the limit
	large bool
	decoders
}

func newGate() chan struct{} { return make(chan struct{}, min(runtime.GOMAXPROCS(0), maxParallel)) }

var (
	smallGate = newGate()
	// A pool, so that an idle daemon gives the memory back.
	smallPool = sync.Pool{New: func() any { return &workspace{buf: make([]byte, smallSize)} }}

	largeMu    sync.Mutex // held while largeSpace is in use; guards the two below
	largeSpace *workspace
	largeLimit = DefaultDecompressionLimit
)

// SetDecompressionLimit sets, for the whole process, how large the records of
// one compressed batch may be once decompressed. Values below 2 MiB count as
// 2 MiB. Decompression as a whole holds at most the limit plus four 2 MiB
// buffers, and the former only while such a batch is being read.
func SetDecompressionLimit(bytes int) error {
	largeMu.Lock()
	defer largeMu.Unlock()
	largeLimit = max(bytes, smallSize)
	if largeSpace == nil {
		return nil
	}
	mapping := largeSpace.buf[:cap(largeSpace.buf)]
	largeSpace = nil
	return unix.Munmap(mapping)
}

// unpack returns the batch's records, decompressed. They are valid until the
// workspace, which is nil for an uncompressed batch, is released.
func (b Batch) unpack() ([]byte, *workspace, error) {
	codec, packed := b.Codec(), b[HeaderSize:]
	if codec == None {
		return packed, nil, nil
	}
	if !codec.known() {
		return nil, nil, failf(kerr.UnsupportedCompressionType, "the batch is compressed with unknown %s", codec)
	}
	space := acquireSmall()
	body, err := space.decompress(codec, packed)
	if errors.Is(err, errNoRoom) {
		space.release()
		if space, err = acquireLarge(); err != nil {
			return nil, nil, err
		}
		body, err = space.decompress(codec, packed)
	}
	if err == nil {
		return body, space, nil
	}
	limit := len(space.buf)
	space.release()
	if errors.Is(err, errNoRoom) {
		return nil, nil, failf(kerr.MessageTooLarge,
			"the %s batch expands to more than the daemon's limit of %d bytes; send smaller batches", codec, limit)
	}
	return nil, nil, invalidf("the %s batch cannot be decompressed: %v", codec, err)
}

func acquireSmall() *workspace {
	smallGate <- struct{}{}
	space, _ := smallPool.Get().(*workspace)
	return space
}

// acquireLarge maps the large buffer outside the Go heap. There, only pages
// that are written count, and they do not raise the collector's target.
func acquireLarge() (*workspace, error) {
	largeMu.Lock()
	if largeSpace == nil {
		mapping, err := unix.Mmap(-1, 0, largeLimit+largeSlack, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
		if err != nil {
			largeMu.Unlock()
			return nil, fmt.Errorf("reserve memory to decompress a large batch: %w", err)
		}
		largeSpace = &workspace{buf: mapping[:largeLimit], large: true}
	}
	return largeSpace, nil
}

func (w *workspace) release() {
	switch {
	case w == nil:
	case w.large:
		// Only advice: if it is refused the pages stay, within the same bound.
		_ = unix.Madvise(w.buf[:cap(w.buf)], unix.MADV_DONTNEED)
		largeMu.Unlock()
	default:
		smallPool.Put(w)
		<-smallGate
	}
}

// zstdLimit picks the way to stop zstd at the end of the buffer. The first is
// exact; the second may copy the buffer once, but accepts any window size.
func (w *workspace) zstdLimit() zstd.DOption {
	if w.large {
		return zstd.WithDecoderMaxMemory(uint64(len(w.buf)))
	}
	return zstd.WithDecodeAllCapLimit(true)
}

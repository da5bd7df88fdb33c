package segment

import (
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/cordwood-io/cordwood/storaged/internal/batch"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
)

// Depth is how much of each batch a Scanner looks at.
type Depth int

const (
	// Headers reads little more than an index interval at a time and checks no CRC.
	Headers Depth = iota
	// Checked reads everything and checks each CRC.
	Checked
)

var scanners = [...]sync.Pool{
	Headers: {New: func() any { return &Scanner{depth: Headers, buffer: make([]byte, 4096+512)} }},
	Checked: {New: func() any { return &Scanner{depth: Checked, buffer: make([]byte, 256<<10)} }},
}

// unknownOffset is the expectation of a scan that starts in the middle of a segment.
const unknownOffset = -1

// Scanner walks the batches of a .log in a fixed buffer, whatever their lengths claim.
type Scanner struct {
	segment *Segment
	depth   Depth
	limit   int64 // no batch passes this position
	readTo  int64 // reading ahead stops here

	buffer      []byte
	window      []byte // the part of buffer that holds the file from windowStart
	windowStart int64
	large       []byte // for a batch that does not fit buffer

	header        [batch.HeaderSize]byte
	position, end int64 // of the current batch
	expected      int64 // the offset after the last good batch
	err           error
}

// Scan starts at position, where a batch must begin. Close the scanner afterwards.
func (s *Segment) Scan(position int64, depth Depth) *Scanner {
	return s.scan(position, s.Size(), depth)
}

func (s *Segment) scan(position, limit int64, depth Depth) *Scanner {
	c := scanners[depth].Get().(*Scanner)
	*c = Scanner{
		segment: s, depth: depth, buffer: c.buffer, limit: limit, readTo: limit,
		position: position, end: position, expected: unknownOffset,
	}
	if position == 0 {
		c.expected = s.base
	}
	return c
}

// Close returns the scanner's buffer for reuse.
func (c *Scanner) Close() {
	c.segment, c.large = nil, nil
	scanners[c.depth].Put(c)
}

// Next moves to the next batch. It returns false at the end, and when Err has something to say.
func (c *Scanner) Next() bool {
	if c.position = c.end; c.err != nil || c.position >= c.limit {
		return false
	}
	if c.err = c.examine(c.position); c.err != nil {
		return false
	}
	c.end, c.expected = c.position+int64(c.Header().Size()), c.Header().NextOffset()
	return true
}

// Err returns why Next stopped early: a *CorruptError, or an error from the disk.
func (c *Scanner) Err() error { return c.err }

// Position returns where the current batch starts, or where Next stopped.
func (c *Scanner) Position() int64 { return c.position }

// Header returns the current batch without its records.
func (c *Scanner) Header() batch.Batch { return c.header[:] }

// Batch returns the whole current batch, which is valid until the next call.
func (c *Scanner) Batch() (batch.Batch, error) {
	size := c.Header().Size()
	if size <= len(c.buffer) {
		b, err := c.view(c.position, size)
		if err != nil {
			return nil, err
		}
		return b[:size], nil
	}
	if cap(c.large) < size {
		c.large = make([]byte, size)
	}
	return c.large[:size], vfs.ReadFull(c.segment.log.file, c.large[:size], c.position)
}

// view returns at least n bytes from position. n fits both the buffer and the limit.
func (c *Scanner) view(position int64, n int) ([]byte, error) {
	if at := position - c.windowStart; at >= 0 && at+int64(n) <= int64(len(c.window)) {
		return c.window[at:], nil
	}
	c.window, c.windowStart = c.buffer[:min(int64(len(c.buffer)), max(c.readTo-position, int64(n)))], position
	if err := vfs.ReadFull(c.segment.log.file, c.window, position); err != nil {
		c.window = nil
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return nil, c.corrupt(position, errors.New("the file has become shorter"))
		}
		return nil, err
	}
	return c.window, nil
}

// each passes a range of the file to visit in pieces, until it returns false.
func (c *Scanner) each(from, to int64, visit func([]byte) bool) error {
	for from < to {
		b, err := c.view(from, 1)
		if err != nil {
			return err
		}
		b = b[:min(int64(len(b)), to-from)]
		if !visit(b) {
			break
		}
		from += int64(len(b))
	}
	return nil
}

func (c *Scanner) corrupt(position int64, cause error) error {
	return &CorruptError{Path: c.segment.Path(), Position: position, Cause: cause}
}

// headerAt returns a view of the well-formed header at position.
func (c *Scanner) headerAt(position int64) (batch.Batch, error) {
	b, err := c.view(position, int(min(batch.HeaderSize, c.limit-position)))
	if err != nil {
		return nil, err
	}
	h, err := batch.ParseHeader(b)
	if err != nil {
		return nil, c.corrupt(position, err)
	}
	return h, nil
}

// examine makes the batch at position the current one if it is sound.
func (c *Scanner) examine(position int64) error {
	h, err := c.headerAt(position)
	if err != nil {
		return err
	}
	copy(c.header[:], h)
	h = c.Header()
	end := position + int64(h.Size())
	if end > c.limit {
		return c.corrupt(position, batch.ErrShort)
	}
	if !c.inRange(h) {
		return c.corrupt(position, fmt.Errorf("offsets %d to %d are out of order", h.BaseOffset(), h.LastOffset()))
	}
	if c.depth == Headers {
		return nil
	}
	crc, err := c.checksum(h.HeaderChecksum(), position+batch.HeaderSize, end)
	if err != nil {
		return err
	}
	if crc != h.CRC() {
		return c.corrupt(position, errors.New("the batch fails its CRC"))
	}
	return c.checkJump(position, end)
}

func (c *Scanner) inRange(h batch.Batch) bool {
	s := c.segment
	return h.BaseOffset() >= max(c.expected, s.base) && h.LastOffset() >= h.BaseOffset() &&
		h.LastOffset() < s.ceiling && h.LastOffset()-s.base <= MaxSpan
}

func (c *Scanner) checksum(crc uint32, from, to int64) (uint32, error) {
	err := c.each(from, to, func(b []byte) bool {
		crc = batch.Checksum(crc, b)
		return true
	})
	return crc, err
}

// checkJump blames a batch whose offset skips ahead if the next one carries on as if it had not.
// The CRC does not cover the base offset, and otherwise the good batches after it would look bad.
func (c *Scanner) checkJump(position, end int64) error {
	h := c.Header()
	if c.expected == unknownOffset || h.BaseOffset() == c.expected || end == c.limit {
		return nil
	}
	following, err := c.headerAt(end)
	if IsCorrupt(err) {
		return nil
	}
	if err == nil && following.BaseOffset() == c.expected+int64(h.LastOffsetDelta())+1 {
		return c.corrupt(position, fmt.Errorf("the base offset is %d where %d belongs", h.BaseOffset(), c.expected))
	}
	return err
}

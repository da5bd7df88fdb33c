package segment

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/cordwood-io/cordwood/storaged/internal/batch"
)

// ErrOldFormat means that a .log holds intact messages of a format before v2.
var ErrOldFormat = batch.ErrOldFormat

const (
	magicPosition = 16
	magic         = 2
	sectorSize    = 512
	// maxOldMessage bounds what is read to tell a message of an old format from damage.
	maxOldMessage = 64 << 20
)

// Hole is a run of bytes in a .log that holds no sound batch.
type Hole struct {
	Position, End int64
	// The offsets from FirstOffset to before NextOffset may have been in it. The two are equal for
	// a hole that ends the file.
	FirstOffset, NextOffset int64
	Cause                   error
	// Last says that the hole ends the file.
	Last bool
	// Blank says that it is all zeros, like the padding of a preallocated file.
	Blank bool
	// Partial says that it is just the start of one batch, cut off by the end of the file.
	Partial bool
	// Unwritten says that it looks like a write that never reached the disk: it is Partial, starts
	// with zeros for an offset and a length, or has a sector of zeros.
	Unwritten bool
}

// Walk calls visit for each sound batch from the scanner's position on, and returns the holes between them.
func (c *Scanner) Walk(visit func(*Scanner) error) (holes []Hole, err error) {
	for {
		for c.Next() {
			if err := visit(c); err != nil {
				return nil, err
			}
		}
		corrupt, ok := errors.AsType[*CorruptError](c.err)
		if !ok {
			return holes, c.err
		}
		hole, err := c.skipHole(corrupt.Cause)
		if err != nil {
			return nil, err
		}
		holes = append(holes, hole)
	}
}

// skipHole moves past the bad bytes at which Next stopped.
func (c *Scanner) skipHole(cause error) (Hole, error) {
	if errors.Is(cause, batch.ErrOldFormat) {
		if err := c.refuseOldFormat(); err != nil {
			return Hole{}, err
		}
		cause = errors.New("no batch starts here")
	}
	first := max(c.expected, c.segment.base)
	hole := Hole{Position: c.position, FirstOffset: first, NextOffset: first, Cause: cause}
	claim, err := c.claimAt(c.position)
	if err != nil {
		return Hole{}, err
	}
	if hole.End, err = c.nextSound(claim); err != nil {
		return Hole{}, err
	}
	if hole.Last = hole.End == c.limit; !hole.Last {
		hole.NextOffset = c.Header().BaseOffset()
	}
	hole.Partial = hole.Last && (claim.end > c.limit || hole.End-hole.Position < batch.HeaderSize)
	c.end, c.err = hole.End, nil
	return hole, c.findZeros(&hole)
}

// refuseOldFormat returns ErrOldFormat if an intact old message is at the scanner's position.
func (c *Scanner) refuseOldFormat() error {
	if c.limit-c.position < batch.PrefixSize {
		return nil
	}
	prefix, err := c.view(c.position, batch.PrefixSize)
	if err != nil {
		return err
	}
	size := batch.PrefixSize + int32At(prefix, 8)
	if size <= batch.PrefixSize || size > min(c.limit-c.position, maxOldMessage) {
		return nil
	}
	message := make([]byte, size)
	if _, err := io.ReadFull(io.NewSectionReader(c.segment.log.file, c.position, size), message); err != nil {
		return err
	}
	if batch.IsOldMessage(message) {
		return fmt.Errorf("%s at position %d: %w", c.segment.Path(), c.position, ErrOldFormat)
	}
	return nil
}

// claim is what the header of a bad batch says, if the header itself is believable.
type claim struct {
	end      int64
	crc      uint32
	summed   uint32 // the CRC of the batch up to summedTo
	summedTo int64
}

func (c *Scanner) claimAt(position int64) (claim, error) {
	h, err := c.headerAt(position)
	if IsCorrupt(err) || err == nil && (!c.inRange(h) || h.Count() < 0 || int64(h.Count()) > int64(h.LastOffsetDelta())+1) {
		return claim{}, nil
	}
	if err != nil {
		return claim{}, err
	}
	return claim{position + int64(h.Size()), h.CRC(), h.HeaderChecksum(), position + batch.HeaderSize}, nil
}

// nextSound returns the position of the first sound batch after the scanner's, or the limit.
//
// A record's value can itself hold a batch, which must not be mistaken for part of the log. So a
// batch inside the bad one's claimed length counts only if the bad one's CRC shows that it ends there.
func (c *Scanner) nextSound(bad claim) (int64, error) {
	for at := c.position + 1; at+batch.HeaderSize <= c.limit; at++ {
		b, err := c.view(at+magicPosition, 1)
		if err != nil {
			return 0, err
		}
		skip := bytes.IndexByte(b, magic)
		if skip < 0 {
			at += int64(len(b)) - 1
			continue
		}
		if at += int64(skip); at+batch.HeaderSize > c.limit {
			break
		}
		if sound, err := c.soundAt(at, &bad); sound || err != nil {
			return at, err
		}
	}
	return c.limit, nil
}

func (c *Scanner) soundAt(at int64, bad *claim) (bool, error) {
	h, err := c.view(at, batch.HeaderSize)
	if err != nil || !c.inRange(h) || at < bad.summedTo {
		return false, err
	}
	if at < bad.end {
		bad.summed, err = c.checksum(bad.summed, bad.summedTo, at)
		if bad.summedTo = at; err != nil || bad.summed != bad.crc {
			return false, err
		}
	}
	if err = c.examine(at); IsCorrupt(err) {
		return false, nil
	}
	return err == nil, err
}

// findZeros sets Blank and Unwritten.
func (c *Scanner) findZeros(hole *Hole) error {
	hole.Blank, hole.Unwritten = true, hole.Partial
	if hole.End-hole.Position >= batch.PrefixSize {
		prefix, err := c.view(hole.Position, batch.PrefixSize)
		if err != nil {
			return err
		}
		hole.Unwritten = hole.Unwritten || allZero(prefix[:batch.PrefixSize])
	}
	for at := hole.Position; at < hole.End && (hole.Blank || !hole.Unwritten); {
		n := int(min(sectorSize-at%sectorSize, hole.End-at))
		b, err := c.view(at, n)
		if err != nil {
			return err
		}
		zeros := allZero(b[:n])
		hole.Blank, hole.Unwritten = hole.Blank && zeros, hole.Unwritten || zeros
		at += int64(n)
	}
	return nil
}

func allZero(b []byte) bool { return bytes.Count(b, []byte{0}) == len(b) }

// Survey reads the whole .log and returns its holes, but for padding.
func (s *Segment) Survey() ([]Hole, error) {
	size, err := s.log.file.Size()
	if err != nil {
		return nil, err
	}
	c := s.scan(0, size, Checked)
	defer c.Close()
	holes, err := c.Walk(func(*Scanner) error { return nil })
	if err != nil {
		return nil, err
	}
	// Zeros at the end are padding unless batches are known to have been there.
	n := len(holes)
	if n > 0 && holes[n-1].Last {
		if holes[n-1].Blank && !s.CutShort() && c.expected >= s.NextOffset() {
			holes = holes[:n-1]
		}
	} else if s.CutShort() || c.expected < s.NextOffset() {
		holes = append(holes, Hole{
			Position: size, End: size, FirstOffset: c.expected, NextOffset: c.expected,
			Cause: errors.New("the batches that belong here are missing"), Last: true,
		})
	}
	return holes, nil
}

// CopyTo appends all sound batches to another segment.
func (s *Segment) CopyTo(to *Segment) error {
	size, err := s.log.file.Size()
	if err != nil {
		return err
	}
	c := s.scan(0, size, Checked)
	defer c.Close()
	w := NewWriter(to)
	if _, err = c.Walk(func(c *Scanner) error {
		b, err := c.Batch()
		if err != nil {
			return err
		}
		return w.Add(b)
	}); err != nil {
		return err
	}
	return w.Flush()
}

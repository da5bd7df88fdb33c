package batch

import (
	"encoding/binary"
	"errors"
	"io"
	"math/bits"

	"github.com/pierrec/lz4/v4"
)

// The LZ4 frame is read here and not by the library, because Kafka's consumers
// take only some frames, and because blocks then land straight in our buffer.
const (
	lz4Magic = 0x184D2204

	lz4VersionMask   = 0xC0
	lz4Version       = 0x40
	lz4Independent   = 0x20
	lz4BlockChecksum = 0x10
	lz4ContentSize   = 0x08
	lz4Unsupported   = 0x03 // a reserved bit, and a dictionary id

	lz4Stored    = 1 << 31 // in a block's size: it is not compressed
	lz4BlockSize = 64 << 10
)

// lz4Header opens a frame as Kafka writes it: independent 64 KiB blocks.
var lz4Header = []byte{0x04, 0x22, 0x4D, 0x18, 0x60, 0x40, 0x82}

type lz4Frame struct {
	maxBlock     int
	checksumSize int // after each block
	blocks       []byte
}

func parseLZ4Header(src []byte) (lz4Frame, error) {
	if len(src) < len(lz4Header) || binary.LittleEndian.Uint32(src) != lz4Magic {
		return lz4Frame{}, errors.New("not an LZ4 frame")
	}
	flags, sizeCode, end := src[4], src[5], 6
	if flags&lz4ContentSize != 0 {
		end += 8
	}
	switch {
	case flags&lz4VersionMask != lz4Version || flags&lz4Unsupported != 0:
		return lz4Frame{}, errors.New("the frame has an unknown version or a dictionary")
	case flags&lz4Independent == 0:
		return lz4Frame{}, errors.New("the frame has linked blocks, which Kafka clients cannot read")
	case sizeCode&0x8F != 0 || sizeCode < 0x40:
		return lz4Frame{}, errors.New("the frame has an invalid block size")
	case len(src) <= end:
		return lz4Frame{}, io.ErrUnexpectedEOF
	case byte(xxh32(src[4:end])>>8) != src[end]:
		return lz4Frame{}, errors.New("the frame's header checksum is wrong")
	}
	frame := lz4Frame{maxBlock: 1 << (8 + 2*(sizeCode>>4)), blocks: src[end+1:]}
	if flags&lz4BlockChecksum != 0 {
		frame.checksumSize = 4
	}
	return frame, nil
}

// unlz4 stops at the first end mark and ignores the content checksum, as Kafka
// does.
func unlz4(dst, src []byte) (int, error) {
	frame, err := parseLZ4Header(src)
	if err != nil {
		return 0, err
	}
	filled := 0
	for src = frame.blocks; len(src) >= 4; {
		word := binary.LittleEndian.Uint32(src)
		size := int(word &^ lz4Stored)
		if size == 0 {
			return filled, nil
		}
		if size > frame.maxBlock || 4+size+frame.checksumSize > len(src) {
			return 0, errors.New("a block is too long or cut short")
		}
		block := src[4 : 4+size]
		if frame.checksumSize > 0 && xxh32(block) != binary.LittleEndian.Uint32(src[4+size:]) {
			return 0, errors.New("a block's checksum is wrong")
		}
		n, err := frame.decodeBlock(dst[filled:], block, word&lz4Stored != 0)
		if err != nil {
			return 0, err
		}
		filled, src = filled+n, src[4+size+frame.checksumSize:]
	}
	return 0, io.ErrUnexpectedEOF
}

func (f lz4Frame) decodeBlock(dst, block []byte, stored bool) (int, error) {
	if stored {
		if len(block) > len(dst) {
			return 0, errNoRoom
		}
		return copy(dst, block), nil
	}
	room := min(len(dst), f.maxBlock)
	n, err := lz4.UncompressBlock(block, dst[:room:room])
	if err != nil && room < f.maxBlock {
		return 0, errNoRoom
	}
	return n, err
}

// lz4Blocks returns the function that appends one block of a frame.
func lz4Blocks(level int) func(dst, src []byte) []byte {
	// Kafka takes its default, 9, to mean the fast compressor.
	const kafkaDefault = 9
	var compress func(src, dst []byte) (int, error)
	if level == 0 || level == kafkaDefault {
		compress = new(lz4.Compressor).CompressBlock
	} else {
		compress = (&lz4.CompressorHC{Level: 1 << (level - 1)}).CompressBlock
	}
	scratch := make([]byte, lz4.CompressBlockBound(lz4BlockSize))
	return func(dst, src []byte) []byte {
		n, err := compress(src, scratch)
		if err != nil || n == 0 || n >= len(src) {
			return append(binary.LittleEndian.AppendUint32(dst, uint32(len(src))|lz4Stored), src...)
		}
		return append(binary.LittleEndian.AppendUint32(dst, uint32(n)), scratch[:n]...)
	}
}

// xxh32 is the frame format's checksum, with seed 0. The library keeps its own
// private.
func xxh32(data []byte) uint32 {
	const p1, p2, p3, p4, p5 = 2654435761, 2246822519, 3266489917, 668265263, 374761393
	size, sum := uint32(len(data)), uint32(p5)
	if len(data) >= 16 {
		lanes := [4]uint32{(p1 + p2) % (1 << 32), p2, 0, 1<<32 - p1}
		for ; len(data) >= 16; data = data[16:] {
			for i := range lanes {
				lanes[i] = bits.RotateLeft32(lanes[i]+binary.LittleEndian.Uint32(data[4*i:])*p2, 13) * p1
			}
		}
		sum = bits.RotateLeft32(lanes[0], 1) + bits.RotateLeft32(lanes[1], 7) +
			bits.RotateLeft32(lanes[2], 12) + bits.RotateLeft32(lanes[3], 18)
	}
	for sum += size; len(data) >= 4; data = data[4:] {
		sum = bits.RotateLeft32(sum+binary.LittleEndian.Uint32(data)*p3, 17) * p4
	}
	for _, c := range data {
		sum = bits.RotateLeft32(sum+uint32(c)*p5, 11) * p1
	}
	sum = (sum ^ sum>>15) * p2
	sum = (sum ^ sum>>13) * p3
	return sum ^ sum>>16
}

// Package batch reads, checks and writes Kafka's record batches (format v2).
//
// A Batch is a view of bytes that the caller owns: nothing is copied or
// decoded until it is asked for. Compressed batches are unpacked in a fixed
// set of buffers shared by the whole process; see SetDecompressionLimit.
package batch

import (
	"encoding/binary"
	"hash/crc32"
	"math"
)

const (
	// HeaderSize is the size of a batch that has no records.
	HeaderSize = 61
	// PrefixSize covers the base offset and the length, which the length
	// does not count.
	PrefixSize = 12
	// NoTimestamp marks a record or batch that carries no time.
	NoTimestamp = -1
	// NoProducerID marks a batch from a producer that is not idempotent.
	NoProducerID = -1
)

// Positions of the header's fields.
const (
	posLength          = 8
	posLeaderEpoch     = 12
	posMagic           = 16
	posCRC             = 17
	posAttributes      = 21
	posLastOffsetDelta = 23
	posBaseTimestamp   = 27
	posMaxTimestamp    = 35
	posProducerID      = 43
	posProducerEpoch   = 51
	posBaseSequence    = 53
	posCount           = 57
)

// Bits of the attributes field.
const (
	codecMask         = 0x07
	flagLogAppendTime = 0x08
	flagTransactional = 0x10
	flagControl       = 0x20
	flagDeleteHorizon = 0x40
)

const (
	magicV2 = 2
	// minLegacyLength is the length field of the smallest v0 message.
	minLegacyLength = 14
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Batch is a view of one record batch. The accessors need only the first
// HeaderSize bytes; CheckCRC and whatever reads records need all of them.
type Batch []byte

// ParseHeader checks the header at the start of buf and returns a view of
// those HeaderSize bytes. The error wraps ErrShort, ErrOldFormat or ErrCorrupt.
func ParseHeader(buf []byte) (Batch, error) {
	if len(buf) <= posMagic {
		return nil, ErrShort
	}
	b := Batch(buf)
	length, magic := b.int32At(posLength), b[posMagic]
	switch {
	case length < minLegacyLength || length > math.MaxInt32-PrefixSize:
		return nil, failf(ErrCorrupt, "impossible batch length %d", length)
	case magic < magicV2:
		return nil, failf(ErrOldFormat, "message format v%d is not supported, only v2 (Kafka 0.11 and later)", magic)
	case magic > magicV2:
		return nil, failf(ErrCorrupt, "unknown magic byte %d", magic)
	case length < HeaderSize-PrefixSize:
		return nil, failf(ErrCorrupt, "impossible batch length %d", length)
	case len(buf) < HeaderSize:
		return nil, ErrShort
	}
	return b[:HeaderSize], nil
}

// Next splits the first whole batch off buf. It fails as ParseHeader does, and
// does not check the CRC.
func Next(buf []byte) (b Batch, rest []byte, err error) {
	header, err := ParseHeader(buf)
	if err != nil {
		return nil, buf, err
	}
	size := header.Size()
	if size > len(buf) {
		return nil, buf, ErrShort
	}
	return Batch(buf[:size:size]), buf[size:], nil
}

// IsOldMessage reports whether buf starts with a whole v0 or v1 message whose
// checksum holds. It tells old data from damage that only looks like it.
func IsOldMessage(buf []byte) bool {
	if len(buf) <= posMagic || buf[posMagic] >= magicV2 {
		return false
	}
	length := int(Batch(buf).int32At(posLength))
	if length < minLegacyLength || length > len(buf)-PrefixSize {
		return false
	}
	return crc32.ChecksumIEEE(buf[posMagic:PrefixSize+length]) == binary.BigEndian.Uint32(buf[PrefixSize:])
}

// Size returns the size of the whole batch, as its header states it.
func (b Batch) Size() int { return PrefixSize + int(b.int32At(posLength)) }

// BaseOffset returns the offset that the records' deltas count from.
func (b Batch) BaseOffset() int64 { return b.int64At(0) }

// LastOffsetDelta returns LastOffset minus BaseOffset.
func (b Batch) LastOffsetDelta() int32 { return b.int32At(posLastOffsetDelta) }

// LastOffset returns the last offset that the batch covers. After compaction
// there may be no record at it.
func (b Batch) LastOffset() int64 { return b.BaseOffset() + int64(b.LastOffsetDelta()) }

// NextOffset returns the first offset after the batch.
func (b Batch) NextOffset() int64 { return b.LastOffset() + 1 }

// LeaderEpoch returns the epoch of the leader that appended the batch.
func (b Batch) LeaderEpoch() int32 { return b.int32At(posLeaderEpoch) }

// CRC returns the stored checksum.
func (b Batch) CRC() uint32 { return binary.BigEndian.Uint32(b[posCRC:]) }

// Codec returns how the records are compressed.
func (b Batch) Codec() Codec { return Codec(b.flags() & codecMask) }

// IsLogAppendTime reports whether every record's time is MaxTimestamp.
func (b Batch) IsLogAppendTime() bool { return b.flags()&flagLogAppendTime != 0 }

// IsTransactional reports whether the batch belongs to a transaction.
func (b Batch) IsTransactional() bool { return b.flags()&flagTransactional != 0 }

// IsControl reports whether the batch holds a marker and no data.
func (b Batch) IsControl() bool { return b.flags()&flagControl != 0 }

// DeleteHorizon returns the time from which compaction may drop the batch's
// tombstones or its marker, if one has been set.
func (b Batch) DeleteHorizon() (millis int64, ok bool) {
	if b.flags()&flagDeleteHorizon == 0 {
		return NoTimestamp, false
	}
	return b.BaseTimestamp(), true
}

// BaseTimestamp returns the time that the records' deltas count from.
func (b Batch) BaseTimestamp() int64 { return b.int64At(posBaseTimestamp) }

// MaxTimestamp returns the highest time of any record.
func (b Batch) MaxTimestamp() int64 { return b.int64At(posMaxTimestamp) }

// ProducerID returns the producer's id, or NoProducerID.
func (b Batch) ProducerID() int64 { return b.int64At(posProducerID) }

// HasProducerID reports whether an idempotent producer wrote the batch.
func (b Batch) HasProducerID() bool { return b.ProducerID() > NoProducerID }

// ProducerEpoch returns the producer's epoch, or -1.
func (b Batch) ProducerEpoch() int16 { return int16(binary.BigEndian.Uint16(b[posProducerEpoch:])) }

// BaseSequence returns the sequence number at BaseOffset, or -1.
func (b Batch) BaseSequence() int32 { return b.int32At(posBaseSequence) }

// LastSequence returns the sequence number at LastOffset, or -1. Sequences
// wrap from 2^31-1 to 0.
func (b Batch) LastSequence() int32 {
	if b.BaseSequence() < 0 {
		return -1
	}
	return (b.BaseSequence() + b.LastOffsetDelta()) & math.MaxInt32
}

// Count returns the number of records.
func (b Batch) Count() int32 { return b.int32At(posCount) }

// SetBaseOffset moves the batch. The CRC does not cover it.
func (b Batch) SetBaseOffset(offset int64) { b.putInt64(0, offset) }

// SetLeaderEpoch stamps the batch. The CRC does not cover it.
func (b Batch) SetLeaderEpoch(epoch int32) { b.putInt32(posLeaderEpoch, epoch) }

// CheckCRC returns an error that wraps ErrCorrupt unless the checksum holds.
func (b Batch) CheckCRC() error {
	if computed := b.checksum(); computed != b.CRC() {
		return failf(ErrCorrupt, "CRC mismatch: stored %08x, computed %08x", b.CRC(), computed)
	}
	return nil
}

// Checksum continues the CRC of a batch that is too large to hold in memory.
// Start from HeaderChecksum, add the bytes after the header, and compare the
// result with CRC.
func Checksum(crc uint32, more []byte) uint32 { return crc32.Update(crc, castagnoli, more) }

// HeaderChecksum returns the CRC of the header's covered part; see Checksum.
func (b Batch) HeaderChecksum() uint32 { return Checksum(0, b[posAttributes:HeaderSize]) }

func (b Batch) checksum() uint32 { return Checksum(0, b[posAttributes:]) }

// seal makes the length and the CRC agree with the content.
func (b Batch) seal() Batch {
	b.putInt32(posLength, int32(len(b)-PrefixSize))
	binary.BigEndian.PutUint32(b[posCRC:], b.checksum())
	return b
}

// flags returns the low byte of the attributes; the high byte is unused.
func (b Batch) flags() byte { return b[posAttributes+1] }

func (b Batch) setFlag(flag byte, on bool) {
	b[posAttributes+1] &^= flag
	if on {
		b[posAttributes+1] |= flag
	}
}

func (b Batch) setCodec(c Codec) { b[posAttributes+1] = b.flags()&^codecMask | byte(c) }

func (b Batch) int32At(pos int) int32     { return int32(binary.BigEndian.Uint32(b[pos:])) }
func (b Batch) int64At(pos int) int64     { return int64(binary.BigEndian.Uint64(b[pos:])) }
func (b Batch) putInt32(pos int, v int32) { binary.BigEndian.PutUint32(b[pos:], uint32(v)) }
func (b Batch) putInt64(pos int, v int64) { binary.BigEndian.PutUint64(b[pos:], uint64(v)) }

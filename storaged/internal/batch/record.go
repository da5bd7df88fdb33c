package batch

import (
	"encoding/binary"
	"iter"
	"math"
)

// Record is one record. Its slices point into the batch or into a shared
// buffer, so they are valid only in the call that was given the record.
type Record struct {
	Offset    int64
	Timestamp int64
	// Key and Value are nil when null. A null value is a tombstone.
	Key, Value []byte

	size    int    // of the record after its length field
	content []byte // key, value and headers as encoded
	headers []byte // the end of content, from the header count on
}

// Header is a record header. Value is nil when null.
type Header struct{ Key, Value []byte }

// Headers yields the record's headers in order.
func (r Record) Headers() iter.Seq[Header] {
	return func(yield func(Header) bool) {
		count, pos := varint(r.headers, 0)
		for range count {
			var h Header
			h.Key, pos = field(r.headers, pos)
			h.Value, pos = field(r.headers, pos)
			if !yield(h) {
				return
			}
		}
	}
}

// Each calls visit for every record until it returns false. It returns an
// error if the records cannot be decompressed or are malformed.
//
// A compressed batch holds one of the shared buffers meanwhile, so visit
// should not wait for long and must not read another compressed batch.
func (b Batch) Each(visit func(Record) bool) error {
	body, space, err := b.unpack()
	if err != nil {
		return err
	}
	defer space.release()
	c := b.cursor(body)
	for c.next() {
		if !visit(c.Record) {
			return nil
		}
	}
	return c.err
}

// cursor walks the decompressed records of a batch.
type cursor struct {
	Record
	err error

	rest          []byte
	index, count  int32
	baseOffset    int64
	baseTimestamp int64
	// With LogAppendTime the deltas are ignored and baseTimestamp is the time.
	ignoreDeltas bool
}

func (b Batch) cursor(body []byte) cursor {
	c := cursor{rest: body, count: b.Count(), baseOffset: b.BaseOffset(), baseTimestamp: b.BaseTimestamp()}
	if b.IsLogAppendTime() {
		c.baseTimestamp, c.ignoreDeltas = b.MaxTimestamp(), true
	}
	return c
}

func (c *cursor) next() bool {
	if c.index >= c.count {
		if len(c.rest) > 0 || c.count < 0 {
			c.err = invalidf("the batch counts %d records, but %d bytes follow them", c.count, len(c.rest))
		}
		return false
	}
	return c.nextOrdinary() || c.nextAny()
}

// nextOrdinary is nextAny for a record under 8 KiB with no headers, at half the cost, since all
// that it calls is inlined. It leaves any other record, and every judgement of a bad one, to nextAny.
func (c *cursor) nextOrdinary() bool {
	size, pos := shortVarint(c.rest, 0)
	if pos < 0 || size <= 0 || size > len(c.rest)-pos {
		return false
	}
	encoded, rest := c.rest[pos:pos+size:pos+size], c.rest[pos+size:]
	timeDelta, pos := shortVarint(encoded, 1)
	offsetDelta, start := shortVarint(encoded, pos)
	keySize, keyAt := shortVarint(encoded, start)
	if keyAt < 0 {
		return false
	}
	valueSize, valueAt := shortVarint(encoded, keyAt+max(keySize, 0))
	headersAt := valueAt + valueSize
	if valueAt < 0 || valueSize < 0 || headersAt != size-1 || encoded[headersAt] != 0 {
		return false
	}
	c.Key, c.Value = nil, encoded[valueAt:headersAt:headersAt]
	if keySize >= 0 {
		c.Key = encoded[keyAt : keyAt+keySize : keyAt+keySize]
	}
	c.place(int64(offsetDelta), int64(timeDelta))
	c.size, c.content, c.headers = size, encoded[start:], encoded[headersAt:]
	c.rest = rest
	c.index++
	return true
}

func (c *cursor) nextAny() bool {
	encoded, end := field(c.rest, 0)
	if end < 0 || !c.decode(encoded) {
		c.err = invalidf("record %d of %d is malformed or cut short", c.index, c.count)
		return false
	}
	c.rest = c.rest[end:]
	c.index++
	return true
}

func (c *cursor) decode(encoded []byte) bool {
	timeDelta, pos := varint(encoded, 1) // after the unused attributes
	offsetDelta, start := varint(encoded, pos)
	c.Key, pos = field(encoded, start)
	c.Value, pos = field(encoded, pos)
	headersAt := pos
	headers, pos := varint(encoded, pos)
	for ; headers > 0 && pos >= 0; headers-- {
		var key []byte
		if key, pos = field(encoded, pos); key == nil {
			return false
		}
		_, pos = field(encoded, pos)
	}
	if pos != len(encoded) || headers != 0 || offsetDelta < math.MinInt32 || offsetDelta > math.MaxInt32 {
		return false
	}
	c.place(offsetDelta, timeDelta)
	c.size, c.content, c.headers = len(encoded), encoded[start:], encoded[headersAt:]
	return true
}

func (c *cursor) place(offsetDelta, timeDelta int64) {
	c.Offset, c.Timestamp = c.baseOffset+offsetDelta, c.baseTimestamp
	if !c.ignoreDeltas {
		c.Timestamp += timeDelta
	}
}

// shortVarint is varint for one or two bytes. It fails on more, and at the buffer's last byte.
func shortVarint(buf []byte, pos int) (value, next int) {
	if pos < 0 || pos+1 >= len(buf) {
		return 0, -1
	}
	if value, next = int(buf[pos]), pos+1; value >= 0x80 {
		if value, next = value&0x7f|int(buf[next])<<7, next+1; value >= 1<<14 {
			return 0, -1
		}
	}
	return value>>1 ^ -(value & 1), next
}

// varint reads a zigzag varint at pos and returns the position after it. That
// is negative on failure or if pos was, so a run of reads needs one check.
func varint(buf []byte, pos int) (value int64, next int) {
	if uint(pos) >= uint(len(buf)) {
		return 0, -1
	}
	if first := buf[pos]; first < 0x80 {
		return int64(first>>1) ^ -int64(first&1), pos + 1
	}
	if pos+1 < len(buf) && buf[pos+1] < 0x80 {
		zigzag := int64(buf[pos]&0x7f) | int64(buf[pos+1])<<7
		return zigzag>>1 ^ -(zigzag & 1), pos + 2
	}
	value, n := binary.Varint(buf[pos:])
	if n <= 0 {
		return 0, -1
	}
	return value, pos + n
}

// field reads a length and that many bytes, or nil for a negative length. It
// fails as varint does.
func field(buf []byte, pos int) (value []byte, next int) {
	length, start := varint(buf, pos)
	switch {
	case start < 0 || start-pos > binary.MaxVarintLen32 || length > int64(len(buf)-start) || length < math.MinInt32:
		return nil, -1
	case length < 0:
		return nil, start
	}
	end := start + int(length)
	return buf[start:end:end], end
}

func appendField(dst, value []byte) []byte {
	if value == nil {
		return binary.AppendVarint(dst, -1)
	}
	return append(binary.AppendVarint(dst, int64(len(value))), value...)
}

// appendRecordPrefix appends all that comes before a record's key.
func appendRecordPrefix(dst []byte, timeDelta, offsetDelta int64, contentSize int) []byte {
	var buf [1 + 2*binary.MaxVarintLen64]byte
	fixed := binary.AppendVarint(binary.AppendVarint(buf[:1], timeDelta), offsetDelta)
	return append(binary.AppendVarint(dst, int64(len(fixed)+contentSize)), fixed...)
}

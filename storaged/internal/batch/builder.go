package batch

import (
	"encoding/binary"
	"math"
)

// Producer identifies the idempotent producer of a batch.
type Producer struct {
	ID            int64
	Epoch         int16
	BaseSequence  int32
	Transactional bool
}

// Builder makes batches as a producer would send them: at offset 0 and with no
// leader epoch. The zero value makes uncompressed batches with no producer id.
type Builder struct {
	Compression Compression
	Producer    *Producer

	records, content            []byte
	count                       int32
	baseTimestamp, maxTimestamp int64
}

// Add copies one record in. A nil key or value is null.
func (b *Builder) Add(timestamp int64, key, value []byte, headers ...Header) {
	if b.count == 0 {
		b.baseTimestamp, b.maxTimestamp = timestamp, NoTimestamp
	}
	b.maxTimestamp = max(b.maxTimestamp, timestamp)
	b.content = appendField(appendField(b.content[:0], key), value)
	b.content = binary.AppendVarint(b.content, int64(len(headers)))
	for _, h := range headers {
		b.content = append(binary.AppendVarint(b.content, int64(len(h.Key))), h.Key...)
		b.content = appendField(b.content, h.Value)
	}
	b.records = appendRecordPrefix(b.records, timestamp-b.baseTimestamp, int64(b.count), len(b.content))
	b.records = append(b.records, b.content...)
	b.count++
}

// Count returns the number of records added since the last Build.
func (b *Builder) Count() int { return int(b.count) }

// Size returns the size that the batch would have without compression.
func (b *Builder) Size() int { return HeaderSize + len(b.records) }

// Build returns the records as a batch in new memory, and empties the builder.
// It panics if Compression names no codec or the batch passes 2 GiB.
func (b *Builder) Build() Batch {
	producer := Producer{ID: NoProducerID, Epoch: -1, BaseSequence: -1}
	if b.Producer != nil {
		producer = *b.Producer
	}
	header := make(Batch, HeaderSize, b.Size())
	header[posMagic] = magicV2
	header.SetLeaderEpoch(-1)
	header.setFlag(flagTransactional, producer.Transactional)
	header.putInt32(posLastOffsetDelta, b.count-1)
	header.putInt64(posBaseTimestamp, b.baseTimestamp)
	header.putInt64(posMaxTimestamp, b.maxTimestamp)
	header.putInt64(posProducerID, producer.ID)
	binary.BigEndian.PutUint16(header[posProducerEpoch:], uint16(producer.Epoch))
	header.putInt32(posBaseSequence, producer.BaseSequence)
	header.putInt32(posCount, b.count)

	p := newPacker(header, b.Compression, math.MaxInt32)
	p.write(b.records)
	built, err := p.finish()
	if err != nil {
		panic("batch: Builder: " + err.Error())
	}
	b.records, b.count = b.records[:0], 0
	return built
}

package batch

import (
	"errors"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Rules are the topic configs that decide what a leader accepts and stores.
// Start from DefaultRules: in the zero value every limit is zero.
type Rules struct {
	MaxMessageBytes int
	// MaxDecompressedMessageBytes limits each record of a compressed batch.
	MaxDecompressedMessageBytes int
	// Compacted topics refuse records that have no key.
	Compacted bool
	// LogAppendTime replaces the producer's times with the leader's.
	LogAppendTime                             bool
	TimestampBeforeMaxMs, TimestampAfterMaxMs int64
	// Recompress stores every batch with Compression, whatever it came with.
	Recompress  bool
	Compression Compression
}

// DefaultRules returns Kafka's defaults.
func DefaultRules() Rules {
	return Rules{
		MaxMessageBytes:             1<<20 + PrefixSize,
		MaxDecompressedMessageBytes: math.MaxInt32 - 8,
		TimestampBeforeMaxMs:        math.MaxInt64,
		TimestampAfterMaxMs:         3_600_000,
	}
}

// Validate checks what a producer sent for one partition, at time now in
// milliseconds, and returns the batch to store once it has its offset and
// epoch. That is buf itself, with its times corrected in place, unless the
// codec must change or the records are not numbered 0, 1, 2...
//
// Errors wrap the code that Kafka answers with.
func Validate(buf []byte, rules Rules, now int64) (Batch, error) {
	b, err := onlyBatch(buf)
	if err != nil {
		return nil, err
	}
	if err := rules.checkHeader(b); err != nil {
		return nil, err
	}
	body, space, err := b.unpack()
	if err != nil {
		return nil, err
	}
	defer space.release()
	found, err := rules.checkRecords(b, body, now)
	if err != nil {
		return nil, err
	}
	if rules.LogAppendTime {
		found.maxTimestamp = now
	}
	target := Compression{Codec: b.Codec()}
	if rules.Recompress {
		target = rules.Compression
	}
	if target.Codec != b.Codec() || found.misnumbered {
		return rules.rebuild(b, body, target, found)
	}
	if b.MaxTimestamp() != found.maxTimestamp || b.IsLogAppendTime() != rules.LogAppendTime {
		b.setMaxTimestamp(found.maxTimestamp, rules.LogAppendTime)
		b.seal()
	}
	return b, nil
}

func (b Batch) setMaxTimestamp(timestamp int64, logAppendTime bool) {
	b.putInt64(posMaxTimestamp, timestamp)
	b.setFlag(flagLogAppendTime, logAppendTime)
}

func onlyBatch(buf []byte) (Batch, error) {
	b, rest, err := Next(buf)
	switch {
	case errors.Is(err, ErrShort):
		return nil, invalidf("the request holds no whole record batch for the partition")
	case errors.Is(err, ErrOldFormat):
		return nil, invalidf("%v", err)
	case err != nil:
		return nil, err
	case len(rest) > 0:
		return nil, invalidf("the request must hold exactly one record batch for the partition, but %d bytes follow it", len(rest))
	}
	return b, nil
}

// checkHeader goes in Kafka's order, which decides the code for a batch that
// has several faults.
func (r *Rules) checkHeader(b Batch) error {
	if b.BaseOffset() != 0 {
		return invalidf("the batch's base offset is %d, not 0", b.BaseOffset())
	}
	if len(b) > r.MaxMessageBytes {
		return failf(kerr.MessageTooLarge, "the batch is %d bytes, and max.message.bytes is %d", len(b), r.MaxMessageBytes)
	}
	if err := b.CheckCRC(); err != nil {
		return err
	}
	switch {
	case b.Count() <= 0 || b.Count()-1 != b.LastOffsetDelta():
		return invalidf("the batch counts %d records, but its last offset delta is %d", b.Count(), b.LastOffsetDelta())
	case b.IsControl():
		return invalidf("clients may not write control records")
	case b.HasProducerID() && b.BaseSequence() < 0:
		return invalidf("the batch of producer %d has the negative sequence %d", b.ProducerID(), b.BaseSequence())
	case b.IsTransactional():
		return failf(kerr.InvalidTxnState, "transactions are not supported; unset transactional.id")
	case b.IsLogAppendTime() && r.LogAppendTime:
		return failf(kerr.InvalidTimestamp, "producers may not set the timestamp type to LogAppendTime")
	}
	return nil
}

// findings is what a pass over the records learned.
type findings struct {
	firstTimestamp, maxTimestamp int64
	misnumbered                  bool
}

// producerCursor reads the times that the producer gave its records, even if
// it marked the batch as LogAppendTime.
func (b Batch) producerCursor(body []byte) cursor {
	return cursor{rest: body, count: b.Count(), baseTimestamp: b.BaseTimestamp()}
}

func (r *Rules) checkRecords(b Batch, body []byte, now int64) (findings, error) {
	found := findings{maxTimestamp: NoTimestamp}
	maxSize := math.MaxInt
	if b.Codec() != None {
		maxSize = r.MaxDecompressedMessageBytes
	}
	// A bad time anywhere outranks a missing key, so that one waits for the end.
	keyless := int64(-1)
	c := b.producerCursor(body)
	for i := int64(0); c.next(); i++ {
		switch {
		case c.size > maxSize:
			return found, invalidf("record %d is %d bytes once decompressed, and max.decompressed.message.bytes is %d", i, c.size, maxSize)
		case c.Key == nil && r.Compacted:
			keyless = i
		case !r.timely(c.Timestamp, now):
			return found, failf(kerr.InvalidTimestamp,
				"record %d has timestamp %d at time %d; message.timestamp.before.max.ms is %d and message.timestamp.after.max.ms is %d",
				i, c.Timestamp, now, r.TimestampBeforeMaxMs, r.TimestampAfterMaxMs)
		}
		if i == 0 {
			found.firstTimestamp = c.Timestamp
		}
		found.maxTimestamp = max(found.maxTimestamp, c.Timestamp)
		found.misnumbered = found.misnumbered || c.Offset != i
	}
	if c.err == nil && keyless >= 0 {
		return found, invalidf("record %d has no key, which a compacted topic needs", keyless)
	}
	return found, c.err
}

// timely compares distances as unsigned numbers, which cannot overflow.
func (r *Rules) timely(timestamp, now int64) bool {
	switch {
	case r.LogAppendTime || timestamp == NoTimestamp:
		return true
	case timestamp <= now:
		return uint64(now-timestamp) <= uint64(r.TimestampBeforeMaxMs)
	default:
		return uint64(timestamp-now) <= uint64(r.TimestampAfterMaxMs)
	}
}

// rebuild writes records that checkRecords has passed into a new batch.
func (r *Rules) rebuild(b Batch, body []byte, target Compression, found findings) (Batch, error) {
	header := append(make(Batch, 0, len(b)), b[:HeaderSize]...)
	header.setFlag(flagDeleteHorizon, false)
	header.putInt64(posBaseTimestamp, found.firstTimestamp)
	header.setMaxTimestamp(found.maxTimestamp, r.LogAppendTime)
	p := newPacker(header, target, r.MaxMessageBytes)
	c := b.producerCursor(body)
	for i := int64(0); p.err == nil && c.next(); i++ {
		c.Offset = i
		p.add(&c.Record)
	}
	return p.finish()
}

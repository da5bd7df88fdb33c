package replication

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"github.com/cordwood-io/cordwood/internal/kafkaid"
	"github.com/cordwood-io/cordwood/storaged/internal/replication/isr"
)

// A frame of protocol version 1 is a header and then whole record batches. Integers are big-endian.
//
//	batch bytes uint32 | kind uint8 | topic id [16] | partition, epoch, last epoch int32 |
//	session, incarnation, offset, log start, high watermark, epoch start int64
//
// Kind 0 is a heartbeat. A frame of an unknown kind, or for an unknown partition, is ignored.
const headerSize = 4 + 1 + 16 + 3*4 + 6*8

const (
	// maxFrameBatches is above any batch that a log can hold.
	maxFrameBatches = 1<<31 - 1
	// keptBuffer is the largest buffer that a connection keeps between frames.
	keptBuffer = 2 << 20
	readBuffer = 64 << 10
)

// wireID names a partition to a peer. A topic that is made again under its old name gets another.
type wireID struct {
	topic     kafkaid.ID
	partition int32
}

func appendHeader(b []byte, id wireID, msg *isr.Message, batchBytes int) []byte {
	b = binary.BigEndian.AppendUint32(b, uint32(batchBytes))
	b = append(b, byte(msg.Kind))
	b = append(b, id.topic[:]...)
	for _, v := range [...]int32{id.partition, msg.Epoch, msg.LastEpoch} {
		b = binary.BigEndian.AppendUint32(b, uint32(v))
	}
	for _, v := range [...]int64{msg.Session, msg.Incarnation, msg.Offset, msg.LogStart, msg.HighWatermark, msg.EpochStart} {
		b = binary.BigEndian.AppendUint64(b, uint64(v))
	}
	return b
}

// frameReader reads frames into one reused buffer.
type frameReader struct {
	in      *bufio.Reader
	batches []byte
}

func newFrameReader(in io.Reader) *frameReader {
	return &frameReader{in: bufio.NewReaderSize(in, readBuffer)}
}

// read gives a message whose batches are valid until the next call.
func (f *frameReader) read() (id wireID, msg isr.Message, err error) {
	h, err := f.in.Peek(headerSize)
	if err != nil {
		return id, msg, err
	}
	int32At := func(i int) int32 { return int32(binary.BigEndian.Uint32(h[21+4*i:])) }
	int64At := func(i int) int64 { return int64(binary.BigEndian.Uint64(h[33+8*i:])) }
	size := binary.BigEndian.Uint32(h)
	id = wireID{kafkaid.ID(h[5:21]), int32At(0)}
	msg = isr.Message{
		Kind: isr.Kind(h[4]), Epoch: int32At(1), LastEpoch: int32At(2),
		Session: int64At(0), Incarnation: int64At(1), Offset: int64At(2),
		LogStart: int64At(3), HighWatermark: int64At(4), EpochStart: int64At(5),
	}
	if size > maxFrameBatches {
		return id, msg, fmt.Errorf("a frame claims %d bytes", size)
	}
	if _, err := f.in.Discard(headerSize); err != nil {
		return id, msg, err
	}
	msg.Batches, err = f.readBatches(int(size))
	return id, msg, err
}

// readBatches grows the buffer only as fast as bytes arrive.
func (f *frameReader) readBatches(size int) ([]byte, error) {
	b := f.batches[:0]
	for len(b) < size {
		if len(b) == cap(b) {
			b = slices.Grow(b, min(size-len(b), max(len(b), readBuffer)))
		}
		n, err := io.ReadFull(f.in, b[len(b):min(size, cap(b))])
		if err != nil {
			return nil, err
		}
		b = b[:len(b)+n]
	}
	if cap(b) <= keptBuffer {
		f.batches = b
	}
	return b, nil
}

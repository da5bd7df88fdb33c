package batch

import (
	"encoding/binary"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kerr"
)

const (
	xerialBlockSize = 32 << 10
	zstdWindow      = 256 << 10
)

// compressor is a reusable stream compressor.
type compressor interface {
	io.WriteCloser
	Reset(io.Writer)
}

var (
	compressorGate  = newGate()
	compressorPools sync.Map // Compression to *sync.Pool of compressor
)

func newCompressor(c Compression) (compressor, error) {
	switch c.Codec {
	case Gzip:
		if c.Level == 0 {
			c.Level = gzip.DefaultCompression
		}
		return gzip.NewWriterLevel(nil, c.Level)
	case Snappy:
		return &blockWriter{header: xerialHeader, blockSize: xerialBlockSize, appendBlock: xerialBlocks()}, nil
	case LZ4:
		return &blockWriter{header: lz4Header, trailer: make([]byte, 4), blockSize: lz4BlockSize, appendBlock: lz4Blocks(c.Level)}, nil
	case Zstd:
		level := zstd.SpeedDefault
		if c.Level != 0 {
			// The library's highest setting needs over 30 MiB of tables.
			level = min(zstd.EncoderLevelFromZstd(c.Level), zstd.SpeedBetterCompression)
		}
		return zstd.NewWriter(nil, zstd.WithEncoderLevel(level), zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(zstdWindow), zstd.WithLowerEncoderMem(true), zstd.WithEncoderCRC(false))
	default:
		return nil, fmt.Errorf("cannot compress with %s", c.Codec)
	}
}

func xerialBlocks() func(dst, src []byte) []byte {
	scratch := make([]byte, snappy.MaxEncodedLen(xerialBlockSize))
	return func(dst, src []byte) []byte {
		block := snappy.Encode(scratch, src)
		return append(binary.BigEndian.AppendUint32(dst, uint32(len(block))), block...)
	}
}

// blockWriter is a compressor for the framings that are a header, blocks
// compressed one by one, and a trailer.
type blockWriter struct {
	header, trailer []byte
	blockSize       int
	appendBlock     func(dst, src []byte) []byte

	out            io.Writer
	plain, encoded []byte
}

func (w *blockWriter) Reset(out io.Writer) {
	w.out, w.plain, w.encoded = out, w.plain[:0], append(w.encoded[:0], w.header...)
}

func (w *blockWriter) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		n := min(len(rest), w.blockSize-len(w.plain))
		w.plain, rest = append(w.plain, rest[:n]...), rest[n:]
		if len(w.plain) == w.blockSize {
			if err := w.flush(nil); err != nil {
				return 0, err
			}
		}
	}
	return len(p), nil
}

func (w *blockWriter) Close() error { return w.flush(w.trailer) }

func (w *blockWriter) flush(trailer []byte) error {
	if len(w.plain) > 0 {
		w.encoded = w.appendBlock(w.encoded, w.plain)
	}
	w.encoded = append(w.encoded, trailer...)
	_, err := w.out.Write(w.encoded)
	w.plain, w.encoded = w.plain[:0], w.encoded[:0]
	return err
}

// boundedBatch collects a batch and refuses to let it pass a size.
type boundedBatch struct {
	Batch
	limit int
}

func (b *boundedBatch) Write(p []byte) (int, error) {
	if len(b.Batch)+len(p) > b.limit {
		return 0, failf(kerr.MessageTooLarge, "with codec %s the batch is larger than the limit of %d bytes", b.Codec(), b.limit)
	}
	b.Batch = append(b.Batch, p...)
	return len(p), nil
}

// packer streams records through a codec onto a header. The first error sticks
// and is returned by finish, which must be called.
type packer struct {
	out        boundedBatch
	sink       io.Writer
	compressor compressor
	pool       *sync.Pool
	prefix     []byte
	err        error
}

func newPacker(header Batch, c Compression, limit int) *packer {
	header.setCodec(c.Codec)
	p := &packer{out: boundedBatch{Batch: header, limit: limit}}
	p.sink = &p.out
	if c.Codec == None {
		return p
	}
	compressorGate <- struct{}{}
	pool, _ := compressorPools.LoadOrStore(c, new(sync.Pool))
	p.pool, _ = pool.(*sync.Pool)
	if p.compressor, _ = p.pool.Get().(compressor); p.compressor == nil {
		if p.compressor, p.err = newCompressor(c); p.err != nil {
			p.compressor = nil
			<-compressorGate
			return p
		}
	}
	p.compressor.Reset(&p.out)
	p.sink = p.compressor
	return p
}

func (p *packer) write(encoded []byte) {
	if p.err == nil {
		_, p.err = p.sink.Write(encoded)
	}
}

// add writes r with deltas that count from the header's base offset and time.
func (p *packer) add(r *Record) {
	p.prefix = appendRecordPrefix(p.prefix[:0], r.Timestamp-p.out.BaseTimestamp(), r.Offset-p.out.BaseOffset(), len(r.content))
	p.write(p.prefix)
	p.write(r.content)
}

func (p *packer) finish() (Batch, error) {
	if p.compressor != nil {
		if err := p.compressor.Close(); p.err == nil {
			p.err = err
		}
		p.compressor.Reset(io.Discard)
		p.pool.Put(p.compressor)
		<-compressorGate
	}
	if p.err != nil {
		return nil, p.err
	}
	return p.out.seal(), nil
}

package batch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/bits"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
)

// xerialHeader opens the snappy framing that Java writes: a magic string, a
// version and the oldest version that can read it.
var xerialHeader = []byte("\x82SNAPPY\x00\x00\x00\x00\x01\x00\x00\x00\x01")

const xerialMagicSize = 8

// decoders is the state that codecs reuse from batch to batch.
type decoders struct {
	source bytes.Reader
	probe  [1]byte
	gzip   gzip.Reader
	zstd   *zstd.Decoder
}

// decompress unpacks src into the workspace's buffer, or returns errNoRoom.
func (w *workspace) decompress(codec Codec, src []byte) ([]byte, error) {
	var n int
	var err error
	switch codec {
	case Gzip:
		n, err = w.gunzip(src)
	case Snappy:
		n, err = unsnappy(w.buf, src)
	case LZ4:
		n, err = unlz4(w.buf, src)
	default:
		return w.unzstd(src)
	}
	return w.buf[:n], err
}

func (w *workspace) gunzip(src []byte) (int, error) {
	w.source.Reset(src)
	defer w.source.Reset(nil)
	if err := w.gzip.Reset(&w.source); err != nil {
		return 0, err
	}
	for filled := 0; ; {
		room := w.buf[filled:]
		if len(room) == 0 {
			room = w.probe[:]
		}
		n, err := w.gzip.Read(room)
		filled += n
		switch {
		case filled > len(w.buf):
			return 0, errNoRoom
		case errors.Is(err, io.EOF):
			return filled, nil
		case err != nil:
			return 0, err
		}
	}
}

// unsnappy reads Java's framing or, without its magic, one bare block.
func unsnappy(dst, src []byte) (int, error) {
	if !bytes.HasPrefix(src, xerialHeader[:xerialMagicSize]) {
		return unsnappyBlock(dst, src)
	}
	if len(src) < len(xerialHeader) {
		return 0, io.ErrUnexpectedEOF
	}
	filled := 0
	for src = src[len(xerialHeader):]; len(src) > 0; {
		if len(src) < 4 || int64(binary.BigEndian.Uint32(src)) > int64(len(src)-4) {
			return 0, io.ErrUnexpectedEOF
		}
		end := 4 + int(binary.BigEndian.Uint32(src))
		n, err := unsnappyBlock(dst[filled:], src[4:end])
		if err != nil {
			return 0, err
		}
		filled, src = filled+n, src[end:]
	}
	return filled, nil
}

func unsnappyBlock(dst, block []byte) (int, error) {
	n, err := snappy.DecodedLen(block)
	if err != nil {
		return 0, err
	}
	if n > len(dst) {
		return 0, errNoRoom
	}
	// Strict, because the faster decoder also takes S2's extensions, which no
	// Java consumer could read back.
	_, err = snappy.DecodeStrict(dst[:n], block)
	return n, err
}

func (w *workspace) unzstd(src []byte) ([]byte, error) {
	if w.zstd == nil {
		decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), w.zstdLimit())
		if err != nil {
			return nil, err
		}
		w.zstd = decoder
	}
	if w.large {
		src = narrowZstdWindow(src, len(w.buf))
	}
	body, err := w.zstd.DecodeAll(src, w.buf[:0])
	// At the very end of a small buffer the decoder reports a lack of room as
	// corruption, so the large one gets the last word.
	if errors.Is(err, zstd.ErrDecoderSizeExceeded) || err != nil && !w.large {
		return nil, errNoRoom
	}
	return body, err
}

// narrowZstdWindow returns the frame with a window no larger than limit. The
// decoder refuses larger ones, yet at its highest levels Java declares 128 MiB
// for any batch, however small.
func narrowZstdWindow(frame []byte, limit int) []byte {
	const posWindow, minWindowLog = 5, 10
	var header zstd.Header
	if header.Decode(frame) != nil || header.Skippable || header.SingleSegment || header.WindowSize <= uint64(limit) {
		return frame
	}
	frame = bytes.Clone(frame)
	frame[posWindow] = byte(bits.Len(uint(limit))-1-minWindowLog) << 3
	return frame
}

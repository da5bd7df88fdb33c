package batch

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kerr"
)

// repack returns an uncompressed batch with its records packed by pack.
func repack(b Batch, codec Codec, pack func([]byte) []byte) Batch {
	packed := slices.Concat(b[:HeaderSize], pack(b[HeaderSize:]))
	packed.setCodec(codec)
	return packed.seal()
}

func stream(t *testing.T, open func(io.Writer) (io.WriteCloser, error)) func([]byte) []byte {
	return func(plain []byte) []byte {
		var out bytes.Buffer
		w, err := open(&out)
		if err != nil {
			t.Fatal(err)
		}
		_, err = w.Write(plain)
		if err := errors.Join(err, w.Close()); err != nil {
			t.Fatal(err)
		}
		return out.Bytes()
	}
}

func lz4Frames(t *testing.T, options ...lz4.Option) func([]byte) []byte {
	return stream(t, func(out io.Writer) (io.WriteCloser, error) {
		w := lz4.NewWriter(out)
		return w, w.Apply(options...)
	})
}

func sameRecords(a, b []plain) bool {
	return slices.EqualFunc(a, b, func(a, b plain) bool { return a.Offset == b.Offset && bytes.Equal(a.Value, b.Value) })
}

func TestFramingsOfOtherWriters(t *testing.T) {
	editLZ4 := func(edit func([]byte)) func([]byte) []byte {
		return func(plain []byte) []byte {
			frame := lz4Frames(t, lz4.BlockChecksumOption(true))(plain)
			edit(frame)
			return frame
		}
	}
	lz4Flags := func(flip byte) func([]byte) []byte {
		return editLZ4(func(f []byte) { f[4] ^= flip; f[6] = byte(xxh32(f[4:6]) >> 8) })
	}
	hugeWindow := func(plain []byte) []byte {
		frame := stream(t, func(out io.Writer) (io.WriteCloser, error) { return zstd.NewWriter(out) })(plain)
		frame[5] = (27 - 10) << 3
		return frame
	}
	for _, records := range [][]plain{numbered(300, 1000), numbered(300, 10_000)} {
		uncompressed := build(None, records...)
		for name, c := range map[string]struct {
			codec Codec
			pack  func([]byte) []byte
			ok    bool
		}{
			"bare snappy":               {Snappy, func(p []byte) []byte { return snappy.Encode(nil, p) }, true},
			"snappy with S2 extensions": {Snappy, func(p []byte) []byte { return s2.EncodeBetter(nil, p) }, false},
			"snappy's stream format":    {Snappy, stream(t, func(w io.Writer) (io.WriteCloser, error) { return snappy.NewBufferedWriter(w), nil }), false},
			"lz4 with 4 MiB blocks":     {LZ4, lz4Frames(t), true},
			"lz4 with size and sums":    {LZ4, lz4Frames(t, lz4.BlockSizeOption(lz4.Block64Kb), lz4.BlockChecksumOption(true), lz4.SizeOption(uint64(len(uncompressed)-HeaderSize))), true},
			"lz4 bad content checksum":  {LZ4, editLZ4(func(f []byte) { f[len(f)-1]++ }), true},
			"lz4 bad block checksum":    {LZ4, editLZ4(func(f []byte) { f[len(f)-9]++ }), false},
			"lz4 bad header checksum":   {LZ4, editLZ4(func(f []byte) { f[6]++ }), false},
			"lz4 linked blocks":         {LZ4, lz4Flags(lz4Independent), false},
			"lz4 dictionary":            {LZ4, lz4Flags(1), false},
			"zstd with 128 MiB window":  {Zstd, hugeWindow, true},
		} {
			rules := DefaultRules()
			rules.MaxMessageBytes = 10 << 20
			b, err := Validate(repack(uncompressed, c.codec, c.pack), rules, now)
			if c.ok && (err != nil || !sameRecords(records, recordsOf(t, b))) || !c.ok && !errors.Is(err, kerr.InvalidRecord) {
				t.Errorf("%s, %d bytes: %v", name, len(uncompressed), err)
			}
		}
	}
}

func TestEveryLevelRoundTrips(t *testing.T) {
	records := numbered(100, 1000)
	noise := make([]byte, 150_000)
	if _, err := rand.NewChaCha8([32]byte{}).Read(noise); err != nil {
		t.Fatal(err)
	}
	records[50].Value = noise
	sizes := map[Compression]int{}
	for codec, levels := range map[Codec][]int{Gzip: {-1, 1, 9}, Snappy: {0}, LZ4: {1, 9, 17}, Zstd: {-131072, 3, 22}} {
		for _, level := range levels {
			rules := DefaultRules()
			rules.Recompress, rules.Compression = true, Compression{codec, level}
			b, err := Validate(build(None, records...), rules, now)
			if err != nil || !sameRecords(records, recordsOf(t, b)) {
				t.Fatalf("%v: %v", rules.Compression, err)
			}
			sizes[rules.Compression] = len(b)
		}
	}
	if sizes[Compression{Gzip, 1}] == sizes[Compression{Gzip, 9}] || sizes[Compression{LZ4, 9}] == sizes[Compression{LZ4, 17}] ||
		sizes[Compression{Zstd, -131072}] == sizes[Compression{Zstd, 22}] {
		t.Errorf("a level made no difference: %v", sizes)
	}
	ours := build(LZ4, records...)
	theirs, err := io.ReadAll(lz4.NewReader(bytes.NewReader(ours[HeaderSize:])))
	if err != nil || !bytes.Equal(theirs, build(None, records...)[HeaderSize:]) {
		t.Errorf("the library cannot read our LZ4 frame: %v", err)
	}
}

func TestBatchesThatExpandEnormouslyAreRefusedInBoundedMemory(t *testing.T) {
	const limit, senders = 16 << 20, 16
	setLimit := func(bytes int) {
		if err := SetDecompressionLimit(bytes); err != nil {
			t.Fatal(err)
		}
	}
	setLimit(limit)
	defer setLimit(DefaultDecompressionLimit)
	for _, codec := range allCodecs[1:] {
		fits, bomb := build(codec, plain{Value: make([]byte, limit-100)}), build(codec, plain{Value: make([]byte, limit+100)})
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		var wg sync.WaitGroup
		for range senders {
			wg.Go(func() {
				if _, err := Validate(bomb, DefaultRules(), now); !errors.Is(err, kerr.MessageTooLarge) {
					t.Errorf("%s: %v", codec, err)
				}
			})
		}
		wg.Wait()
		runtime.ReadMemStats(&after)
		if each := (after.TotalAlloc - before.TotalAlloc) / senders; each > limit/2 {
			t.Errorf("%s: each refusal allocated %d bytes", codec, each)
		}
		if _, err := Validate(fits, DefaultRules(), now); err != nil {
			t.Errorf("%s just under the limit: %v", codec, err)
		}
	}
}

func TestOrdinaryBatchesPassWhileTheLargeBufferIsBusy(t *testing.T) {
	small, large := build(LZ4, numbered(10, 100)...), build(LZ4, plain{Value: make([]byte, 2*smallSize)})
	busy, err := acquireLarge()
	if err != nil {
		t.Fatal(err)
	}
	var waiting sync.WaitGroup
	for range 2 * maxParallel {
		waiting.Go(func() {
			if _, err := Validate(large, DefaultRules(), now); err != nil {
				t.Error(err)
			}
		})
	}
	for range 1000 {
		if _, err := Validate(small, DefaultRules(), now); err != nil {
			t.Error(err)
		}
		runtime.Gosched()
	}
	busy.release()
	waiting.Wait()
}

package batch

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kerr"
)

func TestValidateAnswersWithKafkasCodes(t *testing.T) {
	edit := func(change func(Batch)) []byte {
		b := build(None, numbered(3, 10)...)
		change(b)
		return b.seal()
	}
	good := edit(func(Batch) {})
	at := func(timestamp int64) []byte { return build(LZ4, plain{Timestamp: timestamp}) }
	compacted := func(r *Rules) { r.Compacted = true }
	for name, c := range map[string]struct {
		buf   []byte
		rules func(*Rules)
		want  error
	}{
		"good":                   {buf: good},
		"nothing":                {want: kerr.InvalidRecord},
		"cut short":              {buf: good[:70], want: kerr.InvalidRecord},
		"two batches":            {buf: slices.Concat(good, good), want: kerr.InvalidRecord},
		"old format":             {buf: oldMessage(), want: kerr.InvalidRecord},
		"flipped bit":            {buf: append(slices.Clone(good[:len(good)-1]), 1), want: kerr.CorruptMessage},
		"base offset":            {buf: edit(func(b Batch) { b.SetBaseOffset(1) }), want: kerr.InvalidRecord},
		"no records":             {buf: Batch(good).Emptied(nil), want: kerr.InvalidRecord},
		"count against delta":    {buf: edit(func(b Batch) { b.putInt32(posCount, 2) }), want: kerr.InvalidRecord},
		"fewer than counted":     {buf: edit(func(b Batch) { b.putInt32(posCount, 4); b.putInt32(posLastOffsetDelta, 3) }), want: kerr.InvalidRecord},
		"more than counted":      {buf: edit(func(b Batch) { b.putInt32(posCount, 2); b.putInt32(posLastOffsetDelta, 1) }), want: kerr.InvalidRecord},
		"record length":          {buf: edit(func(b Batch) { b[HeaderSize] += 2 }), want: kerr.InvalidRecord},
		"negative header count":  {buf: edit(func(b Batch) { b[len(b)-1] = 1 }), want: kerr.InvalidRecord},
		"control":                {buf: NewMarker(Producer{ID: 1}, Marker{}, now), want: kerr.InvalidRecord},
		"negative sequence":      {buf: edit(func(b Batch) { b.putInt32(posBaseSequence, -1) }), want: kerr.InvalidRecord},
		"transactional":          {buf: edit(func(b Batch) { b.setFlag(flagTransactional, true) }), want: kerr.InvalidTxnState},
		"unknown codec":          {buf: edit(func(b Batch) { b.setCodec(5) }), want: kerr.UnsupportedCompressionType},
		"not the stated codec":   {buf: edit(func(b Batch) { b.setCodec(Zstd) }), want: kerr.InvalidRecord},
		"at the size limit":      {good, func(r *Rules) { r.MaxMessageBytes = len(good) }, nil},
		"over the size limit":    {good, func(r *Rules) { r.MaxMessageBytes = len(good) - 1 }, kerr.MessageTooLarge},
		"too large uncompressed": {build(Gzip, numbered(1, 2<<20)...), func(r *Rules) { r.Recompress = true }, kerr.MessageTooLarge},
		"large record inside":    {build(Gzip, numbered(1, 200)...), func(r *Rules) { r.MaxDecompressedMessageBytes = 200 }, kerr.InvalidRecord},
		"large plain record":     {build(None, numbered(1, 200)...), func(r *Rules) { r.MaxDecompressedMessageBytes = 200 }, nil},
		"no key":                 {at(now), compacted, kerr.InvalidRecord},
		"empty key":              {build(None, plain{Key: []byte{}}), compacted, nil},
		"no key, then bad time":  {build(None, plain{}, plain{Key: []byte("k"), Timestamp: 2 * now}), compacted, kerr.InvalidTimestamp},
		"an hour ahead":          {buf: at(now + 3_600_000)},
		"further ahead":          {buf: at(now + 3_600_001), want: kerr.InvalidTimestamp},
		"too old":                {at(now - 11), func(r *Rules) { r.TimestampBeforeMaxMs = 10 }, kerr.InvalidTimestamp},
		"old enough to overflow": {at(math.MinInt64), func(r *Rules) { r.TimestampBeforeMaxMs = 10 }, kerr.InvalidTimestamp},
		"no time":                {at(NoTimestamp), func(r *Rules) { r.TimestampBeforeMaxMs = 10 }, nil},
		"time to be replaced":    {at(2 * now), func(r *Rules) { r.LogAppendTime = true }, nil},
		"claims LogAppendTime":   {edit(func(b Batch) { b.setFlag(flagLogAppendTime, true) }), func(r *Rules) { r.LogAppendTime = true }, kerr.InvalidTimestamp},
	} {
		rules := DefaultRules()
		if c.rules != nil {
			c.rules(&rules)
		}
		if _, err := Validate(slices.Clone(c.buf), rules, now); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestValidateCorrectsTimesInPlace(t *testing.T) {
	for _, codec := range allCodecs {
		want := build(codec, numbered(3, 10)...)
		sent := slices.Clone(want)
		sent.putInt64(posMaxTimestamp, NoTimestamp)
		got, err := Validate(sent.seal(), DefaultRules(), now)
		if err != nil || &got[0] != &sent[0] || !bytes.Equal(got, want) {
			t.Fatalf("%s: max timestamp %d, %v", codec, sent.MaxTimestamp(), err)
		}

		rules := DefaultRules()
		rules.LogAppendTime = true
		got, err = Validate(sent, rules, now+50)
		if err != nil || &got[0] != &sent[0] || got.BaseTimestamp() != now || recordsOf(t, got)[2].Timestamp != now+50 {
			t.Fatalf("%s with LogAppendTime: %v", codec, err)
		}
	}
}

func TestValidateRenumbersRecords(t *testing.T) {
	records := numbered(3, 10)
	for _, codec := range allCodecs {
		b := build(None, records...)
		p := newPacker(slices.Clone(b[:HeaderSize]), Compression{Codec: codec}, math.MaxInt32)
		for c := b.cursor(b[HeaderSize:]); c.next(); {
			c.Offset *= 5
			p.add(&c.Record)
		}
		sent, err := p.finish()
		if err != nil || recordsOf(t, sent)[2].Offset != 10 {
			t.Fatalf("%s: the test's batch has no gaps: %v", codec, err)
		}
		got, err := Validate(sent, DefaultRules(), now)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(records, recordsOf(t, got)); diff != "" {
			t.Errorf("%s: %s", codec, diff)
		}
	}
}

func TestValidateAllocatesNothing(t *testing.T) {
	// The gzip library allocates Huffman tables for some inputs.
	for _, codec := range []Codec{None, Snappy, LZ4, Zstd} {
		b := build(codec, numbered(256, 1024)...)
		allocations := testing.AllocsPerRun(100, func() {
			if _, err := Validate(b, DefaultRules(), now); err != nil {
				t.Fatal(err)
			}
		})
		if allocations > 0 {
			t.Errorf("%s: %v allocations", codec, allocations)
		}
	}
}

// FuzzValidate covers the header, the records and every codec's framing. It repairs the length and
// the CRC, which would otherwise stop nearly every input.
func FuzzValidate(f *testing.F) {
	for _, codec := range allCodecs {
		f.Add([]byte(build(codec, append(numbered(3, 40), plain{Headers: []Header{{[]byte("h"), nil}}})...)), uint8(codec))
	}
	f.Add([]byte(NewMarker(Producer{ID: 1}, Marker{}, now)), uint8(0))
	f.Add(oldMessage(), uint8(0))
	f.Fuzz(func(t *testing.T, data []byte, target uint8) {
		if b, rest, err := Next(data); err == nil && (len(b)+len(rest) != len(data) || IsOldMessage(data)) {
			t.Fatalf("Next split %d bytes into %d and %d", len(data), len(b), len(rest))
		}
		if len(data) < HeaderSize {
			return
		}
		sent := Batch(slices.Clone(data)).seal()
		if _, ok, err := sent.Marker(); ok && err != nil {
			t.Fatalf("a marker and an error: %v", err)
		}
		rules := DefaultRules()
		rules.Recompress, rules.Compression.Codec = target < 5, Codec(target%5)
		stored, err := Validate(sent, rules, now)
		if err != nil {
			if code := new(kerr.Error); !errors.As(err, &code) {
				t.Fatalf("an error without a code: %v", err)
			}
			return
		}
		records := recordsOf(t, stored)
		if len(records) != int(stored.Count()) || records[len(records)-1].Offset != stored.LastOffset() {
			t.Fatalf("%d records in a batch that counts %d", len(records), stored.Count())
		}
		if again, err := Validate(slices.Clone(stored), rules, now); err != nil || !bytes.Equal(again, stored) {
			t.Fatalf("a stored batch does not pass unchanged: %v", err)
		}
	})
}

func BenchmarkValidate(b *testing.B) {
	for _, shape := range [][2]int{{256, 1024}, {160, 100}, {1, 1024}} {
		for _, codec := range allCodecs {
			b.Run(fmt.Sprintf("%dx%dB/%s", shape[0], shape[1], codec), func(b *testing.B) {
				sent, rules := build(codec, numbered(shape[0], shape[1])...), DefaultRules()
				b.SetBytes(int64(shape[0] * shape[1]))
				b.ReportAllocs()
				for b.Loop() {
					if _, err := Validate(sent, rules, now); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}

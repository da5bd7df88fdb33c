package batch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"
)

const now = 1_700_000_000_000

var allCodecs = []Codec{None, Gzip, Snappy, LZ4, Zstd}

// plain is a record that owns its memory.
type plain struct {
	Offset, Timestamp int64
	Key, Value        []byte
	Headers           []Header
}

type fataler interface{ Fatalf(string, ...any) }

func recordsOf(t fataler, b Batch) (records []plain) {
	if err := b.CheckCRC(); err != nil || b.Size() != len(b) {
		t.Fatalf("a batch of %d bytes states %d: %v", len(b), b.Size(), err)
	}
	err := b.Each(func(r Record) bool {
		p := plain{Offset: r.Offset, Timestamp: r.Timestamp, Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value)}
		for h := range r.Headers() {
			p.Headers = append(p.Headers, Header{bytes.Clone(h.Key), bytes.Clone(h.Value)})
		}
		records = append(records, p)
		return true
	})
	if err != nil {
		t.Fatalf("Each: %v", err)
	}
	return records
}

func build(codec Codec, records ...plain) Batch {
	b := Builder{Compression: Compression{Codec: codec}, Producer: &Producer{ID: 7, Epoch: 2, BaseSequence: 40}}
	for _, r := range records {
		b.Add(r.Timestamp, r.Key, r.Value, r.Headers...)
	}
	return b.Build()
}

func numbered(count, valueSize int) (records []plain) {
	for i := range int64(count) {
		value := bytes.Repeat(fmt.Appendf(nil, "value %d,", i*i), valueSize)[:valueSize]
		records = append(records, plain{Offset: i, Timestamp: now - i, Key: fmt.Appendf(nil, "k%d", i), Value: value})
	}
	return records
}

func drawRecords(t *rapid.T) []plain {
	some := rapid.Map(rapid.SliceOfN(rapid.Byte(), 0, 200), func(b []byte) []byte { return append([]byte{}, b...) })
	nullable := rapid.OneOf(rapid.Just([]byte(nil)), some)
	records := make([]plain, rapid.IntRange(1, 70).Draw(t, "count"))
	for i := range records {
		records[i] = plain{
			Offset: int64(i), Timestamp: rapid.Int64Range(-1, now).Draw(t, "time"),
			Key: nullable.Draw(t, "key"), Value: nullable.Draw(t, "value"),
		}
		for range rapid.IntRange(0, 2).Draw(t, "headers") {
			records[i].Headers = append(records[i].Headers, Header{some.Draw(t, "name"), nullable.Draw(t, "header")})
		}
	}
	return records
}

func TestRecordsSurviveAnyChangeOfCodec(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		records := drawRecords(t)
		rules := DefaultRules()
		rules.Recompress, rules.Compression.Codec = true, rapid.SampledFrom(allCodecs).Draw(t, "to")
		b, err := Validate(build(rapid.SampledFrom(allCodecs).Draw(t, "from"), records...), rules, now)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(records, recordsOf(t, b)); diff != "" || b.Codec() != rules.Compression.Codec || b.BaseSequence() != 40 {
			t.Fatalf("codec %s, sequence %d\n%s", b.Codec(), b.BaseSequence(), diff)
		}
	})
}

func TestBuilderWritesWhatAnotherImplementationReads(t *testing.T) {
	b := build(None, plain{Timestamp: 100, Key: []byte("k"), Headers: []Header{{[]byte("h"), []byte("x")}}})
	b.SetBaseOffset(9)
	b.SetLeaderEpoch(3)
	record := kmsg.Record{Length: 11, Key: []byte("k"), Headers: []kmsg.Header{{Key: "h", Value: []byte("x")}}}
	want := kmsg.RecordBatch{
		FirstOffset: 9, Length: 61, PartitionLeaderEpoch: 3, Magic: 2, CRC: int32(b.CRC()), FirstTimestamp: 100, MaxTimestamp: 100,
		ProducerID: 7, ProducerEpoch: 2, FirstSequence: 40, NumRecords: 1, Records: record.AppendTo(nil),
	}
	if diff := cmp.Diff(want.AppendTo(nil), []byte(b)); diff != "" {
		t.Error(diff)
	}
	if streamed := Checksum(b.HeaderChecksum(), b[HeaderSize:]); streamed != b.CRC() {
		t.Errorf("the CRC in two steps is %x, not %x", streamed, b.CRC())
	}
}

func TestLastSequenceWraps(t *testing.T) {
	b := build(None, numbered(3, 1)...)
	b.putInt32(posBaseSequence, math.MaxInt32-1)
	if got := b.LastSequence(); got != 0 {
		t.Errorf("LastSequence = %d", got)
	}
}

func oldMessage() []byte {
	message := (&kmsg.MessageV1{Magic: 1, Value: []byte("from 2016")}).AppendTo(nil)
	binary.BigEndian.PutUint32(message[posLength:], uint32(len(message)-PrefixSize))
	binary.BigEndian.PutUint32(message[PrefixSize:], crc32.ChecksumIEEE(message[posMagic:]))
	return message
}

func TestNextTellsShortOldAndCorruptApart(t *testing.T) {
	good := build(None, numbered(2, 10)...)
	with := func(pos int, value byte) []byte { b := slices.Clone(good); b[pos] = value; return b }
	for name, c := range map[string]struct {
		buf  []byte
		want error
		old  bool
	}{
		"whole":           {good, nil, false},
		"empty":           {nil, ErrShort, false},
		"half a header":   {good[:30], ErrShort, false},
		"half a body":     {good[:len(good)-1], ErrShort, false},
		"zeros":           {make([]byte, 100), ErrCorrupt, false},
		"negative length": {with(posLength, 0x80), ErrCorrupt, false},
		"tiny length":     {with(posLength+3, 20), ErrCorrupt, false},
		"future magic":    {with(posMagic, 3), ErrCorrupt, false},
		"damaged magic":   {with(posMagic, 0), ErrOldFormat, false},
		"v1 message":      {oldMessage(), ErrOldFormat, true},
	} {
		if _, _, err := Next(c.buf); !errors.Is(err, c.want) || IsOldMessage(c.buf) != c.old {
			t.Errorf("%s: %v, old %v", name, err, IsOldMessage(c.buf))
		}
	}
}

func TestMarkers(t *testing.T) {
	want := Marker{Type: Commit, CoordinatorEpoch: 5}
	b := NewMarker(Producer{ID: 7, Epoch: 1}, want, now)
	if got, ok, err := b.Marker(); got != want || !ok || err != nil || !b.IsTransactional() || len(b) != 78 {
		t.Errorf("Marker = %v, %v, %v in %d bytes", got, ok, err, len(b))
	}
	for _, other := range []Batch{b.Emptied(nil), build(None, numbered(1, 6)...)} {
		if _, ok, err := other.Marker(); ok || err != nil {
			t.Errorf("a batch without a marker: %v, %v", ok, err)
		}
	}
}

func TestFilterKeepsTheChosenRecordsAndTheBatchsIdentity(t *testing.T) {
	const horizon = now + 1000
	rapid.Check(t, func(t *rapid.T) {
		b := build(rapid.SampledFrom(allCodecs).Draw(t, "codec"), drawRecords(t)...)
		b.SetBaseOffset(500)
		original := b
		for pass := range int64(2) {
			var want []plain
			for _, r := range recordsOf(t, b) {
				if rapid.IntRange(0, 3).Draw(t, "keep") > 0 {
					want = append(want, r)
				}
			}
			wantHorizon, had := b.DeleteHorizon()
			if !had && slices.ContainsFunc(want, func(r plain) bool { return r.Value == nil }) {
				wantHorizon = horizon + pass
			}
			var err error
			b, err = b.Filter(nil, Filter{DeleteHorizon: horizon + pass, Keep: func(r Record) bool {
				return slices.ContainsFunc(want, func(w plain) bool { return w.Offset == r.Offset })
			}})
			if err != nil || (b == nil) != (want == nil) {
				t.Fatalf("Filter = %v, %v; want %d records", b, err, len(want))
			}
			if b == nil {
				return
			}
			newest := slices.MaxFunc(want, func(a, b plain) int { return int(a.Timestamp - b.Timestamp) })
			gotHorizon, _ := b.DeleteHorizon()
			if diff := cmp.Diff(
				[]any{want, wantHorizon, newest.Timestamp, original.LastOffset(), original.LastSequence(), original.Codec()},
				[]any{recordsOf(t, b), gotHorizon, b.MaxTimestamp(), b.LastOffset(), b.LastSequence(), b.Codec()}); diff != "" {
				t.Fatal(diff)
			}
		}
	})
}

func TestFilterLeavesAnUnchangedBatchAloneAndStampsASpentMarker(t *testing.T) {
	all := func(Record) bool { return true }
	marker := NewMarker(Producer{ID: 7}, Marker{Type: Abort}, now)
	if same, err := marker.Filter(nil, Filter{Keep: all, DeleteHorizon: 1}); err != nil || &same[0] != &marker[0] {
		t.Errorf("the batch was copied: %v", err)
	}
	stamped, err := marker.Filter(nil, Filter{Keep: all, DeleteHorizon: now + 5, SpentMarker: true})
	if horizon, _ := stamped.DeleteHorizon(); err != nil || horizon != now+5 || recordsOf(t, stamped)[0].Timestamp != now {
		t.Errorf("horizon %d, %v", horizon, err)
	}
}

func TestEmptiedKeepsOffsetsAndSequence(t *testing.T) {
	empty := build(Zstd, numbered(5, 10)...).Emptied(nil)
	if len(empty) != HeaderSize || len(recordsOf(t, empty)) != 0 || empty.LastOffset() != 4 || empty.LastSequence() != 44 ||
		empty.Codec() != None || empty.BaseTimestamp() != NoTimestamp || empty.MaxTimestamp() != now {
		t.Errorf("% x", []byte(empty))
	}
}

package interchange

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// epoch is the time of the first record: long enough ago that default retention would delete it.
const epoch = 1_767_225_600_000

// AllCodecs has every codec, and none.
var AllCodecs = []kgo.CompressionCodec{
	kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
}

// Batches makes batches of many sizes that go round the given codecs. Their times mostly rise,
// some leave the maximum for the broker to fill in, and some records are tombstones.
func Batches(t testing.TB, count, maxRecords int, codecs ...kgo.CompressionCodec) (batches [][]byte) {
	random := rand.New(rand.NewPCG(1, 2))
	var sequence int32
	for i := range count {
		batch := kmsg.RecordBatch{
			PartitionLeaderEpoch: -1, Magic: 2, FirstTimestamp: epoch + int64(1000*i+random.IntN(2500)), MaxTimestamp: -1,
			ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1, NumRecords: int32(1 + random.IntN(maxRecords)),
		}
		batch.LastOffsetDelta = batch.NumRecords - 1
		if i%2 == 0 {
			batch.ProducerID, batch.ProducerEpoch, batch.FirstSequence = 4242, 0, sequence
			sequence += batch.NumRecords
		}
		for n := range batch.NumRecords {
			record := kmsg.Record{
				OffsetDelta: n, TimestampDelta64: int64(n) * int64(random.IntN(100)-20), Key: fmt.Appendf(nil, "customer-%d", random.IntN(25)),
				Headers: []kmsg.Header{{Key: "batch", Value: fmt.Append(nil, i)}}[:random.IntN(2)],
			}
			if random.IntN(10) > 0 {
				record.Value = fmt.Appendf(nil, `{"order":%d,"items":"%s"}`, random.IntN(1e6), strings.Repeat("log ", random.IntN(8)))
			}
			record.Length = int32(len(record.AppendTo(nil)) - 1)
			batch.Records = record.AppendTo(batch.Records)
			if i%3 > 0 {
				batch.MaxTimestamp = max(batch.MaxTimestamp, batch.FirstTimestamp+record.TimestampDelta64)
			}
		}
		batches = append(batches, seal(t, batch, codecs[i%len(codecs)]))
	}
	return batches
}

// Sequenced makes a batch of one record for each sequence number, from a producer that is active now.
func Sequenced(t testing.TB, sequences ...int32) (batches [][]byte) {
	record := kmsg.Record{Value: []byte("once")}
	record.Length = int32(len(record.AppendTo(nil)) - 1)
	for _, sequence := range sequences {
		now := time.Now().UnixMilli()
		batches = append(batches, seal(t, kmsg.RecordBatch{
			Magic: 2, FirstTimestamp: now, MaxTimestamp: now, ProducerID: 1 << 62, FirstSequence: sequence, NumRecords: 1, Records: record.AppendTo(nil),
		}, kgo.NoCompression()))
	}
	return batches
}

func seal(t testing.TB, batch kmsg.RecordBatch, codec kgo.CompressionCodec) []byte {
	compressor, err := kgo.DefaultCompressor(codec)
	if err != nil {
		t.Fatal(err)
	}
	if compressor != nil {
		packed, kind := compressor.Compress(new(bytes.Buffer), batch.Records)
		batch.Records, batch.Attributes = packed, int16(kind)
	}
	raw := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(raw[8:], uint32(len(raw)-12))
	binary.BigEndian.PutUint32(raw[17:], crc32.Checksum(raw[21:], crc32.MakeTable(crc32.Castagnoli)))
	return raw
}

// Stored returns the batches in a partition's directory, made fit to be sent again.
func Stored(t testing.TB, dir string) (batches [][]byte) {
	t.Helper()
	logs, err := filepath.Glob(filepath.Join(dir, "*.log"))
	must(t, err)
	for _, path := range logs {
		log, err := os.ReadFile(path)
		must(t, err)
		for len(log) > 0 {
			size := 12 + binary.BigEndian.Uint32(log[8:])
			clear(log[:8])
			batches, log = append(batches, log[:size]), log[size:]
		}
	}
	return batches
}

// Package rawkafka sends requests that were encoded beforehand, for tests that must cost the client nothing or do
// what no client would. It uses the last versions without tagged fields.
package rawkafka

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"hash/crc32"
	"io"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cordwood-io/cordwood/test/internal/await"
)

// The versions of the requests that this package makes.
const (
	ProduceVersion = 8
	FetchVersion   = 11
)

// Batch returns a record batch of count records, which take their values from values in turn.
func Batch(t testing.TB, codec kgo.CompressionCodec, count int, values ...[]byte) []byte {
	t.Helper()
	var records []byte
	for i := range count {
		record := kmsg.Record{OffsetDelta: int32(i), Value: values[i%len(values)]}
		body := record.AppendTo(nil)[1:] // without its length, which is still 0
		records = append(kbin.AppendVarint(records, int32(len(body))), body...)
	}
	now := time.Now().UnixMilli()
	batch := kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, LastOffsetDelta: int32(count - 1), FirstTimestamp: now, MaxTimestamp: now,
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1, NumRecords: int32(count), Records: records,
	}
	compressor, err := kgo.DefaultCompressor(codec)
	if err != nil {
		t.Fatal(err)
	}
	if compressor != nil {
		packed, used := compressor.Compress(new(bytes.Buffer), records)
		batch.Records, batch.Attributes = packed, int16(used)
	}
	const lengthAt, crcAt = 8, 17
	encoded := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(encoded[lengthAt:], uint32(len(encoded)-lengthAt-4))
	binary.BigEndian.PutUint32(encoded[crcAt:], crc32.Checksum(encoded[crcAt+4:], crc32.MakeTable(crc32.Castagnoli)))
	return encoded
}

// Produce returns a request with acks=all.
func Produce(topic string, partition int32, batch []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Version: ProduceVersion, Acks: -1, TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{{
		Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: batch}},
	}}}
}

// Fetch returns a request that waits half a second for the first byte.
func Fetch(topic string, partition int32, offset int64, maxBytes int32) *kmsg.FetchRequest {
	return &kmsg.FetchRequest{
		Version: FetchVersion, ReplicaID: -1, MaxWaitMillis: 500, MinBytes: 1, MaxBytes: maxBytes, SessionEpoch: -1,
		Topics: []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{
			{Partition: partition, CurrentLeaderEpoch: -1, FetchOffset: offset, LogStartOffset: -1, PartitionMaxBytes: maxBytes},
		}}},
	}
}

// Frame encodes a request.
func Frame(request kmsg.Request) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("raw")).AppendRequest(nil, request, 0)
}

// Conn is a connection that is closed when its test ends.
type Conn struct {
	net.Conn
	in     *bufio.Reader
	answer []byte
}

// Dial connects, over TLS unless config is nil. The config must name the server.
func Dial(t testing.TB, address string, config *tls.Config) *Conn {
	t.Helper()
	conn, err := net.DialTimeout("tcp", address, await.Timeout)
	if err != nil {
		t.Fatal(err)
	}
	if config != nil {
		conn = newSecureConn(conn, config)
	}
	t.Cleanup(func() { _ = conn.Close() }) // it may be closed already
	return &Conn{Conn: conn, in: bufio.NewReader(conn)}
}

// Next returns the body of the next answer, which is valid until the next call.
func (c *Conn) Next() ([]byte, error) {
	if c.in.Buffered() == 0 {
		if err := c.SetReadDeadline(time.Now().Add(await.Timeout)); err != nil {
			return nil, err
		}
	}
	prefix, err := c.in.Peek(4)
	if err != nil {
		return nil, err
	}
	size := 4 + int(binary.BigEndian.Uint32(prefix))
	c.answer = slices.Grow(c.answer[:0], size)[:size]
	if _, err := io.ReadFull(c.in, c.answer); err != nil {
		return nil, err
	}
	return c.answer[8:], nil
}

// Receive decodes the next answer into a response whose version is set.
func (c *Conn) Receive(response kmsg.Response) error {
	body, err := c.Next()
	if err != nil {
		return err
	}
	return response.ReadFrom(body)
}

// Ask sends a request and decodes its answer.
func (c *Conn) Ask(request kmsg.Request, response kmsg.Response) error {
	if _, err := c.Write(Frame(request)); err != nil {
		return err
	}
	response.SetVersion(request.GetVersion())
	return c.Receive(response)
}

package records

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	deliveryTimeout  = 30 * time.Second
	maxRecordBytes   = 64 << 20
	maxBufferedBytes = 2 * maxRecordBytes
)

// Connect opens a Kafka client with these options added to its own.
type Connect func(options ...kgo.Opt) (*kgo.Client, error)

// Producer says how input becomes records.
type Producer struct {
	Topic         string
	Partition     *int32 // nil: by the key's hash, as the Java client does
	Delimiter     []byte // ends a record
	KeyDelimiter  []byte // empty: the input holds no keys
	Key           []byte // for records that have none of their own
	Headers       []kgo.RecordHeader
	NullEmpty     bool // an empty value is sent as null: a tombstone
	Compression   kgo.CompressionCodec
	MaxBatchBytes int32 // zero: Kafka's default
}

// Produce sends a record for each non-empty piece of input, with acks=all, and returns how many were acknowledged. It
// stops at the first failure.
func (p Producer) Produce(ctx context.Context, connect Connect, input io.Reader) (int64, error) {
	client, err := connect(p.clientOptions()...)
	if err != nil {
		return 0, err
	}
	defer client.Close()
	if err := p.checkTarget(ctx, kadm.NewClient(client)); err != nil {
		return 0, err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var acknowledged atomic.Int64
	read := make(chan error, 1)
	go func() { // a read cannot be interrupted, and a failure must not wait for the next line to be typed
		read <- p.scan(ctx, input, func(number int, record *kgo.Record) {
			client.Produce(ctx, record, func(_ *kgo.Record, err error) {
				if err != nil {
					fail(fmt.Errorf("record %d of the input: %w", number, err))
					return
				}
				acknowledged.Add(1)
			})
		})
	}()
	select {
	case err = <-read:
	case <-ctx.Done():
	}
	flushErr := client.Flush(context.WithoutCancel(ctx)) // bounded by deliveryTimeout
	return acknowledged.Load(), errors.Join(context.Cause(ctx), err, flushErr)
}

func (p Producer) clientOptions() []kgo.Opt {
	options := []kgo.Opt{
		kgo.DefaultProduceTopic(p.Topic),
		kgo.ProducerBatchCompression(p.Compression),
		kgo.RecordDeliveryTimeout(deliveryTimeout),
		kgo.AllowIdempotentProduceCancellation(),
		kgo.MaxBufferedBytes(maxBufferedBytes),
	}
	if p.Partition != nil {
		options = append(options, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	}
	if p.MaxBatchBytes > 0 {
		const smallestAllowed = 512
		options = append(options, kgo.ProducerBatchMaxBytes(min(max(p.MaxBatchBytes, smallestAllowed), maxRecordBytes)))
	}
	return options
}

// checkTarget fails before the user has typed anything.
func (p Producer) checkTarget(ctx context.Context, admin *kadm.Client) error {
	partitions, err := partitionsOf(ctx, admin, p.Topic)
	if err != nil || p.Partition == nil {
		return err
	}
	return checkPartition(p.Topic, *p.Partition, partitions)
}

func (p Producer) scan(ctx context.Context, input io.Reader, send func(number int, record *kgo.Record)) error {
	scanner := bufio.NewScanner(input)
	scanner.Buffer(nil, maxRecordBytes)
	scanner.Split(p.split)
	number := 1
	for ; scanner.Scan() && ctx.Err() == nil; number++ {
		if len(scanner.Bytes()) > 0 {
			send(number, p.record(bytes.Clone(scanner.Bytes())))
		}
	}
	if err := scanner.Err(); err != nil {
		return fmt.Errorf("reading record %d of the input, which may be up to %d MiB: %w", number, maxRecordBytes>>20, err)
	}
	return nil
}

func (p Producer) split(data []byte, atEOF bool) (advance int, piece []byte, err error) {
	if i := bytes.Index(data, p.Delimiter); i >= 0 {
		return i + len(p.Delimiter), data[:i], nil
	}
	if atEOF && len(data) > 0 {
		return len(data), data, nil
	}
	return 0, nil, nil
}

func (p Producer) record(piece []byte) *kgo.Record {
	record := &kgo.Record{Key: p.Key, Value: piece, Headers: p.Headers}
	if key, value, found := bytes.Cut(piece, p.KeyDelimiter); found && len(p.KeyDelimiter) > 0 {
		record.Key, record.Value = key, value
	}
	if p.NullEmpty && len(record.Value) == 0 {
		record.Value = nil
	}
	if p.Partition != nil {
		record.Partition = *p.Partition
	}
	return record
}

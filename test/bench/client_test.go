//go:build bench && linux

package bench

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cordwood-io/cordwood/test/internal/await"
	"github.com/cordwood-io/cordwood/test/internal/rawkafka"
)

const (
	connections = 4
	inFlight    = 5
	// A round ends at whichever of these comes first. Much more would measure the disk.
	roundTime  = 1500 * time.Millisecond
	roundBytes = 512 << 20

	// The places in a batch of what no broker may change, and of the record count.
	fixedFrom, countAt = 16, 57
)

// A payload is the batch that a workload sends again and again.
type payload struct {
	batch []byte
	// bytes counts the records' values, before compression.
	bytes int
}

// newPayload makes values of words from a small vocabulary, which compress as logs and JSON do.
func newPayload(b *testing.B, codec kgo.CompressionCodec, records, size int) payload {
	random, words, values := rand.New(rand.NewPCG(1, 1)), make([]string, 1000), make([][]byte, records)
	for i := range words {
		words[i] = strconv.FormatUint(random.Uint64(), 36)[:3+i%8] + " "
	}
	for i := range values {
		for len(values[i]) < size {
			values[i] = append(values[i], words[random.IntN(1+random.IntN(len(words)))]...)
		}
		values[i] = values[i][:size]
	}
	return payload{rawkafka.Batch(b, codec, records, values...), records * size}
}

func (p payload) records() int64 { return int64(binary.BigEndian.Uint32(p.batch[countAt:])) }

// A topic is one on a broker, and what has been acknowledged in it.
type topic struct {
	*broker
	b       *testing.B
	topic   string
	leaders []string
	ends    []atomic.Int64
}

func (k *broker) topic(b *testing.B, name string, partitions int32) *topic {
	t := &topic{broker: k, b: b, topic: name, leaders: make([]string, partitions), ends: make([]atomic.Int64, partitions)}
	await.Until(b, "leaders that serve", t.findLeaders)
	return t
}

// findLeaders also learns where each partition ends.
func (t *topic) findLeaders() error {
	conn := rawkafka.Dial(t.b, t.bootstrap, t.tls)
	defer func() { must(t.b, conn.Close()) }()
	var metadata kmsg.MetadataResponse
	if err := conn.Ask(&kmsg.MetadataRequest{Version: 7, Topics: []kmsg.MetadataRequestTopic{{Topic: &t.topic}}}, &metadata); err != nil {
		return err
	}
	clear(t.leaders)
	for _, partition := range metadata.Topics[0].Partitions {
		for _, broker := range metadata.Brokers {
			if broker.NodeID == partition.Leader && len(partition.ISR) == len(t.pids) {
				t.leaders[partition.Partition] = net.JoinHostPort(broker.Host, strconv.Itoa(int(broker.Port)))
			}
		}
	}
	for partition, leader := range t.leaders {
		if leader == "" {
			return fmt.Errorf("partition %d has no leader with all replicas in sync", partition)
		}
		var offsets kmsg.ListOffsetsResponse
		conn := rawkafka.Dial(t.b, leader, t.tls)
		err := conn.Ask(&kmsg.ListOffsetsRequest{Version: 5, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{{
			Topic: t.topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Partition: int32(partition), CurrentLeaderEpoch: -1, Timestamp: -1}},
		}}}, &offsets)
		if err := errors.Join(err, conn.Close()); err != nil {
			return err
		}
		if err := kerr.ErrorForCode(offsets.Topics[0].Partitions[0].ErrorCode); err != nil {
			return err
		}
		t.ends[partition].Store(offsets.Topics[0].Partitions[0].Offset)
	}
	return nil
}

// A round is one timed run of a workload.
type round struct {
	bytes     int64
	took, cpu time.Duration
}

func (r round) throughput() float64 { return float64(r.bytes) / (1 << 20) / r.took.Seconds() }
func (r round) cost() float64       { return r.cpu.Seconds() / (float64(r.bytes) / (1 << 30)) }

// each runs work on so many connections at once, and times it. Connection i leads to the leader of partition i.
func (t *topic) each(count int, work func(i int, conn *rawkafka.Conn) (bytes int64, err error)) (r round) {
	conns, errs := make([]*rawkafka.Conn, count), make([]error, count)
	for i := range conns {
		conns[i] = rawkafka.Dial(t.b, t.leaders[i%len(t.leaders)], t.tls)
		must(t.b, conns[i].Ask(&kmsg.ApiVersionsRequest{}, &kmsg.ApiVersionsResponse{}))
	}
	var working sync.WaitGroup
	var total atomic.Int64
	before, start := t.usage(t.b).CPU, time.Now()
	for i, conn := range conns {
		working.Go(func() {
			bytes, err := work(i, conn)
			total.Add(bytes)
			errs[i] = errors.Join(err, conn.Close())
		})
	}
	working.Wait()
	r = round{total.Load(), time.Since(start), t.usage(t.b).CPU - before}
	must(t.b, errors.Join(errs...))
	return r
}

// produce keeps ready-made requests in flight on each connection until the time is up or the bytes are sent.
func (t *topic) produce(p payload, conns int, limit time.Duration, bytes int) round {
	frames := make([][]byte, len(t.leaders))
	for i := range frames {
		frames[i] = rawkafka.Frame(rawkafka.Produce(t.topic, int32(i), p.batch))
	}
	// In an answer, the partition and its error code follow the topic's name and two counts.
	partitionAt := 4 + 2 + len(t.topic) + 4
	return t.each(conns, func(i int, conn *rawkafka.Conn) (int64, error) {
		deadline, requests := time.Now().Add(limit), bytes/conns/p.bytes
		for sent, answered := 0, 0; ; {
			for ; sent < requests && sent-answered < inFlight; sent++ {
				if _, err := conn.Write(frames[(i+sent*conns)%len(frames)]); err != nil {
					return 0, err
				}
			}
			if answered == sent {
				return int64(answered * p.bytes), nil
			}
			answer, err := conn.Next()
			if err != nil {
				return 0, err
			}
			if err := kerr.ErrorForCode(int16(binary.BigEndian.Uint16(answer[partitionAt+4:]))); err != nil {
				return 0, fmt.Errorf("%s refused a batch: %w", t.name, err)
			}
			t.ends[binary.BigEndian.Uint32(answer[partitionAt:])].Add(p.records())
			if answered++; time.Now().After(deadline) {
				requests = sent
			}
		}
	})
}

// fetch returns the offset after the whole batches that it got. With verify it compares each with p.
func (t *topic) fetch(conn *rawkafka.Conn, partition int, offset int64, maxBytes int, p payload, verify bool) (next int64, err error) {
	var answer kmsg.FetchResponse
	if err := conn.Ask(rawkafka.Fetch(t.topic, int32(partition), offset, int32(maxBytes)), &answer); err != nil {
		return 0, err
	}
	fetched := answer.Topics[0].Partitions[0]
	if err := kerr.ErrorForCode(fetched.ErrorCode); err != nil {
		return 0, err
	}
	next = offset
	for rest := fetched.RecordBatches; len(rest) >= len(p.batch); rest = rest[len(p.batch):] {
		if int64(binary.BigEndian.Uint64(rest)) != next || verify && !bytes.Equal(rest[fixedFrom:len(p.batch)], p.batch[fixedFrom:]) {
			return 0, fmt.Errorf("%s: the batch at offset %d of partition %d is not the one that was sent", t.name, next, partition)
		}
		next += p.records()
	}
	if next == offset {
		return 0, fmt.Errorf("%s has no batch at offset %d of partition %d", t.name, offset, partition)
	}
	return next, nil
}

// consume reads each partition from an offset to its end, so many times over.
func (t *topic) consume(p payload, from []int64, times int, verify bool) round {
	return t.each(len(t.leaders), func(i int, conn *rawkafka.Conn) (records int64, err error) {
		for range times {
			for offset := from[i]; offset < t.ends[i].Load() && err == nil; {
				offset, err = t.fetch(conn, i, offset, 1<<20, p, verify)
			}
			records += t.ends[i].Load() - from[i]
		}
		return records * int64(p.bytes) / p.records(), err
	})
}

func (t *topic) marks() []int64 {
	marks := make([]int64, len(t.ends))
	for i := range marks {
		marks[i] = t.ends[i].Load()
	}
	return marks
}

// verify requires the partitions to end where the acknowledgements say, and all since from to read back as sent.
func (t *topic) verify(p payload, from []int64) {
	acknowledged := t.marks()
	await.Until(t.b, "the offsets", t.findLeaders)
	if ends := t.marks(); fmt.Sprint(ends) != fmt.Sprint(acknowledged) {
		t.b.Fatalf("%s acknowledged up to %v, and holds up to %v", t.name, acknowledged, ends)
	}
	t.consume(p, from, 1, true)
}

// sample fetches single batches at random offsets.
func (t *topic) sample(p payload) round {
	return t.each(connections, func(i int, conn *rawkafka.Conn) (bytes int64, err error) {
		random, partition := rand.New(rand.NewPCG(uint64(i), 0)), i%len(t.leaders)
		for deadline := time.Now().Add(roundTime); time.Now().Before(deadline) && err == nil; bytes += int64(p.bytes) {
			_, err = t.fetch(conn, partition, random.Int64N(t.ends[partition].Load()/p.records())*p.records(), len(p.batch), p, false)
		}
		return bytes, err
	})
}

package storaged

import (
	"bytes"
	"encoding/binary"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cordwood-io/cordwood/storaged/internal/batch"
)

// afterEpoch is where the bytes that a broker leaves as they are begin in a batch.
const afterEpoch = 16

func TestEveryVersionOfProduceAndFetchCarriesTheBatchUnchanged(t *testing.T) {
	d := startDaemon(t, nil)
	d.createTopic("t", 1)
	c, offset := dial(t, d.addr), int64(0)
	for _, size := range []int{1, 100 << 10} { // copied, and sent by sendfile
		for version := int16(3); version <= 12; version++ {
			sent := batchOf(nil, strings.Repeat("x", size))
			produce, fetch := produceRequest("t", 0, sent), fetchRequest("t", offset, 0)
			produce.Version, fetch.Version = version, max(version, 4)
			if got := produced(c.ask(produce)); got.ErrorCode != 0 || got.BaseOffset != offset {
				t.Fatalf("Produce v%d: %+v, want offset %d", version, got, offset)
			}
			offset++
			got := fetched(c.ask(fetch))[0]
			if got.ErrorCode != 0 || got.HighWatermark != offset || !bytes.Equal(got.RecordBatches[afterEpoch:], sent[afterEpoch:]) {
				t.Fatalf("Fetch v%d: error %d, high watermark %d, %d bytes of %d", version, got.ErrorCode, got.HighWatermark, len(got.RecordBatches), len(sent))
			}
		}
	}
}

func TestARetriedBatchIsStoredOnce(t *testing.T) {
	d := startDaemon(t, nil)
	d.createTopic("t", 1)
	c := dial(t, d.addr)
	id := c.ask(&kmsg.InitProducerIDRequest{Version: 4, ProducerID: -1, ProducerEpoch: -1}).(*kmsg.InitProducerIDResponse).ProducerID
	if id < 1<<62 {
		t.Errorf("producer id %d could be one of Kafka's", id)
	}
	for _, step := range []struct {
		sequence int32
		code     int16
		offset   int64
	}{{0, 0, 0}, {2, 0, 2}, {0, 0, 0}, {9, kerr.OutOfOrderSequenceNumber.Code, -1}, {4, 0, 4}} {
		got := produced(c.ask(produceRequest("t", 0, batchOf(&batch.Producer{ID: id, BaseSequence: step.sequence}, "a", "b"))))
		if got.ErrorCode != step.code || got.BaseOffset != step.offset {
			t.Errorf("%+v: got %+v", step, got)
		}
	}
}

func TestRefusedWritesStoreNothing(t *testing.T) {
	d := startDaemon(t, nil)
	d.createTopic("t", 1, "max.message.bytes", "1000")
	c := dial(t, d.addr)
	for name, refusal := range map[string]struct {
		edit func(*kmsg.ProduceRequest, *kmsg.ProduceRequestTopicPartition)
		want *kerr.Error
	}{
		"acks=2":         {func(r *kmsg.ProduceRequest, _ *kmsg.ProduceRequestTopicPartition) { r.Acks = 2 }, kerr.InvalidRequiredAcks},
		"a transaction":  {func(r *kmsg.ProduceRequest, _ *kmsg.ProduceRequestTopicPartition) { r.TransactionID = new("x") }, kerr.UnsupportedVersion},
		"another topic":  {func(r *kmsg.ProduceRequest, _ *kmsg.ProduceRequestTopicPartition) { r.Topics[0].Topic = "../t" }, kerr.UnknownTopicOrPartition},
		"partition -1":   {func(_ *kmsg.ProduceRequest, p *kmsg.ProduceRequestTopicPartition) { p.Partition = -1 }, kerr.UnknownTopicOrPartition},
		"a flipped byte": {func(_ *kmsg.ProduceRequest, p *kmsg.ProduceRequestTopicPartition) { p.Records[len(p.Records)-2]++ }, kerr.CorruptMessage},
		"too large": {func(_ *kmsg.ProduceRequest, p *kmsg.ProduceRequestTopicPartition) {
			p.Records = batchOf(nil, strings.Repeat("x", 1000))
		}, kerr.MessageTooLarge},
	} {
		request := produceRequest("t", 0, batchOf(nil, "value"))
		refusal.edit(request, &request.Topics[0].Partitions[0])
		if got := produced(c.ask(request)); got.ErrorCode != refusal.want.Code || got.ErrorMessage == nil {
			t.Errorf("%s: got %+v, want %v", name, got, refusal.want)
		}
	}

	cut := frameOf(produceRequest("t", 0, batchOf(nil, "value")))
	cut = cut[:len(cut)-1]
	binary.BigEndian.PutUint32(cut, uint32(len(cut)-4))
	must(c.Write(cut))
	c.wantClosed("a request that ends early")

	if got := fetched(dial(t, d.addr).ask(fetchRequest("t", 0, 0)))[0]; got.HighWatermark != 0 {
		t.Errorf("%d records were stored", got.HighWatermark)
	}
}

func TestAFailedWriteWithoutAcksClosesTheConnection(t *testing.T) {
	c, request := dial(t, startDaemon(t, nil).addr), produceRequest("absent", 0, batchOf(nil, "x"))
	request.Acks = 0
	c.send(request)
	c.wantClosed("the producer must look for the leader again")
}

func TestALongPollEndsWithTheRecordsThatItWaitsFor(t *testing.T) {
	d := startDaemon(t, nil)
	d.createTopic("t", 2)
	consumer, producer, one := dial(t, d.addr), dial(t, d.addr), batchOf(nil, "x")
	poll := fetchRequest("t", 0, 0, 1)
	poll.MaxWaitMillis, poll.MinBytes = 2*int32(patience.Milliseconds()), 2*int32(len(one))
	consumer.send(poll)
	producer.ask(produceRequest("t", 1, one))
	producer.ask(produceRequest("t", 0, one))
	for _, p := range fetched(consumer.receive(poll)) {
		if len(p.RecordBatches) != len(one) {
			t.Errorf("partition %d: %+v", p.Partition, p)
		}
	}

	poll = fetchRequest("t", 1, 0)
	poll.MaxWaitMillis = 1
	if got := fetched(consumer.ask(poll))[0]; got.ErrorCode != 0 || got.RecordBatches == nil || len(got.RecordBatches) > 0 {
		t.Errorf("a poll that ran out: %+v", got)
	}
}

func TestOnlyTheFirstBatchMayPassTheFetchLimits(t *testing.T) {
	d := startDaemon(t, nil)
	d.createTopic("t", 3)
	c, one := dial(t, d.addr), batchOf(nil, "x")
	for _, partition := range []int32{1, 1, 2} {
		c.ask(produceRequest("t", partition, one))
	}
	request := fetchRequest("t", 0, 0, 1, 2)
	request.MaxBytes = 1
	for i, p := range fetched(c.ask(request)) {
		if want := []int{0, len(one), 0}[i]; p.ErrorCode != 0 || len(p.RecordBatches) != want {
			t.Errorf("partition %d: error %d and %d bytes, want %d", i, p.ErrorCode, len(p.RecordBatches), want)
		}
	}
	if got := fetched(c.ask(fetchRequest("t", 3, 1)))[0]; got.ErrorCode != kerr.OffsetOutOfRange.Code {
		t.Errorf("past the end: %+v", got)
	}
}

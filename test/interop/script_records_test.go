//go:build interop

package interop

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The timestamps that ListOffsets takes as special.
const (
	latest = -1 - iota
	earliest
	maxTimestamp
	earliestLocal
)

// scriptTime is 2020-01-01, in milliseconds. Topics that get such records keep them for ever.
const (
	scriptTime = 1_577_836_800_000
	forEver    = "retention.ms=-1"
)

// A draft is a batch that a case may spoil before it is sealed.
type draft struct{ kmsg.RecordBatch }

// batchOf has a record without a key for each value, a millisecond apart.
func batchOf(values ...string) draft {
	count := int32(len(values))
	d := draft{kmsg.RecordBatch{
		Magic: 2, PartitionLeaderEpoch: -1, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		NumRecords: count, LastOffsetDelta: count - 1, FirstTimestamp: scriptTime, MaxTimestamp: scriptTime + int64(count) - 1,
	}}
	for i, value := range values {
		record := kmsg.Record{OffsetDelta: int32(i), TimestampDelta64: int64(i), Value: []byte(value)}
		body := record.AppendTo(nil)[1:] // without its length of 0
		d.Records = append(kbin.AppendVarint(d.Records, int32(len(body))), body...)
	}
	return d
}

func (d draft) with(change func(*draft)) draft {
	change(&d)
	return d
}

func (d draft) at(time int64) draft {
	d.FirstTimestamp, d.MaxTimestamp = time, time+int64(d.LastOffsetDelta)
	return d
}

func (d draft) from(producer int64, epoch int16, sequence int32) draft {
	d.ProducerID, d.ProducerEpoch, d.FirstSequence = producer, epoch, sequence
	return d
}

func (d draft) inZstd() draft {
	d.Attributes, d.Records = 4, zstd.EncodeTo(nil, d.Records)
	return d
}

func (d draft) seal() []byte {
	const length, crc, attributes = 8, 17, 21
	b := d.AppendTo(nil)
	binary.BigEndian.PutUint32(b[length:], uint32(len(b)-length-4))
	binary.BigEndian.PutUint32(b[crc:], crc32.Checksum(b[attributes:], crc32.MakeTable(crc32.Castagnoli)))
	return b
}

func produceRequest(topic string, partition int32, acks int16, records []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Acks: acks, TimeoutMillis: patience, Topics: []kmsg.ProduceRequestTopic{{
		Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: records}},
	}}}
}

func (s *script) produce(name, topic string, d draft) {
	s.ask(name, produceRequest(topic, 0, -1, d.seal()))
}

func (s *script) produceRequests() {
	topic := s.create("produced", 1, forEver, "max.message.bytes=2000")
	good := batchOf("a", "b")
	s.produce("a batch", topic, good)
	s.ask("acks=1", produceRequest(topic, 0, 1, good.seal()))
	unanswered := produceRequest(topic, 0, 0, good.seal())
	unanswered.Version = s.version(kmsg.Produce)
	s.send(unanswered)
	s.produce("after acks=0", topic, good)
	s.ask("acks=2", produceRequest(topic, 0, 2, good.seal()))
	s.ask("a failure under acks=0", produceRequest(topic, 9, 0, good.seal()))
	s.ask("an unknown partition", produceRequest(topic, 9, -1, good.seal()))
	s.produce("an unknown topic", s.name("absent"), good)
	s.group("any")
	s.produce("the offsets topic", "__consumer_offsets", good)

	s.badBatches(topic)
	s.idempotentRequests(topic)
	s.produce("zstd", topic, good.inZstd())

	s.produce("no key for a compacted topic", s.create("compacted", 1, "cleanup.policy=compact"), good)
	s.produce("the broker's time", s.create("stamped", 1, "message.timestamp.type=LogAppendTime"), good)
}

func (s *script) badBatches(topic string) {
	good := batchOf("a", "b")
	raw := func(name string, records []byte) { s.ask(name, produceRequest(topic, 0, -1, records)) }
	flipped := good.seal()
	flipped[len(flipped)-2] ^= 1
	raw("a wrong CRC", flipped)
	raw("no records", []byte{})
	raw("half a batch", good.seal()[:70])
	raw("two batches", append(good.seal(), good.seal()...))
	spoilt := func(name string, change func(*draft)) { s.produce(name, topic, good.with(change)) }
	spoilt("an old format", func(d *draft) { d.Magic = 1 })
	spoilt("a base offset", func(d *draft) { d.FirstOffset = 5 })
	spoilt("a wrong count", func(d *draft) { d.NumRecords = 3 })
	spoilt("a missing record", func(d *draft) { d.NumRecords, d.LastOffsetDelta = 3, 2 })
	spoilt("an extra record", func(d *draft) { d.NumRecords, d.LastOffsetDelta = 1, 0 })
	spoilt("a control batch", func(d *draft) { d.Attributes = 0x20 })
	spoilt("a claim of the broker's time", func(d *draft) { d.Attributes = 0x08 })
	spoilt("an unknown codec", func(d *draft) { d.Attributes = 7 })
	spoilt("garbage for gzip", func(d *draft) { d.Attributes = 1 })
	s.produce("an empty batch", topic, batchOf())
	s.produce("too large a batch", topic, batchOf(strings.Repeat("x", 2000)))
	s.produce("a time far ahead", topic, good.at(10*scriptTime))
}

func (s *script) idempotentRequests(topic string) {
	initialise := func(name string, id int64, epoch int16) int64 {
		request := &kmsg.InitProducerIDRequest{ProducerID: id, ProducerEpoch: epoch}
		return s.ask(name, request).(*kmsg.InitProducerIDResponse).ProducerID
	}
	// Kafka fetches its first block of ids on demand.
	settle(s, &kmsg.InitProducerIDRequest{ProducerID: -1, ProducerEpoch: -1}, func(r *kmsg.InitProducerIDResponse) bool { return r.ErrorCode == 0 })
	id := initialise("a new producer", -1, -1)
	initialise("a producer again", id, 0)
	initialise("an id without an epoch", id, -1)
	transactional := &kmsg.InitProducerIDRequest{
		TransactionalID: new(s.name("transactions")), TransactionTimeoutMillis: patience, ProducerID: -1, ProducerEpoch: -1,
	}
	// Kafka also makes its transaction coordinator on demand.
	find := findRequest(1, *transactional.TransactionalID)
	find.Version = 4
	s.send(find)()
	settle(s, transactional, func(r *kmsg.InitProducerIDResponse) bool { return !kerr.IsRetriable(kerr.ErrorForCode(r.ErrorCode)) })
	s.ask("a transactional id", transactional)

	two := batchOf("a", "b")
	s.produce("a first sequence", topic, two.from(id, 0, 0))
	s.produce("the next sequence", topic, two.from(id, 0, 2))
	s.produce("a duplicate", topic, two.from(id, 0, 0))
	s.produce("a gap in the sequence", topic, two.from(id, 0, 9))
	s.produce("an overlap in the sequence", topic, two.from(id, 0, 3))
	s.produce("no sequence", topic, two.from(id, 0, -1))
	s.produce("a new epoch in mid-sequence", topic, two.from(id, 1, 4))
	s.produce("a new epoch", topic, two.from(id, 1, 0))
	s.produce("an old epoch", topic, two.from(id, 0, 4))
	s.produce("an unknown producer in mid-sequence", topic, two.from(id+1_000_000, 0, 7))
	s.produce("a transactional batch", topic, two.from(id, 1, 2).with(func(d *draft) { d.Attributes = 0x10 }))
}

func listOffsetsRequest(topic string, partition int32, timestamp int64) *kmsg.ListOffsetsRequest {
	return &kmsg.ListOffsetsRequest{ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{{
		Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Partition: partition, CurrentLeaderEpoch: -1, Timestamp: timestamp}},
	}}}
}

// fetchRequest reads from the same offset in each partition.
func fetchRequest(topic string, offset int64, partitions ...int32) *kmsg.FetchRequest {
	request := kmsg.NewPtrFetchRequest()
	request.MinBytes, request.Topics = 1, []kmsg.FetchRequestTopic{{Topic: topic}}
	for _, partition := range partitions {
		asked := kmsg.NewFetchRequestTopicPartition()
		asked.Partition, asked.FetchOffset, asked.PartitionMaxBytes = partition, offset, 1<<20
		request.Topics[0].Partitions = append(request.Topics[0].Partitions, asked)
	}
	return request
}

// readRequests reads a topic whose partition 0 has three batches of two records, 1 has one, 2 none, and 3 one in zstd.
func (s *script) readRequests() {
	topic := s.create("read", 4, forEver)
	for _, time := range []int64{100, 300, 200} {
		s.produce("a batch", topic, batchOf("a", "b").at(scriptTime+time))
	}
	s.ask("a batch", produceRequest(topic, 1, -1, batchOf("c").seal()))
	s.askIn(7, "zstd", produceRequest(topic, 3, -1, batchOf("d").inZstd().seal()))
	s.fetchRequests(topic)
	recompressed := s.create("zstd", 1, forEver, "compression.type=zstd")
	s.askIn(7, "zstd", produceRequest(recompressed, 0, -1, batchOf("d").inZstd().seal()))
	s.ask("a topic kept in zstd", fetchRequest(recompressed, 0, 0))
	s.listOffsetsRequests(topic)
	s.epochRequests(topic)
	s.logDirRequests(topic)
	s.deleteRecordsRequests(topic)
}

func (s *script) fetchRequests(topic string) {
	type (
		request   = kmsg.FetchRequest
		partition = kmsg.FetchRequestTopicPartition
	)
	fetch := func(name string, offset int64, change func(*request, *partition), partitions ...int32) {
		r := fetchRequest(topic, offset, partitions...)
		change(r, &r.Topics[0].Partitions[0])
		s.ask(name, r)
	}
	s.ask("several partitions", fetchRequest(topic, 0, 0, 1, 2))
	s.ask("no partitions", fetchRequest(topic, 0))
	s.ask("the middle of a batch", fetchRequest(topic, 3, 0))
	s.ask("the end", fetchRequest(topic, 6, 0))
	s.ask("past the end", fetchRequest(topic, 7, 0))
	s.ask("a negative offset", fetchRequest(topic, -1, 0))
	s.ask("an unknown partition", fetchRequest(topic, 0, 9, 1))
	s.ask("an unknown topic", fetchRequest(s.name("absent"), 0, 0))
	s.ask("zstd", fetchRequest(topic, 0, 3))
	fetch("read_committed", 0, func(r *request, _ *partition) { r.IsolationLevel = 1 }, 0, 2)
	fetch("a wait in vain", 6, func(r *request, _ *partition) { r.MaxWaitMillis = 20 }, 0)
	fetch("a partition limit below one batch", 0, func(_ *request, p *partition) { p.PartitionMaxBytes = 1 }, 0)
	fetch("a limit below one batch", 0, func(r *request, _ *partition) { r.MaxBytes = 1 }, 2, 0, 1)
	fetch("a limit inside a batch", 0, func(_ *request, p *partition) { p.PartitionMaxBytes = 100 }, 0)
	fetch("the leader's epoch", 0, func(_ *request, p *partition) { p.CurrentLeaderEpoch = 0 }, 1)
	fetch("a future epoch", 0, func(_ *request, p *partition) { p.CurrentLeaderEpoch = 5 }, 1)
	fetch("a diverged reader", 9, func(_ *request, p *partition) { p.LastFetchedEpoch = 0 }, 0)
	fetch("a reader from a future epoch", 2, func(_ *request, p *partition) { p.LastFetchedEpoch = 5 }, 0)
	fetch("a new session", 0, func(r *request, _ *partition) { r.SessionEpoch = 0 }, 1)
	fetch("an unknown session", 0, func(r *request, _ *partition) { r.SessionID, r.SessionEpoch = 12345, 1 }, 1)

	waiting := fetchRequest(topic, 1, 1)
	waiting.MaxWaitMillis = patience
	finish := s.as("waiting").begin("a wait that a write ends", waiting)
	s.ask("a batch", produceRequest(topic, 1, -1, batchOf("e").seal()))
	finish()
}

func (s *script) listOffsetsRequests(topic string) {
	for _, partition := range []int32{0, 2} {
		s.ask("latest", listOffsetsRequest(topic, partition, latest))
		s.ask("earliest", listOffsetsRequest(topic, partition, earliest))
		s.ask("the greatest time", listOffsetsRequest(topic, partition, maxTimestamp))
		for _, time := range []int64{0, 101, 200, 301, 302} {
			s.ask("a time", listOffsetsRequest(topic, partition, scriptTime+time))
		}
	}
	s.ask("a tiered offset", listOffsetsRequest(topic, 0, earliestLocal))
	s.ask("an unknown partition", listOffsetsRequest(topic, 9, latest))
	s.ask("an unknown topic", listOffsetsRequest(s.name("absent"), 0, latest))
	request := listOffsetsRequest(topic, 0, latest)
	request.IsolationLevel = 1
	s.ask("read_committed", request)
	asked := &request.Topics[0]
	asked.Partitions[0].CurrentLeaderEpoch = 5
	s.ask("a future epoch", request)
	asked.Partitions = append(asked.Partitions, asked.Partitions...)
	s.ask("named twice", request)
}

func (s *script) epochRequests(topic string) {
	ask := func(name string, partition, current, epoch int32) {
		s.ask(name, &kmsg.OffsetForLeaderEpochRequest{ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
			Topic: topic, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{Partition: partition, CurrentLeaderEpoch: current, LeaderEpoch: epoch}},
		}}})
	}
	ask("the leader's epoch", 0, 0, 0)
	ask("an empty partition", 2, -1, 0)
	ask("an epoch to come", 0, -1, 5)
	ask("no epoch", 0, -1, -1)
	ask("a future epoch", 0, 5, 0)
	ask("an unknown partition", 9, -1, 0)
}

func (s *script) logDirRequests(topic string) {
	s.ask("some partitions", &kmsg.DescribeLogDirsRequest{Topics: []kmsg.DescribeLogDirsRequestTopic{
		{Topic: topic, Partitions: []int32{0, 2, 9}}, {Topic: s.name("absent"), Partitions: []int32{0}},
	}})
	s.ask("no partitions", &kmsg.DescribeLogDirsRequest{Topics: []kmsg.DescribeLogDirsRequestTopic{}})
	request := &kmsg.DescribeLogDirsRequest{}
	response := s.quietly(request).(*kmsg.DescribeLogDirsResponse)
	dir := &response.Dirs[0]
	dir.Topics = slices.DeleteFunc(dir.Topics, func(t kmsg.DescribeLogDirsResponseDirTopic) bool { return t.Topic != topic })
	s.note("all partitions", request, response)
}

func (s *script) deleteRecordsRequests(topic string) {
	trim := func(name, topic string, partition int32, offset int64) {
		s.ask(name, &kmsg.DeleteRecordsRequest{TimeoutMillis: patience, Topics: []kmsg.DeleteRecordsRequestTopic{{
			Topic: topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: partition, Offset: offset}},
		}}})
	}
	trim("past the end", topic, 0, 7)
	trim("a negative offset", topic, 0, -2)
	trim("an unknown partition", topic, 9, 0)
	trim("a compacted topic", s.name("compacted"), 0, 0)
	trim("the offsets topic", "__consumer_offsets", 0, 0)
	trim("the middle of a batch", topic, 0, 3)
	trim("below the start", topic, 0, 1)
	s.ask("deleted records", fetchRequest(topic, 2, 0))
	s.ask("the new start", fetchRequest(topic, 3, 0))
	s.ask("the new start", listOffsetsRequest(topic, 0, earliest))
	s.ask("a time before the new start", listOffsetsRequest(topic, 0, scriptTime))
	trim("everything", topic, 0, -1)
	s.ask("all deleted", listOffsetsRequest(topic, 0, earliest))
	s.produce("after a deletion", topic, batchOf("f"))
}

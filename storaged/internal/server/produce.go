package server

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cordwood-io/cordwood/storaged/internal/access"
	"github.com/cordwood-io/cordwood/storaged/internal/batch"
	"github.com/cordwood-io/cordwood/storaged/internal/cluster"
	"github.com/cordwood-io/cordwood/storaged/internal/replication"
)

const (
	// maxGathered bounds the partitions whose answers a connection holds back.
	maxGathered = 256
	// A request may name this many topics and partitions beyond those that its
	// size leaves room for, at a batch each.
	spareProduceItems = 16
	firstZstdProduce  = 7
)

var errTransactions = cluster.Refuse(kerr.UnsupportedVersion,
	"Cordwood does not support transactions; unset transactional.id (idempotent producers work)")

// produceQueue holds Produce requests that are written and not yet answered.
// Requests own runs of topics, and topics runs of partitions, in order.
type produceQueue struct {
	requests   []produceRequest
	topics     []produceTopic
	partitions []producePartition
	// waits is set once some write needs a disk or a follower.
	waits bool
}

type produceRequest struct {
	header
	acks          int16
	timeoutMillis int32
	transactional bool
	topics        int
}

type produceTopic struct {
	// name aliases the frame until the topic's batches are written.
	name       string
	partitions int
}

type producePartition struct {
	index int32
	// records aliases the frame, and is nil once it is written.
	records  []byte
	replica  *replication.Replica
	appended replication.Appended
	err      error
}

var produceQueues = sync.Pool{New: func() any { return new(produceQueue) }}

// produce writes a request's batches and leaves the answer to Settle.
func (s *session) produce(ctx context.Context, c *call) error {
	if s.unanswered == nil {
		s.unanswered = produceQueues.Get().(*produceQueue)
	}
	q := s.unanswered
	firstTopic, firstPartition := len(q.topics), len(q.partitions)
	request, err := q.decode(c)
	if err != nil {
		return err
	}
	partitions := q.partitions[firstPartition:]
	for i := range q.topics[firstTopic:] {
		topic := &q.topics[firstTopic+i]
		s.appendTopic(&request, topic, partitions[:topic.partitions])
		partitions = partitions[topic.partitions:]
	}
	q.requests = append(q.requests, request)
	if len(q.partitions)+len(q.topics)+len(q.requests) >= maxGathered {
		return s.Settle(ctx, c.out)
	}
	return nil
}

// decode reads the whole request before any of it is written, so that a
// malformed one writes nothing.
func (q *produceQueue) decode(c *call) (produceRequest, error) {
	r := reader{Reader: kbin.Reader{Src: c.body}, flexible: c.flexible}
	request := produceRequest{header: c.header, transactional: r.nullableString() != nil}
	request.acks, request.timeoutMillis, request.topics = r.Int16(), r.Int32(), max(r.length(), 0)
	allowed := min(spareProduceItems+2*len(c.body)/batch.HeaderSize, maxItems) - request.topics
	for i := 0; i < request.topics && allowed >= 0 && r.Ok(); i++ {
		topic := produceTopic{name: kbin.UnsafeString(r.nullableString()), partitions: max(r.length(), 0)}
		allowed -= topic.partitions
		for j := 0; j < topic.partitions && allowed >= 0 && r.Ok(); j++ {
			q.partitions = append(q.partitions, producePartition{index: r.Int32(), records: r.nullableBytes()})
			r.skipTags()
		}
		r.skipTags()
		q.topics = append(q.topics, topic)
	}
	r.skipTags()
	if allowed < 0 {
		return request, c.malformed(errors.New("it names more partitions than it has batches for"))
	}
	if err := r.Complete(); err != nil {
		return request, c.malformed(err)
	}
	return request, nil
}

func (s *session) appendTopic(request *produceRequest, topic *produceTopic, partitions []producePartition) {
	var served *replication.Replica
	var bytes, records int64
	for i := range partitions {
		p := &partitions[i]
		if p.replica, p.err = s.replica(access.Write, topic.name, p.index); p.err == nil {
			served, p.err = p.replica, checkProduce(request, topic.name, p.records)
		}
		if p.err == nil {
			p.appended, p.err = p.replica.Append(p.records, request.acks)
		}
		if p.err == nil {
			bytes += int64(len(p.records))
			records += p.appended.LastOffset - p.appended.BaseOffset + 1
			s.unanswered.waits = s.unanswered.waits || request.acks != 0 && !p.replica.Settled(p.appended, request.acks)
		}
		p.records = nil
	}
	if served == nil {
		topic.name = strings.Clone(topic.name)
		return
	}
	topic.name = served.ID().Topic
	s.Metrics.Topic(topic.name).Produced(bytes, records)
}

// checkProduce applies the rules that depend on the request and not on the log.
func checkProduce(request *produceRequest, topic string, records []byte) error {
	switch {
	case request.acks < -1 || request.acks > 1:
		return kerr.InvalidRequiredAcks
	case request.transactional:
		return errTransactions
	case cluster.Internal(topic):
		return cluster.Refuse(kerr.InvalidTopicException, "Cannot append to internal topic %s", topic)
	case request.version < firstZstdProduce && len(records) >= batch.HeaderSize && batch.Batch(records).Codec() == batch.Zstd:
		return fmt.Errorf("zstd needs Produce v%d or later: %w", firstZstdProduce, kerr.UnsupportedCompressionType)
	}
	return nil
}

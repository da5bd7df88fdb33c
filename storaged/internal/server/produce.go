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
	"github.com/cordwood-io/cordwood/storaged/internal/partlog"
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

// produceQueue holds Produce requests that are not yet answered.
// Requests own runs of topics, and topics runs of partitions, in order.
type produceQueue struct {
	requests   []produceRequest
	topics     []produceTopic
	partitions []producePartition
	// written is how many of partitions have their outcome from the log.
	written int
	// stage holds the batches of the others, once their frames are gone.
	stage *stage
	// run and runOwners are what writeRun reuses.
	run       []partlog.Append
	runOwners []*producePartition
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
	// name aliases the frame until the topic is admitted.
	name       string
	partitions int
}

type producePartition struct {
	index int32
	acks  int16
	// pending means admitted and not yet written.
	pending bool
	// records aliases the frame or the stage, and means nothing unless pending.
	records  []byte
	replica  *replication.Replica
	appended replication.Appended
	err      error
}

var produceQueues = sync.Pool{New: func() any { return new(produceQueue) }}

// produce writes a request's batches, or stages them, and leaves the answer to Settle.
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
		s.admitTopic(&request, topic, partitions[:topic.partitions])
		partitions = partitions[topic.partitions:]
	}
	q.requests = append(q.requests, request)
	if !s.stageBatches(q.partitions[firstPartition:], len(c.body)) {
		s.writePending(q)
	}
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

func (s *session) admitTopic(request *produceRequest, topic *produceTopic, partitions []producePartition) {
	var served *replication.Replica
	for i := range partitions {
		p := &partitions[i]
		if p.replica, p.err = s.replica(access.Write, topic.name, p.index); p.err == nil {
			served, p.err = p.replica, checkProduce(request, topic.name, p.records)
		}
		if p.acks, p.pending = request.acks, p.err == nil; !p.pending {
			p.records = nil
		}
	}
	if served == nil {
		topic.name = strings.Clone(topic.name)
	} else {
		topic.name = served.ID().Topic
	}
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

package server

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cordwood-io/cordwood/storaged/internal/replication"
	"github.com/cordwood-io/cordwood/storaged/internal/server/wire"
)

// Gathering implements wire.Session.
func (s *session) Gathering() bool { return s.unanswered != nil && s.unanswered.waits }

// Settle implements wire.Session. The first wait syncs all that was gathered.
func (s *session) Settle(ctx context.Context, out *wire.Output) error {
	q := s.unanswered
	if q == nil {
		return nil
	}
	s.unanswered, s.answering = nil, int16(kmsg.Produce)
	defer q.recycle()
	s.writePending(q)
	topics, partitions := q.topics, q.partitions
	for i := range q.requests {
		request := &q.requests[i]
		count := 0
		for _, topic := range topics[:request.topics] {
			count += topic.partitions
		}
		if request.acks == 0 {
			if err := s.unacknowledgedFailure(partitions[:count]); err != nil {
				return err
			}
		} else {
			awaitWrites(ctx, request, partitions[:count])
			out.Set(s.appendProduceAnswer(out.Bytes(), request, topics[:request.topics], partitions))
		}
		s.requestMetrics[kmsg.Produce].Done(request.began)
		topics, partitions = topics[request.topics:], partitions[count:]
	}
	return nil
}

func (q *produceQueue) recycle() {
	if cap(q.partitions)+cap(q.topics) > 16*maxGathered {
		return
	}
	clear(q.topics)
	clear(q.partitions)
	*q = produceQueue{requests: q.requests[:0], topics: q.topics[:0], partitions: q.partitions[:0], run: q.run, runOwners: q.runOwners}
	produceQueues.Put(q)
}

// unacknowledgedFailure closes the connection, which is the only way to make a
// producer with acks=0 look for the leader again.
func (s *session) unacknowledgedFailure(partitions []producePartition) error {
	for i := range partitions {
		if p := &partitions[i]; s.code(p.err) != 0 {
			return fmt.Errorf("a Produce with acks=0 failed on partition %d: %w", p.index, p.err)
		}
	}
	return nil
}

func awaitWrites(ctx context.Context, request *produceRequest, partitions []producePartition) {
	bounded := false
	for i := range partitions {
		p := &partitions[i]
		if p.err != nil {
			continue
		}
		if !bounded && !p.replica.Settled(p.appended, request.acks) {
			timeout := boundedWait(request.timeoutMillis)
			if request.acks == 1 {
				timeout = maxWait // Kafka's timeout is for followers, not for the leader's own disk
			}
			var cancel context.CancelFunc
			ctx, cancel = context.WithDeadline(ctx, request.began.Add(timeout))
			defer cancel() // runs once
			bounded = true
		}
		p.err = p.replica.Await(ctx, p.appended, request.acks)
	}
}

func (s *session) appendProduceAnswer(buf []byte, request *produceRequest, topics []produceTopic, partitions []producePartition) []byte {
	const firstStorageError, firstLogStart, firstMessage = 4, 5, 8
	w, start := request.beginAnswer(buf)
	w.length(len(topics))
	for _, topic := range topics {
		w.string(topic.name)
		w.length(topic.partitions)
		for i := range topic.partitions {
			p := &partitions[i]
			if p.err != nil {
				p.appended = replication.Appended{BaseOffset: -1, LogAppendTime: -1, LogStartOffset: -1}
			}
			code, message := s.describe(retriableIf(request.version < firstStorageError, p.err))
			w.int32(p.index)
			w.int16(code)
			w.int64(p.appended.BaseOffset)
			w.int64(p.appended.LogAppendTime)
			if request.version >= firstLogStart {
				w.int64(p.appended.LogStartOffset)
			}
			if request.version >= firstMessage {
				w.length(0) // errors of single records
				w.nullableString(message)
			}
			w.noTags()
		}
		w.noTags()
		partitions = partitions[topic.partitions:]
	}
	w.int32(0) // throttle time
	w.noTags()
	return w.endAnswer(start, 0)
}

// retriableIf gives a client too old to know KAFKA_STORAGE_ERROR one that it retries.
func retriableIf(oldClient bool, err error) error {
	if oldClient && errors.Is(err, kerr.KafkaStorageError) {
		return kerr.NotLeaderForPartition
	}
	return err
}

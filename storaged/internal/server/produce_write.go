package server

import (
	"sync"
	"sync/atomic"

	"github.com/cordwood-io/cordwood/storaged/internal/partlog"
	"github.com/cordwood-io/cordwood/storaged/internal/replication"
)

// A write to a file costs the kernel far more than a copy of a small batch. So small requests wait in
// a stage for those that arrived with them, and each partition then gets one write.
const (
	maxStagedRequest = 32 << 10
	// stageBytes is below what a connection handles before it answers, so that it
	// knows by then whether its writes wait for anything.
	stageBytes = 96 << 10
)

type stage struct {
	used  int
	bytes [stageBytes]byte
}

// stages lends at most limit bytes, and keeps none while the daemon is idle. A connection that gets no
// stage writes at once.
type stages struct {
	limit int64
	lent  atomic.Int64
	pool  sync.Pool
}

func (s *stages) borrow() *stage {
	if s.lent.Add(stageBytes) > s.limit {
		s.lent.Add(-stageBytes)
		return nil
	}
	if st, ok := s.pool.Get().(*stage); ok {
		return st
	}
	return new(stage)
}

func (s *stages) giveBack(st *stage) {
	st.used = 0
	s.pool.Put(st)
	s.lent.Add(-stageBytes)
}

// stageBatches moves a request's batches out of its frame, if they are small and there is room.
func (s *session) stageBatches(partitions []producePartition, requestBytes int) bool {
	if requestBytes > maxStagedRequest {
		return false
	}
	q := s.unanswered
	if q.stage == nil {
		q.stage = s.stages.borrow()
	}
	if q.stage == nil || q.stage.used+requestBytes > stageBytes {
		return false
	}
	for i := range partitions {
		p, from := &partitions[i], q.stage.used
		q.stage.used += copy(q.stage.bytes[from:], p.records)
		p.records = q.stage.bytes[from:q.stage.used:q.stage.used]
	}
	return true
}

// writePending writes all that is admitted, each partition's batches in the order of their arrival.
func (s *session) writePending(q *produceQueue) {
	for ; q.written < len(q.partitions); q.written++ {
		if rest := q.partitions[q.written:]; rest[0].pending {
			s.writeRun(q, rest[:min(len(rest), maxGathered)])
		}
	}
	if q.stage != nil {
		s.stages.giveBack(q.stage)
		q.stage = nil
	}
}

// writeRun writes the first batch, and with it the later ones for its partition until acks changes.
func (s *session) writeRun(q *produceQueue, partitions []producePartition) {
	replica, acks := partitions[0].replica, partitions[0].acks
	run, owners := q.run[:0], q.runOwners[:0]
	for i := range partitions {
		p := &partitions[i]
		if p.replica != replica || !p.pending {
			continue
		}
		if p.acks != acks {
			break
		}
		run, owners = append(run, partlog.Append{Records: p.records}), append(owners, p)
	}
	var bytes, records int64
	replica.AppendAll(run, acks, func(i int, appended replication.Appended, err error) {
		p := owners[i]
		if err == nil {
			bytes += int64(len(p.records))
			records += appended.LastOffset - appended.BaseOffset + 1
			q.waits = q.waits || !replica.Settled(appended, acks)
		}
		p.appended, p.err, p.pending, p.records = appended, err, false, nil
	})
	s.Metrics.Topic(replica.ID().Topic).Produced(bytes, records)
	clear(run)
	clear(owners)
	q.run, q.runOwners = run, owners
}

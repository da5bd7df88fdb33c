package replication

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/cordwood-io/cordwood/storaged/internal/partlog"
	"github.com/cordwood-io/cordwood/storaged/internal/replication/isr"
)

type (
	// Record is what a Store holds for a partition.
	Record = isr.Record
	// Removal is a copy that a Record says to delete.
	Removal = isr.Removal
	// State is the part of a Record that replicas swap.
	State = isr.State
)

// ErrConflict means that a swap did not happen. After any other error it may have, or may yet.
var ErrConflict = isr.ErrConflict

// Store holds each partition's Record. It is the only consensus that replication uses.
type Store interface {
	// Swap replaces the State if the Record still has the given version, and returns the result.
	Swap(ctx context.Context, id partlog.ID, version string, next State) (Record, error)
	// Get reads the Record as it is now, past every cache.
	Get(ctx context.Context, id partlog.ID) (Record, error)
}

const (
	storeTimeout = 5 * time.Second
	// probeSharing is how long one answer from the store stands in for other partitions' probes.
	probeSharing = time.Second
)

// storeCall is the call that a machine has in flight.
type storeCall struct {
	machine *isr.Machine
	isr.Output
}

func (r *Replica) callStore() {
	m := r.manager
	r.mu.Lock()
	call := r.call
	r.call = nil
	r.mu.Unlock()
	if call == nil {
		return
	}
	shared := call.Call == isr.Probe && m.now()-isr.Time(m.storeHeard.Load()) < probeSharing
	var rec Record
	var err error
	if !shared {
		rec, err = m.callStore(r.id, call)
	}
	r.step(func(machine *isr.Machine, now isr.Time) {
		switch {
		case machine != call.machine:
		case shared:
			machine.Reachable(now)
		default:
			machine.Answer(now, rec, err)
			if err != nil && !errors.Is(err, ErrConflict) && m.ctx.Err() == nil {
				r.warn("cannot reach the partition's record", err)
			}
		}
	})
}

func (m *Manager) callStore(id partlog.ID, call *storeCall) (rec Record, err error) {
	ctx, cancel := context.WithTimeout(m.ctx, storeTimeout)
	defer cancel()
	if call.Call == isr.Swap {
		rec, err = m.opts.Store.Swap(ctx, id, call.Version, call.Next)
	} else {
		rec, err = m.opts.Store.Get(ctx, id)
	}
	if err == nil {
		m.storeHeard.Store(int64(m.now()))
	}
	return rec, err
}

// LocalStore is the Store of a standalone daemon. It needs no file: each start elects the only
// replica anew, above the last epoch in its log.
type LocalStore struct {
	replicas []string

	mu     sync.Mutex
	states map[partlog.ID]*State
}

// NewLocalStore makes a Store in which self is the only replica of every partition.
func NewLocalStore(self string) *LocalStore {
	return &LocalStore{replicas: []string{self}, states: map[partlog.ID]*State{}}
}

// Record gives what to pass to Manager.Apply.
func (s *LocalStore) Record(id partlog.ID) Record {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.record(id)
}

func (s *LocalStore) record(id partlog.ID) Record {
	rec := Record{UID: "local", Replicas: s.replicas}
	if state := s.states[id]; state != nil {
		rec.State, rec.Version = *state, strconv.Itoa(int(state.PartitionEpoch))
	}
	return rec
}

// Get implements Store.
func (s *LocalStore) Get(_ context.Context, id partlog.ID) (Record, error) { return s.Record(id), nil }

// Swap implements Store.
func (s *LocalStore) Swap(_ context.Context, id partlog.ID, version string, next State) (Record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.record(id).Version != version {
		return Record{}, ErrConflict
	}
	s.states[id] = &next
	return s.record(id), nil
}

func (s *LocalStore) forget(id partlog.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.states, id)
}

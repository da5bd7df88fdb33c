package replication

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cordwood-io/cordwood/storaged/internal/partlog"
	"github.com/cordwood-io/cordwood/storaged/internal/replication/isr"
)

const (
	acksAll  = -1
	anyEpoch = -1
)

// Appended is a write that is in the leader's log, and may not be safe yet.
type Appended struct {
	BaseOffset, LastOffset, LogAppendTime, LogStartOffset int64
	Epoch                                                 int32

	term *term
}

// AppendAll writes batches that arrived together, which it may change in place and does not keep, and
// tells the outcome of each. It waits for no fsync and no follower: unless acks is 0, call Await
// before answering the producer.
func (r *Replica) AppendAll(batches []partlog.Append, acks int16, tell func(i int, a Appended, err error)) {
	t, err := r.append(batches, acks, anyEpoch)
	for i := range batches {
		a, err := t.outcome(&batches[i], err)
		tell(i, a, err)
	}
}

// AppendInEpoch writes one batch with acks=all, for a writer whose state belongs to one leader epoch.
func (r *Replica) AppendInEpoch(records []byte, epoch int32) (Appended, error) {
	one := [1]partlog.Append{{Records: records}}
	t, err := r.append(one[:], acksAll, epoch)
	return t.outcome(&one[0], err)
}

// append returns the term in which the batches went to the log, or why none did.
func (r *Replica) append(batches []partlog.Append, acks int16, epoch int32) (*term, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.term.Load()
	if t == nil || epoch != anyEpoch && epoch != t.epoch {
		return nil, r.notLeader()
	}
	if err := r.machine.Admit(acks == acksAll); err != nil {
		code := kerr.NotLeaderForPartition
		if errors.Is(err, isr.ErrNotEnoughReplicas) {
			code = kerr.NotEnoughReplicas
		}
		return nil, fmt.Errorf("partition %s: %w: %w", r.id, err, code)
	}
	t.log.AppendAsLeader(batches, t.epoch)
	if slices.ContainsFunc(batches, func(a partlog.Append) bool { return a.Err == nil }) {
		now := r.manager.now()
		r.machine.Appended(now, acks != 0)
		r.act(now)
	}
	return t, nil
}

// outcome needs a term only if nothing refused the batch.
func (t *term) outcome(a *partlog.Append, refusal error) (Appended, error) {
	if err := cmp.Or(refusal, a.Err); err != nil {
		return Appended{}, err
	}
	return Appended{a.BaseOffset, a.LastOffset, a.LogAppendTime, a.LogStartOffset, t.epoch, t}, nil
}

func (r *Replica) notLeader() error {
	if fault := r.fault.Load(); fault != nil && (fault.Reason == FaultCannotOpen || fault.Reason == FaultLogFailed) {
		return fmt.Errorf("partition %s: %s: %w", r.id, fault.Message, kerr.KafkaStorageError)
	}
	return fmt.Errorf("partition %s: %w", r.id, kerr.NotLeaderForPartition)
}

func (a *Appended) syncDue() bool {
	return a.LastOffset+1-a.term.log.SyncedOffset() >= a.term.flushEvery.Load()
}

func (a *Appended) committed() bool { return a.term.committed.Load() > a.LastOffset }

// decided reports whether waiting longer cannot commit the write.
func (a *Appended) decided() bool {
	return a.committed() || a.term.ended.Load() || !a.term.quorate.Load()
}

// Settled reports whether Await would return at once.
func (r *Replica) Settled(a Appended, acks int16) bool {
	return acks == 0 || !a.syncDue() && (acks != acksAll || a.decided())
}

// Await returns once a write is synced, if flush.messages demands that, and with acks=all once it is
// committed. After an error the write may or may not take effect.
func (r *Replica) Await(ctx context.Context, a Appended, acks int16) error {
	if acks == 0 {
		return nil
	}
	t := a.term
	if a.syncDue() {
		if err := r.synced(t.log.Sync(a.LastOffset + 1)); err != nil {
			return err
		}
	}
	if acks == acksAll {
		if err := r.wait(ctx, a.decided); err != nil {
			return fmt.Errorf("partition %s: offset %d is not committed yet: %w", r.id, a.LastOffset, kerr.RequestTimedOut)
		}
	}
	// Whether the term has ended is read first: by then its last commit has been published.
	switch ended := t.ended.Load(); {
	case a.committed():
		return nil
	case ended:
		return r.notLeader()
	case acks == acksAll:
		return fmt.Errorf("partition %s: %w: %w", r.id, isr.ErrNotEnoughReplicas, kerr.NotEnoughReplicasAfterAppend)
	}
	return nil
}

// DeleteRecords moves the log start up to an offset, or to the high watermark for -1. It waits for
// the followers that are in sync, and returns the least log start among them all.
func (r *Replica) DeleteRecords(ctx context.Context, offset int64) (low int64, err error) {
	r.trimming.Add(1)
	defer r.trimming.Add(-1)
	var t *term
	r.step(func(machine *isr.Machine, now isr.Time) {
		if t = r.term.Load(); t != nil {
			offset, err = t.log.DeleteRecords(offset)
			machine.Tick(now)
		}
	})
	if t == nil {
		return -1, r.notLeader()
	}
	if err != nil {
		return -1, err
	}
	err = r.wait(ctx, func() bool {
		r.inspect(func(machine *isr.Machine) { low = machine.LowWatermark() })
		return low >= offset || t.ended.Load()
	})
	switch {
	case err != nil:
		return -1, fmt.Errorf("partition %s: a follower still has records below offset %d: %w", r.id, offset, kerr.RequestTimedOut)
	case t.ended.Load():
		return -1, r.notLeader()
	}
	return low, nil
}

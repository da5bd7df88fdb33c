package replication

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cordwood-io/cordwood/storaged/internal/partlog"
)

// The timestamps that ListOffset takes as special.
const (
	Latest       = -1
	Earliest     = -2
	MaxTimestamp = -3
)

// ReadRequest asks for committed batches.
type ReadRequest struct {
	Offset        int64
	MaxBytes      int
	MinOneBatch   bool
	ReadCommitted bool
	CurrentEpoch  int32 // -1 skips the check
}

// ReadResult holds a Slice that the caller must release.
type ReadResult struct {
	Slice                                           partlog.Slice
	HighWatermark, LastStableOffset, LogStartOffset int64
	Aborted                                         []partlog.AbortedTransaction
}

// leading finds the present term for a client that believes in an epoch.
func (r *Replica) leading(currentEpoch int32) (*term, error) {
	t := r.term.Load()
	epoch := r.epoch.Load()
	if t != nil {
		epoch = t.epoch
	}
	switch {
	case t == nil && r.log.Load() == nil:
		return nil, r.notLeader()
	case currentEpoch >= 0 && currentEpoch < epoch:
		return nil, fmt.Errorf("partition %s is in epoch %d, not %d: %w", r.id, epoch, currentEpoch, kerr.FencedLeaderEpoch)
	case currentEpoch > epoch:
		return nil, fmt.Errorf("partition %s is in epoch %d, not %d: %w", r.id, epoch, currentEpoch, kerr.UnknownLeaderEpoch)
	case t == nil:
		return nil, r.notLeader()
	}
	return t, nil
}

// highWatermark refuses while an earlier leader may have shown a higher one.
func (r *Replica) highWatermark(t *term) (int64, error) {
	if !t.readable.Load() {
		return -1, fmt.Errorf("partition %s has a new leader that has yet to learn what is committed: %w", r.id, kerr.OffsetNotAvailable)
	}
	return t.committed.Load(), nil
}

// Read returns batches below the high watermark. With OffsetOutOfRange it still fills in the offsets.
func (r *Replica) Read(req ReadRequest) (ReadResult, error) {
	res := ReadResult{HighWatermark: -1, LastStableOffset: -1, LogStartOffset: -1}
	t, err := r.leading(req.CurrentEpoch)
	if err != nil {
		return res, err
	}
	if res.HighWatermark, err = r.highWatermark(t); err != nil {
		return res, err
	}
	res.LogStartOffset = min(t.log.StartOffset(), res.HighWatermark)
	res.LastStableOffset = min(t.log.LastStableOffset(), res.HighWatermark)
	limit := res.HighWatermark
	if req.ReadCommitted {
		limit = res.LastStableOffset
	}
	slice, err := t.log.Read(req.Offset, req.MaxBytes, limit, req.MinOneBatch)
	if err == nil && req.ReadCommitted && slice.Len() > 0 {
		res.Aborted, err = t.log.AbortedTransactions(req.Offset, slice.NextOffset())
	}
	if t.log.newlyDamaged() {
		r.step(r.checkHealth)
	}
	if t.ended.Load() {
		err = r.notLeader() // the log may have been cut meanwhile, or have a gap
	}
	if err != nil {
		slice.Release()
		return res, err
	}
	res.Slice = slice
	return res, nil
}

// ListOffset finds the first committed record at or after a time, or what Latest, Earliest or
// MaxTimestamp name. All three results are -1 if there is none.
func (r *Replica) ListOffset(timestamp int64, currentEpoch int32) (offset, foundTimestamp int64, epoch int32, err error) {
	t, err := r.leading(currentEpoch)
	if err != nil {
		return -1, -1, -1, err
	}
	if timestamp == Earliest {
		start := t.log.StartOffset()
		return start, -1, t.log.EpochAt(start), nil
	}
	mark, err := r.highWatermark(t)
	if err != nil {
		return -1, -1, -1, err
	}
	var record partlog.TimedOffset
	var found bool
	switch timestamp {
	case Latest:
		return mark, -1, t.epoch, nil
	case MaxTimestamp:
		record, found, err = t.log.MaxTimestamp()
	default:
		record, found, err = t.log.OffsetForTime(timestamp)
	}
	if err != nil || !found || record.Offset >= mark {
		return -1, -1, -1, err
	}
	return record.Offset, record.Timestamp, record.Epoch, nil
}

// EpochEnd answers OffsetForLeaderEpoch: the greatest epoch not above the one asked, and its end.
func (r *Replica) EpochEnd(currentEpoch, epoch int32) (foundEpoch int32, end int64, err error) {
	t, err := r.leading(currentEpoch)
	if err != nil {
		return -1, -1, err
	}
	foundEpoch, end = t.log.EpochEnd(epoch)
	if t.ended.Load() {
		return -1, -1, r.notLeader()
	}
	return foundEpoch, end, nil
}

package group

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cordwood-io/cordwood/storaged/internal/batch"
	"github.com/cordwood-io/cordwood/storaged/internal/replication"
)

// replayBytes is how much of the log is in memory at once, unless one batch is larger.
const replayBytes = 256 << 10

// OnReplica makes a Log of this daemon's replica of an offsets partition.
func OnReplica(replica *replication.Replica) Log { return replicaLog{replica} }

type replicaLog struct{ replica *replication.Replica }

// Append implements Log.
func (l replicaLog) Append(epoch int32, b batch.Batch) (Await, error) {
	const acksAll = -1
	appended, err := l.replica.AppendInEpoch(b, epoch)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) error { return l.replica.Await(ctx, appended, acksAll) }, nil
}

// Replay implements Log. A leader is readable once all that it inherited is committed, and
// only the loaded shard appends in this epoch, so the high watermark is the end of the log.
func (l replicaLog) Replay(ctx context.Context, epoch int32, visit func(batch.Batch) error) error {
	end, err := l.awaitReadable(ctx, epoch)
	if err != nil {
		return err
	}
	offset, _, _, err := l.replica.ListOffset(replication.Earliest, epoch)
	if err != nil {
		return err
	}
	var buf []byte
	for offset < end && ctx.Err() == nil {
		if buf, err = l.read(buf, offset, epoch); err != nil {
			return fmt.Errorf("read %s at offset %d: %w", l.replica.ID(), offset, err)
		}
		if len(buf) == 0 {
			break // compaction left nothing from here on
		}
		for rest := buf; len(rest) > 0; {
			var b batch.Batch
			if b, rest, err = batch.Next(rest); err == nil {
				err = visit(b)
			}
			if err != nil {
				return fmt.Errorf("%s: %w", l.replica.ID(), err)
			}
			offset = b.NextOffset()
		}
	}
	// A lost commit would move its group back, or leave it with no offset. A person decides on that.
	if damage := l.replica.Damage(); len(damage) > 0 {
		return errors.New(damage[0].String())
	}
	return ctx.Err()
}

// awaitReadable returns the high watermark.
func (l replicaLog) awaitReadable(ctx context.Context, epoch int32) (int64, error) {
	changed := make(chan struct{}, 1)
	l.replica.Watch(changed)
	defer l.replica.Unwatch(changed)
	for {
		end, _, _, err := l.replica.ListOffset(replication.Latest, epoch)
		if !errors.Is(err, kerr.OffsetNotAvailable) {
			return end, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

// read overwrites buf with whole batches.
func (l replicaLog) read(buf []byte, offset int64, epoch int32) ([]byte, error) {
	result, err := l.replica.Read(replication.ReadRequest{Offset: offset, MaxBytes: replayBytes, MinOneBatch: true, CurrentEpoch: epoch})
	if err != nil {
		return nil, err
	}
	defer result.Slice.Release()
	size := result.Slice.Len()
	if size == 0 {
		return nil, nil
	}
	buf = slices.Grow(buf[:0], size)[:size]
	return buf, result.Slice.ReadInto(buf)
}

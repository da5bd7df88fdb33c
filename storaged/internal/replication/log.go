package replication

import (
	"fmt"
	"sync/atomic"

	"github.com/cordwood-io/cordwood/storaged/internal/batch"
	"github.com/cordwood-io/cordwood/storaged/internal/partlog"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
)

// replicaLog is a partition's log as the state machine uses it.
type replicaLog struct {
	*partlog.Log
	wireID wireID
	path   string       // the entry of log.dirs
	shared bool         // the record outlives this process, so what it says of the log must too
	damage atomic.Int32 // how many reports the machine knows of; written under Replica.mu

	epochsNoted, epochsSaved atomic.Int64
}

// newlyDamaged reports that reads may skip lost records, and the machine has yet to hear of it.
func (l *replicaLog) newlyDamaged() bool { return len(l.Damage()) > int(l.damage.Load()) }

// BeginEpoch implements isr.Log.
func (l *replicaLog) BeginEpoch(epoch int32) error {
	if err := l.AssignEpoch(epoch); err != nil {
		return err
	}
	return l.persistEpochs()
}

// NoteEpoch implements isr.Log. One connection carries all partitions, so it must not wait for each
// one's fsyncs in turn after a failover.
func (l *replicaLog) NoteEpoch(epoch int32) error {
	err := l.AssignEpoch(epoch)
	if err == nil {
		l.epochsNoted.Add(1)
	}
	return err
}

// EpochUnsaved implements isr.Log.
func (l *replicaLog) EpochUnsaved() bool { return l.epochsSaved.Load() < l.epochsNoted.Load() }

// saveNotedEpochs does not run beside itself.
func (l *replicaLog) saveNotedEpochs() error {
	noted := l.epochsNoted.Load()
	if l.epochsSaved.Load() == noted {
		return nil
	}
	err := l.persistEpochs()
	if err == nil {
		l.epochsSaved.Store(noted)
	}
	return err
}

// persistEpochs tolerates a full disk, which must go on serving reads.
func (l *replicaLog) persistEpochs() error {
	if !l.shared {
		return nil
	}
	if err := l.SyncEpochs(); !vfs.IsFull(err) {
		return err
	}
	return nil
}

// Copy implements isr.Log.
func (l *replicaLog) Copy(batches []byte, epoch int32) error {
	for rest := batches; len(rest) > 0; {
		b, after, err := batch.Next(rest)
		if err != nil {
			return fmt.Errorf("the leader sent a bad batch: %w", err)
		}
		if b.LeaderEpoch() > epoch {
			return fmt.Errorf("the leader of epoch %d sent a batch of epoch %d at offset %d", epoch, b.LeaderEpoch(), b.BaseOffset())
		}
		rest = after
	}
	_, err := l.AppendAsFollower(batches)
	return err
}

// Repair implements isr.Log.
func (l *replicaLog) Repair() (err error) {
	damage := l.Damage()
	if len(damage) > 0 {
		err = l.TruncateTo(max(damage[0].FirstOffset, l.StartOffset()))
	}
	if err == nil && len(l.Damage()) > 0 {
		err = l.Reset(l.StartOffset())
	}
	if err == nil {
		l.damage.Store(0)
	}
	return err
}

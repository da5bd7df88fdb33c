package partlog

import (
	"errors"
	"slices"

	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
)

// The first leader epoch begins at the log start, in Kafka's logs too. So a first segment above both
// that epoch and the checkpointed start means that others were lost. The checkpoint alone proves
// nothing: Kafka leaves most partitions out of it, and it does not travel with a partition.

// saveStart ensures that no file asks for records below the log start. It comes before their
// segments go, and needs no room. It needs syncing.
func (l *Log) saveStart() error {
	// The checkpoint goes first, or a crash could leave records that have no epoch.
	checkpointErr := l.opts.SaveCheckpoint()
	if unlessFull(checkpointErr) != nil {
		return l.storageError("save the log start offset", checkpointErr)
	}
	err := l.saveEpochs()
	l.epochsLag.Store(err != nil)
	switch {
	case !vfs.IsFull(err):
	case checkpointErr == nil:
		err = nil
	default: // Recovery can rebuild the file from the batches.
		err = inOrder(func() error { return vfs.RemoveIfExists(l.dir.FS, l.path(EpochsFile)) }, l.syncDir)
	}
	return l.check("save the log start offset", err)
}

// catchUpEpochs writes the epochs that a full disk kept behind the log start.
func (l *Log) catchUpEpochs() error {
	if !l.epochsLag.Load() {
		return nil
	}
	l.syncing.enter()
	defer l.syncing.leave()
	err := l.saveEpochs()
	l.epochsLag.Store(err != nil)
	return l.check("save the leader epochs", unlessFull(err))
}

// findLostHead reports the loss of the oldest segments. The log start stays where it was, since a
// leader's start makes its followers delete.
func (r *recovery) findLostHead() error {
	first, start := r.segments[0], max(r.firstEpochStart, r.opts.Checkpoint.LogStart)
	if start >= first.Base() {
		return nil
	}
	empty, err := r.standIn(start, first.Base(), errors.New("the log's oldest segments are missing"))
	if err != nil {
		return err
	}
	r.segments = slices.Insert(r.segments, 0, empty)
	return nil
}

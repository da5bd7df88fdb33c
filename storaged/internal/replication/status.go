package replication

import (
	"github.com/cordwood-io/cordwood/internal/kafkaid"
	"github.com/cordwood-io/cordwood/storaged/internal/partlog"
	"github.com/cordwood-io/cordwood/storaged/internal/replication/isr"
)

// FollowerLag is how many records a follower has yet to acknowledge.
type FollowerLag = isr.Lag

// Status is a replica's view of its partition. Only Epoch and Elections are set unless it is Open.
type Status struct {
	Open, Leading bool
	Leader        string
	Epoch         int32
	Replicas      []string
	// InSync leaves out members that are down or behind.
	InSync []string
	// MinInSync and FlushMessages are the values in force.
	MinInSync     int
	FlushMessages int64
	HighWatermark int64
	// Elections counts the times that this replica has become the leader.
	Elections int64
	// Followers is set on the leader.
	Followers []FollowerLag
	Log       partlog.Stats
	// DirectoryPath is the entry of log.dirs that holds the copy.
	DirectoryPath string
}

// ID names the partition.
func (r *Replica) ID() partlog.ID { return r.id }

// TopicID is the id that the partition's topic was last applied with.
func (r *Replica) TopicID() kafkaid.ID {
	r.manager.mu.RLock()
	defer r.manager.mu.RUnlock()
	return r.wish.topicID
}

// Leadership gives the latest leader epoch known, and whether this replica leads. It takes no lock.
func (r *Replica) Leadership() (epoch int32, leading bool) {
	if t := r.term.Load(); t != nil {
		return t.epoch, true
	}
	return r.epoch.Load(), false
}

// Status may wait for a write in progress.
func (r *Replica) Status() Status {
	status := Status{Epoch: r.epoch.Load(), Elections: r.elections.Load()}
	r.inspect(func(machine *isr.Machine) {
		log, rec := r.log.Load(), machine.Record()
		status.Open = true
		status.Epoch, status.Leading = machine.Leading()
		status.Leader, status.Replicas, status.InSync = rec.State.Leader, rec.Replicas, rec.State.CaughtUp()
		status.MinInSync, status.FlushMessages = machine.MinInSync(), machine.FlushMessages()
		status.Followers = machine.Lags()
		status.Log, status.DirectoryPath = log.Stats(), log.path
		status.HighWatermark = status.Log.HighWatermark
	})
	return status
}

// Segments lists the log's segments. A replica that is not open has none.
func (r *Replica) Segments() ([]partlog.SegmentInfo, error) {
	if log := r.log.Load(); log != nil {
		return log.Segments()
	}
	return nil, nil
}

// Damage lists the stretches that reads pass over because they are lost. A replica that is not open has none.
func (r *Replica) Damage() []partlog.Damage {
	if log := r.log.Load(); log != nil {
		return log.Damage()
	}
	return nil
}

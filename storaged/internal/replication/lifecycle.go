package replication

import (
	"math/rand/v2"
	"time"

	"github.com/cordwood-io/cordwood/internal/kafkaid"
	"github.com/cordwood-io/cordwood/storaged/internal/replication/isr"
)

// reopenDelay is the wait before another try at a log that could not be opened or removed.
const reopenDelay = 5 * time.Second

// wish is the latest that the Manager was told about a partition.
type wish struct {
	wanted  bool
	topicID kafkaid.ID
	config  Config
	record  Record
}

// reconcile opens, updates or closes the replica, to match its wish.
func (r *Replica) reconcile() {
	m := r.manager
	if !r.removeIfDiscarded() {
		return
	}
	m.mu.RLock()
	wish, stopping := r.wish, m.stopping
	m.mu.RUnlock()

	log := r.log.Load()
	if log != nil && (!wish.wanted || log.TopicID() != wish.topicID) {
		r.detach()
		if err := m.opts.Dirs.CloseLog(r.id); err != nil {
			m.opts.Logger.Error("cannot close the log", "partition", r.id, "error", err)
		}
		log = nil
	}
	_, held := m.opts.Dirs.Lookup(r.id)
	switch {
	case log != nil:
		log.SetConfig(wish.config.Log)
		r.step(func(machine *isr.Machine, now isr.Time) {
			machine.Configure(now, wish.config.rules())
			machine.Observe(now, wish.record)
		})
	case !wish.wanted || !held && !wish.record.Keeps(m.opts.Self):
		r.leave(&wish)
	case !stopping:
		if err := r.open(&wish, !held); err != nil {
			r.failAndRetry(FaultCannotOpen, err)
		}
	}
}

// leave takes a closed replica out of the Manager, unless it is wanted again by now.
func (r *Replica) leave(seen *wish) {
	m := r.manager
	m.mu.Lock()
	if m.replicas[r.id] == r && r.wish.wanted == seen.wanted && r.wish.record.Version == seen.record.Version {
		delete(m.replicas, r.id)
	}
	m.mu.Unlock()
	r.setFault(nil)
	m.notices.schedule(&r.noticeTask)
}

func (r *Replica) failAndRetry(reason string, err error) {
	r.setFault(&Fault{r.id, reason, err.Error()})
	time.AfterFunc(reopenDelay, func() {
		if m := r.manager; m.Replica(r.id) == r {
			m.opens.schedule(&r.reconcileTask)
		}
	})
}

func (r *Replica) open(wish *wish, created bool) error {
	m := r.manager
	opened, err := m.opts.Dirs.OpenLog(r.id, wish.topicID, wish.config.Log)
	if err != nil {
		return err
	}
	held, _ := m.opts.Dirs.Lookup(r.id)
	log := &replicaLog{Log: opened, wireID: wireID{wish.topicID, r.id.Partition}, path: held.Path, shared: m.opts.PeerListener != nil}
	// Once the copy is on record, its absence after a power cut would pass for a lost volume.
	if created {
		if err := log.persistEpochs(); err != nil {
			return err
		}
	}
	log.damage.Store(int32(len(log.Damage())))
	self := isr.Identity{
		Name: m.opts.Self, Directory: held.DirectoryID.String(),
		Incarnation: 1 + rand.Int64N(1<<52), // exact in any JSON decoder
		Created:     created && log.EndOffset() == 0, Damaged: log.damage.Load() > 0,
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	now := m.now()
	r.log.Store(log)
	r.machine = isr.New(now, self, log, wish.config.rules(), wish.record)
	m.mu.Lock()
	m.open[log.wireID] = r
	if m.stopping {
		r.machine.Stop(now)
	}
	m.mu.Unlock()
	r.connect(&wish.record, now)
	r.checkHealth(r.machine, now)
	r.act(now)
	return nil
}

// detach stops the machine and lets go of the log.
func (r *Replica) detach() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if log := r.log.Swap(nil); log != nil {
		r.manager.mu.Lock()
		delete(r.manager.open, log.wireID)
		r.manager.mu.Unlock()
	}
	if r.timer != nil {
		r.timer.Stop()
	}
	r.machine, r.routes, r.call, r.discard, r.wakeAt = nil, nil, nil, false, isr.Never
	r.endTerm()
	r.notify()
}

// removeIfDiscarded deletes the copy if the machine has asked for that.
func (r *Replica) removeIfDiscarded() (ok bool) {
	var last *Record
	r.inspect(func(machine *isr.Machine) {
		if r.discard {
			last = machine.Record()
		}
	})
	if last == nil {
		return true
	}
	m := r.manager
	if err := m.opts.Dirs.Remove(r.id); err != nil {
		r.failAndRetry(FaultCannotRemove, err)
		return false
	}
	r.detach()
	m.opts.Logger.Info("deleted a copy that was removed from its partition", "partition", r.id)
	m.mu.Lock()
	defer m.mu.Unlock()
	if old := &r.wish.record; old.UID == last.UID && old.Generation <= last.Generation {
		r.wish.record = *last // the watch may be behind, and must not make a new copy
	}
	return true
}

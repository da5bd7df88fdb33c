package replication

import (
	"cmp"
	"slices"
	"time"

	"github.com/cordwood-io/cordwood/storaged/internal/partlog"
	"github.com/cordwood-io/cordwood/storaged/internal/replication/isr"
)

// Fault is something wrong with a replica that a person should know of.
type Fault struct {
	ID              partlog.ID
	Reason, Message string
}

// The reasons for a Fault.
const (
	FaultCannotOpen   = "CannotOpen"
	FaultCannotRemove = "CannotRemove"
	FaultLogFailed    = "LogFailed"
	FaultLogDamaged   = "LogDamaged"
	FaultDiverged     = "Diverged"
)

// warnInterval limits how often a replica logs a failure that it keeps retrying.
const warnInterval = 30 * time.Second

// Faults lists the replicas that have one, by topic and partition.
func (m *Manager) Faults() (faults []Fault) {
	for _, r := range m.Replicas() {
		if fault := r.fault.Load(); fault != nil {
			faults = append(faults, *fault)
		}
	}
	slices.SortFunc(faults, func(a, b Fault) int {
		return cmp.Or(cmp.Compare(a.ID.Topic, b.ID.Topic), cmp.Compare(a.ID.Partition, b.ID.Partition))
	})
	return faults
}

// checkHealth tells the machine what has gone wrong with its log. It needs mu.
func (r *Replica) checkHealth(machine *isr.Machine, now isr.Time) {
	log := r.log.Load()
	reports := int32(len(log.Damage()))
	if reports > log.damage.Load() {
		machine.Damage(now)
		r.publish() // a reader that finds the count current must find the term ended
	}
	log.damage.Store(min(reports, int32(len(log.Damage())))) // the machine may have repaired it at once
	fault := r.diagnose()
	if fault != nil && fault.Reason == FaultLogFailed {
		machine.Fail(now)
	}
	r.setFault(fault)
}

// diagnose needs mu.
func (r *Replica) diagnose() *Fault {
	log := r.log.Load()
	held, _ := r.manager.opts.Dirs.Lookup(r.id)
	if err := cmp.Or(held.Err, log.Err()); err != nil {
		return &Fault{r.id, FaultLogFailed, err.Error()}
	}
	if r.machine.Diverged() {
		return &Fault{r.id, FaultDiverged, "the leader lacks committed records that this copy holds, as when a Partition's " +
			"status is put back in time; the copy is kept and does not follow. Save it, then set " +
			"unclean.leader.election.enable to true to give those records up"}
	}
	if damage := log.Damage(); len(damage) > 0 {
		return &Fault{r.id, FaultLogDamaged, damage[0].String()}
	}
	return nil
}

// setFault logs first: a fault lets start-up end, and by then its cause must be there to read.
func (r *Replica) setFault(fault *Fault) {
	old := r.fault.Load()
	if old == fault || old != nil && fault != nil && *old == *fault {
		return
	}
	if fault != nil {
		r.manager.opts.Logger.Error("replica fault", "partition", r.id, "reason", fault.Reason, "error", fault.Message)
	}
	r.fault.Store(fault)
	r.manager.notices.schedule(&r.noticeTask)
}

// warn needs mu.
func (r *Replica) warn(what string, err error) {
	if now := r.manager.now(); now-r.lastWarning >= warnInterval {
		r.lastWarning = now
		r.manager.opts.Logger.Warn(what, "partition", r.id, "error", err)
	}
}

package replication

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cordwood-io/cordwood/storaged/internal/partlog"
	"github.com/cordwood-io/cordwood/storaged/internal/replication/isr"
)

// Replica is this daemon's copy of one partition. It is safe for concurrent use.
type Replica struct {
	manager *Manager
	id      partlog.ID
	wish    wish // guarded by manager.mu

	reconcileTask, storeTask, syncTask, noticeTask task
	announced                                      *term // used by noticeTask alone

	// What readers need, so that they never wait for a write.
	log       atomic.Pointer[replicaLog] // nil unless open
	term      atomic.Pointer[term]       // nil unless leading
	epoch     atomic.Int32
	inSync    atomic.Bool // has been, since it was opened
	caughtUp  atomic.Bool // inSync, once that has been announced
	fault     atomic.Pointer[Fault]
	elections atomic.Int64
	trimming  atomic.Int32 // DeleteRecords calls that wait for followers

	// mu serialises the machine's events with writes to the log, so a role never changes during one.
	mu          sync.Mutex
	machine     *isr.Machine // nil unless open
	routes      []*route
	version     string // of the record that routes were made for
	call        *storeCall
	discard     bool
	timer       *time.Timer
	wakeAt      isr.Time
	lastWarning isr.Time

	watchMu  sync.Mutex
	watchers []chan<- struct{}
}

// term is one period of leadership. It outlives the period for the sake of writes made in it.
type term struct {
	epoch      int32
	log        *replicaLog
	committed  atomic.Int64 // the high watermark
	flushEvery atomic.Int64
	readable   atomic.Bool
	quorate    atomic.Bool
	ended      atomic.Bool
}

func newReplica(m *Manager, id partlog.ID) *Replica {
	r := &Replica{manager: m, id: id, wakeAt: isr.Never, lastWarning: -warnInterval}
	r.epoch.Store(-1)
	r.reconcileTask.run, r.storeTask.run, r.syncTask.run, r.noticeTask.run = r.reconcile, r.callStore, r.sync, r.announce
	return r
}

// step gives the machine an event and carries out what it asks. It does nothing on a closed replica.
func (r *Replica) step(event func(*isr.Machine, isr.Time)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.machine != nil && !r.discard {
		now := r.manager.now()
		event(r.machine, now)
		r.act(now)
	}
}

func (r *Replica) inspect(look func(*isr.Machine)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.machine != nil {
		look(r.machine)
	}
}

// act carries out what the machine asks. It needs mu.
func (r *Replica) act(now isr.Time) {
	m, machine := r.manager, r.machine
	changed := r.trimming.Load() > 0
	if rec := machine.Record(); rec.Version != r.version {
		r.version, changed = rec.Version, true
		r.connect(rec, now)
	}
	out := machine.Take()
	if out.Err != nil {
		r.warn("cannot replicate", out.Err)
		r.checkHealth(machine, now)
		out = merge(out, machine.Take())
	}
	if out.Call != 0 {
		r.call = &storeCall{machine, out}
		m.storeCalls.schedule(&r.storeTask)
	}
	if out.Sync {
		m.syncs.schedule(&r.syncTask)
	}
	if out.Discard {
		r.discard = true
		m.opens.schedule(&r.reconcileTask)
	}
	for _, route := range r.routes {
		if machine.Pending(route.link.name) {
			route.link.enqueue(route)
		}
	}
	r.arm(now)
	if r.publish() || changed || machine.Stopped() {
		r.notify()
	}
}

// merge joins two outputs, of which one at most has a call.
func merge(a, b isr.Output) isr.Output {
	if a.Call == 0 {
		a, b = b, a
	}
	a.Sync, a.Discard = a.Sync || b.Sync, a.Discard || b.Discard
	return a
}

// arm moves the timer only to an earlier time. A tick that comes too early does no harm.
func (r *Replica) arm(now isr.Time) {
	wake := r.machine.Wake()
	if wake >= r.wakeAt {
		return
	}
	r.wakeAt = wake
	if r.timer != nil {
		r.timer.Reset(wake - now)
		return
	}
	r.timer = time.AfterFunc(wake-now, func() {
		r.step(func(machine *isr.Machine, now isr.Time) {
			r.wakeAt = isr.Never
			machine.Tick(now)
		})
	})
}

// publish shows readers the machine's state, and reports whether they need waking. It needs mu.
func (r *Replica) publish() (changed bool) {
	machine := r.machine
	epoch, leading := machine.Leading()
	r.epoch.Store(epoch)
	t := r.term.Load()
	if t != nil && (!leading || t.epoch != epoch) {
		r.endTerm()
		t, changed = nil, true
	}
	fresh := t == nil && leading
	if fresh {
		t = &term{epoch: epoch, log: r.log.Load()}
	}
	if t != nil {
		mark, readable, quorate := t.log.HighWatermark(), machine.Readable(), machine.Quorate()
		changed = changed || fresh || mark != t.committed.Load() || readable != t.readable.Load() || quorate != t.quorate.Load()
		t.flushEvery.Store(machine.FlushMessages())
		t.committed.Store(mark)
		t.readable.Store(readable)
		t.quorate.Store(quorate)
	}
	if fresh {
		r.elections.Add(1)
		r.term.Store(t)
	}
	if first := !r.inSync.Load() && machine.InSync(); first || fresh {
		r.inSync.Store(true)
		r.manager.notices.schedule(&r.noticeTask)
	}
	if fault := r.fault.Load(); machine.Diverged() != (fault != nil && fault.Reason == FaultDiverged) {
		r.setFault(r.diagnose())
	}
	return changed
}

func (r *Replica) endTerm() {
	if t := r.term.Swap(nil); t != nil {
		t.ended.Store(true)
		r.manager.notices.schedule(&r.noticeTask)
	}
}

// announce tells the Manager's user of changes of leadership and readiness.
func (r *Replica) announce() {
	opts := &r.manager.opts
	inSync := r.inSync.Load()
	if t := r.term.Load(); t != r.announced {
		if r.announced != nil {
			opts.OnLeadership(r, r.announced.epoch, false)
		}
		if r.announced = t; t != nil {
			opts.Logger.Debug("leading", "partition", r.id, "epoch", t.epoch)
			opts.OnLeadership(r, t.epoch, true)
		}
	}
	r.caughtUp.Store(inSync)
	opts.OnChange()
	r.notify()
}

func (r *Replica) settled() bool { return r.caughtUp.Load() || r.fault.Load() != nil }

// sync flushes the log for a writer that does not do so itself.
func (r *Replica) sync() {
	if log := r.log.Load(); log != nil {
		err := log.saveNotedEpochs()
		if err == nil {
			err = log.Sync(log.EndOffset())
		}
		if r.synced(err) != nil {
			time.AfterFunc(time.Second, func() { r.step((*isr.Machine).Tick) })
		}
	}
}

// synced tells the machine how a sync went, and returns its error.
func (r *Replica) synced(err error) error {
	r.step(func(machine *isr.Machine, now isr.Time) {
		machine.Synced(now)
		if err != nil {
			r.warn("cannot sync", err)
			r.checkHealth(machine, now)
		}
	})
	return err
}

// Watch asks for a send on ch, if that would not block, whenever the high watermark or the
// leadership changes.
func (r *Replica) Watch(ch chan<- struct{}) {
	r.watchMu.Lock()
	defer r.watchMu.Unlock()
	r.watchers = append(r.watchers, ch)
}

// Unwatch undoes one Watch.
func (r *Replica) Unwatch(ch chan<- struct{}) {
	r.watchMu.Lock()
	defer r.watchMu.Unlock()
	if i := slices.Index(r.watchers, ch); i >= 0 {
		r.watchers = slices.Delete(r.watchers, i, i+1)
	}
}

func (r *Replica) notify() {
	r.watchMu.Lock()
	defer r.watchMu.Unlock()
	for _, ch := range r.watchers {
		signal(ch)
	}
}

func signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

var wakeups = sync.Pool{New: func() any { return make(chan struct{}, 1) }}

// wait returns when done is true. Whatever makes it true must call notify.
func (r *Replica) wait(ctx context.Context, done func() bool) error {
	if done() {
		return nil
	}
	ch := wakeups.Get().(chan struct{})
	defer wakeups.Put(ch)
	r.Watch(ch)
	defer r.Unwatch(ch)
	for !done() {
		select {
		case <-ch:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

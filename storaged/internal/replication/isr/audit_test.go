package isr

import (
	"fmt"
	"slices"
	"time"
)

// audit checks what clients are promised, after every event. A record is acknowledged under
// acks=all, and shown to consumers, exactly when its leader's high watermark passes it.
type audit struct {
	violation error
	// lossy turns off the checks that an unclean election is allowed to break.
	lossy  bool
	values uint32

	committed []entry // by offset; the zero entry was deleted before it was seen
	// epoch and mark are what a client has seen. Like a real one it ignores older leaders.
	epoch int32
	mark  int64
	// checked is how far each machine's log has been compared, in which epoch.
	checked [4]struct {
		machine *Machine
		epoch   int32
		upTo    int64
	}
}

func (a *audit) fail(format string, args ...any) {
	if a.violation == nil {
		a.violation = fmt.Errorf(format, args...)
	}
}

func (a *audit) inspect(n *node) {
	m, l := n.machine, n.log
	epoch, leading := m.Leading()
	if a.lossy || !leading {
		return
	}
	seen := &a.checked[n.index]
	if seen.machine != m || seen.epoch != epoch {
		seen.machine, seen.epoch, seen.upTo = m, epoch, 0
		if epoch > a.epoch {
			a.mustHoldAll(n, "the new leader")
		}
	}
	for offset := max(seen.upTo, l.start); offset < l.mark; offset++ {
		a.commit(n, offset)
	}
	seen.upTo = l.mark
	if m.Readable() && epoch >= a.epoch {
		if l.mark < a.mark {
			a.fail("the high watermark went back from %d to %d on %s", a.mark, l.mark, n.name)
		}
		a.epoch, a.mark = epoch, l.mark
	}
}

func (a *audit) commit(n *node, offset int64) {
	for int64(len(a.committed)) <= offset {
		a.committed = append(a.committed, entry{})
	}
	e := n.log.at(offset)
	if old := a.committed[offset]; old.value != 0 && old != e {
		a.fail("offset %d was committed as %v, and by %s as %v", offset, old, n.name, e)
	}
	a.committed[offset] = e
}

func (a *audit) mustHoldAll(n *node, role string) {
	l := n.log
	if l.EndOffset() < int64(len(a.committed)) {
		a.fail("acknowledged records are lost: %s %s ends at %d of %d", role, n.name, l.EndOffset(), len(a.committed))
		return
	}
	for offset := l.start; offset < int64(len(a.committed)); offset++ {
		if want := a.committed[offset]; want.value != 0 && l.at(offset) != want {
			a.fail("an acknowledged record is lost: %s %s has %v at %d, not %v", role, n.name, l.at(offset), offset, want)
		}
	}
}

// stored checks the in-sync set's invariant on each new record, which finds a fault long before it
// would lose anything.
func (a *audit) stored(w *world) {
	rec := &w.store.rec
	if rec.State.Object != rec.UID || w.rewinding {
		return
	}
	for _, name := range rec.State.InSync {
		n := w.node(name)
		if n.machine != nil && n.machine.self.Incarnation == rec.State.Member(name).Incarnation && n.log.damagedAt < 0 {
			if n.tainted = false; !a.lossy {
				a.mustHoldAll(n, "the in-sync replica")
			}
		}
	}
}

func (a *audit) discarding(n *node) {
	rec := &n.store.rec
	// What a restored record says is no longer so, and the replicas replace it.
	if rec.State.Object != rec.UID || n.rewinding {
		return
	}
	if has(rec.State.InSync, n.name) && rec.State.Member(n.name).Incarnation == n.machine.self.Incarnation {
		a.fail("%s deleted a copy that is in sync", n.name)
	}
}

// leader is the node that the store names, if it knows that it leads.
func (w *world) leader() *node {
	s := &w.store.rec.State
	if s.Leader == "" || w.node(s.Leader).machine == nil {
		return nil
	}
	n := w.node(s.Leader)
	if epoch, leading := n.machine.Leading(); !leading || epoch != s.LeaderEpoch {
		return nil
	}
	return n
}

// healthy reports whether the preferred replica leads, and exactly the wanted ones are in sync.
func (w *world) healthy() bool {
	rec := &w.store.rec
	return w.leader() != nil && rec.State.Leader == rec.Replicas[0] && len(rec.State.Lagging) == 0 &&
		len(rec.State.InSync) == len(rec.Replicas) && !slices.ContainsFunc(rec.Replicas, func(name string) bool {
		m := w.node(name).machine
		return m == nil || !m.enrolled() || m.rec.Version != rec.Version || !has(rec.State.InSync, name)
	})
}

// commitOne retries a write with acks=all, as a producer would, until one is acknowledged.
func (w *world) commitOne(limit Time) bool {
	for deadline := w.now + limit; w.now < deadline && w.audit.violation == nil; w.runFor(10 * ms) {
		n := w.leader()
		if n == nil {
			continue
		}
		if offset := n.write(true); offset >= 0 {
			m, l := n.machine, n.machine.leader
			w.runUntil(deadline-w.now, func() bool { return w.leader() != n || m.leader != l || n.log.mark > offset })
			if n.machine == m && m.leader == l && n.log.mark > offset {
				return true
			}
		}
	}
	return false
}

// converge checks progress after healing: the partition becomes healthy, takes a write, has the
// same log everywhere, and then falls silent.
func (w *world) converge() {
	a := &w.audit
	if !w.runUntil(2*time.Minute, w.healthy) || !w.commitOne(time.Minute) {
		a.fail("no progress after healing: %s", describe(&w.store.rec))
		return
	}
	if w.runFor(2 * time.Minute); len(w.events) > 0 || !w.healthy() {
		a.fail("two minutes after healing the partition is not at rest: %s", describe(&w.store.rec))
		return
	}
	leader := w.leader().log
	for _, name := range w.store.rec.Replicas {
		n := w.node(name)
		if !a.lossy {
			a.mustHoldAll(n, "the replica")
		}
		from := max(leader.start, n.log.start)
		if n.log.mark != leader.EndOffset() || !slices.Equal(n.log.entries[from-n.log.start:], leader.entries[from-leader.start:]) {
			a.fail("the log of %s differs from the leader's", name)
		}
	}
}

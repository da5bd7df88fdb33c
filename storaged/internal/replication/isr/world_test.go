package isr

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"time"
)

const ms = time.Millisecond

// world is a whole cluster in virtual time. It stands in for the driver, the network, the disks and
// the store, and runs the real Machine. Equal seeds give equal runs.
type world struct {
	rand   *rand.Rand
	now    Time
	events eventQueue
	issued int
	// slowness is the chance that something takes a hundred times longer than usual.
	slowness float64
	// rewinding is set from when the record is put back in time until a replica has noticed.
	rewinding bool

	config Config
	nodes  []*node
	store  store
	audit  audit
	logf   func(format string, args ...any)
}

type event struct {
	at  Time
	run func()
}

// eventQueue is sorted with the next event last. It is short, and most new events are due soon.
type eventQueue []event

func (q *eventQueue) push(e event) {
	*q = append(*q, e)
	i := len(*q) - 1
	for ; i > 0 && (*q)[i-1].at <= e.at; i-- {
		(*q)[i] = (*q)[i-1]
	}
	(*q)[i] = e
}

// newWorld starts four daemons, a to d, of which the first few hold the partition.
func newWorld(seed uint64, replicas int, config Config) *world {
	w := &world{rand: rand.New(rand.NewPCG(seed, 0)), config: config}
	names := []string{"a", "b", "c", "d"}
	for i, name := range names {
		w.nodes = append(w.nodes, &node{world: w, index: i, name: name, directory: name + "0"})
	}
	w.store.world = w
	w.store.recreate(names[:replicas:replicas], State{})
	for _, n := range w.nodes {
		n.start()
	}
	return w
}

func (w *world) node(name string) *node { return w.nodes[name[0]-'a'] }

func (w *world) at(when Time, run func()) {
	w.issued++
	w.events.push(event{max(when, w.now), run})
}

func (w *world) after(d Time, run func()) { w.at(w.now+d, run) }

func (w *world) chance(p float64) bool { return w.rand.Float64() < p }

func (w *world) upTo(d Time) Time { return 1 + Time(w.rand.Int64N(int64(d))) }

func (w *world) latency(usual Time) Time {
	if w.chance(w.slowness) {
		usual *= 100
	}
	return w.upTo(usual)
}

// runUntil stops when done is true, after limit, or at the first violation.
func (w *world) runUntil(limit Time, done func() bool) bool {
	deadline := w.now + limit
	for instant := 0; w.audit.violation == nil && !done(); instant++ {
		last := len(w.events) - 1
		if last < 0 || w.events[last].at > deadline {
			w.now = deadline
			return false
		}
		e := w.events[last]
		if w.events = w.events[:last]; e.at > w.now {
			w.now, instant = e.at, 0
		} else if instant > 1000 {
			w.audit.fail("a replica asks to be woken at once, over and over")
		}
		e.run()
	}
	return w.audit.violation == nil
}

func (w *world) runFor(d Time) { w.runUntil(d, func() bool { return false }) }

func (w *world) trace(format string, args ...any) {
	if w.logf != nil {
		w.logf("%9.4f %s", w.now.Seconds(), fmt.Sprintf(format, args...))
	}
}

// node is a daemon with its volume.
type node struct {
	*world
	index     int
	name      string
	directory string
	log       *memLog // nil if the volume holds no copy
	tainted   bool    // it may have lost committed records, and has not been in sync since

	up       bool
	process  int // tells a restarted daemon from the one before
	frozen   bool
	deferred []func()
	stopping bool
	machine  *Machine
	wakeAt   Time
	syncing  bool
	ends     [4]linkEnd

	apiCut     bool
	watchStuck bool
	watchAt    Time
}

// later runs something in this process, unless it has died by then, and once it is not frozen.
func (n *node) later(d Time, run func()) {
	process := n.process
	var guarded func()
	guarded = func() {
		switch {
		case n.process != process:
		case n.frozen:
			n.deferred = append(n.deferred, guarded)
		default:
			run()
			n.act()
		}
	}
	n.after(d, guarded)
}

// laterFor is later for something that concerns the present machine alone.
func (n *node) laterFor(d Time, run func(*Machine)) {
	m := n.machine
	n.later(d, func() {
		if n.machine == m {
			run(m)
		}
	})
}

func (n *node) start() {
	if n.up {
		return
	}
	n.trace("%s starts", n.name)
	n.up, n.watchAt = true, 0
	n.deliver(n.store.someVersion())
	n.deliver(n.store.rec)
	for _, other := range n.nodes {
		n.reconnect(other)
	}
}

// apply does what the driver does with a record from the watch.
func (n *node) apply(rec Record) {
	switch {
	case !rec.Involves(n.name):
		n.machine = nil
	case n.machine != nil:
		n.machine.Observe(n.now, rec)
	case !n.stopping && (n.log != nil || rec.Keeps(n.name)):
		self := Identity{Name: n.name, Directory: n.directory, Incarnation: 1 + n.rand.Int64N(1<<52), Created: n.log == nil}
		if n.log == nil {
			n.log = newLog()
		}
		n.log.synced, self.Damaged = n.log.EndOffset(), n.log.damagedAt >= 0
		n.machine, n.wakeAt, n.syncing = New(n.now, self, n.log, n.config, rec), Never, false
		for i := range n.ends {
			n.ends[i].busy = false
			if i != n.index {
				n.machine.SetLink(n.now, n.nodes[i].name, n.ends[i].state)
			}
		}
	}
}

// act carries out what the machine asks.
func (n *node) act() {
	m := n.machine
	if n.stopping && (m == nil || m.Stopped()) {
		n.kill()
		return
	}
	if m == nil {
		return
	}
	n.audit.inspect(n)
	out := m.Take()
	if out.Err != nil {
		n.trace("%s: %v", n.name, out.Err)
	}
	if out.Discard {
		n.trace("%s deletes its copy", n.name)
		n.audit.discarding(n)
		n.machine, n.log = nil, nil
		return
	}
	if out.Call != 0 {
		n.callStore(out)
	}
	if out.Sync {
		n.sync()
	}
	for i := range n.ends {
		if i != n.index {
			n.send(n.nodes[i])
		}
	}
	if wake := m.Wake(); wake < n.wakeAt {
		n.wakeAt = wake
		n.laterFor(wake-n.now, func(m *Machine) {
			if n.wakeAt == wake {
				n.wakeAt = Never
				m.Tick(n.now)
			}
		})
	}
}

func (n *node) sync() {
	if n.syncing {
		return
	}
	n.syncing = true
	n.laterFor(n.latency(4*ms), func(m *Machine) {
		n.syncing = false
		n.log.sync()
		m.Synced(n.now)
	})
}

// write appends a new value if this node takes it, and returns the offset or -1.
func (n *node) write(all bool) int64 {
	if n.machine == nil || n.frozen || n.machine.Admit(all) != nil {
		return -1
	}
	epoch, _ := n.machine.Leading()
	n.audit.values++
	n.log.add(entry{epoch, n.audit.values})
	n.machine.Appended(n.now, false)
	offset := n.log.EndOffset() - 1
	n.act()
	return offset
}

func (n *node) stop() {
	if n.up && !n.frozen && !n.stopping {
		n.trace("%s stops", n.name)
		n.stopping = true
		if n.machine != nil {
			n.machine.Stop(n.now)
		}
		n.later(10*time.Second, n.kill)
		n.act()
	}
}

// kill ends the process. What it wrote stays in the page cache.
func (n *node) kill() { n.die(true) }

func (n *node) die(closesSockets bool) {
	if !n.up {
		return
	}
	n.trace("%s is down", n.name)
	for _, other := range n.nodes {
		n.breakLink(other, closesSockets)
	}
	n.process++
	n.up, n.frozen, n.stopping, n.machine, n.deferred = false, false, false, nil, nil
	for i, end := range n.ends {
		n.ends[i] = linkEnd{cut: end.cut}
	}
	if l := n.log; l != nil {
		l.recoverAt(l.EndOffset(), l.mark-n.rand.Int64N(4))
	}
}

// losePower also drops some or all of what was not synced.
func (n *node) losePower() {
	n.die(false)
	if l := n.log; l != nil {
		l.recoverAt(l.synced+n.rand.Int64N(1+(l.EndOffset()-l.synced)/2), l.mark)
		n.trace("%s lost power, and its log ends at %d", n.name, l.EndOffset())
	}
}

func (n *node) loseVolume() {
	n.kill()
	n.trace("%s lost its volume", n.name)
	n.log, n.directory = nil, fmt.Sprint(n.name, n.issued)
}

func (n *node) damage() {
	if l := n.log; l != nil && len(l.entries) > 0 && l.damagedAt < 0 && !n.frozen {
		l.damagedAt = l.start + n.rand.Int64N(int64(len(l.entries)))
		n.trace("%s is damaged at %d", n.name, l.damagedAt)
		if n.machine != nil {
			n.machine.Damage(n.now)
			n.act()
		}
	}
}

var errDisk = errors.New("input/output error")

func (n *node) failDisk() {
	n.trace("the disk of %s fails", n.name)
	n.log.broken = errDisk
	n.machine.Fail(n.now)
	n.act()
}

func (n *node) freeze() {
	if n.up {
		n.trace("%s freezes", n.name)
		n.frozen = true
		for _, other := range n.nodes {
			n.noticeSilence(other)
		}
	}
}

func (n *node) thaw() {
	if !n.frozen {
		return
	}
	n.trace("%s thaws", n.name)
	deferred := n.deferred
	n.frozen, n.deferred = false, nil
	for _, run := range deferred {
		run()
	}
	for _, other := range n.nodes {
		n.reconnect(other)
	}
}

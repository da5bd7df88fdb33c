package isr

import (
	"flag"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"
)

var (
	seeds     = flag.Uint64("seeds", 1500, "how many seeds to simulate")
	firstSeed = flag.Uint64("seed", 1, "the first seed; with -seeds=1 -v its events are printed")
)

func TestSimulation(t *testing.T) {
	var records, writes, elections, failures int
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		c := newChaos(seed)
		if *seeds == 1 {
			c.logf = t.Logf
		}
		if c.run(); c.audit.violation != nil {
			t.Errorf("seed %d (%s) at %v: %v", seed, c.profile.name, c.now, c.audit.violation)
			if failures++; failures == 10 {
				return
			}
		}
		records, writes, elections = records+len(c.audit.committed), writes+c.store.writes, elections+int(c.store.rec.State.LeaderEpoch)
	}
	t.Logf("%d seeds from %d: %d records committed, %d swaps, %d elections", *seeds, *firstSeed, records, writes, elections)
}

func TestSimulationRepeats(t *testing.T) {
	run := func() string {
		c := newChaos(7)
		c.run()
		return fmt.Sprint(c.issued, c.store.history, c.audit.committed)
	}
	if first, second := run(), run(); first != second {
		t.Error("one seed gave two different runs")
	}
}

// profile is a set of settings, with the worst faults that they promise to survive.
type profile struct {
	name   string
	config Config
	// fewest and most bound the replica count.
	fewest, most int
	// losses is how many replicas at a time may have lost committed records.
	losses int
	// rebuilds allows the record to be deleted and restored.
	rebuilds bool
}

var profiles = []profile{
	{"defaults", Config{}, 3, 4, 1, true},
	{"defaults while scaling", Config{}, 1, 4, 0, true},
	{"flush", Config{FlushMessages: 1}, 3, 4, 1, true},
	{"three in sync", Config{MinInSync: 3}, 3, 4, 2, true},
	// With more losses than copies there may be no safe leader, and there must then be none.
	{"flush with any losses", Config{FlushMessages: 1}, 2, 4, math.MaxInt, false},
	{"unclean", Config{UncleanElection: true}, 2, 3, math.MaxInt, true},
}

// chaos drives a world through random faults.
type chaos struct {
	*world
	profile profile
	target  []string // where the operator is moving the replicas to
	faults  []func(*node)
	calm    bool
	rebuilt bool
}

func newChaos(seed uint64) *chaos {
	p := profiles[seed%uint64(len(profiles))]
	c := &chaos{world: newWorld(seed, min(max(p.fewest, 1+int(seed/7%3)), p.most), p.config), profile: p}
	c.audit.lossy, c.target = p.config.UncleanElection, c.store.rec.Replicas
	c.slowness = []float64{0, 0.02, 0.15}[c.rand.IntN(3)]
	c.store.flakiness = []float64{0, 0.1, 0.4}[c.rand.IntN(3)]
	// Each run uses some kinds of fault heavily, which reaches deeper than an even mix.
	for _, fault := range []func(*node){
		c.kill, c.stop, c.freeze, c.cutPair, c.isolate, c.resetLink, c.cutAPI, c.stallWatch, c.replayWatch, c.stopAPI,
		c.losePower, c.blackout, c.loseVolume, c.damage, c.fillDisk, c.troubleDisk, c.failDisk, c.move, c.rebuild, c.rewind, c.expire,
	} {
		for range []int{0, 0, 1, 4}[c.rand.IntN(4)] {
			c.faults = append(c.faults, fault)
		}
	}
	c.faults = append(c.faults, c.kill)
	return c
}

func (c *chaos) run() {
	c.produce()
	pace := []Time{100 * ms, time.Second, 3 * time.Second}[c.rand.IntN(3)]
	for range 25 {
		c.runFor(c.upTo(pace))
		victim := c.nodes[c.rand.IntN(len(c.nodes))]
		if leader := c.store.rec.State.Leader; leader != "" && c.chance(0.4) {
			victim = c.node(leader)
		}
		c.faults[c.rand.IntN(len(c.faults))](victim)
		c.operate()
	}
	c.runFor(8 * time.Second) // every fault ends by itself
	c.calm, c.slowness, c.store.flakiness = true, 0, 0
	c.settle()
	if c.store.rec.State.Offline.Reason == NoSafeLeader && !c.config.UncleanElection {
		if c.profile.losses == math.MaxInt {
			return
		}
		// A rebuild can start with one replica in sync. If that one is lost, a person asks for another.
		if c.rebuilt || len(c.audit.committed) == 0 {
			c.rebuild(nil)
			c.settle()
		}
		if c.damagedBesideANewcomer() {
			return
		}
	}
	c.converge()
}

// damagedBesideANewcomer reports whether a rebuild is rightly left to a person: the damaged log may
// be the only copy of a topic that had fewer replicas.
func (c *chaos) damagedBesideANewcomer() bool {
	s := &c.store.rec.State
	return s.Rebuilding && s.Offline.Reason == NoSafeLeader &&
		slices.ContainsFunc(s.Members, func(m Member) bool { return m.Damaged }) &&
		slices.ContainsFunc(s.Members, func(m Member) bool { return m.Position.Epoch < 0 })
}

func (c *chaos) settle() {
	for range 10 {
		for _, n := range c.nodes {
			n.start()
		}
		c.runFor(2 * time.Second)
		c.operate()
	}
}

// produce writes in bursts to every node that thinks it leads.
func (c *chaos) produce() {
	if c.calm {
		return
	}
	for _, n := range c.nodes {
		n.write(c.chance(0.7))
	}
	c.after(c.upTo([]Time{3 * ms, 3 * ms, 900 * ms}[c.rand.IntN(3)]), c.produce)
}

// operate moves replicas as the operator does: it adds, waits, drops, and at last clears removals.
func (c *chaos) operate() {
	rec := &c.store.rec
	replicas := slices.Clone(c.target)
	removed := slices.DeleteFunc(slices.Clone(rec.Removed), func(r Removal) bool { return c.node(r.Daemon).log == nil })
	ready := rec.State.Object == rec.UID && !slices.ContainsFunc(c.target, func(name string) bool { return !has(rec.State.CaughtUp(), name) })
	for _, name := range rec.Replicas {
		switch {
		case has(c.target, name):
		case ready:
			removed = append(removed, Removal{name, rec.State.Member(name).Directory})
		default:
			replicas = append(replicas, name)
		}
	}
	c.store.place(replicas, removed)
}

func (c *chaos) forAWhile(set func(bool)) {
	set(true)
	c.after(c.upTo([]Time{100 * ms, 7 * time.Second}[c.rand.IntN(2)]), func() { set(false) })
}

func (c *chaos) restartAfter(n *node, end func()) {
	c.forAWhile(func(begin bool) {
		if begin {
			end()
		} else {
			n.start()
		}
	})
}

func (c *chaos) kill(n *node) { c.restartAfter(n, n.kill) }
func (c *chaos) stop(n *node) { c.restartAfter(n, n.stop) }

func (c *chaos) freeze(n *node) {
	c.forAWhile(func(begin bool) {
		if begin {
			n.freeze()
		} else {
			n.thaw()
		}
	})
}

func (c *chaos) cutPair(n *node) {
	other := c.nodes[c.rand.IntN(len(c.nodes))]
	c.forAWhile(func(cut bool) { n.cutFrom(other, cut) })
}

func (c *chaos) isolate(n *node) {
	if c.forAWhile(n.isolate); c.chance(0.5) {
		c.cutAPI(n)
	}
}

func (c *chaos) resetLink(n *node) { n.breakLink(c.nodes[c.rand.IntN(len(c.nodes))], true) }

func (c *chaos) cutAPI(n *node) {
	c.forAWhile(func(cut bool) { n.apiCut = cut; n.deliver(c.store.rec) })
}

func (c *chaos) stallWatch(n *node) {
	c.forAWhile(func(stuck bool) { n.watchStuck = stuck; n.deliver(c.store.rec) })
}

func (c *chaos) replayWatch(n *node) {
	n.deliver(c.store.history[c.rand.IntN(len(c.store.history))])
	c.after(c.upTo(time.Second), func() { n.deliver(c.store.rec) })
}

func (c *chaos) stopAPI(*node) {
	c.forAWhile(func(down bool) {
		c.store.down = down
		for _, n := range c.nodes {
			n.deliver(c.store.rec)
		}
	})
}

// mayLose reports whether the profile allows a node to lose committed records now, and notes it.
func (c *chaos) mayLose(n *node) bool {
	others := 0
	for _, other := range c.nodes {
		if other != n && other.tainted {
			others++
		}
	}
	if others >= c.profile.losses {
		return false
	}
	n.tainted = true
	return true
}

func (c *chaos) losePower(n *node) {
	if c.config.FlushMessages == 1 || c.mayLose(n) {
		c.restartAfter(n, n.losePower)
	}
}

func (c *chaos) blackout(*node) {
	for _, n := range c.nodes {
		c.losePower(n)
		c.kill(n)
	}
}

func (c *chaos) loseVolume(n *node) {
	if c.mayLose(n) {
		c.restartAfter(n, n.loseVolume)
	}
}

func (c *chaos) damage(n *node) {
	if c.mayLose(n) {
		n.damage()
	}
}

func (c *chaos) fillDisk(n *node) {
	if l := n.log; l != nil {
		c.forAWhile(func(full bool) { l.full = full })
	}
}

func (c *chaos) troubleDisk(n *node) {
	if l := n.log; l != nil {
		c.forAWhile(func(troubled bool) {
			if l.broken = nil; troubled {
				l.broken = errDisk
			}
		})
	}
}

// failDisk lasts until the daemon is restarted.
func (c *chaos) failDisk(n *node) {
	if l := n.log; l != nil && n.machine != nil && !n.frozen {
		n.failDisk()
		c.after(c.upTo(7*time.Second), func() { l.broken = nil; n.kill(); n.start() })
	}
}

func (c *chaos) expire(n *node) {
	if l := n.log; l != nil && n.machine != nil && !n.frozen && l.damagedAt < 0 && !c.audit.lossy {
		l.AdvanceStart(l.mark - c.rand.Int64N(3))
		n.machine.Tick(c.now)
		n.act()
	}
}

func (c *chaos) move(*node) {
	c.target = nil
	for _, i := range c.rand.Perm(len(c.nodes))[:c.profile.fewest+c.rand.IntN(1+c.profile.most-c.profile.fewest)] {
		c.target = append(c.target, c.nodes[i].name)
	}
}

// rebuild deletes the record. It returns empty or from a backup, and names every holder of a copy.
func (c *chaos) rebuild(*node) {
	if !c.profile.rebuilds {
		return
	}
	replicas := slices.Clone(c.store.rec.Replicas)
	for _, n := range c.nodes {
		if n.log != nil && !has(replicas, n.name) {
			replicas = append(replicas, n.name)
		}
	}
	c.rebuilt = true
	c.store.recreate(replicas, c.store.history[c.rand.IntN(len(c.store.history))].State)
}

// rewind puts an older status back in the same object. That can be noticed only by replicas that
// have seen a later one, so it is done when they all have, and no other fault comes before they act.
func (c *chaos) rewind(*node) {
	rec, backup := c.store.rec, c.store.history[c.rand.IntN(len(c.store.history))]
	if !c.profile.rebuilds || backup.UID != rec.UID || backup.State.equal(&rec.State) {
		return
	}
	if c.runFor(20 * time.Second); !c.healthy() || c.store.inFlight > 0 {
		return
	}
	rec = c.store.rec
	if slices.ContainsFunc(backup.State.Members, func(m Member) bool { return !has(rec.Replicas, m.Name) }) {
		return
	}
	latest := rec.State.LeaderEpoch
	rec.State, c.rewinding, c.rebuilt = backup.State, true, true
	c.store.put(rec)
	if !c.runUntil(time.Minute, func() bool { return c.store.rec.State.RecoveryEpoch > latest }) {
		c.audit.fail("a restored status was not rebuilt: %s", describe(&c.store.rec))
	}
	c.rewinding = false
}

package isr

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"
)

// linkEnd is one node's side of its link to another.
type linkEnd struct {
	state      Link
	connection *connection // nil unless Up
	cut        bool
	busy       bool // a message is being prepared
	arrival    Time // of the last message sent, which the next may not overtake
}

// connection delivers in order until it breaks. The two ends learn of that separately.
type connection struct{ broken bool }

func (n *node) setLink(other *node, state Link, c *connection) {
	end := &n.ends[other.index]
	end.state, end.connection = state, c
	if n.machine != nil {
		n.machine.SetLink(n.now, other.name, state)
	}
}

func (n *node) reconnect(other *node) {
	if n == other {
		return
	}
	n.after(n.latency(20*ms), func() {
		mine, theirs := &n.ends[other.index], &other.ends[n.index]
		if !n.up || !other.up || n.frozen || other.frozen || mine.cut || theirs.cut ||
			mine.connection != nil && !mine.connection.broken {
			return
		}
		c := &connection{}
		for _, pair := range [][2]*node{{n, other}, {other, n}} {
			if pair[0].ends[pair[1].index].state == Up {
				pair[0].setLink(pair[1], Closed, nil)
			}
			pair[0].setLink(pair[1], Up, c)
		}
		n.act()
		other.act()
	})
}

// breakLink ends the connection, which both sides notice at once if closed and otherwise by silence.
func (n *node) breakLink(other *node, closed bool) {
	c := n.ends[other.index].connection
	if c == nil || c.broken {
		return
	}
	c.broken = true
	for _, pair := range [][2]*node{{n, other}, {other, n}} {
		state, delay := Silent, SilenceLimit-n.upTo(500*ms)
		if closed {
			state, delay = Closed, n.latency(ms)
		}
		pair[0].later(delay, func() {
			if pair[0].ends[pair[1].index].connection == c {
				pair[0].setLink(pair[1], state, nil)
				pair[0].reconnect(pair[1])
			}
		})
	}
}

// noticeSilence makes another node give up on this frozen one, unless it thaws in time.
func (n *node) noticeSilence(other *node) {
	if c := n.ends[other.index].connection; c != nil {
		other.later(SilenceLimit, func() {
			if n.frozen && other.ends[n.index].connection == c {
				other.setLink(n, Silent, nil)
				n.breakLink(other, true)
			}
		})
	}
}

func (n *node) cutFrom(other *node, cut bool) {
	if n == other {
		return
	}
	n.ends[other.index].cut, other.ends[n.index].cut = cut, cut
	if cut {
		n.trace("%s is cut from %s", n.name, other.name)
		n.breakLink(other, false)
	} else {
		n.reconnect(other)
	}
}

func (n *node) isolate(cut bool) {
	for _, other := range n.nodes {
		n.cutFrom(other, cut)
	}
}

// send asks for the next message, and reads its batches a moment later, as the driver does.
func (n *node) send(to *node) {
	end := &n.ends[to.index]
	if end.busy || !n.machine.Pending(to.name) {
		return
	}
	msg, _ := n.machine.Next(to.name)
	c := end.connection
	end.busy = true
	n.laterFor(n.latency(ms), func(m *Machine) {
		end.busy = false
		if msg.Kind == Records {
			if m.leader != nil && !m.self.Damaged {
				n.log.damagedAt = -1 // the loss is accepted, and the driver reads past the gap
			}
			batches, next, err := n.log.read(msg.Offset, 1+n.rand.IntN(8))
			if msg.Batches = batches; !m.Sending(to.name, &msg, next, err) {
				return
			}
		}
		if c.broken {
			return
		}
		end.arrival = max(end.arrival, n.now+n.latency(2*ms))
		to.later(end.arrival-n.now, func() {
			if to.machine != nil && to.ends[n.index].connection == c {
				to.machine.Receive(to.now, n.name, &msg)
			}
		})
	})
}

// store is the Kubernetes API.
type store struct {
	*world
	rec     Record
	history []Record
	down    bool
	// flakiness is the chance that a call times out. A swap then lands, at once or later, or not at all.
	flakiness float64
	inFlight  int
	writes    int
}

var errTimeout = errors.New("timed out")

func (s *store) put(rec Record) {
	rec.Version = strconv.Itoa(len(s.history))
	s.rec, s.history = rec, append(s.history, rec)
	if s.logf != nil {
		s.trace("store: %s", describe(&rec))
	}
	s.audit.stored(s.world)
	for _, n := range s.nodes {
		n.deliver(rec)
	}
}

func describe(rec *Record) string {
	s := &rec.State
	text := fmt.Sprintf("%s %v removed %v: leader %q, epochs %d/%d/%d, in sync %v, lagging %v, candidates %v, factor %d, mark %q %s",
		rec.UID, rec.Replicas, rec.Removed, s.Leader, s.LeaderEpoch, s.PartitionEpoch, s.RecoveryEpoch,
		s.InSync, s.Lagging, s.Candidates, s.Factor, s.SuspectedBy, s.Offline.Reason)
	flag := func(set bool, word string) {
		if set {
			text += word
		}
	}
	flag(s.Rebuilding, " rebuilding")
	flag(s.Object != rec.UID, " void")
	for _, member := range s.Members {
		text += fmt.Sprintf(" %s#%d", member.Directory, member.Incarnation%100)
		flag(member.Reported, fmt.Sprint(member.Position))
		flag(member.Stopped, "-stopped")
		flag(member.Damaged, "-damaged")
	}
	return text
}

// recreate makes a new object, with no status or with one from a backup.
func (s *store) recreate(replicas []string, backup State) {
	s.put(Record{UID: "uid" + strconv.Itoa(len(s.history)), Replicas: replicas, State: backup})
}

func (s *store) place(replicas []string, removed []Removal) {
	if !slices.Equal(replicas, s.rec.Replicas) || !slices.Equal(removed, s.rec.Removed) {
		rec := s.rec
		rec.Replicas, rec.Removed = replicas, removed
		rec.Generation++
		s.put(rec)
	}
}

// someVersion is what a cache might answer.
func (s *store) someVersion() Record {
	if s.chance(5 * s.slowness) {
		return s.history[s.rand.IntN(len(s.history))]
	}
	return s.rec
}

func (n *node) reachesStore() bool { return !n.store.down && !n.apiCut }

// deliver sends a record down the node's watch, in order.
func (n *node) deliver(rec Record) {
	if n.up && n.reachesStore() && !n.watchStuck {
		n.watchAt = max(n.watchAt, n.now+n.latency(10*ms))
		n.later(n.watchAt-n.now, func() { n.apply(rec) })
	}
}

func (n *node) callStore(call Output) {
	s, m := &n.store, n.machine
	process := n.process
	answer := func(d Time, rec Record, err error) {
		if n.process == process && n.machine == m {
			n.laterFor(d, func(m *Machine) { m.Answer(n.now, rec, err) })
		}
	}
	if !n.reachesStore() {
		answer(n.upTo(2*time.Second), Record{}, errTimeout)
		return
	}
	delay := n.latency(5 * ms)
	if n.chance(s.flakiness) {
		answer(n.upTo(time.Second), Record{}, errTimeout)
		answer = func(Time, Record, error) {}
		if delay = n.upTo(3 * time.Second); n.chance(0.3) {
			return
		}
	}
	s.inFlight++
	n.after(delay, func() {
		s.inFlight--
		var err error
		if call.Call == Swap && call.Version != s.rec.Version {
			err = ErrConflict
		} else if call.Call == Swap {
			rec := s.rec
			rec.State = call.Next
			s.writes++
			n.trace("%s writes", n.name)
			s.put(rec)
		}
		answer(n.latency(5*ms), s.rec, err)
	})
}

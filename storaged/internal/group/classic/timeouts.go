package classic

import (
	"maps"
	"time"
)

// Deadline returns when Tick should next be called, or the zero time if never.
// It may be early: a heartbeat does not search for the next session to end.
func (g *Group) Deadline() time.Time { return g.wake }

// wakeAt makes sure of a Tick at the deadline, which it returns.
func (g *Group) wakeAt(deadline time.Time) time.Time {
	if !deadline.IsZero() && (g.wake.IsZero() || deadline.Before(g.wake)) {
		g.wake = deadline
	}
	return deadline
}

func (g *Group) renew(m *member, now time.Time) { m.deadline = g.wakeAt(now.Add(m.sessionTimeout)) }

// Tick acts on every timeout that has come.
func (g *Group) Tick(now time.Time) {
	due := func(deadline time.Time) bool { return !deadline.IsZero() && !deadline.After(now) }

	maps.DeleteFunc(g.pending, func(_ string, deadline time.Time) bool { return due(deadline) })
	if len(g.pending) == 0 {
		g.pending = nil // a map keeps its largest size
	}
	for _, m := range g.members {
		// A member cannot send heartbeats while it waits for us. Our answer renews its session.
		if due(m.deadline) && !m.isNew && (m.joining() || m.syncReply != nil) {
			m.deadline = time.Time{}
		}
	}
	if g.remove(func(m *member) bool { return due(m.deadline) }) {
		g.rebalance(now, "a member's session timed out")
	}
	if due(g.syncDeadline) {
		g.syncDeadline = time.Time{}
		if g.remove(func(m *member) bool { return m.owesSync }) {
			g.rebalance(now, "a member did not fetch its assignment")
		}
	}
	g.completeJoinIfReady(now)
	if due(g.joinDeadline) {
		g.joinTimedOut(now)
	}

	g.wake = time.Time{}
	g.wakeAt(g.joinDeadline)
	g.wakeAt(g.syncDeadline)
	for _, deadline := range g.pending {
		g.wakeAt(deadline)
	}
	for _, m := range g.members {
		g.wakeAt(m.deadline)
	}
}

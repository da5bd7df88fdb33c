package classic

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// initialDelay holds back the first rebalance for as long as members keep
// arriving, so that a fleet that starts together rebalances once.
type initialDelay struct {
	remaining time.Duration // of the rebalance timeout
	extend    bool          // a member arrived during this stretch
}

// rebalance starts a rebalance, or lets the one under way take note of a change.
func (g *Group) rebalance(now time.Time, reason string) {
	if g.state != PreparingRebalance {
		if g.state == CompletingRebalance {
			g.abandonAssignment(now, kerr.RebalanceInProgress)
		}
		wait := g.rebalanceTimeout()
		if g.state == Empty {
			g.delay = &initialDelay{remaining: max(wait-g.rules.InitialDelay, 0)}
			wait = g.rules.InitialDelay
		}
		g.joinDeadline, g.syncDeadline = g.wakeAt(now.Add(wait)), time.Time{}
		g.reason = reason
		g.enter(PreparingRebalance, now)
	}
	g.completeJoinIfReady(now)
}

func (g *Group) rebalanceTimeout() time.Duration {
	var longest time.Duration
	for _, m := range g.members {
		longest = max(longest, m.rebalanceTimeout)
	}
	return longest
}

func (g *Group) joined() int {
	n := 0
	for _, m := range g.members {
		if m.joining() {
			n++
		}
	}
	return n
}

func (g *Group) completeJoinIfReady(now time.Time) {
	if g.state == PreparingRebalance && g.delay == nil && len(g.pending) == 0 && g.joined() == len(g.members) {
		g.completeJoin(now)
	}
}

func (g *Group) joinTimedOut(now time.Time) {
	if d := g.delay; d != nil && d.extend && d.remaining > 0 && g.rules.InitialDelay > 0 {
		stretch := min(g.rules.InitialDelay, d.remaining)
		d.extend, d.remaining = false, d.remaining-stretch
		g.joinDeadline = now.Add(stretch)
		return
	}
	g.completeJoin(now)
}

// completeJoin starts the next generation with those who have joined. Static
// members keep their place until their session ends.
func (g *Group) completeJoin(now time.Time) {
	g.delay, g.joinDeadline = nil, time.Time{}
	g.remove(func(m *member) bool { return !m.joining() && m.InstanceID == nil })
	if len(g.members) == 0 {
		g.generation++
		g.protocol = nil
		g.topics = g.subscribedTopics()
		g.enter(Empty, now)
		g.store(func(time.Time, *kerr.Error) {}) // if this is lost, the old members' sessions end once more
		return
	}
	if !g.leader.joining() {
		i := slices.IndexFunc(g.members, (*member).joining)
		if i < 0 {
			// Only absent static members are left, and nobody could assign.
			g.joinDeadline = g.wakeAt(now.Add(max(g.rebalanceTimeout(), time.Second)))
			return
		}
		g.leader = g.members[i]
	}
	g.generation++
	g.protocol, g.assigned = new(g.selectProtocol()), false
	g.topics = g.subscribedTopics()
	g.enter(CompletingRebalance, now)
	g.syncDeadline = g.wakeAt(now.Add(g.rebalanceTimeout()))
	for _, m := range g.members {
		m.answerJoin(g.joinResult(m))
		m.isNew, m.owesSync = false, true
		g.renew(m, now)
	}
}

// selectProtocol has each member vote for its favourite among the protocols
// that all offer. The leader's preference breaks a tie.
func (g *Group) selectProtocol() string {
	votes := map[string]int{}
	for _, m := range g.members {
		votes[m.protocols[slices.IndexFunc(m.protocols, g.common)].Name]++
	}
	return slices.MaxFunc(g.leader.protocols, func(a, b Protocol) int { return votes[a.Name] - votes[b.Name] }).Name
}

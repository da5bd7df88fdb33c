package classic

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Sync is a SyncGroup request.
type Sync struct {
	Identity
	Generation   int32
	ProtocolType *string
	Protocol     *string
	Assignments  map[string][]byte // by member id; only the leader's count
	// Room is how many bytes the group may grow by.
	Room int64
}

// SyncResult is the answer to a Sync.
type SyncResult struct {
	Err          *kerr.Error
	ProtocolType *string
	Protocol     *string
	Assignment   []byte
}

// Sync calls reply exactly once, now or from a later call on the group. No
// member learns its assignment before the whole assignment is committed.
func (g *Group) Sync(now time.Time, s Sync, reply func(SyncResult)) {
	m, err := g.identifyIn(s.Generation, s.Identity)
	switch {
	case err != nil:
		reply(SyncResult{Err: err})
	case differ(s.ProtocolType, &g.protocolType) || differ(s.Protocol, g.protocol):
		reply(SyncResult{Err: kerr.InconsistentGroupProtocol})
	case g.state == PreparingRebalance:
		reply(SyncResult{Err: kerr.RebalanceInProgress})
	case g.state == Stable:
		m.owesSync = false
		reply(g.syncResult(m))
	default:
		m.answerSync(SyncResult{Err: kerr.RebalanceInProgress}) // an earlier attempt, given up by now
		m.syncReply, m.owesSync = reply, false
		// A generation has one assignment, even if the leader sends it again while it is being stored.
		if m == g.leader && !g.assigned {
			g.assign(now, s)
		}
	}
}

func differ(a, b *string) bool { return a != nil && b != nil && *a != *b }

func (g *Group) assign(now time.Time, s Sync) {
	var growth int64
	for _, m := range g.members {
		growth += int64(len(s.Assignments[m.MemberID]) - len(m.assignment))
		m.assignment = s.Assignments[m.MemberID]
	}
	fail := func(now time.Time, err *kerr.Error) {
		g.abandonAssignment(now, err)
		g.rebalance(now, "the assignment could not be stored")
	}
	if growth > max(s.Room, 0) {
		fail(now, kerr.UnknownServerError) // Kafka's answer to an assignment that is too large
		return
	}
	g.assigned = true
	g.store(func(now time.Time, err *kerr.Error) {
		switch {
		case g.state != CompletingRebalance || g.generation != s.Generation:
		case err != nil:
			fail(now, err)
		default:
			g.enter(Stable, now)
			g.answerSyncs(now, g.syncResult)
		}
	})
}

func (g *Group) abandonAssignment(now time.Time, err *kerr.Error) {
	for _, m := range g.members {
		m.assignment = nil
	}
	g.answerSyncs(now, func(*member) SyncResult { return SyncResult{Err: err} })
}

func (g *Group) answerSyncs(now time.Time, result func(*member) SyncResult) {
	for _, m := range g.members {
		if m.syncReply != nil {
			m.answerSync(result(m))
			g.renew(m, now)
		}
	}
}

func (g *Group) syncResult(m *member) SyncResult {
	return SyncResult{ProtocolType: new(g.protocolType), Protocol: g.protocol, Assignment: m.assignment}
}

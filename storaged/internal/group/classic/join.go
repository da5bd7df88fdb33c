package classic

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// newMemberTimeout drops a member whose first join has waited this long: its
// client has most likely given up and joined again under another id.
const newMemberTimeout = 5 * time.Minute

// Join is a JoinGroup request.
type Join struct {
	Identity
	// NewID is the id to give if MemberID is empty.
	NewID                string
	ClientID, ClientHost string
	SessionTimeout       time.Duration
	RebalanceTimeout     time.Duration
	ProtocolType         string
	Protocols            []Protocol // by preference; no name twice
	// RetriesWithID says that the client understands MEMBER_ID_REQUIRED.
	RetriesWithID bool
	// CanSkipAssignment says that the client can be leader without assigning.
	CanSkipAssignment bool
	// Room is how many bytes the group may grow by.
	Room int64
}

// JoinResult is the answer to a Join.
type JoinResult struct {
	Err            *kerr.Error
	MemberID       string
	Generation     int32
	ProtocolType   *string
	Protocol       *string
	Leader         string
	SkipAssignment bool
	Members        []Description // for the leader alone
}

// JoinError is the answer to a Join that failed.
func JoinError(memberID string, err *kerr.Error) JoinResult {
	return JoinResult{Err: err, MemberID: memberID, Generation: -1}
}

// Join calls reply exactly once, now or from a later call on the group.
func (g *Group) Join(now time.Time, j Join, reply func(JoinResult)) {
	incoming := &member{
		Identity: j.Identity, clientID: j.ClientID, clientHost: j.ClientHost,
		sessionTimeout: j.SessionTimeout, rebalanceTimeout: j.RebalanceTimeout,
		protocols: j.Protocols, joinReply: reply,
	}
	if j.MemberID == "" {
		incoming.MemberID = j.NewID
	}
	known := g.find(j.Identity)
	_, pending := g.pending[j.MemberID]
	switch {
	case !g.hasSeat(known, pending) || !fits(incoming, known, j.Room):
		g.turnAway(now, j.MemberID)
		reply(JoinError("", kerr.GroupMaxSizeReached))
	case !g.supports(j.ProtocolType, j.Protocols):
		reply(JoinError(j.MemberID, kerr.InconsistentGroupProtocol))
	case j.MemberID == "" && known != nil:
		g.replaceStatic(now, known, incoming, j.CanSkipAssignment)
	case j.MemberID == "" && j.InstanceID == nil && j.RetriesWithID:
		// A client that lost this answer would otherwise leave a member behind with each retry.
		if g.pending == nil {
			g.pending = map[string]time.Time{}
		}
		g.pending[j.NewID] = g.wakeAt(now.Add(j.SessionTimeout))
		reply(JoinError(j.NewID, kerr.MemberIDRequired))
	case j.MemberID == "" || pending && j.InstanceID == nil:
		g.admit(now, incoming, j.ProtocolType)
	default:
		g.rejoin(now, incoming)
	}
}

// hasSeat applies the size limits. During a rebalance the seats go to those who join first.
func (g *Group) hasSeat(known *member, pending bool) bool {
	if known == nil && !pending && len(g.members)+len(g.pending) >= MaxMembers {
		return false
	}
	if g.state != PreparingRebalance {
		return known != nil || len(g.members) < g.rules.MaxSize
	}
	return known != nil && known.joining() || g.joined() < g.rules.MaxSize
}

// fits never refuses a member that takes no more memory than it did.
func fits(incoming, known *member, room int64) bool {
	growth := incoming.joinBytes()
	if known != nil {
		growth -= known.joinBytes()
	}
	return growth <= max(room, 0)
}

func (g *Group) turnAway(now time.Time, memberID string) {
	delete(g.pending, memberID)
	if g.remove(func(m *member) bool { return m.MemberID == memberID }) {
		g.rebalance(now, "a member no longer fits")
	} else {
		g.completeJoinIfReady(now)
	}
}

// supports keeps the invariant that some protocol is common to all members.
func (g *Group) supports(protocolType string, protocols []Protocol) bool {
	if g.state == Empty {
		return protocolType != "" && len(protocols) > 0
	}
	return protocolType == g.protocolType && slices.ContainsFunc(protocols, g.common)
}

func (g *Group) common(p Protocol) bool { return g.supporters[p.Name] == len(g.members) }

func (g *Group) admit(now time.Time, m *member, protocolType string) {
	delete(g.pending, m.MemberID)
	g.protocolType = protocolType
	m.isNew = true
	m.deadline = g.wakeAt(now.Add(newMemberTimeout))
	g.add(m)
	if g.delay != nil {
		g.delay.extend = true
	}
	g.rebalance(now, "a member joined")
}

func (g *Group) rejoin(now time.Time, incoming *member) {
	m, err := g.identify(incoming.Identity)
	if err != nil {
		incoming.answerJoin(JoinError(incoming.MemberID, err))
		return
	}
	// A member that only lost our answer gets it again. The leader of a stable group
	// joins to have the work assigned anew, as when a topic has gained partitions.
	settled := g.state == CompletingRebalance || g.state == Stable && m != g.leader
	if settled && m.offers(incoming.protocols) {
		incoming.answerJoin(g.joinResult(m))
		return
	}
	m.answerJoin(JoinError(m.MemberID, kerr.RebalanceInProgress)) // an earlier attempt, given up by now
	g.update(m, incoming)
	g.rebalance(now, "a member joined again")
}

func (g *Group) update(m, incoming *member) {
	g.countSupport(m, -1)
	m.protocols, m.joinReply = incoming.protocols, incoming.joinReply
	m.sessionTimeout, m.rebalanceTimeout = incoming.sessionTimeout, incoming.rebalanceTimeout
	g.countSupport(m, +1)
}

// replaceStatic gives a static member's place to its new process and fences the old one.
// A stable group keeps its generation and assignment, unless its protocol would change.
func (g *Group) replaceStatic(now time.Time, m, incoming *member, canSkipAssignment bool) {
	oldLeaderID, newID := g.leader.MemberID, incoming.MemberID
	m.refuse(m.MemberID, kerr.FencedInstanceID)
	delete(g.byID, m.MemberID)
	m.MemberID, m.clientID, m.clientHost = newID, incoming.clientID, incoming.clientHost
	g.byID[newID] = m
	g.update(m, incoming)
	g.renew(m, now)

	// While a rebalance completes, the leader is assigning to the old id.
	if g.state != Stable || g.selectProtocol() != *g.protocol {
		g.rebalance(now, "a static member returned")
		return
	}
	generation := g.generation
	g.store(func(now time.Time, err *kerr.Error) {
		if g.byID[newID] != m || g.state != Stable || g.generation != generation {
			return // it was fenced in turn, or its join is now part of a rebalance
		}
		g.renew(m, now)
		if err != nil {
			m.answerJoin(JoinError("", err))
			return
		}
		result := g.joinResult(m)
		if canSkipAssignment {
			result.SkipAssignment = m == g.leader
		} else {
			// An older client would assign if told that it leads, and a stable group would ignore that.
			result.Leader, result.Members = oldLeaderID, nil
		}
		m.answerJoin(result)
	})
}

func (g *Group) joinResult(m *member) JoinResult {
	result := JoinResult{
		MemberID: m.MemberID, Generation: g.generation,
		ProtocolType: new(g.protocolType), Protocol: g.protocol, Leader: g.leader.MemberID,
	}
	if m == g.leader {
		result.Members = g.describe(true)
	}
	return result
}

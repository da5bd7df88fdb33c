package classic

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cordwood-io/cordwood/storaged/internal/group/offsetrecord"
)

// Description is a member as its leader and admin tools see it.
type Description struct {
	Identity
	ClientID, ClientHost string
	Metadata, Assignment []byte
}

// Describe lists the members. Protocol, metadata and assignments are given only
// for a stable group, since in other states they are about to change.
func (g *Group) Describe() (protocol string, members []Description) {
	if g.state != Stable {
		return "", g.describe(false)
	}
	return *g.protocol, g.describe(true)
}

func (g *Group) describe(full bool) []Description {
	members := make([]Description, len(g.members))
	for i, m := range g.members {
		members[i] = Description{Identity: m.Identity, ClientID: m.clientID, ClientHost: m.clientHost}
		if full {
			members[i].Metadata, members[i].Assignment = m.metadata(*g.protocol), m.assignment
		}
	}
	return members
}

func (g *Group) store(done func(time.Time, *kerr.Error)) {
	state := offsetrecord.Group{
		ProtocolType: g.protocolType, Generation: g.generation, Protocol: g.protocol, StateTime: offsetrecord.None,
	}
	if !g.stateTime.IsZero() {
		state.StateTime = g.stateTime.UnixMilli()
	}
	if g.leader != nil {
		state.Leader = new(g.leader.MemberID)
	}
	for _, m := range g.members {
		state.Members = append(state.Members, offsetrecord.Member{
			ID: m.MemberID, InstanceID: m.InstanceID, ClientID: m.clientID, ClientHost: m.clientHost,
			RebalanceTimeoutMs: millis(m.rebalanceTimeout), SessionTimeoutMs: millis(m.sessionTimeout),
			Subscription: m.metadata(*g.protocol), Assignment: m.assignment,
		})
	}
	g.writes = append(g.writes, Write{State: state, Done: done})
}

func millis(d time.Duration) int32 {
	return int32(d.Milliseconds())
}

// Duration converts a timeout from the wire or the log.
func Duration(millis int32) time.Duration { return time.Duration(millis) * time.Millisecond }

// Restore returns the group that was stored. Each member gets a whole session to
// find its new coordinator, and goes on without a rebalance.
func Restore(rules Rules, stored offsetrecord.Group, now time.Time) *Group {
	g := &Group{rules: rules, state: Empty, generation: stored.Generation, protocolType: stored.ProtocolType}
	if stored.StateTime != offsetrecord.None {
		g.stateTime = time.UnixMilli(stored.StateTime)
	}
	if len(stored.Members) == 0 || stored.Protocol == nil {
		return g
	}
	g.state, g.protocol = Stable, stored.Protocol
	for _, s := range stored.Members {
		m := &member{
			Identity: Identity{MemberID: s.ID, InstanceID: s.InstanceID}, clientID: s.ClientID, clientHost: s.ClientHost,
			sessionTimeout: Duration(s.SessionTimeoutMs), rebalanceTimeout: Duration(s.RebalanceTimeoutMs),
			protocols: []Protocol{{Name: *stored.Protocol, Metadata: s.Subscription}}, assignment: s.Assignment,
		}
		g.add(m)
		g.renew(m, now)
		if stored.Leader != nil && *stored.Leader == s.ID {
			g.leader = m
		}
	}
	g.topics = g.subscribedTopics()
	if len(g.members) > rules.MaxSize {
		g.rebalance(now, "the group is over group.max.size")
	}
	return g
}

// Package classic is the state machine of one group under Kafka's classic
// protocol. It has no clock, lock or disk: callers pass the time in, call Tick
// when Deadline comes, and store what TakeWrites returns.
//
// The broker's part is the same for eager and cooperative rebalancing. Members
// agree on a protocol, and the group carries their opaque subscriptions to the
// leader and the leader's assignments back.
package classic

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cordwood-io/cordwood/storaged/internal/group/offsetrecord"
)

// State is the phase of a group, under Kafka's name for it.
type State string

// A group goes round these states in order, and to Empty when its last member is gone.
const (
	Empty               State = "Empty"
	PreparingRebalance  State = "PreparingRebalance"  // waiting for members to join
	CompletingRebalance State = "CompletingRebalance" // waiting for the leader's assignment
	Stable              State = "Stable"
)

// MaxMembers bounds a group whatever Rules.MaxSize says, and counts ids that were
// handed out but have not joined yet.
const MaxMembers = 10_000

// Rules are the broker's settings that a group follows.
type Rules struct {
	InitialDelay time.Duration
	MaxSize      int
}

// Write asks for the group's state to be stored.
type Write struct {
	State offsetrecord.Group
	// Done must be called once: with nil when State is committed, or else with the error for clients.
	Done func(now time.Time, err *kerr.Error)
}

// Group is one group. It keeps the strings and bytes that it is given and never changes them.
type Group struct {
	rules      Rules
	state      State
	stateTime  time.Time // zero if loaded from a record that had none
	reason     string    // why the latest rebalance began
	generation int32

	protocolType string
	protocol     *string         // nil while Empty
	topics       map[string]bool // what members subscribe to; nil if unknown

	members    []*member // in order of arrival
	leader     *member   // nil only when there are no members
	byID       map[string]*member
	byInstance map[string]*member
	supporters map[string]int       // per protocol name, the members that offer it
	pending    map[string]time.Time // ids handed out with MEMBER_ID_REQUIRED, and when each lapses

	joinDeadline time.Time
	syncDeadline time.Time
	delay        *initialDelay // set during the first rebalance after Empty
	assigned     bool          // the leader's assignment for this generation has arrived
	wake         time.Time     // at or before every deadline

	writes []Write
}

// New returns an empty group.
func New(rules Rules, now time.Time) *Group {
	return &Group{rules: rules, state: Empty, stateTime: now}
}

// State returns the group's phase.
func (g *Group) State() State { return g.state }

// StateTime returns when the group entered its state, or the zero time if that is unknown.
func (g *Group) StateTime() time.Time { return g.stateTime }

// Generation returns the number of the latest rebalance.
func (g *Group) Generation() int32 { return g.generation }

// Reason says why the latest rebalance began.
func (g *Group) Reason() string { return g.reason }

// ProtocolType is "consumer" for consumers, and empty if the group never had a member.
func (g *Group) ProtocolType() string { return g.protocolType }

// Size returns the number of members.
func (g *Group) Size() int { return len(g.members) }

// Idle reports whether the group is Empty and expects nobody.
func (g *Group) Idle() bool { return g.state == Empty && len(g.pending) == 0 }

// TakeWrites returns what must be stored, in order, since the last call.
func (g *Group) TakeWrites() []Write {
	writes := g.writes
	g.writes = nil
	return writes
}

// Has reports whether who is a member, or would take the place of a static one.
func (g *Group) Has(who Identity) bool { return g.find(who) != nil }

func (g *Group) find(who Identity) *member {
	if who.MemberID == "" && who.InstanceID != nil {
		return g.byInstance[*who.InstanceID]
	}
	return g.byID[who.MemberID]
}

// identify fences a static member whose instance id has passed to a newer process.
func (g *Group) identify(who Identity) (*member, *kerr.Error) {
	if who.InstanceID != nil {
		holder := g.byInstance[*who.InstanceID]
		if holder == nil {
			return nil, kerr.UnknownMemberID
		}
		if holder.MemberID != who.MemberID {
			return nil, kerr.FencedInstanceID
		}
	}
	if m := g.byID[who.MemberID]; m != nil {
		return m, nil
	}
	return nil, kerr.UnknownMemberID
}

// identifyIn also fences a member that missed a rebalance.
func (g *Group) identifyIn(generation int32, who Identity) (*member, *kerr.Error) {
	m, err := g.identify(who)
	if err == nil && generation != g.generation {
		return nil, kerr.IllegalGeneration
	}
	return m, err
}

func (g *Group) add(m *member) {
	if len(g.members) == 0 {
		g.leader = m
		g.byID, g.byInstance, g.supporters = map[string]*member{}, map[string]*member{}, map[string]int{}
	}
	g.members = append(g.members, m)
	g.byID[m.MemberID] = m
	if m.InstanceID != nil {
		g.byInstance[*m.InstanceID] = m
	}
	g.countSupport(m, +1)
}

// remove drops the members that match, and answers whatever they were waiting for.
func (g *Group) remove(gone func(*member) bool) (removed bool) {
	g.members = slices.DeleteFunc(g.members, func(m *member) bool {
		if !gone(m) {
			return false
		}
		m.refuse("", kerr.UnknownMemberID)
		delete(g.byID, m.MemberID)
		if m.InstanceID != nil {
			delete(g.byInstance, *m.InstanceID)
		}
		g.countSupport(m, -1)
		removed = true
		return true
	})
	switch {
	case len(g.members) == 0:
		g.members, g.leader, g.byID, g.byInstance, g.supporters = nil, nil, nil, nil, nil
	case g.byID[g.leader.MemberID] == nil:
		g.leader = g.members[0]
	}
	return removed
}

func (g *Group) countSupport(m *member, by int) {
	for _, p := range m.protocols {
		if g.supporters[p.Name] += by; g.supporters[p.Name] == 0 {
			delete(g.supporters, p.Name)
		}
	}
}

func (g *Group) enter(state State, now time.Time) { g.state, g.stateTime = state, now }

// Heartbeat renews a member's session, and tells it of a rebalance.
func (g *Group) Heartbeat(now time.Time, who Identity, generation int32) *kerr.Error {
	m, err := g.identifyIn(generation, who)
	if err != nil {
		return err
	}
	g.renew(m, now)
	if g.state == PreparingRebalance {
		return kerr.RebalanceInProgress
	}
	return nil
}

// AllowCommit decides whether who may commit offsets. A member's commit counts as a heartbeat.
func (g *Group) AllowCommit(now time.Time, who Identity, generation int32) *kerr.Error {
	if generation < 0 && g.state == Empty {
		return nil // an admin tool, or a consumer that assigns itself its partitions
	}
	m, err := g.identifyIn(generation, who)
	if err != nil {
		return err
	}
	// While a rebalance is being prepared, members commit what they are about to give up.
	if g.state == CompletingRebalance {
		return kerr.RebalanceInProgress
	}
	g.renew(m, now)
	return nil
}

// Leave removes members, and returns the outcome for each. An instance id alone names a static member.
func (g *Group) Leave(now time.Time, leaving []Identity) []*kerr.Error {
	errs := make([]*kerr.Error, len(leaving))
	gone := map[*member]bool{}
	for i, who := range leaving {
		if _, ok := g.pending[who.MemberID]; ok {
			delete(g.pending, who.MemberID)
			continue
		}
		if m := g.find(who); m != nil {
			who.MemberID = m.MemberID
		}
		var m *member
		if m, errs[i] = g.identify(who); gone[m] {
			errs[i] = kerr.UnknownMemberID
		} else if m != nil {
			gone[m] = true
		}
	}
	if g.remove(func(m *member) bool { return gone[m] }) {
		g.rebalance(now, "a member left")
	} else {
		g.completeJoinIfReady(now)
	}
	return errs
}

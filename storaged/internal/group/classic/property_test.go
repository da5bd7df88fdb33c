package classic

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"pgregory.net/rapid"

	"github.com/cordwood-io/cordwood/storaged/internal/group/offsetrecord"
)

// chaos is a group under clients that send anything at any time, with writes that finish late or fail.
type chaos struct {
	g          *Group
	now        time.Time
	clients    []*Join
	generation map[*Join]int32
	ids        int
	unanswered int
	writes     []Write
	committed  []offsetrecord.Group
	leaders    map[int32]bool // generations whose members have been shown to a leader
}

func (c *chaos) pick(t *rapid.T) *Join { return rapid.SampledFrom(c.clients).Draw(t, "client") }

// once counts a request, and fails if it is answered twice.
func once[R any](t *rapid.T, c *chaos, handle func(R)) func(R) {
	c.unanswered++
	answered := false
	return func(result R) {
		if answered {
			t.Fatalf("answered twice, now with %+v", result)
		}
		answered = true
		c.unanswered--
		handle(result)
	}
}

func (c *chaos) join(t *rapid.T, j *Join) {
	c.ids++
	j.NewID = fmt.Sprint("m", c.ids)
	offered := j.Protocols
	c.g.Join(c.now, *j, once(t, c, func(r JoinResult) {
		switch r.Err {
		case nil:
			if !slices.ContainsFunc(offered, func(p Protocol) bool { return p.Name == *r.Protocol }) {
				t.Fatalf("%s offered %v and was told to use %s", r.MemberID, offered, *r.Protocol)
			}
			if r.Generation < c.generation[j] {
				t.Fatalf("the generation fell from %d to %d", c.generation[j], r.Generation)
			}
			j.MemberID, c.generation[j] = r.MemberID, r.Generation
			c.leaders[r.Generation] = c.leaders[r.Generation] || len(r.Members) > 0
		case kerr.MemberIDRequired:
			j.MemberID = r.MemberID
		case kerr.UnknownMemberID, kerr.FencedInstanceID, kerr.GroupMaxSizeReached:
			j.MemberID = ""
		}
	}))
}

// sync sends assignments that differ every time, so that a mix of two would show.
func (c *chaos) sync(t *rapid.T, j *Join) {
	c.ids++
	s := Sync{Identity: j.Identity, Generation: c.generation[j], Assignments: map[string][]byte{}, Room: j.Room}
	for _, m := range c.g.members {
		s.Assignments[m.MemberID] = fmt.Append(nil, m.MemberID, "/", c.ids)
	}
	c.g.Sync(c.now, s, once(t, c, func(r SyncResult) {
		if r.Err != nil {
			return
		}
		holds := func(m offsetrecord.Member) bool { return string(m.Assignment) == string(r.Assignment) }
		stored := false
		for _, state := range c.committed {
			if state.Generation == s.Generation {
				if stored = slices.ContainsFunc(state.Members, holds); !stored {
					break
				}
			}
		}
		if !stored {
			t.Fatalf("assignment %q is not the one committed for generation %d", r.Assignment, s.Generation)
		}
	}))
}

func (c *chaos) finishWrite(err *kerr.Error) {
	c.writes = append(c.writes, c.g.TakeWrites()...)
	if len(c.writes) == 0 {
		return
	}
	write := c.writes[0]
	c.writes = c.writes[1:]
	if err == nil {
		c.committed = append(c.committed, write.State)
	}
	write.Done(c.now, err)
}

func (c *chaos) pass(t *rapid.T, d time.Duration) {
	end := c.now.Add(d)
	for ticks := 0; !c.g.Deadline().IsZero() && !c.g.Deadline().After(end); ticks++ {
		if ticks > 1000 {
			t.Fatal("the group ticks without end")
		}
		c.now = c.g.Deadline()
		c.g.Tick(c.now)
	}
	c.now = end
}

func (c *chaos) check(t *rapid.T) {
	g, waiting := c.g, 0
	if g.state == Empty && len(g.members) > 0 || len(g.byID) != len(g.members) || len(g.members) > 0 && g.byID[g.leader.MemberID] != g.leader {
		t.Fatalf("%s with %d members, %d ids and leader %+v", g.state, len(g.members), len(g.byID), g.leader)
	}
	if g.state != PreparingRebalance && g.state != Empty && !c.leaders[g.generation] {
		t.Fatalf("nobody was told to lead generation %d", g.generation)
	}
	for _, m := range g.members {
		if m.InstanceID != nil && g.byInstance[*m.InstanceID] != m {
			t.Fatalf("instance %s has two members", *m.InstanceID)
		}
		if m.joining() {
			waiting++
		}
		if m.syncReply != nil {
			waiting++
		}
	}
	if waiting != c.unanswered {
		t.Fatalf("%d requests are unanswered, and the group knows of %d", c.unanswered, waiting)
	}
}

func drawProtocols(t *rapid.T) []Protocol {
	var protocols []Protocol
	for _, name := range rapid.SampledFrom([][]string{{"a"}, {"a", "b"}, {"b", "a"}, {"b"}}).Draw(t, "protocols") {
		protocols = append(protocols, Protocol{Name: name, Metadata: rapid.SliceOfN(rapid.ByteMax(1), 0, 1).Draw(t, "metadata")})
	}
	return protocols
}

func newChaos(t *rapid.T) *chaos {
	c := &chaos{now: time.UnixMilli(1), generation: map[*Join]int32{}, leaders: map[int32]bool{}}
	c.g = New(Rules{
		InitialDelay: rapid.SampledFrom([]time.Duration{0, 3 * time.Second}).Draw(t, "delay"),
		MaxSize:      rapid.IntRange(2, 5).Draw(t, "size"),
	}, c.now)
	for range rapid.IntRange(1, 4).Draw(t, "clients") {
		c.clients = append(c.clients, &Join{
			Identity:       Identity{InstanceID: rapid.SampledFrom([]*string{nil, nil, new("x"), new("y")}).Draw(t, "instance")},
			SessionTimeout: session, RebalanceTimeout: rapid.SampledFrom([]time.Duration{0, session / 2, rebalance}).Draw(t, "timeout"),
			ProtocolType: "test", Protocols: drawProtocols(t), Room: 1 << 20,
			RetriesWithID: rapid.Bool().Draw(t, "retries"), CanSkipAssignment: rapid.Bool().Draw(t, "skips"),
		})
	}
	return c
}

// Whatever clients do, each request is answered once, a generation has one leader and one committed
// assignment, only current members commit, and a group that is left alone ends up holding nothing.
func TestAnyHistory(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 20 {
			runHistory(t, newChaos(t))
		}
	})
}

func runHistory(t *rapid.T, c *chaos) {
	t.Repeat(map[string]func(*rapid.T){
		"":        c.check,
		"join":    func(t *rapid.T) { c.join(t, c.pick(t)) },
		"sync":    func(t *rapid.T) { c.sync(t, c.pick(t)) },
		"restart": func(t *rapid.T) { c.pick(t).MemberID = "" },
		"change":  func(t *rapid.T) { c.pick(t).Protocols = drawProtocols(t) },
		"leave":   func(t *rapid.T) { c.g.Leave(c.now, []Identity{c.pick(t).Identity}) },
		"wait":    func(t *rapid.T) { c.pass(t, time.Duration(rapid.IntRange(0, 12).Draw(t, "seconds"))*time.Second) },
		"finish a write": func(t *rapid.T) {
			c.finishWrite(rapid.SampledFrom([]*kerr.Error{nil, nil, kerr.NotCoordinator}).Draw(t, "outcome"))
		},
		"all join": func(t *rapid.T) {
			for _, j := range slices.Concat(c.clients, c.clients) {
				c.join(t, j)
			}
			c.pass(t, 2*c.g.rules.InitialDelay)
		},
		"all sync": func(t *rapid.T) {
			for _, j := range c.clients {
				c.sync(t, j)
			}
		},
		"commit": func(t *rapid.T) {
			j := c.pick(t)
			current := c.g.byID[j.MemberID] != nil && c.generation[j] == c.g.generation && c.g.state != CompletingRebalance
			if err := c.g.AllowCommit(c.now, j.Identity, c.generation[j]); (err == nil) != current {
				t.Fatalf("a commit got %v; current member: %v", err, current)
			}
		},
	})
	for c.finishWrite(nil); len(c.writes) > 0; {
		c.finishWrite(nil)
	}
	c.pass(t, time.Hour)
	if g := c.g; !g.Idle() || c.unanswered != 0 || !g.Deadline().IsZero() || g.Bytes() > int64(len("test")) {
		t.Fatalf("left alone, the group is %s with %d requests, %d bytes and deadline %v", g.state, c.unanswered, g.Bytes(), g.Deadline())
	}
}

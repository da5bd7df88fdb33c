package classic

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cordwood-io/cordwood/storaged/internal/group/offsetrecord"
)

const (
	session   = 10 * time.Second
	rebalance = time.Minute
)

// world drives a group with a clock of its own, as the coordinator does.
type world struct {
	*Group
	t      *testing.T
	now    time.Time
	ids    int
	stored offsetrecord.Group
}

func newWorld(t *testing.T, rules Rules) *world {
	if rules.MaxSize == 0 {
		rules.MaxSize = math.MaxInt32
	}
	now := time.UnixMilli(1_000_000)
	return &world{Group: New(rules, now), t: t, now: now}
}

// pass moves the clock, and ticks only when the group asked for it.
func (w *world) pass(d time.Duration) {
	end := w.now.Add(d)
	for next := w.Deadline(); !next.IsZero() && !next.After(end); next = w.Deadline() {
		w.now = next
		w.Tick(next)
	}
	w.now = end
}

// passAlive moves the clock while these clients send heartbeats.
func (w *world) passAlive(d time.Duration, clients ...*client) {
	for ; d > 0; d -= time.Second {
		w.pass(time.Second)
		for _, c := range clients {
			_ = c.heartbeat()
		}
	}
}

func (w *world) finishWrites(err *kerr.Error) {
	for _, write := range w.TakeWrites() {
		if err == nil {
			w.stored = write.State
		}
		write.Done(w.now, err)
	}
}

func (w *world) expect(state State, generation int32, size int) {
	w.t.Helper()
	if w.State() != state || w.Generation() != generation || w.Size() != size {
		w.t.Fatalf("the group is %s in generation %d with %d members, want %s, %d, %d",
			w.State(), w.Generation(), w.Size(), state, generation, size)
	}
}

func (w *world) expectErr(got, want *kerr.Error) {
	w.t.Helper()
	if got != want {
		w.t.Fatalf("got error %v, want %v", got, want)
	}
}

// settle takes the clients through a rebalance. Each is assigned its own member id.
func (w *world) settle(clients ...*client) {
	w.t.Helper()
	for _, c := range clients {
		if c.MemberID == "" && !c.waiting {
			c.join()
		}
	}
	for _, c := range clients {
		if !c.waiting {
			c.join()
		}
	}
	w.pass(w.rules.InitialDelay)
	for _, c := range clients {
		c.sync()
	}
	w.finishWrites(nil)
	for _, c := range clients {
		if c.synced == nil || string(c.synced.Assignment) != c.MemberID {
			w.t.Fatalf("%s was assigned %+v", c.MemberID, c.synced)
		}
	}
}

type client struct {
	Join
	w       *world
	waiting bool
	joined  JoinResult
	synced  *SyncResult // nil while it waits
}

func (w *world) client(protocols ...string) *client {
	c := &client{w: w, Join: Join{SessionTimeout: session, RebalanceTimeout: rebalance, ProtocolType: "test", Room: 1 << 20}}
	if len(protocols) == 0 {
		protocols = []string{"range"}
	}
	for _, name := range protocols {
		c.Protocols = append(c.Protocols, Protocol{Name: name, Metadata: []byte(name)})
	}
	return c
}

func (w *world) static(instance string, protocols ...string) *client {
	c := w.client(protocols...)
	c.InstanceID = &instance
	return c
}

func (c *client) join() *client {
	c.w.ids++
	c.NewID, c.waiting = fmt.Sprintf("m%03d", c.w.ids), true
	c.w.Join(c.w.now, c.Join, func(r JoinResult) {
		c.waiting, c.joined = false, r
		if r.Err == nil || r.Err == kerr.MemberIDRequired {
			c.MemberID = r.MemberID
		}
	})
	return c
}

func (c *client) sync() {
	s := Sync{Identity: c.Identity, Generation: c.joined.Generation, Assignments: map[string][]byte{}, Room: c.Room}
	for _, m := range c.joined.Members {
		s.Assignments[m.MemberID] = []byte(m.MemberID)
	}
	c.synced = nil
	c.w.Sync(c.w.now, s, func(r SyncResult) { c.synced = &r })
}

func (c *client) heartbeat() *kerr.Error {
	return c.w.Heartbeat(c.w.now, c.Identity, c.joined.Generation)
}

func (c *client) commit() *kerr.Error {
	return c.w.AllowCommit(c.w.now, c.Identity, c.joined.Generation)
}

func (c *client) leave() *kerr.Error { return c.w.Leave(c.w.now, []Identity{c.Identity})[0] }

// stablePair returns a stable group in generation 1, with its leader and another member.
func stablePair(t *testing.T) (w *world, leader, follower *client) {
	w = newWorld(t, Rules{})
	leader, follower = w.client(), w.client()
	w.settle(leader, follower)
	w.expect(Stable, 1, 2)
	return w, leader, follower
}

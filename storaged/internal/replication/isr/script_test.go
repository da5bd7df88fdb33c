package isr

import (
	"slices"
	"strconv"
	"testing"
)

// actor is one Machine whose every event a test supplies.
type actor struct {
	*Machine
	t       *testing.T
	log     *memLog
	clock   Time
	pending Output // the call in flight
}

// record is a partition of a, b and c, which are enrolled under the incarnations 1, 2 and 3.
func record(leader string, epoch int32, inSync ...string) Record {
	rec := Record{UID: "uid", Version: "1", Replicas: []string{"a", "b", "c"}}
	rec.State = State{Object: "uid", Leader: leader, LeaderEpoch: epoch, PartitionEpoch: 1, InSync: inSync, Factor: 3, MinInSync: 2}
	for _, name := range rec.Replicas {
		rec.State.setMember(Member{Name: name, Directory: name + "0", Incarnation: enrolledAs(name).Incarnation})
	}
	return rec
}

func enrolledAs(name string) Identity {
	return Identity{Name: name, Directory: name + "0", Incarnation: int64(name[0]-'a') + 1}
}

func restarted(name string) Identity {
	self := enrolledAs(name)
	self.Incarnation += 100
	return self
}

// amended is the version after rec.
func amended(rec Record, change func(*State)) Record {
	change(&rec.State)
	rec.State.PartitionEpoch++
	rec.Version = strconv.Itoa(int(rec.State.PartitionEpoch))
	return rec
}

func newActor(t *testing.T, self Identity, log *memLog, config Config, rec Record) *actor {
	a := &actor{Machine: New(0, self, log, config, rec), t: t, log: log}
	for _, name := range without([]string{"a", "b", "c"}, self.Name) {
		a.SetLink(0, name, Up)
	}
	return a
}

// running is a replica that the record already knows.
func running(t *testing.T, name string, log *memLog, rec Record) *actor {
	return newActor(t, enrolledAs(name), log, Config{}, rec)
}

func (a *actor) wait(d Time) {
	a.clock += d
	a.Tick(a.clock)
}

func (a *actor) hear(from string, msg Message) { a.Receive(a.clock, from, &msg) }

// fetch opens a session for a follower whose log is a prefix of the leader's, and acknowledges that.
func (a *actor) fetch(from Identity, end int64) {
	msg := Message{Kind: Fetch, Epoch: a.rec.State.LeaderEpoch, Session: from.Incarnation, Incarnation: from.Incarnation, LastEpoch: -1, Offset: end}
	if end > 0 {
		msg.LastEpoch = a.log.at(end - 1).epoch
	}
	a.hear(from.Name, msg)
	a.ack(from, end)
}

func (a *actor) ack(from Identity, offset int64) {
	a.hear(from.Name, Message{Kind: Ack, Session: from.Incarnation, Offset: offset})
}

func (a *actor) write(records int) {
	for range records {
		a.log.add(entry{a.rec.State.LeaderEpoch, uint32(a.log.EndOffset())})
	}
	a.Appended(a.clock, false)
}

func (a *actor) call() Output {
	if out := a.Take(); out.Call != 0 {
		a.pending = out
	}
	return a.pending
}

// proposal is the State of the swap in flight.
func (a *actor) proposal() State {
	a.t.Helper()
	if a.call().Call != Swap {
		a.t.Fatalf("%s proposes nothing; it knows %s", a.self.Name, describe(&a.rec))
	}
	return a.pending.Next
}

func (a *actor) mustProposeNothing() {
	a.t.Helper()
	if a.call().Call == Swap {
		a.t.Fatalf("%s proposes %+v", a.self.Name, a.pending.Next)
	}
}

func (a *actor) answer(rec Record, err error) {
	a.call()
	a.pending = Output{}
	a.Answer(a.clock, rec, err)
}

// land stores the proposal.
func (a *actor) land() Record {
	a.t.Helper()
	rec := a.rec
	rec.State = a.proposal()
	rec.Version = strconv.Itoa(int(rec.State.PartitionEpoch))
	a.answer(rec, nil)
	return rec
}

func (a *actor) mustHaveCommitted(offset int64, why string) {
	a.t.Helper()
	if a.log.mark != offset {
		a.t.Fatalf("the high watermark of %s is %d, want %d: %s", a.self.Name, a.log.mark, offset, why)
	}
}

// pass delivers one message, if there is one.
func (a *actor) pass(to *actor) bool {
	msg, ok := a.Next(to.self.Name)
	if ok && msg.Kind == Records {
		batches, next, err := a.log.read(msg.Offset, 100)
		msg.Batches = batches
		ok = a.Sending(to.self.Name, &msg, next, err)
	}
	if ok {
		to.hear(a.self.Name, msg)
	}
	return ok
}

// mustConverge lets a follower and its leader talk until their logs are the same.
func mustConverge(t *testing.T, follower, leader *actor) {
	t.Helper()
	for range 20 {
		follower.pass(leader)
		leader.pass(follower)
	}
	if f, l := follower.log, leader.log; f.start != l.start || !slices.Equal(f.entries, l.entries) {
		t.Fatalf("the follower has %v from %d, and the leader %v from %d", f.entries, f.start, l.entries, l.start)
	}
}

func mustEqual(t *testing.T, what string, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

var a1, b2, c3 = enrolledAs("a"), enrolledAs("b"), enrolledAs("c")

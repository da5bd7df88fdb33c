package classic

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestInitialDelayGathersMembers(t *testing.T) {
	w := newWorld(t, Rules{InitialDelay: 3 * time.Second})
	a := w.client().join()
	w.pass(2 * time.Second)
	b := w.client().join()
	w.pass(4*time.Second - time.Millisecond)
	w.expect(PreparingRebalance, 0, 2)
	w.pass(time.Millisecond)
	w.expect(CompletingRebalance, 1, 2)
	if a.joined.Leader != a.MemberID || len(a.joined.Members) != 2 || len(b.joined.Members) != 0 {
		t.Errorf("only the first member should lead and see the others: %+v, %+v", a.joined, b.joined)
	}
}

func TestInitialDelayEndsAtTheRebalanceTimeout(t *testing.T) {
	w := newWorld(t, Rules{InitialDelay: 3 * time.Second})
	for range 60 {
		w.client().join()
		w.expect(PreparingRebalance, 0, w.ids)
		w.pass(time.Second)
	}
	w.expect(CompletingRebalance, 1, 60)
}

func TestMemberIDRequired(t *testing.T) {
	w, a, b := stablePair(t)
	c, lost := w.client(), w.client()
	c.RetriesWithID, lost.RetriesWithID = true, true
	w.expectErr(c.join().joined.Err, kerr.MemberIDRequired)
	w.expectErr(lost.join().joined.Err, kerr.MemberIDRequired)
	w.expect(Stable, 1, 2)

	c.join()
	a.join()
	b.join()
	w.expect(PreparingRebalance, 1, 3) // the id that was handed out is waited for
	w.pass(session)
	w.expect(CompletingRebalance, 2, 3)
	w.expectErr(lost.join().joined.Err, kerr.UnknownMemberID)
}

func TestGenerationFencesCommitsAndHeartbeats(t *testing.T) {
	w, a, b := stablePair(t)
	stale := *b
	w.expectErr(w.AllowCommit(w.now, Identity{}, -1), kerr.UnknownMemberID)

	c := w.client().join()
	w.expectErr(b.heartbeat(), kerr.RebalanceInProgress)
	w.expectErr(b.commit(), nil)
	a.join()
	b.join()
	w.expectErr(b.heartbeat(), nil)
	w.expectErr(b.commit(), kerr.RebalanceInProgress)
	w.settle(a, b, c)

	w.expectErr(b.commit(), nil)
	w.expectErr(stale.commit(), kerr.IllegalGeneration)
	w.expectErr(stale.heartbeat(), kerr.IllegalGeneration)
	stale.sync()
	w.expectErr(stale.synced.Err, kerr.IllegalGeneration)
}

func TestRejoinRebalancesOnlyWithCause(t *testing.T) {
	w, a, b := stablePair(t)
	b.join()
	w.expect(Stable, 1, 2)

	// A cooperative member that has given up partitions joins again with new metadata.
	b.Protocols = []Protocol{{Name: "range", Metadata: []byte("owns less")}}
	b.join()
	w.expectErr(a.heartbeat(), kerr.RebalanceInProgress)
	w.settle(a, b)
	if got := string(a.joined.Members[1].Metadata); got != "owns less" {
		t.Errorf("the leader saw %q", got)
	}

	a.join()
	w.expect(PreparingRebalance, 2, 2)
}

func TestSessionTimeout(t *testing.T) {
	w, a, b := stablePair(t)
	w.passAlive(session-time.Second, b)
	w.expect(Stable, 1, 2)
	w.passAlive(time.Second, b)
	w.expectErr(a.heartbeat(), kerr.UnknownMemberID)
	w.settle(b)
	w.expect(Stable, 2, 1)

	w.pass(session - time.Second)
	w.expectErr(b.commit(), nil)
	w.pass(session - time.Second)
	w.expect(Stable, 2, 1)
	w.pass(time.Second)
	w.expect(Empty, 3, 0)
	w.finishWrites(nil)
	if w.stored.Generation != 3 || len(w.stored.Members) != 0 || w.stored.StateTime != w.now.UnixMilli() {
		t.Errorf("stored %+v", w.stored)
	}
}

func TestRebalanceTimeoutDropsWhoDoesNotJoin(t *testing.T) {
	w, a, b := stablePair(t)
	a.join() // and waits for longer than its session
	w.passAlive(rebalance-time.Second, b)
	w.expect(PreparingRebalance, 1, 2)
	w.pass(time.Second)
	w.expect(CompletingRebalance, 2, 1)
	w.expectErr(a.joined.Err, nil)
	w.expectErr(b.heartbeat(), kerr.UnknownMemberID)
}

func TestLeaderThatNeverAssignsIsDropped(t *testing.T) {
	w, a, b := stablePair(t)
	a.join()
	b.join()
	b.sync()
	w.passAlive(rebalance, a)
	w.expectErr(b.synced.Err, kerr.RebalanceInProgress)
	w.expectErr(a.heartbeat(), kerr.UnknownMemberID)
}

func TestFirstJoinDoesNotWaitForEver(t *testing.T) {
	w, a, b := stablePair(t)
	c := w.client()
	c.RebalanceTimeout = time.Hour
	c.join()
	w.passAlive(newMemberTimeout, a, b)
	w.expectErr(c.joined.Err, kerr.UnknownMemberID)
}

func TestAssignmentIsGivenOnlyOnceStored(t *testing.T) {
	w, a, b := stablePair(t)
	a.join()
	b.join()
	a.sync()
	b.sync()
	if a.synced != nil || b.synced != nil {
		t.Fatal("an assignment was given before it was stored")
	}
	w.finishWrites(kerr.NotCoordinator)
	w.expectErr(b.synced.Err, kerr.NotCoordinator)
	w.expect(PreparingRebalance, 2, 2)
}

func TestLateWriteDoesNotEndANewerRebalance(t *testing.T) {
	w, a, b := stablePair(t)
	a.join()
	b.join()
	a.sync()
	w.expectErr(b.leave(), nil)
	a.join()
	w.finishWrites(nil)
	w.expect(CompletingRebalance, 3, 1)
}

func TestProtocolChoice(t *testing.T) {
	w := newWorld(t, Rules{})
	a := w.client("only-a", "range", "sticky")
	w.settle(a, w.client("sticky", "range"), w.client("only-c", "sticky", "range"))
	if got := *a.joined.Protocol; got != "sticky" {
		t.Errorf("chose %q, want sticky by two votes to one", got)
	}
	otherType := w.client("range")
	otherType.ProtocolType = "connect"
	for _, c := range []*client{w.client("only-a"), otherType} {
		w.expectErr(c.join().joined.Err, kerr.InconsistentGroupProtocol)
	}
	w.expect(Stable, 1, 3)
}

func TestStaticMemberReturnsWithoutRebalance(t *testing.T) {
	for _, canSkip := range []bool{false, true} {
		w := newWorld(t, Rules{})
		old, other := w.static("a"), w.static("b")
		w.settle(old, other)

		fresh := w.static("a")
		fresh.CanSkipAssignment = canSkip
		if fresh.join(); !fresh.waiting {
			t.Fatal("a member id was given before it was stored")
		}
		w.finishWrites(nil)
		if leads := fresh.joined.Leader == fresh.MemberID; leads != canSkip || fresh.joined.SkipAssignment != canSkip {
			t.Errorf("can skip: %v, but got %+v", canSkip, fresh.joined)
		}
		if fresh.sync(); string(fresh.synced.Assignment) != old.MemberID || *w.stored.Leader != fresh.MemberID {
			t.Errorf("got %+v, stored %+v", fresh.synced, w.stored)
		}
		w.expect(Stable, 1, 2)
		for _, err := range []*kerr.Error{old.heartbeat(), old.commit(), old.leave(), old.join().joined.Err} {
			w.expectErr(err, kerr.FencedInstanceID)
		}
	}
}

func TestStaticMemberThatChangesTheProtocolRebalances(t *testing.T) {
	w := newWorld(t, Rules{})
	w.settle(w.static("a", "range"))
	fresh := w.static("a", "sticky", "range").join()
	w.expect(CompletingRebalance, 2, 1)
	if got := *fresh.joined.Protocol; got != "sticky" {
		t.Errorf("chose %q", got)
	}
}

func TestAbsentStaticMemberKeepsItsPlaceButNotTheLead(t *testing.T) {
	w := newWorld(t, Rules{})
	absent := w.static("a")
	absent.SessionTimeout = time.Hour
	w.settle(absent)
	b := w.client().join()
	w.pass(rebalance)
	w.expect(CompletingRebalance, 2, 2)
	if b.joined.Leader != b.MemberID {
		t.Errorf("%s leads", b.joined.Leader)
	}
	errs := w.Leave(w.now, []Identity{{InstanceID: new("a")}, {InstanceID: new("a")}})
	w.expectErr(errs[0], nil)
	w.expectErr(errs[1], kerr.UnknownMemberID)
	w.expect(PreparingRebalance, 2, 1)
}

func TestLimits(t *testing.T) {
	t.Run("group.max.size", func(t *testing.T) {
		w := newWorld(t, Rules{MaxSize: 2})
		w.settle(w.static("a"), w.client())
		w.expectErr(w.client().join().joined.Err, kerr.GroupMaxSizeReached)
		returning := w.static("a").join()
		w.finishWrites(nil)
		w.expectErr(returning.joined.Err, nil)
		w.expect(Stable, 1, 2)
	})
	t.Run("ids handed out", func(t *testing.T) {
		w := newWorld(t, Rules{})
		for i := range MaxMembers + 1 {
			c := w.client()
			c.RetriesWithID = true
			if refused := c.join().joined.Err == kerr.GroupMaxSizeReached; refused != (i == MaxMembers) {
				t.Fatalf("request %d got %v", i, c.joined.Err)
			}
		}
	})
	t.Run("memory", func(t *testing.T) {
		w, a, b := stablePair(t)
		c := w.client()
		a.Room, b.Room, c.Room = -1, -1, 100
		w.expectErr(c.join().joined.Err, kerr.GroupMaxSizeReached)
		w.settle(a, b) // those who are there go on
		w.expect(Stable, 2, 2)
	})
}

func TestRestoredGroupGoesOn(t *testing.T) {
	w, a, b := stablePair(t)
	w.now = w.now.Add(time.Hour)
	w.Group = Restore(w.rules, w.stored, w.now)
	w.pass(session - time.Second)
	w.expectErr(b.commit(), nil)
	if b.sync(); string(b.synced.Assignment) != b.MemberID {
		t.Errorf("got %+v", b.synced)
	}
	w.pass(time.Second)
	w.expectErr(a.heartbeat(), kerr.UnknownMemberID)

	w.Group = Restore(Rules{MaxSize: 1}, w.stored, w.now)
	w.expect(PreparingRebalance, 1, 2)
}

func TestSubscriptions(t *testing.T) {
	future := kmsg.ConsumerMemberMetadata{Version: 9, Topics: []string{"in"}}
	for name, tc := range map[string]struct {
		metadata []byte
		other    bool
	}{
		"readable":   {future.AppendTo(nil), false},
		"unreadable": {[]byte{0, 0, 0, 0, 0, 1, 0}, true},
	} {
		w := newWorld(t, Rules{})
		c := w.client()
		c.ProtocolType, c.Protocols[0].Metadata = ConsumerProtocol, tc.metadata
		w.settle(c)
		if !w.Subscribes("in") || w.Subscribes("other") != tc.other {
			t.Errorf("%s: subscribes to in: %v, to other: %v", name, w.Subscribes("in"), w.Subscribes("other"))
		}
		if w.expectErr(c.leave(), nil); w.Subscribes("in") {
			t.Errorf("%s: an empty group subscribes", name)
		}
	}
}

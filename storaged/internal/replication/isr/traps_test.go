package isr

import (
	"errors"
	"testing"
	"time"
)

// Each test here is a way in which Kafka's replication has lost or diverged data, named after the
// proposal or pull request that closed it.

func TestKIP101RestartKeepsRecordsAboveTheHighWatermark(t *testing.T) {
	log := newLog(0, 0, 0)
	log.mark = 1
	b := newActor(t, restarted("b"), log, Config{}, record("a", 0, "a", "b", "c"))
	b.land()
	if msg, _ := b.Next("a"); msg.Kind != Fetch || msg.Offset != 3 || log.EndOffset() != 3 {
		t.Fatalf("the log ends at %d, and the follower sent %+v", log.EndOffset(), msg)
	}
}

func TestKIP101RefilledOffsetsAreTruncatedByEpoch(t *testing.T) {
	rec := record("a", 2, "a", "c")
	mustConverge(t, running(t, "b", newLog(0, 0, 0), rec), running(t, "a", newLog(0, 1, 1), rec))
}

func TestKIP279EpochThatTheLeaderNeverSaw(t *testing.T) {
	rec := record("a", 4, "a", "c")
	mustConverge(t, running(t, "b", newLog(0, 0, 2, 2), rec), running(t, "a", newLog(0, 1, 1, 1, 3), rec))
}

func TestKafka5678LeaderThatWroteNothingGivesATruncationPoint(t *testing.T) {
	a := running(t, "a", newLog(0, 0), record("a", 2, "a", "c"))
	if epoch, end := a.log.EpochEnd(1); epoch != 0 || end != 2 {
		t.Fatalf("the leader's answer for epoch 1 is epoch %d, offset %d", epoch, end)
	}
	mustConverge(t, running(t, "b", newLog(0, 0, 1), a.rec), a)
}

func TestKIP320OtherEpochsAreFenced(t *testing.T) {
	for _, epoch := range []int32{4, 6} {
		a := running(t, "a", newLog(0), record("a", 5, "a", "b"))
		a.hear("b", Message{Kind: Fetch, Epoch: epoch, Session: 7, Incarnation: 2, Offset: 1})
		a.hear("b", Message{Kind: Ack, Epoch: epoch, Session: 7, Offset: 1})
		if a.Pending("b") {
			t.Fatalf("the leader of epoch 5 answers a follower in epoch %d", epoch)
		}
		a.mustHaveCommitted(0, "a follower in another epoch has no say")
	}
}

func TestKIP207NewLeaderHidesItsLaggingHighWatermark(t *testing.T) {
	a := running(t, "a", newLog(0, 0, 0), record("a", 1, "a", "b"))
	if a.fetch(b2, 2); a.Readable() {
		t.Fatalf("high watermark %d is shown, though the last leader may have shown 3", a.log.mark)
	}
	if a.ack(b2, 3); !a.Readable() {
		t.Fatal("the high watermark stays hidden")
	}
}

func TestKafka5557NobodyJoinsAtALaggingHighWatermark(t *testing.T) {
	a := running(t, "a", newLog(0, 0, 0), record("a", 1, "a", "b"))
	a.fetch(c3, 3)
	mustEqual(t, "in sync", a.proposal().InSync, "a", "b", "c")

	// A follower that has only just left still has time on its clock.
	a = running(t, "a", newLog(0, 0, 0), record("a", 1, "a", "b", "c"))
	a.Observe(0, amended(a.rec, func(s *State) { s.leaveInSync("c") }))
	a.fetch(c3, 2)
	a.mustProposeNothing()
}

func TestKafka5557NobodyJoinsBelowTheHighWatermark(t *testing.T) {
	a := running(t, "a", newLog(), record("a", 0, "a", "b"))
	a.fetch(b2, 0)
	a.write(2)
	a.ack(b2, 2)
	a.fetch(c3, 1)
	a.mustProposeNothing()
}

func TestKIP497CommitsWaitForAProposedMember(t *testing.T) {
	a := running(t, "a", newLog(), record("a", 0, "a", "b"))
	a.fetch(b2, 0)
	a.fetch(c3, 0)
	mustEqual(t, "proposed", a.proposal().InSync, "a", "b", "c")
	a.write(1)
	a.ack(b2, 1)
	a.mustHaveCommitted(0, "c may be stored as in sync")

	a.answer(Record{}, errTimeout)
	a.SetLink(a.clock, "c", Silent)
	a.wait(time.Second)
	a.answer(a.rec, nil)
	a.mustHaveCommitted(0, "the swap that timed out may yet land")
	mustEqual(t, "stored", a.land().State.InSync, "a", "b")
	a.mustHaveCommitted(1, "a later write has ruled it out")
}

func TestKIP497CommitsWaitUntilARemovalIsStored(t *testing.T) {
	a := running(t, "a", newLog(), record("a", 0, "a", "b", "c"))
	a.fetch(b2, 0)
	a.fetch(c3, 0)
	a.write(1)
	a.ack(b2, 1)
	a.wait(lagLimit)
	mustEqual(t, "proposed", a.proposal().InSync, "a", "b")
	a.mustHaveCommitted(0, "c is still stored as in sync")
	a.land()
	a.mustHaveCommitted(1, "c is out")
}

func TestKIP841StoppingReplicaDoesNotRejoin(t *testing.T) {
	rec := record("a", 0, "a", "b")
	rec.State.setMember(Member{Name: "c", Directory: "c0", Incarnation: 3, Stopped: true})
	a := running(t, "a", newLog(), rec)
	a.fetch(c3, 0)
	a.mustProposeNothing()
}

func TestKIP903OldIncarnationDoesNotJoin(t *testing.T) {
	a := running(t, "a", newLog(0), record("a", 0, "a", "b"))
	a.fetch(c3, 1)
	delayed := a.call()

	empty := Identity{Name: "c", Directory: "c1", Incarnation: 103, Created: true}
	c := newActor(t, empty, newLog(), Config{}, a.rec)
	if c.Pending("a") {
		t.Fatal("a replica fetches before the store knows its incarnation")
	}
	rec := c.land()
	if rec.Version == delayed.Version {
		t.Fatal("the delayed proposal can still land")
	}
	a.Observe(a.clock, rec)
	a.answer(Record{}, ErrConflict)
	a.mustProposeNothing()
}

func TestKIP903AcksOfAnotherIncarnationCommitNothing(t *testing.T) {
	a := running(t, "a", newLog(0), record("a", 0, "a", "b"))
	a.fetch(restarted("b"), 1)
	a.mustHaveCommitted(0, "the store does not list that incarnation")
}

func TestKIP966InSyncSetNeverShrinksBelowTheMinimum(t *testing.T) {
	a := running(t, "a", newLog(), record("a", 0, "a", "b", "c"))
	a.write(1)
	a.wait(answerLimit)
	if s := a.land().State; len(s.InSync) != 2 || len(s.Lagging) != 1 {
		t.Fatalf("in sync %v, lagging %v", s.InSync, s.Lagging)
	}
	a.mustHaveCommitted(0, "there is one copy")
	if err := a.Admit(true); !errors.Is(err, ErrNotEnoughReplicas) {
		t.Fatalf("a write with acks=all got %v", err)
	}
	if err := a.Admit(false); err != nil {
		t.Fatalf("a write with acks=1 got %v", err)
	}
}

func TestKIP966NothingIsCommittedBelowTheMinimum(t *testing.T) {
	a := running(t, "a", newLog(), record("a", 0, "a"))
	a.write(1)
	a.mustHaveCommitted(0, "there is one copy")
}

func TestKIP966LastReplicaStandingLosesItsTail(t *testing.T) {
	rec := record("a", 0, "a", "b")
	rec.State.Lagging = []string{"b"}
	a := newActor(t, restarted("a"), newLog(0), Config{}, rec)
	rec = a.land()
	a.wait(time.Minute)
	a.mustProposeNothing()
	if rec.State.Leader != "" || has(rec.State.InSync, "a") {
		t.Fatalf("after a crash: %s", describe(&rec))
	}

	b := newActor(t, restarted("b"), newLog(0, 0, 0), Config{}, rec)
	if rec = b.land(); rec.State.Leader != "b" {
		t.Fatalf("the longest log does not lead: %s", describe(&rec))
	}
}

func TestKafka13230FollowerTruncatesBeforeItTakesTheHighWatermark(t *testing.T) {
	b := running(t, "b", newLog(0, 0, 0), record("a", 1, "a", "c"))
	fetch, _ := b.Next("a")
	b.hear("a", Message{Kind: Records, Epoch: 1, Session: fetch.Session, Offset: 1, HighWatermark: 3, EpochStart: 1})
	b.mustHaveCommitted(0, "offsets 1 and 2 are not the leader's")
}

func TestKafka19223ReplyFromAnOlderEpochIsDiscarded(t *testing.T) {
	b := running(t, "b", newLog(0, 0, 0), record("a", 1, "a", "b", "c"))
	fetch, _ := b.Next("a")
	b.Observe(0, amended(b.rec, func(s *State) { s.LeaderEpoch = 3 }))
	b.hear("a", Message{Kind: Diverged, Epoch: 1, Session: fetch.Session, Offset: 1})
	if end := b.log.EndOffset(); end != 3 {
		t.Fatalf("the log was cut to %d", end)
	}
}

func TestKafka18852DeposedLeaderDropsWhatItWasAboutToSend(t *testing.T) {
	a := running(t, "a", newLog(0, 0), record("a", 0, "a", "b", "c"))
	a.fetch(b2, 1)
	msg, _ := a.Next("b")
	a.Observe(0, amended(a.rec, func(s *State) { s.Leader, s.LeaderEpoch = "c", 1 }))
	if msg.Kind != Records || a.Sending("b", &msg, 2, nil) {
		t.Fatalf("%+v may go, though the log may have been rewritten since", msg)
	}
}

func TestKafka8037ResetRaisesTheHighWatermarkWithTheLogStart(t *testing.T) {
	log := newLog(0, 0, 0, 0, 0)
	log.mark = 5
	log.AdvanceStart(4)
	rec := record("a", 0, "a", "c")
	a, b := running(t, "a", log, rec), running(t, "b", newLog(0), rec)
	b.pass(a)
	a.pass(b)
	b.mustHaveCommitted(4, "the log starts there")
	mustConverge(t, b, a)
}

package isr

import (
	"errors"
	"strings"
	"testing"
	"time"
)

// These are the rules that come from using compare-and-swap where Kafka has a controller.

func TestOlderRecordFromTheWatchIsNotBelieved(t *testing.T) {
	old := record("a", 0, "a", "b", "c")
	a := running(t, "a", newLog(), old)
	latest := amended(old, func(s *State) { s.Leader, s.LeaderEpoch = "b", 1 })
	a.Observe(0, latest)
	a.Observe(0, old)
	if _, leading := a.Leading(); leading || a.call().Call != Read {
		t.Fatalf("leading: %t, call: %d", leading, a.pending.Call)
	}
	a.answer(latest, nil)
	a.mustProposeNothing()
}

func TestRecordThatArrivesDuringACallIsNotForgotten(t *testing.T) {
	c := newActor(t, restarted("c"), newLog(), Config{}, record("a", 0, "a", "b"))
	c.Observe(0, Record{UID: "another", Version: "9", Replicas: c.rec.Replicas})
	c.land()
	if c.wait(watchGrace); c.call().Call != Read {
		t.Fatal("the replica stays with a record of a deleted object")
	}
}

func TestStatusThatWentBackInTimeIsRebuilt(t *testing.T) {
	backup := record("a", 0, "a", "b", "c")
	b := running(t, "b", newLog(0), amended(backup, func(s *State) { s.leaveInSync("c") }))
	backup.Version = "restored"
	b.Observe(0, backup)
	b.answer(backup, nil)
	if s := b.proposal(); !s.Rebuilding || s.Leader != "" {
		t.Fatalf("the replica goes on with %+v", s)
	}
}

func TestStatusOlderThanTheLogIsRebuilt(t *testing.T) {
	b := newActor(t, restarted("b"), newLog(0, 7), Config{}, record("a", 3, "a", "b", "c"))
	if s := b.proposal(); !s.Rebuilding || s.LeaderEpoch < 7 {
		t.Fatalf("the replica goes on with %+v", s)
	}
}

func TestStatusOfAnotherObjectIsVoid(t *testing.T) {
	rec := record("a", 0, "a", "b", "c")
	rec.UID = "restored"
	if _, leading := running(t, "a", newLog(), rec).Leading(); leading {
		t.Fatal("a replica leads on the word of a backup")
	}
}

// elect starts replicas one by one, and lets each write what it wants to.
func elect(t *testing.T, rec Record, config Config, logs map[string]*memLog, order ...string) Record {
	var actors []*actor
	for _, name := range order {
		self := restarted(name)
		self.Damaged = logs[name].damagedAt >= 0
		a := newActor(t, self, logs[name], config, rec)
		actors, rec = append(actors, a), a.land()
		for _, a := range actors {
			a.Observe(a.clock, rec)
			if a.wait(2 * stagger); rec.State.Leader == "" && a.call().Call == Swap {
				rec = a.land()
			}
		}
	}
	return rec
}

func TestRebuildWaitsForAllAndElectsTheHighestEpochThenOffset(t *testing.T) {
	blank := Record{UID: "uid", Version: "0", Replicas: []string{"a", "b", "c"}}
	logs := map[string]*memLog{"a": newLog(0, 0, 0, 0), "b": newLog(0, 5), "c": newLog(0, 5, 5)}
	if rec := elect(t, blank, Config{}, logs, "a", "b"); rec.State.Leader != "" || !strings.Contains(rec.State.Offline.Message, "waiting for c") {
		t.Fatalf("without c: %s", describe(&rec))
	}
	rec := elect(t, blank, Config{}, logs, "c", "b", "a")
	if rec.State.Leader != "c" || rec.State.LeaderEpoch != 6 {
		t.Fatalf("with all: %s", describe(&rec))
	}
	mustEqual(t, "in sync", rec.State.InSync, "c")
}

func TestRebuildDoesNotGiveUpADamagedOnlyCopyForNewReplicas(t *testing.T) {
	logs := map[string]*memLog{"a": newLog(0, 0, 0), "b": newLog(), "c": newLog()}
	logs["a"].damagedAt = 2
	rec := elect(t, Record{UID: "uid", Version: "0", Replicas: []string{"a", "b", "c"}}, Config{}, logs, "a", "b", "c")
	if rec.State.Offline.Reason != NoSafeLeader {
		t.Fatal(describe(&rec))
	}
}

func TestAfterAPowerCutTheLongestLogLeads(t *testing.T) {
	logs := map[string]*memLog{"a": newLog(0), "b": newLog(0, 0, 0), "c": newLog(0, 0)}
	if rec := elect(t, record("a", 0, "a", "b", "c"), Config{}, logs, "a", "c", "b"); rec.State.Leader != "b" {
		t.Fatal(describe(&rec))
	}
}

func TestDamagedLogNeverLeads(t *testing.T) {
	logs := map[string]*memLog{"a": newLog(0, 0, 0), "b": newLog(0, 0)}
	logs["a"].damagedAt = 0
	if rec := elect(t, record("a", 0, "a", "b"), Config{}, logs, "b", "a"); rec.State.Leader != "b" {
		t.Fatal(describe(&rec))
	}
}

func TestLeaderThatFindsDamageStepsDown(t *testing.T) {
	a := running(t, "a", newLog(0), record("a", 0, "a", "b", "c"))
	if a.Damage(0); !errors.Is(a.Admit(false), ErrNotLeader) {
		t.Fatal("it still takes writes")
	}
	mustEqual(t, "in sync", a.proposal().InSync, "b", "c")
}

func TestFollowerThatFindsDamageRepairsIt(t *testing.T) {
	rec := record("a", 0, "a", "b", "c")
	a, b := running(t, "a", newLog(0, 0), rec), running(t, "b", newLog(0, 0), rec)
	mustConverge(t, b, a)
	b.log.damagedAt = 1
	b.Damage(0)
	if b.land(); b.log.damagedAt >= 0 {
		t.Fatal("the damage stays")
	}
}

func TestWithEveryGoodCopyLostNobodyLeads(t *testing.T) {
	rec := record("a", 0, "a", "b")
	for _, self := range []Identity{{Name: "a", Directory: "a1", Incarnation: 11}, {Name: "b", Directory: "b0", Incarnation: 12, Created: true}} {
		rec = newActor(t, self, newLog(), Config{}, rec).land()
	}
	c := running(t, "c", newLog(0), rec)
	c.land()
	c.wait(time.Minute)
	c.mustProposeNothing()
	if offline := c.rec.State.Offline; offline.Reason != NoSafeLeader || !strings.Contains(offline.Message, "unclean.leader.election.enable") {
		t.Fatal(describe(&c.rec))
	}
	c.Configure(c.clock, Config{UncleanElection: true})
	if c.wait(uncleanDelay); c.proposal().Leader != "c" {
		t.Fatal("an unclean election is not the way out")
	}
}

func TestUncleanElectionWaitsForASafeLeader(t *testing.T) {
	a := &actor{t: t, Machine: New(time.Hour, restarted("a"), newLog(), Config{UncleanElection: true}, record("a", 0, "a", "b"))}
	if leader := a.proposal().Leader; leader != "" {
		t.Fatalf("%s leads, though b is in sync", leader)
	}
}

func TestUncleanRebuildReusesNoEpochOfAnAbsentReplica(t *testing.T) {
	a := newActor(t, a1, newLog(0), Config{UncleanElection: true}, Record{UID: "uid", Version: "0", Replicas: []string{"a", "b"}})
	a.land()
	if a.wait(uncleanDelay + uncleanPatience); a.proposal().LeaderEpoch < unknownEpochs {
		t.Fatalf("%+v", a.proposal())
	}
}

func TestFollowerRecordsItsLeadersEpoch(t *testing.T) {
	rec := record("a", 2, "a", "b")
	a, b := running(t, "a", newLog(0, 0), rec), running(t, "b", newLog(0), rec)
	if mustConverge(t, b, a); b.position() != (Position{2, 2}) {
		t.Fatalf("at %v its log would lose to one with uncommitted records of epoch 1", b.position())
	}
	a.mustHaveCommitted(0, "a crash would make b forget the epoch")
	b.log.sync()
	b.pass(a)
	a.mustHaveCommitted(2, "b has saved it")
}

func TestFollowerKeepsCommittedRecordsThatItsLeaderLacks(t *testing.T) {
	rec := record("a", 1, "a", "c")
	a, b := running(t, "a", newLog(0), rec), running(t, "b", newLog(0, 0, 0), rec)
	b.log.mark = 3
	b.pass(a)
	if a.pass(b); b.log.EndOffset() != 3 || !b.Diverged() {
		t.Fatalf("the log ends at %d", b.log.EndOffset())
	}
}

func TestAfterAPowerCutAShorterLogWaitsForEver(t *testing.T) {
	rec := amended(record("", 0), func(s *State) {
		s.Candidates = []string{"a", "b"}
		s.setMember(Member{Name: "b", Directory: "b0", Incarnation: 2, Reported: true, Position: Position{0, 3}})
	})
	a := running(t, "a", newLog(0), rec)
	if report := a.land(); report.State.Leader != "" {
		t.Fatal(describe(&report))
	}
	a.wait(time.Hour)
	a.mustProposeNothing()
}

func TestElectionDoesNotWaitForAReplicaThatHasLeft(t *testing.T) {
	rec := amended(record("a", 5, "a"), func(s *State) {
		s.Factor = 1
		s.setMember(Member{Name: "b", Directory: "b0", Incarnation: 2, Stopped: true, Reported: true, Position: Position{4, 1}})
	})
	rec.Replicas = []string{"a"}
	if s := newActor(t, restarted("a"), newLog(3), Config{}, rec).proposal(); s.Leader != "a" {
		t.Fatalf("%+v", s)
	}
}

func TestDamageRightAfterARepairEndsTheIncarnationToo(t *testing.T) {
	rec := amended(record("b", 0, "b", "c"), func(s *State) { s.setMember(Member{Name: "a", Directory: "a0", Incarnation: 1, Damaged: true}) })
	a := running(t, "a", newLog(0), rec)
	if proposed := a.proposal(); proposed.Member("a").Damaged {
		t.Fatal("the repair is not being reported")
	}
	a.Damage(0)
	a.wait(lastRetry) // long enough for a follower to repair that too
	a.land()
	proposed := a.proposal()
	if member := proposed.Member("a"); member.Incarnation == 1 || !member.Damaged {
		t.Errorf("what it acknowledged before still counts: %+v", member)
	}
}

func TestWithFlushAFollowerAcknowledgesNoMoreThanItHasSynced(t *testing.T) {
	rec, flush := record("a", 0, "a", "b"), Config{FlushMessages: 1}
	a, b := newActor(t, a1, newLog(), flush, rec), newActor(t, b2, newLog(), flush, rec)
	a.write(1)
	mustConverge(t, b, a)
	b.log.sync()
	a.write(1)
	a.log.sync()
	a.pass(b)
	b.pass(a)
	a.mustHaveCommitted(1, "the follower has two records and has synced one")
}

func TestWithFlushOnlySyncedRecordsCount(t *testing.T) {
	rec, flush := record("a", 0, "a", "b"), Config{FlushMessages: 1}
	a, b := newActor(t, a1, newLog(), flush, rec), newActor(t, b2, newLog(), flush, rec)
	mustConverge(t, b, a)
	b.log.sync()
	for _, order := range [][2]*actor{{a, b}, {b, a}} {
		a.write(1)
		for i, next := range order {
			mustConverge(t, b, a)
			next.log.sync()
			next.Synced(0)
			mustConverge(t, b, a)
			a.mustHaveCommitted(a.log.EndOffset()-1+int64(i), "both must sync")
		}
	}
}

func TestNothingIsCommittedWhileThereAreCandidates(t *testing.T) {
	rec := record("a", 0, "a", "b")
	rec.State.Candidates = []string{"c"}
	a := running(t, "a", newLog(0), rec)
	a.fetch(b2, 1)
	a.mustHaveCommitted(0, "c could still be elected without the record")
	a.land()
	a.mustHaveCommitted(1, "c was released")
}

func TestCleanStopKeepsAReplicaInSyncOnlyIfItsLogIsWhole(t *testing.T) {
	b := running(t, "b", newLog(0, 0), record("a", 0, "a", "b"))
	b.Stop(0)
	rec := b.land()
	mustEqual(t, "whole", newActor(t, restarted("b"), newLog(0, 0), Config{}, rec).proposal().InSync, "a", "b")
	mustEqual(t, "shorter", newActor(t, restarted("b"), newLog(0), Config{}, rec).proposal().InSync, "a")
}

func TestFollowerOutOfSyncCannotTakeOver(t *testing.T) {
	c := running(t, "c", newLog(), record("a", 0, "a", "b"))
	for c.clock < 2*markLimitOthers {
		c.hear("b", Message{Kind: LeaderLost})
		if c.wait(time.Second); c.call().Call == Swap {
			c.land()
		}
	}
	if s := c.rec.State; s.Leader != "" || s.Offline.Reason != WaitingForReplicas {
		t.Fatal(describe(&c.rec))
	}
}

func TestCopyIsDeletedOnlyOnceItsReplacementIsInSync(t *testing.T) {
	removal := func(directory string, inSync ...string) Record {
		rec := record("a", 0, inSync...)
		rec.Replicas, rec.Removed, rec.State.Members = []string{"a", "b"}, []Removal{{"c", directory}}, rec.State.Members[:2]
		return rec
	}
	for name, c := range map[string]struct {
		cached, stored Record
		discard        bool
	}{
		"removed and replaced":    {removal("c0", "a", "b"), removal("c0", "a", "b"), true},
		"the replacement is out":  {removal("c0", "a"), removal("c0", "a"), false},
		"another volume is meant": {removal("c1", "a", "b"), removal("c1", "a", "b"), false},
		"the removal was undone":  {removal("c0", "a", "b"), record("a", 0, "a", "b"), false},
	} {
		m := New(0, restarted("c"), newLog(0), Config{}, c.cached)
		out := m.Take()
		if out.Call == Read {
			m.Answer(0, c.stored, nil)
			out = m.Take()
		}
		if out.Discard != c.discard {
			t.Errorf("%s: deleted is %t", name, out.Discard)
		}
	}
}

func TestJoiningReplicaChangesNoDefaultUntilInSync(t *testing.T) {
	rec := record("a", 0, "a")
	rec.State.Factor, rec.State.MinInSync = 1, 1
	a := running(t, "a", newLog(), rec)
	a.mustProposeNothing()
	a.fetch(b2, 0)
	if a.land(); a.MinInSync() != 1 || a.FlushMessages() != 1 {
		t.Fatalf("with two in sync the minimum is %d and flush.messages %d", a.MinInSync(), a.FlushMessages())
	}
	a.fetch(c3, 0)
	if a.land(); a.MinInSync() != 2 || a.FlushMessages() == 1 {
		t.Fatalf("with three in sync the minimum is %d and flush.messages %d", a.MinInSync(), a.FlushMessages())
	}
}

package isr

import (
	"errors"
	"fmt"
	"testing"
	"time"
)

// These run the table of faults in docs/replication.md in virtual time, where a bound on a delay
// tests the rules and not the machine.

func eachSeed(t *testing.T, replicas int, test func(t *testing.T, w *world)) {
	for seed := range uint64(20) {
		w := newWorld(seed, replicas, Config{})
		if !w.runUntil(time.Minute, w.healthy) || !w.commitOne(time.Second) {
			t.Fatalf("seed %d: the partition does not start: %s", seed, describe(&w.store.rec))
		}
		w.runFor(time.Minute)
		test(t, w)
		w.runFor(time.Second)
		for _, n := range w.nodes {
			n.apiCut = false
			n.thaw()
			n.isolate(false)
			n.start()
			n.deliver(w.store.rec)
		}
		if w.converge(); w.audit.violation != nil || t.Failed() {
			t.Fatalf("seed %d: %v", seed, w.audit.violation)
		}
	}
}

func TestWritesResumeInTime(t *testing.T) {
	cutOff := func(n *node) { n.apiCut = true; n.isolate(true) }
	for _, c := range []struct {
		name     string
		replicas int
		victim   string
		fault    func(*node)
		limit    Time
	}{
		{"leader stops", 3, "a", (*node).stop, 100 * ms},
		{"leader is killed", 3, "a", (*node).kill, 100 * ms},
		{"leader of two is killed", 2, "a", (*node).kill, 600 * ms},
		{"leader loses its volume", 3, "a", (*node).loseVolume, 100 * ms},
		{"leader is damaged", 3, "a", (*node).damage, 100 * ms},
		{"leader freezes", 3, "a", (*node).freeze, 3 * time.Second},
		{"leader of two freezes", 2, "a", (*node).freeze, 4 * time.Second},
		{"leader is cut off", 3, "a", cutOff, 3 * time.Second},
		{"leader is cut from its followers", 3, "a", func(n *node) { n.isolate(true) }, 5 * time.Second},
		{"follower stops", 3, "b", (*node).stop, 100 * ms},
		{"follower is killed", 3, "b", (*node).kill, 200 * ms},
		{"follower freezes", 3, "b", (*node).freeze, 3 * time.Second},
		{"follower is cut off", 3, "b", cutOff, 3 * time.Second},
	} {
		t.Run(c.name, func(t *testing.T) {
			eachSeed(t, c.replicas, func(t *testing.T, w *world) {
				if c.fault(w.node(c.victim)); !w.commitOne(c.limit) {
					t.Errorf("no write within %v: %s", c.limit, describe(&w.store.rec))
				}
			})
		})
	}
}

func TestStoppingLeaderCommitsWritesInFlightAndHandsOver(t *testing.T) {
	eachSeed(t, 3, func(t *testing.T, w *world) {
		a := w.node("a")
		offset := a.write(true)
		a.stop()
		if err := a.machine.Admit(true); !errors.Is(err, ErrHandingOver) {
			t.Errorf("a new write got %v", err)
		}
		w.runUntil(time.Second, func() bool { return w.store.rec.State.Leader != "a" })
		if w.store.rec.State.Leader != "b" || a.log.mark <= offset {
			t.Errorf("offset %d was in flight, the high watermark is %d: %s", offset, a.log.mark, describe(&w.store.rec))
		}
	})
}

func TestHealthyLeaderStaysWhenAFollowerReachesOnlyTheStore(t *testing.T) {
	for _, replicas := range []int{2, 3} {
		eachSeed(t, replicas, func(t *testing.T, w *world) {
			epoch := w.store.rec.State.LeaderEpoch
			w.node("b").isolate(true)
			if w.runFor(time.Minute); w.store.rec.State.LeaderEpoch != epoch || !w.commitOne(time.Second) {
				t.Error(describe(&w.store.rec))
			}
		})
	}
}

// Calls that were made during an outage fail late, and each daemon's watch returns later still.
func TestHealthyLeaderStaysThroughAnOutageOfTheStore(t *testing.T) {
	const outage, watchesReturn = 20 * time.Second, 12 * time.Second
	for name, cutAt := range map[string]Time{"long before": -time.Minute, "during": outage / 2, "after": outage} {
		for _, replicas := range []int{2, 3} {
			t.Run(fmt.Sprintf("one of %d is cut %s", replicas, name), func(t *testing.T) {
				eachSeed(t, replicas, func(t *testing.T, w *world) {
					epoch, start := w.store.rec.State.LeaderEpoch, w.now+time.Minute+w.upTo(remarkOthers)
					w.at(start+cutAt, func() { w.node("b").isolate(true) })
					w.at(start, func() { w.store.down = true })
					w.at(start+outage, func() { w.store.down = false })
					for _, n := range w.nodes {
						w.at(start, func() { n.watchStuck = true })
						w.at(start+outage+w.upTo(watchesReturn), func() { n.watchStuck = false; n.deliver(w.store.rec) })
					}
					if w.runFor(3 * time.Minute); w.store.rec.State.LeaderEpoch != epoch || !w.commitOne(time.Second) {
						t.Error(describe(&w.store.rec))
					}
				})
			})
		}
	}
}

func TestLeaderThatDiesDuringAnOutageOfTheStoreIsReplaced(t *testing.T) {
	// A follower with a witness needs no mark, so only the one without waits for the leader to recover.
	for replicas, limit := range map[int]Time{2: recoveryLimit + 4*time.Second, 3: 4 * time.Second} {
		eachSeed(t, replicas, func(t *testing.T, w *world) {
			w.store.down = true
			w.node("a").kill()
			w.runFor(time.Minute)
			if w.store.down = false; !w.commitOne(limit) {
				t.Errorf("no write to %d replicas within %v: %s", replicas, limit, describe(&w.store.rec))
			}
		})
	}
}

func TestPartitionServesWhileTheStoreIsDown(t *testing.T) {
	eachSeed(t, 3, func(t *testing.T, w *world) {
		w.store.down = true
		if w.runFor(time.Minute); !w.commitOne(100 * ms) {
			t.Error("a healthy partition takes no write")
		}
		if w.node("c").kill(); w.commitOne(time.Minute) {
			t.Error("a write was committed without a replica that is stored as in sync")
		}
		if w.store.down = false; !w.commitOne(4 * time.Second) {
			t.Error("what waited did not recover")
		}
	})
}

func TestLeaderThatHearsNobodyRefusesWrites(t *testing.T) {
	eachSeed(t, 3, func(t *testing.T, w *world) {
		a := w.node("a")
		a.apiCut = true
		a.isolate(true)
		if w.runFor(isolationLimit + ms); !errors.Is(a.machine.Admit(false), ErrIsolated) {
			t.Errorf("a write with acks=1 got %v", a.machine.Admit(false))
		}
	})
}

func TestDeposedLeaderThatStaysConnectedRefusesWrites(t *testing.T) {
	eachSeed(t, 3, func(t *testing.T, w *world) {
		a, b := w.node("a"), w.node("b")
		a.apiCut = true
		b.isolate(true)
		w.runUntil(time.Minute, func() bool { return w.store.rec.State.Leader == "b" })
		b.isolate(false) // c has left the epoch, and its link to a was never down
		w.runFor(time.Second)
		a.write(false)
		if w.runFor(isolationLimit + ms); !errors.Is(a.machine.Admit(false), ErrIsolated) {
			t.Errorf("a write with acks=1 got %v", a.machine.Admit(false))
		}
	})
}

func TestLeaderThatNeedsTheStoreAndCannotReachItIsReplaced(t *testing.T) {
	eachSeed(t, 3, func(t *testing.T, w *world) {
		w.node("a").apiCut = true
		if w.runFor(time.Minute); w.store.rec.State.Leader != "a" || !w.commitOne(100*ms) {
			t.Errorf("it has no need of the store yet: %s", describe(&w.store.rec))
		}
		w.node("c").kill()
		if w.node("c").start(); !w.commitOne(20 * time.Second) {
			t.Error(describe(&w.store.rec))
		}
	})
}

func TestFailedLeaderMakesWayForAReplicaThatItCannotBringUpToDate(t *testing.T) {
	eachSeed(t, 3, func(t *testing.T, w *world) {
		a, b, c := w.node("a"), w.node("b"), w.node("c")
		for _, n := range []*node{c, b} {
			n.stop()
			w.runFor(time.Second)
		}
		a.write(false)
		a.failDisk()
		b.start()
		if c.start(); !w.commitOne(3 * time.Second) {
			t.Error(describe(&w.store.rec))
		}
		a.log.broken = nil
		a.kill()
	})
}

func TestPassingErrorAtAnElectionOnlyDelaysIt(t *testing.T) {
	eachSeed(t, 3, func(t *testing.T, w *world) {
		b := w.node("b")
		b.log.broken = errDisk
		w.node("a").kill()
		if w.runFor(200 * ms); w.store.rec.State.Leader != "b" || w.leader() != nil {
			t.Errorf("b should be elected, and not lead: %s", describe(&w.store.rec))
		}
		if b.log.broken = nil; !w.commitOne(time.Second) {
			t.Error(describe(&w.store.rec))
		}
	})
}

func TestOneFailedCallHardlyDelaysAFailover(t *testing.T) {
	b := running(t, "b", newLog(), record("a", 0, "a", "b"))
	b.SetLink(0, "c", Closed)
	b.hear("a", Message{Kind: Records, Session: b.follower.session})
	b.SetLink(0, "a", Closed)
	b.answer(Record{}, errTimeout)
	b.wait(firstRetry)
	b.answer(b.rec, nil)
	b.land()
	if b.wait(markLimitClosed); b.proposal().Leader != "b" {
		t.Errorf("%+v", b.proposal())
	}
}

func TestIdlePartitionWritesNothingAndSetsNoTimer(t *testing.T) {
	eachSeed(t, 3, func(t *testing.T, w *world) {
		if len(w.events) > 0 {
			t.Errorf("%d events are pending", len(w.events))
		}
	})
}

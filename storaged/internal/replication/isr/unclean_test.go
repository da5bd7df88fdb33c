package isr

import (
	"testing"
	"time"
)

// An unclean election may lose what its winner lacks, so the winner must be the best there is.

// loseAllButC leaves c, which is one record behind, with the only copy.
func loseAllButC(t *testing.T, w *world) {
	w.node("c").stop()
	if w.runFor(time.Second); !w.commitOne(time.Second) {
		t.Fatal("a and b take no write")
	}
	w.audit.lossy = true
	w.node("a").loseVolume()
	w.node("b").loseVolume()
	for _, n := range w.nodes {
		n.start()
	}
	if w.runFor(10 * time.Minute); w.store.rec.State.Offline.Reason != NoSafeLeader {
		t.Fatal(describe(&w.store.rec))
	}
}

// allowUnclean tells a, b and c in turn.
func (w *world) allowUnclean(gap Time) {
	w.config.UncleanElection = true
	for i, n := range w.nodes[:3] {
		n.laterFor(Time(i)*gap, func(m *Machine) { m.Configure(n.now, w.config) })
	}
}

func (w *world) mustElect(t *testing.T, name string) {
	t.Helper()
	if w.runUntil(5*time.Minute, func() bool { return w.store.rec.State.Leader != "" }); w.store.rec.State.Leader != name {
		t.Errorf("want %s to lead: %s", name, describe(&w.store.rec))
	}
}

func TestUncleanElectionTurnedOnLateTakesTheBestLog(t *testing.T) {
	for _, gap := range []Time{10 * ms, 10 * time.Second} {
		eachSeed(t, 3, func(t *testing.T, w *world) {
			loseAllButC(t, w)
			w.allowUnclean(gap)
			w.mustElect(t, "c")
		})
	}
}

func TestUncleanElectionAfterAnOutageOfTheStoreTakesTheBestLog(t *testing.T) {
	eachSeed(t, 3, func(t *testing.T, w *world) {
		loseAllButC(t, w)
		w.store.down = true
		w.allowUnclean(0)
		w.runFor(10 * time.Minute)
		w.store.down = false
		w.mustElect(t, "c")
	})
}

func TestUncleanElectionDoesWithoutABetterReplicaThatCannotClaim(t *testing.T) {
	eachSeed(t, 3, func(t *testing.T, w *world) {
		loseAllButC(t, w)
		w.node("c").apiCut = true
		w.allowUnclean(0)
		w.mustElect(t, "a")
	})
}

func TestUncleanElectionPrefersADamagedLogToAnEmptyOne(t *testing.T) {
	eachSeed(t, 3, func(t *testing.T, w *world) {
		loseAllButC(t, w)
		w.node("c").damage()
		w.allowUnclean(0)
		w.mustElect(t, "c")
	})
}

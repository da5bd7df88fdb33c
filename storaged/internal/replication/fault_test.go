package replication

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cordwood-io/cordwood/storaged/internal/replication/isr"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs/crashfs"
)

func TestStoppingLeaderHandsOverFirst(t *testing.T) {
	c, a, _, _ := threeReplicas(t, defaults())
	r := a.replica()
	inFlight, err := appendOne(r, batchOf("in flight"), acksAll)
	must(t, err)
	a.stop()
	if state := c.current().State; state.Leader != "b" || !state.Member("a").Stopped {
		t.Fatalf("a stopped with %+v", state)
	}
	must(t, r.Await(t.Context(), inFlight, acksAll))
	c.awaitInSync("b", "c").write("after")
	c.start("a", a.fs) // on another port
	c.awaitInSync("a", "b", "c")
	c.mustHold("in flight", "after")
}

// leaderAheadOfStoppedFollowers leaves "committed" on all three, and one more record on a alone.
func leaderAheadOfStoppedFollowers(t *testing.T) (c *cluster, a, b, last *daemon) {
	c, a, b, last = threeReplicas(t, defaults())
	a.write("committed")
	last.stop()
	b.stop()
	_, err := a.tryWrite(batchOf("one copy"), 1)
	must(t, err)
	return c, a, b, last
}

func TestDeposedLeaderGivesUpWhatWasNeverCommitted(t *testing.T) {
	c, a, b, last := leaderAheadOfStoppedFollowers(t)
	disk := a.kill()
	c.start("b", b.fs)
	c.start("c", last.fs)
	c.awaitInSync("b", "c").write("later")
	c.start("a", disk)
	c.awaitInSync("a", "b", "c")
	c.mustHold("committed", "later")
}

func TestPowerCutEverywhereLosesNothingAcknowledgedWithFlush(t *testing.T) {
	config := defaults()
	config.Log.FlushMessages, config.FlushMessagesSet, config.Log.SegmentBytes = 1, true, 2048
	c, leader, _, _ := threeReplicas(t, config)
	var mu sync.Mutex
	acked := map[int64]string{}
	for round := range 6 {
		var writers sync.WaitGroup
		for writer := range 4 {
			writers.Go(func() {
				for i := 0; ; i++ {
					value := fmt.Sprint(round, writer, i)
					appended, err := leader.tryWrite(batchOf(value), acksAll)
					if err != nil {
						return
					}
					mu.Lock()
					acked[appended.BaseOffset] = value
					mu.Unlock()
				}
			})
		}
		c.until("writes", func() bool {
			mu.Lock()
			defer mu.Unlock()
			return len(acked) > 50*round
		})
		disks := map[string]*crashfs.FS{}
		for _, d := range c.running() {
			d.dead.Store(true)
		}
		for _, d := range c.running() {
			disks[d.name] = d.disk().PowerCycle(crashfs.Loss(round % 2))
		}
		for _, d := range c.running() {
			d.die()
		}
		writers.Wait()
		for name, disk := range disks {
			c.start(name, disk)
		}
		leader = c.awaitInSync("a", "b", "c")
		values := c.awaitSameLogs()
		for offset, value := range acked {
			if offset >= int64(len(values)) || values[offset] != value {
				t.Fatalf("round %d: %q was acknowledged at offset %d, and is not there", round, value, offset)
			}
		}
	}
}

func TestReplicaWithALostVolumeRefills(t *testing.T) {
	c, a, _, _ := threeReplicas(t, defaults())
	a.write("kept")
	a.kill()
	c.start("a", crashfs.New(4))
	c.awaitInSync("a", "b", "c")
	c.mustHold("kept")
}

// spoil changes a value in the first segment.
func spoil(t *testing.T, fs vfs.FS, value string) {
	const path = "/data/orders-0/00000000000000000000.log"
	content, err := vfs.ReadFile(fs, path)
	must(t, err)
	file, err := fs.OpenFile(path, os.O_RDWR)
	must(t, err)
	_, err = file.WriteAt([]byte("?"), int64(bytes.Index(content, []byte(value))))
	must(t, err)
	must(t, file.Close())
}

func TestLogDamagedWhileDownRefills(t *testing.T) {
	c, a, _, _ := threeReplicas(t, defaults())
	for _, value := range []string{"first", "second", "third"} {
		a.write(value)
	}
	disk := a.kill()
	spoil(t, disk, "second")
	a = c.start("a", disk)
	c.awaitInSync("a", "b", "c")
	c.mustHold("first", "second", "third")
	c.until("the fault to clear", func() bool { return len(a.Faults()) == 0 })
}

func TestLeaderLearnsOfItsDamageFromARefill(t *testing.T) {
	c, a, _, last := threeReplicas(t, defaults())
	for _, value := range []string{"first", "second", "third"} {
		a.write(value)
	}
	spoil(t, a.fs, "second")
	last.kill()
	c.start("c", crashfs.New(4))
	c.awaitInSync("a", "b", "c")
	c.mustHold("first", "second", "third")
}

func TestLeaderWhoseDiskFailsHandsOver(t *testing.T) {
	c, a, _, _ := threeReplicas(t, defaults())
	a.write("before")
	a.disk().Inject(func(crashfs.Call) error { return syscall.EIO })
	if _, err := a.tryWrite(batchOf("refused"), acksAll); err == nil {
		t.Fatal("a write to a failed disk succeeded")
	}
	c.until("another leader", func() bool { return c.current().State.Leader != "a" })
	c.awaitInSync("b", "c").write("after")
	if faults := a.Faults(); len(faults) != 1 || faults[0].Reason != FaultLogFailed {
		t.Fatalf("faults: %v", faults)
	}
}

func TestLeaderWhoseDiskFailsMakesWayForFollowersThatAreBehind(t *testing.T) {
	c, a, b, last := leaderAheadOfStoppedFollowers(t)
	a.disk().Inject(func(crashfs.Call) error { return syscall.EIO })
	if _, err := a.tryWrite(batchOf("refused"), 1); err == nil {
		t.Fatal("a write to a failed disk succeeded")
	}
	c.start("b", b.fs)
	c.start("c", last.fs)
	c.awaitInSync("b", "c").write("after")
	a.die()
	c.mustHold("committed", "after")
}

func TestReplicaOutOfFilesAtItsElectionRecovers(t *testing.T) {
	c, a, b, _ := threeReplicas(t, defaults())
	a.write("before")
	var refused atomic.Bool
	b.disk().Inject(func(call crashfs.Call) error {
		if strings.Contains(call.Path, "leader-epoch") && !refused.Swap(true) {
			return syscall.EMFILE
		}
		return nil
	})
	a.kill()
	if c.awaitInSync("b", "c").write("after"); !refused.Load() {
		t.Error("b saved no epoch")
	}
}

func TestRecordIsRebuiltFromTheLogs(t *testing.T) {
	for name, lose := range map[string]func(rec *Record, backup State){
		"deleted":           func(rec *Record, _ State) { rec.UID, rec.State = "second", State{} },
		"restored":          func(rec *Record, backup State) { rec.UID, rec.State = "second", backup },
		"restored in place": func(rec *Record, backup State) { rec.State = backup },
	} {
		t.Run(name, func(t *testing.T) {
			c, a, _, _ := threeReplicas(t, defaults())
			backup := c.current().State
			a.write("old")
			a.stop()
			c.awaitInSync("b", "c").write("new")
			epoch := c.current().State.LeaderEpoch
			c.edit(func(rec *Record) { lose(rec, backup) })
			c.until("a wait for a", func() bool { return c.current().State.Offline.Reason == isr.WaitingForReplicas })
			c.start("a", a.fs)
			if c.awaitInSync("a", "b", "c"); c.current().State.LeaderEpoch <= epoch {
				t.Fatalf("epoch %d is used again", c.current().State.LeaderEpoch)
			}
			c.mustHold("old", "new")
		})
	}
}

func TestReplicaMovesAndItsCopyGoesOnlyWhenRemoved(t *testing.T) {
	c := newCluster(t, defaults(), "a")
	a := c.start("a", crashfs.New(1))
	c.awaitInSync("a").write("moved")
	c.start("b", crashfs.New(2))
	c.edit(func(rec *Record) { rec.Replicas = []string{"b"} })
	c.awaitInSync("b")
	c.until("a to let go", func() bool { return a.replica() == nil })
	held, kept := a.dirs.Lookup(orders)
	if !kept {
		t.Fatal("the copy went with no removal")
	}
	c.edit(func(rec *Record) { rec.Removed = []Removal{{Daemon: "a", Directory: held.DirectoryID.String()}} })
	c.until("the copy to go", func() bool { return len(a.dirs.Held()) == 0 && a.replica() == nil })
	a.stop()
	if values := c.awaitSameLogs(); !slices.Equal(values, []string{"moved"}) {
		t.Fatal(values)
	}
}

type onWrite func()

func (call onWrite) Write(p []byte) (int, error) {
	call()
	return len(p), nil
}

func TestFaultIsLoggedOnceAndBeforeStartUpCanEnd(t *testing.T) {
	r, lines := &Replica{id: orders}, 0
	logger := slog.New(slog.NewTextHandler(onWrite(func() {
		if lines++; r.settled() {
			t.Error("the replica counted as settled before its fault was in the log")
		}
	}), nil))
	r.manager = &Manager{opts: Options{Logger: logger}, notices: newPool(1)}
	r.manager.notices.close()
	for range 2 {
		r.setFault(&Fault{orders, FaultCannotOpen, "why"})
	}
	if lines != 1 || !r.settled() {
		t.Errorf("%d lines were logged, and settled is %v", lines, r.settled())
	}
}

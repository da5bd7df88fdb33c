package partlog

import (
	"flag"
	"fmt"
	"slices"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cordwood-io/cordwood/storaged/internal/batch"
	"github.com/cordwood-io/cordwood/storaged/internal/segment"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs/crashfs"
)

// step is one call that a workload makes. Its result is the same on every run.
type step func(*rig) error

// appending writes n batches of an idempotent producer, whose sequence is the offset.
func appending(n int, epoch int32) step {
	return func(r *rig) error {
		appends := make([]Append, n)
		for i := range appends {
			offset := r.EndOffset() + int64(i)
			rec := record{time: startTime + offset, key: fmt.Sprint(offset % 4), value: padded(fmt.Sprint(offset, " of epoch ", epoch))}
			if offset%7 == 6 {
				rec.value = ""
			}
			appends[i].Records = build(batch.Builder{Producer: &batch.Producer{ID: 1, BaseSequence: int32(offset)}}, rec)
		}
		r.AppendAsLeader(appends, epoch)
		for _, a := range appends {
			if a.Err != nil {
				return a.Err
			}
		}
		return nil
	}
}

func acknowledging(r *rig) error {
	err := r.Sync(r.EndOffset())
	r.SetHighWatermark(r.SyncedOffset())
	return err
}

func configuring(change func(*Config)) step {
	return func(r *rig) error { r.configure(change); return nil }
}

func waiting(ms int64) step        { return func(r *rig) error { r.clock.Add(ms); return nil } }
func truncating(offset int64) step { return func(r *rig) error { return r.TruncateTo(offset) } }
func resetting(offset int64) step  { return func(r *rig) error { return r.Reset(offset) } }
func maintaining(r *rig) error     { return r.Maintain() }
func compacting(r *rig) error      { return r.Compact(r.Context(), 0) }
func opening(r *rig) error         { return r.boot(false) }

func deleting(offset int64) step {
	return func(r *rig) error { _, err := r.DeleteRecords(offset); return err }
}

func settling(r *rig) error {
	r.unsettled, r.unsettledAt = settleBytes, 0
	return r.Maintain()
}

func restarting(r *rig) error {
	return inOrder(r.Close, r.saveCheckpoint, func() error { return r.boot(true) })
}

func killing(r *rig) error {
	for _, s := range r.list() { // The process goes, and its descriptors with it.
		s.Retire()
	}
	return r.boot(false)
}

var workloads = map[string][]step{
	"append and roll": {
		opening, appending(1, 0), acknowledging, appending(3, 0), appending(4, 0), acknowledging, (*rig).saveCheckpoint,
		appending(2, 1), settling, appending(9, 1), killing, appending(2, 2), acknowledging, restarting, appending(3, 2),
	},
	"preallocate": {
		configuringFirst(func(c *Config) { c.Preallocate = true }), appending(3, 0), acknowledging, appending(9, 0), killing, appending(2, 0), restarting,
	},
	"retention": {
		opening, appending(22, 0), acknowledging, deleting(7), maintaining,
		configuring(func(c *Config) { c.RetentionBytes, c.FileDeleteDelayMs = 1000, 10 }), maintaining, appending(2, 1), acknowledging,
		configuring(func(c *Config) { c.RetentionMs = 5 }), waiting(1000), maintaining, waiting(1000), maintaining, appending(2, 1), acknowledging,
	},
	"compaction": {
		opening, configuring(func(c *Config) { compacted(c); c.DeleteRetentionMs, c.FileDeleteDelayMs = 10, 10 }),
		appending(14, 0), acknowledging, configuring(func(c *Config) { c.SegmentBytes = 2000 }), compacting, (*rig).saveCheckpoint,
		configuring(func(c *Config) { c.SegmentBytes = 1024 }), appending(9, 1), acknowledging, waiting(1000), compacting, maintaining, waiting(1000), compacting,
	},
	"truncation": {
		opening, appending(8, 0), appending(9, 1), acknowledging, settling, (*rig).saveCheckpoint, truncating(15), appending(3, 2),
		truncating(4), appending(8, 3), acknowledging, (*rig).saveCheckpoint, resetting(30), appending(7, 4), acknowledging,
		(*rig).saveCheckpoint, resetting(2), appending(2, 5), acknowledging,
	},
}

func configuringFirst(change func(*Config)) step {
	return func(r *rig) error {
		change(&r.options.Config)
		return opening(r)
	}
}

// state is a log between two steps of a run without faults.
type state struct {
	records []record
	synced  int64
}

func rehearse(t *testing.T, steps []step, lazy bool) []state {
	r, states := newRig(t, 1), []state{{}}
	r.lazy = lazy
	for _, step := range steps {
		must(t, step(r))
		states = append(states, state{r.records(), r.SyncedOffset()})
	}
	return append(states, states[len(states)-1])
}

// runUntilError returns the number of steps that succeeded.
func runUntilError(r *rig, steps []step) (int, error) {
	for i, step := range steps {
		if err := step(r); err != nil {
			return i, err
		}
	}
	return len(steps), nil
}

// checkSurvivor checks a log that was interrupted between two states.
func checkSurvivor(r *rig, before, after state, tornInsideSectors bool) {
	r.Helper()
	must(r, r.scrubAllWithoutRetention())
	got := r.records()
	for _, rec := range got {
		if !slices.Contains(before.records, rec) && !slices.Contains(after.records, rec) {
			r.Fatalf("%+v was never written, or had been removed", rec)
		}
	}
	whole := r.EndOffset()
	if damage := r.Damage(); len(damage) > 0 {
		// No disk tears a sector, so the log takes that for damage. It must lie in what was not synced.
		if whole = damage[0].FirstOffset; !tornInsideSectors || whole < before.synced {
			r.Fatalf("a crash was taken for damage: %v", damage)
		}
	}
	for _, rec := range before.records {
		if slices.Contains(after.records, rec) && rec.offset < max(before.synced, whole) && !slices.Contains(got, rec) {
			r.Fatalf("%+v is lost; %d was synced and the log has %+v", rec, before.synced, r.Stats())
		}
	}
	r.checkLookups(got)
	if n := len(got); n > 0 && got[n-1].offset == r.EndOffset()-1 {
		last := got[n-1].offset
		a, err := r.appendOne(r.idempotent(1, 0, int32(last)), 9)
		must(r, err)
		equal(r, "offset of the producer's last batch, sent again", a.BaseOffset, last)
	}
	// What recovery found is durable, and the log goes on from there.
	_, err := r.appendOne(r.idempotent(2, 0, 0), 9)
	must(r, err)
	must(r, r.Sync(r.EndOffset()))
	got = r.records()
	r.reopenOn(r.disk.PowerCycle(crashfs.LoseAll))
	if again := r.records(); !slices.Equal(again, got) {
		equal(r, "records after another power cut", again, got)
	}
	equal(r, "files left behind", r.files(segment.Cleaned, segment.Swap, segment.Deleted, vfs.TempSuffix), nil)
}

func (r *rig) scrubAllWithoutRetention() error {
	r.configure(func(c *Config) { c.Delete = false })
	return r.scrubAll()
}

// fork is the same log directory on another disk.
func (r *rig) fork(t testing.TB, disk *crashfs.FS) *rig {
	other := &rig{TB: t, disk: disk, options: r.options, saved: r.saved}
	other.clock.Store(r.clock.Load())
	return other
}

// explained adds to a failure's message where in a long loop it happened.
type explained struct {
	testing.TB
	where string
}

func (e explained) Fatal(args ...any) { e.Helper(); e.TB.Fatal(e.where + ": " + fmt.Sprint(args...)) }

func (e explained) Fatalf(format string, args ...any) {
	e.Helper()
	e.Fatal(fmt.Sprintf(format, args...))
}

var draws = flag.Int("draws", 2, "how many torn disks the crash test draws from each crash")

func TestACrashAtEachCallLosesNothingSyncedAndInventsNothing(t *testing.T) {
	for name, steps := range workloads {
		for _, lazy := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/late seal %v", name, lazy), func(t *testing.T) {
				states := rehearse(t, steps, lazy)
				for call := 1; ; call++ {
					r := newRig(t, uint64(call))
					r.lazy = lazy
					r.disk.CrashAt(call)
					done, _ := runUntilError(r, steps)
					crashed := r.disk.Crashed()
					disks := []*crashfs.FS{r.disk.Kill(), r.disk.PowerCycle(crashfs.LoseAll)}
					for range *draws {
						disks = append(disks, r.disk.PowerCycle(crashfs.LoseSome))
					}
					for i, disk := range disks {
						survivor := r.fork(explained{t, fmt.Sprintf("call %d, in step %d, disk %d", call, done, i)}, disk)
						must(survivor, survivor.boot(false))
						checkSurvivor(survivor, states[done], states[done+1], i >= 2)
					}
					if !crashed {
						t.Logf("%d calls", call-1)
						return
					}
				}
			})
		}
	}
}

func TestACrashAtEachCallOfARecoveryChangesNothing(t *testing.T) {
	for name, steps := range workloads {
		states := rehearse(t, steps, true)
		for first := 1; ; first += 23 {
			r := newRig(t, uint64(first))
			r.lazy = true
			r.disk.CrashAt(first)
			done, _ := runUntilError(r, steps)
			if !r.disk.Crashed() {
				break
			}
			for second, crashed := 1, true; crashed; second++ {
				disk := r.disk.Kill()
				if first%2 == 0 {
					disk = r.disk.PowerCycle(crashfs.LoseSome)
				}
				again := r.fork(explained{t, fmt.Sprintf("%s: calls %d and %d", name, first, second)}, disk)
				disk.CrashAt(second)
				err := again.boot(false)
				if crashed = disk.Crashed(); crashed != (err != nil) {
					again.Fatalf("crashed: %v, but Open returned %v", crashed, err)
				}
				again.reopenOn(disk.PowerCycle(crashfs.LoseSome))
				checkSurvivor(again, states[done], states[done+1], true)
			}
		}
	}
}

func TestAnErrorAtEachCallIsReportedAndLosesNothing(t *testing.T) {
	for name, steps := range workloads {
		for _, errno := range []syscall.Errno{syscall.EIO, syscall.ENOSPC} {
			t.Run(name+"/"+errno.Error(), func(t *testing.T) {
				states := rehearse(t, steps, true)
				for call := 1; ; call++ {
					r := newRig(t, uint64(call))
					r.TB, r.lazy = explained{t, fmt.Sprint("call ", call)}, true
					var failed *crashfs.Call
					calls := 0
					r.disk.Inject(func(c crashfs.Call) error {
						if calls++; calls != call || errno == syscall.ENOSPC && !c.Op.Mutates() {
							return nil
						}
						failed = &c
						return errno
					})
					done, err := runUntilError(r, steps)
					r.disk.Inject(nil)
					if calls < call {
						return
					}
					if failed == nil {
						continue
					}
					r.TB = explained{t, fmt.Sprintf("call %d (%+v), in step %d, %v", call, *failed, done, err)}
					if errno == syscall.EIO && err == nil {
						r.Fatal("the error was dropped")
					}
					if err != nil && failed.Op != crashfs.OpUsage {
						wantCode(r, err, kerr.KafkaStorageError)
					}
					for _, disk := range []*crashfs.FS{r.disk.Kill(), r.disk.PowerCycle(crashfs.LoseAll)} {
						survivor := r.fork(r.TB, disk)
						must(survivor, survivor.boot(false))
						checkSurvivor(survivor, states[done], states[done+1], false)
					}
				}
			})
		}
	}
}

package partlog

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cordwood-io/cordwood/storaged/internal/segment"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs/crashfs"
)

// lose removes every file that is named after one of the offsets.
func (r *rig) lose(bases ...int64) {
	for name := range r.files("") {
		if base, _, ok := segment.ParseName(name); ok && slices.Contains(bases, base) {
			r.edit(name, remove)
		}
	}
}

func (r *rig) lost() (lost []gap) {
	for _, d := range r.Damage() {
		lost = append(lost, gap{d.FirstOffset, d.NextOffset})
	}
	return lost
}

func (r *rig) stopOrKill(clean bool) {
	if clean {
		r.stop()
		return
	}
	must(r, errors.Join(r.Sync(never), r.CheckFiles(), r.saveCheckpoint()))
	r.disk = r.disk.Kill()
}

// losses befall a log of 23 records, whose segments start at 0, 5, 10, 15 and 20.
var losses = map[string]struct {
	start int64
	lose  func(*rig)
	want  gap
}{
	"the first .log":               {0, func(r *rig) { r.edit(logName(0), remove) }, gap{0, 5}},
	"the first two":                {0, func(r *rig) { r.lose(0, 5) }, gap{0, 10}},
	"all but the active one":       {0, func(r *rig) { r.lose(0, 5, 10, 15) }, gap{0, 20}},
	"the first after retention":    {5, func(r *rig) { r.lose(5) }, gap{5, 10}},
	"the one with the log's start": {7, func(r *rig) { r.lose(5) }, gap{7, 10}},
	"the first and the inventory":  {0, func(r *rig) { r.lose(0); r.edit(InventoryFile, remove) }, gap{0, 5}},
	"the first and the checkpoint": {5, func(r *rig) { r.lose(5); r.saved = Checkpoint{} }, gap{5, 10}},
	"two in the middle":            {0, func(r *rig) { r.lose(5, 10) }, gap{5, 15}},
	"the last sealed one":          {0, func(r *rig) { r.lose(15) }, gap{15, 20}},
}

func startingAt(t testing.TB, offset int64) *rig {
	r := start(t)
	r.fill(23)
	must(t, deleting(offset)(r))
	must(t, r.Maintain())
	return r
}

func TestLostSegmentsAreDamageAtOpen(t *testing.T) {
	for name, c := range losses {
		for _, clean := range []bool{true, false} {
			for _, end := range []string{"refilled", "accepted", "accepted while stopped"} {
				t.Run(fmt.Sprint(name, "/clean ", clean, "/", end), func(t *testing.T) {
					r := startingAt(t, c.start)
					r.stopOrKill(clean)
					c.lose(r)
					must(t, r.boot(clean))
					want := append(span(c.start, c.want.from), span(c.want.to, 23)...)
					for range 2 {
						equal(t, "lost", r.lost(), []gap{c.want})
						must(t, r.scrubAll())
						equal(t, "start and offsets", fmt.Sprint(r.StartOffset(), r.offsets()), fmt.Sprint(c.start, want))
						r.checkLookups(r.records())
						r.reopenOn(r.disk.PowerCycle(crashfs.LoseAll))
					}
					switch report := filepath.Base(r.Damage()[0].KeptIn); end {
					case "refilled":
						must(t, r.TruncateTo(c.want.from))
						r.fill(23 - int(c.want.from))
						want = span(c.start, 23)
					case "accepted":
						r.edit(report, remove)
						must(t, r.Maintain())
					default:
						r.stop()
						r.edit(report, remove)
						must(t, r.boot(true))
					}
					equal(t, "lost in the end", r.lost(), nil)
					r.restart()
					must(t, r.scrubAll())
					equal(t, "after a restart", fmt.Sprint(r.lost(), r.offsets()), fmt.Sprint([]gap{}, want))
				})
			}
		}
	}
}

func TestACrashAtEachCallOfReportingLostSegmentsKeepsTheReport(t *testing.T) {
	for name, c := range losses {
		for _, running := range []bool{false, true} {
			for call, crashed := 1, true; crashed; call++ {
				r := startingAt(explained{t, fmt.Sprint(name, ", running ", running, ", call ", call)}, c.start)
				if r.restart(); !running {
					r.stop()
				}
				c.lose(r)
				var err error
				if r.disk.CrashAt(call); running {
					err = r.CheckFiles()
				} else {
					err = r.boot(true)
				}
				if crashed = r.disk.Crashed(); !crashed {
					must(r, err)
				}
				for _, disk := range []*crashfs.FS{r.disk.Kill(), r.disk.PowerCycle(crashfs.LoseAll), r.disk.PowerCycle(crashfs.LoseSome)} {
					survivor := r.fork(r.TB, disk)
					must(r, survivor.boot(false))
					must(r, survivor.scrubAll())
					lost := gaps{}
					for _, g := range survivor.lost() {
						lost = lost.with(gap{max(g.from, c.start), g.to})
					}
					equal(r, "start and lost", fmt.Sprint(survivor.StartOffset(), lost), fmt.Sprint(c.start, []gap{c.want}))
				}
			}
		}
	}
}

func TestALostSegmentThatWasNeverListedStopsItsFirstReader(t *testing.T) {
	r := startingAt(t, 0)
	must(t, r.Sync(never))
	r.disk = r.disk.Kill()
	r.lose(10)
	must(t, r.boot(false))
	_, _, err := readBatches(r.underTest, 10, 1)
	wantCode(t, err, kerr.KafkaStorageError)
	must(t, r.Maintain())
	equal(t, "lost", r.lost(), []gap{{10, 15}})
}

func TestASegmentThatIsLostAgainAfterARefillIsReportedAgain(t *testing.T) {
	r := startingAt(t, 0)
	for range 2 {
		r.stop()
		r.lose(10)
		must(t, r.boot(true))
		equal(t, "lost", r.lost(), []gap{{10, 15}})
		must(t, r.TruncateTo(10))
		r.fill(13)
	}
}

func TestALostSegmentOfACompactedLogIsDamage(t *testing.T) {
	r := start(t, compacted)
	r.fill(23)
	must(t, r.Compact(t.Context(), 0))
	r.stop()
	r.lose(10)
	must(t, r.boot(true))
	equal(t, "lost", r.lost(), []gap{{10, 15}})
}

func TestSegmentsRemovedUnderAnOpenLogAreDamage(t *testing.T) {
	for name, notice := range map[string]func(*rig){
		"by a listing": func(r *rig) { must(r, r.CheckFiles()) },
		"by a reader": func(r *rig) {
			_, _, err := readBatches(r.underTest, 0, 1)
			wantCode(r, err, kerr.KafkaStorageError)
			must(r, r.Maintain())
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := startingAt(t, 0)
			r.restart()
			r.lose(0, 10)
			notice(r)
			for range 2 {
				equal(t, "lost", r.lost(), []gap{{0, 5}, {10, 15}})
				equal(t, "offsets", r.offsets(), append(span(5, 10), span(15, 23)...))
				r.restart()
			}
		})
	}
}

func TestTheRemovalOfTheActiveSegmentStopsWrites(t *testing.T) {
	r := startingAt(t, 0)
	must(t, r.Sync(never))
	r.lose(20)
	wantCode(t, r.CheckFiles(), kerr.KafkaStorageError)
	_, err := r.appendOne(r.idempotent(1, 0, 0), 0)
	wantCode(t, err, kerr.KafkaStorageError)
	must(t, r.saveCheckpoint())
	r.reopenOn(r.disk.Kill())
	equal(t, "lost", r.lost(), []gap{{20, 23}})
}

func TestTheLossOfEverySegmentIsDamage(t *testing.T) {
	r := startingAt(t, 7)
	r.stop()
	r.lose(5, 10, 15, 20, 23)
	must(t, r.boot(true))
	equal(t, "lost", r.lost(), []gap{{7, 23}})
}

func TestALostHeadExpiresWithTheSegmentAfterIt(t *testing.T) {
	r := startingAt(t, 0)
	r.stop()
	r.lose(0)
	r.clock.Add(1000)
	must(t, r.boot(true))
	for _, c := range []struct{ retention, start, reports int64 }{{2000, 0, 1}, {500, 23, 0}} {
		r.configure(func(config *Config) { config.RetentionMs = c.retention })
		must(t, errors.Join(r.Maintain(), r.Maintain()))
		equal(t, "start and reports", fmt.Sprint(r.StartOffset(), len(r.Damage())), fmt.Sprint(c.start, c.reports))
	}
}

func TestRetentionWithNoRoomToSaveTheStartFreesSpaceAndIsNoLoss(t *testing.T) {
	for _, checkpointFits := range []bool{true, false} {
		for call, crashed := 1, true; crashed; call++ {
			r := startingAt(explained{t, fmt.Sprint("checkpoint fits ", checkpointFits, ", call ", call)}, 0)
			r.configure(func(c *Config) { c.RetentionBytes = 8 * batchBytes })
			r.disk.Inject(func(c crashfs.Call) error {
				if c.Op == crashfs.OpWrite || c.Op == crashfs.OpUsage && !checkpointFits {
					return syscall.ENOSPC
				}
				return nil
			})
			r.disk.CrashAt(call)
			err := r.Maintain()
			if crashed = r.disk.Crashed(); !crashed {
				r.disk.CrashAt(1 << 30)
				must(r, err)
				equal(r, "logs", len(r.files(segment.LogSuffix)), 2)
				r.disk.Inject(nil)
				must(r, r.Maintain())
				equal(r, "epochs once there is room", r.files("")[EpochsFile], "0\n1\n0 15\n")
			}
			for _, disk := range []*crashfs.FS{r.disk.Kill(), r.disk.PowerCycle(crashfs.LoseAll), r.disk.PowerCycle(crashfs.LoseSome)} {
				survivor := r.fork(r.TB, disk)
				must(r, survivor.boot(false))
				equal(r, "lost", survivor.lost(), nil)
				survivor.checkLookups(survivor.records())
			}
		}
	}
}

func TestWhatKafkaDeletedOrCompactedIsNoLoss(t *testing.T) {
	for name, c := range map[string]struct {
		epochs     string
		checkpoint int64
	}{
		"retention, with no checkpoint entry": {"0\n1\n0 5\n", 0},
		"a checkpoint that lags":              {"0\n1\n0 5\n", 2},
		"epochs that lag":                     {"0\n1\n0 0\n", 7},
		"no epochs":                           {"0\n0\n", 2},
	} {
		t.Run(name, func(t *testing.T) {
			r := startingAt(t, 0)
			r.stop()
			// Kafka removes every *.deleted file on loading a log.
			if !strings.HasSuffix(InventoryFile, ".deleted") {
				t.Fatal("the inventory would outlast Kafka's changes")
			}
			r.edit(InventoryFile, remove)
			r.lose(0, 10)
			r.edit(EpochsFile, func([]byte) []byte { return []byte(c.epochs) })
			r.saved.LogStart = c.checkpoint
			must(t, r.boot(true))
			for range 2 {
				must(t, r.scrubAll())
				equal(t, "lost", r.lost(), nil)
				r.restart()
			}
		})
	}
}

func TestALostSegmentAmongThoseThatKafkaWroteIsDamage(t *testing.T) {
	r := startingAt(t, 0)
	r.stop()
	r.edit(InventoryFile, remove)
	must(t, r.boot(true))
	r.stop()
	r.lose(10)
	must(t, r.boot(true))
	equal(t, "lost", r.lost(), []gap{{10, 15}})
}

func TestAGarbledInventoryIsMadeAnew(t *testing.T) {
	for how, garble := range garbles {
		r := startingAt(explained{t, how}, 0)
		r.stop()
		r.edit(InventoryFile, garble)
		must(r, r.boot(true))
		r.fill(10)
		r.stop()
		r.lose(25)
		must(r, r.boot(true))
		equal(r, "lost", r.lost(), []gap{{25, 30}})
	}
}

func TestAGapTooWideForOneSegmentIsNoLoss(t *testing.T) {
	r := startingAt(t, 0)
	far := r.idempotent(1, 0, 0)
	far.SetBaseOffset(1 << 40)
	far.SetLeaderEpoch(0)
	_, err := r.AppendAsFollower(far)
	must(t, err)
	r.restart()
	must(t, r.scrubAll())
	equal(t, "lost", r.lost(), nil)
}

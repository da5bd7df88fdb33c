package partlog

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cordwood-io/cordwood/storaged/internal/batch"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs/crashfs"
)

func TestWritersShareAnFsyncThatBlocksNobodyElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, largeSegments)
		var fsyncs atomic.Int32
		proceed := make(chan struct{})
		r.disk.Inject(func(c crashfs.Call) error {
			if c.Op == crashfs.OpSync {
				fsyncs.Add(1)
				<-proceed
			}
			return nil
		})
		var acknowledged atomic.Int32
		for i := range int64(20) {
			r.fill(1)
			go func() {
				if r.Sync(i+1) == nil {
					acknowledged.Add(1)
				}
			}()
			synctest.Wait()
		}
		equal(t, "read during the fsync", r.offsets(), span(0, 20))
		for _, want := range []int32{0, 1} {
			equal(t, "acknowledged", acknowledged.Load(), want)
			proceed <- struct{}{}
			synctest.Wait()
		}
		equal(t, "fsyncs and acknowledged", []int32{fsyncs.Load(), acknowledged.Load()}, []int32{2, 20})
	})
}

func TestFlushMsSyncsAnIdleLogOnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, largeSegments)
		r.fill(1)
		r.configure(func(c *Config) { c.FlushMs = 1 })
		must(t, r.Maintain())
		r.configure(func(c *Config) { c.FlushMs = 50 })
		for synced := range int64(2) {
			r.fill(1)
			time.Sleep(49 * time.Millisecond) // on the test's own clock
			equal(t, "synced early", r.SyncedOffset(), synced+1)
			time.Sleep(time.Millisecond)
			synctest.Wait()
			equal(t, "synced", r.SyncedOffset(), synced+2)
		}
	})
}

func TestAFailedFsyncStopsWritesAndNotReads(t *testing.T) {
	for _, errno := range []error{syscall.EIO, syscall.ENOSPC} {
		r := newRig(t, 1)
		changes := 0
		r.options.OnChange = func() { changes++ }
		must(t, r.boot(false))
		r.fill(3)
		r.disk.FailAt(1, errno)
		err := r.Sync(3)
		wantCode(t, err, kerr.KafkaStorageError)
		if vfs.IsFull(err) || r.Err() == nil || changes != 1 || r.SyncedOffset() != 0 {
			t.Fatalf("after %v: Err is %v, %d changes, %+v", err, r.Err(), changes, r.Stats())
		}
		_, appendErr := r.appendOne(r.idempotent(1, 0, 0), 0)
		equal(t, "offsets", r.offsets(), span(0, 3))
		for _, err := range []error{appendErr, r.Sync(3), r.TruncateTo(1), r.Maintain(), r.Close()} {
			wantCode(t, err, kerr.KafkaStorageError)
		}
		// The next process finds the records whole, and must really make them durable.
		r.reopenOn(r.disk.Kill())
		r.reopenOn(r.disk.PowerCycle(crashfs.LoseAll))
		equal(t, "offsets", r.offsets(), span(0, 3))
	}
}

func TestAFullDiskRefusesWritesUntilRetentionMakesRoom(t *testing.T) {
	for _, segmentBytes := range []int64{1024, 1 << 30} {
		for _, restart := range []string{"none", "clean", "kill", "power cut"} {
			t.Run(fmt.Sprint(segmentBytes, "/", restart), func(t *testing.T) {
				r := start(t, func(c *Config) { c.SegmentBytes = segmentBytes })
				r.fill(18)
				must(t, r.Sync(18))
				r.disk.SetCapacity(r.disk.Used())
				switch restart {
				case "clean":
					r.restart()
				case "kill":
					r.reopenOn(r.disk.Kill())
				case "power cut":
					r.reopenOn(r.disk.PowerCycle(crashfs.LoseAll))
				}
				r.disk.SetCapacity(r.disk.Used())
				_, err := r.appendOne(r.idempotent(1, 0, 0), 0)
				if wantCode(t, err, kerr.KafkaStorageError); !vfs.IsFull(err) || !r.Full() || r.Err() != nil {
					t.Fatalf("%v; Full is %v and Err %v", err, r.Full(), r.Err())
				}
				r.checkLookups(r.records())
				equal(t, "offsets", r.offsets(), span(0, 18))

				r.SetHighWatermark(18)
				r.configure(func(c *Config) { c.RetentionBytes = 0 })
				must(t, r.Maintain())
				must(t, r.Maintain())
				equal(t, "full", r.Full(), false)
				_, err = r.appendOne(r.idempotent(1, 0, 1), 0)
				wantCode(t, err, kerr.OutOfOrderSequenceNumber)
				r.fill(2)
				r.restart()
				equal(t, "offsets", r.offsets(), span(18, 20))
			})
		}
	}
}

func TestRecoveryReadsOnlyWhatFollowsTheLastSnapshot(t *testing.T) {
	const tailBytes = 100 << 10
	for _, megabytes := range []int{2, 16} {
		r := start(t, largeSegments, func(c *Config) { c.SegmentBytes = 6 << 20 })
		value := strings.Repeat("v", 10<<10)
		for range megabytes * 100 {
			r.put("k", value)
		}
		r.clock.Add(settleInterval)
		must(t, r.Maintain())
		must(t, r.saveCheckpoint())
		for range 10 {
			r.put("k", value)
		}
		end := r.EndOffset()
		r.disk = r.disk.Kill()
		_, read := r.count("", func() { must(t, r.boot(false)) })
		if t.Logf("%d MiB: read %d bytes", megabytes, read); read < tailBytes || read > tailBytes+100<<10 || r.EndOffset() != end {
			t.Errorf("recovery read %d bytes and ended at %d, not %d", read, r.EndOffset(), end)
		}
		r.stop()
		calls, read := r.count("", func() { must(t, r.boot(true)); must(t, r.Close()) })
		if read > 50<<10 || calls[crashfs.OpWrite]+calls[crashfs.OpSync]+calls[crashfs.OpSyncDir] > 0 {
			t.Errorf("a clean start and stop read %d bytes, with the calls %v", read, calls)
		}
	}
}

func TestALookupCostsTheSameCallsInAnyNumberOfSegments(t *testing.T) {
	var first map[crashfs.Op]int
	for _, segments := range []int{2, 200} {
		r := start(t)
		r.fill(5 * segments)
		r.restart()
		calls, _ := r.count("", func() { _, _, err := readBatches(r.underTest, 3, 1); must(t, err) })
		if first == nil {
			first = calls
		}
		equal(t, "calls", calls, first)
	}
}

// onDisk opens a log in a real directory, behind the daemon's cache of descriptors.
func onDisk(t testing.TB, dir string, config Config) *Log {
	l, err := Open(Options{FS: vfs.NewCache(vfs.OS{}, 256), Dir: dir, TopicID: testTopicID, Config: config})
	must(t, err)
	t.Cleanup(func() { must(t, l.Close()) })
	return l
}

func TestAppendSyncAndReadAllocateNothing(t *testing.T) {
	l := onDisk(t, t.TempDir(), DefaultConfig())
	var batches []batch.Batch
	for sequence := range int32(21) {
		batches = append(batches, build(batch.Builder{Producer: &batch.Producer{ID: 1, BaseSequence: sequence}}, record{value: padded("")}))
	}
	buffer := make([]byte, 1024)
	allocations := testing.AllocsPerRun(len(batches)-1, func() {
		a, err := l.appendOne(batches[l.EndOffset()], 0)
		must(t, err)
		must(t, l.Sync(a.LastOffset+1))
		slice, err := l.Read(a.BaseOffset, len(buffer), never, true)
		must(t, err)
		must(t, slice.ReadInto(buffer))
		slice.Release()
	})
	equal(t, "allocations", allocations, 0)
}

func TestReadersWritersAndUpkeepRunTogether(t *testing.T) {
	config := smallConfig()
	config.Compact, config.RetentionBytes, config.MinCleanableDirtyRatio = true, 8000, 0
	disk := crashfs.New(1)
	l, err := Open(Options{FS: vfs.NewCache(disk, 8), Dir: testDir, TopicID: testTopicID, Config: config})
	must(t, err)
	var writers, others sync.WaitGroup
	var done atomic.Bool
	repeat := func(work func() error) {
		others.Go(func() {
			for !done.Load() {
				if err := work(); err != nil && !errors.Is(err, kerr.OffsetOutOfRange) {
					t.Error(err)
					return
				}
				runtime.Gosched()
			}
		})
	}
	repeat(l.Maintain)
	repeat(func() error { return l.Compact(t.Context(), 0) })
	repeat(func() error { _, err := l.Scrub(100); return err })
	repeat(func() error { _, _, err := l.MaxTimestamp(); return err })
	repeat(func() error { l.NeedsCompaction(); _, err := l.Segments(); return err })
	repeat(func() error {
		batches, err := allBatches(l)
		if !slices.IsSortedFunc(batches, func(a, b batch.Batch) int { return cmp.Compare(a.BaseOffset(), b.BaseOffset()) }) {
			return errors.New("batches out of order")
		}
		return err
	})
	for writer := range int64(3) {
		writers.Go(func() {
			for sequence := range int32(300) {
				b := build(batch.Builder{Producer: &batch.Producer{ID: writer, BaseSequence: sequence}}, record{time: 1, key: fmt.Sprint(sequence % 20), value: padded("")})
				a, err := l.appendOne(b, 0)
				if err == nil && writer == 0 {
					err = l.Sync(a.LastOffset + 1)
				}
				if err != nil {
					t.Error(err)
					return
				}
				l.SetHighWatermark(l.EndOffset())
				runtime.Gosched()
			}
		})
	}
	writers.Wait()
	done.Store(true)
	others.Wait()
	must(t, l.Close())
	equal(t, "end, damage and open files", []int{int(l.EndOffset()), len(l.Damage()), disk.OpenFiles()}, []int{900, 0, 0})
}

func TestAShortBurstIsSettledOnlyAfterTheInterval(t *testing.T) {
	r := start(t, largeSegments)
	r.clock.Add(10 * settleInterval)
	for range 3 {
		r.put("k", strings.Repeat("x", settleBytes/2))
	}
	r.clock.Add(settleInterval - 100)
	must(t, r.Maintain())
	equal(t, "synced before the interval", r.SyncedOffset(), 0)
	r.clock.Add(100)
	must(t, r.Maintain())
	equal(t, "synced after it", r.SyncedOffset(), 3)
}

func TestWritebackStartsOnWholePagesOnceEnoughIsAppended(t *testing.T) {
	for _, c := range []struct {
		every int64
		want  []int64
	}{{0, []int64{0, 0, 0, 0}}, {8192, []int64{0, 8192, 8192, 16384}}} {
		r := newRig(t, 1, largeSegments)
		r.options.WritebackBytes = c.every
		must(t, r.boot(false))
		var got []int64
		for range c.want {
			r.put("k", strings.Repeat("x", 4500))
			got = append(got, r.writtenBack)
		}
		equal(t, "positions written back", got, c.want)
	}
}

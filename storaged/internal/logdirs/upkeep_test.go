package logdirs

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cordwood-io/cordwood/storaged/internal/partlog"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs/crashfs"
)

func failUnder(fsys *crashfs.FS, prefix string, err error) {
	fsys.Inject(func(c crashfs.Call) error {
		if strings.HasPrefix(c.Path, prefix) {
			return err
		}
		return nil
	})
}

func TestAFailedDirectoryTakesOnlyItsOwnPartitionsOffline(t *testing.T) {
	for name, fail := range map[string]func(*crashfs.FS, *partlog.Log){
		"I/O errors": func(fsys *crashfs.FS, _ *partlog.Log) { failUnder(fsys, "/a", syscall.EIO) },
		"deleted":    func(fsys *crashfs.FS, _ *partlog.Log) { must(t, fsys.RemoveAll("/a")) },
		"read-only": func(fsys *crashfs.FS, log *partlog.Log) {
			fsys.Inject(func(c crashfs.Call) error {
				if c.Op.Mutates() && strings.HasPrefix(c.Path, "/a") {
					return syscall.EROFS
				}
				return nil
			})
			if produce(log, 1) == nil {
				t.Error("a write to a read-only disk succeeded")
			}
		},
	} {
		fsys := crashfs.New(1)
		var changes atomic.Int32
		s, err := open(Options{FS: fsys, Paths: []string{"/a", "/b"}, OnChange: func() { changes.Add(1) }})
		must(t, err)
		lost, kept := openLog(t, s, 0), openLog(t, s, 1)
		must(t, produce(lost, 1))
		upkeep(t, s)
		changes.Store(0)
		fail(fsys, lost)
		upkeep(t, s)

		if held, _ := s.Lookup(part(0)); held.Err == nil || changes.Load() == 0 || !slices.Equal(states(s), []State{Failed, Online}) {
			t.Fatalf("%s: %v after %d changes; the partition has %v", name, states(s), changes.Load(), held.Err)
		}
		if _, err := s.OpenLog(part(0), topicID, smallSegments()); !errors.Is(err, kerr.KafkaStorageError) || produce(lost, 1) == nil {
			t.Errorf("%s: the partition is not offline: %v", name, err)
		}
		must(t, produce(kept, 1))
		must(t, produce(openLog(t, s, 2), 1))
		must(t, s.Close())
		if !exists(t, fsys, "/b/"+CleanShutdownFile) || exists(t, fsys, "/b/orders-0") {
			t.Errorf("%s: the good directory is not clean, or has a twin", name)
		}
	}
}

func TestNothingIsCreatedWhileADirectoryCannotBeListed(t *testing.T) {
	fsys := crashfs.New(1)
	filled(t, fsys, 2, "/a", "/b")
	failUnder(fsys, "/a", syscall.EIO)
	s := start(t, fsys, "/a", "/b")
	if _, err := s.OpenLog(part(0), topicID, smallSegments()); !errors.Is(err, syscall.EIO) || exists(t, fsys, "/b/orders-0") {
		t.Errorf("OpenLog of what the failed directory holds: %v", err)
	}
	if s.Remove(part(0)) == nil {
		t.Error("Remove claims to have removed it")
	}
	must(t, produce(openLog(t, s, 1), 1))
}

func TestALackOfDescriptorsDoesNotFailADirectory(t *testing.T) {
	fsys := crashfs.New(1)
	s := start(t, fsys, "/a")
	failUnder(fsys, "/a", syscall.EMFILE)
	upkeep(t, s)
	if states(s)[0] != Online {
		t.Errorf("the directory is %s", states(s)[0])
	}
}

func TestAFullDiskServesRestartsAndRecovers(t *testing.T) {
	for name, free := range map[string]func(*partlog.Log) error{
		"DeleteRecords": func(log *partlog.Log) error { _, err := log.DeleteRecords(log.EndOffset() - 1); return err },
		"retention": func(log *partlog.Log) error {
			config := smallSegments()
			config.RetentionBytes = 0
			log.SetConfig(config)
			return nil
		},
	} {
		for _, restart := range []string{"none", "clean", "power cut"} {
			t.Run(name+"/"+restart, func(t *testing.T) {
				fsys := crashfs.New(1)
				fsys.SetCapacity(256 << 10)
				s := start(t, fsys, "/a")
				log := openLog(t, s, 0)
				upkeep(t, s)
				if err := produce(log, 1000); !errors.Is(err, kerr.KafkaStorageError) || !vfs.IsFull(err) {
					t.Fatalf("filling the disk: %v", err)
				}
				end := log.HighWatermark()
				fsys.SetCapacity(fsys.Used())
				switch restart {
				case "clean":
					must(t, s.Close())
				case "power cut":
					fsys = fsys.PowerCycle(crashfs.LoseAll)
				}
				if restart != "none" {
					fsys.SetCapacity(fsys.Used())
					s = start(t, fsys, "/a")
					log = openLog(t, s, 0)
					log.SetHighWatermark(log.EndOffset())
				}
				upkeep(t, s)
				slice, err := log.Read(end-1, 1<<20, end, true)
				if err != nil || slice.Len() == 0 || states(s)[0] != Full {
					t.Fatalf("reading a directory that is %s: %v", states(s)[0], err)
				}
				slice.Release()

				must(t, free(log))
				upkeep(t, s)
				upkeep(t, s)
				if states(s)[0] != Online {
					t.Errorf("with room again: %+v", s.Dirs()[0])
				}
				must(t, produce(log, 10))
			})
		}
	}
}

func TestSmallFilesCanBeWrittenOnAFullDisk(t *testing.T) {
	fsys := crashfs.New(1)
	s := start(t, fsys, "/a")
	upkeep(t, s)
	for i := range 10 {
		fsys.SetCapacity(fsys.Used())
		must(t, s.ReplaceFile("/a", "topics", fmt.Append(nil, i)))
	}
	if got := tree(t, fsys, "/a")["/a/topics"]; got != "9" {
		t.Errorf("the file holds %q", got)
	}
}

func TestIdleLogsAreRetainedFlushedAndCompactedWithinSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, err := Open(Options{FS: crashfs.New(1), Paths: []string{"/a"}})
		must(t, err)
		defer func() { must(t, s.Close()) }()
		expiring, compacting, flushing := openLog(t, s, 0), openLog(t, s, 1), openLog(t, s, 2)
		must(t, produce(expiring, 10))
		must(t, produce(compacting, 10))
		time.Sleep(time.Minute) // on the test's own clock

		configure := func(log *partlog.Log, change func(*partlog.Config)) {
			config := smallSegments()
			change(&config)
			log.SetConfig(config)
		}
		configure(expiring, func(c *partlog.Config) { c.RetentionMs = 1000 })
		configure(compacting, func(c *partlog.Config) { c.Compact, c.Delete = true, false })
		configure(flushing, func(c *partlog.Config) { c.FlushMs = 500 })
		err = appendRecord(flushing)
		must(t, err)
		time.Sleep(2 * time.Second)
		synctest.Wait()
		if expiring.StartOffset() != 10 || compacting.Stats().SizeBytes > 3000 || flushing.SyncedOffset() != 1 {
			t.Errorf("expiring %+v\ncompacting %+v\nflushing %+v", expiring.Stats(), compacting.Stats(), flushing.Stats())
		}
	})
}

func TestAnIdleDirectoryCostsTwoCallsASecond(t *testing.T) {
	fsys := crashfs.New(1)
	filled(t, fsys, 50, "/a")
	s := start(t, fsys, "/a")
	for n := range int32(50) {
		openLog(t, s, n)
	}
	upkeep(t, s)
	upkeep(t, s)
	var calls []crashfs.Op
	fsys.Inject(func(c crashfs.Call) error { calls = append(calls, c.Op); return nil })
	upkeep(t, s)
	if !slices.Equal(calls, []crashfs.Op{crashfs.OpStat, crashfs.OpUsage}) {
		t.Errorf("an idle round made the calls %v", calls)
	}
}

// BenchmarkIdleSecond is the background work of one second, with 10,000 idle partitions.
func BenchmarkIdleSecond(b *testing.B) {
	s := start(b, crashfs.New(1), "/a")
	for n := range int32(10_000) {
		must(b, produce(openLog(b, s, n), 1))
	}
	upkeep(b, s)
	b.ReportAllocs()
	for b.Loop() {
		upkeep(b, s)
	}
}

func TestASegmentRemovedUnderAnIdleLogIsReportedWithinAMinute(t *testing.T) {
	fsys := crashfs.New(1)
	s := start(t, fsys, "/a")
	log := openLog(t, s, 0)
	must(t, produce(log, 10))
	upkeep(t, s)
	must(t, fsys.Remove("/a/orders-0/00000000000000000000.log"))
	s.dirs[0].maintain(t.Context(), time.Now().Add(listingInterval))
	if damage := log.Damage(); len(damage) != 1 || damage[0].FirstOffset != 0 {
		t.Errorf("reported %v", damage)
	}
	must(t, s.Close())
}

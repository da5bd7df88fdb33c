package logdirs

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cordwood-io/cordwood/internal/kafkaid"
	"github.com/cordwood-io/cordwood/storaged/internal/partlog"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs/crashfs"
)

func TestIdentitySurvivesAPowerCutAndTheNodeIDMayChange(t *testing.T) {
	fsys := crashfs.New(1)
	first := start(t, fsys, "/new/a", "/new/b")
	if dirs := first.Dirs(); dirs[0].ID == dirs[1].ID {
		t.Fatalf("both directories have id %s", dirs[0].ID)
	}
	fsys = fsys.PowerCycle(crashfs.LoseAll)
	for _, nodeID := range []int32{7, -1} {
		s, err := open(Options{FS: fsys, Paths: []string{"/new/a", "/new/b"}, NodeID: nodeID})
		must(t, err)
		want := fmt.Sprintf("cluster.id=%s\ndirectory.id=%s\nnode.id=7\nversion=1\n", first.ClusterID(), first.Dirs()[1].ID)
		if got := tree(t, fsys, "/new")["/new/b/meta.properties"]; got != want || s.NodeID() != 7 {
			t.Errorf("node %d: meta.properties is\n%s", s.NodeID(), got)
		}
		must(t, s.Close())
	}
}

func TestAZooKeeperBrokersIdentityIsKeptBesideAFailedDirectory(t *testing.T) {
	fsys := crashfs.New(1)
	write(t, fsys, "/b/"+MetaFile, "#\nversion=0\nbroker.id=1001\ncluster.id=old\n")
	failUnder(fsys, "/a", syscall.EIO)
	s, err := open(Options{FS: fsys, Paths: []string{"/a", "/b"}, NodeID: -1})
	must(t, err)
	want := fmt.Sprintf("cluster.id=old\ndirectory.id=%s\nbroker.id=1001\nversion=0\n", s.Dirs()[1].ID)
	if got := tree(t, fsys, "/b")["/b/"+MetaFile]; got != want || s.NodeID() != 1001 {
		t.Errorf("node %d: meta.properties is\n%s", s.NodeID(), got)
	}
}

func TestOneDaemonLocksADirectory(t *testing.T) {
	held, free := t.TempDir(), t.TempDir()
	first, err := Open(Options{Paths: []string{held}})
	must(t, err)
	if _, err := Open(Options{Paths: []string{free, held}}); !errors.Is(err, vfs.ErrLocked) || !strings.Contains(err.Error(), held) {
		t.Fatalf("second Open: %v", err)
	}
	must(t, first.Close())
	second, err := Open(Options{Paths: []string{free, held}})
	must(t, err)
	must(t, second.Close())
	if _, err := second.OpenLog(part(0), topicID, smallSegments()); !errors.Is(err, ErrClosed) {
		t.Errorf("OpenLog after Close: %v", err)
	}
}

func TestBadPathsAndNamesAreRefused(t *testing.T) {
	for _, paths := range [][]string{nil, {"/a", ""}, {"/a", "/b/../a/"}} {
		if _, err := open(Options{FS: crashfs.New(1), Paths: paths}); err == nil {
			t.Errorf("log.dirs %q was accepted", paths)
		}
	}
	s := start(t, crashfs.New(1), "/a")
	for _, id := range []partlog.ID{{Topic: "../x"}, {Topic: ""}, {Topic: metadataTopic}, {Topic: "t", Partition: -1}} {
		if _, err := s.OpenLog(id, topicID, smallSegments()); !errors.Is(err, kerr.InvalidTopicException) {
			t.Errorf("%q: %v", id, err)
		}
	}
}

func TestPartitionsSpreadEvenlyWhenOpenedTogether(t *testing.T) {
	s := start(t, crashfs.New(1), "/a", "/b", "/c")
	var logs [60]*partlog.Log
	var opening sync.WaitGroup
	for i := range logs {
		opening.Go(func() {
			var err error
			if logs[i], err = s.OpenLog(part(int32(i/2)), topicID, smallSegments()); err != nil {
				t.Error(err)
			}
		})
	}
	opening.Wait()
	perDir := map[string]int{}
	for i, held := range s.Held() {
		if perDir[held.Path]++; logs[2*i] != logs[2*i+1] {
			t.Errorf("%s was opened twice", held.ID)
		}
	}
	if diff := cmp.Diff(map[string]int{"/a": 10, "/b": 10, "/c": 10}, perDir); diff != "" {
		t.Error(diff)
	}
}

func TestWhatIsNotOursIsLeftAlone(t *testing.T) {
	fsys := crashfs.New(1)
	for _, path := range []string{
		"lost+found/#12", "notes.txt", "bootstrap.checkpoint", "backup-2024/photo.jpg", "file-1",
		"__cluster_metadata-0/00000000000000000000.log", "orders-01/00000000000000000000.log",
		"orders-0.0123456789abcdef0123456789abcdef-delete/00000000000000000000.log",
		"orders-0.0123456789abcdef0123456789abcdef-stray/00000000000000000000.log",
	} {
		write(t, fsys, "/a/"+path, path)
	}
	before := tree(t, fsys, "/a")
	s := start(t, fsys, "/a")
	if held := s.Held(); len(held) > 0 {
		t.Errorf("Held = %v", held)
	}
	must(t, produce(openLog(t, s, 0), 1))
	upkeep(t, s)
	must(t, s.Remove(part(0)))
	must(t, s.Close())
	after := tree(t, fsys, "/a")
	for path, content := range before {
		if after[path] != content {
			t.Errorf("%s was changed", path)
		}
	}
}

func TestAnotherClustersDirectoryIsNeitherServedNorChanged(t *testing.T) {
	fsys := crashfs.New(1)
	filled(t, fsys, 1, "/a")
	filled(t, fsys, 1, "/b")
	before := tree(t, fsys, "/")
	if _, err := open(Options{FS: fsys, Paths: []string{"/a", "/b"}}); err == nil || !strings.Contains(err.Error(), "serve them separately") {
		t.Errorf("two clusters: %v", err)
	}
	s, err := open(Options{FS: fsys, Paths: []string{"/a"}, ClusterID: "other"})
	must(t, err)
	if _, err := s.OpenLog(part(0), topicID, smallSegments()); err == nil || states(s)[0] != Foreign {
		t.Errorf("OpenLog in a directory that is %s: %v", states(s)[0], err)
	}
	upkeep(t, s)
	must(t, s.Close())
	if !cmp.Equal(before, tree(t, fsys, "/")) {
		t.Error("files were changed")
	}
}

func TestTopicIDsAreAdoptedOrRefused(t *testing.T) {
	fsys := crashfs.New(1)
	filled(t, fsys, 2, "/a")
	must(t, fsys.Remove("/a/orders-1/partition.metadata"))
	before, other := tree(t, fsys, "/a/orders-0"), kafkaid.New()
	s := start(t, fsys, "/a")
	if _, err := s.OpenLog(part(0), other, smallSegments()); !errors.Is(err, partlog.ErrTopicIDMismatch) {
		t.Errorf("another topic's copy: %v", err)
	}
	log, err := s.OpenLog(part(1), other, smallSegments())
	must(t, err)
	if held := s.Held(); held[0].TopicID != topicID || held[1].TopicID != other || log.EndOffset() != 10 {
		t.Errorf("Held = %v, end offset %d", held, log.EndOffset())
	}
	must(t, s.Close())
	if !cmp.Equal(before, tree(t, fsys, "/a/orders-0")) || !exists(t, fsys, "/a/"+CleanShutdownFile) {
		t.Error("the refused copy was changed, or now counts as unclean")
	}
}

func TestAPartitionInTwoDirectoriesIsRefusedAndKept(t *testing.T) {
	fsys := crashfs.New(1)
	filled(t, fsys, 2, "/a", "/b")
	for path, content := range tree(t, fsys, "/a/orders-0") {
		write(t, fsys, strings.Replace(path, "/a/", "/b/", 1), content)
	}
	s := start(t, fsys, "/a", "/b")
	if _, err := s.OpenLog(part(0), topicID, smallSegments()); err == nil || !strings.Contains(err.Error(), "both /a and /b") {
		t.Errorf("OpenLog: %v", err)
	}
	if s.Remove(part(0)) == nil || openLog(t, s, 1).EndOffset() != 10 {
		t.Error("a copy was removed, or the other partition was disturbed")
	}
}

func TestAnUnopenedLogKeepsItsCheckpointsAndItsNeedForRecovery(t *testing.T) {
	fsys := crashfs.New(1)
	s := start(t, fsys, "/a")
	log := openLog(t, s, 0)
	must(t, produce(log, 10))
	_, err := log.DeleteRecords(1)
	must(t, err)
	upkeep(t, s)
	fsys = fsys.PowerCycle(crashfs.LoseAll)
	before := tree(t, fsys, "/a/orders-0")

	s = start(t, fsys, "/a")
	must(t, produce(openLog(t, s, 1), 3))
	upkeep(t, s)
	must(t, s.Close())
	if exists(t, fsys, "/a/"+CleanShutdownFile) || !cmp.Equal(before, tree(t, fsys, "/a/orders-0")) {
		t.Error("the unopened log was marked clean, or changed")
	}
	if got := tree(t, fsys, "/a")["/a/"+RecoveryPointFile]; got != "0\n2\norders 0 10\norders 1 3\n" {
		t.Errorf("the recovery points are %q", got)
	}

	s = start(t, fsys, "/a")
	if log := openLog(t, s, 0); log.StartOffset() != 1 || log.HighWatermark() != 10 {
		t.Errorf("after reopening: %+v", log.Stats())
	}
	openLog(t, s, 1)
	must(t, s.Close())
	if fsys = fsys.PowerCycle(crashfs.LoseAll); !exists(t, fsys, "/a/"+CleanShutdownFile) {
		t.Error("no marker after every log was recovered and closed")
	}
	start(t, fsys, "/a")
	if exists(t, fsys.PowerCycle(crashfs.LoseAll), "/a/"+CleanShutdownFile) {
		t.Error("a power cut brought the marker back")
	}
}

func TestGarbledSmallFilesAreRebuilt(t *testing.T) {
	for name, garble := range map[string]func(string) string{
		"garbage": func(string) string { return "\xff\x00 nonsense\n7" },
		"padded":  func(s string) string { return s + strings.Repeat("\x00", 100) },
		"empty":   func(string) string { return "" },
	} {
		fsys := crashfs.New(1)
		filled(t, fsys, 1, "/a")
		good := tree(t, fsys, "/a")
		write(t, fsys, "/a/"+MetaFile, garble(good["/a/"+MetaFile]))
		for _, file := range checkpointFiles {
			write(t, fsys, "/a/"+file.name, garble(good["/a/"+file.name]))
		}
		s := start(t, fsys, "/a")
		openLog(t, s, 0).SetHighWatermark(10)
		must(t, s.Close())
		rebuilt := tree(t, fsys, "/a")
		for _, file := range checkpointFiles {
			if path := "/a/" + file.name; rebuilt[path] != good[path] {
				t.Errorf("%s: %s is %q, not %q", name, path, rebuilt[path], good[path])
			}
		}
		if got := rebuilt["/a/"+MetaFile]; got != string(s.dirs[0].meta.encode()) {
			t.Errorf("%s: meta.properties is %q", name, got)
		}
	}
}

func TestRemovalAndReuseOfANameSurviveACrashAtEachCall(t *testing.T) {
	newID := kafkaid.ID{0: 2}
	for n := 1; ; n++ {
		fsys := crashfs.New(uint64(n))
		s := start(t, fsys, "/a")
		old := openLog(t, s, 0)
		must(t, produce(old, 10))
		_, err := old.DeleteRecords(2)
		must(t, err)
		upkeep(t, s)

		fsys.CrashAt(n)
		removed, written := s.Remove(part(0)) == nil, false
		if log, err := s.OpenLog(part(0), newID, smallSegments()); err == nil {
			written = produce(log, 1) == nil
		}
		crashed := fsys.Crashed()
		for range 5 {
			after := fsys.PowerCycle(crashfs.LoseSome)
			s := start(t, after, "/a")
			if held, _ := s.Lookup(part(0)); held.TopicID == topicID {
				if log := openLog(t, s, 0); removed || log.StartOffset() != 2 || log.EndOffset() != 10 || len(log.Damage()) > 0 {
					t.Fatalf("call %d: removed %v, yet the old log is there with %+v", n, removed, log.Stats())
				}
				continue
			}
			log, err := s.OpenLog(part(0), newID, smallSegments())
			must(t, err)
			if log.StartOffset() != 0 || log.EndOffset() > 1 || written && log.EndOffset() != 1 || len(log.Damage()) > 0 {
				t.Fatalf("call %d: the new log has %+v, %v", n, log.Stats(), log.Damage())
			}
			upkeep(t, s)
			entries, err := after.ReadDir("/a")
			if err != nil || slices.ContainsFunc(entries, func(e vfs.Entry) bool { return strings.HasSuffix(e.Name, "-delete") }) {
				t.Fatalf("call %d: left over: %v, %v", n, entries, err)
			}
		}
		if !crashed {
			return
		}
	}
}

func TestTheLongestNameCanBeRemoved(t *testing.T) {
	s := start(t, crashfs.New(1), "/a")
	id := partlog.ID{Topic: strings.Repeat("t", 249), Partition: 99999}
	_, err := s.OpenLog(id, topicID, smallSegments())
	must(t, err)
	must(t, s.Remove(id))
	if _, held := s.Lookup(id); held {
		t.Error("it is still held")
	}
}

// FuzzTextFiles covers checkpoint files, meta.properties and directory names.
func FuzzTextFiles(f *testing.F) {
	f.Add("0\n2\norders 0 10\nmy-topic 12 9223372036854775807\n")
	f.Add("#\n#Thu Jan 01 00:00:00 UTC 2026\ncluster.id=a\\=b\ndirectory.id=AQAAAAAAAAAAAAAAAAAAAQ\nnode.id=1\nversion=1\n")
	f.Add("my-topic-12")
	f.Fuzz(func(t *testing.T, text string) {
		if entries, err := ParseCheckpoint([]byte(text)); err == nil {
			if again, err := ParseCheckpoint(encodeCheckpoint(entries)); err != nil || !slices.Equal(entries, again) {
				t.Errorf("%v came back as %v, %v", entries, again, err)
			}
		}
		if m := parseMeta([]byte(text)); parseMeta(m.encode()) != m {
			t.Errorf("%+v came back as %+v", m, parseMeta(m.encode()))
		}
		if id, ok := ParsePartitionName(text); ok && (id.String() != text || strings.Contains(text, "/") || !trashPattern.MatchString(trashName(id))) {
			t.Errorf("%q was read as %+v", text, id)
		}
	})
}

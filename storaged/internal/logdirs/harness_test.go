package logdirs

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/cordwood-io/cordwood/internal/kafkaid"
	"github.com/cordwood-io/cordwood/storaged/internal/batch"
	"github.com/cordwood-io/cordwood/storaged/internal/partlog"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var topicID = kafkaid.ID{0: 1, 15: 1}

func part(n int32) partlog.ID { return partlog.ID{Topic: "orders", Partition: n} }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// start opens a Set whose upkeep runs only when the test calls upkeep.
func start(t testing.TB, fsys vfs.FS, paths ...string) *Set {
	t.Helper()
	s, err := open(Options{FS: fsys, Paths: paths, NodeID: 1})
	must(t, err)
	return s
}

func upkeep(t testing.TB, s *Set) {
	for _, d := range s.dirs {
		d.nextCheckpoint = time.Time{}
		d.maintain(t.Context(), time.Now())
	}
	(&cleaner{set: s}).run(t.Context(), time.Now())
}

func smallSegments() partlog.Config {
	config := partlog.DefaultConfig()
	config.SegmentBytes = 4096
	return config
}

func openLog(t testing.TB, s *Set, n int32) *partlog.Log {
	t.Helper()
	log, err := s.OpenLog(part(n), topicID, smallSegments())
	must(t, err)
	return log
}

func appendRecord(log *partlog.Log) error {
	one := []partlog.Append{{Records: oneRecord()}}
	log.AppendAsLeader(one, 0)
	return one[0].Err
}

func oneRecord() batch.Batch {
	var b batch.Builder
	b.Add(time.Now().UnixMilli(), []byte("key"), make([]byte, 1024))
	return b.Build()
}

// produce appends, syncs and commits records of 1 KiB that all have one key.
func produce(log *partlog.Log, records int) error {
	for range records {
		if err := appendRecord(log); err != nil {
			return err
		}
		if err := log.Sync(log.EndOffset()); err != nil {
			return err
		}
		log.SetHighWatermark(log.EndOffset())
	}
	return nil
}

// filled leaves cleanly stopped directories whose partitions have 10 records each.
func filled(t testing.TB, fsys vfs.FS, partitions int32, paths ...string) {
	t.Helper()
	s := start(t, fsys, paths...)
	for n := range partitions {
		must(t, produce(openLog(t, s, n), 10))
	}
	must(t, s.Close())
}

func write(t testing.TB, fsys vfs.FS, path, content string) {
	t.Helper()
	must(t, fsys.MkdirAll(filepath.Dir(path)))
	must(t, vfs.ReplaceFile(fsys, path, []byte(content)))
}

func exists(t testing.TB, fsys vfs.FS, path string) bool {
	t.Helper()
	_, err := fsys.Stat(path)
	if !errors.Is(err, os.ErrNotExist) {
		must(t, err)
	}
	return err == nil
}

// tree returns the content of every file under path.
func tree(t testing.TB, fsys vfs.FS, path string) map[string]string {
	t.Helper()
	files := map[string]string{}
	var visit func(string)
	visit = func(dir string) {
		entries, err := fsys.ReadDir(dir)
		must(t, err)
		for _, entry := range entries {
			if path := filepath.Join(dir, entry.Name); entry.IsDir {
				visit(path)
			} else {
				data, err := vfs.ReadFile(fsys, path)
				must(t, err)
				files[path] = string(data)
			}
		}
	}
	visit(path)
	return files
}

func states(s *Set) (states []State) {
	for _, d := range s.Dirs() {
		states = append(states, d.State)
	}
	return states
}

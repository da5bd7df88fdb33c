package crashfs

import (
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// durable returns a file system with a synced file /f that holds "old", and that file.
func durable(t *testing.T, seed uint64) (*FS, vfs.File) {
	t.Helper()
	fsys := New(seed)
	must(t, vfs.ReplaceFile(fsys, "/f", []byte("old")))
	f, err := fsys.OpenFile("/f", os.O_RDWR)
	must(t, err)
	return fsys, f
}

func put(t *testing.T, f vfs.File, text string, offset int64) {
	t.Helper()
	_, err := f.WriteAt([]byte(text), offset)
	must(t, err)
}

func content(t *testing.T, fsys *FS, path string) string {
	t.Helper()
	data, err := vfs.ReadFile(fsys, path)
	if errors.Is(err, os.ErrNotExist) {
		return "absent"
	}
	must(t, err)
	return string(data)
}

func TestPowerCutForgetsUnsyncedDataAndNames(t *testing.T) {
	fsys, f := durable(t, 1)
	put(t, f, "new", 3)
	must(t, vfs.WriteFile(fsys, "/unnamed", []byte("synced content")))
	must(t, fsys.Rename("/f", "/g"))

	killed := fsys.Kill()
	if got := content(t, killed, "/g"); got != "oldnew" {
		t.Errorf("after a kill /g = %q", got)
	}
	after := killed.PowerCycle(LoseAll)
	for path, want := range map[string]string{"/f": "old", "/g": "absent", "/unnamed": "absent"} {
		if got := content(t, after, path); got != want {
			t.Errorf("%s = %q, want %q", path, got, want)
		}
	}
	if err := f.Sync(); !errors.Is(err, ErrCrashed) {
		t.Errorf("Sync on the crashed machine: %v", err)
	}
}

func TestWritesTearInEveryWayAndSeedsRepeat(t *testing.T) {
	outcome := func(seed uint64) string {
		fsys, f := durable(t, seed)
		put(t, f, "AB", 3)
		put(t, f, "CD", 5)
		return content(t, fsys.PowerCycle(LoseSome), "/f")
	}
	seen := map[string]bool{}
	for seed := range uint64(500) {
		got := outcome(seed)
		if !strings.HasPrefix(got, "old") || got != outcome(seed) {
			t.Fatalf("seed %d: %q, then %q", seed, got, outcome(seed))
		}
		seen[got[3:]] = true
	}
	for _, want := range []string{"", "A", "AB", "ABC", "ABCD", "\x00\x00CD", "AB\x00\x00"} {
		if !seen[want] {
			t.Errorf("no seed left the tail %q", want)
		}
	}
}

func TestReplaceFileSurvivesACrashAtEachCall(t *testing.T) {
	for n := 1; ; n++ {
		fsys, _ := durable(t, uint64(n))
		fsys.CrashAt(n)
		if err := vfs.ReplaceFile(fsys, "/f", []byte("new")); err == nil {
			if got := content(t, fsys.PowerCycle(LoseAll), "/f"); got != "new" || n < 5 {
				t.Fatalf("after %d calls /f = %q", n, got)
			}
			return
		}
		for range 20 {
			if got := content(t, fsys.PowerCycle(LoseSome), "/f"); got != "old" && got != "new" {
				t.Fatalf("crash at call %d: /f = %q", n, got)
			}
		}
	}
}

func TestASyncAfterAFailedOneSavesNothing(t *testing.T) {
	fsys, f := durable(t, 1)
	put(t, f, "new", 3)
	fsys.FailAt(1, syscall.EIO)
	if err := f.Sync(); !errors.Is(err, syscall.EIO) {
		t.Fatalf("Sync: %v", err)
	}
	must(t, f.Sync())
	if got := content(t, fsys, "/f"); got != "oldnew" {
		t.Errorf("before the cut: %q", got)
	}
	if got := content(t, fsys.PowerCycle(LoseAll), "/f"); got != "old\x00\x00\x00" {
		t.Errorf("after the cut: %q", got)
	}
}

func TestSpaceRunsOutAndReturnsWithTheLastHandle(t *testing.T) {
	fsys, f := durable(t, 1)
	fsys.SetCapacity(5)
	if n, err := f.WriteAt([]byte("1234"), 3); n != 2 || !vfs.IsFull(err) {
		t.Fatalf("WriteAt = %d, %v", n, err)
	}
	put(t, f, "overw", 0)
	must(t, fsys.Remove("/f"))
	if err := fsys.MkdirAll("/d"); !vfs.IsFull(err) {
		t.Fatalf("MkdirAll while the removed file is open: %v", err)
	}
	must(t, f.Close())
	if fsys.Used() != 0 || fsys.OpenFiles() != 0 {
		t.Errorf("%d bytes and %d files remain", fsys.Used(), fsys.OpenFiles())
	}
}

func TestLockExcludesUntilClosed(t *testing.T) {
	fsys := New(1)
	lock, err := fsys.Lock("/.lock")
	must(t, err)
	if _, err := fsys.Lock("/.lock"); !errors.Is(err, vfs.ErrLocked) {
		t.Fatalf("second Lock: %v", err)
	}
	must(t, lock.Close())
	_, err = fsys.Lock("/.lock")
	must(t, err)
}

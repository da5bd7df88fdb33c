package interchange

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// Rolling has the configs of topics that roll for each of Kafka's reasons.
var Rolling = map[string][]string{
	"by-size":  {"segment.bytes=3000", "index.interval.bytes=400"},
	"by-age":   {"segment.ms=9000", "index.interval.bytes=400"},
	"by-index": {"segment.index.bytes=67", "index.interval.bytes=0"},
}

// Group has committed GroupOffset in the topic "orders".
const (
	Group       = "billing"
	GroupOffset = 42
)

// Answers is what Kafka told clients about a log directory before it stopped.
type Answers struct {
	Served map[string]Served
	// OpenProducer has a transaction open in the topic "unfinished".
	OpenProducer int64
}

// Saved returns a copy of the log directory that Kafka wrote into testdata, and its answers.
func Saved(t testing.TB, testdata string) (logDir string, answers Answers) {
	t.Helper()
	logDir = filepath.Join(t.TempDir(), "kafka")
	must(t, os.CopyFS(logDir, os.DirFS(filepath.Join(testdata, "kafka"))))
	encoded, err := os.ReadFile(filepath.Join(testdata, "kafka-answers.json"))
	must(t, err)
	must(t, json.Unmarshal(encoded, &answers))
	return logDir, answers
}

// Files returns the content of the files in dir whose names match one of the patterns.
func Files(t testing.TB, dir string, patterns ...string) map[string][]byte {
	t.Helper()
	files := map[string][]byte{}
	for _, pattern := range patterns {
		names, err := fs.Glob(os.DirFS(dir), pattern)
		must(t, err)
		for _, name := range names {
			files[name], err = os.ReadFile(filepath.Join(dir, name))
			must(t, err)
		}
	}
	return files
}

// ExpectIdentical compares the segments of a topic that has rolled in two stopped log directories.
func ExpectIdentical(t testing.TB, kafkaDir, ourDir, topic string) {
	t.Helper()
	patterns := []string{"*.log", "*.index", "*.timeindex", "leader-epoch-checkpoint"}
	want, got := Files(t, filepath.Join(kafkaDir, topic+"-0"), patterns...), Files(t, filepath.Join(ourDir, topic+"-0"), patterns...)
	if logs := len(Files(t, filepath.Join(kafkaDir, topic+"-0"), "*.log")); logs < 3 {
		t.Errorf("%s: Kafka wrote only %d segments", topic, logs)
	}
	expectSameFiles(t, topic, want, got)
}

func expectSameFiles(t testing.TB, what string, want, got map[string][]byte) {
	t.Helper()
	names := slices.Sorted(maps.Keys(want))
	if found := slices.Sorted(maps.Keys(got)); !slices.Equal(names, found) {
		t.Errorf("%s: want the files\n%v, found\n%v", what, names, found)
		return
	}
	for _, name := range names {
		w, g := want[name], got[name]
		if bytes.Equal(w, g) {
			continue
		}
		at := 0
		for at < min(len(w), len(g)) && w[at] == g[at] {
			at++
		}
		t.Errorf("%s: %s differs from position %d: want %.24x of %d bytes, found %.24x of %d", what, name, at, w[at:], len(w), g[at:], len(g))
	}
}

package inspect

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

// kafkaDir is a log directory that Kafka wrote.
const kafkaDir = "../../../test/testdata/kafka"

const (
	firstLog   = "orders-0/00000000000000000000.log"
	secondBase = "orders-0/00000000000000000052"
	lastBase   = "orders-0/00000000000000000100"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// inCopy makes a copy of kafkaDir the working directory.
func inCopy(t testing.TB) {
	t.Helper()
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS(kafkaDir)))
	t.Chdir(dir)
}

type result struct {
	stdout, stderr string
	err            error
}

func run(args ...string) result {
	var stdout, stderr strings.Builder
	root := &cobra.Command{Use: "storaged", SilenceErrors: true, SilenceUsage: true}
	root.AddCommand(DumpCommand(), VerifyCommand(), LocateCommand())
	root.SetOut(&stdout)
	root.SetErr(&stderr)
	root.SetArgs(args)
	err := root.Execute()
	return result{stdout.String(), stderr.String(), err}
}

// decode runs a command with -o json, which must give JSON even if it fails.
func decode[T any](t testing.TB, args ...string) (value T, err error) {
	t.Helper()
	r := run(append(args, "-o", "json")...)
	if err := json.Unmarshal([]byte(r.stdout), &value); err != nil {
		t.Fatalf("%q (%v): %v in\n%s", args, r.err, err, r.stdout)
	}
	return value, r.err
}

// item has the fields of dump's items that tests look at.
type item struct {
	Type                        string
	Offset, Position, Timestamp int64
	Size                        int64
	Value                       any
}

func dumped(t testing.TB, itemType string, paths ...string) (items []item) {
	t.Helper()
	all, _ := decode[[]item](t, append([]string{"dump"}, paths...)...)
	for _, i := range all {
		if i.Type == itemType {
			items = append(items, i)
		}
	}
	return items
}

func edit(t testing.TB, path string, change func([]byte) []byte) {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path, change(content), 0o644))
}

func flip(at int64) func([]byte) []byte {
	return func(b []byte) []byte { b[at] ^= 0x10; return b }
}

func pad(b []byte) []byte { return append(b, make([]byte, 24*100)...) }

func removeAll(t testing.TB, pattern string) {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	must(t, err)
	for _, path := range paths {
		must(t, os.Remove(path))
	}
}

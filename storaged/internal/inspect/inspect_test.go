package inspect

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cordwood-io/cordwood/storaged/internal/batch"
)

// In the page, a line of three dots stands for any number of lines.
func TestTheStoragePageShowsRealOutput(t *testing.T) {
	page, err := os.ReadFile("../../../docs/storage.md")
	must(t, err)
	inCopy(t)
	blocks := regexp.MustCompile("(?s)```console\n\\$ (.*?)```").FindAllStringSubmatch(string(page), -1)
	if len(blocks) == 0 {
		t.Fatal("the page has no examples")
	}
	for _, block := range blocks {
		for example := range strings.SplitSeq(block[1], "\n$ ") {
			command, shown, _ := strings.Cut(example, "\n")
			if seek, ok := strings.CutPrefix(command, "printf X | dd conv=notrunc status=none bs=1 seek="); ok {
				position, path, _ := strings.Cut(seek, " of=")
				at, err := strconv.Atoi(position)
				must(t, err)
				edit(t, path, func(b []byte) []byte { b[at] = 'X'; return b })
				continue
			}
			r := run(strings.Fields(command)[1:]...)
			if r.err != nil {
				r.stdout += "storaged: " + r.err.Error() + "\n"
			}
			pattern := regexp.MustCompile(`(?m)^ *\\\.\\\.\\\.\n`).ReplaceAllString(regexp.QuoteMeta(strings.TrimSuffix(shown, "\n")+"\n"), `(.*\n)+`)
			if !regexp.MustCompile(`\A` + pattern + `\z`).MatchString(r.stdout) {
				t.Errorf("%s prints:\n%s", command, r.stdout)
			}
		}
	}
}

func TestDumpReadsEveryKindOfFile(t *testing.T) {
	inCopy(t)
	items, err := decode[[]item](t, "dump", ".")
	must(t, err)
	for _, kind := range []string{"file", "batch", "record", "offsetEntry", "timeEntry", "abortedTransaction", "producer", "epoch", "checkpoint", "property"} {
		if !slices.ContainsFunc(items, func(i item) bool { return i.Type == kind }) {
			t.Errorf("no item of type %s", kind)
		}
	}
	must(t, os.Link("__consumer_offsets-0/00000000000000000000.log", "renamed.log"))
	must(t, os.Link(secondBase+".log", "second.log"))
	must(t, os.Link(secondBase+".log", firstLog+".2969.cut"))
	for command, want := range map[string]string{
		"__consumer_offsets-0":  `group "billing" topic "orders" partition 0: offset 42`,
		"--offsets renamed.log": `group "billing"`,
		firstLog + ".2969.cut":  "offset 52 ",
		"second.log":            "offset 52 ",
		"transactions-0":        "abort marker",
		"compacted-0":           "delete horizon",
		"compacted-0/00000000000000000052.log.deleted": "offset 52 ",
	} {
		if r := run(strings.Fields("dump " + command)...); r.err != nil || !strings.Contains(r.stdout, want) {
			t.Errorf("dump %s (%v) lacks %q:\n%s", command, r.err, want, r.stdout)
		}
	}
}

func TestDumpGoesOnAfterDamage(t *testing.T) {
	inCopy(t)
	whole := dumped(t, "batch", firstLog)
	edit(t, firstLog, flip(whole[3].Position+70))
	if got := dumped(t, "batch", firstLog); !slices.Equal(got, slices.Delete(slices.Clone(whole), 3, 4)) {
		t.Errorf("%d of %d batches are shown", len(got), len(whole))
	}
	if problems := dumped(t, "problem", firstLog); len(problems) != 1 || problems[0].Position != whole[3].Position || run("dump", firstLog).err == nil {
		t.Errorf("problems: %+v", problems)
	}
}

func TestRecordsCannotActOnTheTerminal(t *testing.T) {
	const value = "\x1b[2J\u009b\u202e\n"
	var b batch.Builder
	b.Add(1, nil, []byte(value))
	b.Add(1, nil, []byte{0xff, 0})
	path := filepath.Join(t.TempDir(), "\x1b[2J.log")
	must(t, os.WriteFile(path, b.Build(), 0o644))
	for _, format := range []string{"text", "json"} {
		if r := run("dump", "-o", format, path); r.err != nil || strings.ContainsAny(r.stdout, "\x1b\u009b\u202e\x00") {
			t.Errorf("%s: %q, %v", format, r.stdout, r.err)
		}
	}
	if records := dumped(t, "record", path); records[0].Value != value || records[1].Value.(map[string]any)["base64"] != "/wA=" {
		t.Errorf("the values came back as %+v", records)
	}
}

func TestLocateAgreesWithReadingEverything(t *testing.T) {
	inCopy(t)
	for _, dir := range []string{"by-size-0", "by-index-0", "compacted-0"} {
		records := dumped(t, "record", dir)
		check := func(flag string, target int64, reached func(item) bool) {
			t.Helper()
			route, err := decode[struct{ Record item }](t, "locate", dir, flag, strconv.FormatInt(target, 10))
			if want := records[slices.IndexFunc(records, reached)]; err != nil || route.Record.Offset != want.Offset || route.Record.Value != want.Value {
				t.Errorf("%s %s %d: found %+v (%v), want %+v", dir, flag, target, route.Record, err, want)
			}
		}
		for offset := range records[len(records)-1].Offset + 1 {
			check("--offset", offset, func(i item) bool { return i.Offset >= offset })
		}
		for _, r := range records {
			for _, millis := range []int64{r.Timestamp - 1, r.Timestamp} {
				check("--time", millis, func(i item) bool { return i.Timestamp >= millis })
			}
		}
	}
}

func TestLocateDoesWithoutABadIndex(t *testing.T) {
	inCopy(t)
	edit(t, secondBase+".index", func(b []byte) []byte { b[len(b)-1]++; return b })
	must(t, os.Remove(lastBase+".index"))
	for _, offset := range []string{"99", "113"} {
		if r := run("locate", "orders-0", "--offset", offset); r.err != nil || !strings.Contains(r.stdout, "record     offset "+offset) || !strings.Contains(r.stdout, "note ") {
			t.Errorf("%v:\n%s", r.err, r.stdout)
		}
	}
}

func TestBadInputIsExplained(t *testing.T) {
	inCopy(t)
	must(t, os.Mkdir("empty", 0o755))
	for command, want := range map[string]string{
		"dump nowhere":                         "no such file",
		"dump empty":                           "not one of a log's files",
		"dump -o yaml .":                       "want text or json",
		"verify empty":                         "holds no partitions",
		"verify " + firstLog:                   "want a log directory",
		"locate orders-0":                      "offset time",
		"locate . --offset 1":                  "name a partition's directory",
		"locate orders-0 --offset 4":           "which is offset 5",
		"locate orders-0 --offset 114":         "the next one written gets offset 114",
		"locate orders-0 --time yesterday":     "want a time such as",
		"locate orders-0 --time 9000000000000": "no record at or after 2255",
	} {
		if r := run(strings.Fields(command)...); r.err == nil || !strings.Contains(r.err.Error(), want) {
			t.Errorf("%s: %v", command, r.err)
		}
	}
}

// FuzzCommands puts any bytes in the place of each kind of file.
func FuzzCommands(f *testing.F) {
	const base = "00000000000000000100"
	names := []string{base + ".log", base + ".index", base + ".timeindex", base + ".txnindex", base + ".snapshot", "leader-epoch-checkpoint", "partition.metadata"}
	dir := filepath.Join(f.TempDir(), "__consumer_offsets-0")
	must(f, os.Mkdir(dir, 0o755))
	originals := make([][]byte, len(names))
	for i, name := range names {
		source := "orders-0/" + name
		if filepath.Ext(name) == ".txnindex" {
			source = "transactions-0/00000000000000000000.txnindex"
		}
		var err error
		originals[i], err = os.ReadFile(filepath.Join(kafkaDir, source))
		must(f, err)
		must(f, os.WriteFile(filepath.Join(dir, name), originals[i], 0o644))
		f.Add(uint8(i), originals[i])
	}
	f.Fuzz(func(t *testing.T, which uint8, content []byte) {
		i := int(which) % len(names)
		edit(t, filepath.Join(dir, names[i]), func([]byte) []byte { return content })
		defer edit(t, filepath.Join(dir, names[i]), func([]byte) []byte { return originals[i] })
		for _, command := range []string{"dump", "verify", "locate --offset 110", "locate --time 1767225628000"} {
			r := run(append(strings.Fields(command), dir, "-o", "json")...)
			if (r.err == nil || r.stdout != "") && !json.Valid([]byte(r.stdout)) {
				t.Errorf("%s printed %q", command, r.stdout)
			}
		}
	})
}

package inspect

import (
	"fmt"
	"hash/crc32"
	"os"
	"slices"
	"strings"
	"testing"
)

func TestVerifyAcceptsKafkasFilesAndShowsProgress(t *testing.T) {
	inCopy(t)
	// As beside a running Kafka.
	for _, suffix := range []string{".log", ".index", ".timeindex"} {
		edit(t, lastBase+suffix, pad)
	}
	r, err := decode[report](t, "verify", ".")
	if err != nil || !r.OK || len(r.Partitions) != 8 || len(r.Notes) != 1 {
		t.Errorf("%v: %+v", err, r)
	}
	if progress := run("verify", ".").stderr; !strings.Contains(progress, "% of ") {
		t.Errorf("the progress is %q", progress)
	}
}

func TestVerifyNamesFileAndPosition(t *testing.T) {
	batches := dumped(t, "batch", kafkaDir+"/"+secondBase+".log")
	third, last := batches[2], batches[len(batches)-1]
	garbage := func([]byte) []byte { return []byte("\xffgarbage") }
	for name, c := range map[string]struct {
		file     string
		change   func([]byte) []byte
		position int64
		message  string
	}{
		"a record":           {secondBase + ".log", flip(third.Position + 70), third.Position, "CRC"},
		"a base offset":      {secondBase + ".log", flip(third.Position + 7), third.Position, "offset"},
		"a length":           {secondBase + ".log", flip(third.Position + 9), third.Position, "unreadable"},
		"a torn batch":       {secondBase + ".log", func(b []byte) []byte { return b[:len(b)-5] }, last.Position, "ends"},
		"a zeroed end":       {secondBase + ".log", func(b []byte) []byte { clear(b[last.Position:]); return b }, last.Position, "zeros"},
		"an index offset":    {secondBase + ".index", flip(8 + 3), 8, "offset"},
		"an index position":  {secondBase + ".index", flip(8 + 7), 8, "position"},
		"half an entry":      {secondBase + ".index", func(b []byte) []byte { return b[:11] }, 8, "inside an entry"},
		"a padded index":     {secondBase + ".index", pad, 40, "padded"},
		"a time":             {secondBase + ".timeindex", flip(12 + 7), 12, "time"},
		"no closing entry":   {secondBase + ".timeindex", func(b []byte) []byte { return b[:12] }, 12, "closing entry"},
		"an aborted entry":   {"transactions-0/00000000000000000000.txnindex", flip(9), 0, "no abort marker"},
		"a snapshot":         {secondBase + ".snapshot", flip(20), 0, ""},
		"the epochs":         {"orders-0/leader-epoch-checkpoint", garbage, 0, ""},
		"the topic id":       {"orders-0/partition.metadata", garbage, 0, ""},
		"a checkpoint":       {"log-start-offset-checkpoint", garbage, 0, "line 1"},
		"the directory's id": {"meta.properties", garbage, 0, "version"},
	} {
		t.Run(name, func(t *testing.T) {
			inCopy(t)
			edit(t, c.file, c.change)
			r, err := decode[report](t, "verify", ".")
			if len(r.Problems) != 1 || r.OK || err == nil ||
				!strings.HasPrefix(err.Error(), fmt.Sprintf("%s at position %d: ", c.file, c.position)) || !strings.Contains(r.Problems[0].Message, c.message) {
				t.Errorf("%v\n%+v", err, r.Problems)
			}
		})
	}
}

func TestVerifyNoticesMissingFiles(t *testing.T) {
	for pattern, want := range map[string]string{
		secondBase + ".index": "the file is missing",
		secondBase + ".*":     "offsets 52..99 are absent",
		lastBase + ".*":       "the log ends at offset 100",
		"orders-0/0*":         "there is no segment",
	} {
		t.Run(want, func(t *testing.T) {
			inCopy(t)
			removeAll(t, pattern)
			r, _ := decode[report](t, "verify", ".")
			if !slices.ContainsFunc(append(r.Problems, r.Notes...), func(f finding) bool { return strings.Contains(f.Message, want) }) {
				t.Errorf("%+v", r)
			}
		})
	}
}

func TestVerifyFailsOnSegmentsThatAreKnownToBeLost(t *testing.T) {
	const inventory = "version 0\nsegment 0\nsegment 52\nsegment 100\n"
	for pattern, want := range map[string]string{
		"orders-0/00000000000000000000.*": "offsets 5..51 are absent",
		secondBase + ".*":                 "offsets 52..99 are absent",
	} {
		t.Run(want, func(t *testing.T) {
			inCopy(t)
			sum := crc32.Checksum([]byte(inventory), crc32.MakeTable(crc32.Castagnoli))
			must(t, os.WriteFile("orders-0/cordwood-segments.deleted", fmt.Appendf(nil, "%scrc %08x\n", inventory, sum), 0o644))
			must(t, run("verify", ".").err)
			removeAll(t, pattern)
			if r, err := decode[report](t, "verify", "."); err == nil || len(r.Problems) != 1 || !strings.Contains(r.Problems[0].Message, want) {
				t.Errorf("%v: %+v", err, r.Problems)
			}
		})
	}
}

// The leader epoch is the one part of a batch that neither its CRC nor its neighbours vouch for.
func TestVerifyNoticesAChangeToAnyOtherByte(t *testing.T) {
	inCopy(t)
	const path = lastBase + ".log"
	original, err := os.ReadFile(path)
	must(t, err)
	for _, b := range dumped(t, "batch", path) {
		for at := range b.Size {
			if at >= 12 && at < 16 {
				continue
			}
			must(t, os.WriteFile(path, flip(b.Position+at)(slices.Clone(original)), 0o644))
			if run("verify", "orders-0").err == nil {
				t.Errorf("byte %d of the batch at %d", at, b.Position)
			}
		}
	}
}

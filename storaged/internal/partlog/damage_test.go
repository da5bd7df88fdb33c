package partlog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cordwood-io/cordwood/internal/kafkaid"
	"github.com/cordwood-io/cordwood/storaged/internal/batch"
	"github.com/cordwood-io/cordwood/storaged/internal/segment"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs/crashfs"
)

// batchBytes is the size of a batch that fill writes.
const batchBytes = 174

func flip(position int) func([]byte) []byte {
	return func(b []byte) []byte { b[position] ^= 0x10; return b }
}

func cutAt(size int) func([]byte) []byte { return func(b []byte) []byte { return b[:size] } }

func zero(from, to int) func([]byte) []byte {
	return func(b []byte) []byte { clear(b[from:to]); return b }
}

func extend(tail string) func([]byte) []byte {
	return func(b []byte) []byte { return append(b, tail...) }
}

func remove([]byte) []byte { return nil }

func TestDamageIsKeptAsideAndReportedAndTheRestIsServed(t *testing.T) {
	const second, last = batchBytes, 4 * batchBytes
	for name, c := range map[string]struct {
		base     int64
		change   func([]byte) []byte
		position int64
		from, to int64
	}{
		"a bit of a record":          {5, flip(second + 100), second, 6, 7},
		"a bit of a length":          {5, flip(second + 10), second, 6, 7},
		"a bit of a base offset":     {5, flip(second + 6), second, 6, 7},
		"a bit of the magic":         {5, flip(second + 16), second, 6, 7},
		"the log's first batch":      {0, flip(100), 0, 0, 1},
		"a segment's last batch":     {5, flip(last + 100), last, 9, 10},
		"zeros over several batches": {5, zero(second+20, last), second, 6, 9},
		"zeros to the end":           {5, zero(second, last+batchBytes), second, 6, 10},
		"cut inside a batch":         {5, cutAt(second + 80), second, 6, 10},
		"cut between batches":        {5, cutAt(second), second, 6, 10},
		"emptied":                    {5, cutAt(0), 0, 5, 10},
		"removed":                    {5, remove, last + batchBytes, 5, 10},
		"in the active segment":      {15, flip(second + 100), second, 16, 17},
		"the log's last batch":       {15, flip(last + 100), last, 19, 20},
		"the synced tail cut off":    {15, cutAt(second + 80), second, 16, 20},
		"the active segment emptied": {15, cutAt(0), 0, 15, 20},
		"the active segment removed": {15, remove, last + batchBytes, 15, 20},
	} {
		for _, clean := range []bool{true, false} {
			t.Run(fmt.Sprint(name, "/clean ", clean), func(t *testing.T) {
				r := start(t)
				r.fill(20)
				if clean {
					r.stop()
				} else {
					must(t, errors.Join(r.Sync(20), r.saveCheckpoint()))
					r.disk = r.disk.Kill()
				}
				r.edit(logName(c.base), c.change)
				damaged := r.files(logName(c.base))[logName(c.base)]
				must(t, r.boot(clean))
				// Until it has been reported, a reader gets an error and never a gap.
				if batches, err := allBatches(r.underTest); len(r.Damage()) == 0 {
					wantCode(t, err, kerr.KafkaStorageError)
					if len(batches) > int(c.from) {
						t.Errorf("read %d batches, past the damage", len(batches))
					}
					must(t, r.Maintain())
				}
				for range 2 {
					damage := r.Damage()
					if len(damage) != 1 || damage[0].Position != c.position || damage[0].FirstOffset != c.from || damage[0].NextOffset != c.to {
						t.Fatalf("reported %v", damage)
					}
					kept := r.files(DamagedSuffix)[filepath.Base(damage[0].KeptIn)]
					want := damaged[min(int(c.position), len(damaged)):]
					equal(t, "the bytes kept", kept, want[:min(len(want), int(c.to-c.from)*batchBytes)])
					equal(t, "offsets", r.offsets(), append(span(0, c.from), span(c.to, 20)...))
					equal(t, "end", r.EndOffset(), 20)
					r.checkLookups(r.records())
					r.reopenOn(r.disk.PowerCycle(crashfs.LoseAll))
				}
				// A replica cuts back to the damage and fetches the rest again.
				must(t, r.TruncateTo(c.from))
				r.fill(20 - int(c.from))
				r.restart()
				must(t, r.scrubAll())
				equal(t, "damage and offsets", fmt.Sprint(r.Damage(), r.offsets()), fmt.Sprint([]Damage{}, span(0, 20)))
			})
		}
	}
}

func TestATornTailIsCutOff(t *testing.T) {
	for name, c := range map[string]struct {
		change func([]byte) []byte
		end    int64
		kept   bool
	}{
		"inside a header":       {cutAt(3*batchBytes + 5), 8, false},
		"inside a record":       {cutAt(3*batchBytes + 100), 8, false},
		"zeros":                 {extend(strings.Repeat("\x00", 2000)), 9, false},
		"garbage":               {extend(strings.Repeat("garbage", 20)), 9, true},
		"a bad CRC":             {flip(3*batchBytes + 100), 8, true},
		"a later write arrived": {zero(2*batchBytes, 3*batchBytes), 7, true},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t)
			r.fill(7)
			must(t, errors.Join(r.Sync(7), r.saveCheckpoint()))
			r.fill(2)
			r.disk = r.disk.Kill()
			r.edit(logName(5), c.change)
			must(t, r.boot(false))
			equal(t, "damage", r.Damage(), nil)
			equal(t, "kept aside", len(r.files(cutSuffix)) > 0, c.kept)
			equal(t, "size", len(r.files("")[logName(5)]), int(c.end-5)*batchBytes)
			r.fill(5)
			equal(t, "offsets", r.offsets(), span(0, c.end+5))
			r.configure(func(c *Config) { c.RetentionBytes = 0 })
			must(t, r.Maintain())
			equal(t, "after retention", r.files(cutSuffix), nil)
		})
	}
}

func TestABatchInsideATornRecordIsNotTakenForPartOfTheLog(t *testing.T) {
	r := start(t)
	r.fill(1)
	inner := build(batch.Builder{}, record{key: "never", value: "produced"})
	inner.SetBaseOffset(1)
	r.put("k", string(inner)+padded(""))
	r.stop()
	r.edit(logName(0), func(b []byte) []byte { return b[:len(b)-50] })
	must(t, r.boot(true))
	equal(t, "offsets", r.offsets(), []int64{0})
}

func TestDamageIsFoundByScrubbingAndEndsWhenAcceptedOrExpired(t *testing.T) {
	for name, end := range map[string]func(*rig){
		"accepted": func(r *rig) { must(r, r.disk.Remove(r.Damage()[0].KeptIn)) },
		"expired":  func(r *rig) { r.AdvanceStart(2) },
	} {
		r := start(t)
		r.fill(20)
		r.stop()
		r.edit(logName(0), flip(batchBytes+100))
		changes := 0
		r.options.OnChange = func() { changes++ }
		must(t, r.boot(true))
		must(t, r.scrubAll())
		if text := fmt.Sprint(r.Damage()); changes != 1 || !strings.Contains(text, logName(0)+" is damaged at position 174: offsets 1 to 1") {
			t.Fatalf("%d changes: %s", changes, text)
		}
		end(r)
		must(t, r.Maintain())
		equal(t, name, fmt.Sprint(changes, r.Damage()), "2 []")
	}
}

func TestDamageOnAFullDiskIsReportedAndRepairedLater(t *testing.T) {
	r := start(t)
	r.fill(12)
	r.stop()
	r.edit(logName(0), flip(batchBytes+100))
	before := r.files("")
	r.disk.SetCapacity(r.disk.Used())
	must(t, r.boot(true))
	if err := r.scrubAll(); !vfs.IsFull(err) || len(r.Damage()) != 1 {
		t.Fatalf("%v, %v", err, r.Damage())
	}
	equal(t, "files", r.files(""), before)
	r.disk.SetCapacity(1 << 20)
	r.clock.Add(repairBackoff)
	must(t, r.Maintain())
	equal(t, "offsets", r.offsets(), append([]int64{0}, span(2, 12)...))
}

func TestACrashAtEachCallOfARepairKeepsTheEvidence(t *testing.T) {
	for name, c := range map[string]struct {
		base, lost int64
		position   int
	}{"sealed": {5, 6, batchBytes + 100}, "active": {10, 11, batchBytes + 100}, "last": {10, 12, 2*batchBytes + 100}} {
		for call, crashed := 1, true; crashed; call++ {
			r := newRig(explained{t, fmt.Sprint(name, ", call ", call)}, uint64(call))
			must(r, r.boot(false))
			r.fill(13)
			r.stop()
			r.edit(logName(c.base), flip(c.position))
			r.disk.CrashAt(call)
			if r.boot(true) == nil {
				_ = r.scrubAll() // It fails at the crash.
			}
			crashed = r.disk.Crashed()
			r.reopenOn(r.disk.PowerCycle(crashfs.LoseSome))
			must(r, r.scrubAll())
			equal(r, "offsets", r.offsets(), append(span(0, c.lost), span(c.lost+1, 13)...))
			if kept := r.files(DamagedSuffix); len(r.Damage()) != 1 || len(kept[filepath.Base(r.Damage()[0].KeptIn)]) != batchBytes {
				r.Fatalf("reported %v", r.Damage())
			}
		}
	}
}

var garbles = map[string]func([]byte) []byte{
	"missing": remove,
	"empty":   cutAt(0),
	"padded":  extend(strings.Repeat("\x00", 408)),
	"cut":     func(b []byte) []byte { return b[:len(b)-1] },
	"garbage": func(b []byte) []byte { return bytes.Repeat([]byte("garbage!"), len(b))[:len(b)] },
}

func TestIndexesAndSmallFilesAreRebuilt(t *testing.T) {
	written := func(t *testing.T) *rig {
		r := start(t)
		for i := range int32(13) {
			_, err := r.appendOne(r.idempotent(1, 0, i), i/4)
			must(t, err)
			r.clock.Add(1)
		}
		r.stop()
		return r
	}
	good := written(t).files("")
	for name := range good {
		for how, garble := range garbles {
			if strings.HasSuffix(name, segment.LogSuffix) || strings.HasSuffix(name, segment.SnapshotSuffix) && !strings.Contains(name, "13.") {
				continue // Older snapshots are read only to truncate.
			}
			for _, clean := range []bool{true, false} {
				t.Run(fmt.Sprint(name, "/", how, "/clean ", clean), func(t *testing.T) {
					r := written(t)
					r.edit(name, garble)
					must(t, r.boot(clean))
					equal(t, "offsets", r.offsets(), span(0, 13))
					r.checkLookups(r.records())
					a, err := r.appendOne(r.idempotent(1, 0, 9), 3)
					must(t, err)
					equal(t, "duplicate and damage", fmt.Sprint(a.BaseOffset, r.Damage()), "9 []")
					r.stop()
					equal(t, "the file", []byte(r.files("")[name]), []byte(good[name]))
				})
			}
		}
	}
}

func TestAnIndexThatLooksSoundAndLiesIsRebuilt(t *testing.T) {
	r := start(t)
	r.fill(13)
	r.stop()
	name := segment.Name(0, segment.IndexSuffix)
	good := r.files(name)
	r.edit(name, func(b []byte) []byte { b[7]++; return b })
	must(t, r.boot(true))
	_, _, err := readBatches(r.underTest, 1, 1)
	wantCode(t, err, kerr.KafkaStorageError)
	must(t, r.Maintain())
	r.checkLookups(r.records())
	equal(t, "index and damage", fmt.Sprint(r.files(name), r.Damage()), fmt.Sprint(good, []Damage{}))
}

func TestFilesThatAreNotOursAreLeftAlone(t *testing.T) {
	r := newRig(t, 1, compacted)
	must(t, r.disk.MkdirAll(testDir+"/00000000000000000099.log"))
	foreign := map[string]string{}
	for _, name := range []string{"notes.tmp", "old.log", "x.deleted", "y.swap", "5.index", logName(0) + ".bak", "00000000000000000003.txt.cleaned"} {
		foreign[name] = name
		r.edit(name, extend(name))
	}
	must(t, r.boot(false))
	for range 20 {
		r.put("k", padded(""))
	}
	must(t, errors.Join(r.Compact(t.Context(), 0), r.TruncateTo(17), r.Reset(50)))
	r.restart()
	files := r.files("")
	maps.DeleteFunc(files, func(name, _ string) bool { return foreign[name] == "" })
	equal(t, "foreign files", files, foreign)
}

func oldMessage(offset int64) []byte {
	body := append([]byte{1, 0, 0, 0, 0, 0, 0, 0, 0, 1, 255, 255, 255, 255, 0, 0, 0, 100}, padded("value")...)
	message := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(nil, uint64(offset)), uint32(4+len(body)))
	return append(binary.BigEndian.AppendUint32(message, crc32.ChecksumIEEE(body)), body...)
}

func TestRefusedCopiesAreLeftUntouched(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*rig)
		want   error
	}{
		"old oldest segment": {func(r *rig) { r.edit(logName(0), func([]byte) []byte { return oldMessage(0) }) }, ErrOldFormat},
		"old newest segment": {func(r *rig) { r.edit(logName(10), func([]byte) []byte { return oldMessage(10) }) }, ErrOldFormat},
		"old tail":           {func(r *rig) { r.edit(logName(10), extend(string(oldMessage(13)))) }, ErrOldFormat},
		"another topic":      {func(r *rig) { r.options.TopicID = kafkaid.ID{0: 2} }, ErrTopicIDMismatch},
	} {
		for _, clean := range []bool{true, false} {
			r := start(t)
			r.fill(13)
			r.stop()
			r.edit(logName(0)+segment.Deleted, extend("waiting"))
			c.change(r)
			before := r.files("")
			if err := r.boot(clean); !errors.Is(err, c.want) || !maps.Equal(before, r.files("")) || r.disk.OpenFiles() > 0 {
				t.Errorf("%s: %v, with %d files open", name, err, r.disk.OpenFiles())
			}
		}
	}
}

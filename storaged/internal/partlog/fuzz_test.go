package partlog

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cordwood-io/cordwood/storaged/internal/segment"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
)

// FuzzSmallFiles covers snapshots, leader epochs, partition.metadata, .txnindex, the inventory, file names and configs.
func FuzzSmallFiles(f *testing.F) {
	f.Add(encodeSnapshot([]Producer{{7, 1, 9, 20, 3, startTime, -1, -1}, {8, 0, -1, -1, 0, startTime, 2, 4}}))
	f.Add(epochs{{0, 0}, {3, 17}}.encode())
	f.Add(encodeTopicID(testTopicID))
	f.Add(encodeAborted([]segment.Aborted{{ProducerID: 7, FirstOffset: 1, LastOffset: 5, LastStableOffset: 6}}))
	f.Add([]byte(Damage{Position: 170, FirstOffset: 1, NextOffset: 2}.name()))
	f.Add(inventory{[]int64{0, 52}, gaps{{7, 9}}}.encode())
	f.Add([]byte("cleanup.policy=compact, delete"))
	f.Fuzz(func(t *testing.T, data []byte) {
		sealed := slices.Clone(data)
		if len(sealed) >= snapshotCRCEnd { // The fuzzer would never get past the CRC.
			binary.BigEndian.PutUint32(sealed[2:], crc32.Checksum(sealed[snapshotCRCEnd:], castagnoli))
		}
		if entries, err := ParseSnapshot(sealed); err == nil {
			equal(t, "snapshot", encodeSnapshot(entries), sealed)
			ps := producers{pool: new(ProducerPool), limit: 3}
			ps.restore(entries, startTime)
			if len(ps.byID) > ps.limit || len(ps.export()) > len(entries) {
				t.Errorf("%d entries became %d, of %d producers", len(entries), len(ps.export()), len(ps.byID))
			}
		}
		if entries, err := ParseEpochs(data); err == nil {
			again, err := ParseEpochs(epochs(entries).encode())
			must(t, err)
			equal(t, "epochs", again, entries)
		}
		if id, err := ParseTopicID(data); err == nil {
			equal(t, "topic id", topicIDIn(encodeTopicID(id)), id)
		}
		if aborted, ok := parseAborted(data, 0, never); ok {
			equal(t, "aborted transactions", encodeAborted(aborted), data)
		}
		if offset, suffix, ok := segment.ParseName(string(data)); ok {
			equal(t, "name", segment.Name(offset, suffix), string(data))
		}
		if d, ok := new(Log).parseDamageName(string(data)); ok {
			equal(t, "name of damage", d.name(), string(data))
		}
		if v, _ := parseInventory(data); len(v.bases) > 0 { // The fuzzer would never get past this CRC either.
			equal(t, "listed segments", ListedSegments(v.encode()), v.bases)
		}
		key, value, _ := strings.Cut(string(data), "=")
		config := DefaultConfig()
		if known, err := config.Set(key, value); (!known || err != nil) && config != DefaultConfig() {
			t.Errorf("the refused config %q changed something", data)
		}
	})
}

// FuzzSegmentFiles puts any bytes in the place of a segment and its indexes, sealed or active. The log
// must open, serve only batches that are sound and in order, keep the other segments, and take writes.
func FuzzSegmentFiles(f *testing.F) {
	original := start(f)
	original.fill(14)
	original.stop()
	files, bases := original.files(""), original.bases()
	suffixes := []string{segment.LogSuffix, segment.IndexSuffix, segment.TimeIndexSuffix}
	for i, base := range bases {
		content := func(kind int) []byte { return []byte(files[segment.Name(base, suffixes[kind])]) }
		f.Add(content(0), content(1), content(2), uint8(i), true)
		f.Add(content(0)[:200], content(1), content(2), uint8(i), false)
	}
	f.Fuzz(func(t *testing.T, log, index, timeIndex []byte, which uint8, clean bool) {
		r := newRig(t, 1)
		must(t, r.disk.MkdirAll(testDir))
		for name, content := range files {
			must(t, vfs.WriteFile(r.disk, filepath.Join(testDir, name), []byte(content)))
		}
		at := int(which) % len(bases)
		for i, content := range [][]byte{log, index, timeIndex} {
			must(t, vfs.WriteFile(r.disk, filepath.Join(testDir, segment.Name(bases[at], suffixes[i])), content))
		}
		if err := r.boot(clean); errors.Is(err, ErrOldFormat) || errors.Is(err, ErrOpenTransaction) {
			return
		} else if err != nil {
			t.Fatal(err)
		}
		if errors.Is(r.scrubAll(), ErrOldFormat) {
			return
		}
		r.put("after", "wards")
		next, others := int64(0), 0
		for _, b := range r.batches() {
			if b.BaseOffset() < next {
				t.Fatalf("offset %d follows %d", b.BaseOffset(), next-1)
			}
			if next = b.NextOffset(); b.BaseOffset() < bases[at] || at+1 < len(bases) && b.BaseOffset() >= bases[at+1] {
				others++
			}
		}
		if want := int(bases[at]); next != r.EndOffset() || others < want || at+1 < len(bases) && others != want+15-int(bases[at+1]) {
			t.Fatalf("read %d batches of other segments, up to offset %d of %d", others, next, r.EndOffset())
		}
		_, _ = r.AppendAsFollower(log) // Whether it is taken or refused, the log must stay readable.
		r.batches()
		r.stop()
	})
}

// scrubAll does what the daemon's upkeep does until all old data is checked and repaired.
func (r *rig) scrubAll() error {
	for range 1000 {
		read, err := r.Scrub(500)
		if err = errors.Join(err, r.Maintain()); read == 0 || err != nil {
			return err
		}
	}
	return errors.New("scrubbing never ends")
}

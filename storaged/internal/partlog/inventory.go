package partlog

import (
	"bytes"
	"cmp"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/cordwood-io/cordwood/storaged/internal/segment"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
)

// Here each segment starts where the last one ends, even after compaction, so a gap between two is a
// loss. The inventory lists the exceptions: what Kafka wrote, and losses that have been reported. It
// also lists the segments that hold batches, as of up to a minute ago.

// InventoryFile has a suffix that makes Kafka remove it on loading the log. Kafka's compaction leaves
// gaps, so the file must not outlast it.
const InventoryFile = "cordwood-segments" + segment.Deleted

// gap is the offsets in [from, to).
type gap struct{ from, to int64 }

// gaps rises, and no two of them touch.
type gaps []gap

func (gs gaps) with(g gap) gaps {
	if g.from >= g.to {
		return gs
	}
	var all gaps
	for _, other := range gs {
		if other.to < g.from || other.from > g.to {
			all = append(all, other)
		} else {
			g = gap{min(g.from, other.from), max(g.to, other.to)}
		}
	}
	all = append(all, g)
	slices.SortFunc(all, func(a, b gap) int { return cmp.Compare(a.from, b.from) })
	return all
}

func (gs gaps) below(offset int64) (kept gaps) {
	for _, g := range gs {
		kept = kept.with(gap{g.from, min(g.to, offset)})
	}
	return kept
}

type inventory struct {
	bases []int64
	gaps  gaps
}

const inventoryTrailer = "crc %08x\n"

func (v inventory) encode() []byte {
	text := []byte("version 0\n")
	for _, base := range v.bases {
		text = fmt.Appendf(text, "segment %d\n", base)
	}
	for _, g := range v.gaps {
		text = fmt.Appendf(text, "gap %d %d\n", g.from, g.to)
	}
	return fmt.Appendf(text, inventoryTrailer, crc32.Checksum(text, castagnoli))
}

// parseInventory accepts only what encode writes.
func parseInventory(data []byte) (v inventory, ok bool) {
	for line := range strings.Lines(string(data)) {
		var g gap
		if _, err := fmt.Sscanf(line, "segment %d\n", &g.from); err == nil {
			v.bases = append(v.bases, g.from)
		} else if _, err := fmt.Sscanf(line, "gap %d %d\n", &g.from, &g.to); err == nil {
			v.gaps = append(v.gaps, g)
		}
	}
	return v, bytes.Equal(data, v.encode())
}

// ListedSegments gives the base offsets in an InventoryFile, or none if it is garbled.
func ListedSegments(data []byte) []int64 {
	if v, ok := parseInventory(data); ok {
		return v.bases
	}
	return nil
}

// loadInventory takes a log that has none as it is.
func (r *recovery) loadInventory() error {
	data, err := readIfExists(r.dir.FS, r.path(InventoryFile))
	v, ok := parseInventory(data)
	if ok {
		r.inventoried = &v
	} else {
		v.gaps = gaps{}.with(gap{0, r.segments[len(r.segments)-1].Base()})
	}
	r.gaps.Store(&v.gaps)
	return err
}

// checkInventory reports the listed segments that are gone and were not merged into the one before. It
// loads no others, so a gap that a newer segment left is found when the one before it is first used.
func (r *recovery) checkInventory() error {
	if r.inventoried == nil {
		return nil
	}
	for _, base := range r.inventoried.bases {
		i := floor(r.segments, base)
		s, next := r.segments[i], ceiling(r.segments, i)
		if s.Base() >= base || next == segment.NoCeiling || next <= r.opts.Checkpoint.LogStart {
			continue
		}
		if err := s.Load(); err != nil {
			return err
		}
		if s.NextOffset() > base || slices.ContainsFunc(r.Damage(), func(d Damage) bool { return d.FirstOffset <= base && d.NextOffset == next }) {
			continue
		}
		r.suspect(s, true)
		if err := unlessFull(r.examine(s, next)); err != nil {
			return err
		}
	}
	return nil
}

// isLoss judges a gap between segments. It takes no lock.
func (l *Log) isLoss(from, to int64) bool {
	return from < to && to != segment.NoCeiling && to > max(l.start.Load(), l.opts.Checkpoint.LogStart) &&
		!slices.ContainsFunc(*l.gaps.Load(), func(g gap) bool { return g.from <= from && to <= g.to })
}

func (l *Log) editGaps(edit func(gaps) gaps) {
	l.locked(func() { l.gaps.Store(new(edit(*l.gaps.Load()))) })
}

// noteGap keeps a gap from being reported, or reported again, once the inventory is saved.
func (l *Log) noteGap(from, to int64) {
	l.editGaps(func(gs gaps) gaps { return gs.with(gap{from, to}) })
}

// forgetGaps is for a log that has durably been cut to offset.
func (l *Log) forgetGaps(offset int64) {
	l.editGaps(func(gs gaps) gaps { return gs.below(offset) })
}

// saveGaps is saveInventory, unless only the segments have changed. It needs syncing.
func (l *Log) saveGaps() error {
	if l.inventoried != nil && slices.Equal(l.inventoried.gaps, *l.gaps.Load()) {
		return nil
	}
	return l.saveInventory()
}

// saveInventory writes no file for a log that never had a second segment. It needs syncing.
func (l *Log) saveInventory() error {
	v, segments := inventory{gaps: *l.gaps.Load()}, l.list()
	for _, s := range segments {
		if s.Size() > 0 { // An empty one leaves no trace when it is merged.
			v.bases = append(v.bases, s.Base())
		}
	}
	old := l.inventoried
	if old == nil && len(segments) == 1 || old != nil && slices.Equal(old.bases, v.bases) && slices.Equal(old.gaps, v.gaps) {
		return nil
	}
	// After an error the file may hold either, so the next call must write.
	l.inventoried = &inventory{gaps: gaps{{}}}
	if err := vfs.ReplaceFile(l.dir.FS, l.path(InventoryFile), v.encode()); err != nil {
		return err
	}
	l.inventoried = &v
	return nil
}

func (l *Log) saveInventoryNow() error {
	l.syncing.enter()
	defer l.syncing.leave()
	return l.check("save the list of segments", l.saveInventory())
}

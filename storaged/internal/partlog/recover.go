package partlog

import (
	"cmp"
	"errors"
	"slices"

	"github.com/cordwood-io/cordwood/storaged/internal/segment"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
)

// recovery rebuilds a log's state from its files. It starts at the newest snapshot, which vouches for
// all that lies below it, and reads only what follows.
type recovery struct {
	*Log
	files *listing
	// durable is an offset below which everything had been synced: a fault there is damage, not a torn write.
	durable int64
	// from is where reading starts.
	from    int64
	unsound []int64 // snapshots
	// firstEpochStart is where the saved epochs begin, or never.
	firstEpochStart int64
}

func (r *recovery) run() error {
	err := inOrder(
		r.loadInventory, r.loadState, r.readTail, r.refuseOpenTransaction, r.removeWaste,
		r.findLostSegments, r.checkInventory, r.findLostHead, r.setOffsets, r.restoreEnd,
	)
	if err != nil {
		return err
	}
	r.locked(func() { r.setEpochs(r.epochs.below(r.end.Load() + 1).from(r.start.Load())) })
	r.forgetPassedDamage()
	r.forgetGaps(r.active.Base())
	if err := r.Sync(never); err != nil {
		return err
	}
	if !r.active.Suspected() {
		err = r.check("write the indexes", r.active.WriteIndexes())
	}
	if err == nil {
		err = r.settle(r.settlement())
	}
	if err == nil {
		err = r.repair()
	}
	if err == nil {
		err = r.saveInventoryNow()
	}
	r.background.Wait()
	return cmp.Or(r.Err(), unlessFull(err))
}

// loadState reads the small files and chooses where to start.
func (r *recovery) loadState() error {
	first, last := r.segments[0], r.segments[len(r.segments)-1]
	saved := r.opts.Checkpoint
	offset, producers, unsound, err := r.loadSnapshot(func(offset int64) bool { return offset >= first.Base() })
	if err != nil {
		return err
	}
	r.unsound, r.hasSnapshot = unsound, offset >= 0
	r.durable = max(saved.RecoveryPoint, offset)
	// Which segments can be unsealed is settled in roll.
	if n := len(r.segments); offset < 0 || r.opts.Clean {
		r.durable = max(r.durable, last.Base())
	} else if n > 1 {
		r.durable = max(r.durable, r.segments[n-2].Base())
	}

	epochsOK, err := r.loadEpochs()
	if err != nil {
		return err
	}
	abortedBelow, err := r.loadAborted(producers)
	if err != nil {
		return err
	}
	// Kafka writes the snapshot of a roll before it syncs the segment.
	unvouched := func(offset int64) bool {
		return !r.opts.Clean && offset > saved.RecoveryPoint && r.files.has(offset, segment.LogSuffix)
	}
	limit := abortedBelow
	if !epochsOK {
		limit = first.Base()
	}
	if offset > limit || unvouched(offset) {
		offset, producers, unsound, err = r.loadSnapshot(func(offset int64) bool {
			return offset >= first.Base() && offset <= limit && !unvouched(offset)
		})
		r.unsound = append(r.unsound, unsound...)
	}
	r.from = max(offset, first.Base())
	r.producers.restore(producers, r.now())
	r.dropAborted(r.from)
	return err
}

func (r *recovery) loadEpochs() (ok bool, err error) {
	data, err := readIfExists(r.dir.FS, r.path(EpochsFile))
	if err != nil {
		return false, err
	}
	if r.epochs, err = ParseEpochs(data); err != nil {
		r.opts.Logger.Warn("rebuilding the leader epochs", "file", r.path(EpochsFile), "error", err)
		r.epochsUnsaved = true
	}
	if r.firstEpochStart = never; len(r.epochs) > 0 {
		r.firstEpochStart = r.epochs[0].StartOffset
	}
	return len(r.epochs) > 0, nil
}

// loadAborted reads the .txnindex files, and returns the offset from which they are in doubt.
func (r *recovery) loadAborted(producers []Producer) (int64, error) {
	transactional := slices.ContainsFunc(producers, func(p Producer) bool { return p.CoordinatorEpoch >= 0 })
	if transactional && len(r.files.numbered[segment.TxnIndexSuffix]) == 0 {
		return r.segments[0].Base(), nil
	}
	for i, s := range r.segments {
		if !r.files.has(s.Base(), segment.TxnIndexSuffix) {
			if r.files.has(s.Base(), segment.IndexSuffix) || s.Size() == 0 {
				continue
			}
			r.abortsUnsaved = s.Base() // Whatever took the .index may have taken a .txnindex too.
			return s.Base(), nil
		}
		path := r.dir.File(s.Base(), segment.TxnIndexSuffix)
		data, err := vfs.ReadFile(r.dir.FS, path)
		if err != nil {
			return 0, err
		}
		aborted, ok := parseAborted(data, s.Base(), ceiling(r.segments, i))
		if !ok || len(data) == 0 {
			r.opts.Logger.Warn("rebuilding the index of aborted transactions", "file", path)
			r.abortsUnsaved = s.Base()
			return s.Base(), nil
		}
		r.aborted = append(r.aborted, aborted...)
	}
	return never, nil
}

// readTail checks and replays the batches from r.from on, and cuts off what a crash tore.
func (r *recovery) readTail() error {
	if done, err := r.loadCleanTail(); done || err != nil {
		return err
	}
	for i := floor(r.segments, r.from); i < len(r.segments); i++ {
		s := r.segments[i]
		var holes []segment.Hole
		var err error
		if !s.Loaded() {
			holes, err = s.Recover(r.from, r.replay)
		}
		if err != nil {
			return err
		}
		if next := ceiling(r.segments, i); next != segment.NoCeiling {
			holes = r.withGap(s, holes, next)
		}
		torn := slices.IndexFunc(holes, func(h segment.Hole) bool { return r.isTorn(h, i == len(r.segments)-1) })
		if torn >= 0 {
			if err := r.cutTail(i, holes[torn]); err != nil {
				return err
			}
			holes = holes[:torn]
		}
		if lost := r.isLoss(s.NextOffset(), ceiling(r.segments, i)); lost || len(holes) > 0 || s.CutShort() {
			r.suspect(s, lost || len(holes) > 0 && holes[len(holes)-1].Last)
		}
		if err := r.secure(s, i < len(r.segments)-1); err != nil {
			return err
		}
	}
	return nil
}

// loadCleanTail is the short way for a log whose last segment ends at its snapshot, with sound indexes.
func (r *recovery) loadCleanTail() (done bool, err error) {
	last := len(r.segments) - 1
	s := r.segments[last]
	if !r.opts.Clean || s.Loaded() || r.from < s.Base() || r.from == s.Base() && s.Size() > 0 {
		return false, nil
	}
	if err := s.Load(); err != nil {
		return false, err
	}
	if s.NextOffset() == r.from && !s.Suspected() {
		return true, nil
	}
	again, err := r.openSegment(s.Base(), segment.NoCeiling)
	if err == nil {
		s.Retire()
		r.segments[last] = again
	}
	return false, err
}

func (l *Log) replay(c *segment.Scanner) (err error) {
	b := c.Header()
	if b.IsControl() {
		if b, err = c.Batch(); err != nil {
			return err
		}
	}
	return l.observe(b, replayedAt(l.now()))
}

// withGap corrects the holes of a segment that is followed by another at next. Zeros at its end are
// only padding if nothing is missing, and an unsealed segment can lose its tail without leaving a hole.
func (r *recovery) withGap(s *segment.Segment, holes []segment.Hole, next int64) []segment.Hole {
	n, end := len(holes), s.NextOffset()
	switch endsInHole := n > 0 && holes[n-1].Last; {
	case endsInHole && end == next && holes[n-1].Blank:
		return holes[:n-1]
	case !endsInHole && end < next && end >= r.durable:
		return append(holes, segment.Hole{
			Position: s.Size(), End: s.Size(), FirstOffset: end, NextOffset: end,
			Cause: errors.New("the file ends early"), Last: true, Blank: true, Unwritten: true,
		})
	}
	return holes
}

// isTorn tells a write that a crash interrupted from damage. A disk may write unsynced pages in any
// order, so sound batches can follow a torn one.
func (r *recovery) isTorn(h segment.Hole, lastSegment bool) bool {
	return h.FirstOffset >= r.durable && (h.Last && lastSegment || h.Unwritten && !r.opts.Clean)
}

// cutTail ends the log at a hole in the ith segment. Unless the hole is all that goes and is plainly
// unwritten, the bytes are kept.
func (r *recovery) cutTail(i int, h segment.Hole) error {
	s, later := r.segments[i], r.segments[i+1:]
	if !h.Blank || !h.Last || len(later) > 0 {
		r.opts.Logger.Warn("cutting off the torn tail of a log", "file", s.Path(), "position", h.Position, "offset", h.FirstOffset, "cause", h.Cause)
	}
	if end := max(h.End, s.Size()); !h.Unwritten || !h.Last {
		name := cutName(s.Base(), h.Position)
		if err := r.copyAside(s, h.Position, end, name); vfs.IsFull(err) {
			r.opts.Logger.Warn("no room to keep the torn tail", "file", s.Path(), "bytes", end-h.Position)
		} else if err != nil {
			return err
		}
		r.cutFiles = append(r.cutFiles, name)
	}
	r.segments = r.segments[:i+1]
	for _, s := range later {
		s.Retire()
		name := cutName(s.Base(), 0)
		r.cutFiles = append(r.cutFiles, name)
		err := inOrder(
			func() error { return r.removeFiles(s.Base(), indexSuffixes, "") },
			func() error { return r.dir.FS.Rename(s.Path(), r.path(name)) },
			r.syncDir,
		)
		if err != nil {
			return err
		}
	}
	if err := s.Cut(h.Position); err != nil || h.Last {
		return err
	}
	r.setEpochs(r.epochs.below(s.NextOffset()))
	return r.rebuildProducers(s.NextOffset())
}

// secure makes what the last process wrote to a segment durable, and its indexes right.
func (r *recovery) secure(s *segment.Segment, sealed bool) (err error) {
	switch {
	case !sealed && !r.copying && r.producers.firstOpen() != never:
		return nil // The log is about to be refused, and goes back to Kafka as it is.
	case s.Suspected():
	case sealed:
		err = s.Finish()
	default:
		err = s.WriteIndexes()
	}
	if err := unlessFull(err); err != nil {
		return err
	}
	r.newNames = true
	return r.fail(s.SyncAll())
}

func (r *recovery) removeWaste() error {
	for _, name := range r.files.waste {
		if err := vfs.RemoveIfExists(r.dir.FS, r.path(name)); err != nil {
			return err
		}
	}
	first := r.segments[0].Base()
	return r.dropSnapshots(func(offset int64) bool { return offset < first || slices.Contains(r.unsound, offset) })
}

// findLostSegments takes an index that has no .log, in a gap between two segments, as a sign that the
// .log was lost. Other such indexes are left over from deleting.
func (r *recovery) findLostSegments() error {
	for _, base := range r.files.staged("") {
		i := floor(r.segments, base)
		s := r.segments[i]
		if s.Base() == base {
			continue
		}
		if s.Base() < base && i+1 < len(r.segments) && base >= r.opts.Checkpoint.CleanerOffset {
			if err := s.Load(); err != nil {
				return err
			}
			if s.NextOffset() == base {
				r.suspect(s, true)
				if err := unlessFull(r.examine(s, r.segments[i+1].Base())); err != nil {
					return err
				}
			}
		}
		if err := r.removeFiles(base, indexSuffixes, ""); err != nil {
			return err
		}
	}
	return nil
}

func (r *recovery) setOffsets() error {
	saved := r.opts.Checkpoint
	r.activate(r.segments[len(r.segments)-1])
	start := max(saved.LogStart, r.segments[0].Base())
	end := max(r.active.NextOffset(), r.durable, start)
	r.start.Store(start)
	r.end.Store(end)
	r.SetHighWatermark(saved.HighWatermark)
	if saved.CleanerOffset <= end {
		r.cleaned.Store(saved.CleanerOffset)
	}
	r.firstOpen.Store(r.producers.firstOpen())
	return nil
}

// restoreEnd starts a segment at the end offset if the batches stop short of it. Offsets that were
// once durable are never given to other records.
func (r *recovery) restoreEnd() error {
	s, end := r.active, r.end.Load()
	if s.NextOffset() == end {
		return nil
	}
	if end == r.start.Load() { // Nothing is missing that had not been deleted.
		return r.startOver(end)
	}
	r.suspect(s, true)
	if err := r.examine(s, end); err != nil {
		return err
	}
	return r.roll(end)
}

package partlog

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/cordwood-io/cordwood/storaged/internal/segment"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
)

// Compaction and repair replace segments by Kafka's steps, so either program can finish what the other
// began. The new files are written as .cleaned and renamed to .swap, the .log last: that rename is the
// commit. Then the old segments go, and the new files take their names.

var (
	logOnly = []string{segment.LogSuffix}
	// errSuperseded ends a rewrite whose result nobody wants any more.
	errSuperseded = errors.New("the segments have changed")
)

// rewrite replaces a run of sealed segments by one that fill writes. fill returns the aborted
// transactions that remain in it. It needs rewriting.
func (l *Log) rewrite(old []*segment.Segment, fill func(*segment.Segment) ([]segment.Aborted, error)) error {
	base := old[0].Base()
	if err := l.abandon(base); err != nil {
		return err
	}
	fresh, err := segment.Create(&l.dir, base, segment.Cleaned, 0)
	if err != nil {
		return err
	}
	committed := false
	aborted, err := fill(fresh)
	if err == nil {
		err = l.prepare(fresh, old[len(old)-1], aborted)
	}
	if err == nil {
		committed, err = l.swap(old, fresh, aborted)
	}
	if committed {
		return l.fail(err)
	}
	fresh.Retire()
	if abandonErr := l.abandon(base); abandonErr != nil {
		return fmt.Errorf("clear up after %q: %w", err.Error(), abandonErr)
	}
	return err
}

// abandon removes a replacement that was not committed. Its indexes go first, since without the
// .log.cleaned they would pass for those of one that was.
func (l *Log) abandon(base int64) error {
	if _, err := l.dir.FS.Stat(l.dir.File(base, segment.LogSuffix+segment.Cleaned)); errors.Is(err, os.ErrNotExist) {
		return l.removeFiles(base, indexSuffixes, segment.Cleaned)
	} else if err != nil {
		return err
	}
	return inOrder(
		func() error { return l.removeFiles(base, segmentSuffixes, segment.Swap) },
		l.syncDir,
		func() error { return l.removeFiles(base, segmentSuffixes, segment.Cleaned) },
	)
}

func (l *Log) prepare(fresh, newestOld *segment.Segment, aborted []segment.Aborted) error {
	base := fresh.Base()
	return inOrder(
		fresh.Finish,
		fresh.SyncAll,
		func() error {
			if len(aborted) == 0 {
				return nil
			}
			return vfs.WriteFile(l.dir.FS, l.dir.File(base, segment.TxnIndexSuffix+segment.Cleaned), encodeAborted(aborted))
		},
		func() error { // Retention goes by this time where records have none.
			info, err := l.dir.FS.Stat(newestOld.Path())
			if errors.Is(err, os.ErrNotExist) {
				return errSuperseded
			} else if err != nil {
				return err
			}
			return l.dir.FS.SetModTime(l.dir.File(base, segment.LogSuffix+segment.Cleaned), info.ModTime)
		},
		l.syncDir,
		func() error { return l.restage(base, indexSuffixes, segment.Cleaned, segment.Swap) },
		l.syncDir,
	)
}

func (l *Log) swap(old []*segment.Segment, fresh *segment.Segment, aborted []segment.Aborted) (committed bool, err error) {
	l.reshaping.Lock()
	defer l.reshaping.Unlock()
	base, segments := fresh.Base(), l.list()
	at := floor(segments, base)
	if segments[at] != old[0] {
		return false, errSuperseded
	}
	if err := cmp.Or(l.writable(), l.saveAbortedNow()); err != nil {
		return false, err
	}
	if err := l.dir.Restage(base, segment.LogSuffix, segment.Cleaned, segment.Swap); err != nil {
		return false, err
	}
	next := segments[at+len(old)].Base()
	l.locked(func() {
		l.segments = slices.Concat(l.segments[:at], []*segment.Segment{fresh}, l.segments[at+len(old):])
		l.aborted = slices.Concat(markedIn(l.aborted, 0, base), aborted, markedIn(l.aborted, next, never))
	})
	err = l.syncDir()
	for _, s := range old {
		if s.Retire(); err == nil {
			err = l.discard(s)
		}
	}
	if err == nil {
		err = l.install(base)
	}
	return true, err
}

func (l *Log) saveAbortedNow() error {
	l.syncing.enter()
	defer l.syncing.leave()
	return l.saveAborted()
}

// install gives a committed replacement its names, once the old segments have lost theirs.
func (l *Log) install(base int64) error {
	return inOrder(
		l.syncDir,
		func() error { return l.restage(base, logOnly, segment.Swap, "") },
		l.syncDir,
		func() error { return l.restage(base, indexSuffixes, segment.Swap, "") },
		l.syncDir,
	)
}

// staged returns the bases of all files at a stage.
func (ls *listing) staged(stage string) (bases []int64) {
	for _, suffix := range segmentSuffixes {
		bases = append(bases, ls.numbered[suffix+stage]...)
	}
	slices.Sort(bases)
	return slices.Compact(bases)
}

// finishSwaps completes the replacements that a crash left committed and removes the others.
func (l *Log) finishSwaps(ls *listing) (changed bool, err error) {
	cleaned, swaps := ls.staged(segment.Cleaned), ls.staged(segment.Swap)
	if len(cleaned)+len(swaps) == 0 {
		return false, nil
	}
	err = l.syncDir()
	for _, base := range swaps {
		switch {
		case err != nil:
		case slices.Contains(cleaned, base):
			err = l.removeFiles(base, segmentSuffixes, segment.Swap)
		case ls.has(base, segment.LogSuffix+segment.Swap):
			err = inOrder(func() error { return l.removeReplaced(ls, base) }, func() error { return l.install(base) })
		default:
			err = l.install(base)
		}
	}
	if err == nil {
		err = l.syncDir()
	}
	for _, base := range cleaned {
		if err == nil {
			err = l.removeFiles(base, segmentSuffixes, segment.Cleaned)
		}
	}
	return true, cmp.Or(err, l.syncDir())
}

func (l *Log) removeReplaced(ls *listing, base int64) error {
	next, err := segment.StagedEnd(&l.dir, base)
	for _, old := range ls.staged("") {
		if err == nil && old >= base && old < max(next, base+1) {
			err = l.removeFiles(old, segmentSuffixes, "")
		}
	}
	return err
}

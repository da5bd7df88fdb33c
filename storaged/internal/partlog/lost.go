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

// standIn reports the offsets in [base, next) as lost with their files, and returns an empty segment
// to take their place. From then on they are damage like any other.
func (l *Log) standIn(base, next int64, cause error) (*segment.Segment, error) {
	d := Damage{Path: l.dir.File(base, segment.LogSuffix), FirstOffset: base, NextOffset: next, base: base}
	// The report is durable first, since the new segment hides that a file was missing.
	err := vfs.ReplaceFile(l.dir.FS, l.path(d.name()), nil)
	if err == nil {
		d.KeptIn = l.path(d.name())
	}
	if l.report(d, cause); err != nil {
		return nil, err
	}
	l.noteGap(base, next)
	empty, err := segment.Create(&l.dir, base, "", 0)
	if err != nil {
		return nil, err
	}
	if err := inOrder(func() error { return l.ageLike(base, next) }, empty.SyncAll, l.syncDir); err != nil {
		empty.Retire()
		return nil, errors.Join(err, empty.Unlink())
	}
	return empty, nil
}

// ageLike has an empty segment expire with the next. Retention goes by the time of its file.
func (l *Log) ageLike(base, next int64) error {
	info, err := l.dir.FS.Stat(l.dir.File(next, segment.LogSuffix))
	if err != nil {
		return err
	}
	return l.dir.FS.SetModTime(l.dir.File(base, segment.LogSuffix), info.ModTime)
}

// CheckFiles lists the directory, and reports the segments that were removed under the open log as
// damage. The loss of the active one stops the log's writes. Call it about once a minute.
func (l *Log) CheckFiles() error {
	l.reshaping.Lock()
	missing, err := l.findMissing()
	if err == nil && len(missing) == 0 {
		err = l.saveInventoryNow()
	}
	l.reshaping.Unlock()
	if err != nil || len(missing) == 0 {
		return unlessFull(err)
	}
	return l.exclusively(l.replaceMissing)
}

// findMissing returns the indexes of the sealed segments that have no .log. It needs reshaping.
func (l *Log) findMissing() (missing []int, err error) {
	if err := l.writable(); err != nil {
		return nil, err
	}
	segments := l.list() // A segment has its file before it joins the list.
	ls, err := l.listFiles()
	if err != nil {
		return nil, l.check("list the files", err)
	}
	for i, s := range segments {
		switch {
		case ls.has(s.Base(), segment.LogSuffix):
		case i == len(segments)-1:
			return nil, l.fail(fmt.Errorf("%s has been removed", s.Path()))
		default:
			missing = append(missing, i)
		}
	}
	return missing, nil
}

// replaceMissing needs all that exclusively takes.
func (l *Log) replaceMissing() error {
	l.syncing.enter()
	defer l.syncing.leave()
	sealErr := l.seal()
	missing, err := l.findMissing()
	if err = cmp.Or(sealErr, err); err != nil {
		return err
	}
	l.cutting.Lock() // No reader may take the new file for the old.
	defer l.cutting.Unlock()
	for _, i := range slices.Backward(missing) {
		segments := slices.Clone(l.list())
		gone := segments[i]
		if segments[i], err = l.standIn(gone.Base(), segments[i+1].Base(), errors.New("the file has been removed")); err != nil {
			return l.check("replace a missing segment", err)
		}
		l.locked(func() { l.segments = segments })
		gone.Retire()
	}
	return l.check("save the list of segments", unlessFull(l.saveInventory()))
}

// noteMissing has Maintain check the files if err says that one is gone.
func (l *Log) noteMissing(err error) {
	if errors.Is(err, os.ErrNotExist) {
		l.missing.Store(true)
	}
}

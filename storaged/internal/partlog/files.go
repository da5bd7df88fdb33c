package partlog

import (
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/cordwood-io/cordwood/storaged/internal/segment"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
)

// indexSuffixes are the files that accompany a .log.
var indexSuffixes = []string{segment.IndexSuffix, segment.TimeIndexSuffix, segment.TxnIndexSuffix}

var segmentSuffixes = append([]string{segment.LogSuffix}, indexSuffixes...)

// listing is the files in a partition's directory that are ours. All others are left alone.
type listing struct {
	// numbered has the rising offsets of the files with each suffix, such as ".log" or ".index.swap".
	numbered map[string][]int64
	// waste is what an earlier run had yet to remove.
	waste    []string
	cutFiles []string
	damage   []Damage
	copying  bool
}

func (ls *listing) has(offset int64, suffix string) bool {
	_, found := slices.BinarySearch(ls.numbered[suffix], offset)
	return found
}

func (l *Log) listFiles() (*listing, error) {
	entries, err := l.dir.FS.ReadDir(l.dir.Path)
	if err != nil {
		return nil, err
	}
	ls := &listing{numbered: map[string][]int64{}}
	for _, entry := range entries {
		offset, suffix, numbered := segment.ParseName(entry.Name)
		damage, damaged := l.parseDamageName(entry.Name)
		switch {
		case entry.IsDir:
		case entry.Name == copyingFile:
			ls.copying = true
		case isWaste(entry.Name, suffix):
			ls.waste = append(ls.waste, entry.Name)
		case damaged:
			ls.damage = append(ls.damage, damage)
		case strings.HasPrefix(suffix, segment.LogSuffix+".") && strings.HasSuffix(suffix, cutSuffix):
			ls.cutFiles = append(ls.cutFiles, entry.Name)
		case numbered:
			ls.numbered[suffix] = append(ls.numbered[suffix], offset)
		}
	}
	return ls, nil
}

func isWaste(name, suffix string) bool {
	if kind, deleted := strings.CutSuffix(suffix, segment.Deleted); deleted {
		return kind == segment.SnapshotSuffix || slices.Contains(segmentSuffixes, kind)
	}
	name, temporary := strings.CutSuffix(name, vfs.TempSuffix)
	return temporary && (name == EpochsFile || name == metadataFile || name == copyingFile || name == InventoryFile ||
		suffix == segment.TxnIndexSuffix+vfs.TempSuffix || suffix != "" && (strings.HasSuffix(name, DamagedSuffix) || strings.HasSuffix(name, cutSuffix)))
}

// removeFiles removes those that exist of a segment's files.
func (l *Log) removeFiles(base int64, suffixes []string, stage string) (err error) {
	for _, suffix := range suffixes {
		err = errors.Join(err, vfs.RemoveIfExists(l.dir.FS, l.dir.File(base, suffix+stage)))
	}
	return err
}

// restage renames those that exist of a segment's files.
func (l *Log) restage(base int64, suffixes []string, from, to string) error {
	for _, suffix := range suffixes {
		if err := l.dir.Restage(base, suffix, from, to); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	return nil
}

// trashed is a deleted segment whose files wait out file.delete.delay.ms.
type trashed struct{ base, since int64 }

// discard takes the files of a segment that has left the list out of use. It needs reshaping.
func (l *Log) discard(s *segment.Segment) error {
	s.Retire()
	if l.config.Load().FileDeleteDelayMs > 0 {
		l.trash = append(l.trash, trashed{s.Base(), l.now()})
		// Even a new name can lack room.
		if err := l.restage(s.Base(), segmentSuffixes, "", segment.Deleted); !vfs.IsFull(err) {
			return err
		}
	}
	return l.removeFiles(s.Base(), segmentSuffixes, "")
}

// PurgeDeleted removes the files of deleted segments now, whatever file.delete.delay.ms says.
func (l *Log) PurgeDeleted() error {
	l.reshaping.Lock()
	defer l.reshaping.Unlock()
	if l.closed.Load() {
		return ErrClosed
	}
	return l.purge(never)
}

// purge removes the segments that were deleted at or before a time. It needs reshaping.
func (l *Log) purge(deletedBy int64) error {
	for ; len(l.trash) > 0 && l.trash[0].since <= deletedBy; l.trash = l.trash[1:] {
		if err := l.removeFiles(l.trash[0].base, segmentSuffixes, segment.Deleted); err != nil {
			return l.storageError("remove deleted segments", err)
		}
	}
	return nil
}

// inOrder runs steps until one fails.
func inOrder(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

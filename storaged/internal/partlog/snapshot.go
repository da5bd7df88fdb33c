package partlog

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"slices"

	"github.com/cordwood-io/cordwood/storaged/internal/segment"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
)

// Producer is an entry of a .snapshot: one batch of a producer. The fields are in the file's order.
type Producer struct {
	ID    int64
	Epoch int16
	// LastSequence and LastOffset are -1 if the producer has written no data in this epoch.
	LastSequence     int32
	LastOffset       int64
	OffsetDelta      int32
	LastTimestamp    int64
	CoordinatorEpoch int32
	// OpenSince is the first offset of its open transaction, or -1.
	OpenSince int64
}

const (
	snapshotVersion    = 1
	snapshotCRCEnd     = 6
	snapshotHeaderSize = 10
	snapshotEntrySize  = 46
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// ParseSnapshot reads a .snapshot file.
func ParseSnapshot(data []byte) ([]Producer, error) {
	be := binary.BigEndian
	switch {
	case len(data) < snapshotHeaderSize:
		return nil, fmt.Errorf("%d bytes are too few for a snapshot", len(data))
	case be.Uint16(data) != snapshotVersion:
		return nil, fmt.Errorf("the snapshot has the unknown version %d", be.Uint16(data))
	case be.Uint32(data[2:]) != crc32.Checksum(data[snapshotCRCEnd:], castagnoli):
		return nil, errors.New("the snapshot fails its CRC")
	}
	count, body := int64(be.Uint32(data[snapshotCRCEnd:])), data[snapshotHeaderSize:]
	if count*snapshotEntrySize != int64(len(body)) {
		return nil, fmt.Errorf("the snapshot counts %d entries in %d bytes", count, len(body))
	}
	entries := make([]Producer, 0, count)
	for b := range slices.Chunk(body, snapshotEntrySize) {
		entries = append(entries, Producer{
			int64(be.Uint64(b)), int16(be.Uint16(b[8:])), int32(be.Uint32(b[10:])), int64(be.Uint64(b[14:])),
			int32(be.Uint32(b[22:])), int64(be.Uint64(b[26:])), int32(be.Uint32(b[34:])), int64(be.Uint64(b[38:])),
		})
	}
	return entries, nil
}

func encodeSnapshot(entries []Producer) []byte {
	be := binary.BigEndian
	b := be.AppendUint16(make([]byte, 0, snapshotHeaderSize+len(entries)*snapshotEntrySize), snapshotVersion)
	b = be.AppendUint32(be.AppendUint32(b, 0), uint32(len(entries)))
	for _, e := range entries {
		b = be.AppendUint16(be.AppendUint64(b, uint64(e.ID)), uint16(e.Epoch))
		b = be.AppendUint64(be.AppendUint32(b, uint32(e.LastSequence)), uint64(e.LastOffset))
		b = be.AppendUint64(be.AppendUint32(b, uint32(e.OffsetDelta)), uint64(e.LastTimestamp))
		b = be.AppendUint64(be.AppendUint32(b, uint32(e.CoordinatorEpoch)), uint64(e.OpenSince))
	}
	be.PutUint32(b[2:], crc32.Checksum(b[snapshotCRCEnd:], castagnoli))
	return b
}

// The functions below need syncing.

// loadSnapshot returns the newest sound snapshot that is usable, or the offset -1. It notes the
// unsound ones that it passes, for dropSnapshots.
func (l *Log) loadSnapshot(usable func(offset int64) bool) (offset int64, entries []Producer, unsound []int64, err error) {
	for _, offset := range slices.Backward(l.snapshots) {
		if !usable(offset) {
			continue
		}
		path := l.dir.File(offset, segment.SnapshotSuffix)
		data, err := vfs.ReadFile(l.dir.FS, path)
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return -1, nil, nil, err
		}
		if entries, err = ParseSnapshot(data); err == nil {
			return offset, entries, unsound, nil
		}
		l.opts.Logger.Warn("ignoring a producer snapshot", "file", path, "error", err)
		unsound = append(unsound, offset)
	}
	return -1, nil, unsound, nil
}

// saveSnapshot keeps, beside those at the base of a segment, only the newest snapshot.
func (l *Log) saveSnapshot(offset int64, data []byte) error {
	segments := l.list()
	at, exists := slices.BinarySearch(l.snapshots, offset)
	if exists || offset == segments[0].Base() && len(data) == snapshotHeaderSize && len(l.snapshots) == 0 {
		return nil
	}
	path := l.dir.File(offset, segment.SnapshotSuffix)
	if err := vfs.WriteFile(l.dir.FS, path, data); err != nil {
		return errors.Join(err, vfs.RemoveIfExists(l.dir.FS, path))
	}
	l.snapshots = slices.Insert(l.snapshots, at, offset)
	if err := l.syncDir(); err != nil {
		return err
	}
	l.locked(func() { l.hasSnapshot = true })
	atBase := func(offset int64) bool { return segments[floor(segments, offset)].Base() == offset }
	if atBase(offset) {
		return nil
	}
	return l.dropSnapshots(func(older int64) bool { return older < offset && !atBase(older) })
}

// dropSnapshots does not sync the directory.
func (l *Log) dropSnapshots(unwanted func(offset int64) bool) (err error) {
	l.snapshots = slices.DeleteFunc(l.snapshots, func(offset int64) bool {
		if err != nil || !unwanted(offset) {
			return false
		}
		err = vfs.RemoveIfExists(l.dir.FS, l.dir.File(offset, segment.SnapshotSuffix))
		return err == nil
	})
	l.locked(func() { l.hasSnapshot = len(l.snapshots) > 0 })
	return err
}

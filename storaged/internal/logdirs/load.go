package logdirs

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/cordwood-io/cordwood/internal/kafkaid"
	"github.com/cordwood-io/cordwood/storaged/internal/partlog"
	"github.com/cordwood-io/cordwood/storaged/internal/segment"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
)

// load locks and identifies every directory before it changes any, so that a refusal leaves no trace
// but the lock files.
func (s *Set) load() (err error) {
	for _, d := range s.dirs {
		if err := d.identify(); errors.Is(err, vfs.ErrLocked) {
			return fmt.Errorf("log directory %s is in use by another daemon or by Kafka; stop that one first: %w", d.path, err)
		} else if err != nil {
			d.fail(err)
		}
	}
	if s.clusterID, err = s.chooseClusterID(); err != nil {
		return err
	}
	s.nodeID = s.chooseNodeID()
	owners := map[kafkaid.ID]string{}
	for _, d := range s.dirs {
		switch {
		case !d.usable():
		case d.meta.clusterID != "" && d.meta.clusterID != s.clusterID:
			d.setState(Foreign, fmt.Errorf("log directory %s belongs to cluster %s, not %s; it is left as it is. To adopt its data, remove its %s",
				d.path, d.meta.clusterID, s.clusterID, MetaFile))
		case owners[d.meta.directoryID] != "":
			d.fail(fmt.Errorf("it has the same directory.id as %s; remove that line from the %s of the copy", owners[d.meta.directoryID], MetaFile))
		default:
			d.completeMeta()
			owners[d.meta.directoryID] = d.path
			if err := d.load(); err != nil {
				d.fail(err)
			}
		}
	}
	return nil
}

func (s *Set) chooseClusterID() (string, error) {
	if s.opts.ClusterID != "" {
		return s.opts.ClusterID, nil
	}
	var first *directory
	for _, d := range s.dirs {
		switch {
		case d.meta.clusterID == "":
		case first == nil:
			first = d
		case d.meta.clusterID != first.meta.clusterID:
			return "", fmt.Errorf("log directory %s belongs to cluster %s, but %s to cluster %s; serve them separately",
				first.path, first.meta.clusterID, d.path, d.meta.clusterID)
		}
	}
	if first == nil {
		return kafkaid.New().String(), nil
	}
	return first.meta.clusterID, nil
}

func (s *Set) chooseNodeID() int32 {
	if s.opts.NodeID >= 0 {
		return s.opts.NodeID
	}
	for _, d := range s.dirs {
		if d.meta.nodeID >= 0 {
			return d.meta.nodeID
		}
	}
	return 1
}

// identify takes the lock and reads meta.properties.
func (d *directory) identify() (err error) {
	if err := makeDurableDir(d.fs, d.path); err != nil {
		return err
	}
	if d.lock, err = d.fs.Lock(d.join(lockFile)); err != nil {
		return err
	}
	data, err := d.readIfExists(MetaFile)
	d.meta, d.metaUnsaved = parseMeta(data), bytes.ContainsRune(data, 0)
	return err
}

// makeDurableDir creates what is missing of path so that a power cut cannot undo it.
func makeDurableDir(fsys vfs.FS, path string) error {
	if _, err := fsys.Stat(path); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	if err := makeDurableDir(fsys, filepath.Dir(path)); err != nil {
		return err
	}
	if err := fsys.MkdirAll(path); err != nil {
		return err
	}
	return fsys.SyncDir(filepath.Dir(path))
}

func (d *directory) readIfExists(name string) ([]byte, error) {
	data, err := vfs.ReadFile(d.fs, d.join(name))
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

func (d *directory) completeMeta() {
	found := d.meta
	d.meta.clusterID, d.meta.nodeID = d.set.clusterID, d.set.nodeID
	if d.meta.directoryID.IsZero() {
		d.meta.directoryID = kafkaid.New()
	}
	d.metaUnsaved = d.metaUnsaved || d.meta != found
}

// load lists the partitions and gives each its checkpoint entries.
func (d *directory) load() error {
	entries, err := d.fs.ReadDir(d.path)
	if err != nil {
		return err
	}
	clean := slices.Contains(entries, vfs.Entry{Name: CleanShutdownFile})
	var found []*partition
	for _, entry := range entries {
		if id, ok := ParsePartitionName(entry.Name); ok && entry.IsDir {
			if p := d.examine(id); p != nil {
				p.clean = clean
				found = append(found, p)
			}
		} else if entry.IsDir && trashPattern.MatchString(entry.Name) {
			d.trash = append(d.trash, entry.Name)
		}
	}
	for _, p := range found {
		d.set.add(p)
	}
	d.listed = true
	if err := d.loadCheckpoints(found); err != nil {
		return err
	}
	if clean {
		if err := d.fs.Remove(d.join(CleanShutdownFile)); err != nil {
			return err
		}
	}
	// Even with no marker in sight: a killed process may have removed it and not synced.
	if err := d.fs.SyncDir(d.path); err != nil {
		return err
	}
	if err := d.saveMeta(); err != nil && !vfs.IsFull(err) {
		return err
	}
	return d.measure(nil)
}

// examine returns the partition in the directory named after id. It returns nil if there is none, or
// if the name is all that it shares with one. What cannot be read counts as a partition.
func (d *directory) examine(id partlog.ID) *partition {
	p := &partition{id: id, dir: d}
	topicID, err := partlog.ReadTopicID(d.fs, p.path())
	if p.topicID = topicID; err != nil || !topicID.IsZero() {
		return p
	}
	entries, err := d.fs.ReadDir(p.path())
	if errors.Is(err, os.ErrNotExist) || err == nil && !slices.ContainsFunc(entries, isSegmentFile) {
		return nil
	}
	return p
}

func isSegmentFile(entry vfs.Entry) bool {
	_, _, ok := segment.ParseName(entry.Name)
	return ok
}

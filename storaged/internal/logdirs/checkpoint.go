package logdirs

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cordwood-io/cordwood/storaged/internal/partlog"
)

// checkpointFiles are the files that each keep one offset for every partition of a directory. The
// log start comes first: it alone cannot be worked out again, so it gets the room if there is little.
var checkpointFiles = [...]struct {
	name  string
	field func(*partlog.Checkpoint) *int64
}{
	{LogStartFile, func(c *partlog.Checkpoint) *int64 { return &c.LogStart }},
	{RecoveryPointFile, func(c *partlog.Checkpoint) *int64 { return &c.RecoveryPoint }},
	{"replication-offset-checkpoint", func(c *partlog.Checkpoint) *int64 { return &c.HighWatermark }},
	{"cleaner-offset-checkpoint", func(c *partlog.Checkpoint) *int64 { return &c.CleanerOffset }},
}

// Names of the checkpoint files that tools read.
const (
	LogStartFile      = "log-start-offset-checkpoint"
	RecoveryPointFile = "recovery-point-offset-checkpoint"
)

// CheckpointEntry is one line of a checkpoint file.
type CheckpointEntry struct {
	ID     partlog.ID
	Offset int64
}

// ParseCheckpoint reads one of the *-offset-checkpoint files. An empty one has no entries.
func ParseCheckpoint(data []byte) ([]CheckpointEntry, error) {
	// A crash can leave zeros after the text.
	text := strings.TrimRight(string(data), "\x00")
	if text == "" {
		return nil, nil
	}
	lines := strings.Split(text, "\n")
	if len(lines) < 3 || strings.TrimSpace(lines[0]) != "0" {
		return nil, fmt.Errorf("line 1: want version 0 and then a count, found %.40q", lines[0])
	}
	body, rest := lines[2:len(lines)-1], lines[len(lines)-1]
	if count, err := strconv.Atoi(strings.TrimSpace(lines[1])); err != nil || count != len(body) || rest != "" {
		return nil, fmt.Errorf("line 2: the count is %.40q, but %d whole lines follow", lines[1], len(body))
	}
	entries := make([]CheckpointEntry, len(body))
	for i, line := range body {
		var ok bool
		if entries[i], ok = parseCheckpointLine(line); !ok {
			return nil, fmt.Errorf("line %d: want a topic, a partition and an offset, found %.40q", i+3, line)
		}
	}
	return entries, nil
}

func parseCheckpointLine(line string) (CheckpointEntry, bool) {
	fields := strings.Fields(line)
	if len(fields) != 3 {
		return CheckpointEntry{}, false
	}
	number, numberErr := strconv.ParseInt(fields[1], 10, 32)
	offset, offsetErr := strconv.ParseInt(fields[2], 10, 64)
	return CheckpointEntry{partlog.ID{Topic: fields[0], Partition: int32(number)}, offset}, numberErr == nil && offsetErr == nil
}

func encodeCheckpoint(entries []CheckpointEntry) []byte {
	var text bytes.Buffer
	fmt.Fprintf(&text, "0\n%d\n", len(entries))
	for _, e := range entries {
		fmt.Fprintf(&text, "%s %d %d\n", e.ID.Topic, e.ID.Partition, e.Offset)
	}
	return text.Bytes()
}

// loadCheckpoints treats a garbled file as empty. That is safe: more is checked and compacted than
// need be, and at worst records that were deleted from the first segment show again.
func (d *directory) loadCheckpoints(partitions []*partition) error {
	byID := make(map[partlog.ID]*partition, len(partitions))
	for _, p := range partitions {
		byID[p.id] = p
	}
	for i, file := range checkpointFiles {
		data, err := d.readIfExists(file.name)
		if err != nil {
			return err
		}
		entries, err := ParseCheckpoint(data)
		if err != nil {
			d.logger.Warn("rebuilding an unreadable checkpoint file", "file", file.name, "error", err)
		}
		// Kafka cannot read a padded file.
		d.outdated[i] = err != nil || len(data) == 0 || data[len(data)-1] == 0
		for _, e := range entries {
			if p := byID[e.ID]; p != nil {
				*file.field(&p.saved) = max(e.Offset, 0)
			} else {
				d.outdated[i], d.orphans = true, true
			}
		}
	}
	for _, p := range partitions {
		p.resting = p.saved
	}
	return nil
}

// saveCheckpoints rewrites the files in which a value has changed, and otherwise does no I/O.
func (d *directory) saveCheckpoints() error {
	d.saveMu.Lock()
	defer d.saveMu.Unlock()
	if err := d.problem(); err != nil {
		return err
	}
	partitions := d.snapshot()
	for _, p := range partitions {
		if now := p.checkpoint(); now != p.saved {
			d.noteChanges(p, now)
		}
	}
	for i, file := range checkpointFiles {
		if !d.outdated[i] {
			continue
		}
		var entries []CheckpointEntry
		for _, p := range partitions {
			if offset := *file.field(&p.saved); offset > 0 {
				entries = append(entries, CheckpointEntry{p.id, offset})
			}
		}
		slices.SortFunc(entries, func(a, b CheckpointEntry) int { return CompareIDs(a.ID, b.ID) })
		if err := d.replaceFile(file.name, encodeCheckpoint(entries)); err != nil {
			return d.check(err)
		}
		d.outdated[i] = false
	}
	d.orphans = false
	return nil
}

func (d *directory) noteChanges(p *partition, now partlog.Checkpoint) {
	for i, file := range checkpointFiles {
		d.outdated[i] = d.outdated[i] || *file.field(&now) != *file.field(&p.saved)
	}
	p.saved = now
}

// dropOrphans clears the entries of partitions that are gone. It comes before a partition is created,
// which after a crash would otherwise inherit the log start of an earlier one of its name.
func (d *directory) dropOrphans() error {
	d.saveMu.Lock()
	orphans := d.orphans
	d.saveMu.Unlock()
	if !orphans {
		return nil
	}
	return d.saveCheckpoints()
}

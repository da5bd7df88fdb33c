package inspect

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/cordwood-io/cordwood/storaged/internal/logdirs"
	"github.com/cordwood-io/cordwood/storaged/internal/partlog"
	"github.com/cordwood-io/cordwood/storaged/internal/segment"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
)

// VerifyCommand returns `storaged verify`.
func VerifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify DIR...",
		Short: "Check CRCs, offset order and indexes in a log directory",
		Long: `Read every byte of a log directory, or of one partition's directory, written by Cordwood or by
Kafka. Check each batch's CRC and records, the order of offsets, every index entry against the
log, and the checkpoint, snapshot and metadata files.

Each problem is printed with its file and position, and makes the exit status 1. Progress goes to
standard error. Nothing is changed. While a daemon runs, a write in progress can look like a problem.`,
		Example: `  storaged verify /var/lib/cordwood/0
  storaged verify data/orders-0
  storaged verify -o json data | jq .problems`,
		Args: cobra.MinimumNArgs(1),
	}
	return finish(cmd, func(out *printer, dirs []string) error {
		v := &verifier{out: out, report: report{Partitions: []partitionReport{}, Problems: []finding{}, Notes: []finding{}}}
		return v.run(dirs, newProgress(cmd.ErrOrStderr()))
	})
}

type report struct {
	OK         bool              `json:"ok"`
	Partitions []partitionReport `json:"partitions"`
	Problems   []finding         `json:"problems"`
	// Notes are worth knowing and are not faults.
	Notes []finding `json:"notes"`
}

type partitionReport struct {
	Path        string `json:"path"`
	Segments    int    `json:"segments"`
	Batches     int64  `json:"batches"`
	Records     int64  `json:"records"`
	Bytes       int64  `json:"bytes"`
	StartOffset int64  `json:"startOffset"`
	EndOffset   int64  `json:"endOffset"`
	Problems    int    `json:"problems"`
}

// target is a partition to verify.
type target struct {
	dir           string
	entries       []vfs.Entry
	recoveryPoint int64
	logStart      int64
}

type verifier struct {
	report
	out      *printer
	progress *progress
}

func (v *verifier) problemf(path string, position int64, format string, args ...any) {
	v.Problems = append(v.Problems, finding{path, position, fmt.Sprintf(format, args...)})
	v.say("PROBLEM  %s", v.Problems[len(v.Problems)-1])
}

func (v *verifier) notef(path string, position int64, format string, args ...any) {
	v.Notes = append(v.Notes, finding{path, position, fmt.Sprintf(format, args...)})
	v.say("note     %s", v.Notes[len(v.Notes)-1])
}

// say prints a line at once, so that results double as progress.
func (v *verifier) say(format string, args ...any) {
	v.progress.clear()
	v.out.linef(format, args...)
	_ = v.out.flush() // The error sticks, and ends the command.
}

func (v *verifier) run(dirs []string, p *progress) error {
	v.progress = p
	var targets []target
	for _, dir := range dirs {
		found, err := v.findTargets(dir)
		if err != nil {
			return err
		}
		targets = append(targets, found...)
	}
	for _, t := range targets {
		for _, base := range segmentBases(t.entries) {
			if info, err := os.Stat(filepath.Join(t.dir, segment.Name(base, segment.LogSuffix))); err == nil {
				p.total += info.Size()
			}
		}
	}
	var records, bytes int64
	for _, t := range targets {
		r := v.verifyPartition(t)
		v.Partitions, records, bytes = append(v.Partitions, r), records+r.Records, bytes+r.Bytes
	}
	v.OK = len(v.Problems) == 0
	v.say("%s, %s, %s: %s", count(len(targets), "partition"), count(records, "record"), formatBytes(bytes), count(len(v.Problems), "problem"))
	v.out.document(v.report)
	if v.OK {
		return nil
	}
	return summarize(len(v.Problems), v.Problems[0])
}

// findTargets takes dir as one partition or as a log directory, whose own files it checks.
func (v *verifier) findTargets(dir string) (targets []target, err error) {
	entries, err := vfs.OS{}.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("want a log directory or a partition's directory: %w", err)
	}
	logDir, dirs := dir, partitionDirs(dir, entries)
	switch {
	case len(segmentBases(entries)) > 0:
		logDir, dirs = filepath.Join(dir, ".."), []string{dir}
	case len(dirs) > 0 || slices.Contains(entries, vfs.Entry{Name: logdirs.MetaFile}):
		v.verifySmallFiles(dir, entries)
	default:
		return nil, fmt.Errorf("%s holds no partitions and no segments; name a log directory or a partition's directory", dir)
	}
	recoveryPoints, logStarts := checkpointed(logDir, logdirs.RecoveryPointFile), checkpointed(logDir, logdirs.LogStartFile)
	for _, dir := range dirs {
		entries, err := vfs.OS{}.ReadDir(dir)
		id, _ := partitionOf(dir)
		switch {
		case err != nil:
			v.problemf(dir, 0, "%v", err)
		case len(segmentBases(entries)) > 0:
			targets = append(targets, target{dir, entries, recoveryPoints[id], logStarts[id]})
		case recoveryPoints[id] > 0:
			v.problemf(dir, 0, "there is no segment, but %s says that the log reached offset %d", logdirs.RecoveryPointFile, recoveryPoints[id])
		}
	}
	return targets, nil
}

func (v *verifier) verifySmallFiles(dir string, entries []vfs.Entry) {
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name)
		if filepath.Ext(path) == partlog.DamagedSuffix {
			v.problemf(path, 0, "the daemon found damage and kept the bytes here; remove this file to accept the loss")
		}
		kind, ok := smallFileKind(entry.Name)
		if !ok {
			continue
		}
		content, err := os.ReadFile(path)
		if err == nil {
			_, err = kind.parse(content)
		}
		if err != nil {
			v.problemf(path, 0, "%v%s", err, willBeRebuilt)
		}
	}
}

func (v *verifier) verifyPartition(t target) partitionReport {
	problemsBefore, bases := len(v.Problems), segmentBases(t.entries)
	r := partitionReport{Path: t.dir, Segments: len(bases), StartOffset: bases[0], EndOffset: bases[0]}
	v.verifySmallFiles(t.dir, t.entries)
	v.verifyHead(t, bases[0])
	listed := v.listedSegments(t.dir)
	var last *segmentCheck
	var gaps []finding
	compacted := false
	for i, base := range bases {
		c := &segmentCheck{verifier: v, totals: &r, dir: t.dir, base: base, ceiling: segment.NoCeiling, next: base}
		if i+1 < len(bases) {
			c.ceiling = bases[i+1]
		}
		c.run()
		switch lost := func(base int64) bool { return base >= c.next && base < c.ceiling }; {
		case !c.sealed() || c.next >= c.ceiling || c.damaged:
		case c.ceiling > t.logStart && slices.ContainsFunc(listed, lost):
			v.problemf(c.file(segment.LogSuffix), c.end, "offsets %s are absent, and %s lists a segment there", span(c.next, c.ceiling-1), partlog.InventoryFile)
		default:
			gaps = append(gaps, finding{c.file(segment.LogSuffix), c.end, span(c.next, c.ceiling-1)})
		}
		last, compacted, r.EndOffset = c, compacted || c.compacted, c.next
	}
	// Only compaction leaves gaps, and the topic's policy is not on the disk.
	for _, gap := range gaps {
		if !compacted {
			v.notef(gap.File, gap.Position, "offsets %s are absent; unless the topic is compacted, a segment is missing or cut short", gap.Message)
		}
	}
	if r.EndOffset < t.recoveryPoint && !last.damaged {
		v.problemf(last.file(segment.LogSuffix), last.end, "the log ends at offset %d, but %s says that it reached %d",
			r.EndOffset, logdirs.RecoveryPointFile, t.recoveryPoint)
	}

	verdict, offsets := "ok", "empty"
	if r.Problems = len(v.Problems) - problemsBefore; r.Problems > 0 {
		verdict = "FAILED"
	}
	if r.EndOffset > r.StartOffset {
		offsets = "offsets " + span(r.StartOffset, r.EndOffset-1)
	}
	v.say("%-8s %s: %s, %s, %s, %s, %s", verdict, t.dir, offsets, count(r.Segments, "segment"), count(r.Batches, "batch"), count(r.Records, "record"), formatBytes(r.Bytes))
	return r
}

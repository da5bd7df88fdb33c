package inspect

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cordwood-io/cordwood/storaged/internal/batch"
	"github.com/cordwood-io/cordwood/storaged/internal/segment"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
)

// DumpCommand returns `storaged dump`.
func DumpCommand() *cobra.Command {
	var d dumper
	cmd := &cobra.Command{
		Use:   "dump PATH...",
		Short: "Print the batches, records, index entries or committed offsets in log files",
		Long: `Print what is in Cordwood's or Kafka's files. PATH is a .log, .index, .timeindex, .txnindex
or .snapshot file, a checkpoint or metadata file, a partition's directory or a whole log directory.
A .deleted, .damaged or .cut file is printed only when it is named itself.

Records of __consumer_offsets are shown as committed offsets and groups. Damage is reported with
its position, the dump goes on after it, and the exit status is 1. Nothing is changed.

With -o json the output is one array, in which each element has a "type".`,
		Example: `  storaged dump data/orders-0/00000000000000000000.log
  storaged dump --batches data/orders-0
  storaged dump data/__consumer_offsets-3/*.log
  storaged dump -o json data/orders-0 | jq -r '.[] | select(.type == "record") | .value'`,
		Args: cobra.MinimumNArgs(1),
	}
	cmd.Flags().BoolVar(&d.batchesOnly, "batches", false, "print the batches without their records")
	cmd.Flags().BoolVar(&d.offsets, "offsets", false, "read records as committed offsets, for a file that is not in a __consumer_offsets directory")
	return finish(cmd, func(out *printer, paths []string) error {
		d.out = out
		defer out.endItems()
		for _, path := range paths {
			if err := d.dump(path); err != nil {
				return err
			}
		}
		return summarize(d.problems, d.firstProblem)
	})
}

// summarize turns the problems that a command has printed into its error.
func summarize(problems int, first finding) error {
	switch problems {
	case 0:
		return nil
	case 1:
		return errors.New(first.String())
	}
	return fmt.Errorf("%d problems; the first is in %s", problems, first)
}

type dumper struct {
	out                  *printer
	batchesOnly, offsets bool
	files, problems      int
	firstProblem         finding
}

type fileView struct {
	Path string `json:"path"`
}

func (v fileView) String() string { return v.Path }

type paddingView struct {
	Bytes int64 `json:"bytes"`
}

func (v paddingView) String() string { return fmt.Sprintf("%d bytes of zero padding", v.Bytes) }

type abortedView struct {
	ProducerID       int64 `json:"producerId,string"`
	FirstOffset      int64 `json:"firstOffset"`
	LastOffset       int64 `json:"lastOffset"`
	LastStableOffset int64 `json:"lastStableOffset"`
}

func (v abortedView) String() string {
	return fmt.Sprintf("producer %d aborted offsets %s, last stable offset %d", v.ProducerID, span(v.FirstOffset, v.LastOffset), v.LastStableOffset)
}

func (d *dumper) problem(path string, position int64, message string) {
	f := finding{path, position, message}
	if d.problems++; d.problems == 1 {
		d.firstProblem = f
	}
	if d.out.json {
		d.out.item("problem", 1, f)
	}
	d.out.linef("  PROBLEM at position %d: %s", position, message)
}

func (d *dumper) dump(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	before := d.files
	if info.IsDir() {
		err = d.dumpDir(path)
	} else {
		d.dumpFile(path)
	}
	if err == nil && d.files == before {
		return fmt.Errorf("%s is not one of a log's files, nor a directory that holds any; see dump --help", path)
	}
	return err
}

func (d *dumper) dumpDir(dir string) error {
	entries, err := vfs.OS{}.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		// A second suffix marks a file that is not part of the log, such as a deleted segment.
		_, suffix, numbered := segment.ParseName(entry.Name)
		if _, small := smallFileKind(entry.Name); !entry.IsDir && (numbered && suffix == filepath.Ext(suffix) || small) {
			d.dumpFile(filepath.Join(dir, entry.Name))
		}
	}
	for _, partition := range partitionDirs(dir, entries) {
		if err := d.dumpDir(partition); err != nil {
			return err
		}
	}
	return nil
}

// dumpFile passes over a file of an unknown kind. It knows the others at any stage of their life.
func (d *dumper) dumpFile(path string) {
	name := filepath.Base(path)
	for _, stage := range []string{segment.Deleted, segment.Swap, segment.Cleaned} {
		name = strings.TrimSuffix(name, stage)
	}
	base, suffix, numbered := segment.ParseName(name)
	small, isSmall := smallFileKind(name)
	var dump func() error
	switch kind := filepath.Ext(name); {
	case kind == segment.LogSuffix, strings.HasPrefix(suffix, segment.LogSuffix+"."): // or bytes kept aside from one
		dump = func() error { return d.dumpLog(path, base, numbered) }
	case kind == segment.IndexSuffix:
		dump = func() error {
			x, err := readOffsetIndex(path, base)
			dumpIndex(d, "offsetEntry", x, func(e segment.OffsetEntry) fmt.Stringer { return offsetEntryView(e) })
			return err
		}
	case kind == segment.TimeIndexSuffix:
		dump = func() error {
			x, err := readTimeIndex(path, base)
			dumpIndex(d, "timeEntry", x, func(e segment.TimeEntry) fmt.Stringer { return timeEntryView(e) })
			return err
		}
	case kind == segment.TxnIndexSuffix:
		dump = func() error {
			x, err := readTxnIndex(path)
			dumpIndex(d, "abortedTransaction", x, func(e segment.Aborted) fmt.Stringer { return abortedView(e) })
			return err
		}
	case isSmall:
		dump = func() error { return d.dumpSmall(path, small) }
	default:
		return
	}
	d.files++
	d.out.item("file", 0, fileView{path})
	if err := dump(); err != nil {
		d.problem(path, 0, err.Error())
	}
}

func dumpIndex[E any](d *dumper, itemType string, x index[E], view func(E) fmt.Stringer) {
	for _, e := range x.entries {
		d.out.item(itemType, 1, view(e))
	}
	if x.padding > 0 {
		d.out.item("padding", 1, paddingView{int64(x.padding)})
	}
	if x.stray > 0 {
		d.problem(x.path, x.strayPosition(), "the file ends inside an entry")
	}
}

func (d *dumper) dumpSmall(path string, kind smallFile) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	views, err := kind.parse(content)
	for _, v := range views {
		d.out.item(kind.itemType, 1, v)
	}
	return err
}

func (d *dumper) dumpLog(path string, base int64, numbered bool) error {
	if !numbered {
		base = firstOffset(path)
	}
	offsetsTopic := d.offsets || isOffsetsPartition(filepath.Dir(path))
	return scanLog(path, base, 0, func(scanner *segment.Scanner) error {
		holes, err := scanner.Walk(func(c *segment.Scanner) error {
			d.out.item("batch", 1, viewBatch(c.Header(), c.Position()))
			if d.batchesOnly {
				return d.out.err
			}
			b, err := c.Batch()
			if err != nil {
				return err
			}
			if err := b.Each(func(r batch.Record) bool {
				d.out.item("record", 2, viewRecord(b, r, offsetsTopic))
				return true
			}); err != nil {
				d.problem(path, c.Position(), err.Error())
			}
			return d.out.err
		})
		for _, h := range holes {
			if h.Blank && h.Last {
				d.out.item("padding", 1, paddingView{h.End - h.Position})
			} else {
				d.problem(path, h.Position, describeHole(h))
			}
		}
		if err != nil {
			d.problem(path, scanner.Position(), err.Error())
		}
		return nil
	})
}

// firstOffset stands in for the base of a .log that was renamed. It is 0 if the file does not tell.
func firstOffset(path string) int64 {
	f, err := os.Open(path)
	if err != nil {
		return 0
	}
	defer f.Close() //nolint:errcheck // only read
	start := make([]byte, batch.HeaderSize)
	if vfs.ReadFull(f, start, 0) != nil {
		return 0
	}
	header, err := batch.ParseHeader(start)
	if err != nil {
		return 0
	}
	return max(header.BaseOffset(), 0)
}

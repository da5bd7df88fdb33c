package inspect

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sort"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/cordwood-io/cordwood/storaged/internal/batch"
	"github.com/cordwood-io/cordwood/storaged/internal/logdirs"
	"github.com/cordwood-io/cordwood/storaged/internal/segment"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
)

// LocateCommand returns `storaged locate`.
func LocateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "locate PARTITION_DIR (--offset N | --time T)",
		Short: "Show the way from an offset or a time to its record",
		Long: `Find a record as a broker does, and show each step: the segment chosen by its name, the index
entry found by binary search, the file position, the batches scanned from there, and the record.

The result is the first record at or after the offset or the time. The exit status is 1 if there
is none. Nothing is changed.`,
		Example: `  storaged locate data/orders-0 --offset 1234
  storaged locate data/orders-0 --time 2026-03-01T12:00:00Z
  storaged locate data/orders-0 --time 1772366400000 -o json`,
		Args: cobra.ExactArgs(1),
	}
	offset := cmd.Flags().Int64("offset", 0, "the offset to find")
	when := cmd.Flags().String("time", "", "the time to find, in RFC 3339 or as milliseconds since 1970")
	cmd.MarkFlagsOneRequired("offset", "time")
	cmd.MarkFlagsMutuallyExclusive("offset", "time")
	return finish(cmd, func(out *printer, args []string) error {
		l := &locator{dir: args[0], offset: *offset}
		if cmd.Flags().Changed("time") {
			millis, err := parseTime(*when)
			if err != nil {
				return err
			}
			l.time = &millis
		}
		if err := l.run(); err != nil {
			return err
		}
		out.document(l.route)
		l.print(out)
		return nil
	})
}

func parseTime(text string) (int64, error) {
	millis, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		var t time.Time
		t, err = time.Parse(time.RFC3339, text)
		millis = t.UnixMilli()
	}
	if err != nil || millis < 0 {
		return 0, fmt.Errorf("--time %q: want a time such as 2026-03-01T12:00:00Z, or milliseconds since 1970", text)
	}
	return millis, nil
}

// route is the way to a record.
type route struct {
	Segment segmentChoice `json:"segment"`
	// The entries are nil when the index has none at or before the target.
	TimeEntry   *timeEntryView   `json:"timeEntry"`
	OffsetEntry *offsetEntryView `json:"offsetEntry"`
	Position    int64            `json:"position"`
	Batches     []batchView      `json:"batches"`
	Record      *recordView      `json:"record"`
	Notes       []string         `json:"notes,omitempty"`
}

type segmentChoice struct {
	File       string `json:"file"`
	BaseOffset int64  `json:"baseOffset"`
	// Number counts from 1, up to Of.
	Number int `json:"number"`
	Of     int `json:"of"`
}

type locator struct {
	dir    string
	offset int64
	time   *int64 // nil when looking for the offset
	route  route
	end    int64 // the highest next offset seen
}

func (l *locator) run() error {
	entries, err := vfs.OS{}.ReadDir(l.dir)
	if err != nil {
		return err
	}
	bases := segmentBases(entries)
	if len(bases) == 0 {
		return fmt.Errorf("%s holds no segments; name a partition's directory, such as %s", l.dir, filepath.Join(l.dir, "orders-0"))
	}
	id, _ := partitionOf(l.dir)
	start := max(bases[0], checkpointed(filepath.Join(l.dir, ".."), logdirs.LogStartFile)[id])
	if l.time != nil {
		l.offset = start
	} else if l.offset < start {
		return fmt.Errorf("offset %d is before the start of %s, which is offset %d", l.offset, l.dir, start)
	}
	// A later segment has the answer if compaction took the rest of this one.
	for i := sort.Search(len(bases), func(i int) bool { return bases[i] > l.offset }) - 1; i < len(bases); i++ {
		l.route = route{Segment: segmentChoice{filepath.Join(l.dir, segment.Name(bases[i], segment.LogSuffix)), bases[i], i + 1, len(bases)}}
		l.end = max(l.end, bases[i])
		if err := l.search(bases[i], i == len(bases)-1); err != nil || l.route.Record != nil {
			return err
		}
	}
	if l.time != nil {
		return fmt.Errorf("%s has no record at or after %s", l.dir, formatTime(*l.time))
	}
	return fmt.Errorf("%s has no record at or after offset %d; the next one written gets offset %d", l.dir, l.offset, l.end)
}

// floor returns the last entry whose key is at most target.
func floor[E any](entries []E, target int64, key func(E) int64) *E {
	if i := sort.Search(len(entries), func(i int) bool { return key(entries[i]) > target }); i > 0 {
		return &entries[i-1]
	}
	return nil
}

// tolerateMissing lets the search go on without an index.
func (l *locator) tolerateMissing(err error) error {
	if !errors.Is(err, os.ErrNotExist) {
		return err
	}
	l.route.Notes = append(l.route.Notes, err.Error())
	return nil
}

func (l *locator) search(base int64, active bool) error {
	from := l.offset
	if l.time != nil {
		times, err := readTimeIndex(filepath.Join(l.dir, segment.Name(base, segment.TimeIndexSuffix)), base)
		if err := l.tolerateMissing(err); err != nil {
			return err
		}
		// A sealed segment's last entry has its latest time.
		if n := len(times.entries); !active && n > 0 && times.entries[n-1].Timestamp < *l.time {
			return nil
		}
		if e := floor(times.entries, *l.time, func(e segment.TimeEntry) int64 { return e.Timestamp }); e != nil {
			l.route.TimeEntry, from = (*timeEntryView)(e), max(from, e.Offset)
		}
	}
	offsets, err := readOffsetIndex(filepath.Join(l.dir, segment.Name(base, segment.IndexSuffix)), base)
	if err := l.tolerateMissing(err); err != nil {
		return err
	}
	if e := floor(offsets.entries, from, func(e segment.OffsetEntry) int64 { return e.Offset }); e != nil {
		if l.leadsToBatch(base, *e) {
			l.route.OffsetEntry, l.route.Position = (*offsetEntryView)(e), e.Position
		} else {
			l.route.Notes = append(l.route.Notes, fmt.Sprintf("the index entry (%s) does not match the log; run storaged verify", offsetEntryView(*e)))
		}
	}
	return scanLog(l.route.Segment.File, base, l.route.Position, l.scan)
}

func (l *locator) leadsToBatch(base int64, e segment.OffsetEntry) (sound bool) {
	return e.Position >= 0 && scanLog(l.route.Segment.File, base, e.Position, func(s *segment.Scanner) error {
		sound = s.Next() && s.Header().LastOffset() <= e.Offset
		return nil
	}) == nil && sound
}

func (l *locator) scan(s *segment.Scanner) error {
	offsetsTopic := isOffsetsPartition(l.dir)
	for l.route.Record == nil && s.Next() {
		header := s.Header()
		l.route.Batches, l.end = append(l.route.Batches, viewBatch(header, s.Position())), header.NextOffset()
		if !l.reached(header.LastOffset(), header.MaxTimestamp()) {
			continue
		}
		b, err := s.Batch()
		if err == nil {
			err = b.Each(func(r batch.Record) bool {
				if l.reached(r.Offset, r.Timestamp) {
					l.route.Record = new(viewRecord(b, r, offsetsTopic))
				}
				return l.route.Record == nil
			})
		}
		if err != nil {
			return fmt.Errorf("%s at position %d: %w", l.route.Segment.File, s.Position(), err)
		}
	}
	stop := s.Err()
	if segment.IsCorrupt(stop) {
		if holes, err := s.Walk(func(*segment.Scanner) error { return stop }); err == nil && len(holes) == 1 && holes[0].Blank {
			return nil // the padding of a preallocated file
		}
	}
	return stop
}

func (l *locator) reached(offset, timestamp int64) bool {
	return offset >= l.offset && (l.time == nil || timestamp >= *l.time)
}

func (l *locator) print(out *printer) {
	r := l.route
	step := func(name, format string, args ...any) { out.linef("%-11s%s", name, fmt.Sprintf(format, args...)) }
	reason := fmt.Sprintf("the last whose name is at most %d", l.offset)
	if l.time != nil {
		reason = "the first that reaches " + formatTime(*l.time)
	} else if r.Segment.BaseOffset > l.offset {
		reason = "the first with a later record"
	}
	step("segment", "%s (%d of %d), %s", filepath.Base(r.Segment.File), r.Segment.Number, r.Segment.Of, reason)
	if r.TimeEntry != nil {
		step("timeindex", "%s, the last entry that is not later", r.TimeEntry)
	} else if l.time != nil {
		step("timeindex", "no entry is that early")
	}
	if r.OffsetEntry != nil {
		step("index", "%s, the last entry that is not past it", r.OffsetEntry)
	} else {
		step("index", "no entry is that low")
	}
	step("position", "%d", r.Position)
	for i, b := range r.Batches {
		if i < len(r.Batches)-1 {
			step("skip", "%s", b)
		} else {
			step("read", "%s", b)
		}
	}
	step("record", "%s", r.Record)
	if l.time == nil && r.Record.Offset != l.offset {
		step("note", "there is no record at offset %d, as after compaction; this is the next one", l.offset)
	}
	for _, note := range r.Notes {
		step("note", "%s", note)
	}
}

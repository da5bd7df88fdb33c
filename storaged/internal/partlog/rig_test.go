package partlog

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/goleak"

	"github.com/cordwood-io/cordwood/internal/kafkaid"
	"github.com/cordwood-io/cordwood/storaged/internal/batch"
	"github.com/cordwood-io/cordwood/storaged/internal/segment"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs/crashfs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	testDir   = "/data/orders-0"
	startTime = 1_700_000_000_000
)

var testTopicID = kafkaid.ID{0: 1, 15: 1}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantCode(t testing.TB, err error, code *kerr.Error) {
	t.Helper()
	if got, _ := errors.AsType[*kerr.Error](err); got != code {
		t.Fatalf("got %v (%v), want %v", got, err, code)
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if g, w := fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want); g != w {
		t.Fatalf("%s:\n got %.2000s\nwant %.2000s", what, g, w)
	}
}

// underTest keeps the embedded log from hiding the method Log.
type underTest = Log

func (l *Log) appendOne(records []byte, epoch int32) (Appended, error) {
	one := [1]Append{{Records: records}}
	l.AppendAsLeader(one[:], epoch)
	return one[0].Appended, one[0].Err
}

// rig is a log with its disk, its clock and the part of a log directory that keeps its checkpoint.
type rig struct {
	testing.TB
	*underTest
	disk    *crashfs.FS
	clock   atomic.Int64
	options Options
	saved   Checkpoint
	// lazy leaves a rolled segment unsealed until something needs it sealed.
	lazy bool
}

func smallConfig() Config {
	config := DefaultConfig()
	config.SegmentBytes, config.IndexIntervalBytes, config.RetentionMs, config.FileDeleteDelayMs = 1024, 150, -1, 0
	return config
}

// newRig has not opened its log yet.
func newRig(t testing.TB, seed uint64, changes ...func(*Config)) *rig {
	r := &rig{TB: t, disk: crashfs.New(seed)}
	r.clock.Store(startTime)
	now := func() time.Time { return time.UnixMilli(r.clock.Load()) }
	r.disk.SetClock(now)
	must(t, r.disk.MkdirAll(filepath.Dir(testDir)))
	must(t, r.disk.SyncDir("/"))
	r.options = Options{Dir: testDir, ID: ID{"orders", 0}, TopicID: testTopicID, Config: smallConfig(), Now: now}
	for _, change := range changes {
		change(&r.options.Config)
	}
	return r
}

func start(t testing.TB, changes ...func(*Config)) *rig {
	r := newRig(t, 1, changes...)
	must(t, r.boot(false))
	return r
}

func (r *rig) boot(clean bool) error {
	opts := r.options
	opts.FS, opts.Checkpoint, opts.Clean, opts.SaveCheckpoint = r.disk, r.saved, clean, r.saveCheckpoint
	opts.inBackground = func(work func()) {
		if !r.lazy {
			work()
		}
	}
	log, err := Open(opts)
	if err == nil {
		r.underTest = log
	}
	return err
}

func (r *rig) saveCheckpoint() error {
	if _, err := r.disk.Usage("/"); err != nil { // a call at which to crash or fail
		return err
	}
	r.saved = r.Checkpoint()
	return nil
}

func (r *rig) stop() {
	r.Helper()
	must(r, r.Close())
	must(r, r.saveCheckpoint())
	equal(r, "files left open", r.disk.OpenFiles(), 0)
}

func (r *rig) restart() {
	r.Helper()
	r.stop()
	r.disk = r.disk.PowerCycle(crashfs.LoseAll)
	must(r, r.boot(true))
}

func (r *rig) reopenOn(disk *crashfs.FS) {
	r.Helper()
	r.disk = disk
	must(r, r.boot(false))
}

func (r *rig) configure(change func(*Config)) {
	change(&r.options.Config)
	r.SetConfig(r.options.Config)
}

func compacted(c *Config) { c.Compact, c.Delete = true, false }

// record is what a consumer sees. An empty value stands for a tombstone.
type record struct {
	offset, time int64
	epoch        int32
	key, value   string
}

func build(b batch.Builder, records ...record) batch.Batch {
	for _, r := range records {
		var value []byte
		if r.value != "" {
			value = []byte(r.value)
		}
		b.Add(r.time, []byte(r.key), value)
	}
	return b.Build()
}

// padded makes a batch of one such record about 170 bytes, so that five or six fill a segment.
func padded(text string) string { return text + strings.Repeat(".", 100-len(text)) }

// put appends and commits one record.
func (r *rig) put(key, value string) {
	r.Helper()
	_, err := r.appendOne(build(batch.Builder{}, record{time: r.clock.Load(), key: key, value: value}), max(r.LatestEpoch(), 0))
	must(r, err)
	r.SetHighWatermark(r.EndOffset())
}

// fill puts n records with keys of their own, a millisecond apart.
func (r *rig) fill(n int) {
	r.Helper()
	for range n {
		r.put(fmt.Sprintf("%04d", r.EndOffset()), padded("value"))
		r.clock.Add(1)
	}
}

func (r *rig) idempotent(id int64, epoch int16, sequence int32) batch.Batch {
	producer := &batch.Producer{ID: id, Epoch: epoch, BaseSequence: sequence}
	return build(batch.Builder{Producer: producer}, record{time: r.clock.Load(), key: "k", value: padded("v")})
}

func readBatches(l *Log, offset int64, maxBytes int) (batches []batch.Batch, next int64, err error) {
	slice, err := l.Read(offset, maxBytes, never, true)
	defer slice.Release()
	data := make([]byte, slice.Len())
	if err == nil {
		err = slice.ReadInto(data)
	}
	for err == nil && len(data) > 0 {
		var b batch.Batch
		if b, data, err = batch.Next(data); err == nil {
			batches, err = append(batches, b), b.CheckCRC()
		}
	}
	return batches, slice.NextOffset(), err
}

func allBatches(l *Log) (all []batch.Batch, err error) {
	for offset := l.StartOffset(); ; {
		batches, next, err := readBatches(l, offset, 700)
		if err != nil || len(batches) == 0 {
			return all, err
		}
		all, offset = append(all, batches...), next
	}
}

func recordsOf(t testing.TB, from int64, batches []batch.Batch) (records []record) {
	for _, b := range batches {
		must(t, b.Each(func(r batch.Record) bool {
			if r.Offset >= from && !b.IsControl() {
				records = append(records, record{r.Offset, r.Timestamp, b.LeaderEpoch(), string(r.Key), string(r.Value)})
			}
			return true
		}))
	}
	return records
}

func (r *rig) batches() []batch.Batch {
	r.Helper()
	batches, err := allBatches(r.underTest)
	must(r, err)
	return batches
}

func (r *rig) records() []record {
	r.Helper()
	return recordsOf(r, r.StartOffset(), r.batches())
}

func (r *rig) offsets() (offsets []int64) {
	r.Helper()
	for _, record := range r.records() {
		offsets = append(offsets, record.offset)
	}
	return offsets
}

func (r *rig) bases() (bases []int64) {
	for _, s := range r.list() {
		bases = append(bases, s.Base())
	}
	return bases
}

// span lists the offsets in [from, to).
func span(from, to int64) (offsets []int64) {
	for ; from < to; from++ {
		offsets = append(offsets, from)
	}
	return offsets
}

// files returns the content of the partition's files whose names end in any of the suffixes. It leaves
// out the inventory, which is no deleted file and is not rebuilt as it was.
func (r *rig) files(suffixes ...string) map[string]string {
	entries, err := r.disk.ReadDir(testDir)
	must(r, err)
	files := map[string]string{}
	for _, e := range entries {
		if !e.IsDir && e.Name != InventoryFile && slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(e.Name, suffix) }) {
			data, err := vfs.ReadFile(r.disk, filepath.Join(testDir, e.Name))
			must(r, err)
			files[e.Name] = string(data)
		}
	}
	return files
}

// edit changes a file durably. A nil result removes it.
func (r *rig) edit(name string, change func([]byte) []byte) {
	path := filepath.Join(testDir, name)
	data, err := readIfExists(r.disk, path)
	must(r, err)
	if data = change(data); data == nil {
		must(r, r.disk.Remove(path))
	} else {
		must(r, vfs.WriteFile(r.disk, path, data))
	}
	must(r, r.disk.SyncDir(testDir))
}

func logName(base int64) string { return segment.Name(base, segment.LogSuffix) }

// checkLookups compares every way of finding a record with the records that a full read gives.
func (r *rig) checkLookups(records []record) {
	r.Helper()
	var latest *record
	for i, want := range records {
		batches, _, err := readBatches(r.underTest, want.offset, 1)
		must(r, err)
		if got := recordsOf(r, want.offset, batches); len(batches) != 1 || len(got) == 0 || got[0] != want {
			r.Fatalf("reading at offset %d gave %v", want.offset, got)
		}
		first := records[slices.IndexFunc(records, func(other record) bool { return other.time >= want.time })]
		found, _, err := r.OffsetForTime(want.time)
		must(r, err)
		if found != (TimedOffset{first.offset, first.time, first.epoch}) {
			r.Fatalf("the first record at time %d is %+v, not %+v", want.time, first, found)
		}
		if got := r.EpochAt(want.offset); got != want.epoch {
			r.Fatalf("offset %d is of epoch %d, not %d", want.offset, want.epoch, got)
		}
		if latest == nil || want.time > latest.time {
			latest = &records[i]
		}
	}
	found, ok, err := r.MaxTimestamp()
	must(r, err)
	if ok != (latest != nil) || ok && found.Offset != latest.offset {
		r.Fatalf("the latest record is %+v, not %+v", latest, found)
	}
}

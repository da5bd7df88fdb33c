package partlog

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cordwood-io/cordwood/storaged/internal/segment"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs/crashfs"
)

func TestRetention(t *testing.T) {
	for name, c := range map[string]struct {
		change    func(*Config)
		committed int64
		want      []int64
	}{
		"time":                  {func(c *Config) { c.RetentionMs = 8 }, 18, []int64{10, 15}},
		"time, to the limit":    {func(c *Config) { c.RetentionMs = 9 }, 18, []int64{5, 10, 15}},
		"time, all":             {func(c *Config) { c.RetentionMs = 0 }, 18, []int64{18}},
		"size":                  {func(c *Config) { c.RetentionBytes = 8 * batchBytes }, 18, []int64{10, 15}},
		"size, to the limit":    {func(c *Config) { c.RetentionBytes = 8*batchBytes + 1 }, 18, []int64{5, 10, 15}},
		"size, all":             {func(c *Config) { c.RetentionBytes = 0 }, 18, []int64{18}},
		"only what's committed": {func(c *Config) { c.RetentionBytes = 0 }, 14, []int64{10, 15}},
		"not without delete":    {func(c *Config) { c.Delete, c.RetentionBytes, c.RetentionMs = false, 0, 0 }, 18, []int64{0, 5, 10, 15}},
	} {
		r := start(t)
		r.fill(18)
		r.SetHighWatermark(c.committed)
		r.configure(c.change)
		must(t, r.Maintain())
		equal(t, name, r.bases(), c.want)
		calls, _ := r.count("", func() { must(t, r.Maintain()) })
		equal(t, name+": calls once idle", calls, nil)
		r.restart()
		equal(t, name, r.offsets(), span(c.want[0], 18))
		equal(t, name+": files", len(r.files(segment.LogSuffix, "index")), 3*len(c.want))
	}
}

func TestDeletedFilesWaitAndSlicesOutliveThem(t *testing.T) {
	r := start(t, func(c *Config) { c.FileDeleteDelayMs = 100 })
	r.fill(12)
	want := slices.Concat(r.batches()[:5]...)
	slice, err := r.Read(0, 1<<20, never, true)
	must(t, err)
	r.AdvanceStart(5)
	for _, c := range []struct {
		wait  int64
		files int
	}{{0, 3}, {99, 3}, {1, 0}} {
		r.clock.Add(c.wait)
		must(t, r.Maintain())
		equal(t, "files waiting", len(r.files(segment.Deleted)), c.files)
	}
	var sent bytes.Buffer
	_, err = slice.WriteTo(&sent)
	must(t, err)
	equal(t, "sent", sent.Bytes(), want)
	slice.Release()

	r.AdvanceStart(10)
	must(t, errors.Join(r.Maintain(), r.PurgeDeleted()))
	equal(t, "files waiting", r.files(segment.Deleted), nil)
	r.stop()
	_, err = r.Read(10, 1, never, true)
	equal(t, "reading a closed log", err, ErrClosed)
}

func TestASliceFailsOnceTruncationMayHaveChangedIt(t *testing.T) {
	r := start(t)
	r.fill(3)
	slice, err := r.Read(1, 1<<20, never, true)
	must(t, err)
	defer slice.Release()
	must(t, r.TruncateTo(1))
	r.fill(2)
	wantCode(t, slice.ReadInto(make([]byte, slice.Len())), kerr.NotLeaderForPartition)
	_, err = slice.WriteTo(io.Discard)
	wantCode(t, err, kerr.NotLeaderForPartition)
}

func TestReadsObeyTheirLimits(t *testing.T) {
	r := start(t)
	r.fill(8)
	r.AdvanceStart(1)
	for _, c := range []struct {
		offset, limit int64
		maxBytes      int
		minOne        bool
		batches       int
		code          *kerr.Error
	}{
		{1, 8, math.MaxInt, false, 4, nil}, {1, 3, 1 << 20, false, 2, nil}, {1, 8, 3*batchBytes - 1, false, 2, nil},
		{1, 8, batchBytes - 1, false, 0, nil}, {1, 8, 0, true, 1, nil}, {5, 5, 1 << 20, true, 0, nil}, {8, 9, 1 << 20, true, 0, nil},
		{0, 8, 1 << 20, true, 0, kerr.OffsetOutOfRange}, {9, 9, 1 << 20, true, 0, kerr.OffsetOutOfRange},
	} {
		slice, err := r.Read(c.offset, c.maxBytes, c.limit, c.minOne)
		wantCode(t, err, c.code)
		if slice.Len() != c.batches*batchBytes || c.batches > 0 && slice.NextOffset() != c.offset+int64(c.batches) {
			t.Errorf("%+v: %d bytes, up to offset %d", c, slice.Len(), slice.NextOffset())
		}
		slice.Release()
	}
}

func TestDeleteRecords(t *testing.T) {
	r := start(t)
	r.fill(12)
	r.SetHighWatermark(11)
	for _, c := range []struct {
		offset, start int64
		code          *kerr.Error
	}{{7, 7, nil}, {3, 7, nil}, {12, -1, kerr.OffsetOutOfRange}, {-2, -1, kerr.OffsetOutOfRange}, {-1, 11, nil}} {
		start, err := r.DeleteRecords(c.offset)
		wantCode(t, err, c.code)
		equal(t, "start", start, c.start)
	}
	// The records below the new start need not have been synced.
	r.reopenOn(r.disk.PowerCycle(crashfs.LoseAll))
	equal(t, "after a power cut", fmt.Sprint(r.StartOffset(), r.EndOffset(), r.bases(), r.Damage()), "11 11 [11] []")
}

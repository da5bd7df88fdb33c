package partlog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/cordwood-io/cordwood/storaged/internal/batch"
	"github.com/cordwood-io/cordwood/storaged/internal/segment"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs/crashfs"
)

// closeSegment commits everything and starts a new segment.
func (r *rig) closeSegment() {
	r.Helper()
	r.SetHighWatermark(r.EndOffset())
	must(r, r.rollIf(func(*segment.Segment) bool { return true }))
}

func (r *rig) compactOnce() {
	r.Helper()
	must(r, r.Compact(r.Context(), 0))
}

func (r *rig) wantDue(want bool) {
	r.Helper()
	if ratio, due := r.NeedsCompaction(); due != want {
		r.Fatalf("due is %v at the ratio %v", due, ratio)
	}
}

func TestATombstoneStaysForDeleteRetentionMs(t *testing.T) {
	r := start(t, compacted, func(c *Config) { c.DeleteRetentionMs = 100 })
	r.put("gone", "value")
	r.put("kept", "value")
	r.put("gone", "")
	r.closeSegment()
	r.clock.Add(1000)
	r.wantDue(true)
	r.compactOnce()
	horizon, _ := r.batches()[1].DeleteHorizon()
	equal(t, "horizon and time", []int64{horizon, r.records()[1].time}, []int64{startTime + 1100, startTime})
	r.clock.Add(99)
	r.wantDue(false)
	r.compactOnce()
	equal(t, "offsets", r.offsets(), []int64{1, 2})
	r.clock.Add(1)
	r.wantDue(true)
	r.compactOnce()
	r.wantDue(false)
	equal(t, "offsets", r.offsets(), []int64{1})
	equal(t, "the end that a consumer reaches", r.batches()[1].NextOffset(), 3)
}

func TestCompactionObeysTheRatioAndTheLags(t *testing.T) {
	r := start(t, compacted)
	r.fill(10)
	r.closeSegment()
	r.compactOnce()
	r.put("0000", padded("newer"))
	r.closeSegment()
	r.wantDue(false)
	r.configure(func(c *Config) { c.MinCleanableDirtyRatio = 0.05 })
	r.wantDue(true)

	r.configure(func(c *Config) { c.MinCompactionLagMs = 100 })
	r.clock.Add(99)
	r.wantDue(false)
	r.compactOnce()
	equal(t, "offsets", r.offsets(), span(0, 11))
	r.clock.Add(1)
	r.wantDue(true)

	// The newest record of an idle log does not wait longer for being in the active segment.
	r.configure(func(c *Config) { c.MinCleanableDirtyRatio, c.MaxCompactionLagMs = 1, 200 })
	r.put("0001", "newer")
	r.wantDue(false)
	r.clock.Add(201)
	must(t, r.Maintain())
	r.wantDue(true)
	r.compactOnce()
	equal(t, "offsets", r.offsets(), span(2, 12))
}

func TestASmallKeyMapTakesMorePassesToTheSameResult(t *testing.T) {
	r := start(t, compacted, func(c *Config) { c.SegmentBytes, c.MinCleanableDirtyRatio = 8000, 0 })
	for range 3 {
		records := make([]record, 100) // more keys in one batch than the map holds
		for i := range records {
			records[i] = record{time: startTime, key: fmt.Sprint(i), value: "value"}
		}
		_, err := r.appendOne(build(batch.Builder{Compression: batch.Compression{Codec: batch.LZ4}}, records...), 0)
		must(t, err)
		r.closeSegment()
	}
	passes := 0
	for _, due := r.NeedsCompaction(); due && passes < 100; _, due = r.NeedsCompaction() {
		must(t, r.Compact(t.Context(), 40*keySlotBytes))
		passes++
	}
	equal(t, "passes and segments", fmt.Sprint(passes, r.bases()), "9 [0 300]")
	equal(t, "offsets", r.offsets(), span(200, 300))
}

func TestCompactionLeavesEnoughOfAProducerForANewReplica(t *testing.T) {
	r, follower := start(t, compacted), start(t, compacted)
	_, err := r.appendOne(r.idempotent(1, 0, 0), 0)
	must(t, err)
	r.put("k", "newer")
	r.closeSegment()
	r.compactOnce()
	equal(t, "offsets", r.offsets(), []int64{1})
	_, err = follower.AppendAsFollower(slices.Concat(r.batches()...))
	must(t, err)
	a, err := follower.appendOne(r.idempotent(1, 0, 0), 0)
	must(t, err)
	equal(t, "offset of the duplicate", a.BaseOffset, 0)
}

func TestCompactionGivesUpCleanly(t *testing.T) {
	for name, interrupt := range map[string]func(*rig, context.CancelFunc){
		"cancelled":  func(_ *rig, cancel context.CancelFunc) { cancel() },
		"switch off": func(r *rig, _ context.CancelFunc) { r.configure(func(c *Config) { c.Compact = false }) },
		"no room":    func(r *rig, _ context.CancelFunc) { r.disk.SetCapacity(r.disk.Used() + 10) },
	} {
		r := start(t, compacted)
		for range 12 {
			r.put("k", padded(""))
		}
		before := r.files("")
		ctx, cancel := context.WithCancel(t.Context())
		r.disk.Inject(func(c crashfs.Call) error {
			if c.Op == crashfs.OpCreate {
				interrupt(r, cancel)
			}
			return nil
		})
		err := r.Compact(ctx, 0)
		cancel()
		if (err == nil) != (name == "switch off") || r.Err() != nil || !maps.Equal(r.files(""), before) {
			t.Errorf("%s: %v, leaving %v", name, err, slices.Sorted(maps.Keys(r.files(""))))
		}
	}
}

// transact copies in one batch for each word of a script: "a1" is data of producer a with key 1,
// "a+" its commit and "a-" its abort.
func (r *rig) transact(script string) error {
	for word := range strings.FieldsSeq(script) {
		producer := batch.Producer{ID: int64(word[0]), BaseSequence: int32(r.EndOffset()), Transactional: true}
		b := build(batch.Builder{Producer: &producer}, record{time: r.clock.Load(), key: word[1:], value: padded(word)})
		if kind, marker := map[string]batch.ControlType{"+": batch.Commit, "-": batch.Abort}[word[1:]]; marker {
			b = batch.NewMarker(producer, batch.Marker{Type: kind}, r.clock.Load())
		}
		b.SetBaseOffset(r.EndOffset())
		b.SetLeaderEpoch(0)
		if _, err := r.AppendAsFollower(b); err != nil {
			return err
		}
		r.SetHighWatermark(r.EndOffset())
	}
	return nil
}

// committed reads as a read_committed consumer does, one batch to a fetch and all in one.
func (r *rig) committed() string {
	r.Helper()
	var results []string
	for _, maxBytes := range []int{1, 1 << 20} {
		var words []string
		for offset := r.StartOffset(); offset < r.LastStableOffset(); {
			batches, next, err := readBatches(r.underTest, offset, maxBytes)
			must(r, err)
			aborted, err := r.AbortedTransactions(offset, next)
			must(r, err)
			dropping := map[int64]bool{}
			for _, b := range batches {
				for ; len(aborted) > 0 && aborted[0].FirstOffset <= b.LastOffset(); aborted = aborted[1:] {
					dropping[aborted[0].ProducerID] = true
				}
				if marker, ok, _ := b.Marker(); ok && marker.Type == batch.Abort {
					delete(dropping, b.ProducerID())
				}
				for _, rec := range recordsOf(r, offset, []batch.Batch{b}) {
					if !dropping[b.ProducerID()] && rec.offset < r.LastStableOffset() {
						words = append(words, strings.TrimRight(rec.value, "."))
					}
				}
			}
			offset = next
		}
		results = append(results, strings.Join(words, " "))
	}
	equal(r, "read in large fetches", results[1], results[0])
	return results[0]
}

const (
	transactions    = "a1 b2 a3 b- c4 c+ b5 b6 b+ a7 a- a2 a+ c5 c- b8 b+"
	whatIsCommitted = "c4 b5 b6 a2 b8"
)

func TestAbortedTransactionsAreListedAndTheirIndexRebuilt(t *testing.T) {
	written := func() *rig {
		r := start(t)
		must(t, r.transact(transactions))
		equal(t, "committed", r.committed(), whatIsCommitted)
		r.stop()
		return r
	}
	good := written().files(segment.TxnIndexSuffix)
	first := segment.Name(0, segment.TxnIndexSuffix)
	equal(t, "the first index", good[first], string(segment.Aborted{ProducerID: 'b', FirstOffset: 1, LastOffset: 3}.AppendTo(nil)))
	for how, garble := range garbles {
		r := written()
		for name := range good {
			if how == "missing" || name == first {
				r.edit(name, garble)
			}
		}
		must(t, r.boot(true))
		equal(t, how, r.committed(), whatIsCommitted)
		equal(t, how, r.files(segment.TxnIndexSuffix), good)
	}
}

func TestAnOpenTransactionIsRefusedUnlessItIsBeingCopied(t *testing.T) {
	r := start(t)
	must(t, r.transact("a1 a+ b2 a3 a-"))
	r.restart()
	equal(t, "stable", r.LastStableOffset(), 2)
	must(t, r.transact("b+"))
	r.restart()
	equal(t, "stable and marked", fmt.Sprint(r.LastStableOffset(), r.files(copyingFile)), "6 map[]")
	must(t, r.TruncateTo(4))
	r.restart()
	equal(t, "stable and aborted", fmt.Sprint(r.LastStableOffset(), r.files(segment.TxnIndexSuffix)), "2 map[]")

	r.stop()
	r.edit(copyingFile, remove) // as Kafka would have left it
	before := r.files("")
	if err := r.boot(true); !errors.Is(err, ErrOpenTransaction) || !strings.Contains(err.Error(), "producer 98 began it at offset 2") {
		t.Errorf("Open: %v", err)
	}
	equal(t, "files", r.files(""), before)
}

func TestCompactionKeepsTransactionsRightThroughACrashAtEachCall(t *testing.T) {
	for call, crashed := 1, true; crashed; call++ {
		r := newRig(explained{t, fmt.Sprint("call ", call)}, uint64(call), compacted, func(c *Config) { c.DeleteRetentionMs = 10 })
		must(r, r.boot(false))
		must(r, r.transact(transactions))
		r.closeSegment()
		r.disk.CrashAt(call)
		for range 4 {
			r.clock.Add(10)
			if err := r.Compact(t.Context(), 0); !r.disk.Crashed() {
				must(r, err)
			}
		}
		crashed = r.disk.Crashed()
		r.reopenOn(r.disk.PowerCycle(crashfs.LoseSome))
		r.SetHighWatermark(r.EndOffset())
		equal(r, "committed", r.committed(), whatIsCommitted)
		if !crashed {
			// Producer c's last batch stays as a header, and so its marker does.
			equal(r, "records", r.offsets(), []int64{4, 6, 7, 11, 15})
			equal(r, "aborted", r.abortedList(), []segment.Aborted{{ProducerID: 'c', FirstOffset: 13, LastOffset: 14, LastStableOffset: 15}})
			equal(r, "batches", len(r.batches()), 11)
		}
	}
}

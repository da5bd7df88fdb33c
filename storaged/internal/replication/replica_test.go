package replication

import (
	"context"
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cordwood-io/cordwood/storaged/internal/batch"
	"github.com/cordwood-io/cordwood/storaged/internal/logdirs"
	"github.com/cordwood-io/cordwood/storaged/internal/partlog"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs/crashfs"
)

func TestOnlyTheLeaderServesAndFollowersCopyIt(t *testing.T) {
	c, a, b, _ := threeReplicas(t, defaults())
	large := strings.Repeat("x", 2*turnBytes-1000)
	for _, acks := range []int16{0, 1, acksAll} {
		_, err := a.tryWrite(batchOf(fmt.Sprint(acks)), acks)
		must(t, err)
	}
	if end := b.replica().Status().Log.EndOffset; end != 3 {
		t.Fatalf("acks=all was answered with a follower at offset %d", end)
	}
	a.write(large)
	c.mustHold("0", "1", "-1", large)

	_, err := b.tryWrite(batchOf("stray"), 1)
	mustBe(t, err, kerr.NotLeaderForPartition)
	_, err = b.replica().Read(ReadRequest{MaxBytes: 100, CurrentEpoch: anyEpoch})
	mustBe(t, err, kerr.NotLeaderForPartition)
}

func TestBelowTheMinimumNothingIsCommittedOrShown(t *testing.T) {
	c, a, b, last := threeReplicas(t, defaults())
	a.write("committed")
	last.stop()
	c.awaitInSync("a", "b")
	b.replica().mu.Lock() // b copies nothing more
	appended, err := appendOne(a.replica(), batchOf("in doubt"), acksAll)
	must(t, err)
	if a.replica().Settled(appended, acksAll) {
		t.Error("a write is settled with one copy")
	}
	b.dead.Store(true)
	disk := b.disk().Kill()
	b.replica().mu.Unlock()
	b.die()
	mustBe(t, a.replica().Await(t.Context(), appended, acksAll), kerr.NotEnoughReplicasAfterAppend)
	_, err = a.tryWrite(batchOf("refused"), acksAll)
	mustBe(t, err, kerr.NotEnoughReplicas)
	_, err = a.tryWrite(batchOf("one copy"), 1)
	must(t, err)
	result, err := a.replica().Read(ReadRequest{Offset: 1, MaxBytes: 1000, CurrentEpoch: anyEpoch})
	if err != nil || result.HighWatermark != 1 || result.Slice.Len() != 0 {
		t.Fatalf("a consumer gets %+v, %v", result, err)
	}

	c.start("b", disk)
	c.awaitInSync("a", "b").write("last")
	c.mustHold("committed", "in doubt", "one copy", "last")
}

func TestKIP320ClientsInAnotherEpochAreFenced(t *testing.T) {
	c, a, _, _ := threeReplicas(t, defaults())
	a.write("first")
	old, _ := a.replica().Leadership()
	a.stop()
	r := c.awaitInSync("b", "c").replica()
	epoch, _ := r.Leadership()
	for current, want := range map[int32]error{old: kerr.FencedLeaderEpoch, epoch: nil, anyEpoch: nil, epoch + 1: kerr.UnknownLeaderEpoch} {
		found, end, err := r.EpochEnd(current, old)
		if mustBe(t, err, want); err == nil && (found != old || end != 1) {
			t.Errorf("epoch %d ends at %d", found, end)
		}
		_, _, _, err = r.ListOffset(Earliest, current)
		mustBe(t, err, want)
	}
	_, err := r.AppendInEpoch(batchOf("stale"), old)
	mustBe(t, err, kerr.NotLeaderForPartition)
}

func TestKIP207LatestOffsetIsRefusedUntilTheNewLeaderKnowsIt(t *testing.T) {
	c, a, b, last := threeReplicas(t, defaults())
	last.stop()
	c.awaitInSync("a", "b")
	disk := b.kill()
	_, err := a.tryWrite(batchOf("one copy"), 1)
	must(t, err)
	a.stop()
	r := c.start("a", a.fs)
	c.until("a to lead", func() bool { return c.leader() == r })
	_, _, _, err = r.replica().ListOffset(Latest, anyEpoch)
	mustBe(t, err, kerr.OffsetNotAvailable)
	c.start("b", disk)
	c.until("the latest offset", func() bool {
		offset, _, _, _ := r.replica().ListOffset(Latest, anyEpoch)
		return offset == 1
	})
}

func TestKafka18852FollowerRefusesBatchesThatItsLeaderCannotHaveWritten(t *testing.T) {
	dirs, err := logdirs.Open(logdirs.Options{Paths: []string{"/data"}, FS: crashfs.New(1)})
	must(t, err)
	defer func() { must(t, dirs.Close()) }()
	opened, err := dirs.OpenLog(orders, ordersID, partlog.DefaultConfig())
	must(t, err)
	log := &replicaLog{Log: opened}
	later, torn := batchOf("later"), batchOf("torn")
	later.SetLeaderEpoch(4)
	torn.SetLeaderEpoch(3)
	torn[len(torn)-2]++
	if log.Copy(later, 3) == nil || log.Copy(torn, 3) == nil || log.EndOffset() != 0 {
		t.Fatalf("the log ends at %d", log.EndOffset())
	}
	must(t, log.Copy(later, 4))
}

func TestKafka8037FollowerRestartsAtALogStartInsideABatch(t *testing.T) {
	c, a, _, last := threeReplicas(t, defaults())
	last.stop()
	a.write("0")
	a.write("1", "2", "3")
	if low, err := a.replica().DeleteRecords(t.Context(), 2); err != nil || low != 2 {
		t.Fatalf("the low watermark is %d (%v)", low, err)
	}
	last = c.start("c", last.fs)
	c.awaitInSync("a", "b", "c")
	c.mustHold("1", "2", "3")
	if log := last.replica().Status().Log; log.StartOffset != 2 || log.HighWatermark < 2 {
		t.Fatalf("%+v", log)
	}
}

func idempotent(sequence uint32, value string) batch.Batch {
	const crcAt, checkedFrom, producerAt = 17, 21, 43
	b := batchOf(value)
	binary.BigEndian.PutUint64(b[producerAt:], 7)
	binary.BigEndian.PutUint16(b[producerAt+8:], 0)
	binary.BigEndian.PutUint32(b[producerAt+10:], sequence)
	binary.BigEndian.PutUint32(b[crcAt:], batch.Checksum(0, b[checkedFrom:]))
	return b
}

func TestNewLeaderKnowsAProducersRetry(t *testing.T) {
	c, a, _, _ := threeReplicas(t, defaults())
	for sequence, value := range []string{"first", "second"} {
		_, err := a.tryWrite(idempotent(uint32(sequence), value), acksAll)
		must(t, err)
	}
	a.kill()
	if again, err := c.awaitInSync("b", "c").tryWrite(idempotent(1, "second"), acksAll); err != nil || again.BaseOffset != 1 {
		t.Fatalf("the retry got offset %d (%v)", again.BaseOffset, err)
	}
	c.mustHold("first", "second")
}

func TestStandaloneReplicaSyncsBeforeItAnswers(t *testing.T) {
	disk := crashfs.New(1)
	for round := range int32(3) {
		dirs, err := logdirs.Open(logdirs.Options{Paths: []string{"/data"}, FS: disk})
		must(t, err)
		store := NewLocalStore("self")
		d := &daemon{Manager: NewManager(Options{Self: "self", Dirs: dirs, Store: store})}
		d.Apply(orders, ordersID, defaults(), store.Record(orders))
		must(t, d.Settle(t.Context()))
		if appended, err := d.tryWrite(batchOf("value"), 1); err != nil || appended.BaseOffset != int64(round) || appended.Epoch != round {
			t.Fatalf("start %d: %+v, %v", round, appended, err)
		}
		disk = disk.PowerCycle(crashfs.LoseAll)
		must(t, d.Shutdown(t.Context()))
		_ = dirs.Close() // its disk is gone
	}
}

// BenchmarkReplicate commits batches on three replicas with real files, eight in flight.
func BenchmarkReplicate(b *testing.B) {
	for _, size := range []int{100, 256 << 10} {
		b.Run(fmt.Sprint(size, "B"), func(b *testing.B) {
			c := newCluster(b, defaults(), "a", "b", "c")
			for _, name := range c.record.Replicas {
				c.startIn(name, vfs.OS{}, b.TempDir())
			}
			r, records := c.awaitInSync("a", "b", "c").replica(), batchOf(strings.Repeat("x", size))
			var window [8]Appended
			b.SetBytes(int64(size))
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				slot := &window[i%len(window)]
				var err error
				if i >= len(window) {
					must(b, r.Await(context.Background(), *slot, acksAll))
				}
				records.SetBaseOffset(0) // the last append stamped it
				*slot, err = appendOne(r, records, acksAll)
				must(b, err)
			}
		})
	}
}

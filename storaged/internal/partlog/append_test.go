package partlog

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/storaged/internal/batch"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs/crashfs"
)

// count returns how many calls of each kind on files with the suffix work makes, and the bytes that it reads.
func (r *rig) count(suffix string, work func()) (calls map[crashfs.Op]int, bytesRead int) {
	calls = map[crashfs.Op]int{}
	r.disk.Inject(func(c crashfs.Call) error {
		if strings.HasSuffix(c.Path, suffix) {
			if calls[c.Op]++; c.Op == crashfs.OpRead {
				bytesRead += c.Bytes
			}
		}
		return nil
	})
	defer r.disk.Inject(nil)
	work()
	return calls, bytesRead
}

func largeSegments(c *Config) { c.SegmentBytes, c.IndexIntervalBytes = 1<<30, 4096 }

func TestEveryTopicConfigReachesTheLogOrIsSomeoneElses(t *testing.T) {
	forReplication := []string{"min.insync.replicas", "unclean.leader.election.enable"}
	others := map[string]string{"cleanup.policy": "compact", "compression.type": "lz4", "message.timestamp.type": "LogAppendTime", "preallocate": "true"}
	seen := map[Config]string{DefaultConfig(): "the default"}
	for _, key := range v1alpha1.ConfigKeys() {
		config := DefaultConfig()
		known, err := config.Set(key.Name, key.Default)
		must(t, err)
		if want := key.Unsupported == "" && !slices.Contains(forReplication, key.Name); known != want || config != DefaultConfig() {
			t.Errorf("%s: known is %v, and its default gives %+v", key.Name, known, config)
		}
		if !known {
			continue
		}
		_, err = config.Set(key.Name, cmp.Or(others[key.Name], "7"))
		must(t, err)
		if other, same := seen[config]; same {
			t.Errorf("%s has the same effect as %s", key.Name, other)
		}
		seen[config] = key.Name
		if _, err := config.Set(key.Name, "nonsense"); err == nil {
			t.Errorf("%s takes nonsense", key.Name)
		}
	}
}

func TestTheLeaderRefusesWithKafkasCodes(t *testing.T) {
	one := func(change func(*record)) []byte {
		rec := record{time: startTime, key: "k", value: "v"}
		change(&rec)
		return build(batch.Builder{}, rec)
	}
	large := func(r *record) { r.value = strings.Repeat("v", 2000) }
	var keyless batch.Builder
	keyless.Add(startTime, nil, []byte("v"))
	flipped := one(func(*record) {})
	flipped[len(flipped)-2] ^= 1
	for name, c := range map[string]struct {
		change  func(*Config)
		records []byte
		code    *kerr.Error
	}{
		"segment.bytes":     {func(*Config) {}, one(large), kerr.RecordListTooLarge},
		"max.message.bytes": {func(c *Config) { c.MaxMessageBytes = 1000 }, one(large), kerr.MessageTooLarge},
		"CRC":               {func(*Config) {}, flipped, kerr.CorruptMessage},
		"no key":            {compacted, keyless.Build(), kerr.InvalidRecord},
		"early":             {func(c *Config) { c.TimestampBeforeMaxMs = 5 }, one(func(r *record) { r.time -= 6 }), kerr.InvalidTimestamp},
		"late":              {func(c *Config) { c.TimestampAfterMaxMs = 5 }, one(func(r *record) { r.time += 6 }), kerr.InvalidTimestamp},
		"decompressed": {
			func(c *Config) { c.MaxDecompressedMessageBytes = 50 },
			build(batch.Builder{Compression: batch.Compression{Codec: batch.Gzip}}, record{time: startTime, value: padded("")}), kerr.InvalidRecord,
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t)
			r.configure(c.change)
			_, err := r.appendOne(c.records, 0)
			wantCode(t, err, c.code)
			equal(t, "size", r.Stats().SizeBytes, 0)
		})
	}
}

func TestLogAppendTimeAndCompressionApplyLive(t *testing.T) {
	r := start(t)
	r.fill(1)
	r.configure(func(c *Config) { c.LogAppendTime, c.Recompress, c.Codec = true, true, batch.Zstd })
	sent := r.idempotent(1, 0, 0)
	r.clock.Add(50)
	first, err := r.appendOne(slices.Clone(sent), 0)
	must(t, err)
	r.clock.Add(50)
	again, err := r.appendOne(sent, 0)
	must(t, err)
	equal(t, "answers", []Appended{first, again}, slices.Repeat([]Appended{{1, 1, startTime + 51, 0}}, 2))
	equal(t, "time", r.records()[1].time, startTime+51)
	for limit, want := range map[int64]bool{1: false, 2: true} {
		slice, err := r.Read(0, 1<<20, limit, true)
		must(t, err)
		zstd, err := slice.HasZstd()
		must(t, err)
		equal(t, "zstd", zstd, want)
		slice.Release()
	}
}

func TestRolling(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*Config)
		want   []int64
	}{
		"size":                  {func(c *Config) { c.SegmentBytes = 1024 }, []int64{0, 5, 10}},
		"age":                   {func(c *Config) { c.SegmentMs = 3 }, []int64{0, 4, 8}},
		"max.compaction.lag.ms": {func(c *Config) { c.Compact, c.MaxCompactionLagMs = true, 5 }, []int64{0, 6}},
		"full index":            {func(c *Config) { c.IndexIntervalBytes, c.SegmentIndexBytes = 0, 36 }, []int64{0, 3, 6, 9}},
		"no room in any index":  {func(c *Config) { c.SegmentIndexBytes = 4 }, span(0, 12)},
	} {
		r := start(t, largeSegments)
		r.configure(c.change)
		r.fill(12)
		equal(t, name, r.bases(), c.want)
	}
}

func TestJitterShortensSegmentsByLessThanItself(t *testing.T) {
	r := start(t, largeSegments, func(c *Config) { c.SegmentMs, c.SegmentJitterMs = 10, 5 })
	r.fill(500)
	lengths := map[int64]bool{}
	for bases := r.bases(); len(bases) > 1; bases = bases[1:] {
		lengths[bases[1]-bases[0]] = true
	}
	if sorted := slices.Sorted(maps.Keys(lengths)); len(sorted) < 2 || sorted[0] < 7 || sorted[len(sorted)-1] > 11 {
		t.Errorf("segments of %v records", sorted)
	}
}

func TestRecordsWithoutTimesRollAndExpireByTheClock(t *testing.T) {
	r := start(t, func(c *Config) { c.SegmentMs, c.RetentionMs = 100, 150 })
	for range 2 {
		_, err := r.appendOne(build(batch.Builder{}, record{time: batch.NoTimestamp}), 0)
		must(t, err)
		r.clock.Add(101)
	}
	equal(t, "rolled", r.bases(), []int64{0, 1})
	r.SetHighWatermark(2)
	must(t, r.Maintain())
	equal(t, "kept", r.bases(), []int64{1})
}

func TestAFollowerWritesTheLeadersFiles(t *testing.T) {
	indexFull := func(c *Config) { c.SegmentIndexBytes = 48 }
	for _, change := range []func(*Config){func(*Config) {}, indexFull, func(c *Config) { c.SegmentMs = 2 }} {
		leader, follower, gathering := start(t, change), start(t, change), start(t, change)
		leader.fill(40)
		_, err := follower.AppendAsFollower(slices.Concat(leader.batches()...))
		must(t, err)
		var appends []Append
		for _, b := range leader.batches() {
			b.SetBaseOffset(0)
			appends = append(appends, Append{Records: b})
		}
		gathering.AppendAsLeader(appends, 0)
		for _, r := range []*rig{leader, follower, gathering} {
			r.stop()
			equal(t, "files", r.files(""), leader.files(""))
		}
	}
}

func TestAFollowerChecksEverythingFirst(t *testing.T) {
	leader, r := start(t), start(t)
	leader.fill(3)
	b := leader.batches()
	flipped := slices.Clone(b[1])
	flipped[100] ^= 1
	for _, bad := range [][]byte{slices.Concat(b[0], flipped), slices.Concat(b[1], b[0]), slices.Concat(b[0], b[1][:90])} {
		_, err := r.AppendAsFollower(bad)
		wantCode(t, err, kerr.CorruptMessage)
	}
	_, err := r.AppendAsFollower(b[1])
	must(t, err)
	_, err = r.AppendAsFollower(b[0])
	wantCode(t, err, kerr.OffsetOutOfRange)
	b[2].SetBaseOffset(1 << 40)
	_, err = r.AppendAsFollower(b[2])
	must(t, err)
	r.reopenOn(r.disk.Kill())
	equal(t, "offsets", r.offsets(), []int64{1, 1 << 40})
}

func TestAFollowerCanStartInsideABatch(t *testing.T) {
	r := start(t)
	must(t, r.Reset(11))
	b := build(batch.Builder{}, record{}, record{}, record{})
	b.SetBaseOffset(10)
	_, err := r.AppendAsFollower(b)
	must(t, err)
	equal(t, "offsets", r.offsets(), span(10, 13))
}

func TestProducersAreCheckedAsInKafka(t *testing.T) {
	r := start(t)
	for i, c := range []struct {
		epoch    int16
		sequence int32
		offset   int64
		code     *kerr.Error
	}{
		{1, math.MaxInt32 - 1, 0, nil}, // An unknown producer starts anywhere.
		{1, math.MaxInt32, 1, nil},
		{1, 1, 0, kerr.OutOfOrderSequenceNumber},
		{1, 0, 2, nil}, {1, 1, 3, nil}, {1, 2, 4, nil}, {1, 3, 5, nil},
		{1, math.MaxInt32, 1, nil},
		{1, math.MaxInt32 - 1, 0, kerr.OutOfOrderSequenceNumber}, // the sixth last
		{0, 4, 0, kerr.InvalidProducerEpoch},
		{2, 4, 0, kerr.OutOfOrderSequenceNumber},
		{2, 0, 6, nil},
		{1, 3, 0, kerr.InvalidProducerEpoch},
	} {
		a, err := r.appendOne(r.idempotent(7, c.epoch, c.sequence), 0)
		wantCode(t, err, c.code)
		equal(t, fmt.Sprint("offset of batch ", i), a.BaseOffset, c.offset)
		r.restart()
	}
}

func TestProducersAreBoundedAndExpire(t *testing.T) {
	r := newRig(t, 1)
	r.options.MaxProducerIDs, r.options.ProducerIDExpiration = 2, time.Hour
	must(t, r.boot(false))
	send := func(id int64, sequence int32, code *kerr.Error) {
		t.Helper()
		_, err := r.appendOne(r.idempotent(id, 0, sequence), 0)
		wantCode(t, err, code)
	}
	send(1, 0, nil)
	send(2, 0, nil)
	send(3, 0, kerr.ThrottlingQuotaExceeded)
	r.clock.Add(evictableAfter)
	send(1, 1, nil)
	send(3, 0, nil)
	equal(t, "producers", slices.Sorted(maps.Keys(r.producers.byID)), []int64{1, 3})
	r.clock.Add(time.Hour.Milliseconds() - 1)
	must(t, r.Maintain())
	send(1, 9, kerr.OutOfOrderSequenceNumber)
	r.clock.Add(1)
	must(t, r.Maintain())
	send(1, 9, nil)
}

func TestLogsShareOneBoundOnProducers(t *testing.T) {
	pool := &ProducerPool{MaxBytes: 100 * producerBytes}
	open := func() *rig {
		r := newRig(t, 1)
		r.options.Producers = pool
		must(t, r.boot(false))
		return r
	}
	admitted := func(r *rig, from int64) (count int64) {
		for ; count < 1000; count++ {
			if _, err := r.appendOne(r.idempotent(from+count, 0, 0), 0); err != nil {
				wantCode(t, err, kerr.ThrottlingQuotaExceeded)
				break
			}
		}
		return count
	}
	first, second := open(), open()
	equal(t, "producers of the first log", admitted(first, 1), 100)
	equal(t, "producers of the second", admitted(second, 1), producersOfRight)
	first.stop()
	equal(t, "further producers once the first has closed", admitted(second, 1000), 100-producersOfRight)
}

func TestBatchesThatArriveTogetherShareAWrite(t *testing.T) {
	r := start(t, largeSegments)
	r.fill(1)
	var appends []Append
	for _, sequence := range []int32{0, 1, 2, 3, 4, 5, 6, 7, 7, 9} {
		appends = append(appends, Append{Records: r.idempotent(1, 0, sequence)})
	}
	calls, _ := r.count("", func() { r.AppendAsLeader(appends, 0) })
	equal(t, "calls", calls, map[crashfs.Op]int{crashfs.OpWrite: 1})
	equal(t, "the duplicate", appends[8].Appended, appends[7].Appended)
	wantCode(t, appends[9].Err, kerr.OutOfOrderSequenceNumber)
	equal(t, "offsets", r.offsets(), span(0, 9))
}

func TestEpochs(t *testing.T) {
	r := start(t)
	ends := func() (all []string) {
		for epoch := range int32(8) {
			all = append(all, fmt.Sprint(r.EpochEnd(epoch)))
		}
		return all
	}
	for _, epoch := range []int32{1, 3} {
		must(t, r.AssignEpoch(epoch))
		r.fill(4)
	}
	must(t, r.AssignEpoch(4))
	must(t, r.AssignEpoch(6))
	must(t, r.SyncEpochs())
	r.reopenOn(r.disk.PowerCycle(crashfs.LoseAll))
	equal(t, "file", r.files(EpochsFile)[EpochsFile], "0\n3\n1 0\n3 4\n6 8\n")
	equal(t, "ends", ends(), []string{"0 0", "1 4", "1 4", "3 8", "3 8", "3 8", "6 8", "-1 -1"})
	equal(t, "latest and last", []int32{r.LatestEpoch(), r.LastBatchEpoch()}, []int32{6, 3})
	wantCode(t, r.AssignEpoch(5), kerr.NotLeaderForPartition)
	_, err := r.appendOne(r.idempotent(1, 0, 0), 5)
	wantCode(t, err, kerr.NotLeaderForPartition)

	must(t, r.TruncateTo(6))
	r.SetHighWatermark(6)
	r.AdvanceStart(5)
	r.restart()
	equal(t, "file", r.files(EpochsFile)[EpochsFile], "0\n1\n3 5\n")
	r.AdvanceStart(9)
	equal(t, "start and last epoch", []int64{r.StartOffset(), int64(r.LastBatchEpoch())}, []int64{6, -1})
}

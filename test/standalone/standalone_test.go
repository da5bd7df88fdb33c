package standalone

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cordwood-io/cordwood/test/internal/await"
	"github.com/cordwood-io/cordwood/test/internal/daemontest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func connect(t *testing.T, d *daemontest.Daemon, options ...kgo.Opt) *kgo.Client {
	client := must(kgo.NewClient(append(options, kgo.SeedBrokers(d.Addr), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MetadataMinAge(10*time.Millisecond), kgo.RetryBackoffFn(func(int) time.Duration { return 10 * time.Millisecond }),
		kgo.RequestTimeoutOverhead(await.Timeout), kgo.RetryTimeout(await.Timeout))...))
	t.Cleanup(client.Close)
	return client
}

func admin(t *testing.T, d *daemontest.Daemon) *kadm.Client { return kadm.NewClient(connect(t, d)) }

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 2*await.Timeout)
	t.Cleanup(cancel)
	return ctx
}

func consume(t *testing.T, d *daemontest.Daemon, topic string, count int) (records []*kgo.Record) {
	t.Helper()
	consumer, ctx := connect(t, d, kgo.ConsumeTopics(topic)), bounded(t)
	defer consumer.Close()
	for len(records) < count {
		fetches := consumer.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			t.Fatalf("after %d of %d records: %v", len(records), count, err)
		}
		records = append(records, fetches.Records()...)
	}
	return records
}

func TestKillsLoseAndRepeatNothing(t *testing.T) {
	d, ctx := daemontest.Start(t, daemontest.Options{}), bounded(t)
	must(admin(t, d).CreateTopic(ctx, 1, 1, map[string]*string{"segment.bytes": new("16384")}, "t"))
	producer := connect(t, d, kgo.DefaultProduceTopic("t"), kgo.ProducerBatchMaxBytes(1024), kgo.ProducerLinger(0))

	const kills, perKill = 4, 5000
	var acknowledged atomic.Int64
	for round := range kills {
		for i := round * perKill; i < (round+1)*perKill; i++ {
			producer.Produce(ctx, kgo.StringRecord(strconv.Itoa(i)), func(_ *kgo.Record, err error) {
				if acknowledged.Add(1); err != nil {
					t.Error(err)
				}
			})
		}
		await.Until(t, "some of this round's records", func() error {
			if got := acknowledged.Load(); got <= int64(round*perKill) {
				return fmt.Errorf("%d are acknowledged", got)
			}
			return nil
		})
		d.Kill()
		d.Restart()
	}
	must(0, producer.Flush(ctx))

	for i, record := range consume(t, d, "t", kills*perKill) {
		if string(record.Value) != strconv.Itoa(i) || record.Offset != int64(i) {
			t.Fatalf("record %d is %q at offset %d", i, record.Value, record.Offset)
		}
	}
}

func TestWhatAdminCallsDidSurvivesAKill(t *testing.T) {
	d, ctx := daemontest.Start(t, daemontest.Options{Args: []string{"--config=offsets.topic.num.partitions=2"}}), bounded(t)
	before := admin(t, d)
	created := must(before.CreateTopic(ctx, 1, 1, nil, "kept"))
	must(before.CreateTopic(ctx, 1, 1, nil, "deleted"))
	must(0, must(before.UpdatePartitions(ctx, 3, "kept")).Error())
	must(before.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: "retention.ms", Value: new("1234567")}}, "kept"))
	var offsets kadm.Offsets
	offsets.AddOffset("kept", 2, 42, -1)
	offsets.AddOffset("deleted", 0, 7, -1)
	must(0, before.CommitAllOffsets(ctx, "group", offsets))
	must(before.DeleteTopic(ctx, "deleted"))
	d.Kill()
	d.Restart()

	after := admin(t, d)
	if topics := must(after.ListTopics(ctx)); len(topics) != 1 || topics["kept"].ID != created.ID || len(topics["kept"].Partitions) != 3 {
		t.Errorf("topics: %+v", topics)
	}
	configs := map[string]string{}
	for _, config := range must(after.DescribeTopicConfigs(ctx, "kept"))[0].Configs {
		configs[config.Key] = config.MaybeValue()
	}
	if configs["retention.ms"] != "1234567" {
		t.Errorf("retention.ms is %q", configs["retention.ms"])
	}
	must(after.CreateTopic(ctx, 1, 1, nil, "deleted"))
	if got := must(after.FetchOffsets(ctx, "group")); len(got) != 1 || got["kept"][2].At != 42 {
		t.Errorf("offsets: %+v", got)
	}
}

func TestADamagedListOfTopicsDeletesNothing(t *testing.T) {
	d, ctx := daemontest.Start(t, daemontest.Options{}), bounded(t)
	must(admin(t, d).CreateTopic(ctx, 1, 1, map[string]*string{"retention.ms": new("-1")}, "t"))
	must(0, connect(t, d).ProduceSync(ctx, &kgo.Record{Topic: "t", Value: []byte("old"), Timestamp: time.Unix(1e9, 0)}).FirstErr())
	d.Stop()
	list := filepath.Join(d.LogDirs[0], "cordwood-topics.json")
	must(0, os.WriteFile(list, []byte("garbage"), 0o600))
	d.Restart()

	if got := consume(t, d, "t", 1)[0]; string(got.Value) != "old" {
		t.Errorf("read %q", got.Value)
	}
	for _, config := range must(admin(t, d).DescribeTopicConfigs(ctx, "t"))[0].Configs {
		if config.Key == "retention.ms" && config.MaybeValue() != "-1" {
			t.Errorf("retention.ms became %s", config.MaybeValue())
		}
	}
	if kept := must(os.ReadFile(list + ".damaged")); string(kept) != "garbage" || !strings.Contains(d.Log(), list) {
		t.Errorf("the damage was not kept and reported: %q", kept)
	}
}

func TestThePartitionsOfAnAbsentDiskWaitForIt(t *testing.T) {
	dirs, ctx := []string{t.TempDir(), t.TempDir()}, bounded(t)
	d := daemontest.Start(t, daemontest.Options{LogDirs: dirs})
	must(admin(t, d).CreateTopic(ctx, 2, 1, nil, "t"))
	must(0, connect(t, d).ProduceSync(ctx, &kgo.Record{Topic: "t"}, &kgo.Record{Topic: "t", Partition: 1}).FirstErr())

	d.LogDirs = dirs[:1]
	d.Restart()
	offline := 0
	for _, partition := range must(admin(t, d).ListTopics(ctx))["t"].Partitions {
		if errors.Is(partition.Err, kerr.LeaderNotAvailable) {
			offline++
		}
	}
	if offline != 1 {
		t.Errorf("%d partitions are offline, want 1", offline)
	}

	d.LogDirs = dirs
	d.Restart()
	consume(t, d, "t", 2)
}

func TestTenThousandPartitionsWorkWith1024OpenFiles(t *testing.T) {
	const partitions = 10_000
	d, ctx := daemontest.Start(t, daemontest.Options{LogDirs: []string{memoryDir(t)}, OpenFiles: 1024}), bounded(t)
	must(admin(t, d).CreateTopic(ctx, partitions, 1, nil, "t"))
	var records []*kgo.Record
	for i := range int32(partitions) {
		records = append(records, &kgo.Record{Topic: "t", Partition: i, Value: []byte(strconv.Itoa(int(i)))})
	}
	must(0, connect(t, d).ProduceSync(ctx, records...).FirstErr())
	d.Kill()
	d.Restart()

	seen := map[int32]bool{}
	for _, record := range consume(t, d, "t", partitions) {
		if seen[record.Partition] || string(record.Value) != strconv.Itoa(int(record.Partition)) {
			t.Fatalf("partition %d gave %q at offset %d", record.Partition, record.Value, record.Offset)
		}
		seen[record.Partition] = true
	}
	if log := d.Log(); strings.Contains(log, "too many open files") {
		t.Error("the daemon ran out of descriptors")
	}
}

// memoryDir spares a disk tens of thousands of fsyncs, where the machine has room in memory.
func memoryDir(t *testing.T) string {
	var room syscall.Statfs_t
	if syscall.Statfs("/dev/shm", &room) != nil || room.Bavail*uint64(room.Bsize) < 1<<30 {
		return t.TempDir()
	}
	dir := must(os.MkdirTemp("/dev/shm", "cordwood"))
	t.Cleanup(func() { must(0, os.RemoveAll(dir)) })
	return dir
}

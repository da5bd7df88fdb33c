package group

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cordwood-io/cordwood/internal/kafkaid"
	"github.com/cordwood-io/cordwood/storaged/internal/logdirs"
	"github.com/cordwood-io/cordwood/storaged/internal/partlog"
	"github.com/cordwood-io/cordwood/storaged/internal/replication"
)

var offsetsPartition = partlog.ID{Topic: "__consumer_offsets"}

// onDisk is a rig on a real replica, whose segments are small.
type onDisk struct {
	*rig
	replicas *replication.Manager
	stop     func()
}

func startOnDisk(t *testing.T, dir string, compact bool) onDisk {
	logger := slog.New(slog.DiscardHandler)
	dirs, err := logdirs.Open(logdirs.Options{Paths: []string{dir}, Logger: logger})
	if err != nil {
		t.Fatal(err)
	}
	c := NewCoordinator(Options{
		Config: DefaultConfig(), Logger: logger,
		OffsetsPartitions: func() int32 { return 1 },
		Topics:            func(string) (kafkaid.ID, int32, bool) { return kafkaid.ID{1}, 1, true },
	})
	store := replication.NewLocalStore("self")
	replicas := replication.NewManager(replication.Options{
		Self: "self", Dirs: dirs, Store: store,
		OnLeadership: func(r *replication.Replica, epoch int32, leading bool) {
			if leading {
				c.Lead(0, epoch, OnReplica(r))
			} else {
				c.Resign(0)
			}
		},
	})
	config := partlog.DefaultConfig()
	config.Delete, config.Compact, config.SegmentBytes = false, compact, 2*replayBytes
	replicas.Apply(offsetsPartition, kafkaid.ID{9}, replication.Config{Log: config, FlushMessagesSet: true}, store.Record(offsetsPartition))
	if err := replicas.Settle(t.Context()); err != nil {
		t.Fatal(err)
	}
	stop := sync.OnceFunc(func() {
		err := replicas.Shutdown(t.Context())
		c.Close()
		if err := errors.Join(err, dirs.Close()); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	return onDisk{&rig{Coordinator: c, t: t}, replicas, stop}
}

func (d onDisk) until(what string, done func() bool) {
	d.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			d.t.Fatalf("waited in vain for %s", what)
		}
	}
}

func (d onDisk) awaitServing() {
	d.t.Helper()
	d.until("the groups to load", func() bool {
		_, errorCode := d.fetch("any", "t")
		return errorCode == 0
	})
}

const diskGroups, diskRounds = 10, 40

// fill commits offsets 1 to diskRounds for each group, in about 1.6 MB.
func (d onDisk) fill() {
	d.awaitServing()
	for i := range diskGroups * diskRounds {
		req := commitRequest(fmt.Sprint("g", i%diskGroups), "t", 0, int64(i/diskGroups+1))
		req.Topics[0].Partitions[0].Metadata = new(strings.Repeat("x", 4000))
		d.expect(d.send(req), nil)
	}
}

func (d onDisk) expectFilled() {
	d.t.Helper()
	d.awaitServing()
	for i := range diskGroups {
		d.expectOffset(fmt.Sprint("g", i), "t", diskRounds)
	}
}

func TestOffsetsOnAReplicaSurviveRestartsAndCompaction(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	d := startOnDisk(t, dir, false)
	d.awaitServing()
	d.expect(d.commit("early", "t", 7), nil)
	d.fill()
	d.stop()

	d = startOnDisk(t, dir, true)
	d.expectFilled()
	d.until("compaction", func() bool { return d.replicas.Replica(offsetsPartition).Status().Log.SizeBytes < 2*replayBytes })
	d.stop()

	d = startOnDisk(t, dir, true)
	d.expectFilled()
	d.expectOffset("early", "t", 7)
}

func TestGroupsWaitUntilALostCommitIsAccepted(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	d := startOnDisk(t, dir, false)
	d.awaitServing()
	d.expect(d.commit("early", "t", 7), nil)
	d.fill()
	d.stop()
	first := filepath.Join(dir, offsetsPartition.String(), "00000000000000000000.log")
	data, err := os.ReadFile(first)
	if err != nil {
		t.Fatal(err)
	}
	data[strings.Index(string(data), "early")] ^= 1
	if err := os.WriteFile(first, data, 0o600); err != nil {
		t.Fatal(err)
	}

	d = startOnDisk(t, dir, false)
	d.until("the damage to be set aside", func() bool { return len(d.replicas.Replica(offsetsPartition).Damage()) > 0 })
	d.stop()
	d = startOnDisk(t, dir, false)
	d.until("an attempt to load", func() bool { return len(d.allShards()) == 1 && d.Loaded() })
	_, errorCode := d.fetch("early", "t")
	d.expect(errorCode, kerr.CoordinatorNotAvailable)

	if err := os.Remove(d.replicas.Replica(offsetsPartition).Damage()[0].KeptIn); err != nil {
		t.Fatal(err)
	}
	d.expectFilled()
	d.expectOffset("early", "t", -1)
}

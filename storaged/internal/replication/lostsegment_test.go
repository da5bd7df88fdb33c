package replication

import (
	"fmt"
	"slices"
	"testing"

	"github.com/cordwood-io/cordwood/storaged/internal/segment"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs/crashfs"
)

func kibSegments() Config {
	config := defaults()
	config.Log.SegmentBytes = 1024
	return config
}

// fillSegments commits a value for each offset, and returns the values and the bases of the segments.
func fillSegments(t *testing.T, d *daemon) (values []string, bases []int64) {
	for i := range 60 {
		values = append(values, fmt.Sprint("value", i))
		d.write(values[i])
	}
	infos, err := d.replica().log.Load().Segments()
	must(t, err)
	for _, info := range infos {
		bases = append(bases, info.BaseOffset)
	}
	return values, bases
}

// removeSegments removes every file that is named after one of the offsets.
func removeSegments(t *testing.T, fs vfs.FS, bases ...int64) {
	const dir = "/data/orders-0/"
	entries, err := fs.ReadDir(dir)
	must(t, err)
	for _, entry := range entries {
		if base, _, ok := segment.ParseName(entry.Name); ok && slices.Contains(bases, base) {
			must(t, fs.Remove(dir+entry.Name))
		}
	}
}

func TestReplicaThatLostSegmentsWhileDownRefills(t *testing.T) {
	for name, loss := range map[string]struct{ start, from, to int }{
		"the first":                  {0, 0, 1},
		"the first three":            {0, 0, 3},
		"the first, partly deleted":  {3, 0, 1},
		"one in the middle, in full": {0, 1, 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, a, _, _ := threeReplicas(t, kibSegments())
			values, bases := fillSegments(t, a)
			_, err := a.replica().log.Load().DeleteRecords(int64(loss.start))
			must(t, err)
			a.write("last") // carries the log start to the followers
			a.stop()
			removeSegments(t, a.fs, bases[loss.from:loss.to]...)
			a = c.start("a", a.fs)
			c.awaitInSync("a", "b", "c")
			c.until("a to lead again", func() bool { return c.leader() == a })
			a.write("after")
			c.mustHold(append(values[loss.start:], "last", "after")...)
			c.until("the fault to clear", func() bool { return len(a.Faults()) == 0 })
		})
	}
}

func TestLeaderThatLosesSegmentsWhileUpStepsDownAndRefills(t *testing.T) {
	c, a, _, _ := threeReplicas(t, kibSegments())
	values, bases := fillSegments(t, a)
	epoch := c.current().State.LeaderEpoch
	removeSegments(t, a.fs, bases[0], bases[2])
	must(t, a.replica().log.Load().CheckFiles())
	c.until("a new term", func() bool { return c.current().State.LeaderEpoch > epoch })
	c.awaitInSync("a", "b", "c")
	c.mustHold(values...)
	c.until("the fault to clear", func() bool { return len(a.Faults()) == 0 })
}

func TestSoleReplicaThatLostItsHeadServesTheRestUntilTheLossIsAccepted(t *testing.T) {
	c := newCluster(t, kibSegments(), "a")
	c.start("a", crashfs.New(1))
	a := c.awaitInSync("a")
	values, bases := fillSegments(t, a)
	a.stop()
	removeSegments(t, a.fs, 0)
	c.start("a", a.fs)
	a = c.awaitInSync("a")
	a.write("after")
	c.mustHold(append(values[bases[1]:], "after")...)
	if faults := a.Faults(); len(faults) != 1 || faults[0].Reason != FaultLogDamaged {
		t.Fatalf("faults: %v", faults)
	}
	must(t, a.fs.Remove(a.replica().Damage()[0].KeptIn))
	c.until("the fault to clear", func() bool { return len(a.Faults()) == 0 })
	a.stop()
	c.start("a", a.fs)
	if faults := c.awaitInSync("a").Faults(); len(faults) > 0 {
		t.Fatalf("faults after a restart: %v", faults)
	}
}

package metrics

import (
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/cordwood-io/cordwood/internal/version"
	"github.com/cordwood-io/cordwood/storaged/internal/group"
	"github.com/cordwood-io/cordwood/storaged/internal/logdirs"
	"github.com/cordwood-io/cordwood/storaged/internal/partlog"
	"github.com/cordwood-io/cordwood/storaged/internal/replication"
)

// State is a collector that reads the daemon's layers when it is scraped, so
// that it costs nothing in between.
type State struct {
	Dirs        *logdirs.Set
	Replicas    *replication.Manager
	Groups      *group.Coordinator
	Connections func() int
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("cordwood_"+name, help, labels, nil)
}

func ofPartition(name, help string) *prometheus.Desc {
	return describe("partition_"+name, help, "topic", "partition")
}

var (
	buildInfo   = describe("build_info", "The daemon's release.", "version")
	connections = describe("connections", "Open client connections.")

	sizeBytes     = ofPartition("size_bytes", "Bytes in the replica's .log files.")
	segments      = ofPartition("segments", "Segments of the replica.")
	startOffset   = ofPartition("log_start_offset", "The first offset that can be read.")
	endOffset     = ofPartition("log_end_offset", "The next offset that the replica will write.")
	highWatermark = ofPartition("high_watermark", "The offset below which records are committed.")
	leader        = ofPartition("leader", "1 if this daemon leads the partition.")
	replicas      = ofPartition("replicas", "Replicas that the partition is placed on.")
	inSync        = ofPartition("in_sync_replicas", "Replicas that are in sync.")
	minInSync     = ofPartition("min_in_sync_replicas", "In-sync replicas that acks=all needs.")
	elections     = ofPartition("elections_total", "Times that this daemon became the leader.")
	fault         = ofPartition("fault", "1 if the replica is damaged or cannot be opened.")
	replicaLag    = describe("replica_lag_records", "Offsets by which a follower trails this leader.", "topic", "partition", "follower")

	dirCapacity  = describe("log_dir_capacity_bytes", "Size of the log directory's file system.", "dir")
	dirAvailable = describe("log_dir_available_bytes", "Room left on the log directory's file system.", "dir")
	dirOnline    = describe("log_dir_online", "1 if the log directory serves reads.", "dir")
	dirFull      = describe("log_dir_full", "1 if the log directory refuses writes for lack of room.", "dir")

	committedOffset = describe("group_committed_offset", "The offset that a group has committed.", "group", "topic", "partition")
)

// Describe implements prometheus.Collector. Sending nothing makes the collector
// unchecked, which spares the registry a copy of every label set.
func (State) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (s State) Collect(out chan<- prometheus.Metric) {
	gauge(out, buildInfo, 1, version.String())
	gauge(out, connections, s.Connections())
	for _, dir := range s.Dirs.Dirs() {
		gauge(out, dirCapacity, dir.TotalBytes, dir.Path)
		gauge(out, dirAvailable, dir.UsableBytes, dir.Path)
		gauge(out, dirOnline, flag(dir.State == logdirs.Online || dir.State == logdirs.Full), dir.Path)
		gauge(out, dirFull, flag(dir.State == logdirs.Full), dir.Path)
	}
	faulty := map[partlog.ID]bool{}
	for _, f := range s.Replicas.Faults() {
		faulty[f.ID] = true
	}
	for _, replica := range s.Replicas.Replicas() {
		collectReplica(out, replica.ID(), replica.Status(), faulty[replica.ID()])
	}
	for _, offset := range s.Groups.Offsets() {
		gauge(out, committedOffset, offset.Offset, labelText(offset.Group), offset.Topic, strconv.Itoa(int(offset.Partition)))
	}
}

func collectReplica(out chan<- prometheus.Metric, id partlog.ID, status replication.Status, faulty bool) {
	topic, partition := id.Topic, strconv.Itoa(int(id.Partition))
	gauge(out, fault, flag(faulty), topic, partition)
	gauge(out, leader, flag(status.Leading), topic, partition)
	gauge(out, replicas, len(status.Replicas), topic, partition)
	gauge(out, inSync, len(status.InSync), topic, partition)
	gauge(out, minInSync, status.MinInSync, topic, partition)
	send(out, elections, prometheus.CounterValue, float64(status.Elections), topic, partition)
	if !status.Open {
		return
	}
	gauge(out, sizeBytes, status.Log.SizeBytes, topic, partition)
	gauge(out, segments, status.Log.Segments, topic, partition)
	gauge(out, startOffset, status.Log.StartOffset, topic, partition)
	gauge(out, endOffset, status.Log.EndOffset, topic, partition)
	gauge(out, highWatermark, status.HighWatermark, topic, partition)
	for _, follower := range status.Followers {
		gauge(out, replicaLag, follower.Records, topic, partition, follower.Daemon)
	}
}

// labelText keeps distinct names distinct, even those that are not UTF-8.
func labelText(name string) string {
	if name == strings.ToValidUTF8(name, "") && !strings.HasPrefix(name, `"`) {
		return name
	}
	return strconv.Quote(name)
}

func gauge[T int | int64](out chan<- prometheus.Metric, desc *prometheus.Desc, value T, labels ...string) {
	send(out, desc, prometheus.GaugeValue, float64(value), labels...)
}

func send(out chan<- prometheus.Metric, desc *prometheus.Desc, kind prometheus.ValueType, value float64, labels ...string) {
	metric, err := prometheus.NewConstMetric(desc, kind, value, labels...)
	if err != nil {
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	out <- metric
}

func flag(set bool) int {
	if set {
		return 1
	}
	return 0
}

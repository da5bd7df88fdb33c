package daemons

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"golang.org/x/sync/errgroup"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/internal/plugin/kube"
)

const (
	httpTimeout    = 8 * time.Second
	maxAnswerBytes = 256 << 20
	maxConcurrent  = 16
)

// Reading is what a daemon says of itself at one moment.
type Reading struct {
	Err      error // why the daemon could not be asked; nothing else is set then
	Replicas map[ReplicaID]*Replica
	Volumes  map[string]*Volume // by path
}

// ReplicaID names a partition.
type ReplicaID struct {
	Topic     string
	Partition int32
}

// Replica is a daemon's copy of a partition.
type Replica struct {
	Faulty                    bool
	Start, End, HighWatermark int64
	Bytes, Segments           int64
	Elections                 int64            // won since the daemon started
	Lag                       map[string]int64 // by follower; only the leader knows it
}

// Volume is the room in one log directory.
type Volume struct{ Capacity, Available int64 }

// Read asks each of the daemons, side by side, and returns their readings by name.
func Read(ctx context.Context, client *kube.Client, daemons []v1alpha1.Daemon) map[string]*Reading {
	readings := map[string]*Reading{}
	var group errgroup.Group
	group.SetLimit(maxConcurrent)
	for _, daemon := range daemons {
		reading := &Reading{Replicas: map[ReplicaID]*Replica{}, Volumes: map[string]*Volume{}}
		readings[daemon.Name] = reading
		group.Go(func() error {
			reading.Err = get(ctx, client, &daemon, "/metrics", reading.parse)
			return nil
		})
	}
	_ = group.Wait() // each reading has its own error
	return readings
}

func (r *Reading) parse(metrics io.Reader) error {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(metrics)
	if err != nil {
		return err
	}
	for name, family := range families {
		samples, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, family)
		if err != nil {
			return err
		}
		for _, sample := range samples {
			r.note(strings.TrimPrefix(name, "cordwood_"), sample.Metric, int64(sample.Value))
		}
	}
	return nil
}

func (r *Reading) note(name string, labels model.Metric, value int64) {
	partition, err := strconv.ParseInt(string(labels["partition"]), 10, 32)
	switch {
	case name == "log_dir_capacity_bytes":
		entry(r.Volumes, string(labels["dir"])).Capacity = value
	case name == "log_dir_available_bytes":
		entry(r.Volumes, string(labels["dir"])).Available = value
	case err == nil && (strings.HasPrefix(name, "partition_") || name == "replica_lag_records"):
		entry(r.Replicas, ReplicaID{string(labels["topic"]), int32(partition)}).note(name, string(labels["follower"]), value)
	}
}

func (r *Replica) note(name, follower string, value int64) {
	switch name {
	case "partition_fault":
		r.Faulty = value == 1
	case "partition_log_start_offset":
		r.Start = value
	case "partition_log_end_offset":
		r.End = value
	case "partition_high_watermark":
		r.HighWatermark = value
	case "partition_size_bytes":
		r.Bytes = value
	case "partition_segments":
		r.Segments = value
	case "partition_elections_total":
		r.Elections = value
	case "replica_lag_records":
		if r.Lag == nil {
			r.Lag = map[string]int64{}
		}
		r.Lag[follower] = value
	}
}

func entry[K comparable, V any](m map[K]*V, key K) *V {
	if m[key] == nil {
		m[key] = new(V)
	}
	return m[key]
}

// Log is the files of one replica.
type Log struct {
	Daemon    string    `json:"daemon"`
	Topic     string    `json:"topic"`
	Partition int32     `json:"partition"`
	Directory string    `json:"directory"`
	Segments  []Segment `json:"segments"`
}

// Segment is one .log file and its indexes.
type Segment struct {
	BaseOffset     int64 `json:"baseOffset"`
	LogBytes       int64 `json:"logBytes"`
	IndexBytes     int64 `json:"indexBytes"`
	TimeIndexBytes int64 `json:"timeIndexBytes"`
	MaxTimestamp   int64 `json:"maxTimestamp"` // milliseconds; negative if there is no record
}

// Logs lists a daemon's files of a topic.
func Logs(ctx context.Context, client *kube.Client, daemon *v1alpha1.Daemon, topic string) ([]Log, error) {
	var logs []Log
	err := get(ctx, client, daemon, "/segments?topic="+url.QueryEscape(topic), func(body io.Reader) error {
		return json.NewDecoder(body).Decode(&logs)
	})
	for i := range logs {
		logs[i].Daemon = daemon.Name
	}
	return logs, err
}

// errNotRunning is the error for a daemon that was not asked, since its Daemon object says that it is not there.
var errNotRunning = errors.New("it is not running")

func get(ctx context.Context, client *kube.Client, daemon *v1alpha1.Daemon, path string, read func(io.Reader) error) error {
	if !daemon.Live() {
		return errNotRunning
	}
	ctx, cancel := context.WithTimeout(ctx, httpTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://daemon"+path, nil)
	if err != nil {
		return err
	}
	transport := &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			return client.DialPod(ctx, daemon.Name, v1alpha1.MetricsPort)
		},
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		const maxReasonBytes = 512
		reason, err := io.ReadAll(io.LimitReader(response.Body, maxReasonBytes))
		return errors.Join(fmt.Errorf("%s: %s", response.Status, strings.TrimSpace(string(reason))), err)
	}
	return read(io.LimitReader(response.Body, maxAnswerBytes))
}

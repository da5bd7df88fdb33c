package status

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/internal/plugin/daemons"
	"github.com/cordwood-io/cordwood/internal/plugin/term"
)

// nearlyFull is the share of a volume whose use is worth a warning.
const nearlyFull = 0.9

// Report is one Topic in full. Numbers that no daemon could give are nil.
type Report struct {
	Summary
	Partitions []Partition `json:"partitions"`
	Daemons    []Daemon    `json:"daemons"`
}

// Partition is one partition, as its leader sees it.
type Partition struct {
	Index       int32     `json:"index"`
	Leader      string    `json:"leader"` // empty: offline
	LeaderEpoch int32     `json:"leaderEpoch"`
	Offline     string    `json:"offline,omitempty"` // why there is no leader
	StartOffset *int64    `json:"startOffset"`
	EndOffset   *int64    `json:"endOffset"` // the high watermark
	Bytes       *int64    `json:"bytes"`
	Segments    *int64    `json:"segments"`
	Elections   int64     `json:"elections"` // won by the daemons that now run, since they started
	Replicas    []Replica `json:"replicas"`
}

// The states of a replica.
const (
	inSync    = "InSync"
	outOfSync = "OutOfSync"
	joining   = "Joining"
	leaving   = "Leaving"
	down      = "Down"
	faulty    = "Faulty"
)

// Replica is one copy of a partition.
type Replica struct {
	Daemon string `json:"daemon"`
	State  string `json:"state"`
	Lag    *int64 `json:"lag"` // records behind the leader
}

// Daemon is one pod and its volumes.
type Daemon struct {
	Name     string   `json:"name"`
	BrokerID int32    `json:"brokerID"`
	Node     string   `json:"node"`
	Version  string   `json:"version"`
	State    string   `json:"state"` // Up, Down or Unreachable
	Leads    int      `json:"leads"`
	Volumes  []Volume `json:"volumes"`
}

// Volume is one log directory.
type Volume struct {
	Path          string `json:"path"`
	State         string `json:"state"`
	UsedBytes     *int64 `json:"usedBytes"`
	CapacityBytes *int64 `json:"capacityBytes"`
}

// Facts is what a report is made from.
type Facts struct {
	Topic      *v1alpha1.Topic
	Partitions []v1alpha1.Partition
	Daemons    []v1alpha1.Daemon
	Readings   map[string]*daemons.Reading // one for each of Daemons
}

// NewReport joins what the API says with what the daemons say.
func NewReport(facts Facts) Report {
	report := Report{Summary: summarize(facts.Topic), Partitions: []Partition{}, Daemons: []Daemon{}}
	for i := range facts.Partitions {
		report.Partitions = append(report.Partitions, facts.partition(&facts.Partitions[i]))
	}
	for i := range facts.Daemons {
		report.addDaemon(&facts.Daemons[i], facts.Readings[facts.Daemons[i].Name])
	}
	// The operator says this too, unless it is down.
	if offline := countOffline(report.Partitions); offline > 0 && !meta.IsStatusConditionTrue(facts.Topic.Status.Conditions, v1alpha1.ConditionPartitionsOffline) {
		report.note(Error, v1alpha1.ConditionPartitionsOffline, "%s without a leader", term.Count(offline, "partition"))
	}
	report.Findings = tidy(report.Findings)
	return report
}

func countOffline(partitions []Partition) (count int) {
	for _, partition := range partitions {
		if partition.Leader == "" {
			count++
		}
	}
	return count
}

func (r *Report) note(severity Severity, subject, format string, args ...any) {
	r.Findings = append(r.Findings, Finding{severity, subject, fmt.Sprintf(format, args...)})
}

func (f Facts) live(name string) bool {
	return slices.ContainsFunc(f.Daemons, func(d v1alpha1.Daemon) bool { return d.Name == name && d.Live() })
}

// replica returns what a daemon says of its copy of a partition, or nil.
func (f Facts) replica(daemon string, p *v1alpha1.Partition) *daemons.Replica {
	if reading := f.Readings[daemon]; reading != nil {
		return reading.Replicas[daemons.ReplicaID{Topic: p.Spec.TopicName, Partition: p.Spec.Index}]
	}
	return nil
}

func (f Facts) partition(p *v1alpha1.Partition) Partition {
	out := Partition{Index: p.Spec.Index, Leader: p.CurrentLeader(), LeaderEpoch: p.Status.LeaderEpoch}
	switch {
	case out.Leader != "" && !f.live(out.Leader):
		out.Leader, out.Offline = "", "LeaderDown"
	case out.Leader == "" && p.Status.Offline != nil:
		out.Offline = p.Status.Offline.Reason
	case out.Leader == "":
		out.Offline = "NoLeader"
	}
	var lags map[string]int64
	if log := f.replica(out.Leader, p); log != nil {
		out.StartOffset, out.EndOffset, out.Bytes, out.Segments, lags = &log.Start, &log.HighWatermark, &log.Bytes, &log.Segments, log.Lag
	}
	names := slices.Clone(p.Spec.Replicas)
	for _, removed := range p.Spec.Removed {
		if !slices.Contains(names, removed.Daemon) {
			names = append(names, removed.Daemon)
		}
	}
	for _, name := range names {
		replica := Replica{Daemon: name, State: f.replicaState(name, p)}
		if lag, ok := lags[name]; ok {
			replica.Lag = &lag
		}
		if log := f.replica(name, p); log != nil {
			out.Elections += log.Elections
		}
		out.Replicas = append(out.Replicas, replica)
	}
	return out
}

func (f Facts) replicaState(daemon string, p *v1alpha1.Partition) string {
	log := f.replica(daemon, p)
	caughtUp := slices.Contains(p.CaughtUp(), daemon)
	switch {
	case !slices.Contains(p.Spec.Replicas, daemon):
		return leaving
	case log != nil && log.Faulty:
		return faulty
	case !f.live(daemon):
		return down
	case caughtUp:
		return inSync
	case meta.IsStatusConditionTrue(f.Topic.Status.Conditions, v1alpha1.ConditionScaling):
		return joining
	}
	return outOfSync
}

func (r *Report) addDaemon(d *v1alpha1.Daemon, reading *daemons.Reading) {
	out := Daemon{Name: d.Name, BrokerID: d.Spec.BrokerID, Node: d.Spec.Node, Version: d.Status.Version, State: "Up", Volumes: []Volume{}}
	switch {
	case !d.Live():
		out.State = down
		r.note(Warning, "DaemonDown", "%s is not running", d.Name)
	case reading.Err != nil:
		out.State = "Unreachable"
		r.note(Warning, "NoFigures", "%s did not answer: %v", d.Name, reading.Err)
	}
	for _, partition := range r.Partitions {
		if partition.Leader == d.Name {
			out.Leads++
		}
	}
	for _, v := range d.Status.Volumes {
		volume := Volume{Path: v.Path, State: v.State}
		var share float64
		if room := reading.Volumes[v.Path]; room != nil && room.Capacity > 0 {
			volume.UsedBytes, volume.CapacityBytes = new(room.Capacity-room.Available), &room.Capacity
			share = float64(*volume.UsedBytes) / float64(room.Capacity)
		}
		if v.State != v1alpha1.VolumeOnline {
			r.note(Error, "Volume"+v.State, "%s on %s: %s", v.Path, d.Name, term.OrDash(v.Message))
		} else if share >= nearlyFull {
			r.note(Warning, "VolumeNearlyFull", "%s on %s is %.0f%% full; raise spec.storage.size or lower retention", v.Path, d.Name, 100*share)
		}
		out.Volumes = append(out.Volumes, volume)
	}
	for _, fault := range d.Status.Faults {
		if fault.Reason == "ConfigRejected" { // it concerns the whole topic, and names no partition
			r.note(Error, fault.Reason, "%s: %s", d.Name, fault.Message)
			continue
		}
		r.note(Error, fault.Reason, "partition %d on %s: %s", fault.Partition, d.Name, fault.Message)
	}
	r.Daemons = append(r.Daemons, out)
}

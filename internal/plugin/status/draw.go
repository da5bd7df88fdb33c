package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/internal/plugin/term"
)

const (
	barWidth = 12
	// maxFindings keeps a fault that repeats for each partition from hiding the rest of the page.
	maxFindings = 12
)

var marks = map[Severity]term.Cell{
	Error: term.Bad.Of("✘"), Warning: term.Caution.Of("!"), Progress: term.Accent.Of("…"), "": term.Good.Of("✔"),
}

func stateCell(state string) term.Cell {
	switch state {
	case "Ready", "Up", v1alpha1.VolumeOnline:
		return term.Good.Of(state)
	case "Paused", "Pending", "Terminating", "Unreachable":
		return term.Caution.Of(state)
	}
	return term.Bad.Of(state)
}

// Draw draws a line for each Topic, under the worst finding of each that has one.
func (o Overview) Draw(page *term.Page, withNamespace bool) {
	var rows [][]term.Cell
	troubled := false
	for _, s := range o.Topics {
		name := s.Name
		if withNamespace {
			name = s.Namespace + "/" + name
		}
		worst := s.worst()
		mark := marks[worst.Severity]
		if worst.Severity != "" {
			troubled = true
			page.Line(mark, term.Strong.Of(" "+name+" "), mark.Tone.Of(worst.Subject+": "), term.Text(worst.Message))
		}
		rows = append(rows, []term.Cell{
			mark, term.Text(name), stateCell(s.State),
			term.Number(fmt.Sprintf("%d/%d", s.AvailablePartitions, s.PartitionCount)),
			mark.Tone.Of(term.Bar(int64(s.AvailablePartitions), int64(s.PartitionCount), barWidth)),
			term.Number(s.Replicas), term.Number(fmt.Sprintf("%d/%d", s.ReadyDaemons, s.DaemonCount)),
			term.Number(s.MovingPartitions), term.Text(term.OrDash(s.Bootstrap)),
		})
	}
	if troubled {
		page.Line()
	}
	page.Table([]string{"", "TOPIC", "STATE", "WRITABLE", "", "REPLICAS", "DAEMONS", "MOVING", "BOOTSTRAP"}, rows)
}

// Draw draws the Topic: its findings, then its partitions, then its daemons.
func (r Report) Draw(page *term.Page) {
	page.Line(term.Strong.Of("Topic "+r.Namespace+"/"+r.Name+"  "), stateCell(r.State))
	for _, finding := range r.Findings[:min(len(r.Findings), maxFindings)] {
		mark := marks[finding.Severity]
		page.Line(mark, mark.Tone.Of(" "+finding.Subject+": "), term.Text(finding.Message))
	}
	if hidden := len(r.Findings) - maxFindings; hidden > 0 {
		page.Line(term.Faint.Of(fmt.Sprintf("  and %d more; -o json lists them all", hidden)))
	}
	page.Line()
	page.Line(term.Faint.Of("Kafka topic  "), term.Text(r.KafkaName))
	page.Line(term.Faint.Of("Bootstrap    "), term.Text(term.OrDash(r.Bootstrap)))
	page.Line(term.Faint.Of("Layout       "), term.Text(r.layout()))
	if len(r.Partitions) > 0 {
		page.Line()
		r.drawPartitions(page)
	}
	if len(r.Daemons) > 0 {
		page.Line()
		r.drawDaemons(page)
	}
}

func (r Report) layout() string {
	text := fmt.Sprintf("%s × %s on %s", term.Count(len(r.Partitions), "partition"), term.Count(r.Replicas, "replica"), term.Count(len(r.Daemons), "daemon"))
	if r.MovingPartitions > 0 {
		text += ", " + term.Count(r.MovingPartitions, "partition") + " moving"
	}
	return text
}

func (r Report) drawPartitions(page *term.Page) {
	var largest int64
	for _, p := range r.Partitions {
		largest = max(largest, ptr.Deref(p.Bytes, 0))
	}
	partitions := slices.Clone(r.Partitions)
	slices.SortStableFunc(partitions, func(a, b Partition) int { return cmp.Compare(a.severity().rank(), b.severity().rank()) })
	var rows [][]term.Cell
	for _, p := range partitions {
		leader := term.Text(p.Leader)
		if p.Leader == "" {
			leader = term.Bad.Of("none: " + p.Offline)
		}
		rows = append(rows, []term.Cell{
			term.Number(p.Index), leader, term.Number(p.Elections), term.Optional(p.StartOffset), term.Optional(p.EndOffset),
			sizeCell(p.Bytes), term.Accent.Of(term.Bar(ptr.Deref(p.Bytes, 0), largest, barWidth)), p.replicasCell(),
		})
	}
	page.Table([]string{"PARTITION", "LEADER", "ELECTIONS", "START", "END", "SIZE", "", "REPLICAS"}, rows)
}

func sizeCell(bytes *int64) term.Cell {
	if bytes == nil {
		return term.Optional(nil)
	}
	return term.Number(term.Bytes(*bytes))
}

func (p Partition) severity() Severity {
	has := func(states ...string) bool {
		return slices.ContainsFunc(p.Replicas, func(r Replica) bool { return slices.Contains(states, r.State) })
	}
	switch {
	case p.Leader == "" || has(faulty):
		return Error
	case has(down, outOfSync):
		return Warning
	case has(joining, leaving):
		return Progress
	}
	return ""
}

// replicasCell draws a dot for each replica, filled if it is in sync, and says what is the matter with the others.
func (p Partition) replicasCell() term.Cell {
	words := map[string]string{outOfSync: "out of sync", joining: "joining", leaving: "leaving", down: "down", faulty: "faulty"}
	var dots strings.Builder
	var remarks []string
	var inSyncLag int64
	for _, replica := range p.Replicas {
		lag := ptr.Deref(replica.Lag, 0)
		if replica.State == inSync {
			dots.WriteString("●")
			inSyncLag = max(inSyncLag, lag)
			continue
		}
		dots.WriteString("○")
		remark := replica.Daemon + " " + words[replica.State]
		if lag > 0 && replica.State != leaving {
			remark += fmt.Sprintf(", %d behind", lag)
		}
		remarks = append(remarks, remark)
	}
	if len(remarks) == 0 {
		remarks = []string{"in sync"}
		if len(p.Replicas) > 1 && p.EndOffset != nil {
			remarks[0] += fmt.Sprintf(", lag %d", inSyncLag)
		}
	}
	return marks[p.severity()].Tone.Of(dots.String() + " " + strings.Join(remarks, "; "))
}

func (r Report) drawDaemons(page *term.Page) {
	var rows [][]term.Cell
	for _, d := range r.Daemons {
		first := []term.Cell{term.Text(d.Name), term.Number(d.BrokerID), stateCell(d.State), term.Text(term.OrDash(d.Node)), term.Number(d.Leads)}
		volumes := d.Volumes
		if len(volumes) == 0 {
			volumes = []Volume{{State: v1alpha1.VolumeOnline}}
		}
		for _, volume := range volumes {
			rows = append(rows, append(first, volume.cells()...))
			first = make([]term.Cell, len(first))
		}
	}
	page.Table([]string{"DAEMON", "BROKER", "STATE", "NODE", "LEADS", "DISK", "", ""}, rows)
}

func (v Volume) cells() []term.Cell {
	used, capacity := ptr.Deref(v.UsedBytes, 0), ptr.Deref(v.CapacityBytes, 0)
	tone, percent, text := term.Accent, "-", ""
	if capacity > 0 {
		share := float64(used) / float64(capacity)
		percent, text = fmt.Sprintf("%.0f%%", 100*share), term.Bytes(used)+" of "+term.Bytes(capacity)
		if share >= nearlyFull {
			tone = term.Caution
		}
	}
	remark := term.Text(text)
	if v.State != v1alpha1.VolumeOnline {
		tone = term.Bad
		remark = tone.Of(strings.TrimSpace(text + " " + v.State))
	}
	return []term.Cell{term.Number(percent), tone.Of(term.Bar(used, capacity, barWidth)), remark}
}

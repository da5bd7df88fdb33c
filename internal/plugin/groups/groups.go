// Package groups reports the lag of consumer groups and resets their offsets.
package groups

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"k8s.io/utils/ptr"

	"github.com/cordwood-io/cordwood/internal/plugin/term"
)

const (
	barWidth = 20
	// absentState is how a coordinator describes a group that it does not have.
	absentState = "Dead"
)

// Report is the state of some of a cluster's groups.
type Report struct {
	Problems []string `json:"problems"`
	Groups   []Group  `json:"groups"`
}

// Group is one consumer group.
type Group struct {
	Name       string      `json:"name"`
	State      string      `json:"state"`
	Members    int         `json:"members"`
	Lag        int64       `json:"lag"` // over the partitions whose lag is known
	Partitions []Partition `json:"partitions"`
}

// Partition is a group's progress through one partition. Numbers that are not known are nil.
type Partition struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Committed *int64 `json:"committed"`
	End       *int64 `json:"end"`
	Lag       *int64 `json:"lag"`
	ClientID  string `json:"clientID,omitempty"`
	Host      string `json:"host,omitempty"`
}

// Collect describes the named groups, or all if none is named. A daemon that is down costs only what it alone knows.
func Collect(ctx context.Context, admin *kadm.Client, names []string) (Report, error) {
	report := Report{Problems: []string{}, Groups: []Group{}}
	if len(names) == 0 {
		listed, err := admin.ListGroups(ctx)
		if partial, ok := errors.AsType[*kadm.ShardErrors](err); ok && !partial.AllFailed {
			report.Problems = append(report.Problems, "Groups may be missing: "+err.Error())
		} else if err != nil {
			return report, fmt.Errorf("listing groups: %w", err)
		}
		if names = listed.Groups(); len(names) == 0 {
			return report, nil
		}
	}
	lags, err := admin.Lag(ctx, names...)
	if err != nil {
		return report, fmt.Errorf("describing groups: %w", err)
	}
	for _, lag := range lags.Sorted() {
		switch {
		case lag.State == absentState || errors.Is(lag.Error(), kerr.GroupIDNotFound):
			if len(names) == 1 {
				return report, fmt.Errorf(`there is no group %q; "kubectl cordwood groups" lists them`, lag.Group)
			}
			report.Problems = append(report.Problems, fmt.Sprintf("There is no group %q", lag.Group))
		case lag.Error() != nil:
			report.Problems = append(report.Problems, fmt.Sprintf("Group %s: %v", lag.Group, lag.Error()))
		default:
			report.add(lag)
		}
	}
	slices.SortStableFunc(report.Groups, func(a, b Group) int { return cmp.Compare(b.Lag, a.Lag) })
	return report, nil
}

func (r *Report) add(lag kadm.DescribedGroupLag) {
	known := func(n int64, err error) *int64 {
		if n < 0 || err != nil {
			return nil
		}
		return &n
	}
	group := Group{Name: lag.Group, State: lag.State, Members: len(lag.Members), Lag: lag.Lag.Total(), Partitions: []Partition{}}
	for _, l := range lag.Lag.Sorted() {
		partition := Partition{
			Topic: l.Topic, Partition: l.Partition,
			Committed: known(l.Commit.At, nil), End: known(l.End.Offset, l.End.Err), Lag: known(l.Lag, l.Err),
		}
		if l.Member != nil {
			partition.ClientID, partition.Host = l.Member.ClientID, strings.TrimPrefix(l.Member.ClientHost, "/")
		}
		if l.Err != nil {
			r.Problems = append(r.Problems, fmt.Sprintf("Group %s: the lag on %s-%d is not known: %v", lag.Group, l.Topic, l.Partition, l.Err))
		}
		group.Partitions = append(group.Partitions, partition)
	}
	r.Groups = append(r.Groups, group)
}

func (r Report) drawProblems(page *term.Page) {
	for _, problem := range r.Problems {
		page.Line(term.Caution.Of("! "), term.Text(problem))
	}
	if len(r.Problems) > 0 {
		page.Line()
	}
}

// DrawList draws a line for each group, the furthest behind first.
func (r Report) DrawList(page *term.Page) {
	r.drawProblems(page)
	if len(r.Groups) == 0 {
		page.Line(term.Text("No consumer groups."))
		return
	}
	var rows [][]term.Cell
	for _, group := range r.Groups {
		var topics []string
		for _, partition := range group.Partitions {
			topics = append(topics, partition.Topic)
		}
		rows = append(rows, []term.Cell{
			term.Text(group.Name), term.Text(group.State), term.Number(group.Members), term.Number(group.Lag),
			term.Accent.Of(term.Bar(group.Lag, r.Groups[0].Lag, barWidth)), term.Text(term.OrDash(strings.Join(slices.Compact(topics), ","))),
		})
	}
	page.Table([]string{"GROUP", "STATE", "MEMBERS", "LAG", "", "TOPICS"}, rows)
}

// DrawPartitions draws each group with a line for each of its partitions.
func (r Report) DrawPartitions(page *term.Page) {
	r.drawProblems(page)
	for i, group := range r.Groups {
		if i > 0 {
			page.Line()
		}
		page.Line(term.Strong.Of("Group "+group.Name), term.Text(fmt.Sprintf("  %s, %s, %s behind", group.State, term.Count(group.Members, "member"), term.Count(group.Lag, "record"))))
		page.Line()
		var worst int64
		for _, partition := range group.Partitions {
			worst = max(worst, ptr.Deref(partition.Lag, 0))
		}
		var rows [][]term.Cell
		for _, p := range group.Partitions {
			rows = append(rows, []term.Cell{
				term.Text(p.Topic), term.Number(p.Partition), term.Optional(p.Committed), term.Optional(p.End), term.Optional(p.Lag),
				term.Accent.Of(term.Bar(ptr.Deref(p.Lag, 0), worst, barWidth)), term.Text(term.OrDash(p.ClientID)), term.Text(term.OrDash(p.Host)),
			})
		}
		page.Table([]string{"TOPIC", "PARTITION", "COMMITTED", "END", "LAG", "", "CLIENT", "HOST"}, rows)
	}
}

package groups

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cordwood-io/cordwood/internal/plugin/records"
	"github.com/cordwood-io/cordwood/internal/plugin/term"
)

// Reset is a change to a group's offsets in one topic.
type Reset struct {
	Group    string `json:"group"`
	Topic    string `json:"topic"`
	Executed bool   `json:"executed"`
	Moves    []Move `json:"partitions"`
}

// Move is the change in one partition.
type Move struct {
	Partition int32  `json:"partition"`
	From      *int64 `json:"from"` // nil: nothing was committed
	To        int64  `json:"to"`
}

// PlanReset works out a reset and changes nothing. The group must have no members, who would overwrite it.
func PlanReset(ctx context.Context, admin *kadm.Client, group, topic string, partitions []int32, to records.Position) (*Reset, error) {
	described, err := admin.DescribeGroups(ctx, group)
	if err = cmp.Or(err, described[group].Err); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("describing group %s: %w", group, err)
	}
	if members := len(described[group].Members); members > 0 {
		return nil, fmt.Errorf("group %s has %s; stop its consumers first", group, term.Count(members, "active member"))
	}
	spans, err := to.Locate(ctx, admin, topic, partitions)
	if err != nil {
		return nil, err
	}
	committed, err := admin.FetchOffsets(ctx, group)
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("reading the offsets of group %s: %w", group, err)
	}
	reset := &Reset{Group: group, Topic: topic}
	for _, partition := range slices.Sorted(maps.Keys(spans)) {
		move := Move{Partition: partition, To: spans[partition].From}
		if commit, ok := committed.Lookup(topic, partition); ok && commit.Err == nil && commit.At >= 0 {
			move.From = &commit.At
		}
		reset.Moves = append(reset.Moves, move)
	}
	return reset, nil
}

// Execute commits the new offsets. The coordinator refuses them if a member has joined since the plan was made.
func (r *Reset) Execute(ctx context.Context, admin *kadm.Client) error {
	var offsets kadm.Offsets
	for _, move := range r.Moves {
		offsets.AddOffset(r.Topic, move.Partition, move.To, -1)
	}
	if err := admin.CommitAllOffsets(ctx, r.Group, offsets); err != nil {
		return fmt.Errorf("committing the offsets of group %s: %w", r.Group, err)
	}
	r.Executed = true
	return nil
}

// Draw shows each move and what it means for the group.
func (r *Reset) Draw(page *term.Page) {
	var rows [][]term.Cell
	for _, move := range r.Moves {
		effect := term.Text("unchanged")
		switch {
		case move.From == nil:
			effect = term.Text("first commit")
		case move.To > *move.From:
			effect = term.Caution.Of("skips " + term.Count(move.To-*move.From, "record"))
		case move.To < *move.From:
			effect = term.Text("reads " + term.Count(*move.From-move.To, "record") + " again")
		}
		rows = append(rows, []term.Cell{term.Text(r.Topic), term.Number(move.Partition), term.Optional(move.From), term.Number(move.To), effect})
	}
	page.Table([]string{"TOPIC", "PARTITION", "FROM", "TO", "EFFECT"}, rows)
	page.Line()
	if r.Executed {
		page.Line(term.Good.Of("✔ "), term.Text("Reset group "+r.Group+"."))
	} else {
		page.Line(term.Text("Nothing was changed. Add --execute to reset group " + r.Group + "."))
	}
}

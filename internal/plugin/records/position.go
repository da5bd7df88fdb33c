// Package records writes and reads a topic's records in the manner of kcat.
package records

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
)

// PositionHelp lists the forms that ParsePosition takes.
const PositionHelp = "beginning, end, an offset, -N for the last N records, an age such as 90m or 2d, or an RFC 3339 time"

// Position names a place in each partition.
type Position struct {
	fromEnd bool      // offset counts back from the end
	offset  int64     // unless time is set
	time    time.Time // the first record at or after it
}

// ParsePosition reads one of the forms of PositionHelp. An age counts back from now.
func ParsePosition(text string, now time.Time) (Position, error) {
	switch text {
	case "beginning", "earliest":
		return Position{}, nil
	case "end", "latest":
		return Position{fromEnd: true}, nil
	}
	digits, fromEnd := strings.CutPrefix(text, "-")
	if n, err := strconv.ParseUint(digits, 10, 63); err == nil {
		return Position{fromEnd: fromEnd, offset: int64(n)}, nil
	}
	if days, ok := strings.CutSuffix(text, "d"); ok {
		if n, err := strconv.ParseUint(days, 10, 16); err == nil {
			return Position{time: now.AddDate(0, 0, -int(n))}, nil
		}
	}
	if age, err := time.ParseDuration(text); err == nil && age > 0 {
		return Position{time: now.Add(-age)}, nil
	}
	if at, err := time.Parse(time.RFC3339, text); err == nil && !at.IsZero() {
		return Position{time: at}, nil
	}
	return Position{}, fmt.Errorf("%q is not a position: give %s", text, PositionHelp)
}

// Span is the part of a partition from a position to the end of what can be read.
type Span struct{ From, End int64 }

// Locate finds the position in the given partitions of a topic, or in all if none is given. A position outside a
// partition's log becomes the nearer end of it.
func (p Position) Locate(ctx context.Context, admin *kadm.Client, topic string, partitions []int32) (map[int32]Span, error) {
	existing, err := partitionsOf(ctx, admin, topic)
	if err != nil {
		return nil, err
	}
	if len(partitions) == 0 {
		partitions = existing
	}
	starts, startsErr := admin.ListStartOffsets(ctx, topic)
	ends, endsErr := admin.ListCommittedOffsets(ctx, topic)
	var timed kadm.ListedOffsets
	if !p.time.IsZero() {
		timed, err = admin.ListOffsetsAfterMilli(ctx, max(p.time.UnixMilli(), 0), topic)
	}
	// A partition that was not asked for may be down, so an error counts only where an offset is missing.
	listErr := cmp.Or(startsErr, endsErr, err, errors.New("it is not listed"))
	spans := map[int32]Span{}
	for _, partition := range partitions {
		if err := checkPartition(topic, partition, existing); err != nil {
			return nil, err
		}
		var missing error
		offsetIn := func(listed kadm.ListedOffsets) int64 {
			found, ok := listed.Lookup(topic, partition)
			if !ok || found.Err != nil {
				missing = fmt.Errorf(`cannot get the offsets of %s-%d; see "kubectl cordwood status": %w`, topic, partition, cmp.Or(found.Err, listErr))
			}
			return found.Offset
		}
		start, end, from := offsetIn(starts), offsetIn(ends), p.offset
		switch {
		case !p.time.IsZero():
			from = offsetIn(timed)
		case p.fromEnd:
			from = end - p.offset
		}
		if missing != nil {
			return nil, missing
		}
		spans[partition] = Span{From: min(max(from, start), end), End: end}
	}
	return spans, nil
}

func partitionsOf(ctx context.Context, admin *kadm.Client, topic string) ([]int32, error) {
	metadata, err := admin.Metadata(ctx, topic)
	if err = cmp.Or(err, metadata.Topics[topic].Err); err != nil {
		return nil, fmt.Errorf("looking up topic %s: %w", topic, err)
	}
	return slices.Sorted(maps.Keys(metadata.Topics[topic].Partitions)), nil
}

func checkPartition(topic string, partition int32, existing []int32) error {
	if !slices.Contains(existing, partition) {
		return fmt.Errorf("topic %s has no partition %d: its partitions are 0 to %d", topic, partition, len(existing)-1)
	}
	return nil
}

package workload

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
)

// value is a record's content. Each producer numbers what it sends to each partition.
type value struct{ producer, sequence int }

const valueFormat = "producer %d record %d"

func (v value) String() string { return fmt.Sprintf(valueFormat, v.producer, v.sequence) }

// parseValue gives what no producer sends if the text is not a value.
func parseValue(text string) (v value) {
	if _, err := fmt.Sscanf(text, valueFormat, &v.producer, &v.sequence); err != nil {
		return value{producer: -1}
	}
	return v
}

type sighting struct {
	offset int64
	value  value
}

// history is all that is known of one partition.
type history struct {
	sent  map[int]int // how many values each producer has sent
	acked []sighting
	// polls has a list for each time that a consumer was given the partition.
	polls [][]sighting
	// log is what a new consumer reads once all is healed, by offset.
	log []value
	// replicas has the bytes of each daemon's .log files.
	replicas map[string][]byte
}

// The kinds of anomaly.
const (
	Lost       = "lost"
	duplicated = "duplicated"
	reordered  = "reordered"
	invented   = "invented"
	moved      = "acknowledged at another offset"
	replaced   = "read, then replaced"
	skipped    = "skipped or repeated by a consumer"
	Unread     = "never read by the group"
	diverged   = "replicas differ"
)

// Anomalies lists examples by kind.
type Anomalies map[string][]string

func (a Anomalies) add(kind, format string, args ...any) {
	a[kind] = append(a[kind], fmt.Sprintf(format, args...))
}

func (h *history) check() Anomalies {
	found := Anomalies{}
	h.checkLog(found)
	h.checkPolls(found)
	names := slices.Sorted(maps.Keys(h.replicas))
	for _, name := range names {
		if first := names[0]; !bytes.Equal(h.replicas[name], h.replicas[first]) {
			found.add(diverged, "%s has %d bytes, which are not the %d of %s", name, len(h.replicas[name]), len(h.replicas[first]), first)
		}
	}
	return found
}

func (h *history) checkLog(found Anomalies) {
	offsets, latest := map[value]int64{}, map[int]int{}
	for offset, v := range h.log {
		if first, seen := offsets[v]; seen {
			found.add(duplicated, "%v is at %d and %d", v, first, offset)
			continue
		}
		if v.sequence >= h.sent[v.producer] {
			found.add(invented, "%v at %d", v, offset)
		}
		if v.sequence < latest[v.producer] {
			found.add(reordered, "%v at %d follows record %d", v, offset, latest[v.producer])
		}
		offsets[v], latest[v.producer] = int64(offset), v.sequence
	}
	for _, ack := range h.acked {
		if offset, held := offsets[ack.value]; !held {
			found.add(Lost, "%v, acknowledged at %d", ack.value, ack.offset)
		} else if offset != ack.offset {
			found.add(moved, "%v is at %d, not %d", ack.value, offset, ack.offset)
		}
	}
}

func (h *history) checkPolls(found Anomalies) {
	read := make([]bool, len(h.log))
	for _, polled := range h.polls {
		for i, s := range polled {
			if i > 0 && s.offset != polled[i-1].offset+1 {
				found.add(skipped, "offset %d came after %d", s.offset, polled[i-1].offset)
			}
			if s.offset >= int64(len(h.log)) || h.log[s.offset] != s.value {
				found.add(replaced, "%v at %d", s.value, s.offset)
			} else {
				read[s.offset] = true
			}
		}
	}
	for offset, seen := range read {
		if !seen {
			found.add(Unread, "offset %d", offset)
		}
	}
}

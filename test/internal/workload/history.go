package faults

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"testing"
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
	lost       = "lost"
	duplicated = "duplicated"
	reordered  = "reordered"
	invented   = "invented"
	moved      = "acknowledged at another offset"
	replaced   = "read, then replaced"
	skipped    = "skipped or repeated by a consumer"
	unread     = "never read by the group"
	diverged   = "replicas differ"
)

// anomalies lists examples by kind.
type anomalies map[string][]string

func (a anomalies) add(kind, format string, args ...any) {
	a[kind] = append(a[kind], fmt.Sprintf(format, args...))
}

func (a anomalies) kinds() []string { return slices.Sorted(maps.Keys(a)) }

func (h *history) check() anomalies {
	found := anomalies{}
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

func (h *history) checkLog(found anomalies) {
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
			found.add(lost, "%v, acknowledged at %d", ack.value, ack.offset)
		} else if offset != ack.offset {
			found.add(moved, "%v is at %d, not %d", ack.value, offset, ack.offset)
		}
	}
}

func (h *history) checkPolls(found anomalies) {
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
			found.add(unread, "offset %d", offset)
		}
	}
}

func TestCheckerFindsEachPlantedAnomaly(t *testing.T) {
	for kind, plant := range map[string]func(*history){
		"":         func(*history) {},
		lost:       func(h *history) { h.log, h.polls = h.log[:3], h.polls[:1] },
		duplicated: func(h *history) { h.store(value{0, 1}) },
		reordered:  func(h *history) { h.sent[1] += 2; h.store(value{1, 3}); h.store(value{1, 2}) },
		invented:   func(h *history) { h.store(parseValue("noise")) },
		moved:      func(h *history) { h.acked[1].offset = 0 },
		replaced:   func(h *history) { h.polls[1][0].value = value{1, 7} },
		skipped:    func(h *history) { h.polls[1] = append(h.polls[1], h.polls[0][0]) },
		unread:     func(h *history) { h.polls[0] = h.polls[0][1:] },
		diverged:   func(h *history) { h.replicas["b"] = []byte("lag") },
	} {
		h := &history{
			sent: map[int]int{0: 2, 1: 2}, log: []value{{0, 0}, {1, 0}, {0, 1}, {1, 1}},
			replicas: map[string][]byte{"a": []byte("log"), "b": []byte("log")},
		}
		for offset, v := range h.log {
			h.acked = append(h.acked, sighting{int64(offset), parseValue(v.String())})
		}
		h.polls = [][]sighting{slices.Clone(h.acked[:3]), slices.Clone(h.acked[2:])}
		plant(h)
		if found := h.check(); kind == "" && len(found) > 0 || kind != "" && !slices.Equal(found.kinds(), []string{kind}) {
			t.Errorf("planted %q, found %v", kind, found)
		}
	}
}

// store adds a value to the log, and has it read.
func (h *history) store(v value) {
	h.polls = append(h.polls, []sighting{{int64(len(h.log)), v}})
	h.log = append(h.log, v)
}

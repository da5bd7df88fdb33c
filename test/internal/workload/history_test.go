package workload

import (
	"maps"
	"slices"
	"testing"
)

func TestCheckerFindsEachPlantedAnomaly(t *testing.T) {
	for kind, plant := range map[string]func(*history){
		"":         func(*history) {},
		Lost:       func(h *history) { h.log, h.polls = h.log[:3], h.polls[:1] },
		duplicated: func(h *history) { h.store(value{0, 1}) },
		reordered:  func(h *history) { h.sent[1] += 2; h.store(value{1, 3}); h.store(value{1, 2}) },
		invented:   func(h *history) { h.store(parseValue("noise")) },
		moved:      func(h *history) { h.acked[1].offset = 0 },
		replaced:   func(h *history) { h.polls[1][0].value = value{1, 7} },
		skipped:    func(h *history) { h.polls[1] = append(h.polls[1], h.polls[0][0]) },
		Unread:     func(h *history) { h.polls[0] = h.polls[0][1:] },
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
		if found := h.check(); kind == "" && len(found) > 0 || kind != "" && !slices.Equal(slices.Sorted(maps.Keys(found)), []string{kind}) {
			t.Errorf("planted %q, found %v", kind, found)
		}
	}
}

// store adds a value to the log, and has it read.
func (h *history) store(v value) {
	h.polls = append(h.polls, []sighting{{int64(len(h.log)), v}})
	h.log = append(h.log, v)
}

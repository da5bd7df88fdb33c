package group

import (
	"cmp"
	"maps"
	"slices"

	"github.com/cordwood-io/cordwood/storaged/internal/group/offsetrecord"
)

// offsetOverhead is the memory of one offset besides its text, in a map at its emptiest.
const offsetOverhead = 224

type topicPartition struct {
	topic     string
	partition int32
}

// offsetTable holds one group's offsets.
type offsetTable struct {
	all     map[topicPartition]offsetrecord.Offset
	bytes   int64
	deleted int // since all was made
}

func offsetBytes(at topicPartition, metadata string) int64 {
	return offsetOverhead + int64(len(at.topic)+len(metadata))
}

// growth returns by how many bytes the table would grow with this offset.
func (t *offsetTable) growth(at topicPartition, offset offsetrecord.Offset) int64 {
	if old, ok := t.all[at]; ok {
		return int64(len(offset.Metadata) - len(old.Metadata))
	}
	return offsetBytes(at, offset.Metadata)
}

func (t *offsetTable) set(at topicPartition, offset offsetrecord.Offset) {
	if t.all == nil {
		t.all = map[topicPartition]offsetrecord.Offset{}
	}
	t.bytes += t.growth(at, offset)
	t.all[at] = offset
}

func (t *offsetTable) delete(at topicPartition) {
	old, ok := t.all[at]
	if !ok {
		return
	}
	t.bytes -= offsetBytes(at, old.Metadata)
	delete(t.all, at)
	if t.deleted++; t.deleted > len(t.all) {
		t.all, t.deleted = maps.Collect(maps.All(t.all)), 0 // a map never shrinks by itself
	}
}

// matching lists, in order, the partitions whose offsets are wanted.
func (t *offsetTable) matching(want func(topicPartition, offsetrecord.Offset) bool) []topicPartition {
	var found []topicPartition
	for at, offset := range t.all {
		if want(at, offset) {
			found = append(found, at)
		}
	}
	slices.SortFunc(found, func(a, b topicPartition) int {
		return cmp.Or(cmp.Compare(a.topic, b.topic), cmp.Compare(a.partition, b.partition))
	})
	return found
}

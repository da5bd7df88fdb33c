package segment

import "encoding/binary"

// Sizes of one entry in each kind of index.
const (
	OffsetEntrySize = 8
	TimeEntrySize   = 12
	AbortedSize     = 34
)

// OffsetEntry says that a scan from Position reaches Offset.
type OffsetEntry struct{ Offset, Position int64 }

// TimeEntry says that no record before Offset's batch is as late as Timestamp.
type TimeEntry struct{ Timestamp, Offset int64 }

// Aborted is an entry of a .txnindex. LastOffset is that of the abort marker, and LastStableOffset
// is the first offset of any transaction that was still open then.
type Aborted struct{ ProducerID, FirstOffset, LastOffset, LastStableOffset int64 }

func int32At(b []byte, i int) int64 { return int64(int32(binary.BigEndian.Uint32(b[i:]))) }
func int64At(b []byte, i int) int64 { return int64(binary.BigEndian.Uint64(b[i:])) }

// DecodeOffsetEntry reads the first OffsetEntrySize bytes of b, from the segment at base.
func DecodeOffsetEntry(b []byte, base int64) OffsetEntry {
	return OffsetEntry{Offset: base + int32At(b, 0), Position: int32At(b, 4)}
}

// DecodeTimeEntry reads the first TimeEntrySize bytes of b, from the segment at base.
func DecodeTimeEntry(b []byte, base int64) TimeEntry {
	return TimeEntry{Timestamp: int64At(b, 0), Offset: base + int32At(b, 8)}
}

// DecodeAborted reads the first AbortedSize bytes of b. ok is false for an unknown version.
func DecodeAborted(b []byte) (a Aborted, ok bool) {
	return Aborted{int64At(b, 2), int64At(b, 10), int64At(b, 18), int64At(b, 26)}, b[0] == 0 && b[1] == 0
}

// AppendTo appends the entry as it is stored.
func (a Aborted) AppendTo(b []byte) []byte {
	b = append(b, 0, 0)
	for _, field := range [...]int64{a.ProducerID, a.FirstOffset, a.LastOffset, a.LastStableOffset} {
		b = binary.BigEndian.AppendUint64(b, uint64(field))
	}
	return b
}

// entry is a row of either sparse index. Both columns rise from row to row.
type entry [2]int64

// column selects a value of an entry.
type column int

const (
	byOffset column = iota // relative to the segment's base
	byValue                // the position, or the timestamp
)

// layout is how the entries of one kind of index are stored.
type layout int

const (
	offsetLayout layout = OffsetEntrySize
	timeLayout   layout = TimeEntrySize
)

func (l layout) size() int64 { return int64(l) }

// at decodes entry i of b.
func (l layout) at(b []byte, i int64) entry {
	b = b[i*l.size():]
	if l == offsetLayout {
		e := DecodeOffsetEntry(b, 0)
		return entry{e.Offset, e.Position}
	}
	e := DecodeTimeEntry(b, 0)
	return entry{e.Offset, e.Timestamp}
}

func (l layout) appendTo(b []byte, e entry) []byte {
	if l == offsetLayout {
		b = binary.BigEndian.AppendUint32(b, uint32(e[byOffset]))
		return binary.BigEndian.AppendUint32(b, uint32(e[byValue]))
	}
	b = binary.BigEndian.AppendUint64(b, uint64(e[byValue]))
	return binary.BigEndian.AppendUint32(b, uint32(e[byOffset]))
}

// floor returns the number of entries in b whose column is at most target.
func (l layout) floor(b []byte, by column, target int64) int64 {
	low, high := int64(0), int64(len(b))/l.size()
	for low < high {
		if middle := (low + high) / 2; l.at(b, middle)[by] <= target {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low
}

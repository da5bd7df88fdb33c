package inspect

import (
	"bytes"
	"os"

	"github.com/cordwood-io/cordwood/storaged/internal/segment"
)

// index is the content of an index file.
type index[E any] struct {
	path      string
	entries   []E
	entrySize int
	// padding counts the bytes of all-zero entries at the end, which Kafka's active segment has.
	padding int
	// stray counts the bytes after the last whole entry.
	stray int
}

func readIndex[E any](path string, entrySize int, decode func([]byte) E) (index[E], error) {
	x := index[E]{path: path, entrySize: entrySize}
	data, err := os.ReadFile(path)
	x.stray = len(data) % entrySize
	data = data[:len(data)-x.stray]
	used := (len(bytes.TrimRight(data, "\x00")) + entrySize - 1) / entrySize * entrySize
	for at := 0; at < used; at += entrySize {
		x.entries = append(x.entries, decode(data[at:]))
	}
	x.padding = len(data) - used
	return x, err
}

// position returns where entry i is in the file.
func (x index[E]) position(i int) int64 { return int64(i * x.entrySize) }

func (x index[E]) strayPosition() int64 { return x.position(len(x.entries)) + int64(x.padding) }

func readOffsetIndex(path string, base int64) (index[segment.OffsetEntry], error) {
	return readIndex(path, segment.OffsetEntrySize, func(b []byte) segment.OffsetEntry { return segment.DecodeOffsetEntry(b, base) })
}

func readTimeIndex(path string, base int64) (index[segment.TimeEntry], error) {
	return readIndex(path, segment.TimeEntrySize, func(b []byte) segment.TimeEntry { return segment.DecodeTimeEntry(b, base) })
}

// readTxnIndex gives an entry of an unknown version as all zeros, which matches no marker.
func readTxnIndex(path string) (index[segment.Aborted], error) {
	return readIndex(path, segment.AbortedSize, func(b []byte) segment.Aborted {
		if aborted, ok := segment.DecodeAborted(b); ok {
			return aborted
		}
		return segment.Aborted{}
	})
}

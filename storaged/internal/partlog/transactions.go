package partlog

import (
	"cmp"
	"fmt"
	"slices"
	"sort"

	"github.com/cordwood-io/cordwood/storaged/internal/segment"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
)

// Transactions only ever come from data that Kafka wrote: adopted, or copied from a leader that adopted it.

// copyingFile says that an open transaction is one whose end this copy has yet to fetch, and not one
// that Kafka left unfinished.
const copyingFile = "copying-transactions"

// AbortedTransaction tells a read_committed consumer to drop a producer's batches from an offset on,
// until its abort marker.
type AbortedTransaction struct{ ProducerID, FirstOffset int64 }

// AbortedTransactions lists those that overlap the offsets in [from, to), by first offset.
func (l *Log) AbortedTransactions(from, to int64) ([]AbortedTransaction, error) {
	if l.closed.Load() {
		return nil, ErrClosed
	}
	var found []AbortedTransaction
	for _, a := range markedIn(l.abortedList(), from, never) {
		if a.FirstOffset < to {
			found = append(found, AbortedTransaction{a.ProducerID, a.FirstOffset})
		}
		if a.LastStableOffset >= to {
			break
		}
	}
	slices.SortFunc(found, func(a, b AbortedTransaction) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
	return found, nil
}

func (l *Log) abortedList() []segment.Aborted {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.aborted
}

// markedIn returns the transactions whose markers lie in [from, to).
func markedIn(aborted []segment.Aborted, from, to int64) []segment.Aborted {
	if len(aborted) == 0 {
		return nil
	}
	first := func(offset int64) int {
		return sort.Search(len(aborted), func(i int) bool { return aborted[i].LastOffset >= offset })
	}
	return slices.Clip(aborted[first(from):first(max(from, to))])
}

func (l *Log) addAborted(a segment.Aborted) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.aborted, l.abortsUnsaved = append(l.aborted, a), min(l.abortsUnsaved, a.LastOffset)
}

// dropAborted forgets the transactions whose markers lie at or above offset. It needs mu.
func (l *Log) dropAborted(offset int64) {
	if kept := markedIn(l.aborted, 0, offset); len(kept) < len(l.aborted) {
		l.aborted, l.abortsUnsaved = kept, min(l.abortsUnsaved, offset)
	}
}

// parseAborted reads the .txnindex of the segment that covers [base, ceiling).
func parseAborted(data []byte, base, ceiling int64) (aborted []segment.Aborted, ok bool) {
	if len(data)%segment.AbortedSize != 0 {
		return nil, false
	}
	for b := range slices.Chunk(data, segment.AbortedSize) {
		a, ok := segment.DecodeAborted(b)
		if !ok || a.LastOffset < base || a.LastOffset >= ceiling || a.FirstOffset < 0 || a.FirstOffset >= a.LastOffset {
			return nil, false
		}
		aborted, base = append(aborted, a), a.LastOffset+1
	}
	return aborted, true
}

func encodeAborted(aborted []segment.Aborted) (data []byte) {
	for _, a := range aborted {
		data = a.AppendTo(data)
	}
	return data
}

// saveAborted rewrites the .txnindex files that are out of date. It needs syncing.
func (l *Log) saveAborted() (err error) {
	l.mu.Lock()
	segments, aborted, from := l.segments, l.aborted, l.abortsUnsaved
	l.abortsUnsaved = never
	l.mu.Unlock()
	if from == never {
		return nil
	}
	for i := floor(segments, from); i < len(segments) && err == nil; i++ {
		path := l.dir.File(segments[i].Base(), segment.TxnIndexSuffix)
		if own := markedIn(aborted, segments[i].Base(), ceiling(segments, i)); len(own) > 0 {
			err = vfs.ReplaceFile(l.dir.FS, path, encodeAborted(own))
		} else {
			err = vfs.RemoveIfExists(l.dir.FS, path)
		}
	}
	if err == nil {
		err = l.syncDir()
	}
	if err != nil {
		l.locked(func() { l.abortsUnsaved = min(l.abortsUnsaved, from) })
	}
	return err
}

// ceiling returns the base of the segment after the ith.
func ceiling(segments []*segment.Segment, i int) int64 {
	if i+1 < len(segments) {
		return segments[i+1].Base()
	}
	return segment.NoCeiling
}

// The functions below need writing.

func (l *Log) markCopying() error {
	if l.copying {
		return nil
	}
	err := vfs.ReplaceFile(l.dir.FS, l.path(copyingFile), nil)
	l.copying = err == nil
	return l.check("note that transactions are being copied", err)
}

// unmarkCopying needs the log synced.
func (l *Log) unmarkCopying() error {
	if !l.copying || len(l.producers.open) > 0 {
		return nil
	}
	l.copying = false
	if err := vfs.RemoveIfExists(l.dir.FS, l.path(copyingFile)); err != nil {
		return err
	}
	return l.syncDir()
}

func (l *Log) refuseOpenTransaction() error {
	first := l.producers.firstOpen()
	for id, offset := range l.producers.open {
		if offset == first && !l.copying {
			return fmt.Errorf("%w: producer %d began it at offset %d; start Kafka on this data until the transaction "+
				"has ended or timed out, then stop it and try again", ErrOpenTransaction, id, offset)
		}
	}
	return nil
}

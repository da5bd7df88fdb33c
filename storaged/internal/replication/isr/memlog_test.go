package isr

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

// entry is a batch of one record.
type entry struct {
	epoch int32
	value uint32
}

type epochStart struct {
	epoch int32
	start int64
}

// memLog is a Log that can lose what a real one can.
type memLog struct {
	start   int64
	entries []entry
	epochs  []epochStart
	synced  int64
	mark    int64
	// damagedAt is the first offset that cannot be read, or -1.
	damagedAt int64
	full      bool
	broken    error // what reading and saving an epoch fail with
	unsaved   bool  // the last epoch, which a crash forgets if it has no batch
}

// newLog makes a synced log with one record of each given epoch.
func newLog(epochs ...int32) *memLog {
	l := &memLog{damagedAt: -1}
	for i, epoch := range epochs {
		l.add(entry{epoch, uint32(1000*int(epoch) + i)})
	}
	l.synced = l.EndOffset()
	return l
}

func (l *memLog) StartOffset() int64   { return l.start }
func (l *memLog) EndOffset() int64     { return l.start + int64(len(l.entries)) }
func (l *memLog) SyncedOffset() int64  { return l.synced }
func (l *memLog) HighWatermark() int64 { return l.mark }

func (l *memLog) SetHighWatermark(offset int64) int64 {
	l.mark = max(l.start, min(offset, l.EndOffset()))
	return l.mark
}

func (l *memLog) at(offset int64) entry { return l.entries[offset-l.start] }

func (l *memLog) LatestEpoch() int32 {
	if len(l.epochs) == 0 {
		return -1
	}
	return l.epochs[len(l.epochs)-1].epoch
}

func (l *memLog) LastBatchEpoch() int32 {
	if len(l.entries) == 0 {
		return -1
	}
	return l.entries[len(l.entries)-1].epoch
}

// EpochEnd follows Kafka's LeaderEpochFileCache.
func (l *memLog) EpochEnd(epoch int32) (int32, int64) {
	if epoch == l.LatestEpoch() {
		return epoch, l.EndOffset()
	}
	switch i := slices.IndexFunc(l.epochs, func(e epochStart) bool { return e.epoch > epoch }); i {
	case -1:
		return -1, -1
	case 0:
		return epoch, l.epochs[0].start
	default:
		return l.epochs[i-1].epoch, l.epochs[i].start
	}
}

func (l *memLog) begin(epoch int32) {
	if epoch != l.LatestEpoch() {
		l.dropEpochsFrom(l.EndOffset())
	}
	if epoch != l.LatestEpoch() {
		l.epochs = append(l.epochs, epochStart{epoch, l.EndOffset()})
	}
}

func (l *memLog) dropEpochsFrom(offset int64) {
	l.epochs = slices.DeleteFunc(l.epochs, func(e epochStart) bool { return e.start >= offset })
}

func (l *memLog) BeginEpoch(epoch int32) error {
	if l.broken != nil {
		return l.broken
	}
	defer l.sync()
	return l.NoteEpoch(epoch)
}

func (l *memLog) sync() { l.synced, l.unsaved = l.EndOffset(), false }

func (l *memLog) EpochUnsaved() bool { return l.unsaved }

func (l *memLog) NoteEpoch(epoch int32) error {
	if epoch < l.LatestEpoch() {
		return fmt.Errorf("epoch %d is below %d", epoch, l.LatestEpoch())
	}
	l.begin(epoch)
	l.unsaved = true
	return nil
}

func (l *memLog) add(e entry) {
	l.begin(e.epoch)
	l.entries = append(l.entries, e)
}

func (l *memLog) read(offset int64, most int) (batches []byte, next int64, err error) {
	if l.broken != nil {
		return nil, 0, l.broken
	}
	if offset < l.start || offset > l.EndOffset() {
		return nil, 0, errors.New("out of range")
	}
	for next = offset; next < min(l.EndOffset(), offset+int64(most)); next++ {
		if next == l.damagedAt {
			return nil, 0, errors.New("damaged")
		}
		batches = binary.BigEndian.AppendUint32(batches, uint32(l.at(next).epoch))
		batches = binary.BigEndian.AppendUint32(batches, l.at(next).value)
	}
	return batches, next, nil
}

func (l *memLog) Copy(batches []byte, _ int32) error {
	if l.full {
		return errors.New("disk full")
	}
	for b := range slices.Chunk(batches, 8) {
		e := entry{int32(binary.BigEndian.Uint32(b)), binary.BigEndian.Uint32(b[4:])}
		if e.epoch < l.LastBatchEpoch() {
			return fmt.Errorf("epoch %d follows %d", e.epoch, l.LastBatchEpoch())
		}
		l.add(e)
	}
	return nil
}

func (l *memLog) TruncateTo(offset int64) error {
	if offset < l.EndOffset() {
		l.entries = l.entries[:offset-l.start]
		l.dropEpochsFrom(offset)
		l.synced, l.mark = min(l.synced, offset), min(l.mark, offset)
	}
	return nil
}

func (l *memLog) Reset(offset int64) error {
	*l = memLog{start: offset, synced: offset, mark: offset, damagedAt: -1, full: l.full, broken: l.broken}
	return nil
}

func (l *memLog) AdvanceStart(offset int64) {
	if offset = min(offset, l.mark); offset <= l.start {
		return
	}
	l.entries, l.start = l.entries[offset-l.start:], offset
	l.synced = max(l.synced, offset)
	for len(l.epochs) > 1 && l.epochs[1].start <= offset {
		l.epochs = l.epochs[1:]
	}
	if len(l.epochs) > 0 {
		l.epochs[0].start = max(l.epochs[0].start, offset)
	}
}

func (l *memLog) Repair() error {
	at := l.damagedAt
	if l.damagedAt = -1; at < 0 {
		return nil
	}
	return l.TruncateTo(max(at, l.start))
}

// recoverAt is the log after a crash that kept the records below end, and an old high watermark.
func (l *memLog) recoverAt(end, mark int64) {
	l.entries = l.entries[:end-l.start]
	if l.dropEpochsFrom(end + 1); l.unsaved {
		l.dropEpochsFrom(end)
		l.unsaved = false
	}
	l.SetHighWatermark(mark)
}

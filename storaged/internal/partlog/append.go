package partlog

import (
	"errors"
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cordwood-io/cordwood/storaged/internal/batch"
	"github.com/cordwood-io/cordwood/storaged/internal/segment"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
)

// Appended says where a batch is in the log. For a duplicate that is where it was first put.
type Appended struct {
	BaseOffset, LastOffset int64
	// LogAppendTime is -1 unless the topic stamps records with it.
	LogAppendTime  int64
	LogStartOffset int64
}

// Append is one batch of AppendAsLeader, and its outcome.
type Append struct {
	Records []byte
	Appended
	Err error
}

// AppendAsLeader validates what producers sent, gives each batch its offsets and writes it. Small
// batches share one write, and if the disk refuses one it refuses those after it. It may change the
// records in place and does not keep them. No batch is durable before Sync.
func (l *Log) AppendAsLeader(appends []Append, epoch int32) {
	config, now := l.config.Load(), l.now()
	for i := range appends {
		a := &appends[i]
		a.Appended = Appended{}
		if a.Records, a.Err = batch.Validate(a.Records, config.rules, now); a.Err == nil && int64(len(a.Records)) > config.SegmentBytes {
			a.Err = l.refuse(kerr.RecordListTooLarge, "the batch is %d bytes, and segment.bytes is %d", len(a.Records), config.SegmentBytes)
		}
	}
	l.writing.Lock()
	defer l.writing.Unlock()
	for len(appends) > 0 {
		n := l.appendRun(appends, epoch, config, now)
		if err := appends[0].Err; err != nil && errors.Is(err, kerr.KafkaStorageError) {
			l.failAll(appends, err, now)
			return
		}
		appends = appends[n:]
	}
}

// failAll keeps batches from overtaking one that the disk refused and that will be sent again.
func (l *Log) failAll(appends []Append, err error, now int64) {
	for i := range appends {
		if a := &appends[i]; a.Err == nil || errors.Is(a.Err, kerr.KafkaStorageError) {
			a.Appended, a.Err = Appended{}, err
			l.producers.expectFirst(a.Records, now)
		}
	}
}

const (
	// gatherBytes bounds a shared write, and gatherBatchBytes what is worth copying into one.
	gatherBytes      = 256 << 10
	gatherBatchBytes = 32 << 10
	gatherBatches    = 128
)

var gatherBuffers = sync.Pool{New: func() any { return new([gatherBytes]byte) }}

// appendRun settles the first append and those after it that can share its write, and returns how many.
func (l *Log) appendRun(appends []Append, epoch int32, config *Config, now int64) int {
	first := &appends[0]
	if first.Err != nil || !l.admit(first, epoch, config, now) {
		return 1
	}
	n, size := 1, len(first.Records)
	for ; n < min(len(appends), gatherBatches) && l.canJoin(appends[:n], &appends[n], size, config, now); n++ {
		l.place(&appends[n], appends[n-1].LastOffset+1, epoch)
		size += len(appends[n].Records)
	}
	batches := first.Records
	if n > 1 {
		buffer := gatherBuffers.Get().(*[gatherBytes]byte)
		defer gatherBuffers.Put(buffer)
		batches = buffer[:0]
		for i := range n {
			batches = append(batches, appends[i].Records...)
		}
	}
	first.Err = l.write(batches, now)
	return n
}

// admit prepares the active segment for a batch. It returns false if the batch is refused or a duplicate.
func (l *Log) admit(a *Append, epoch int32, config *Config, now int64) bool {
	if a.Err = l.writable(); a.Err != nil {
		return false
	}
	if a.Err = l.checkEpoch(epoch); a.Err != nil {
		return false
	}
	b := batch.Batch(a.Records)
	if original, duplicate := l.producers.duplicate(b); duplicate {
		a.Appended = Appended{original.lastOffset - int64(original.offsetDelta), original.lastOffset, batch.NoTimestamp, l.start.Load()}
		if b.IsLogAppendTime() {
			a.LogAppendTime = original.timestamp
		}
		return false
	}
	if code, problem := l.producers.check(b, now); code != nil {
		a.Err = l.refuse(code, "%s", problem)
		return false
	}
	l.place(a, l.end.Load(), epoch)
	a.Err = l.makeRoom(b, config, now)
	return a.Err == nil
}

func (l *Log) place(a *Append, offset int64, epoch int32) {
	b := batch.Batch(a.Records)
	b.SetBaseOffset(offset)
	b.SetLeaderEpoch(epoch)
	a.Appended = Appended{offset, b.LastOffset(), batch.NoTimestamp, l.start.Load()}
	if b.IsLogAppendTime() {
		a.LogAppendTime = b.MaxTimestamp()
	}
}

// canJoin reports whether a is sure to be accepted, into the same segment, once the run is written.
func (l *Log) canJoin(run []Append, a *Append, runBytes int, config *Config, now int64) bool {
	b := batch.Batch(a.Records)
	if a.Err != nil || max(len(b), len(run[0].Records)) > gatherBatchBytes || runBytes+len(b) > gatherBytes {
		return false
	}
	lastOffset := run[len(run)-1].LastOffset + 1 + int64(b.LastOffsetDelta())
	if !l.fits(b, lastOffset, queued{int64(runBytes), int64(len(run))}, config, now) {
		return false
	}
	if !b.HasProducerID() {
		return true
	}
	for i := len(run) - 1; i >= 0; i-- {
		if before := batch.Batch(run[i].Records); before.ProducerID() == b.ProducerID() {
			return before.ProducerEpoch() == b.ProducerEpoch() && b.BaseSequence() == nextSequence(before.LastSequence())
		}
	}
	return l.producers.continues(b)
}

// AppendAsFollower writes whole batches as the leader has them, and returns the end offset. It checks
// them all before it writes any. After an error from the disk, some may have been written.
func (l *Log) AppendAsFollower(batches []byte) (end int64, err error) {
	if len(batches) == 0 {
		return l.end.Load(), nil
	}
	transactional, err := checkCopied(batches)
	if err != nil {
		return l.end.Load(), l.refuse(kerr.CorruptMessage, "the leader sent a bad batch: %w", err)
	}
	// The leader's log start can lie inside a batch.
	first, end := batch.Batch(batches), l.end.Load()
	if first.BaseOffset() < end && end <= first.LastOffset() && l.start.Load() == end {
		if err := l.Reset(first.BaseOffset()); err != nil {
			return l.end.Load(), err
		}
	}
	l.writing.Lock()
	defer l.writing.Unlock()
	if err = l.writable(); err == nil && first.BaseOffset() < l.end.Load() {
		err = l.refuse(kerr.OffsetOutOfRange, "the leader sent offset %d, but the log already ends at %d", first.BaseOffset(), l.end.Load())
	}
	if err == nil && transactional {
		err = l.markCopying()
	}
	for config, now := l.config.Load(), l.now(); err == nil && len(batches) > 0; {
		batches, err = l.copyRun(batches, config, now)
	}
	return l.end.Load(), err
}

func checkCopied(batches []byte) (transactional bool, err error) {
	for next := int64(0); len(batches) > 0; {
		var b batch.Batch
		if b, batches, err = batch.Next(batches); err != nil {
			return false, err
		}
		if err := b.CheckCRC(); err != nil {
			return false, err
		}
		if b.BaseOffset() < next || b.NextOffset() <= b.BaseOffset() {
			return false, fmt.Errorf("offsets %d to %d are out of order", b.BaseOffset(), b.LastOffset())
		}
		if _, _, err := b.Marker(); err != nil {
			return false, err
		}
		next, transactional = b.NextOffset(), transactional || b.IsTransactional()
	}
	return transactional, nil
}

// copyRun writes the batches that go into one segment. It rolls where the leader did.
func (l *Log) copyRun(batches []byte, config *Config, now int64) (rest []byte, err error) {
	if err := l.makeRoom(batches, config, now); err != nil {
		return nil, err
	}
	run := queued{int64(batch.Batch(batches).Size()), 1}
	for run.bytes < int64(len(batches)) {
		b := batch.Batch(batches[run.bytes:])
		if !l.fits(b, b.LastOffset(), run, config, now) {
			break
		}
		run = queued{run.bytes + int64(b.Size()), run.batches + 1}
	}
	return batches[run.bytes:], l.write(batches[:run.bytes], now)
}

// write appends batches to the active segment with one call, and then shows them to readers.
func (l *Log) write(batches []byte, now int64) error {
	if err := l.active.Append(batches); err != nil {
		return l.appendFailed(err)
	}
	var b batch.Batch
	for rest := batches; len(rest) > 0; rest = rest[len(b):] {
		b = rest[:batch.Batch(rest).Size()]
		if err := l.observe(b, now); err != nil {
			return l.fail(err)
		}
	}
	l.end.Store(b.NextOffset())
	if l.unsettled < settleBytes {
		l.unsettledAt = now
	}
	l.unsettled += int64(len(batches))
	l.paceWriteback()
	l.armFlush()
	if l.active.IndexPageReady() {
		// Entries that find no room stay in memory.
		if err := l.active.WriteIndexes(); err != nil && !vfs.IsPassing(err) {
			return l.fail(err)
		}
	}
	return nil
}

func (l *Log) appendFailed(err error) error {
	if vfs.IsFull(err) {
		l.fullTicks.Store(2)
	}
	return l.check("append", err)
}

// observe brings epochs, producers and transactions up to date with the log's newest batch. It needs
// only the header, except of a control batch.
func (l *Log) observe(b batch.Batch, seen int64) error {
	l.noteEpoch(b.LeaderEpoch(), b.BaseOffset())
	if !b.HasProducerID() {
		return nil
	}
	if !b.IsControl() {
		l.producers.addData(b, seen)
	} else if marker, ok, err := b.Marker(); err != nil {
		return fmt.Errorf("the control batch at offset %d: %w", b.BaseOffset(), err)
	} else if ok && (marker.Type == batch.Abort || marker.Type == batch.Commit) {
		if first := l.producers.addMarker(b, marker, seen); first >= 0 && marker.Type == batch.Abort {
			l.addAborted(segment.Aborted{
				ProducerID: b.ProducerID(), FirstOffset: first, LastOffset: b.LastOffset(),
				LastStableOffset: min(l.producers.firstOpen(), b.NextOffset()),
			})
		}
	}
	if b.IsTransactional() {
		l.firstOpen.Store(l.producers.firstOpen())
	}
	return nil
}

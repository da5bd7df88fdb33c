package partlog

import (
	"sync"
	"time"

	"github.com/cordwood-io/cordwood/storaged/internal/segment"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
)

// turn is a mutex whose waiters can leave without it, once another's turn has done their work.
type turn struct {
	mu    sync.Mutex
	ended sync.Cond
	taken bool
}

func (t *turn) enter() { t.enterUnless(func() bool { return false }) }

func (t *turn) enterUnless(done func() bool) (entered bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for !done() {
		if !t.taken {
			t.taken = true
			return true
		}
		t.ended.Wait()
	}
	return false
}

func (t *turn) leave() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.taken = false
	t.ended.Broadcast()
}

// Sync returns once all records below offset are durable. Callers that arrive during an fsync share
// the next one, and appends go on meanwhile. A failure stops the log's writes.
func (l *Log) Sync(offset int64) error {
	if !l.syncing.enterUnless(func() bool { return l.synced.Load() >= offset }) {
		return nil
	}
	defer l.syncing.leave()
	return l.flush()
}

// flush needs syncing.
func (l *Log) flush() error {
	now := l.now()
	l.mu.Lock()
	end, active := l.end.Load(), l.segments[len(l.segments)-1]
	l.mu.Unlock()
	if err := l.seal(); err != nil {
		return err
	}
	if err := active.SyncLog(); err != nil {
		return l.fail(err)
	}
	if err := l.syncNames(); err != nil {
		return err
	}
	l.synced.Store(end)
	l.syncedAt.Store(now)
	return nil
}

// syncNames needs syncing.
func (l *Log) syncNames() error {
	l.mu.Lock()
	needed := l.newNames
	l.newNames = false
	l.mu.Unlock()
	if !needed {
		return nil
	}
	err := l.syncDir()
	if err != nil {
		l.locked(func() { l.newNames = true })
	}
	return l.check("sync the directory", err)
}

func (l *Log) syncDir() error { return l.dir.FS.SyncDir(l.dir.Path) }

// seal makes the segment that was last rolled durable, if it is not yet. It needs syncing.
func (l *Log) seal() error {
	l.mu.Lock()
	sealing := l.sealing
	l.mu.Unlock()
	if err := l.writable(); err != nil || sealing == nil {
		return err
	}
	if err := l.syncSettlement(sealing); err != nil {
		return err
	}
	// Without its snapshot the next recovery only has more to read.
	if err := l.saveSettlement(sealing); err != nil && !vfs.IsPassing(err) {
		return err
	}
	l.locked(func() { l.sealing = nil })
	return nil
}

func (l *Log) sealInBackground() {
	l.syncing.enter()
	defer l.syncing.leave()
	_ = l.seal() // Either it has stopped the log, or the next Sync tries again.
}

// settlement is a point from which recovery can start. Its snapshot is written only when the batches,
// indexes, epochs and aborted transactions below it are durable, and so vouches for them.
type settlement struct {
	segment  *segment.Segment
	offset   int64
	snapshot []byte
}

// settlement describes the log's end. It needs writing, and the active segment's indexes written.
func (l *Log) settlement() *settlement {
	l.unsettled = 0
	return &settlement{l.active, l.end.Load(), encodeSnapshot(l.producers.export())}
}

// settle needs reshaping, and not writing.
func (l *Log) settle(s *settlement) error {
	l.syncing.enter()
	defer l.syncing.leave()
	if err := l.seal(); err != nil {
		return err
	}
	if err := l.syncSettlement(s); err != nil {
		return err
	}
	return l.saveSettlement(s)
}

func (l *Log) syncSettlement(s *settlement) error {
	if err := s.segment.SyncAll(); err != nil {
		return l.fail(err)
	}
	if err := l.syncNames(); err != nil {
		return err
	}
	l.synced.Store(max(l.synced.Load(), s.offset))
	return nil
}

func (l *Log) saveSettlement(s *settlement) error {
	err := l.saveEpochs()
	if err == nil {
		err = l.saveAborted()
	}
	if err == nil {
		err = l.saveSnapshot(s.offset, s.snapshot)
	}
	if err == nil {
		err = l.saveGaps()
	}
	return l.check("save the state of the log", err)
}

// paceWriteback keeps the dirty pages far below the limit at which the kernel stalls writers. It needs
// writing. The request itself can block on a busy disk, so it runs apart.
func (l *Log) paceWriteback() {
	const page = 4096
	s := l.active
	from, to := max(l.writtenBack, s.SyncedSize()), s.Size()/page*page
	if l.opts.WritebackBytes == 0 || to-from < l.opts.WritebackBytes || l.writingBack.Load() || !s.Acquire() {
		return
	}
	l.writingBack.Store(true)
	l.writtenBack = to
	l.startWriteback(s, from, to)
}

func (l *Log) startWriteback(s *segment.Segment, from, to int64) {
	l.opts.inBackground(func() {
		defer l.writingBack.Store(false)
		defer s.Release()
		_ = l.check("start writeback", s.StartWriteback(from, to)) // Err reports it.
	})
}

// armFlush needs writing. Longer waits than a minute are left to Maintain.
func (l *Log) armFlush() {
	wait := l.config.Load().FlushMs
	if wait > time.Minute.Milliseconds() || l.flushArmed.Swap(true) {
		return
	}
	if l.flushTimer != nil {
		l.flushTimer.Reset(time.Duration(wait) * time.Millisecond)
		return
	}
	l.flushTimer = time.AfterFunc(time.Duration(wait)*time.Millisecond, func() {
		l.flushArmed.Store(false)
		_ = l.Sync(l.end.Load()) // Either it has stopped the log, or Maintain tries again.
	})
}

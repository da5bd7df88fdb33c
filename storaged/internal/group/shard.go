package group

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cordwood-io/cordwood/storaged/internal/batch"
	"github.com/cordwood-io/cordwood/storaged/internal/group/classic"
	"github.com/cordwood-io/cordwood/storaged/internal/group/offsetrecord"
)

// shard is one offsets partition in memory, for one leader epoch.
//
// Its offsets mirror the leader's log, uncommitted tail included: they change
// when an append succeeds, under the same lock. That tail is either committed
// in the end or outlives the shard, so nothing is ever rolled back. No client
// hears of the tail: an answer waits for the last write that it could have seen.
type shard struct {
	coordinator *Coordinator
	config      Config
	epoch       int32
	log         Log
	logger      *slog.Logger
	ctx         context.Context // ends with the leadership
	stop        context.CancelFunc
	storing     sync.WaitGroup
	// notReady is the answer to every request until the shard is loaded.
	notReady atomic.Pointer[kerr.Error]

	mu        sync.Mutex
	groups    map[string]*entry
	lastWrite *write
}

// entry is one group.
type entry struct {
	id      string
	group   *classic.Group
	offsets offsetTable
	// logged says that the log has held a record about the group, which then lasts until it is deleted or expires.
	logged bool

	timer       *time.Timer
	timerAt     time.Time
	memberBytes int64 // group.Bytes() after its last step
	charged     int64 // its part of Coordinator.usedBytes
}

type write struct {
	await     Await
	committed atomic.Bool
}

func newShard(c *Coordinator, partition, epoch int32, log Log) *shard {
	s := &shard{
		coordinator: c, config: c.options.Config, epoch: epoch, log: log, groups: map[string]*entry{},
		logger: c.options.Logger.With("offsetsPartition", partition, "epoch", epoch),
	}
	s.ctx, s.stop = context.WithCancel(c.ctx)
	s.notReady.Store(kerr.CoordinatorLoadInProgress)
	return s
}

func (s *shard) rules() classic.Rules {
	return classic.Rules{InitialDelay: s.config.InitialRebalanceDelay, MaxSize: s.config.MaxGroupSize}
}

func (s *shard) unavailable() *kerr.Error {
	if s.ctx.Err() != nil {
		return kerr.NotCoordinator
	}
	return s.notReady.Load()
}

// run applies op and returns the last write, whose effects op may have seen.
func (s *shard) run(op operation) (*write, *kerr.Error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.unavailable(); err != nil {
		return nil, err
	}
	err := op(s, time.Now())
	return s.lastWrite, err
}

func (s *shard) runCommitted(ctx context.Context, op operation) *kerr.Error {
	last, err := s.run(op)
	if err != nil {
		return err
	}
	return s.await(ctx, last)
}

func (s *shard) await(ctx context.Context, w *write) *kerr.Error {
	if w == nil || w.committed.Load() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, s.config.CommitTimeout)
	defer cancel()
	defer context.AfterFunc(s.ctx, cancel)()
	if err := w.await(ctx); err != nil {
		return s.writeError(err)
	}
	w.committed.Store(true)
	return nil
}

// maxBatchBytes stops one request from growing into more memory than any log would take as one batch.
const maxBatchBytes = 8 << 20

// write appends the records as one batch, all or none.
func (s *shard) write(now time.Time, records ...offsetrecord.Record) *kerr.Error {
	var builder batch.Builder
	for _, record := range records {
		key, value, err := record.Encode()
		if err != nil || builder.Size()+len(key)+len(value) > maxBatchBytes {
			return kerr.InvalidCommitOffsetSize
		}
		builder.Add(now.UnixMilli(), key, value)
	}
	await, err := s.log.Append(s.epoch, builder.Build())
	if err != nil {
		return s.writeError(err)
	}
	s.lastWrite = &write{await: await}
	return nil
}

// writeError turns the log's error into one that tells a client what to do.
func (s *shard) writeError(err error) *kerr.Error {
	switch {
	case s.ctx.Err() != nil, isAny(err, kerr.NotLeaderForPartition, kerr.FencedLeaderEpoch, kerr.UnknownLeaderEpoch, kerr.KafkaStorageError):
		return kerr.NotCoordinator
	case isAny(err, kerr.MessageTooLarge, kerr.RecordListTooLarge):
		return kerr.InvalidCommitOffsetSize
	case !isAny(err, kerr.NotEnoughReplicas, kerr.NotEnoughReplicasAfterAppend, kerr.RequestTimedOut):
		s.logger.Error("cannot write to the offsets topic", "error", err)
	}
	return kerr.CoordinatorNotAvailable
}

func isAny(err error, targets ...error) bool {
	for _, target := range targets {
		if errors.Is(err, target) {
			return true
		}
	}
	return false
}

// entry returns a group, made if need be. The caller must go on to step or account for it.
func (s *shard) entry(id string, now time.Time) *entry {
	e := s.groups[id]
	if e == nil {
		e = &entry{id: strings.Clone(id), group: classic.New(s.rules(), now)}
		s.groups[e.id] = e
	}
	return e
}

// step lets change work on a group's membership, and carries out what the group then asks for.
func (s *shard) step(e *entry, now time.Time, change func(*classic.Group)) {
	generation := e.group.Generation()
	change(e.group)
	if g := e.group; g.Generation() != generation {
		s.logger.Info("group rebalanced", "group", e.id, "generation", g.Generation(), "members", g.Size(), "reason", g.Reason())
	}
	e.memberBytes = e.group.Bytes()
	s.account(e)
	for _, w := range e.group.TakeWrites() {
		s.store(e, now, w)
	}
}

// store writes a group's state, and tells the group how that ended.
func (s *shard) store(e *entry, now time.Time, w classic.Write) {
	err := s.write(now, offsetrecord.Record{Kind: offsetrecord.KindGroup, Group: e.id, State: &w.State})
	if err == kerr.InvalidCommitOffsetSize {
		s.logger.Warn("the group's subscriptions and assignments are too large to store: raise max.message.bytes of the offsets topic", "group", e.id)
		err = kerr.UnknownServerError
	}
	if err != nil {
		s.step(e, now, func(*classic.Group) { w.Done(now, err) })
		return
	}
	e.logged = true
	written := s.lastWrite
	s.storing.Go(func() {
		err := s.await(s.ctx, written)
		s.stepLater(e, func(now time.Time) { w.Done(now, err) })
	})
}

// stepLater is step for timers and finished writes, which may outlast the group or the shard.
func (s *shard) stepLater(e *entry, change func(now time.Time)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() == nil && s.groups[e.id] == e {
		now := time.Now()
		s.step(e, now, func(*classic.Group) { change(now) })
	}
}

// account brings a group's timer and its share of memory up to date, in constant time.
func (s *shard) account(e *entry) {
	if !e.logged && e.group.Idle() && e.group.Generation() == 0 {
		s.drop(e) // it was made for a request that came to nothing
		return
	}
	size := e.bytes()
	s.coordinator.usedBytes.Add(size - e.charged)
	e.charged = size

	deadline := e.group.Deadline()
	if deadline.Equal(e.timerAt) {
		return
	}
	e.stopTimer()
	if e.timerAt = deadline; !deadline.IsZero() {
		e.timer = time.AfterFunc(time.Until(deadline), func() {
			s.stepLater(e, func(now time.Time) {
				e.timerAt = time.Time{}
				e.group.Tick(now)
			})
		})
	}
}

func (e *entry) stopTimer() {
	if e.timer != nil {
		e.timer.Stop()
		e.timer = nil
	}
}

func (s *shard) drop(e *entry) {
	e.stopTimer()
	s.coordinator.usedBytes.Add(-e.charged)
	e.charged = 0
	delete(s.groups, e.id)
}

// release frees a shard whose leadership has ended.
func (s *shard) release() {
	s.mu.Lock()
	for _, e := range s.groups {
		s.drop(e)
	}
	s.mu.Unlock()
	s.storing.Wait()
}

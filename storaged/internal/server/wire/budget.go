package wire

import (
	"container/list"
	"context"
	"errors"
	"sync"
	"time"
)

var errNoMemory = errors.New("no memory came free for the request in time; raise the memory limit or send less at once")

// budget shares a fixed amount of memory among connections.
//
// It serves the oldest and the newest waiter in turn. The first half means that
// nobody starves; the second, that a crowd of stalled requests does not keep
// out an ordinary client that arrives after them.
type budget struct {
	limit int
	// reclaim is called every tick for as long as somebody waits.
	reclaim func()
	tick    time.Duration

	mu          sync.Mutex
	used        int
	waiters     list.List // of *waiter
	newestsTurn bool
	reclaiming  bool
}

type waiter struct {
	bytes   int
	granted chan struct{}
}

func newBudget(limit int, tick time.Duration, reclaim func()) *budget {
	return &budget{limit: limit, tick: tick, reclaim: reclaim}
}

// acquire waits until the bytes, which must not exceed the limit, are free.
func (b *budget) acquire(ctx context.Context, bytes int, patience time.Duration) error {
	b.mu.Lock()
	if b.waiters.Len() == 0 && b.used+bytes <= b.limit {
		b.used += bytes
		b.mu.Unlock()
		return nil
	}
	w := &waiter{bytes: bytes, granted: make(chan struct{})}
	place := b.waiters.PushBack(w)
	b.grant()
	if !b.reclaiming {
		b.reclaiming = true
		time.AfterFunc(b.tick, b.reclaimWhileContended)
	}
	b.mu.Unlock()

	ctx, cancel := context.WithTimeoutCause(ctx, patience, errNoMemory)
	defer cancel()
	select {
	case <-w.granted:
		return nil
	case <-ctx.Done():
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	select {
	case <-w.granted:
		return nil
	default:
		b.waiters.Remove(place)
		b.grant()
		return context.Cause(ctx)
	}
}

// adjust changes the amount in use without waiting. Memory that already exists
// is counted even past the limit, which holds others back until it is freed.
func (b *budget) adjust(bytes int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used += bytes
	b.grant()
}

func (b *budget) grant() {
	for b.waiters.Len() > 0 {
		next := b.waiters.Front()
		if b.newestsTurn {
			next = b.waiters.Back()
		}
		w := next.Value.(*waiter)
		if b.used+w.bytes > b.limit {
			return
		}
		b.used += w.bytes
		b.waiters.Remove(next)
		b.newestsTurn = !b.newestsTurn
		close(w.granted)
	}
}

func (b *budget) contended() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.waiters.Len() > 0
}

func (b *budget) reclaimWhileContended() {
	b.mu.Lock()
	b.reclaiming = b.waiters.Len() > 0
	again := b.reclaiming
	b.mu.Unlock()
	if again {
		b.reclaim()
		time.AfterFunc(b.tick, b.reclaimWhileContended)
	}
}

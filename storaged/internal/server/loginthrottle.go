package server

import (
	"hash/maphash"
	"sync"
	"time"
)

const (
	// failedLoginDelay is Kafka's connection.failed.authentication.delay.ms.
	failedLoginDelay = 100 * time.Millisecond
	// An address may fail to log in as one user failureBurst times at once, and
	// once more every forgiveEvery.
	failureBurst = 10
	forgiveEvery = 2 * time.Second
)

type loginAttempt struct{ host, user string }

// loginThrottle slows down the guessing of passwords in fixed memory: attempts
// are hashed into buckets, with a seed that a client cannot know.
type loginThrottle struct {
	seed maphash.Seed

	mu sync.Mutex
	// forgivenAt is when a bucket's failures will all be forgotten, in Unix nanoseconds.
	forgivenAt [4096]int64
}

func newLoginThrottle() *loginThrottle { return &loginThrottle{seed: maphash.MakeSeed()} }

func (t *loginThrottle) bucket(attempt loginAttempt) *int64 {
	return &t.forgivenAt[maphash.Comparable(t.seed, attempt)%uint64(len(t.forgivenAt))]
}

func (t *loginThrottle) allows(attempt loginAttempt, now time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return *t.bucket(attempt) <= now.Add((failureBurst-1)*forgiveEvery).UnixNano()
}

func (t *loginThrottle) record(attempt loginAttempt, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	forgivenAt := t.bucket(attempt)
	*forgivenAt = max(*forgivenAt, now.UnixNano()) + int64(forgiveEvery)
}

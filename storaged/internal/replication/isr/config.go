package isr

import (
	"math"
	"time"
)

// Config holds the topic settings that bear on replication.
type Config struct {
	MinInSync       int   // 0 for the default
	FlushMessages   int64 // 0 for the default
	UncleanElection bool
}

// MinInSyncFor gives the minimum in force with so many replicas.
func (c Config) MinInSyncFor(factor int) int {
	switch {
	case c.MinInSync > 0:
		return max(1, min(c.MinInSync, factor))
	case factor >= 3:
		return 2
	}
	return 1
}

// FlushMessagesFor gives flush.messages with so many replicas. By default a committed record is
// on a second daemon or on the disk.
func (c Config) FlushMessagesFor(factor int) int64 {
	switch {
	case c.FlushMessages > 0:
		return c.FlushMessages
	case c.MinInSyncFor(factor) == 1:
		return 1
	}
	return math.MaxInt64
}

// Time counts from any fixed moment, and never goes back.
type Time = time.Duration

// Never is later than every other Time.
const Never Time = math.MaxInt64

// SilenceLimit is how long a link may carry nothing before its driver reports it [Silent].
const SilenceLimit = 2 * time.Second

// These decide when to try something. No value of theirs can lose a committed record.
const (
	answerLimit     = 2500 * time.Millisecond // for a leader and a follower to meet in a new epoch
	lagLimit        = 4 * time.Second         // for a follower to reach what was the log's end
	reconnectGrace  = 100 * time.Millisecond  // for a follower whose connection was closed
	isolationLimit  = 5 * time.Second         // for a leader that hears nobody
	probeInterval   = 2 * time.Second         // between such a leader's reads of the store
	stagger         = 300 * time.Millisecond  // between replicas that could all claim
	verdictLife     = 1500 * time.Millisecond // of another follower's word on the leader
	markLimitClosed = 400 * time.Millisecond  // for a leader that closed its connection to clear a mark
	markLimitSilent = 1500 * time.Millisecond // for any other leader
	markLimitOthers = 15 * time.Second        // if the follower is out of sync; a watch may back off three times
	recoveryLimit   = 7 * time.Second         // for a call that was made during an outage to time out and be made again
	remarkInSync    = 3 * time.Second         // between marks that the leader clears
	remarkOthers    = 15 * time.Second
	uncleanDelay    = 5 * time.Second        // for a safe leader to turn up
	uncleanStagger  = 2 * time.Second        // for a better replica that cannot be reached to claim first
	uncleanPatience = 20 * time.Second       // for one that is running to report its log and claim
	preferredDelay  = 5 * time.Second        // for the preferred replica to prove steady
	drainLimit      = 500 * time.Millisecond // for writes in flight to commit before a handover
	pauseLimit      = 1500 * time.Millisecond
	syncBackstop    = 100 * time.Millisecond // for a producer to sync its own append
	watchGrace      = 500 * time.Millisecond // for the watch to catch up with this replica's writes
	firstRetry      = 25 * time.Millisecond
	lastRetry       = time.Second
)

// backoff doubles a wait between tries.
type backoff Time

func (b *backoff) next() Time {
	*b = backoff(min(max(2*Time(*b), firstRetry), lastRetry))
	return Time(*b)
}

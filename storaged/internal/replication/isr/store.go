package isr

import (
	"errors"
	"slices"
)

// Call is a request to the store. A replica has one in flight at most.
type Call uint8

const (
	// Read asks for the record as it is now, not as some cache has it.
	Read Call = iota + 1
	// Probe is a Read that only asks whether the store can be reached.
	Probe
	// Swap asks for a State to be stored if the record still has a given version.
	Swap
)

// ErrConflict means that a swap did not happen, because the record has another version. After any
// other error a swap may have happened, or may yet.
var ErrConflict = errors.New("the partition's record has changed")

// shared is what a replica knows of the store.
type shared struct {
	rec Record
	// void means that the stored State is unusable, and rec holds an empty one to replace it.
	void bool
	// rewound means that the store has gone back in time, and no rebuilding has been seen since.
	rewound bool
	// confirmed means that the store itself has answered since this replica started.
	confirmed bool
	// The partition epoch and version that the watch delivered last.
	watched        int32
	watchedVersion string

	call      Call
	overtaken bool // a record was accepted while the call was in flight
	doubted   bool // one was not, and may be newer than the answer
	verifyAt  Time // when to read the record afresh
	retryAt   Time
	retry     backoff // 0 unless the last call failed
	tryingAt  Time    // when the first call since the last answer was made

	// recoveredAt is when all replicas should be over the last failure of the store that this one met.
	recoveredAt  Time
	leaderlessAt Time
	markedAt     Time
}

// Observe takes a record from a watch, which may be late or go back in time.
func (m *Machine) Observe(now Time, rec Record) {
	m.now = now
	inOrder := rec.UID == m.rec.UID && rec.State.PartitionEpoch >= m.watched
	m.watched, m.watchedVersion = rec.State.PartitionEpoch, rec.Version
	m.doubted = m.void || !rec.succeeds(&m.rec)
	switch {
	case !m.doubted:
		m.overtaken = m.overtaken || rec.Version != m.rec.Version
		m.adopt(rec)
	case inOrder && !m.void:
		m.verifyAt = min(m.verifyAt, now+watchGrace)
	default:
		m.verifyAt = now
	}
	m.review()
}

// Answer takes the outcome of the call in flight.
func (m *Machine) Answer(now Time, rec Record, err error) {
	m.now = now
	m.call = 0
	switch {
	case errors.Is(err, ErrConflict):
		m.storeHeard()
		if !m.overtaken {
			m.verifyAt = now
		}
	case err != nil:
		m.verifyAt, m.retryAt = now, now+m.retry.next()
		if m.leader != nil && now-m.tryingAt >= isolationLimit {
			m.sayStranded()
		}
	default:
		m.storeHeard()
		m.confirmed = true
		if follows := rec.succeeds(&m.rec); follows || !m.overtaken {
			// Nothing newer can have been seen, so a record that does not follow is a restored one.
			m.rewound = m.rewound || !follows && !m.void
			m.adopt(rec)
		}
		if m.doubted && rec.Version != m.watchedVersion {
			m.verifyAt = min(m.verifyAt, now+watchGrace)
		}
	}
	m.review()
}

// Reachable answers a Probe with the news that the store has just answered another replica.
func (m *Machine) Reachable(now Time) {
	m.now = now
	m.call = 0
	m.storeHeard()
	m.review()
}

func (m *Machine) storeHeard() {
	if m.retry != 0 {
		// Others get over a short failure soon: their retries have not backed off far.
		m.retry, m.recoveredAt = 0, max(m.recoveredAt, m.now+min(recoveryLimit, 4*(m.now-m.tryingAt)))
	}
	if m.leader != nil {
		m.leader.contact = m.now
	}
}

// adopt makes a record the accepted one. A State that is missing, or older than what this replica
// has seen or its log holds, is replaced by one that waits for every replica's report.
func (m *Machine) adopt(rec Record) {
	old, s := m.rec.State, &rec.State
	if rec.UID != m.rec.UID || s.RecoveryEpoch > old.LeaderEpoch || s.Rebuilding && s.PartitionEpoch > old.PartitionEpoch {
		m.rewound = false
	}
	m.void = s.Object != rec.UID || s.LeaderEpoch < old.LeaderEpoch || m.rewound
	if m.void {
		blank := State{Object: rec.UID, LeaderEpoch: old.LeaderEpoch, PartitionEpoch: old.PartitionEpoch, Rebuilding: true}
		if s.Object == rec.UID {
			blank.LeaderEpoch = max(old.LeaderEpoch, s.LeaderEpoch)
			blank.PartitionEpoch = max(old.PartitionEpoch, s.PartitionEpoch)
		}
		*s = blank
	}
	if s.Leader == "" && (old.Leader != "" || old.Object == "" || len(old.Members) != len(s.Members) || len(old.InSync) != len(s.InSync)) {
		m.leaderlessAt = m.now
	}
	if s.SuspectedBy != old.SuspectedBy || s.LeaderEpoch != old.LeaderEpoch {
		m.markedAt = m.now
	}
	if m.leader != nil && s.PartitionEpoch > old.PartitionEpoch {
		m.settleJoins()
	}
	m.rec, m.verifyAt = rec, Never
	if m.enrolled() {
		m.self.Created = false
	}
}

// useStore starts the next call, if one is needed and none is in flight.
func (m *Machine) useStore() {
	if m.call != 0 || !m.due(m.retryAt) {
		return
	}
	if m.due(m.verifyAt) || m.removable() && !m.confirmed {
		m.start(Read)
		return
	}
	if m.removable() {
		m.out.Discard = true
		return
	}
	next := m.decide()
	switch {
	case !next.equal(&m.rec.State) || m.leader != nil && m.joinsInDoubt():
		if m.leader != nil {
			m.awaitJoins(&next)
		}
		next.PartitionEpoch++
		next.MinInSync = m.config.MinInSyncFor(next.Factor)
		next.Offline = m.diagnose(&next)
		m.out.Version, m.out.Next = m.rec.Version, next
		m.start(Swap)
	case m.leader != nil && m.alone() && m.due(m.leader.contact+probeInterval):
		m.start(Probe)
	}
}

func (m *Machine) start(call Call) {
	if m.retry == 0 {
		m.tryingAt = m.now
	}
	m.call, m.out.Call, m.overtaken, m.doubted = call, call, false, false
}

// removable reports whether this very copy was removed, and a working leader has let go of it.
func (m *Machine) removable() bool {
	s := &m.rec.State
	return slices.Contains(m.rec.Removed, Removal{m.self.Name, m.self.Directory}) && !m.rec.Keeps(m.self.Name) &&
		s.Member(m.self.Name).Name == "" && s.Leader != "" && !slices.ContainsFunc(m.rec.Replicas, func(name string) bool {
		return !has(s.InSync, name)
	})
}

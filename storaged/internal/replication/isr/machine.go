package isr

// Log is a replica's copy of the partition.
type Log interface {
	StartOffset() int64
	EndOffset() int64
	SyncedOffset() int64
	HighWatermark() int64
	// SetHighWatermark clamps the offset to the log.
	SetHighWatermark(offset int64) int64
	// LatestEpoch counts an epoch that has begun and holds no batch. LastBatchEpoch does not.
	LatestEpoch() int32
	LastBatchEpoch() int32
	// EpochEnd gives the greatest epoch not above the one asked, and the offset where it ends.
	EpochEnd(epoch int32) (int32, int64)
	// BeginEpoch durably records that an epoch starts at the end offset.
	BeginEpoch(epoch int32) error
	// NoteEpoch does so without waiting for the disk. EpochUnsaved is then true until the next sync.
	NoteEpoch(epoch int32) error
	EpochUnsaved() bool
	// Copy appends batches that the leader of an epoch sent.
	Copy(batches []byte, epoch int32) error
	TruncateTo(offset int64) error
	Reset(offset int64) error
	AdvanceStart(offset int64)
	// Repair cuts the log back to before its first damage.
	Repair() error
}

// Identity is a replica as it finds itself on starting.
type Identity struct {
	Name        string
	Directory   string // the id of the log directory that holds the copy
	Incarnation int64  // random
	Created     bool   // there was no copy, so an empty one was made
	Damaged     bool
}

// Output is the work that a Machine asks of its driver.
type Output struct {
	// Call is to be made to the store, and its outcome given to Answer.
	Call    Call
	Version string // for Swap
	Next    State  // for Swap
	// Sync asks for the log to be synced, and Synced to be called then.
	Sync bool
	// Discard asks for the copy to be deleted. The Machine must not be used again.
	Discard bool
	// Err is a failure of the log, for the driver to report. The Machine tries again by itself.
	Err error
}

// Machine is one replica of one partition. It is not safe for concurrent use.
type Machine struct {
	self   Identity
	log    Log
	config Config
	// uncleanAt is when unclean elections were turned on.
	uncleanAt Time

	now, wake Time
	out       Output
	shared
	peers []*peer

	// At most one role is set. Each lasts for one leader epoch at most.
	leader   *leader
	follower *follower
	sessions int64
	// beginAt is when to try again to save the epoch that this replica is to lead in.
	beginAt    Time
	beginRetry backoff

	stopping bool
	failed   bool
	diverged bool
}

// New starts a replica. The record may be stale.
func New(now Time, self Identity, log Log, config Config, rec Record) *Machine {
	m := &Machine{self: self, log: log, config: config, now: now, sessions: self.Incarnation}
	m.verifyAt = Never
	m.rec.State.LeaderEpoch = log.LatestEpoch()
	m.adopt(rec)
	m.review()
	return m
}

// Take hands over what the events since the last call have asked for.
func (m *Machine) Take() Output {
	out := m.out
	m.out = Output{}
	return out
}

// Wake says when Tick is next due. It is Never for a healthy idle partition.
func (m *Machine) Wake() Time { return m.wake }

// Tick reports that time has passed.
func (m *Machine) Tick(now Time) {
	m.now = now
	m.review()
}

// Configure changes the topic's settings.
func (m *Machine) Configure(now Time, config Config) {
	if config.UncleanElection && !m.config.UncleanElection {
		m.uncleanAt = now
	}
	m.config = config
	m.Tick(now)
}

// Stop gives up the replica's duties in good order. It is done when Stopped says so.
func (m *Machine) Stop(now Time) {
	m.stopping = true
	m.Tick(now)
}

// Fail reports that the log takes no more writes. The replica steps down once another can take over,
// or it proves unable to bring one that far.
func (m *Machine) Fail(now Time) {
	m.failed = true
	m.Tick(now)
}

// Damage reports that the log has lost records. What the replica promised so far no longer holds,
// so it starts a new incarnation, whose first session starts with a repair.
func (m *Machine) Damage(now Time) {
	m.now, m.self.Damaged = now, true
	// A record that already says so is no help: word of the last repair may be on its way.
	if m.enrolled() && m.damaged() && m.rec.State.Member(m.self.Name).Damaged {
		m.self.Incarnation++
	}
	m.review()
}

// Synced reports that the log's synced offset has risen.
func (m *Machine) Synced(now Time) {
	m.now = now
	if m.leader != nil {
		m.commit()
	}
}

// Stopped reports whether the store knows all that it needs to about a stopping replica.
func (m *Machine) Stopped() bool {
	return m.stopping && m.call != Swap && (!m.enrolled() || m.rec.State.Member(m.self.Name).Stopped && m.leader == nil)
}

// Record gives the newest record that the replica has accepted.
func (m *Machine) Record() *Record { return &m.rec }

// InSync reports whether this replica leads, or keeps up with a leader that counts on it.
func (m *Machine) InSync() bool {
	s := &m.rec.State
	return m.leader != nil || m.follower != nil && has(s.InSync, m.self.Name) && !has(s.Lagging, m.self.Name)
}

// Diverged reports that the leader lacks records that this replica knows to be committed.
func (m *Machine) Diverged() bool { return m.diverged }

// MinInSync gives the minimum in force.
func (m *Machine) MinInSync() int { return m.config.MinInSyncFor(m.rec.State.Factor) }

// FlushMessages gives the flush.messages in force.
func (m *Machine) FlushMessages() int64 { return m.config.FlushMessagesFor(m.rec.State.Factor) }

// held is the offset up to which this replica vouches for its log.
func (m *Machine) held() int64 {
	if m.FlushMessages() == 1 {
		return m.log.SyncedOffset()
	}
	return m.log.EndOffset()
}

func (m *Machine) syncDue() bool {
	return !m.failed && (m.log.EpochUnsaved() || m.log.EndOffset()-m.log.SyncedOffset() >= m.FlushMessages())
}

func (m *Machine) position() Position {
	return Position{m.log.LatestEpoch(), m.log.EndOffset()}
}

// due reports whether a moment has come, and otherwise asks to be woken then.
func (m *Machine) due(at Time) bool {
	if m.now < at {
		m.wake = min(m.wake, at)
	}
	return m.now >= at
}

// review derives everything that is not on the path of a record: the role, the timers and the next
// write to the store.
func (m *Machine) review() {
	m.wake = Never
	m.renounceIfDamaged()
	m.assumeRole()
	switch {
	case m.leader != nil:
		m.commit()
		m.watchIsolation()
	case m.follower != nil:
		m.pursueLeader()
	}
	m.out.Sync = m.out.Sync || m.syncDue()
	m.useStore()
}

// assumeRole makes the replica lead, follow or do neither, as the accepted record says.
func (m *Machine) assumeRole() {
	s := &m.rec.State
	active := m.enrolled() && s.Leader != ""
	leads := active && s.Leader == m.self.Name
	follows := active && !leads && m.rec.Keeps(m.self.Name) && !m.stopping && !m.failed
	if m.leader != nil && (!leads || m.leader.epoch != s.LeaderEpoch) {
		m.leader = nil
	}
	if m.follower != nil && (!follows || m.follower.epoch != s.LeaderEpoch) {
		m.follower = nil
	}
	switch {
	case leads && m.leader == nil:
		m.startLeading()
	case follows && m.follower == nil:
		m.startFollowing()
	}
	if m.leader != nil {
		m.countVoters()
	}
}

// decide gives the State that this replica wants stored, which is the present one if all is well.
func (m *Machine) decide() State {
	s := m.rec.State
	if !m.enrolled() {
		if m.stopping || m.failed || !m.rec.Keeps(m.self.Name) {
			return s
		}
		m.enrol(&s)
	}
	if m.leader != nil {
		m.govern(&s)
	}
	switch {
	case m.stopping || m.failed:
		m.retire(&s)
	case s.Leader == "":
		m.report(&s)
		m.elect(&s)
	case m.follower != nil:
		m.noteRepair(&s)
		m.challenge(&s)
	}
	return s
}

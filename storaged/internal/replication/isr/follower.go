package isr

import "fmt"

type follower struct {
	epoch  int32
	leader *peer

	session   int64
	streaming bool // the leader has found this log to be a prefix of its own
	sendFetch bool
	fetchAt   Time // when to send the session's Fetch, or send it again
	retry     backoff
	acked     int64
	ackedFrom int64

	suspicion
}

func (m *Machine) startFollowing() {
	s := &m.rec.State
	m.follower = &follower{epoch: s.LeaderEpoch, leader: m.peer(s.Leader)}
	m.follower.suspect(m.now + answerLimit)
	m.newSession(0)
}

// newSession makes every reply that is on its way stale.
func (m *Machine) newSession(delay Time) {
	f := m.follower
	m.sessions++
	f.session, f.streaming, f.sendFetch = m.sessions, false, false
	f.fetchAt, f.acked = m.now+delay, -1
}

func (m *Machine) relink(wasUp bool) {
	f := m.follower
	if wasUp && f.suspectAt == Never {
		f.suspect(m.now)
	}
	f.retry = 0
	m.newSession(0)
}

// pursueLeader keeps asking for a session, since a leader that does not know its epoch yet is silent.
func (m *Machine) pursueLeader() {
	f := m.follower
	if !f.streaming && f.leader.link == Up && m.due(f.fetchAt) {
		f.fetchAt = m.now + f.retry.next()
		m.due(f.fetchAt)
		f.sendFetch = m.repair()
	}
	m.canvass()
}

func (m *Machine) repair() bool {
	if !m.self.Damaged {
		return true
	}
	if err := m.log.Repair(); err != nil {
		m.out.Err = err
		return false
	}
	m.self.Damaged = false
	return true
}

func (m *Machine) owesLeader(p *peer) bool {
	f := m.follower
	return f != nil && f.leader == p &&
		(f.sendFetch || f.streaming && !m.log.EpochUnsaved() && (m.held() > f.acked || m.log.StartOffset() != f.ackedFrom))
}

func (m *Machine) nextForLeader() Message {
	f := m.follower
	msg := Message{Epoch: f.epoch, Session: f.session}
	if f.sendFetch {
		f.sendFetch = false
		msg.Kind, msg.Incarnation = Fetch, m.self.Incarnation
		msg.LastEpoch, msg.Offset = m.log.LastBatchEpoch(), m.log.EndOffset()
		return msg
	}
	f.acked, f.ackedFrom = m.held(), m.log.StartOffset()
	msg.Kind, msg.Offset, msg.LogStart = Ack, f.acked, f.ackedFrom
	return msg
}

func (m *Machine) onReply(p *peer, msg *Message) {
	f := m.follower
	if f == nil || f.leader != p || msg.Session != f.session {
		return
	}
	f.suspectAt = Never
	var err error
	var delay Time
	switch msg.Kind {
	case Records:
		if err = m.copyRecords(msg); err == nil {
			return
		}
	case Diverged:
		err = m.truncate(msg)
	case Restart:
		err = m.log.Reset(msg.Offset)
	default:
		delay = f.retry.next()
	}
	if err != nil {
		m.out.Err, delay = err, lastRetry
	}
	m.newSession(delay)
	m.review()
}

func (m *Machine) copyRecords(msg *Message) error {
	f := m.follower
	if end := m.log.EndOffset(); msg.Offset != end {
		return fmt.Errorf("the leader sent records from offset %d, but the log ends at %d", msg.Offset, end)
	}
	if len(msg.Batches) > 0 {
		if err := m.log.Copy(msg.Batches, f.epoch); err != nil {
			return err
		}
	}
	// The leader commits older epochs' records without writing any of its own. Recording its epoch
	// before the next Ack makes this log outrank one that has records of an epoch in between instead.
	if m.log.EndOffset() >= msg.EpochStart && m.log.LatestEpoch() < f.epoch {
		if err := m.log.NoteEpoch(f.epoch); err != nil {
			return err
		}
	}
	if msg.HighWatermark > m.log.HighWatermark() {
		m.log.SetHighWatermark(msg.HighWatermark)
	}
	if msg.LogStart > m.log.StartOffset() {
		m.log.AdvanceStart(msg.LogStart)
	}
	f.streaming, f.sendFetch, m.diverged = true, false, false
	m.out.Sync = m.out.Sync || m.syncDue()
	return nil
}

// truncate cuts the log to where it last agrees with the leader's, as far as one reply shows.
func (m *Machine) truncate(msg *Message) error {
	_, ownEnd := m.log.EpochEnd(msg.LastEpoch)
	offset := min(msg.Offset, ownEnd)
	// Only an election from outside the in-sync set can lose committed records. Without one the
	// record must have been restored from a backup unnoticed, and this copy may be the only good one.
	explained := m.rec.State.RecoveryEpoch > m.log.LastBatchEpoch() || m.config.UncleanElection
	m.diverged = offset < m.log.HighWatermark() && !explained
	switch {
	case m.diverged:
		return fmt.Errorf("leader %s lacks the committed offsets %d to %d", m.follower.leader.name, offset, m.log.HighWatermark()-1)
	case offset < 0:
		return fmt.Errorf("leader %s knows no epoch up to %d", m.follower.leader.name, m.log.LastBatchEpoch())
	case offset < m.log.StartOffset():
		return m.log.Reset(offset)
	}
	return m.log.TruncateTo(offset)
}

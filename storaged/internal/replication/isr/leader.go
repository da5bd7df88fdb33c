package isr

import "errors"

// The reasons for refusing a write.
var (
	ErrNotLeader         = errors.New("this replica does not lead")
	ErrHandingOver       = errors.New("the leader is handing over")
	ErrIsolated          = errors.New("the leader hears neither the Kubernetes API nor a follower")
	ErrNotEnoughReplicas = errors.New("fewer replicas are in sync than min.insync.replicas")
)

type leader struct {
	epoch      int32
	epochStart int64
	contact    Time // when the store or a follower was last heard, if none is now
	isolated   bool
	// steadyAt is when the replica that ought to lead will have been in sync for long enough.
	steadyAt Time
	// pausedAt is when writes were last paused for a handover.
	pausedAt Time
	paused   bool
	// useless means that the log takes no writes and cannot be read for an heir either.
	useless bool
}

// progress is what a leader knows of one follower.
type progress struct {
	session     int64
	incarnation int64
	streaming   bool
	reply       Message // ends the session, if Kind is set

	next          int64 // the offset to send from
	sentWatermark int64
	sentStart     int64

	acked    int64 // -1 until the session's first Ack
	logStart int64
	// The follower is behind once deadline passes before it has reached target.
	target   int64
	deadline Time

	voter   bool // in the stored in-sync set
	current bool // the session is of the incarnation that the store lists
	joining bool // a write that adds it to the in-sync set may have landed, or may yet
}

// startLeading takes no role until the epoch is saved, unless it does so only to give it up.
func (m *Machine) startLeading() {
	s := &m.rec.State
	leaving := m.failed || m.stopping
	if !leaving && !m.due(m.beginAt) {
		return
	}
	if err := m.log.BeginEpoch(s.LeaderEpoch); err != nil {
		if m.out.Err, m.failed = err, leaving; !leaving {
			m.beginAt = m.now + m.beginRetry.next()
			m.due(m.beginAt)
			return
		}
	}
	m.beginRetry = 0
	if s.Member(m.self.Name).Damaged {
		m.self.Damaged = false // an unclean election has accepted the loss
	}
	end := m.log.EndOffset()
	m.leader = &leader{epoch: s.LeaderEpoch, epochStart: end, contact: m.now, steadyAt: Never}
	m.diverged = false
	for _, name := range s.InSync {
		if name != m.self.Name {
			m.peer(name)
		}
	}
	for _, p := range m.peers {
		p.progress = progress{acked: -1, target: end}
		if has(s.InSync, p.name) && !has(s.Lagging, p.name) {
			p.deadline = m.now + answerLimit
		}
	}
}

func (m *Machine) countVoters() {
	for _, p := range m.peers {
		p.voter = has(m.rec.State.InSync, p.name)
		p.current = p.incarnation == m.rec.State.Member(p.name).Incarnation
	}
}

// Leading gives the leader epoch, and whether this replica leads in it.
func (m *Machine) Leading() (epoch int32, leading bool) {
	return m.rec.State.LeaderEpoch, m.leader != nil
}

// Readable reports whether the high watermark may be shown to clients. Until it reaches the start of
// this leader's epoch, an earlier leader may have shown a higher one.
func (m *Machine) Readable() bool {
	return m.leader != nil && m.log.HighWatermark() >= m.leader.epochStart
}

// Admit says whether a write may be appended now. all stands for acks=all.
func (m *Machine) Admit(all bool) error {
	switch l := m.leader; {
	case l == nil:
		return ErrNotLeader
	case l.paused || m.stopping:
		return ErrHandingOver
	case l.isolated:
		return ErrIsolated
	case all && !m.Quorate():
		return ErrNotEnoughReplicas
	}
	return nil
}

// Quorate reports whether enough replicas keep up for records to be committed.
func (m *Machine) Quorate() bool {
	s := &m.rec.State
	return len(s.InSync)-len(s.Lagging) >= m.MinInSync()
}

// Appended reports that the leader's log has grown. awaited means that the writer will sync it if
// that is due, which lets writes that arrive together share one fsync.
func (m *Machine) Appended(now Time, awaited bool) {
	m.now = now
	for _, p := range m.peers {
		if p.deadline == Never {
			m.leader.contact = now // it owed nothing until now
			m.expect(p)
		}
	}
	if m.syncDue() && (!awaited || m.due(now+syncBackstop)) {
		m.out.Sync = true
	}
	m.commit()
}

// expect gives a follower until lagLimit to reach the present end of the log.
func (m *Machine) expect(p *peer) {
	p.target, p.deadline = m.log.EndOffset(), Never
	if p.acked < p.target {
		p.deadline = m.now + lagLimit
		m.due(p.deadline)
	}
}

// commit raises the high watermark to what every replica holds that may be in the stored in-sync
// set, now or after a write in doubt.
func (m *Machine) commit() {
	s := &m.rec.State
	if len(s.InSync) < m.MinInSync() || len(s.Candidates) > 0 {
		return
	}
	mark := m.held()
	for _, p := range m.peers {
		if !p.voter && !p.joining {
			continue
		}
		if !p.current {
			return
		}
		mark = min(mark, p.acked)
	}
	if mark <= m.log.HighWatermark() {
		return
	}
	m.log.SetHighWatermark(mark)
	if m.leader.paused && mark == m.log.EndOffset() {
		m.wake = min(m.wake, m.now) // drained
	}
}

func (m *Machine) onFetch(p *peer, msg *Message) {
	if m.leader == nil || msg.Epoch != m.leader.epoch || msg.Session == p.session {
		return
	}
	p.session, p.incarnation, p.acked = msg.Session, msg.Incarnation, -1
	p.next, p.sentWatermark = msg.Offset, -1
	p.reply = m.compareLogs(msg)
	p.streaming = p.reply.Kind == 0
	if p.voter && p.incarnation != m.rec.State.Member(p.name).Incarnation {
		m.verifyAt = min(m.verifyAt, m.now+watchGrace) // nothing is committed until the record shows it
	}
	m.review()
}

// compareLogs gives the reply to a follower whose log is not a prefix of this one.
func (m *Machine) compareLogs(fetch *Message) Message {
	start := m.log.StartOffset()
	if fetch.Offset < start || fetch.LastEpoch < 0 && fetch.Offset > m.log.EndOffset() {
		return Message{Kind: Restart, Offset: start}
	}
	if fetch.LastEpoch >= 0 {
		if epoch, end := m.log.EpochEnd(fetch.LastEpoch); epoch < fetch.LastEpoch || end < fetch.Offset {
			return Message{Kind: Diverged, LastEpoch: epoch, Offset: end}
		}
	}
	return Message{}
}

func (m *Machine) onAck(p *peer, msg *Message) {
	if m.leader == nil || !p.streaming || msg.Session != p.session {
		return
	}
	wasFit := m.fit(p)
	p.acked, p.logStart, m.leader.contact = msg.Offset, msg.LogStart, m.now
	if p.acked >= p.target {
		m.expect(p)
	}
	m.commit()
	if m.leader.isolated || m.fit(p) && (!wasFit || !p.voter && m.call == 0) {
		m.review()
	}
}

// fit reports whether a follower holds all that is committed and keeps up. The high watermark alone
// does not show the former: a new leader's may lag.
func (m *Machine) fit(p *peer) bool {
	return p.streaming && p.current && m.now < p.deadline &&
		p.acked >= m.log.HighWatermark() && p.acked >= m.leader.epochStart
}

func (m *Machine) loseFollower(p *peer) {
	heard, grace := m.now, reconnectGrace
	if p.link == Silent {
		heard, grace = m.now-SilenceLimit, 0
	}
	if p.session != 0 && heard < p.deadline {
		m.leader.contact = max(m.leader.contact, heard)
	}
	p.session, p.streaming, p.reply = 0, false, Message{}
	p.deadline = min(p.deadline, m.now+grace)
}

func (m *Machine) owesFollower(p *peer) bool {
	if m.leader == nil {
		return false
	}
	return p.reply.Kind != 0 || p.streaming && m.rec.Keeps(p.name) &&
		(p.next < m.log.EndOffset() || p.sentWatermark != m.log.HighWatermark() || p.sentStart != m.log.StartOffset())
}

func (m *Machine) nextForFollower(p *peer) (msg Message) {
	if p.reply.Kind != 0 {
		msg, p.reply = p.reply, Message{}
	} else {
		p.sentWatermark, p.sentStart = m.log.HighWatermark(), m.log.StartOffset()
		msg = Message{Kind: Records, Offset: p.next, HighWatermark: p.sentWatermark, LogStart: p.sentStart, EpochStart: m.leader.epochStart}
	}
	msg.Epoch, msg.Session = m.leader.epoch, p.session
	return msg
}

// Sending reports that batches up to the offset next have been read for a Records message, or that
// reading failed, and says whether the message may go. It may not once the session has ended: this
// replica may have been deposed and its log rewritten while the driver read it.
func (m *Machine) Sending(to string, msg *Message, next int64, err error) bool {
	p := m.peer(to)
	if m.leader == nil || !p.streaming || p.session != msg.Session {
		return false
	}
	if err != nil {
		p.streaming, p.reply = false, Message{Kind: Retry}
		if m.failed {
			m.leader.useless = true
			m.review()
		}
		return false
	}
	p.next = next
	return true
}

// alone reports whether the leader of several replicas hears none of them. A session is not enough:
// a follower that has moved on to a later epoch just stops acknowledging.
func (m *Machine) alone() bool {
	for _, p := range m.peers {
		if p.session != 0 && !m.due(p.deadline) {
			return false
		}
	}
	return m.replicated()
}

func (m *Machine) replicated() bool { return len(m.rec.Replicas) > 1 || len(m.rec.State.InSync) > 1 }

// watchIsolation stops a leader that may have been deposed from taking writes that would be lost.
// It also ends a pause whose handover the store has not confirmed.
func (m *Machine) watchIsolation() {
	l := m.leader
	if !m.replicated() {
		l.contact = m.now
	}
	l.isolated = m.alone() && m.due(l.contact+isolationLimit)
	if l.paused && !m.stopping && m.due(l.pausedAt+pauseLimit) {
		l.paused, l.steadyAt = false, Never
	}
}

// Lag is how many records a follower has yet to acknowledge.
type Lag struct {
	Daemon  string
	Records int64
}

// Lags lists a leader's followers.
func (m *Machine) Lags() (lags []Lag) {
	if m.leader == nil {
		return nil
	}
	for _, p := range m.peers {
		if m.rec.Keeps(p.name) {
			lags = append(lags, Lag{p.name, m.log.EndOffset() - max(p.acked, m.log.StartOffset())})
		}
	}
	return lags
}

// LowWatermark is the least log start offset of a leader and the followers that keep up with it.
func (m *Machine) LowWatermark() int64 {
	low := m.log.StartOffset()
	for _, p := range m.peers {
		if p.voter && !has(m.rec.State.Lagging, p.name) {
			low = min(low, p.logStart)
		}
	}
	return low
}

package isr

// suspicion is a follower's case against a leader that it cannot hear. One follower's word is not
// enough, since the fault may be its own.
type suspicion struct {
	suspectAt   Time // Never while the leader is heard
	canvassAt   Time
	canvassWait backoff
	agreedUntil Time // another follower has lost the leader too
	deniedUntil Time // another follower hears it
	markAt      Time // the earliest time for another mark
	// strandedUntil is how long the leader's own word holds that it cannot reach the store.
	strandedUntil Time
}

func (s *suspicion) suspect(at Time) {
	*s = suspicion{suspectAt: at, canvassAt: at, markAt: s.markAt}
}

// witnesses calls visit for each follower that can be asked about the leader, and counts them.
func (m *Machine) witnesses(visit func(*peer)) (n int) {
	for _, p := range m.peers {
		if p != m.follower.leader && p.link == Up && m.rec.Keeps(p.name) {
			visit(p)
			n++
		}
	}
	return n
}

func (m *Machine) canvass() {
	f := m.follower
	if f.suspectAt != Never && m.due(f.canvassAt) && m.witnesses(func(p *peer) { p.canvass = true }) > 0 {
		f.canvassAt = m.now + f.canvassWait.next()
		m.due(f.canvassAt)
	}
}

func (m *Machine) onCanvass(p *peer, msg *Message) {
	if f := m.follower; f != nil && f.epoch == msg.Epoch {
		p.verdict = Message{Kind: LeaderLost, Epoch: f.epoch}
		if f.suspectAt == Never {
			p.verdict.Kind = LeaderHeard
		}
	}
}

func (m *Machine) onVerdict(msg *Message) {
	f := m.follower
	if f == nil || f.epoch != msg.Epoch {
		return
	}
	if msg.Kind == LeaderLost {
		f.agreedUntil = m.now + verdictLife
	} else {
		f.deniedUntil = m.now + verdictLife
	}
	m.review()
}

// sayStranded asks to be replaced. If the store is down for all, the followers can do nothing about it.
func (m *Machine) sayStranded() {
	for _, p := range m.peers {
		if p.voter {
			p.verdict = Message{Kind: Stranded, Epoch: m.leader.epoch}
		}
	}
}

func (m *Machine) onStranded(msg *Message) {
	if f := m.follower; f != nil && f.epoch == msg.Epoch {
		f.strandedUntil = m.now + recoveryLimit
		m.review()
	}
}

// challenge deposes a leader that another follower has lost too, or that leaves a mark on the
// record unanswered.
func (m *Machine) challenge(s *State) {
	f := m.follower
	inSync := has(s.InSync, m.self.Name)
	if !m.due(f.suspectAt) {
		// The word lapses before the mark does, unless the leader repeats it after the mark was made.
		if inSync && m.now < f.strandedUntil {
			m.mark(s, m.markedAt+recoveryLimit+m.turn(s), remarkInSync)
		}
		return
	}
	start, remark := f.suspectAt+m.turn(s), remarkInSync
	if !inSync {
		start, remark = f.suspectAt+answerLimit, remarkOthers
	}
	if !m.due(start) {
		return
	}
	if inSync && m.now < f.agreedUntil {
		m.depose(s)
		return
	}
	if !m.due(f.deniedUntil) || m.witnesses(func(*peer) {}) > 0 && !m.due(start+stagger) {
		return
	}
	m.mark(s, m.markDeadline(inSync), remark)
}

// mark leaves a mark on the record, and deposes a leader that has not cleared it by the deadline.
func (m *Machine) mark(s *State, deadline, remark Time) {
	switch f := m.follower; {
	case s.SuspectedBy != "":
		f.markAt = m.now + remark
		if m.due(deadline) {
			m.depose(s)
		}
	case m.due(f.markAt):
		s.SuspectedBy = m.self.Name
	}
}

// markDeadline is when a mark counts as unanswered. A leader sees a mark by its watch, or when a write
// of its own conflicts, and after an outage of the store it may be the last to do either.
func (m *Machine) markDeadline(inSync bool) Time {
	limit := markLimitSilent
	switch {
	case !inSync:
		// Only the watch will tell the leader, and there is no hurry: this follower cannot take over.
		limit = markLimitOthers
	case m.follower.leader.link == Closed:
		limit = markLimitClosed
	}
	return max(m.markedAt+limit, m.recoveredAt)
}

// depose takes over from the leader. A replica that is not in sync can only declare it gone.
func (m *Machine) depose(s *State) {
	s.sideline(s.Leader, m.MinInSync())
	s.Leader, s.SuspectedBy = "", ""
	if has(s.InSync, m.self.Name) {
		m.crown(s, m.self.Name)
	} else {
		m.report(s)
	}
}

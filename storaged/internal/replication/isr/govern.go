package isr

import "slices"

// govern makes the changes that are the leader's to make.
func (m *Machine) govern(s *State) {
	s.SuspectedBy = ""
	m.noteRepair(s)
	m.grow(s)
	s.Factor = max(1, min(max(s.Factor, m.wantedInSync(s)), len(m.rec.Replicas)))
	s.MinInSync = m.config.MinInSyncFor(s.Factor)
	m.shrink(s)
	m.releaseCandidates(s)
	m.forgetLeavers(s)
	m.handOver(s)
}

// forgetLeavers drops the members that are neither wanted nor needed.
func (m *Machine) forgetLeavers(s *State) {
	s.Members = slices.DeleteFunc(slices.Clone(s.Members), func(member Member) bool {
		return !has(m.rec.Replicas, member.Name) && !has(s.InSync, member.Name) && !has(s.Candidates, member.Name)
	})
}

func (m *Machine) grow(s *State) {
	for _, p := range m.peers {
		member := s.Member(p.name)
		if !m.fit(p) || member.Stopped || member.Damaged {
			continue
		}
		if !p.voter && has(m.rec.Replicas, p.name) {
			s.admit(member)
		}
		s.Lagging = without(s.Lagging, p.name)
	}
}

// wantedInSync counts the replicas that are in sync and are not leaving.
func (m *Machine) wantedInSync(s *State) (n int) {
	for _, name := range m.rec.Replicas {
		if has(s.InSync, name) && !has(s.Lagging, name) {
			n++
		}
	}
	return n
}

// shrink drops followers that are behind, and those that are leaving once all others are in sync.
func (m *Machine) shrink(s *State) {
	for _, p := range m.peers {
		if has(s.InSync, p.name) && (has(s.Lagging, p.name) || m.due(p.deadline)) {
			s.sideline(p.name, s.MinInSync)
		}
	}
	if m.wantedInSync(s) == len(m.rec.Replicas) {
		for _, p := range m.peers {
			if !has(m.rec.Replicas, p.name) {
				s.sideline(p.name, s.MinInSync)
			}
		}
	}
}

// awaitJoins makes commits wait for the replicas that a write adds, before it is sent.
func (m *Machine) awaitJoins(next *State) {
	for _, p := range m.peers {
		p.joining = p.joining || !p.voter && has(next.InSync, p.name)
	}
}

// joinsInDoubt reports whether a write that adds a replica may still land. Only a later write
// rules that out, so the leader makes one even if it has nothing to say.
func (m *Machine) joinsInDoubt() bool {
	return slices.ContainsFunc(m.peers, func(p *peer) bool { return p.joining })
}

// settleJoins is called once the record has moved past every version that was written against.
func (m *Machine) settleJoins() {
	for _, p := range m.peers {
		p.joining = false
	}
}

// handOver passes leadership on when this replica must go or another is preferred. It first pauses
// writes and lets those in flight commit, so that producers see only a retry.
func (m *Machine) handOver(s *State) {
	l := m.leader
	heir := m.heir(s)
	leaving := m.stopping || m.failed || !has(m.rec.Replicas, m.self.Name)
	switch {
	case heir == "" && !m.stopping && !l.useless, !leaving && heir != m.rec.Replicas[0]:
		l.paused, l.steadyAt = false, Never
		return
	case l.steadyAt == Never && (!leaving || l.pausedAt != 0):
		l.steadyAt = m.now + preferredDelay
	}
	if !l.paused {
		if !m.stopping && l.steadyAt != Never && !m.due(l.steadyAt) {
			return
		}
		l.paused, l.pausedAt = true, m.now
		m.due(l.pausedAt + pauseLimit)
	}
	if m.log.HighWatermark() < m.log.EndOffset() && !m.due(l.pausedAt+drainLimit) {
		return
	}
	if heir == "" {
		s.Leader = ""
	} else {
		m.crown(s, heir)
	}
}

// heir is the first other replica that is wanted and in sync, both as stored and as proposed.
func (m *Machine) heir(s *State) string {
	for _, name := range m.rec.Replicas {
		if name != m.self.Name && m.peer(name).voter && has(s.InSync, name) && !has(s.Lagging, name) {
			return name
		}
	}
	return ""
}

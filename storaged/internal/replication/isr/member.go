package isr

import "slices"

// enrolled reports whether the store knows this incarnation. Until then the replica neither leads
// nor follows. Enrolling also voids every write that was made with the last incarnation in mind.
func (m *Machine) enrolled() bool {
	return m.rec.State.Member(m.self.Name).Incarnation == m.self.Incarnation
}

// sole reports whether no other replica can have the partition's records.
func (m *Machine) sole() bool {
	s := &m.rec.State
	if s.Rebuilding {
		return len(m.rec.Replicas) == 1
	}
	other := func(name string) bool { return name != m.self.Name }
	return s.Factor == 1 && !slices.ContainsFunc(s.InSync, other) && !slices.ContainsFunc(s.Candidates, other)
}

// damaged reports whether damage disqualifies the replica. The only copy serves what it has.
func (m *Machine) damaged() bool { return m.self.Damaged && !m.sole() }

func (m *Machine) renounceIfDamaged() {
	if m.enrolled() && m.damaged() && !m.rec.State.Member(m.self.Name).Damaged {
		m.self.Incarnation++
	}
}

// enrol enters a new incarnation, and withdraws what only the old one could vouch for.
func (m *Machine) enrol(s *State) {
	name := m.self.Name
	old := s.Member(name)
	// A person may put a sole replica's log on another volume.
	sameCopy := old.Directory == m.self.Directory || m.sole() && m.log.EndOffset() > 0
	intact := sameCopy && !m.self.Created && !m.damaged()
	whole := intact && old.Stopped && old.Reported && old.Position == m.position()
	if has(s.InSync, name) && !whole {
		s.leaveInSync(name)
		s.Candidates = with(s.Candidates, name)
	}
	if !intact {
		s.Candidates = without(s.Candidates, name)
	}
	if s.Leader == name {
		s.Leader, s.SuspectedBy = "", ""
	}
	s.setMember(Member{Name: name, Directory: m.self.Directory, Incarnation: m.self.Incarnation, Damaged: m.damaged()})
	m.report(s)
}

// report publishes the log's position, which ranks the replicas that are not in sync.
func (m *Machine) report(s *State) {
	if me := s.Member(m.self.Name); !has(s.InSync, me.Name) {
		me.Reported, me.Position = true, m.position()
		s.setMember(me)
	}
}

func (m *Machine) noteRepair(s *State) {
	if me := s.Member(m.self.Name); me.Damaged && !m.self.Damaged {
		me.Damaged = false
		s.setMember(me)
		m.report(s)
	}
}

// retire records that the replica has stopped. With its position on record it can prove, on
// returning, that it lost nothing.
func (m *Machine) retire(s *State) {
	me := s.Member(m.self.Name)
	if s.Leader == me.Name || me.Stopped {
		return // govern has yet to hand over, or it is all done
	}
	s.sideline(me.Name, m.config.MinInSyncFor(s.Factor))
	me.Stopped = true
	if !m.failed {
		me.Reported, me.Position = true, m.position()
	}
	s.setMember(me)
}

package isr

import (
	"fmt"
	"slices"
	"strings"
)

// unknownEpochs are skipped by a leader that has not seen every log, so that it reuses none of theirs.
const unknownEpochs = 10_000

// elect claims a partition that has no leader, if this replica may and its turn has come.
func (m *Machine) elect(s *State) {
	if m.rec.State.Leader != "" {
		m.leaderlessAt = m.now // it is this very write that says so
	}
	if !s.Rebuilding {
		m.forgetLeavers(s) // they will never claim, however good their logs
	}
	if has(s.InSync, m.self.Name) {
		if m.due(m.leaderlessAt + m.turn(s)) {
			m.crown(s, m.self.Name)
		}
		return
	}
	me := s.Member(m.self.Name)
	safe := len(m.awaited(s)) == 0 && m.recoverable(s)
	better, tiedBefore := m.rivals(s, me, safe)
	switch {
	case safe && !me.Damaged && len(better) == 0:
		if m.due(m.leaderlessAt + Time(tiedBefore)*stagger) {
			m.recoverPartition(s, me)
		}
	case m.config.UncleanElection && m.due(m.uncleanTurn(s, better, tiedBefore)):
		if s.Rebuilding && len(m.awaited(s)) > 0 {
			s.LeaderEpoch += unknownEpochs
		}
		s.Candidates = nil
		m.recoverPartition(s, me)
	}
}

// uncleanTurn is when this replica may claim the partition and have the others cut down to its log.
// Turns count from when all could first have claimed, and one that may be better and is running gets a long one.
func (m *Machine) uncleanTurn(s *State, better []string, tiedBefore int) Time {
	at := max(m.leaderlessAt, m.uncleanAt)
	if len(better) > 0 {
		at = max(at, m.recoveredAt)
	}
	at += uncleanDelay + Time(len(better))*uncleanStagger + Time(tiedBefore)*stagger
	for _, name := range slices.Concat(better, m.awaited(s)) {
		if m.peer(name).link == Up && !s.Member(name).Stopped {
			return at + uncleanPatience*Time(1+len(better))
		}
	}
	return at
}

// turn is how long this in-sync replica lets those before it in the list try first.
func (m *Machine) turn(s *State) (wait Time) {
	for _, name := range m.rec.Replicas {
		if name == m.self.Name {
			break
		}
		if name != s.Leader && has(s.InSync, name) && !has(s.Lagging, name) {
			wait += stagger
		}
	}
	return wait
}

// rivals lists the replicas with a better log than me, and counts those with the same log that are
// preferred. Damage rules a log out while there is a safe one, and otherwise only breaks a tie: a log
// with a hole still holds more than an empty one.
func (m *Machine) rivals(s *State, me Member, safe bool) (better []string, tiedBefore int) {
	rank := func(name string) uint { return uint(slices.Index(m.rec.Replicas, name)) } // absent is last
	for _, other := range s.Members {
		if other.Name == me.Name || !other.Reported {
			continue
		}
		order := other.Position.compare(me.Position)
		if other.Damaged != me.Damaged && (safe || order == 0) {
			if order = 1; other.Damaged {
				order = -1
			}
		}
		switch {
		case order > 0:
			better = append(better, other.Name)
		case order == 0 && !other.Stopped && rank(other.Name) < rank(me.Name):
			tiedBefore++
		}
	}
	return better, tiedBefore
}

// awaited lists the replicas that may hold committed records and have yet to show their logs.
func (m *Machine) awaited(s *State) []string {
	if !s.Rebuilding {
		return s.InSync
	}
	return slices.DeleteFunc(slices.Clone(m.rec.Replicas), func(name string) bool { return s.Member(name).Reported })
}

// recoverable reports whether, once none is awaited, the best undamaged log is sure to hold what
// was committed, short of records that every copy lost before syncing them.
func (m *Machine) recoverable(s *State) bool {
	if !s.Rebuilding {
		return len(s.Candidates) > 0
	}
	best, found := best(s)
	// A replica that has never seen an epoch may be new, and so no reason to assume a higher minimum.
	copies, damagedAhead := 0, 0
	for _, member := range s.Members {
		if member.Position.Epoch >= 0 {
			copies++
		}
		if member.Damaged && member.Position.compare(best.Position) > 0 {
			damagedAhead++
		}
	}
	return found && damagedAhead < m.config.MinInSyncFor(min(copies, len(m.rec.Replicas)))
}

func best(s *State) (best Member, found bool) {
	for _, member := range s.Members {
		if member.Reported && !member.Damaged && (!found || member.Position.compare(best.Position) > 0) {
			best, found = member, true
		}
	}
	return best, found
}

// recoverPartition starts a new in-sync set from this replica's log.
func (m *Machine) recoverPartition(s *State, me Member) {
	s.InSync, s.Lagging = nil, nil
	for _, member := range s.Members {
		// Reports are exact only if nobody has led since they were made.
		twin := s.Rebuilding && member.Position == me.Position && !member.Damaged && !member.Stopped
		if twin || member.Name == me.Name {
			s.admit(member)
		}
	}
	if s.Rebuilding {
		s.Rebuilding, s.Factor = false, len(m.rec.Replicas)
	}
	m.crown(s, me.Name)
	s.RecoveryEpoch = s.LeaderEpoch
}

func (s *State) admit(member Member) {
	member.Reported, member.Position = false, Position{}
	s.setMember(member)
	s.InSync, s.Candidates = with(s.InSync, member.Name), without(s.Candidates, member.Name)
}

// crown opens the next epoch under an in-sync replica.
func (m *Machine) crown(s *State, name string) {
	s.Leader, s.SuspectedBy = name, ""
	s.LeaderEpoch++
	s.Lagging = without(s.Lagging, name)
	m.releaseCandidates(s)
}

// releaseCandidates lets commits resume once enough replicas are in sync to do without them.
func (m *Machine) releaseCandidates(s *State) {
	if len(s.InSync) >= m.config.MinInSyncFor(s.Factor) {
		s.Candidates = nil
	}
}

// diagnose says why a State has no leader, and what a person can do.
func (m *Machine) diagnose(s *State) Offline {
	const wayOut = "set unclean.leader.election.enable to true to elect the best replica that is running, " +
		"which may lose acknowledged records"
	if s.Leader != "" {
		return Offline{}
	}
	awaited := m.awaited(s)
	if len(awaited) == 0 {
		if !m.recoverable(s) {
			return Offline{NoSafeLeader, "every replica that held all committed records has lost or damaged its copy: " +
				"restore one of their volumes and delete this Partition so that it is rebuilt, or " + wayOut}
		}
		winner, _ := best(s)
		awaited = []string{winner.Name}
	}
	return Offline{WaitingForReplicas, fmt.Sprintf("waiting for %s, which may hold records that no running replica has: "+
		"bring it back, or if its volume is gone for good, %s", strings.Join(awaited, " or "), wayOut)}
}

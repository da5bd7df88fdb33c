package isr

import (
	"cmp"
	"slices"
)

// Record is one version of the object that a partition's replicas share.
type Record struct {
	UID        string   // new when the object is deleted and made again
	Version    string   // opaque; what a swap compares
	Generation int64    // rises when Replicas or Removed change
	Replicas   []string // the first is the preferred leader
	Removed    []Removal
	State      State
}

// Removal permits a daemon to delete the copy in one log directory.
type Removal struct{ Daemon, Directory string }

// State is the part of a Record that replicas write. Its slices are never changed in place.
type State struct {
	// Object is the UID that this State was written under. Under any other it is void.
	Object string
	// Leader is empty while there is none. LeaderEpoch rises with each election.
	Leader      string
	LeaderEpoch int32
	// PartitionEpoch rises with each write.
	PartitionEpoch int32
	// RecoveryEpoch is the last epoch whose leader did not come from InSync.
	RecoveryEpoch int32
	InSync        []string
	// Lagging are the members of InSync that are down or behind, and kept for the minimum's sake.
	Lagging []string
	// Candidates restarted while they were in sync.
	Candidates []string
	Members    []Member
	// Factor is the replica count that defaults rest on. A joining replica counts once in sync.
	Factor int
	// MinInSync is the minimum in force. It only informs readers.
	MinInSync int
	// SuspectedBy names a follower that has lost the leader. A live leader clears it.
	SuspectedBy string
	// Rebuilding means that earlier history is unknown, so every replica must report its log.
	Rebuilding bool
	Offline    Offline
}

// Member is what a replica has said about itself.
type Member struct {
	Name        string
	Directory   string
	Incarnation int64 // new whenever the replica's log may have lost records
	Stopped     bool
	Damaged     bool
	Reported    bool // Position is set
	Position    Position
}

// Position is how far a log reaches.
type Position struct {
	Epoch int32
	End   int64
}

// Offline says why a partition has no leader.
type Offline struct{ Reason, Message string }

// The reasons for having no leader.
const (
	WaitingForReplicas = "WaitingForReplicas" // ends when the named replicas start
	NoSafeLeader       = "NoSafeLeader"       // needs a person
)

func (p Position) compare(q Position) int {
	return cmp.Or(cmp.Compare(p.Epoch, q.Epoch), cmp.Compare(p.End, q.End))
}

// CaughtUp lists the in-sync replicas that keep up with the leader.
func (s *State) CaughtUp() []string {
	return slices.DeleteFunc(slices.Clone(s.InSync), func(name string) bool { return has(s.Lagging, name) })
}

// Member finds a replica's entry; it is zero if there is none.
func (s *State) Member(name string) Member {
	for _, member := range s.Members {
		if member.Name == name {
			return member
		}
	}
	return Member{}
}

func (s *State) setMember(member Member) {
	s.Members = slices.Clone(s.Members)
	i, found := slices.BinarySearchFunc(s.Members, member, func(a, b Member) int { return cmp.Compare(a.Name, b.Name) })
	if found {
		s.Members[i] = member
	} else {
		s.Members = slices.Insert(s.Members, i, member)
	}
}

func (s *State) leaveInSync(name string) {
	s.InSync, s.Lagging = without(s.InSync, name), without(s.Lagging, name)
}

// sideline takes a replica out of the in-sync set, or marks it as lagging if the set is at its
// minimum: it then still holds all that is committed, and may yet have to lead.
func (s *State) sideline(name string, minInSync int) {
	switch {
	case !has(s.InSync, name):
	case len(s.InSync) > minInSync:
		s.leaveInSync(name)
	default:
		s.Lagging = with(s.Lagging, name)
	}
}

func (s *State) equal(t *State) bool {
	return s.Object == t.Object && s.Leader == t.Leader && s.LeaderEpoch == t.LeaderEpoch &&
		s.PartitionEpoch == t.PartitionEpoch && s.RecoveryEpoch == t.RecoveryEpoch &&
		slices.Equal(s.InSync, t.InSync) && slices.Equal(s.Lagging, t.Lagging) &&
		slices.Equal(s.Candidates, t.Candidates) && slices.Equal(s.Members, t.Members) &&
		s.Factor == t.Factor && s.MinInSync == t.MinInSync && s.SuspectedBy == t.SuspectedBy &&
		s.Rebuilding == t.Rebuilding && s.Offline == t.Offline
}

// Involves reports whether the record gives a daemon anything to do.
func (r *Record) Involves(name string) bool {
	return r.Keeps(name) || slices.ContainsFunc(r.Removed, func(x Removal) bool { return x.Daemon == name })
}

// Keeps reports whether a replica is wanted, or is leaving and still needed.
func (r *Record) Keeps(name string) bool {
	return has(r.Replicas, name) || has(r.State.InSync, name) || has(r.State.Candidates, name)
}

// succeeds reports whether r is old itself or can have been written after it.
func (r *Record) succeeds(old *Record) bool {
	s, t := &r.State, &old.State
	if r.UID != old.UID || r.Generation < old.Generation || s.Object != r.UID {
		return false
	}
	return s.equal(t) || s.PartitionEpoch > t.PartitionEpoch && s.LeaderEpoch >= t.LeaderEpoch
}

func has(names []string, name string) bool { return slices.Contains(names, name) }

// with and without treat names as a sorted set, and copy it if it changes.
func with(names []string, name string) []string {
	if has(names, name) {
		return names
	}
	names = append(slices.Clone(names), name)
	slices.Sort(names)
	return names
}

func without(names []string, name string) []string {
	if !has(names, name) {
		return names
	}
	return slices.DeleteFunc(slices.Clone(names), func(n string) bool { return n == name })
}

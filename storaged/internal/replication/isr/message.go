package isr

// Kind tells messages apart. The values are part of the peer protocol.
type Kind uint8

const (
	// Fetch opens a session: the follower's log ends at Offset with a batch of LastEpoch.
	Fetch Kind = iota + 1
	// Records continues the log from Offset. It may carry no batch and only news of the rest.
	Records
	// Ack says that the follower holds everything from LogStart up to Offset.
	Ack
	// Diverged ends a session: the leader's greatest epoch not above the one asked is LastEpoch,
	// which ends at Offset.
	Diverged
	// Restart ends a session: the logs do not overlap, and the leader's begins at Offset.
	Restart
	// Retry ends a session because the leader could not read its log.
	Retry
	// Canvass asks another follower whether it hears the leader of Epoch.
	Canvass
	// LeaderLost and LeaderHeard answer a Canvass.
	LeaderLost
	LeaderHeard
	// Stranded says that the leader of Epoch has needed the store for a while, and cannot reach it.
	Stranded
)

// Message passes between two replicas of a partition, in order, over a link.
type Message struct {
	Kind          Kind
	Epoch         int32
	LastEpoch     int32
	Session       int64
	Incarnation   int64
	Offset        int64
	LogStart      int64
	HighWatermark int64
	EpochStart    int64
	Batches       []byte
}

// Link is the state of the connection to another daemon. Between two periods of being Up, in
// which it loses nothing, a link is always reported as Silent or Closed.
type Link uint8

const (
	Connecting Link = iota // never been up
	Up
	Silent // timed out
	Closed // by the other end, as when its process dies
)

// peer is what a replica keeps about another, whatever their roles.
type peer struct {
	name    string
	link    Link
	canvass bool    // a Canvass is to be sent
	verdict Message // word about the leader to be sent, if Kind is set
	progress
}

func (m *Machine) peer(name string) *peer {
	for _, p := range m.peers {
		if p.name == name {
			return p
		}
	}
	p := &peer{name: name}
	m.peers = append(m.peers, p)
	return p
}

// SetLink reports the state of the connection to a daemon.
func (m *Machine) SetLink(now Time, name string, link Link) {
	p := m.peer(name)
	if p.link == link {
		return
	}
	m.now = now
	wasUp := p.link == Up
	p.link, p.canvass, p.verdict = link, false, Message{}
	switch {
	case m.leader != nil && wasUp:
		m.loseFollower(p)
	case m.follower != nil && m.follower.leader == p:
		m.relink(wasUp)
	}
	m.review()
}

// Receive takes a message. It does not keep msg.Batches.
func (m *Machine) Receive(now Time, from string, msg *Message) {
	m.now = now
	p := m.peer(from)
	switch msg.Kind {
	case Fetch:
		m.onFetch(p, msg)
	case Ack:
		m.onAck(p, msg)
	case Records, Diverged, Restart, Retry:
		m.onReply(p, msg)
	case Canvass:
		m.onCanvass(p, msg)
	case LeaderLost, LeaderHeard:
		m.onVerdict(msg)
	case Stranded:
		m.onStranded(msg)
	}
}

// Pending reports whether Next has something for a daemon.
func (m *Machine) Pending(to string) bool {
	p := m.peer(to)
	return p.link == Up && (p.canvass || p.verdict.Kind != 0 || m.owesLeader(p) || m.owesFollower(p))
}

// Next gives the next message for a daemon. Messages are made only when the link can take them, so
// nothing queues up and newer news replaces older. To a Records message the driver adds the batches
// from its Offset on, and then asks [Machine.Sending].
func (m *Machine) Next(to string) (msg Message, ok bool) {
	p := m.peer(to)
	switch {
	case p.link != Up:
		return msg, false
	case p.canvass:
		p.canvass = false
		return Message{Kind: Canvass, Epoch: m.rec.State.LeaderEpoch}, true
	case p.verdict.Kind != 0:
		msg, p.verdict = p.verdict, Message{}
		return msg, true
	case m.owesLeader(p):
		return m.nextForLeader(), true
	case m.owesFollower(p):
		return m.nextForFollower(p), true
	}
	return msg, false
}

package classic

import (
	"bytes"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Identity names a member. A static member has an instance id, which outlasts its process.
type Identity struct {
	MemberID   string
	InstanceID *string
}

// Protocol is one way of assigning work that a member offers, with its subscription.
type Protocol struct {
	Name     string
	Metadata []byte
}

type member struct {
	Identity
	clientID, clientHost string
	sessionTimeout       time.Duration
	rebalanceTimeout     time.Duration
	protocols            []Protocol // by preference; no name twice
	assignment           []byte

	deadline time.Time // of its session; zero while a waiting request keeps it alive
	isNew    bool      // it has not been through a rebalance
	owesSync bool

	// The requests that wait for an answer, if any.
	joinReply func(JoinResult)
	syncReply func(SyncResult)
}

func (m *member) joining() bool { return m.joinReply != nil }

func (m *member) answerJoin(result JoinResult) {
	if reply := m.joinReply; reply != nil {
		m.joinReply = nil
		reply(result)
	}
}

func (m *member) answerSync(result SyncResult) {
	if reply := m.syncReply; reply != nil {
		m.syncReply = nil
		reply(result)
	}
}

func (m *member) refuse(memberID string, err *kerr.Error) {
	m.answerJoin(JoinError(memberID, err))
	m.answerSync(SyncResult{Err: err})
}

func (m *member) metadata(protocol string) []byte {
	for _, p := range m.protocols {
		if p.Name == protocol {
			return p.Metadata
		}
	}
	return nil
}

func (m *member) offers(protocols []Protocol) bool {
	return slices.EqualFunc(m.protocols, protocols, func(a, b Protocol) bool {
		return a.Name == b.Name && bytes.Equal(a.Metadata, b.Metadata)
	})
}

// What a member, a protocol and a pending id take in memory besides their text and bytes.
const (
	memberOverhead   = 1024
	protocolOverhead = 128
	pendingOverhead  = 128
)

// joinBytes is the memory that the member's JoinGroup brought.
func (m *member) joinBytes() int64 {
	n := memberOverhead + len(m.MemberID) + len(m.clientID) + len(m.clientHost)
	if m.InstanceID != nil {
		n += len(*m.InstanceID)
	}
	for _, p := range m.protocols {
		n += protocolOverhead + len(p.Name) + len(p.Metadata)
	}
	return int64(n)
}

// Bytes estimates, from above, the memory that the group's members hold.
func (g *Group) Bytes() int64 {
	n := int64(len(g.protocolType))
	for _, m := range g.members {
		n += m.joinBytes() + int64(len(m.assignment))
	}
	for id := range g.pending {
		n += pendingOverhead + int64(len(id))
	}
	for topic := range g.topics {
		n += topicOverhead + int64(len(topic))
	}
	return n
}

// Package offsetrecord reads and writes the records of __consumer_offsets in
// Kafka's format: committed offsets and the state of classic groups.
package offsetrecord

import (
	"fmt"
	"strings"

	"github.com/cordwood-io/cordwood/internal/kafkaid"
)

// Kind says what a record is about.
type Kind string

// The kinds of record. KindOther covers the newer group protocols, share groups
// and streams groups, of which only the type is read.
const (
	KindOffset Kind = "offset"
	KindGroup  Kind = "group"
	KindOther  Kind = "other"
)

// None stands for an absent time or leader epoch.
const None = -1

// Record is one record of the offsets topic. With neither Offset nor State it is
// a tombstone, which deletes what its key names.
type Record struct {
	Kind Kind `json:"kind"`
	// Type is the number that opens the key. Encode derives it from Kind.
	Type      int16   `json:"type"`
	Group     string  `json:"group"`
	Topic     string  `json:"topic,omitempty"`
	Partition int32   `json:"partition"`
	Offset    *Offset `json:"offset,omitempty"`
	State     *Group  `json:"state,omitempty"`
}

// Offset is a committed offset. Times are milliseconds since 1970.
type Offset struct {
	Offset      int64  `json:"offset"`
	LeaderEpoch int32  `json:"leaderEpoch"`
	Metadata    string `json:"metadata"`
	CommitTime  int64  `json:"commitTime"`
	// ExpireTime is None unless the client chose a retention of its own.
	ExpireTime int64 `json:"expireTime"`
	// TopicID is zero in records from before Kafka 4.1.
	TopicID kafkaid.ID `json:"topicId,omitzero"`
}

// Group is a classic group as it stood when a rebalance ended.
type Group struct {
	ProtocolType string  `json:"protocolType"`
	Generation   int32   `json:"generation"`
	Protocol     *string `json:"protocol"`
	Leader       *string `json:"leader"`
	// StateTime is when the group last changed state, or None.
	StateTime int64    `json:"stateTime"`
	Members   []Member `json:"members"`
}

// Member is one member of a Group.
type Member struct {
	ID                 string  `json:"id"`
	InstanceID         *string `json:"instanceId"`
	ClientID           string  `json:"clientId"`
	ClientHost         string  `json:"clientHost"`
	RebalanceTimeoutMs int32   `json:"rebalanceTimeoutMs"`
	SessionTimeoutMs   int32   `json:"sessionTimeoutMs"`
	Subscription       []byte  `json:"subscription"`
	Assignment         []byte  `json:"assignment"`
}

// String describes the record on one line, with every name quoted.
func (r Record) String() string {
	switch r.Kind {
	case KindOffset:
		return fmt.Sprintf("group %q topic %q partition %d: %s", r.Group, r.Topic, r.Partition, r.Offset.describe())
	case KindGroup:
		return fmt.Sprintf("group %q: %s", r.Group, r.State.describe())
	default:
		return fmt.Sprintf("record type %d, of a newer group protocol", r.Type)
	}
}

func (o *Offset) describe() string {
	if o == nil {
		return "deleted"
	}
	text := fmt.Sprintf("offset %d, leader epoch %d, metadata %q", o.Offset, o.LeaderEpoch, o.Metadata)
	if !o.TopicID.IsZero() {
		text += ", topic id " + o.TopicID.String()
	}
	return text
}

func (g *Group) describe() string {
	if g == nil {
		return "deleted"
	}
	var text strings.Builder
	fmt.Fprintf(&text, "type %q, generation %d", g.ProtocolType, g.Generation)
	if g.Protocol != nil {
		fmt.Fprintf(&text, ", protocol %q", *g.Protocol)
	}
	ids := make([]string, len(g.Members))
	for i, m := range g.Members {
		ids[i] = m.ID
	}
	fmt.Fprintf(&text, ", members %q", ids)
	return text.String()
}

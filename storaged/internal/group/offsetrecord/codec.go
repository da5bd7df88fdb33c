package offsetrecord

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// MaxName is the length in bytes of the longest name that a record can hold.
const MaxName = math.MaxInt16

const (
	typeOldOffset = 0
	typeOffset    = 1
	typeGroup     = 2

	offsetVersion = 4
	groupVersion  = 3
	newestVersion = 4

	// Kafka stores an offset with an expiry time as version 1, which has no room
	// for the topic id. We need both, so the time goes into a tagged field of
	// version 4 that is far from Kafka's own, and that Kafka skips.
	expireTimeTag = 0x4357
)

// Decode reads a record of any version that Kafka has written. A nil value is a
// tombstone. The result shares no memory with its arguments.
func Decode(key, value []byte) (Record, error) {
	recordType, err := leadingInt16(key)
	if err != nil {
		return Record{}, fmt.Errorf("key: %w", err)
	}
	record := Record{Kind: KindOther, Type: recordType}
	switch recordType {
	case typeOldOffset, typeOffset:
		var k kmsg.OffsetCommitKey
		if err := k.ReadFrom(key); err != nil {
			return Record{}, errors.New("the key of an offset is cut short")
		}
		record.Kind, record.Group, record.Topic, record.Partition = KindOffset, k.Group, k.Topic, k.Partition
		if value != nil {
			record.Offset, err = decodeOffset(value)
		}
	case typeGroup:
		var k kmsg.GroupMetadataKey
		if err := k.ReadFrom(key); err != nil {
			return Record{}, errors.New("the key of a group is cut short")
		}
		record.Kind, record.Group = KindGroup, k.Group
		if value != nil {
			record.State, err = decodeGroup(value)
		}
	}
	if err != nil {
		return Record{}, fmt.Errorf("%s record of group %q: %w", record.Kind, record.Group, err)
	}
	return record, nil
}

func leadingInt16(data []byte) (int16, error) {
	var n int16
	if _, err := binary.Decode(data, binary.BigEndian, &n); err != nil {
		return 0, fmt.Errorf("%d bytes are too few to hold a version", len(data))
	}
	return n, nil
}

// readValue refuses versions from the future, which kmsg would read as the newest that it knows.
func readValue(value []byte, into interface{ ReadFrom([]byte) error }) error {
	version, err := leadingInt16(value)
	if err != nil {
		return err
	}
	if version < 0 || version > newestVersion {
		return fmt.Errorf("value version %d is unknown: 0 to %d can be read", version, newestVersion)
	}
	if into.ReadFrom(value) != nil {
		return fmt.Errorf("the version %d value is cut short or malformed", version)
	}
	return nil
}

func decodeOffset(value []byte) (*Offset, error) {
	var v kmsg.OffsetCommitValue
	if err := readValue(value, &v); err != nil {
		return nil, err
	}
	offset := &Offset{
		Offset: v.Offset, LeaderEpoch: None, Metadata: v.Metadata,
		CommitTime: v.CommitTimestamp, ExpireTime: None, TopicID: v.TopicID,
	}
	if v.Version >= 3 {
		offset.LeaderEpoch = v.LeaderEpoch
	}
	if v.Version == 1 {
		offset.ExpireTime = v.ExpireTimestamp
	}
	var err error
	v.UnknownTags.Each(func(tag uint32, data []byte) {
		if tag == expireTimeTag {
			_, err = binary.Decode(data, binary.BigEndian, &offset.ExpireTime)
		}
	})
	if err != nil {
		return nil, fmt.Errorf("expiry time: %w", err)
	}
	return offset, nil
}

func decodeGroup(value []byte) (*Group, error) {
	var v kmsg.GroupMetadataValue
	if err := readValue(value, &v); err != nil {
		return nil, err
	}
	group := &Group{
		ProtocolType: v.ProtocolType, Generation: v.Generation, Protocol: v.Protocol, Leader: v.Leader,
		StateTime: v.CurrentStateTimestamp, Members: make([]Member, len(v.Members)),
	}
	for i, m := range v.Members {
		if v.Version == 0 {
			m.RebalanceTimeoutMillis = m.SessionTimeoutMillis
		}
		group.Members[i] = Member{
			ID: m.MemberID, InstanceID: m.InstanceID, ClientID: m.ClientID, ClientHost: m.ClientHost,
			RebalanceTimeoutMs: m.RebalanceTimeoutMillis, SessionTimeoutMs: m.SessionTimeoutMillis,
			Subscription: bytes.Clone(m.Subscription), Assignment: bytes.Clone(m.Assignment),
		}
	}
	return group, nil
}

// Encode returns the key and value of an offset or a group, in the versions that
// current Kafka writes. The value of a tombstone is nil.
func (r Record) Encode() (key, value []byte, err error) {
	if longest := r.longestName(); longest > MaxName {
		return nil, nil, fmt.Errorf("a name of %d bytes is over the %d that a record holds", longest, MaxName)
	}
	switch r.Kind {
	case KindOffset:
		k := kmsg.OffsetCommitKey{Version: typeOffset, Group: r.Group, Topic: r.Topic, Partition: r.Partition}
		return k.AppendTo(nil), r.Offset.encode(), nil
	case KindGroup:
		k := kmsg.GroupMetadataKey{Version: typeGroup, Group: r.Group}
		return k.AppendTo(nil), r.State.encode(), nil
	default:
		return nil, nil, fmt.Errorf("records of kind %q cannot be written", r.Kind)
	}
}

// longestName measures the strings that are written with a 16-bit length.
func (r Record) longestName() int {
	length := func(s *string) int {
		if s == nil {
			return 0
		}
		return len(*s)
	}
	longest := max(len(r.Group), len(r.Topic))
	if g := r.State; g != nil {
		longest = max(longest, len(g.ProtocolType), length(g.Protocol), length(g.Leader))
		for _, m := range g.Members {
			longest = max(longest, len(m.ID), length(m.InstanceID), len(m.ClientID), len(m.ClientHost))
		}
	}
	return longest
}

func (o *Offset) encode() []byte {
	if o == nil {
		return nil
	}
	v := kmsg.OffsetCommitValue{
		Version: offsetVersion, Offset: o.Offset, LeaderEpoch: o.LeaderEpoch,
		Metadata: o.Metadata, CommitTimestamp: o.CommitTime, TopicID: o.TopicID,
	}
	if o.ExpireTime != None {
		v.UnknownTags.Set(expireTimeTag, binary.BigEndian.AppendUint64(nil, uint64(o.ExpireTime)))
	}
	return v.AppendTo(nil)
}

func (g *Group) encode() []byte {
	if g == nil {
		return nil
	}
	v := kmsg.GroupMetadataValue{
		Version: groupVersion, ProtocolType: g.ProtocolType, Generation: g.Generation,
		Protocol: g.Protocol, Leader: g.Leader, CurrentStateTimestamp: g.StateTime,
	}
	for _, m := range g.Members {
		v.Members = append(v.Members, kmsg.GroupMetadataValueMember{
			MemberID: m.ID, InstanceID: m.InstanceID, ClientID: m.ClientID, ClientHost: m.ClientHost,
			RebalanceTimeoutMillis: m.RebalanceTimeoutMs, SessionTimeoutMillis: m.SessionTimeoutMs,
			Subscription: m.Subscription, Assignment: m.Assignment,
		})
	}
	return v.AppendTo(nil)
}

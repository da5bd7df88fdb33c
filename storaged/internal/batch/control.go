package batch

import (
	"encoding/binary"
	"fmt"
)

// ControlType says what a control batch marks.
type ControlType int16

// The two ends of a transaction. Other types belong to Kafka's metadata log.
const (
	Abort  ControlType = 0
	Commit ControlType = 1
)

func (t ControlType) String() string {
	switch t {
	case Abort:
		return "abort"
	case Commit:
		return "commit"
	}
	return fmt.Sprintf("control type %d", int16(t))
}

// Marker is the content of a control batch.
type Marker struct {
	Type ControlType
	// CoordinatorEpoch is set for Abort and Commit.
	CoordinatorEpoch int32
}

const (
	markerKeySize   = 4
	markerValueSize = 6
)

// Marker decodes a control batch. ok is false for a data batch, and for a
// control batch that compaction has emptied.
func (b Batch) Marker() (m Marker, ok bool, err error) {
	if !b.IsControl() {
		return Marker{}, false, nil
	}
	var malformed error
	err = b.Each(func(r Record) bool {
		m, malformed = r.Marker()
		ok = malformed == nil
		return false
	})
	if err == nil {
		err = malformed
	}
	return m, ok, err
}

// Marker decodes a record of a control batch.
func (r Record) Marker() (Marker, error) {
	if len(r.Key) < markerKeySize {
		return Marker{}, invalidf("the control record at offset %d has a key of %d bytes", r.Offset, len(r.Key))
	}
	m := Marker{Type: ControlType(binary.BigEndian.Uint16(r.Key[2:]))}
	if m.Type != Abort && m.Type != Commit {
		return m, nil
	}
	if len(r.Value) < markerValueSize {
		return Marker{}, invalidf("the %s marker at offset %d has a value of %d bytes", m.Type, r.Offset, len(r.Value))
	}
	m.CoordinatorEpoch = int32(binary.BigEndian.Uint32(r.Value[2:]))
	return m, nil
}

// NewMarker returns the control batch, at offset 0, that ends a transaction.
func NewMarker(producer Producer, m Marker, timestamp int64) Batch {
	producer.BaseSequence, producer.Transactional = -1, true
	b := Builder{Producer: &producer}
	b.Add(timestamp,
		binary.BigEndian.AppendUint16([]byte{0, 0}, uint16(m.Type)),
		binary.BigEndian.AppendUint32([]byte{0, 0}, uint32(m.CoordinatorEpoch)))
	marker := b.Build()
	marker.setFlag(flagControl, true)
	return marker.seal()
}

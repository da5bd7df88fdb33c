// Package kafkaid holds the 128-bit ids that Kafka gives to clusters, topics
// and log directories.
package kafkaid

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"fmt"
)

// ID is a Kafka UUID. The zero value means "none".
type ID [16]byte

// reservedBelow bounds the low ids to which Kafka gives special meanings.
const reservedBelow = 100

// New returns a random id that Kafka could have made: it is not reserved, and
// its text does not start with a dash, which command lines would misread.
func New() ID {
	for {
		var id ID
		rand.Read(id[:]) // crypto/rand.Read never returns an error
		if !id.Reserved() && id.String()[0] != '-' {
			return id
		}
	}
}

// Parse reads the 22-character form that String writes.
func Parse(text string) (ID, error) {
	raw, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || len(raw) != len(ID{}) {
		return ID{}, fmt.Errorf("%q is not a Kafka id: want 22 characters of URL-safe base64", text)
	}
	return ID(raw), nil
}

// String returns the id as Kafka prints it: unpadded URL-safe base64.
func (id ID) String() string { return base64.RawURLEncoding.EncodeToString(id[:]) }

// IsZero reports whether the id is unset.
func (id ID) IsZero() bool { return id == ID{} }

// Reserved reports whether Kafka refuses the id for a log directory.
func (id ID) Reserved() bool {
	return binary.BigEndian.Uint64(id[:8]) == 0 && binary.BigEndian.Uint64(id[8:]) < reservedBelow
}

// MarshalText implements encoding.TextMarshaler.
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *ID) UnmarshalText(text []byte) (err error) {
	*id, err = Parse(string(text))
	return err
}

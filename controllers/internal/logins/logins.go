// Package logins turns passwords into what daemons check them with.
package logins

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/xdg-go/scram"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/internal/secrets"
)

// maxBytes is the users' share of the daemons' Secret, which Kubernetes holds to 1 MiB.
const maxBytes = 896 << 10

// ErrFull means that the daemons' Secret has no room for another user.
var ErrFull = errors.New("the cluster's users fill their 896 KiB: delete some, or join grants by prefix")

// Memo keeps one pass's verifiers for the next, because each takes milliseconds to derive.
type Memo map[[sha256.Size]byte]map[string]secrets.Verifier

// Set is a cluster's users in the making.
type Set struct {
	Users map[string]secrets.User
	// Memo is for the next Set.
	Memo Memo

	saltKey []byte
	earlier Memo
	bytes   int
}

// NewSet returns an empty set. earlier may be nil.
func NewSet(saltKey []byte, earlier Memo) *Set {
	return &Set{Users: map[string]secrets.User{}, Memo: Memo{}, saltKey: saltKey, earlier: earlier}
}

// Add adds a user, or returns ErrFull.
func (s *Set) Add(name, password string, grants []v1alpha1.Grant) error {
	key := sha256.Sum256(fmt.Appendf(nil, "%q%q%q", s.saltKey, name, password))
	verifiers := s.earlier[key]
	if verifiers == nil {
		var err error
		if verifiers, err = s.derive(name, password); err != nil {
			return err
		}
	}
	s.Memo[key] = verifiers
	return s.Keep(name, verifiers, grants)
}

// Keep adds a user whose verifiers are known, or returns ErrFull.
func (s *Set) Keep(name string, verifiers map[string]secrets.Verifier, grants []v1alpha1.Grant) error {
	user := secrets.User{Verifiers: verifiers, Grants: grants}
	encoded, err := json.Marshal(map[string]secrets.User{name: user})
	if err != nil {
		return err
	}
	if s.bytes+len(encoded) > maxBytes {
		return ErrFull
	}
	s.Users[name], s.bytes = user, s.bytes+len(encoded)
	return nil
}

func (s *Set) derive(name, password string) (map[string]secrets.Verifier, error) {
	verifiers := map[string]secrets.Verifier{}
	for mechanism, hash := range map[string]scram.HashGeneratorFcn{secrets.ScramSHA512: scram.SHA512, secrets.ScramSHA256: scram.SHA256} {
		// Kafka's clients hash a password's bytes as they are, without SASLprep.
		client, err := hash.NewClientUnprepped(name, password, "")
		if err != nil {
			return nil, err
		}
		salt := secrets.Salt(s.saltKey, mechanism, name)
		stored, err := client.GetStoredCredentialsWithError(scram.KeyFactors{Salt: string(salt), Iters: secrets.Iterations})
		if err != nil {
			return nil, err
		}
		verifiers[mechanism] = secrets.Verifier{Salt: salt, Iterations: secrets.Iterations, StoredKey: stored.StoredKey, ServerKey: stored.ServerKey}
	}
	return verifiers, nil
}

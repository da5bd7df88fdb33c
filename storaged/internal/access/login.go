package access

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha512"
	"errors"

	"github.com/xdg-go/scram"
)

// The SASL mechanisms.
const (
	ScramSHA512 = "SCRAM-SHA-512"
	ScramSHA256 = "SCRAM-SHA-256"
)

// Mechanisms lists the SASL mechanisms, best first.
var Mechanisms = []string{ScramSHA512, ScramSHA256}

var hashes = map[string]scram.HashGeneratorFcn{ScramSHA512: scram.SHA512, ScramSHA256: scram.SHA256}

// ErrLoginFailed does not say why, so that it reveals no user's existence.
var ErrLoginFailed = errors.New("invalid credentials")

// User is a login. A daemon never sees its password.
type User struct {
	// Verifiers holds a salted verifier for each mechanism.
	Verifiers map[string]scram.StoredCredentials
	Grants    Grants
}

// Users is a cluster's logins at one moment. It never changes once made.
type Users struct {
	ByName map[string]User
	// Decoy describes the logins that are feigned for unknown names.
	Decoy Decoy
}

// Decoy makes an unknown user look like a known one with another password.
type Decoy struct {
	// Key is secret and the same on every daemon, so that a name's salt is too.
	Key                   []byte
	SaltBytes, Iterations int
}

func (d Decoy) verifier(mechanism, name string) scram.StoredCredentials {
	mac := hmac.New(sha512.New, d.Key)
	mac.Write([]byte(mechanism + "\x00" + name))
	salt := mac.Sum(nil)
	// No proof hashes to an empty stored key.
	return scram.StoredCredentials{KeyFactors: scram.KeyFactors{Salt: string(salt[:min(d.SaltBytes, len(salt))]), Iters: d.Iterations}}
}

// Login is one SCRAM exchange and, once it has succeeded, the proof of it.
type Login struct {
	mechanism    string
	conversation *scram.ServerConversation
	name         string
	storedKey    []byte
}

// NewLogin starts an exchange. It returns nil for an unknown mechanism.
func (u *Users) NewLogin(mechanism string) *Login {
	hash, known := hashes[mechanism]
	if !known {
		return nil
	}
	login := &Login{mechanism: mechanism}
	server, _ := hash.NewServer(func(name string) (scram.StoredCredentials, error) { // NewServer cannot fail
		verifier, exists := u.ByName[name].Verifiers[mechanism]
		if !exists {
			verifier = u.Decoy.verifier(mechanism, name)
		}
		login.name, login.storedKey = name, verifier.StoredKey
		return verifier, nil
	})
	login.conversation = server.NewConversation()
	return login
}

// Step takes the client's next message and returns the server's.
func (l *Login) Step(message []byte) ([]byte, error) {
	reply, err := l.conversation.Step(string(message))
	if actingAs := l.conversation.AuthzID(); err != nil || actingAs != "" && actingAs != l.name {
		return nil, ErrLoginFailed
	}
	return []byte(reply), nil
}

// Succeeded reports whether the client has proved its password.
func (l *Login) Succeeded() bool { return l.conversation.Done() && l.conversation.Valid() }

// Name is the user that the client claims to be.
func (l *Login) Name() string { return l.name }

// Mechanism is the SASL mechanism in use.
func (l *Login) Mechanism() string { return l.mechanism }

// GrantsOf returns what a login may do now. It reports false if the login has
// not succeeded, its user is gone, or the password has changed since.
func (u *Users) GrantsOf(l *Login) (Grants, bool) {
	user := u.ByName[l.name]
	verifier, exists := user.Verifiers[l.mechanism]
	if !exists || !l.Succeeded() || !bytes.Equal(verifier.StoredKey, l.storedKey) {
		return nil, false
	}
	return user.Grants, true
}

// Package secrets is the format of the Secrets through which the operator tells daemons whom to let in, and clients
// how to get in.
package secrets

import (
	"crypto/hmac"
	"crypto/sha512"
	"encoding/json"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
)

// AccessName names the Secret that a cluster's daemons watch. It has no owner, so it outlives the TopicCluster.
func AccessName(cluster string) string { return "cw-" + cluster + "-access" }

// AuthorityName names the Secret of a cluster's own CA, which only the operator reads.
func AuthorityName(cluster string) string { return "cw-" + cluster + "-ca" }

// PluginName names the Secret with which the kubectl plugin logs in. It has a client's keys.
func PluginName(cluster string) string { return "cw-" + cluster + "-plugin" }

// The SASL mechanisms, and the factors of every verifier. 4,096 iterations is Kafka's default.
const (
	ScramSHA512 = "SCRAM-SHA-512"
	ScramSHA256 = "SCRAM-SHA-256"

	SaltBytes  = 24
	Iterations = 4096
)

// Access is all that daemons need in order to meet clients. It holds no password.
type Access struct {
	Listeners []v1alpha1.Listener
	Users     map[string]User
	// SaltKey is what Salt takes.
	SaltKey []byte
	// Certificate, Key and CA are PEM. CA is empty if clients trust the issuer already.
	Certificate, Key, CA []byte
}

// User is a login as a daemon sees it.
type User struct {
	// Verifiers are by mechanism.
	Verifiers map[string]Verifier `json:"verifiers"`
	Grants    []v1alpha1.Grant    `json:"grants,omitempty"`
}

// Verifier checks a SCRAM proof, and cannot make one.
type Verifier struct {
	Salt       []byte `json:"salt"`
	Iterations int    `json:"iterations"`
	StoredKey  []byte `json:"storedKey"`
	ServerKey  []byte `json:"serverKey"`
}

// Salt is a name's salt, whether or not a user has that name. So the salt that a daemon shows to a stranger does not
// change when such a user comes or goes.
func Salt(key []byte, mechanism, name string) []byte {
	mac := hmac.New(sha512.New, key)
	mac.Write([]byte(mechanism + "\x00" + name))
	return mac.Sum(nil)[:SaltBytes]
}

const (
	listenersKey = "listeners.json"
	usersKey     = "users.json"
	saltKeyKey   = "salt-key"
)

// Data returns the Secret's data. Equal values give equal bytes.
func (a *Access) Data() (map[string][]byte, error) {
	listeners, listenersErr := json.Marshal(a.Listeners)
	users, usersErr := json.Marshal(a.Users)
	data := map[string][]byte{
		listenersKey: listeners, usersKey: users, saltKeyKey: a.SaltKey,
		corev1.TLSCertKey: a.Certificate, corev1.TLSPrivateKeyKey: a.Key,
	}
	if len(a.CA) > 0 {
		data[CAKey] = a.CA
	}
	return data, errors.Join(listenersErr, usersErr)
}

// Listeners reads only the listeners of a Secret's data, and returns nil if it has none.
func Listeners(data map[string][]byte) (listeners []v1alpha1.Listener) {
	if json.Unmarshal(data[listenersKey], &listeners) != nil || len(listeners) == 0 {
		return nil
	}
	return listeners
}

// ParseAccess reads a Secret's data. With an error it still returns each part that it could read. No error quotes
// the data.
func ParseAccess(data map[string][]byte) (Access, error) {
	a := Access{SaltKey: data[saltKeyKey], Certificate: data[corev1.TLSCertKey], Key: data[corev1.TLSPrivateKeyKey], CA: data[CAKey]}
	var errs []error
	if a.Listeners = Listeners(data); a.Listeners == nil {
		errs = append(errs, fmt.Errorf("%s is not a list of listeners", listenersKey))
	}
	if json.Unmarshal(data[usersKey], &a.Users) != nil {
		a.Users, errs = nil, append(errs, fmt.Errorf("%s is not a map of users", usersKey))
	}
	if len(a.SaltKey) == 0 {
		errs = append(errs, fmt.Errorf("%s is empty", saltKeyKey))
	}
	return a, errors.Join(errs...)
}

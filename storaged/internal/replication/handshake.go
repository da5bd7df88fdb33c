package replication

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"time"
)

// Each side of a new connection sends a hello, the dialler first:
//
//	"CWDP" | oldest version, newest version uint8 | nonce [32] | name length uint8 | name
//
// Then each sends, the dialler first, an HMAC-SHA256 under the cluster's secret of its role, both
// hellos and, under TLS, a value exported from the session. They go on in the newest version that
// both speak. The hello never changes, so any two releases can find that version.
const (
	magic         = "CWDP"
	oldestVersion = 1
	newestVersion = 1
	nonceSize     = 32
	helloHead     = len(magic) + 2 + nonceSize + 1

	handshakeTimeout = 2 * time.Second
)

var errWrongSecret = errors.New("the peer does not know the cluster's secret")

// credentials are what a daemon shows to its peers.
type credentials struct {
	name           string
	secret         []byte
	tls            *tls.Config // nil for plaintext
	oldest, newest uint8
}

func (m *Manager) handshake(raw net.Conn, dialled bool) (conn net.Conn, peer string, err error) {
	secret, err := m.opts.PeerSecret()
	if err != nil {
		return nil, "", fmt.Errorf("read the peer secret: %w", err)
	}
	return credentials{m.opts.Self, secret, m.opts.PeerTLS(), oldestVersion, newestVersion}.handshake(raw, dialled)
}

// handshake authenticates both ends, and returns the connection to use and the peer's name. It
// reads a few hundred bytes at most, apart from TLS's own.
func (c credentials) handshake(raw net.Conn, dialled bool) (conn net.Conn, peer string, err error) {
	if len(c.secret) == 0 {
		return nil, "", errors.New("this daemon has no peer secret")
	}
	if err := raw.SetDeadline(time.Now().Add(handshakeTimeout)); err != nil {
		return nil, "", err
	}
	conn, binding, err := c.encrypt(raw, dialled)
	if err != nil {
		return nil, "", err
	}
	mine := c.hello()
	var theirs []byte
	err = exchange(conn, dialled, mine, func() (err error) {
		theirs, err = readHello(conn)
		return err
	})
	if err != nil {
		return nil, "", err
	}
	if oldest, newest := theirs[len(magic)], theirs[len(magic)+1]; max(oldest, c.oldest) > min(newest, c.newest) {
		return nil, "", fmt.Errorf("the peer speaks protocol versions %d to %d, and this daemon %d to %d", oldest, newest, c.oldest, c.newest)
	}
	err = exchange(conn, dialled, c.proof(dialled, mine, theirs, binding), func() error {
		proof := make([]byte, sha256.Size)
		if _, err := io.ReadFull(conn, proof); err != nil {
			return fmt.Errorf("read the peer's proof (do both have the same secret?): %w", err)
		}
		if !hmac.Equal(proof, c.proof(!dialled, theirs, mine, binding)) {
			return errWrongSecret
		}
		return nil
	})
	if err != nil {
		return nil, "", err
	}
	return conn, string(theirs[helloHead:]), raw.SetDeadline(time.Time{})
}

// encrypt starts TLS if it is configured. Certificates go unchecked: the proofs cover the session,
// which authenticates it better, and holds while certificates are being replaced.
func (c credentials) encrypt(raw net.Conn, dialled bool) (conn net.Conn, binding []byte, err error) {
	if c.tls == nil {
		return raw, nil, nil
	}
	config := c.tls.Clone()
	config.MinVersion, config.InsecureSkipVerify = tls.VersionTLS13, true
	secure := tls.Server(raw, config)
	if dialled {
		secure = tls.Client(raw, config)
	}
	if err := secure.Handshake(); err != nil {
		return nil, nil, err
	}
	state := secure.ConnectionState()
	binding, err = state.ExportKeyingMaterial("cordwood peer", nil, sha256.Size)
	return secure, binding, err
}

// exchange sends and receives, in the order that the role sets. So a stranger is told nothing that
// depends on the secret unless this daemon dialled it.
func exchange(conn net.Conn, first bool, send []byte, receive func() error) error {
	if !first {
		if err := receive(); err != nil {
			return err
		}
	}
	if _, err := conn.Write(send); err != nil || !first {
		return err
	}
	return receive()
}

func (c credentials) hello() []byte {
	hello := append([]byte(magic), c.oldest, c.newest)
	hello = append(hello, make([]byte, nonceSize)...)
	rand.Read(hello[len(hello)-nonceSize:]) // it never fails
	return append(append(hello, byte(len(c.name))), c.name...)
}

func readHello(conn io.Reader) ([]byte, error) {
	hello := make([]byte, helloHead, helloHead+255)
	if _, err := io.ReadFull(conn, hello); err != nil {
		return nil, err
	}
	if !bytes.HasPrefix(hello, []byte(magic)) {
		return nil, errors.New("the other end is not a daemon, or only one of the two uses TLS")
	}
	hello = hello[:helloHead+int(hello[helloHead-1])]
	_, err := io.ReadFull(conn, hello[helloHead:])
	return hello, err
}

func (c credentials) proof(dialler bool, own, other, binding []byte) []byte {
	role := "acceptor"
	if dialler {
		role = "dialler"
	}
	mac := hmac.New(sha256.New, c.secret)
	mac.Write(bytes.Join([][]byte{[]byte(role), own, other, binding}, nil))
	return mac.Sum(nil)
}

package wire

import (
	"errors"
	"net"
)

const (
	// tlsWeight is how many connections one with TLS counts as, for its buffers.
	tlsWeight = 2
	// strangerBytes is what a client may send over TLS up to its login. Clients
	// need a quarter of it, and crypto/tls alone would buffer 64 KiB.
	strangerBytes = 16 << 10
)

var errTalkative = errors.New("the client sent over 16 KiB before it had finished the handshake and logged in")

// rationed is a socket from which only so much may be read.
type rationed struct {
	net.Conn
	// left is negative once the ration is lifted.
	left int
}

func (r *rationed) Read(p []byte) (int, error) {
	if r.left < 0 {
		return r.Conn.Read(p)
	}
	if r.left == 0 {
		return 0, errTalkative
	}
	n, err := r.Conn.Read(p[:min(len(p), r.left)])
	r.left -= n
	return n, err
}

func (c *conn) weight() int {
	if c.listener.TLS != nil {
		return tlsWeight
	}
	return 1
}

// setStranger says whether a connection has yet to finish its handshake or login.
func (s *Server) setStranger(c *conn, stranger bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, open := s.conns[c]
	switch {
	case stranger && open && c.stranger == nil:
		c.stranger = s.strangers.PushBack(c)
	case !stranger && c.stranger != nil:
		s.strangers.Remove(c.stranger)
		c.stranger = nil
	}
}

// makeRoom closes the oldest strangers until c fits, so that those who cannot
// log in never keep out one who can. It needs mu.
func (s *Server) makeRoom(c *conn) bool {
	for s.load+c.weight() > s.limits.Connections {
		oldest := s.strangers.Front()
		if oldest == nil {
			return false
		}
		displaced := oldest.Value.(*conn)
		displaced.abort()
		s.forget(displaced)
	}
	return true
}

// forget needs mu, and may be called twice.
func (s *Server) forget(c *conn) {
	if _, open := s.conns[c]; !open {
		return
	}
	delete(s.conns, c)
	s.load -= c.weight()
	if c.stranger != nil {
		s.strangers.Remove(c.stranger)
		c.stranger = nil
	}
}

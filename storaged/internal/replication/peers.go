package replication

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"sync/atomic"
	"time"

	"github.com/cordwood-io/cordwood/storaged/internal/replication/isr"
)

const (
	// maxHandshakes bounds the connections that have not authenticated yet. Each new one displaces
	// the oldest, so idle strangers cannot keep a daemon out.
	maxHandshakes = 64
	dialTimeout   = time.Second
	firstRedial   = 10 * time.Millisecond
	lastRedial    = 500 * time.Millisecond
)

// Peer is where another daemon is to be found.
type Peer struct {
	// Address is an IP address and port, so that no stale DNS answer delays a pod that has moved.
	Address string
	// Gone means that there is nothing at the address any more.
	Gone bool
}

func (p Peer) target() string {
	if p.Gone {
		return ""
	}
	return p.Address
}

// SetPeers gives the addresses of all other daemons. Only those that share a partition are dialled.
func (m *Manager) SetPeers(peers map[string]Peer) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.peers = maps.Clone(peers)
	for name, l := range m.links {
		l.moveTo(peers[name].target())
	}
}

// link finds or starts the link to a daemon.
func (m *Manager) link(name string) *link {
	m.mu.Lock()
	defer m.mu.Unlock()
	l := m.links[name]
	if l == nil {
		l = newLink(m, name, m.peers[name].target())
		m.links[name] = l
		if m.ctx.Err() == nil {
			m.network.Go(l.run)
		}
	}
	return l
}

// dials reports which end of a link makes the connection.
func dials(from, to string) bool { return from < to }

func (m *Manager) acceptPeers() {
	var pending [maxHandshakes]atomic.Pointer[net.Conn]
	var warned atomic.Int64
	warned.Store(int64(-warnInterval))
	for i := 0; ; i = (i + 1) % maxHandshakes {
		raw, err := m.opts.PeerListener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			m.opts.Logger.Warn("cannot accept a peer", "error", err)
			sleep(m.ctx, lastRedial)
			continue
		}
		slot := &pending[i]
		if oldest := slot.Swap(&raw); oldest != nil {
			hangUp(*oldest)
		}
		m.network.Go(func() {
			conn, name, err := m.authenticate(m.ctx, raw, false)
			slot.CompareAndSwap(&raw, nil)
			if err == nil && !dials(name, m.opts.Self) {
				hangUp(raw)
				err = fmt.Errorf("%q is not one to dial %q", name, m.opts.Self)
			}
			if err == nil {
				m.link(name).offer(&connection{conn, raw, m.opts.PeerTLS})
			} else if now, last := int64(m.now()), warned.Load(); now-last >= int64(warnInterval) && warned.CompareAndSwap(last, now) {
				m.opts.Logger.Warn("refused a connection to the peer port", "from", raw.RemoteAddr(), "error", err)
			}
		})
	}
}

// authenticate closes the connection if it fails.
func (m *Manager) authenticate(ctx context.Context, raw net.Conn, dialled bool) (net.Conn, string, error) {
	defer context.AfterFunc(ctx, func() { hangUp(raw) })()
	conn, name, err := m.handshake(raw, dialled)
	if err != nil {
		hangUp(raw)
	}
	return conn, name, err
}

// connect gets a connection to the peer. It returns nil if ctx ends first.
func (l *link) connect(ctx context.Context, address string) *connection {
	m := l.manager
	if !dials(m.opts.Self, l.name) || address == "" {
		select {
		case conn := <-l.offered:
			return conn
		case <-ctx.Done():
			return nil
		}
	}
	reported := ""
	for wait := firstRedial; sleep(ctx, wait); wait = min(2*wait, lastRedial) {
		conn, err := l.dial(ctx, address)
		if err == nil {
			return conn
		}
		// A network error names a new port each time.
		kind := err.Error()
		if _, ok := errors.AsType[*net.OpError](err); ok {
			kind = "network"
		}
		if kind != reported && ctx.Err() == nil {
			reported = kind
			m.opts.Logger.Warn("cannot reach a peer", "peer", l.name, "address", address, "error", err)
		}
	}
	return nil
}

func (l *link) dial(ctx context.Context, address string) (*connection, error) {
	dialer := net.Dialer{Timeout: dialTimeout}
	raw, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	conn, name, err := l.manager.authenticate(ctx, raw, true)
	if err != nil {
		return nil, err
	}
	if name != l.name {
		hangUp(raw)
		return nil, fmt.Errorf("the address now belongs to %q", name)
	}
	return &connection{conn, raw, l.manager.opts.PeerTLS}, nil
}

// connection is an authenticated stream, and the socket under it.
type connection struct {
	net.Conn
	raw     net.Conn
	peerTLS func() *tls.Config
}

var errPlaintext = errors.New("the connection is plaintext, and TLS has become required")

// Read gives up on a peer that has sent not even a heartbeat for too long. Heartbeats also bring a
// plaintext connection here soon after TLS becomes required.
func (c *connection) Read(p []byte) (int, error) {
	if c.Conn == c.raw && c.peerTLS() != nil {
		return 0, errPlaintext
	}
	if err := c.SetReadDeadline(time.Now().Add(isr.SilenceLimit)); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}

// hangUp closes a socket that nothing more is expected of.
func hangUp(conn net.Conn) {
	conn.Close() //nolint:errcheck // whatever was unsent is sent again on the next connection
}

func sleep(ctx context.Context, d time.Duration) (completed bool) {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

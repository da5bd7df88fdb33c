package rawkafka

import (
	"crypto/tls"
	"net"
)

// secureConn sends all the TLS records of one Write with one system call. crypto/tls makes one for
// every 16 KiB, which would cost a benchmark's client as much as the broker spends.
type secureConn struct {
	*tls.Conn
	socket *gatherer
}

func newSecureConn(socket net.Conn, config *tls.Config) secureConn {
	g := &gatherer{Conn: socket}
	return secureConn{tls.Client(g, config), g}
}

func (c secureConn) Write(p []byte) (int, error) {
	if err := c.Handshake(); err != nil {
		return 0, err
	}
	c.socket.gathering, c.socket.gathered = true, c.socket.gathered[:0]
	_, err := c.Conn.Write(p)
	if c.socket.gathering = false; err == nil {
		_, err = c.socket.Write(c.socket.gathered)
	}
	if err != nil {
		return 0, err
	}
	return len(p), nil
}

type gatherer struct {
	net.Conn
	gathering bool
	gathered  []byte
}

func (g *gatherer) Write(p []byte) (int, error) {
	if !g.gathering {
		return g.Conn.Write(p)
	}
	g.gathered = append(g.gathered, p...)
	return len(p), nil
}

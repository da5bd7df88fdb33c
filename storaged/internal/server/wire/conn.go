package wire

import (
	"bufio"
	"container/list"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
)

const (
	// smallBuffer is all that a connection holds outside the shared budget.
	// Requests that fit in it are served however short memory is.
	smallBuffer = 4 << 10
	sizePrefix  = 4
	// minRequest is an API key, a version, a correlation id and a null client id.
	minRequest = 10
	// slowestRate, in bytes a second, is the least that a client must move
	// while others wait for the memory that it holds.
	slowestRate = 4 << 20
	// answerEvery is how many bytes of requests that have already arrived may
	// share one write of answers, which costs as much as handling 16 KiB.
	answerEvery = 128 << 10
)

// conn is one client connection. Only abort, interruptRead and stalledAt may be
// used outside the goroutine that runs serve.
type conn struct {
	server   *Server
	listener Listener
	socket   net.Conn
	// stream is the socket, or TLS over it.
	stream net.Conn
	// ration is what TLS reads through.
	ration rationed
	// stranger is its place among the server's strangers, under the server's lock.
	stranger *list.Element
	in       *bufio.Reader
	out      Output
	unread   unreadCounter
	// held is this connection's share of the server's budget.
	held int
	// unanswered counts the bytes of requests since answers were last sent.
	unanswered int
	// readDeadline is what the socket was last given.
	readDeadline time.Time
	// stalledAt is when, in Unix nanoseconds, the transfer under way becomes
	// too slow for the memory that it holds; 0 if there is none.
	stalledAt atomic.Int64

	ctx    context.Context
	cancel context.CancelFunc
}

func newConn(server *Server, socket net.Conn, listener Listener) *conn {
	c := &conn{server: server, listener: listener, socket: socket, stream: socket}
	if listener.TLS != nil {
		c.ration = rationed{Conn: socket, left: strangerBytes}
		c.stream = tls.Server(&c.ration, listener.TLS)
	}
	c.out.conn = c
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c
}

// abort ends the connection and whatever its session waits for.
func (c *conn) abort() {
	c.cancel()
	_ = c.socket.Close() // a socket has nothing to lose, and may be closed already
}

// interruptRead wakes a connection that waits for a request.
func (c *conn) interruptRead() {
	if c.socket.SetReadDeadline(time.Unix(1, 0)) != nil {
		c.abort()
	}
}

func (c *conn) serve() error {
	defer c.hold(0)
	defer c.out.discard()
	loginDue := time.AfterFunc(c.server.limits.Login, c.abort)
	defer loginDue.Stop()
	if err := c.handshake(); err != nil {
		return err
	}
	c.in = bufio.NewReaderSize(c.stream, smallBuffer)
	c.out.sink = vfs.NewSocket(c.stream)
	if raw, ok := c.socket.(syscall.Conn); ok {
		c.unread.init(raw)
	}
	session := c.listener.Open(c.socket.RemoteAddr())
	c.server.setStranger(c, session.Anonymous())
	for anonymous := true; ; {
		if anonymous && !session.Anonymous() {
			anonymous, c.ration.left = false, -1
			loginDue.Stop()
			c.server.setStranger(c, false)
		}
		err := c.serveRequest(session)
		if err == nil && c.nextHasArrived(session.Gathering() || c.unanswered < answerEvery) && !c.out.Full() {
			continue
		}
		// Earlier requests get their answers even if this one was bad.
		c.unanswered = 0
		if settleErr := session.Settle(c.ctx, &c.out); err == nil {
			err = settleErr
		}
		if flushErr := c.out.Flush(); err == nil {
			err = flushErr
		}
		if err != nil {
			return err
		}
	}
}

func (c *conn) handshake() error {
	secure, ok := c.stream.(*tls.Conn)
	if !ok {
		return nil
	}
	c.server.setStranger(c, true)
	if err := secure.HandshakeContext(c.server.stopping); err != nil {
		return fmt.Errorf("TLS handshake: %w", err)
	}
	return nil
}

// nextHasArrived reports whether another whole request can be read at once. It
// looks past the connection's buffer, into the socket, only if asked to.
func (c *conn) nextHasArrived(askSocket bool) bool {
	arrived := c.in.Buffered()
	if askSocket {
		arrived += c.unread.count()
	}
	if arrived < sizePrefix+minRequest {
		return false
	}
	prefix, err := c.peek(sizePrefix, c.server.limits.Transfer)
	return err == nil && int64(arrived) >= sizePrefix+int64(binary.BigEndian.Uint32(prefix))
}

func (c *conn) serveRequest(session Session) error {
	apiKey, size, err := c.readHead()
	if err != nil {
		return err
	}
	c.unanswered += size
	cost, err := session.Cost(apiKey, size)
	if err != nil {
		return err
	}
	// The peer must fill the small buffer before it may hold shared memory.
	head, err := c.peek(min(sizePrefix+size, smallBuffer), c.server.limits.Transfer)
	if err != nil {
		return fmt.Errorf("read a request of %d bytes: %w", size, err)
	}
	fits := len(head) == sizePrefix+size
	if !fits {
		_, capacity := sizeClass(size)
		cost += capacity
	}
	if err := c.reserve(cost); err != nil {
		return err
	}
	defer c.hold(0)
	if fits {
		defer c.in.Discard(len(head)) //nolint:errcheck // these bytes are buffered
		return session.Handle(c.ctx, head[sizePrefix:], &c.out)
	}
	buffer := getBuffer(size)
	defer putBuffer(buffer)
	frame := (*buffer)[:size]
	if err := c.readBody(frame); err != nil {
		return fmt.Errorf("read a request of %d bytes: %w", size, err)
	}
	return session.Handle(c.ctx, frame, &c.out)
}

// readHead waits for a request to begin, and leaves it unread.
func (c *conn) readHead() (apiKey int16, size int, err error) {
	limits := &c.server.limits
	if _, err := c.peek(1, limits.Idle); err != nil {
		if errors.Is(err, os.ErrDeadlineExceeded) {
			err = errIdle
		}
		return 0, 0, err
	}
	head, err := c.peek(sizePrefix+2, limits.Transfer)
	if err != nil {
		return 0, 0, fmt.Errorf("read the start of a request: %w", err)
	}
	size = int(binary.BigEndian.Uint32(head))
	switch {
	case size < minRequest:
		return 0, 0, fmt.Errorf("a request of %d bytes is too short to be Kafka's protocol", size)
	case size > limits.RequestBytes:
		return 0, 0, fmt.Errorf("a request of %d bytes is over socket.request.max.bytes (%d); "+
			"check that the client's TLS setting matches this port, and that it sends smaller requests", size, limits.RequestBytes)
	}
	return int16(binary.BigEndian.Uint16(head[sizePrefix:])), size, nil
}

func (c *conn) peek(bytes int, patience time.Duration) ([]byte, error) {
	if c.in.Buffered() < bytes {
		if err := c.setReadDeadline(patience); err != nil {
			return nil, err
		}
	}
	return c.in.Peek(bytes)
}

func (c *conn) readBody(frame []byte) error {
	if err := c.setReadDeadline(c.server.limits.Transfer); err != nil {
		return err
	}
	if _, err := c.in.Discard(sizePrefix); err != nil {
		return err
	}
	defer c.beginTransfer(len(frame)).Store(0)
	_, err := io.ReadFull(c.in, frame)
	return err
}

// setReadDeadline tolerates a deadline that is a little early, which spares the
// runtime's timers under load.
func (c *conn) setReadDeadline(patience time.Duration) error {
	deadline := time.Now().Add(patience)
	if early := deadline.Sub(c.readDeadline); early < 0 || early > patience/16 {
		if err := c.socket.SetReadDeadline(deadline); err != nil {
			return err
		}
		c.readDeadline = deadline
	}
	// Shutdown stops the server before it interrupts reads, so checking after
	// the deadline is set leaves no moment in which both are missed.
	return c.server.stopping.Err()
}

// beginTransfer marks the connection as moving bytes while it holds shared
// memory. The caller stores 0 in the result when it is done.
func (c *conn) beginTransfer(bytes int) *atomic.Int64 {
	if c.held > 0 {
		stall := c.server.limits.Stall
		allowed := min(stall+time.Duration(bytes)*time.Second/slowestRate, 4*stall)
		c.stalledAt.Store(time.Now().Add(allowed).UnixNano())
	}
	return &c.stalledAt
}

// reserve waits for shared memory. The connection holds none when it asks, so
// waiters cannot deadlock.
func (c *conn) reserve(bytes int) error {
	if bytes == 0 {
		return nil
	}
	bytes = min(bytes, c.server.limits.MemoryBytes)
	if err := c.server.memory.acquire(c.server.stopping, bytes, c.server.limits.Transfer); err != nil {
		return err
	}
	c.held = bytes
	return nil
}

// hold sets the connection's share of the budget without waiting.
func (c *conn) hold(bytes int) {
	if bytes != c.held {
		c.server.memory.adjust(bytes - c.held)
		c.held = bytes
	}
}

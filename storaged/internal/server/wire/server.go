// Package wire moves Kafka frames between sockets and a Handler, within fixed
// bounds on connections, memory and time. It knows nothing of what they say.
//
// One goroutine serves a connection. It handles every request that has already
// arrived, then waits once for their writes to become durable, then answers
// them in one system call. That is how pipelined requests share an fsync.
package wire

import (
	"container/list"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"
)

// Session answers the requests of one connection, in order.
type Session interface {
	// Cost returns the memory to set aside for a request and its answer, or
	// an error if a request of that kind may not be that large.
	Cost(apiKey int16, size int) (int, error)
	// Handle takes one request, without its size prefix. The frame is reused
	// once Handle returns. An error closes the connection.
	Handle(ctx context.Context, frame []byte, out *Output) error
	// Gathering reports whether requests that Handle left unanswered wait for
	// a disk or a follower, so that handling more of them first costs nothing.
	Gathering() bool
	// Settle answers every request that Handle left unanswered.
	Settle(ctx context.Context, out *Output) error
	// Anonymous reports whether the client has yet to log in.
	Anonymous() bool
}

// Listener is one port and the way in which its connections are served.
type Listener struct {
	Socket net.Listener
	// TLS is nil for plaintext.
	TLS *tls.Config
	// Open starts the session of a new connection.
	Open func(remote net.Addr) Session
}

// Limits bounds what clients can cost.
type Limits struct {
	// Connections counts each with TLS twice.
	Connections int
	// RequestBytes is the largest request.
	RequestBytes int
	// MemoryBytes is shared by all requests and answers in flight that do not
	// fit their connection's own small buffer.
	MemoryBytes int
	// Idle closes a connection on which no request begins.
	Idle time.Duration
	// Transfer closes a connection that takes this long to finish a request
	// that it began, or to take a piece of an answer.
	Transfer time.Duration
	// Login closes a connection that is still Anonymous this long after it opened.
	Login time.Duration
	// Stall replaces Transfer while others wait for the connection's memory.
	Stall time.Duration
}

// Server serves any number of listeners under one set of limits.
type Server struct {
	limits  Limits
	logger  *slog.Logger
	memory  *budget
	refusal *throttledLog

	// stopping ends when the server takes no more requests.
	stopping context.Context
	stop     context.CancelFunc
	running  sync.WaitGroup

	mu        sync.Mutex
	conns     map[*conn]struct{}
	listeners map[net.Listener]struct{}
	// load is the sum of the weights of conns.
	load int
	// strangers holds the *conn that have yet to log in, the oldest first.
	strangers list.List
}

// NewServer returns a server with no listener yet.
func NewServer(limits Limits, logger *slog.Logger) *Server {
	s := &Server{
		limits:    limits,
		logger:    logger,
		refusal:   &throttledLog{logger: logger},
		conns:     map[*conn]struct{}{},
		listeners: map[net.Listener]struct{}{},
	}
	s.memory = newBudget(limits.MemoryBytes, limits.Stall/4, s.closeStalled)
	s.stopping, s.stop = context.WithCancel(context.Background())
	return s
}

// Serve accepts connections until the socket is closed or the server shuts down.
// Closing the socket also cuts the connections that came through it.
func (s *Server) Serve(listener Listener) error {
	if !s.whileOpen(func() { s.listeners[listener.Socket] = struct{}{} }) {
		return listener.Socket.Close()
	}
	defer s.whileOpen(func() {
		delete(s.listeners, listener.Socket)
		for c := range s.conns {
			if c.listener.Socket == listener.Socket {
				c.abort()
			}
		}
	})
	for {
		socket, err := listener.Socket.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return nil
		case err != nil:
			// Running out of descriptors passes when connections close.
			s.refusal.warn("cannot accept a connection", "listener", listener.Socket.Addr(), "error", err)
			select {
			case <-time.After(acceptRetry):
			case <-s.stopping.Done():
			}
		default:
			s.admit(newConn(s, socket, listener))
		}
	}
}

const acceptRetry = 50 * time.Millisecond

func (s *Server) admit(c *conn) {
	admitted := false
	open := s.whileOpen(func() {
		if admitted = s.makeRoom(c); admitted {
			s.conns[c] = struct{}{}
			s.load += c.weight()
			s.running.Go(func() { s.run(c) })
		}
	})
	if admitted {
		return
	}
	c.abort()
	if open {
		s.refusal.warn("refused a connection: max.connections is reached; raise the memory limit or use fewer clients",
			"client", c.socket.RemoteAddr(), "limit", s.limits.Connections)
	}
}

func (s *Server) run(c *conn) {
	err := c.serve()
	c.abort()
	s.mu.Lock()
	s.forget(c)
	s.mu.Unlock()
	if !isHangUp(err) {
		s.refusal.warn("closed a connection", "client", c.socket.RemoteAddr(), "error", err)
	}
}

// whileOpen runs change under the lock, unless the server is shutting down.
func (s *Server) whileOpen(change func()) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopping.Err() != nil {
		return false
	}
	change()
	return true
}

// Connections returns the number of open connections.
func (s *Server) Connections() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.conns)
}

// closeStalled frees the memory of clients too slow to deserve it now.
func (s *Server) closeStalled() {
	now := time.Now().UnixNano()
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.conns {
		if due := c.stalledAt.Load(); due != 0 && due < now {
			s.refusal.warn("closed a connection that stalled while others waited for its memory", "client", c.socket.RemoteAddr())
			c.abort()
		}
	}
}

// Shutdown stops taking requests and lets those under way be answered. When
// ctx ends first, it cuts their connections.
func (s *Server) Shutdown(ctx context.Context) error {
	var errs []error
	s.mu.Lock()
	s.stop()
	for listener := range s.listeners {
		if err := listener.Close(); err != nil && !errors.Is(err, net.ErrClosed) {
			errs = append(errs, fmt.Errorf("close listener %s: %w", listener.Addr(), err))
		}
	}
	for c := range s.conns {
		c.interruptRead()
	}
	s.mu.Unlock()

	cut := context.AfterFunc(ctx, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		for c := range s.conns {
			c.abort()
		}
	})
	defer cut()
	s.running.Wait()
	return errors.Join(errs...)
}

package replication

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cordwood-io/cordwood/storaged/internal/batch"
	"github.com/cordwood-io/cordwood/storaged/internal/replication/isr"
)

const (
	heartbeatInterval = 500 * time.Millisecond
	// turnBytes is how much of one partition is sent before the next has its turn.
	turnBytes = 512 << 10
	// writeBytes is how much is gathered before it is written, if more is ready.
	writeBytes = 64 << 10
)

// link is the one connection between this daemon and another. It carries all the partitions that
// they share, in both directions.
type link struct {
	manager *Manager
	name    string
	state   atomic.Uint32 // an isr.Link
	offered chan *connection
	wake    chan struct{}

	mu      sync.Mutex
	address string
	abort   context.CancelFunc // ends the present connection, or the attempt at one
	ready   []*route           // those with something to send; each once at most
}

// route is one replica's use of a link.
type route struct {
	replica *Replica
	link    *link
	queued  bool  // guarded by link.mu
	checked int64 // the last session whose first batches were checked; used by the sender alone
}

func newLink(m *Manager, name, address string) *link {
	return &link{manager: m, name: name, address: address, abort: func() {}, offered: make(chan *connection), wake: make(chan struct{}, 1)}
}

// connect makes sure of a route to every other replica. It needs mu.
func (r *Replica) connect(rec *Record, now isr.Time) {
	for _, names := range [...][]string{rec.Replicas, rec.State.InSync, rec.State.Candidates} {
		for _, name := range names {
			if name != r.manager.opts.Self && r.routeTo(name) == nil {
				l := r.manager.link(name)
				r.routes = append(r.routes, &route{replica: r, link: l})
				r.machine.SetLink(now, name, isr.Link(l.state.Load()))
			}
		}
	}
}

func (r *Replica) routeTo(name string) *route {
	for _, route := range r.routes {
		if route.link.name == name {
			return route
		}
	}
	return nil
}

func (l *link) moveTo(address string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if address == l.address {
		return
	}
	// A peer that dials may well be connected before its new address is known here.
	if dials(l.manager.opts.Self, l.name) || address == "" {
		l.abort()
	}
	l.address = address
}

// offer replaces the present connection, which the peer has evidently given up.
func (l *link) offer(conn *connection) {
	for {
		select {
		case l.offered <- conn:
			return
		case <-l.manager.ctx.Done():
			hangUp(conn.raw)
			return
		case <-time.After(firstRedial):
			l.mu.Lock()
			l.abort()
			l.mu.Unlock()
		}
	}
}

func (l *link) run() {
	for l.manager.ctx.Err() == nil {
		ctx, abort := context.WithCancel(l.manager.ctx)
		l.mu.Lock()
		address := l.address
		l.abort = abort
		l.mu.Unlock()
		if conn := l.connect(ctx, address); conn != nil {
			l.serve(ctx, conn)
		}
		abort()
	}
}

// serve uses a connection until it fails. Every replica hears that the link is up before its first
// message, and that it is down after its last.
func (l *link) serve(ctx context.Context, conn *connection) {
	logger := l.manager.opts.Logger
	logger.Info("connected to a peer", "peer", l.name, "address", conn.RemoteAddr())
	l.report(isr.Up)
	ctx, end := context.WithCancelCause(ctx)
	var halves sync.WaitGroup
	halves.Go(func() { end(l.send(ctx, conn)) })
	halves.Go(func() { end(l.receive(conn)) })
	<-ctx.Done()
	hangUp(conn.raw)
	halves.Wait()
	if l.manager.ctx.Err() != nil {
		return
	}
	err := context.Cause(ctx)
	logger.Info("lost a peer", "peer", l.name, "error", err)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		l.report(isr.Silent)
	} else {
		l.report(isr.Closed)
	}
}

func (l *link) report(state isr.Link) {
	l.state.Store(uint32(state))
	for _, r := range l.manager.Replicas() {
		r.step(func(machine *isr.Machine, now isr.Time) {
			if r.routeTo(l.name) != nil {
				machine.SetLink(now, l.name, state)
			}
		})
	}
}

func (l *link) receive(conn *connection) error {
	m := l.manager
	frames := newFrameReader(conn)
	for {
		id, msg, err := frames.read()
		if err != nil {
			return err
		}
		m.mu.RLock()
		r := m.open[id]
		m.mu.RUnlock()
		if r == nil {
			continue
		}
		r.step(func(machine *isr.Machine, now isr.Time) {
			if r.routeTo(l.name) != nil && r.log.Load().wireID == id {
				machine.Receive(now, l.name, &msg)
			}
		})
	}
}

func (l *link) enqueue(route *route) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !route.queued {
		route.queued = true
		l.ready = append(l.ready, route)
		signal(l.wake)
	}
}

// takeReady swaps the queue for an empty one.
func (l *link) takeReady(spare []*route) []*route {
	l.mu.Lock()
	defer l.mu.Unlock()
	ready := l.ready
	l.ready = spare[:0]
	for _, route := range ready {
		route.queued = false
	}
	return ready
}

// send writes what the replicas have ready, a turn each, as fast as the peer takes it.
func (l *link) send(ctx context.Context, conn *connection) error {
	heartbeat := time.NewTicker(heartbeatInterval)
	defer heartbeat.Stop()
	var ready []*route
	var out []byte
	flush := func() (err error) {
		if len(out) > 0 {
			_, err = conn.Write(out)
		}
		if out = out[:0]; cap(out) > keptBuffer {
			out = nil
		}
		return err
	}
	for {
		ready = l.takeReady(ready)
		for _, route := range ready {
			if out = route.appendFrame(out); len(out) >= writeBytes {
				if err := flush(); err != nil {
					return err
				}
			}
		}
		clear(ready)
		if err := flush(); err != nil {
			return err
		}
		select {
		case <-l.wake:
		case <-heartbeat.C:
			out = appendHeader(out, wireID{}, &isr.Message{}, 0)
		case <-ctx.Done():
			return nil
		}
	}
}

// appendFrame adds the replica's next message for the peer, if it has one. Batches are read with no
// lock held, and copied rather than sent from the file, so that the machine can vouch for them after.
func (route *route) appendFrame(out []byte) []byte {
	r, peer := route.replica, route.link.name
	var msg isr.Message
	var log *replicaLog
	var ok bool
	r.mu.Lock()
	if r.machine != nil {
		log = r.log.Load()
		msg, ok = r.machine.Next(peer)
		if msg.Kind != isr.Records && r.machine.Pending(peer) {
			route.link.enqueue(route)
		}
	}
	r.mu.Unlock()
	if !ok {
		return out
	}
	if msg.Kind != isr.Records {
		return appendHeader(out, log.wireID, &msg, 0)
	}
	framed, next, err := route.appendRecords(out, log, &msg)
	ok = false
	r.step(func(machine *isr.Machine, now isr.Time) {
		if log.newlyDamaged() {
			r.checkHealth(machine, now)
		}
		ok = machine.Sending(peer, &msg, next, err)
		if err != nil {
			r.warn("cannot read for follower "+peer, err)
		}
	})
	if !ok {
		return out
	}
	return framed
}

func (route *route) appendRecords(out []byte, log *replicaLog, msg *isr.Message) (framed []byte, next int64, err error) {
	end := log.EndOffset()
	if msg.Offset == end {
		return appendHeader(out, log.wireID, msg, 0), end, nil
	}
	slice, err := log.Read(msg.Offset, turnBytes, end, true)
	if err != nil {
		return nil, 0, err
	}
	defer slice.Release()
	size := slice.Len()
	if size == 0 {
		return nil, 0, errors.New("the log has no batch between the follower's end and its own")
	}
	framed = slices.Grow(appendHeader(out, log.wireID, msg, size), size)
	batches := framed[len(framed):][:size]
	// A follower checks every CRC, and after a bad one starts a new session just there. So checking a
	// session's first batches is enough for a leader to learn of damage in its own log.
	if err = slice.ReadInto(batches); err == nil && route.checked != msg.Session {
		route.checked = msg.Session
		if err = checkCRCs(batches); err != nil {
			slice.Suspect()
		}
	}
	return framed[:len(framed)+size], slice.NextOffset(), err
}

func checkCRCs(batches []byte) (err error) {
	for err == nil && len(batches) > 0 {
		var b batch.Batch
		if b, batches, err = batch.Next(batches); err == nil {
			err = b.CheckCRC()
		}
	}
	return err
}

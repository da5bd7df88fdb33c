// Package replication is the only way in to a partition's log, with one replica or many.
//
// The rules are in package isr. This package drives them: it opens logs, keeps time, calls the
// [Store] and talks to the other daemons. An idle partition has no goroutine, timer or connection
// of its own.
//
// Locks are taken in this order: Replica.mu, Manager.mu, then any other. Only Replica.mu is held
// across I/O.
package replication

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cordwood-io/cordwood/internal/kafkaid"
	"github.com/cordwood-io/cordwood/storaged/internal/logdirs"
	"github.com/cordwood-io/cordwood/storaged/internal/partlog"
	"github.com/cordwood-io/cordwood/storaged/internal/replication/isr"
)

// How much of each kind of work runs at once.
const (
	maxStoreCalls = 32
	maxOpens      = 16
	maxSyncs      = 32
)

// checkDelay gathers a burst of CheckLogs calls into one pass.
const checkDelay = 50 * time.Millisecond

// Options configures a Manager.
type Options struct {
	// Self is this daemon's name in every Record.
	Self  string
	Dirs  *logdirs.Set
	Store Store
	// PeerListener takes connections from other daemons, and is closed by Shutdown. It is nil for a
	// daemon that has no peers. A peer must prove that it knows PeerSecret, which is asked for each
	// new connection.
	PeerListener net.Listener
	PeerSecret   func() ([]byte, error)
	// PeerTLS, if set, is asked for each new connection. While it gives a config, which needs only
	// a certificate, traffic with peers is encrypted and plaintext is refused.
	PeerTLS func() *tls.Config
	Logger  *slog.Logger
	// OnLeadership is called, in order and with no lock held, when a replica starts or ceases to lead.
	OnLeadership func(r *Replica, epoch int32, leading bool)
	// OnChange is called when Faults or CaughtUp may have changed. Neither callback may block.
	OnChange func()
}

// Config is a topic's settings.
type Config struct {
	Log partlog.Config
	// MinInSync is 0 for the default, which depends on how many replicas have been in sync.
	MinInSync int
	// FlushMessagesSet is false if Log.FlushMessages is to give way to such a default too.
	FlushMessagesSet bool
	UncleanElection  bool
}

func (c *Config) rules() isr.Config {
	rules := isr.Config{MinInSync: c.MinInSync, UncleanElection: c.UncleanElection}
	if c.FlushMessagesSet {
		rules.FlushMessages = c.Log.FlushMessages
	}
	if c.Log.FlushMs == 0 {
		rules.FlushMessages = 1
	}
	return rules
}

// Manager holds a daemon's replicas.
type Manager struct {
	opts    Options
	started time.Time
	ctx     context.Context
	cancel  context.CancelFunc

	opens, storeCalls, syncs, notices *pool
	network                           sync.WaitGroup
	storeHeard                        atomic.Int64 // an isr.Time
	checkPending                      atomic.Bool

	mu       sync.RWMutex
	stopping bool
	replicas map[partlog.ID]*Replica
	open     map[wireID]*Replica
	links    map[string]*link
	peers    map[string]Peer
}

// NewManager starts a Manager with no replicas.
func NewManager(opts Options) *Manager {
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.DiscardHandler)
	}
	if opts.OnLeadership == nil {
		opts.OnLeadership = func(*Replica, int32, bool) {}
	}
	if opts.OnChange == nil {
		opts.OnChange = func() {}
	}
	if opts.PeerTLS == nil {
		opts.PeerTLS = func() *tls.Config { return nil }
	}
	m := &Manager{
		opts: opts, started: time.Now(),
		opens: newPool(maxOpens), storeCalls: newPool(maxStoreCalls), syncs: newPool(maxSyncs), notices: newPool(1),
		replicas: map[partlog.ID]*Replica{}, open: map[wireID]*Replica{}, links: map[string]*link{},
	}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	if opts.PeerListener != nil {
		m.network.Go(m.acceptPeers)
	}
	return m
}

func (m *Manager) now() isr.Time { return time.Since(m.started) }

// Apply gives the latest settings and record of a partition. It never waits for I/O. A partition
// whose record does not name this daemon is closed, or ignored.
func (m *Manager) Apply(id partlog.ID, topicID kafkaid.ID, config Config, rec Record) {
	if !rec.Involves(m.opts.Self) {
		m.Forget(id)
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	r := m.replicas[id]
	if r == nil {
		if m.stopping {
			return
		}
		r = newReplica(m, id)
		m.replicas[id] = r
	}
	r.wish.wanted, r.wish.topicID, r.wish.config, r.wish.record = true, topicID, config, rec
	m.opens.schedule(&r.reconcileTask)
}

// Forget closes a partition and keeps its data.
func (m *Manager) Forget(id partlog.ID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if r := m.replicas[id]; r != nil {
		r.wish.wanted = false
		m.opens.schedule(&r.reconcileTask)
	}
}

// Delete closes a partition of a standalone daemon and deletes its data.
func (m *Manager) Delete(ctx context.Context, id partlog.ID) error {
	if r := m.Replica(id); r != nil {
		m.Forget(id)
		if err := r.wait(ctx, func() bool { return m.Replica(id) != r }); err != nil {
			return fmt.Errorf("close partition %s: %w", id, err)
		}
	}
	if local, ok := m.opts.Store.(*LocalStore); ok {
		local.forget(id)
	}
	return m.opts.Dirs.Remove(id)
}

// Replica finds a partition. It is nil if this daemon has none of that name.
func (m *Manager) Replica(id partlog.ID) *Replica {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.replicas[id]
}

// Replicas lists the partitions, in no order.
func (m *Manager) Replicas() []*Replica {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.Collect(maps.Values(m.replicas))
}

// CaughtUp reports whether every replica has been in sync since it was opened, or has a fault.
func (m *Manager) CaughtUp() bool {
	return !slices.ContainsFunc(m.Replicas(), func(r *Replica) bool { return !r.settled() })
}

// Settle waits until the named replicas, or all if none is named, have caught up or have a fault.
func (m *Manager) Settle(ctx context.Context, ids ...partlog.ID) error {
	var replicas []*Replica
	if len(ids) == 0 {
		replicas = m.Replicas()
	}
	for _, id := range ids {
		if r := m.Replica(id); r != nil {
			replicas = append(replicas, r)
		}
	}
	for _, r := range replicas {
		if err := r.wait(ctx, func() bool { return r.settled() || m.Replica(r.id) != r }); err != nil {
			return fmt.Errorf("wait for partition %s: %w", r.id, err)
		}
	}
	return nil
}

// CheckLogs makes every replica look at the health of its log soon. It does not block.
func (m *Manager) CheckLogs() {
	if m.checkPending.Swap(true) {
		return
	}
	time.AfterFunc(checkDelay, func() {
		m.checkPending.Store(false)
		for _, r := range m.Replicas() {
			r.step(r.checkHealth)
		}
	})
}

// Shutdown hands over what this daemon leads and leaves the in-sync sets, for as long as ctx allows,
// and then stops. It leaves the logs for their directories to close.
func (m *Manager) Shutdown(ctx context.Context) error {
	m.mu.Lock()
	m.stopping = true
	m.mu.Unlock()
	replicas := m.Replicas()
	var err error
	if m.opts.PeerListener != nil {
		err = handOver(ctx, replicas)
		if closeErr := m.opts.PeerListener.Close(); !errors.Is(closeErr, net.ErrClosed) {
			err = errors.Join(err, closeErr)
		}
	}
	m.mu.Lock() // no link starts after this
	m.cancel()
	m.mu.Unlock()
	m.opens.close()
	for _, r := range replicas {
		r.detach()
	}
	m.storeCalls.close()
	m.syncs.close()
	m.network.Wait()
	m.notices.close()
	return err
}

func handOver(ctx context.Context, replicas []*Replica) error {
	for _, r := range replicas {
		r.step((*isr.Machine).Stop)
	}
	for _, r := range replicas {
		err := r.wait(ctx, func() bool {
			stopped := true
			r.inspect(func(machine *isr.Machine) { stopped = machine.Stopped() })
			return stopped
		})
		if err != nil {
			return fmt.Errorf("hand over partition %s: %w", r.id, err)
		}
	}
	return nil
}

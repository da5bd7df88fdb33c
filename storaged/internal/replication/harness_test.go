package replication

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/cordwood-io/cordwood/internal/kafkaid"
	"github.com/cordwood-io/cordwood/storaged/internal/batch"
	"github.com/cordwood-io/cordwood/storaged/internal/logdirs"
	"github.com/cordwood-io/cordwood/storaged/internal/partlog"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs/crashfs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = time.Minute

var (
	orders   = partlog.ID{Topic: "orders"}
	ordersID = kafkaid.ID{0: 1}
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// cluster is daemons in one process, each with a disk of its own, that share one partition. They talk
// over loopback, and the cluster stands in for the Kubernetes API.
type cluster struct {
	t      testing.TB
	config Config
	tls    *tls.Config

	mu      sync.Mutex
	record  Record
	version int
	daemons map[string]*daemon
	peers   map[string]Peer
}

type daemon struct {
	*Manager
	cluster *cluster
	name    string
	fs      vfs.FS
	dirs    *logdirs.Set
	dead    atomic.Bool
}

func newCluster(t testing.TB, config Config, replicas ...string) *cluster {
	c := &cluster{t: t, config: config, daemons: map[string]*daemon{}, peers: map[string]Peer{}}
	c.edit(func(rec *Record) { *rec = Record{UID: "first", Replicas: replicas} })
	t.Cleanup(func() {
		for _, d := range c.running() {
			d.die()
		}
	})
	return c
}

func defaults() Config { return Config{Log: partlog.DefaultConfig()} }

// threeReplicas is a healthy partition that a leads.
func threeReplicas(t testing.TB, config Config) (c *cluster, a, b, last *daemon) {
	c = newCluster(t, config, "a", "b", "c")
	a, b, last = c.start("a", crashfs.New(1)), c.start("b", crashfs.New(2)), c.start("c", crashfs.New(3))
	c.awaitInSync("a", "b", "c")
	c.until("a to lead", func() bool { return c.leader() == a })
	return c, a, b, last
}

func (c *cluster) start(name string, fs vfs.FS) *daemon {
	return c.startIn(name, fs, "/data")
}

func (c *cluster) startIn(name string, fs vfs.FS, path string) *daemon {
	d := &daemon{cluster: c, name: name, fs: fs}
	logger := slog.New(slog.NewTextHandler(c.t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})).With("daemon", name)
	if _, benchmark := c.t.(*testing.B); benchmark {
		logger = slog.New(slog.DiscardHandler)
	}
	var manager atomic.Pointer[Manager]
	var err error
	d.dirs, err = logdirs.Open(logdirs.Options{Paths: []string{path}, FS: fs, NodeID: 1, Logger: logger, OnChange: func() {
		if m := manager.Load(); m != nil {
			m.CheckLogs()
		}
	}})
	must(c.t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(c.t, err)
	d.Manager = NewManager(Options{
		Self: name, Dirs: d.dirs, Store: d, PeerListener: listener, Logger: logger,
		PeerSecret: func() ([]byte, error) { return []byte("secret"), nil }, PeerTLS: func() *tls.Config { return c.tls },
	})
	manager.Store(d.Manager)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.daemons[name], c.peers[name] = d, Peer{Address: listener.Addr().String()}
	c.broadcast()
	return d
}

// broadcast needs mu.
func (c *cluster) broadcast() {
	for _, d := range c.daemons {
		d.SetPeers(c.peers)
		d.Apply(orders, ordersID, c.config, c.record)
	}
}

func (c *cluster) edit(change func(*Record)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.record.Generation++
	change(&c.record)
	c.publish()
}

func (c *cluster) publish() {
	c.version++
	c.record.Version = strconv.Itoa(c.version)
	c.broadcast()
}

func (d *daemon) Get(context.Context, partlog.ID) (Record, error) {
	return d.cluster.current(), nil
}

func (d *daemon) Swap(_ context.Context, _ partlog.ID, version string, next State) (Record, error) {
	c := d.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case d.dead.Load():
		return Record{}, errors.New("the daemon is dead")
	case version != c.record.Version:
		return Record{}, ErrConflict
	}
	c.record.State = next
	c.publish()
	return c.record, nil
}

func (c *cluster) current() Record {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.record
}

func (c *cluster) running() (daemons []*daemon) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, d := range c.daemons {
		daemons = append(daemons, d)
	}
	return daemons
}

func (d *daemon) forget() {
	d.cluster.mu.Lock()
	defer d.cluster.mu.Unlock()
	delete(d.cluster.daemons, d.name)
	d.cluster.peers[d.name] = Peer{Gone: true}
	for _, other := range d.cluster.daemons {
		other.SetPeers(d.cluster.peers)
	}
}

func (d *daemon) stop() {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	must(d.cluster.t, d.Shutdown(ctx))
	d.forget()
	must(d.cluster.t, d.dirs.Close())
}

// die ends the daemon without a word to the store.
func (d *daemon) die() {
	d.dead.Store(true)
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_ = d.Shutdown(ctx) // it cannot hand over
	d.forget()
	_ = d.dirs.Close() // the disk may be gone
}

func (d *daemon) disk() *crashfs.FS { return d.fs.(*crashfs.FS) }

// kill returns the disk as the next process finds it.
func (d *daemon) kill() *crashfs.FS {
	d.dead.Store(true)
	defer d.die()
	return d.disk().Kill()
}

func (d *daemon) replica() *Replica { return d.Replica(orders) }

func (c *cluster) until(what string, done func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.t.Fatalf("gave up waiting for %s: %+v", what, c.current())
		}
	}
}

// leader is the daemon that the store names, once it knows.
func (c *cluster) leader() *daemon {
	state := c.current().State
	for _, d := range c.running() {
		if r := d.replica(); d.name == state.Leader && r != nil {
			if epoch, leading := r.Leadership(); leading && epoch == state.LeaderEpoch {
				return d
			}
		}
	}
	return nil
}

// awaitInSync returns the leader once exactly these keep up, and they all know it.
func (c *cluster) awaitInSync(names ...string) (leader *daemon) {
	c.t.Helper()
	c.until(fmt.Sprint(names, " to be in sync"), func() bool {
		leader = c.leader()
		return leader != nil && !slices.ContainsFunc(c.running(), func(d *daemon) bool {
			r := d.replica()
			return slices.Contains(names, d.name) && (r == nil || !r.caughtUp.Load() || !slices.Equal(r.Status().InSync, names))
		})
	})
	return leader
}

func batchOf(values ...string) batch.Batch {
	var b batch.Builder
	for _, value := range values {
		b.Add(time.Now().UnixMilli(), nil, []byte(value))
	}
	return b.Build()
}

func (d *daemon) tryWrite(b batch.Batch, acks int16) (Appended, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	r := d.replica()
	appended, err := appendOne(r, b, acks)
	if err == nil {
		err = r.Await(ctx, appended, acks)
	}
	return appended, err
}

// write commits one batch.
func (d *daemon) write(values ...string) {
	d.cluster.t.Helper()
	_, err := d.tryWrite(batchOf(values...), acksAll)
	must(d.cluster.t, err)
}

// batches reads the whole log, committed or not.
func (d *daemon) batches() (all []byte) {
	log := d.replica().log.Load()
	for offset := log.StartOffset(); ; {
		slice, err := log.Read(offset, 1<<20, log.EndOffset(), true)
		if err != nil || slice.Len() == 0 {
			return all
		}
		more := make([]byte, slice.Len())
		err = slice.ReadInto(more)
		all, offset = append(all, more...), slice.NextOffset()
		if slice.Release(); err != nil {
			return nil
		}
	}
}

// awaitSameLogs returns the values that every running daemon comes to hold.
func (c *cluster) awaitSameLogs() (values []string) {
	c.t.Helper()
	var log []byte
	c.until("equal logs", func() bool {
		daemons := c.running()
		log = daemons[0].batches()
		return !slices.ContainsFunc(daemons, func(d *daemon) bool { return !bytes.Equal(d.batches(), log) })
	})
	for len(log) > 0 {
		b, rest, err := batch.Next(log)
		must(c.t, err)
		must(c.t, b.Each(func(record batch.Record) bool {
			values = append(values, string(record.Value))
			return true
		}))
		log = rest
	}
	return values
}

func (c *cluster) mustHold(want ...string) {
	c.t.Helper()
	if got := c.awaitSameLogs(); !slices.Equal(got, want) {
		c.t.Fatalf("the replicas hold %q, want %q", got, want)
	}
}

func mustBe(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func appendOne(r *Replica, records []byte, acks int16) (appended Appended, err error) {
	r.AppendAll([]partlog.Append{{Records: records}}, acks, func(_ int, a Appended, e error) { appended, err = a, e })
	return appended, err
}

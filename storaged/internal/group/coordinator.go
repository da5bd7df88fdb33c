// Package group coordinates consumer groups and keeps their committed offsets.
//
// Each group belongs to one partition of __consumer_offsets, and the leader of
// that partition is its coordinator. A shard holds one such partition in memory
// for one leader epoch. The protocol's rules are in package classic.
//
// The methods for Kafka's APIs block until the answer is ready or their context
// ends. They copy what they keep of a request, but an answer may refer to it.
package group

import (
	"context"
	"log/slog"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf16"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cordwood-io/cordwood/internal/kafkaid"
	"github.com/cordwood-io/cordwood/storaged/internal/batch"
	"github.com/cordwood-io/cordwood/storaged/internal/group/offsetrecord"
)

// Log is one partition of the offsets topic. Both methods fail unless this daemon leads it in the given epoch.
type Log interface {
	// Replay visits, in order, every batch that was ever committed or may still come to be.
	Replay(ctx context.Context, epoch int32, visit func(batch.Batch) error) error
	// Append adds a batch without waiting for its commit.
	Append(epoch int32, b batch.Batch) (Await, error)
}

// Await returns nil once a batch, and so every batch before it, is committed.
// It may be called many times, and at the same time.
type Await func(context.Context) error

// Options are what a Coordinator needs from the rest of the daemon. The
// functions are called with locks held: they must not block or call back.
type Options struct {
	Config Config
	// Topics looks up any topic of the cluster.
	Topics func(name string) (id kafkaid.ID, partitions int32, ok bool)
	// OffsetsPartitions returns 0 while the cluster has no offsets topic.
	OffsetsPartitions func() int32
	Logger            *slog.Logger
}

// Coordinator serves the groups of the offsets partitions that this daemon leads.
type Coordinator struct {
	options Options
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	usedBytes       atomic.Int64
	lastFullWarning atomic.Int64 // Unix seconds

	mu     sync.RWMutex // never held while a shard's lock is taken
	shards map[int32]*shard
}

// NewCoordinator returns a coordinator that leads nothing yet.
func NewCoordinator(options Options) *Coordinator {
	c := &Coordinator{options: options, shards: map[int32]*shard{}}
	c.ctx, c.stop = context.WithCancel(context.Background())
	c.running.Go(c.expirePeriodically)
	return c
}

// PartitionFor returns the offsets partition, of count, that Kafka would keep a group in.
func PartitionFor(group string, count int32) int32 {
	var hash int32 // Java's String.hashCode
	var units [2]uint16
	for _, r := range group {
		for _, unit := range utf16.AppendRune(units[:0], r) {
			hash = 31*hash + int32(unit)
		}
	}
	if hash == math.MinInt32 {
		return 0
	}
	return max(hash, -hash) % count
}

// Lead starts to load a partition, and serves its groups once that is done. It does not block.
func (c *Coordinator) Lead(partition, epoch int32, log Log) {
	c.mu.Lock()
	defer c.mu.Unlock()
	old := c.shards[partition]
	if c.ctx.Err() != nil || old != nil && old.epoch == epoch {
		return
	}
	if old != nil {
		old.stop()
	}
	s := newShard(c, partition, epoch, log)
	c.shards[partition] = s
	c.running.Add(1)
	go s.loadThenServe(c.running.Done)
}

// Resign forgets a partition's groups and sends waiting clients to find their new coordinator. It does not block.
func (c *Coordinator) Resign(partition int32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.shards[partition]; s != nil {
		s.stop()
		delete(c.shards, partition)
	}
}

// Close resigns from every partition, and waits until no log is in use.
func (c *Coordinator) Close() {
	c.mu.Lock()
	c.stop()
	clear(c.shards)
	c.mu.Unlock()
	c.running.Wait()
}

// Loaded reports whether every partition has been loaded, or has failed to load.
func (c *Coordinator) Loaded() bool {
	return !slices.ContainsFunc(c.allShards(), func(s *shard) bool {
		return s.unavailable() == kerr.CoordinatorLoadInProgress
	})
}

func (c *Coordinator) allShards() []*shard {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Collect(maps.Values(c.shards))
}

func (c *Coordinator) shardFor(group string) (*shard, *kerr.Error) {
	if len(group) > offsetrecord.MaxName {
		return nil, kerr.InvalidGroupID
	}
	count := c.options.OffsetsPartitions()
	if count <= 0 {
		return nil, kerr.CoordinatorNotAvailable
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	if s := c.shards[PartitionFor(group, count)]; s != nil {
		return s, nil
	}
	return nil, kerr.NotCoordinator
}

// operation works on a shard under its lock.
type operation func(s *shard, now time.Time) *kerr.Error

// run applies op to a group's shard.
func (c *Coordinator) run(group string, op operation) (*shard, *kerr.Error) {
	s, err := c.shardFor(group)
	if err != nil {
		return nil, err
	}
	_, err = s.run(op)
	return s, err
}

// runCommitted applies op to a group's shard, and succeeds only once all that op wrote or saw is committed.
func (c *Coordinator) runCommitted(ctx context.Context, group string, op operation) *kerr.Error {
	s, err := c.shardFor(group)
	if err != nil {
		return err
	}
	return s.runCommitted(ctx, op)
}

func code(err *kerr.Error) int16 {
	if err == nil {
		return 0
	}
	return err.Code
}

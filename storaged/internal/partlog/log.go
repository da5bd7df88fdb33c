// Package partlog is the log of one partition: a directory of segments in Kafka's format, with its
// leader epochs, producer state, retention and compaction. It knows nothing of replication, and
// leaves it to its caller when to Sync and where the high watermark is.
//
// docs/durability.md explains what survives a crash, and why.
package partlog

import (
	"errors"
	"log/slog"
	"math"
	"sort"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cordwood-io/cordwood/internal/kafkaid"
	"github.com/cordwood-io/cordwood/storaged/internal/segment"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
)

// ID names a partition.
type ID struct {
	Topic     string
	Partition int32
}

// String returns the name of the partition's directory.
func (id ID) String() string { return id.Topic + "-" + strconv.Itoa(int(id.Partition)) }

// Checkpoint is a log's entries in the checkpoint files of its log directory. Zero is always safe.
type Checkpoint struct {
	LogStart int64
	// RecoveryPoint is the first offset that is not known to be durable.
	RecoveryPoint int64
	HighWatermark int64
	// CleanerOffset is the first offset that has not been compacted.
	CleanerOffset int64
}

// Options says where a log is and what its log directory knows of it.
type Options struct {
	FS  vfs.FS
	Dir string
	ID  ID
	// TopicID is given to a copy that has none. Zero accepts any.
	TopicID kafkaid.ID
	Config  Config
	Logger  *slog.Logger

	Checkpoint Checkpoint
	// Clean says that the log was closed in good order.
	Clean bool
	// SaveCheckpoint makes what Log.Checkpoint returns durable. Open never calls it.
	SaveCheckpoint func() error
	// OnChange is called when Err or Damage changes. It must not block or call the log.
	OnChange func()

	// ProducerIDExpiration is how long a silent producer is remembered. The default is a day.
	ProducerIDExpiration time.Duration
	// MaxProducerIDs is how many producers are remembered. The default is 10,000.
	MaxProducerIDs int
	// WritebackBytes is how much may be appended before the kernel is asked to start writing it out.
	// Zero leaves that to the kernel.
	WritebackBytes int64
	// Producers is shared by the logs of a daemon, and may be nil.
	Producers *ProducerPool
	// Now defaults to time.Now.
	Now func() time.Time

	// inBackground lets tests decide when background work runs.
	inBackground func(func())
}

// never is a time or an offset that is not reached.
const never = math.MaxInt64

// Log is safe for concurrent use. Errors that a client should see wrap a code of package kerr.
//
// Its locks are taken in the order in which they are declared. Readers take only the last two.
type Log struct {
	opts   Options
	dir    segment.Dir
	config atomic.Pointer[Config]

	start, end, synced, highWatermark, cleaned atomic.Int64
	firstOpen                                  atomic.Int64 // where the oldest open transaction starts
	syncedAt                                   atomic.Int64 // in milliseconds, like all times here
	tombstonesDue                              atomic.Int64 // when all that compaction last kept have expired
	cuts                                       atomic.Int64 // counts truncations
	scrubbed                                   atomic.Int64 // the base of the segment that Scrub has reached
	fullTicks                                  atomic.Int32
	impatient                                  atomic.Int32 // callers that want compaction to give up rewriting
	suspects, closed, flushArmed, writingBack  atomic.Bool
	missing                                    atomic.Bool          // a file was not found
	epochsLag                                  atomic.Bool          // their file is behind the log start
	gaps                                       atomic.Pointer[gaps] // accounted for; written under mu
	failure                                    atomic.Pointer[error]
	background                                 sync.WaitGroup

	// rewriting is held while segments are copied, and keeps them from being truncated.
	rewriting sync.Mutex
	repairAt  int64

	// reshaping is held while segments are removed or replaced.
	reshaping sync.Mutex
	trash     []trashed
	cutFiles  []string

	// writing is held by whoever changes the active segment.
	writing     sync.Mutex
	active      *segment.Segment
	activeSince int64
	jitter      float64 // the active segment's share of segment.jitter.ms
	writtenBack int64   // a position in the active segment
	unsettled   int64   // bytes since the last snapshot
	unsettledAt int64   // when they reached settleBytes
	producers   producers
	copying     bool // the copyingFile exists
	flushTimer  *time.Timer

	// syncing is held while files are made durable.
	syncing     turn
	snapshots   []int64
	inventoried *inventory // what the InventoryFile holds, or nil

	// cutting is held for reading during a lookup, and for writing only while a segment is cut.
	cutting sync.RWMutex

	// mu is never held across I/O. The elements of its slices never change, so a copy is a snapshot.
	mu            sync.Mutex
	segments      []*segment.Segment
	sealing       *settlement // a segment that has been rolled and is not yet durable
	newNames      bool        // the directory needs an fsync
	hasSnapshot   bool
	epochs        epochs
	epochsUnsaved bool
	aborted       []segment.Aborted // in the order of their markers
	abortsUnsaved int64             // the .txnindex files are wrong from this offset on
	damage        []Damage
}

// TopicID returns the id in partition.metadata.
func (l *Log) TopicID() kafkaid.ID { return l.opts.TopicID }

// Config returns the settings in force.
func (l *Log) Config() Config { return *l.config.Load() }

// SetConfig applies to the next append and the next Maintain.
func (l *Log) SetConfig(config Config) {
	config.rules = config.batchRules()
	l.config.Store(&config)
	l.dir.IndexInterval.Store(config.IndexIntervalBytes)
}

// StartOffset returns the first offset that may be read.
func (l *Log) StartOffset() int64 { return l.start.Load() }

// EndOffset returns the offset that the next record gets.
func (l *Log) EndOffset() int64 { return l.end.Load() }

// SyncedOffset returns the first offset that is not known to be durable.
func (l *Log) SyncedOffset() int64 { return l.synced.Load() }

// HighWatermark returns the first offset that is not committed. Retention and compaction stay below it.
func (l *Log) HighWatermark() int64 { return l.highWatermark.Load() }

// SetHighWatermark clamps the offset to the log and returns the result.
func (l *Log) SetHighWatermark(offset int64) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	offset = max(l.start.Load(), min(offset, l.end.Load()))
	l.highWatermark.Store(offset)
	return offset
}

// LastStableOffset returns the high watermark, or the start of an open transaction if that is lower.
func (l *Log) LastStableOffset() int64 {
	return max(l.start.Load(), min(l.highWatermark.Load(), l.firstOpen.Load()))
}

// Checkpoint takes no lock that is held across I/O, and works after Close.
func (l *Log) Checkpoint() Checkpoint {
	l.mu.Lock()
	defer l.mu.Unlock()
	return Checkpoint{l.start.Load(), l.synced.Load(), l.highWatermark.Load(), l.cleaned.Load()}
}

// Stats describes a log at one moment.
type Stats struct {
	StartOffset, EndOffset, SyncedOffset, HighWatermark int64
	// SizeBytes counts the .log files.
	SizeBytes int64
	Segments  int
}

// Stats does no I/O.
func (l *Log) Stats() Stats {
	segments := l.list()
	return Stats{l.StartOffset(), l.EndOffset(), l.SyncedOffset(), l.HighWatermark(), sizeOf(segments), len(segments)}
}

func (l *Log) now() int64 { return l.opts.Now().UnixMilli() }

func (l *Log) list() []*segment.Segment {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.segments
}

func (l *Log) locked(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
}

// floor returns the index of the segment that would hold offset, or 0 if that is before them all.
func floor(segments []*segment.Segment, offset int64) int {
	if last := len(segments) - 1; segments[last].Base() <= offset {
		return last
	}
	return max(sort.Search(len(segments), func(i int) bool { return segments[i].Base() > offset })-1, 0)
}

func sizeOf(segments []*segment.Segment) (bytes int64) {
	for _, s := range segments {
		bytes += s.Size()
	}
	return bytes
}

// exclusively runs change while nothing else changes the log. A compaction in progress gives up.
func (l *Log) exclusively(change func() error) error {
	l.impatient.Add(1)
	l.rewriting.Lock()
	l.impatient.Add(-1)
	defer l.rewriting.Unlock()
	l.reshaping.Lock()
	defer l.reshaping.Unlock()
	l.writing.Lock()
	defer l.writing.Unlock()
	return change()
}

// Close makes everything durable and leaves the files as Kafka expects them after a clean stop. If
// it returns nil, the next Open may be told that the log is Clean. Slices stay valid until released.
func (l *Log) Close() error {
	return l.exclusively(func() error {
		if l.closed.Load() {
			return l.Err()
		}
		if l.flushTimer != nil {
			l.flushTimer.Stop()
		}
		l.background.Wait()
		err := errors.Join(l.purge(never), l.finish())
		l.syncing.enter()
		defer l.syncing.leave()
		l.closed.Store(true)
		l.producers.restore(nil, 0)
		for _, s := range l.list() {
			s.Retire()
		}
		return l.storageError("close", err)
	})
}

// finish tolerates a full disk: what it cannot write, the next Open works out from the batches.
func (l *Log) finish() error {
	if err := l.Sync(never); err != nil {
		return err
	}
	err := l.finishActive()
	if err == nil {
		err = l.settle(l.settlement())
	}
	if err == nil {
		err = l.saveInventoryNow()
	}
	if err == nil {
		err = l.unmarkCopying()
	}
	return unlessFull(err)
}

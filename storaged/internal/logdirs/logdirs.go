// Package logdirs manages the entries of log.dirs: which directory holds which partition, the files
// at the top of each, and the upkeep of the logs that are open.
//
// Nothing here deletes data unless told to by Remove. A partition that is on disk and was never
// opened stays exactly as it is, and so does whatever is not a partition.
package logdirs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/cordwood-io/cordwood/internal/kafkaid"
	"github.com/cordwood-io/cordwood/storaged/internal/partlog"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
)

// Options configures a Set. Only Paths is required.
type Options struct {
	Paths []string
	// ClusterID is the cluster that the directories must belong to. If empty, it is taken from them,
	// or made up when they are new.
	ClusterID string
	// NodeID replaces the one in meta.properties. If negative, that one is kept, so that Kafka can
	// start on its directories again; new directories then get 1.
	NodeID int32
	// FS defaults to the machine's file system behind a descriptor cache.
	FS     vfs.FS
	Logger *slog.Logger
	// OnChange is called when a directory's state, the list of held partitions or the health of a log
	// changes. It must not block.
	OnChange func()

	// ProducerIDExpiration, Producers and WritebackBytes go to each log.
	ProducerIDExpiration time.Duration
	Producers            *partlog.ProducerPool
	WritebackBytes       int64
	// CleanerMapBytes bounds the key map of a compaction. Zero means the log's default.
	CleanerMapBytes int
}

// State is the health of a directory.
type State string

const (
	// Online is a directory in good order.
	Online State = "Online"
	// Full is one that serves reads, and takes writes again once there is room.
	Full State = "Full"
	// Failed is one that gave an I/O error. Its partitions are offline until the daemon restarts.
	Failed State = "Failed"
	// Foreign is one that belongs to another cluster. It is neither served nor changed.
	Foreign State = "Foreign"
)

// Dir describes one entry of log.dirs.
type Dir struct {
	Path  string
	ID    kafkaid.ID
	State State
	// Err says what is wrong, unless State is Online.
	Err error
	// The sizes are at most about a second old.
	TotalBytes, UsableBytes int64
}

// Held describes a partition that is on disk.
type Held struct {
	ID partlog.ID
	// TopicID is zero if the copy has no partition.metadata.
	TopicID kafkaid.ID
	// Path is the entry of log.dirs that holds the partition's directory.
	Path        string
	DirectoryID kafkaid.ID
	// Err says why the copy cannot be served: its directory failed, or a second one holds it too.
	Err error
}

// ErrClosed is returned by a Set after Close.
var ErrClosed = errors.New("the log directories are closed")

// Set is the log directories of one daemon. It is safe for concurrent use.
type Set struct {
	opts      Options
	clusterID string
	nodeID    int32
	dirs      []*directory

	stop       context.CancelFunc
	background sync.WaitGroup
	calls      sync.WaitGroup // of OpenLog, CloseLog and Remove

	// mu guards what is marked so here, in directory and in partition. It is never held across I/O.
	mu         sync.Mutex
	closed     bool
	partitions map[partlog.ID]*partition
	busy       map[partlog.ID]chan struct{} // closed when the call on that partition ends
}

// Open locks the directories and lists what they hold. It opens no log. A directory that is failed,
// full or foreign is reported by Dirs; one that another process has locked is an error.
func Open(opts Options) (*Set, error) {
	s, err := open(opts)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	for _, d := range s.dirs {
		s.background.Go(func() { every(ctx, tick, func(now time.Time) { d.maintain(ctx, now) }) })
	}
	c := &cleaner{set: s, scrubFrom: time.Now().Add(scrubDelay)}
	s.background.Go(func() { every(ctx, tick, func(now time.Time) { c.run(ctx, now) }) })
	return s, nil
}

// open is Open without the background work.
func open(opts Options) (*Set, error) {
	if opts.FS == nil {
		opts.FS = vfs.NewCache(vfs.OS{}, vfs.DefaultCacheLimit())
	}
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.DiscardHandler)
	}
	paths, err := absolutePaths(opts.Paths)
	if err != nil {
		return nil, err
	}
	// The caller has no Set to look at yet, so it is not told of what loading finds.
	onChange := opts.OnChange
	opts.OnChange = func() {}
	s := &Set{opts: opts, stop: func() {}, partitions: map[partlog.ID]*partition{}, busy: map[partlog.ID]chan struct{}{}}
	for _, path := range paths {
		s.dirs = append(s.dirs, &directory{set: s, fs: opts.FS, path: path, state: Online, meta: parseMeta(nil), logger: opts.Logger.With("dir", path)})
	}
	if err := s.load(); err != nil {
		return nil, errors.Join(err, s.unlock())
	}
	if onChange != nil {
		s.opts.OnChange = onChange
	}
	return s, nil
}

func absolutePaths(given []string) ([]string, error) {
	if len(given) == 0 || slices.Contains(given, "") {
		return nil, errors.New("log.dirs must name at least one directory, and no entry may be empty")
	}
	var paths []string
	for _, path := range given {
		path, err := filepath.Abs(path)
		if err != nil {
			return nil, err
		}
		if slices.Contains(paths, path) {
			return nil, fmt.Errorf("log.dirs names %s twice", path)
		}
		paths = append(paths, path)
	}
	return paths, nil
}

// ClusterID returns the cluster that the directories belong to.
func (s *Set) ClusterID() string { return s.clusterID }

// NodeID returns the node id that the directories have.
func (s *Set) NodeID() int32 { return s.nodeID }

// Dirs describes the directories in the order of Options.Paths. It does no I/O.
func (s *Set) Dirs() []Dir {
	s.mu.Lock()
	defer s.mu.Unlock()
	dirs := make([]Dir, len(s.dirs))
	for i, d := range s.dirs {
		dirs[i] = Dir{Path: d.path, ID: d.meta.directoryID, State: d.state, Err: d.err, TotalBytes: d.usage.TotalBytes, UsableBytes: d.usage.UsableBytes}
	}
	return dirs
}

// Held lists the partitions on disk, open or not, by topic and number.
func (s *Set) Held() []Held {
	s.mu.Lock()
	held := make([]Held, 0, len(s.partitions))
	for _, p := range s.partitions {
		held = append(held, p.describe())
	}
	s.mu.Unlock()
	slices.SortFunc(held, func(a, b Held) int { return CompareIDs(a.ID, b.ID) })
	return held
}

// Lookup describes one partition, if it is on disk. It does no I/O.
func (s *Set) Lookup(id partlog.ID) (Held, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p := s.partitions[id]; p != nil {
		return p.describe(), true
	}
	return Held{}, false
}

// CompareIDs orders partitions by topic and number.
func CompareIDs(a, b partlog.ID) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
}

// Close flushes and closes every log, marks each directory as cleanly stopped if none of its
// partitions needs recovery, and gives up the locks.
func (s *Set) Close() error {
	s.mu.Lock()
	already := s.closed
	s.closed = true
	s.mu.Unlock()
	if already {
		return nil
	}
	s.stop()
	s.background.Wait()
	s.calls.Wait()

	errs := make([]error, len(s.dirs))
	var closing sync.WaitGroup
	for i, d := range s.dirs {
		closing.Go(func() { errs[i] = d.shutDown() })
	}
	closing.Wait()
	return errors.Join(errors.Join(errs...), s.unlock())
}

func (s *Set) unlock() (err error) {
	for _, d := range s.dirs {
		if d.lock != nil {
			err = errors.Join(err, d.lock.Close())
		}
	}
	return err
}

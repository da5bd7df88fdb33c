package partlog

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/cordwood-io/cordwood/storaged/internal/segment"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
)

const (
	defaultProducerIDExpiration = 24 * time.Hour
	defaultMaxProducerIDs       = 10_000
)

// Open recovers the log in a directory, or creates it. Everything in it is durable afterwards.
// Damage does not make it fail: see Log.Damage.
func Open(opts Options) (*Log, error) {
	l := newLog(opts)
	if err := l.open(); err != nil {
		l.background.Wait()
		l.producers.restore(nil, 0)
		for _, s := range l.segments {
			s.Retire()
		}
		return nil, l.storageError("open "+opts.Dir, err)
	}
	l.opts.SaveCheckpoint, l.opts.OnChange = opts.SaveCheckpoint, opts.OnChange
	if opts.SaveCheckpoint == nil {
		l.opts.SaveCheckpoint = func() error { return nil }
	}
	if opts.OnChange == nil {
		l.opts.OnChange = func() {}
	}
	return l, nil
}

func newLog(opts Options) *Log {
	l := &Log{opts: opts, abortsUnsaved: never}
	l.opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	l.opts.ProducerIDExpiration = cmp.Or(max(opts.ProducerIDExpiration, 0), defaultProducerIDExpiration)
	l.opts.OnChange = func() {}
	if opts.Now == nil {
		l.opts.Now = time.Now
	}
	if opts.inBackground == nil {
		l.opts.inBackground = l.background.Go
	}
	l.producers.limit = cmp.Or(max(opts.MaxProducerIDs, 0), defaultMaxProducerIDs)
	l.producers.pool = cmp.Or(opts.Producers, new(ProducerPool))
	l.syncing.ended.L = &l.syncing.mu
	l.dir.FS, l.dir.Path, l.dir.Rebuilt = opts.FS, opts.Dir, l.indexesRebuilt
	l.dir.IsLoss, l.dir.Suspected = l.isLoss, func() { l.suspects.Store(true) }
	l.firstOpen.Store(never)
	l.tombstonesDue.Store(never)
	l.syncedAt.Store(l.now())
	l.SetConfig(opts.Config)
	return l
}

func (l *Log) indexesRebuilt(s *segment.Segment) {
	l.opts.Logger.Warn("rebuilt the indexes of a segment", "file", s.Path())
}

// open has the log to itself, so it takes few of the locks that its steps ask for.
func (l *Log) open() error {
	ls, err := l.listFiles()
	if errors.Is(err, os.ErrNotExist) {
		ls, err = &listing{}, l.dir.FS.MkdirAll(l.dir.Path)
	}
	if err != nil {
		return err
	}
	topicIDUnsaved, err := l.checkTopicID()
	if err != nil {
		return err
	}
	if err := l.checkFormat(ls); err != nil {
		return err
	}
	if changed, err := l.finishSwaps(ls); err != nil {
		return err
	} else if changed {
		if ls, err = l.listFiles(); err != nil {
			return err
		}
	}
	isNew := len(ls.numbered[segment.LogSuffix]) == 0
	l.snapshots, l.damage, l.cutFiles, l.copying = slices.Clone(ls.numbered[segment.SnapshotSuffix]), ls.damage, ls.cutFiles, ls.copying
	l.newNames = isNew || !l.opts.Clean
	if err := l.openSegments(ls); err != nil {
		return err
	}
	if err := (&recovery{Log: l, files: ls}).run(); err != nil {
		return err
	}
	if topicIDUnsaved {
		if err := vfs.ReplaceFile(l.dir.FS, l.path(metadataFile), encodeTopicID(l.opts.TopicID)); err != nil {
			return err
		}
	}
	if isNew || topicIDUnsaved || !l.opts.Clean {
		return l.dir.FS.SyncDir(filepath.Dir(l.dir.Path))
	}
	return nil
}

// checkFormat looks at the oldest and the newest data. A log changes its format rarely, and upwards.
func (l *Log) checkFormat(ls *listing) error {
	bases := ls.numbered[segment.LogSuffix]
	for _, order := range []iter.Seq2[int, int64]{slices.All(bases), slices.Backward(bases)} {
		for _, base := range order {
			info, err := l.dir.FS.Stat(l.dir.File(base, segment.LogSuffix))
			if err == nil && info.Size > 0 {
				err = segment.CheckFormat(&l.dir, base, info.Size)
			}
			if errors.Is(err, ErrOldFormat) {
				return fmt.Errorf("%w; copy the topic with a consumer and a producer, or let Kafka's retention remove the old segments", err)
			}
			if err != nil || info.Size > 0 && len(bases) == 1 {
				return err
			}
			if info.Size > 0 {
				break
			}
		}
	}
	return nil
}

func (l *Log) openSegments(ls *listing) error {
	bases := ls.numbered[segment.LogSuffix]
	if len(bases) == 0 {
		s, err := l.createSegment(l.opts.Checkpoint.LogStart)
		if err == nil {
			l.segments = append(l.segments, s)
		}
		return err
	}
	l.segments = make([]*segment.Segment, 0, len(bases))
	for i, base := range bases {
		next := int64(segment.NoCeiling)
		if i+1 < len(bases) {
			next = bases[i+1]
		}
		s, err := l.openSegment(base, next)
		if err != nil {
			return err
		}
		l.segments = append(l.segments, s)
	}
	return nil
}

func (l *Log) openSegment(base, next int64) (*segment.Segment, error) {
	info, err := l.dir.FS.Stat(l.dir.File(base, segment.LogSuffix))
	if err != nil {
		return nil, err
	}
	return segment.Open(&l.dir, base, next, info.Size), nil
}

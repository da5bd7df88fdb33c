package logdirs

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cordwood-io/cordwood/internal/kafkaid"
	"github.com/cordwood-io/cordwood/storaged/internal/partlog"
)

// partition is a copy on disk.
type partition struct {
	id  partlog.ID
	dir *directory
	// log is nil unless the copy is open. It changes under the partition's claim.
	log atomic.Pointer[partlog.Log]
	// clean says that the copy needs no recovery. Guarded by the claim.
	clean bool
	// saved is what the checkpoint files hold, or will once no longer outdated. Guarded by dir.saveMu.
	saved partlog.Checkpoint

	// Guarded by set.mu.
	topicID kafkaid.ID
	resting partlog.Checkpoint // while log is nil
	twin    *partition         // a second copy in another directory

	// Used by the directory's maintain alone.
	lastProblem string
	probed      bool
	listedAt    time.Time

	// Used by the cleaner alone.
	cleanerResumes time.Time
	scrubbed       *partlog.Log
}

func (p *partition) path() string { return p.dir.join(p.id.String()) }

// describe needs set.mu.
func (p *partition) describe() Held {
	held := Held{ID: p.id, TopicID: p.topicID, Path: p.dir.path, DirectoryID: p.dir.meta.directoryID, Err: p.dir.problemLocked()}
	if held.Err == nil && p.twin != nil {
		held.Err = storageError(fmt.Errorf("partition %s is in both %s and %s; move one copy away and restart the daemon", p.id, p.dir.path, p.twin.dir.path))
	}
	return held
}

func (p *partition) checkpoint() partlog.Checkpoint {
	if log := p.log.Load(); log != nil {
		return log.Checkpoint()
	}
	p.dir.set.mu.Lock()
	defer p.dir.set.mu.Unlock()
	return p.resting
}

// close needs the claim.
func (p *partition) close() error {
	log := p.log.Load()
	if log == nil {
		return nil
	}
	err := log.Close()
	p.clean = err == nil
	last := log.Checkpoint()
	p.dir.set.mu.Lock()
	defer p.dir.set.mu.Unlock()
	p.resting = last
	p.log.Store(nil)
	return err
}

// claim waits until no other call works on the partition, and returns the function that ends the turn.
func (s *Set) claim(id partlog.ID) (release func()) {
	done := make(chan struct{})
	s.mu.Lock()
	for s.busy[id] != nil {
		other := s.busy[id]
		s.mu.Unlock()
		<-other
		s.mu.Lock()
	}
	s.busy[id] = done
	s.mu.Unlock()
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.busy, id)
		close(done)
	}
}

// with runs a caller's request under the partition's claim. p is nil if no copy is known.
func (s *Set) with(id partlog.ID, do func(p *partition) error) error {
	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		return storageError(ErrClosed)
	}
	s.calls.Add(1)
	s.mu.Unlock()
	defer s.calls.Done()
	defer s.claim(id)()
	s.mu.Lock()
	p := s.partitions[id]
	s.mu.Unlock()
	return do(p)
}

func (s *Set) add(p *partition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.addLocked(p)
}

func (s *Set) addLocked(p *partition) {
	p.dir.partitions = append(p.dir.partitions, p)
	if first := s.partitions[p.id]; first != nil {
		first.twin = p
	} else {
		s.partitions[p.id] = p
	}
}

func (s *Set) forget(p *partition) {
	d := p.dir
	d.saveMu.Lock()
	defer d.saveMu.Unlock()
	d.orphans = d.orphans || p.saved != partlog.Checkpoint{}
	d.noteChanges(p, partlog.Checkpoint{})
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.partitions, p.id)
	d.partitions = slices.DeleteFunc(slices.Clone(d.partitions), func(other *partition) bool { return other == p })
}

// OpenLog opens and recovers the held copy of a partition, or creates one. A copy without a topic id
// adopts topicID; one with another id is refused with partlog.ErrTopicIDMismatch and left untouched.
// A log that is already open gets the config and is returned again.
//
// If its directory fails, the log is closed, OnChange is called, and Lookup tells why.
func (s *Set) OpenLog(id partlog.ID, topicID kafkaid.ID, config partlog.Config) (log *partlog.Log, err error) {
	if !legal(id) {
		return nil, fmt.Errorf("%q cannot name a partition: %w", id, kerr.InvalidTopicException)
	}
	err = s.with(id, func(p *partition) (err error) {
		created := false
		if p == nil {
			p, created, err = s.findOrPlace(id, topicID)
			if err != nil {
				return err
			}
			defer s.opts.OnChange()
		}
		if created {
			err = errors.Join(p.dir.check(p.dir.saveMeta()), p.dir.dropOrphans())
		}
		if err == nil {
			log, err = s.openLog(p, topicID, config)
		}
		if err != nil && created && p.dir.examine(id) == nil {
			s.forget(p)
		}
		return err
	})
	return log, err
}

func (s *Set) openLog(p *partition, topicID kafkaid.ID, config partlog.Config) (*partlog.Log, error) {
	held, _ := s.Lookup(p.id)
	if held.Err != nil {
		return nil, held.Err
	}
	if log := p.log.Load(); log != nil {
		if log.TopicID() != topicID {
			return nil, fmt.Errorf("%s is open with topic id %s, not %s: %w", p.path(), log.TopicID(), topicID, partlog.ErrTopicIDMismatch)
		}
		log.SetConfig(config)
		return log, nil
	}
	log, err := partlog.Open(partlog.Options{
		FS: s.opts.FS, Dir: p.path(), ID: p.id, TopicID: topicID, Config: config, Logger: s.opts.Logger,
		Checkpoint: p.checkpoint(), Clean: p.clean, SaveCheckpoint: p.dir.saveCheckpoints, OnChange: s.opts.OnChange,
		ProducerIDExpiration: s.opts.ProducerIDExpiration, Producers: s.opts.Producers, WritebackBytes: s.opts.WritebackBytes,
	})
	if err != nil {
		untouched := errors.Is(err, partlog.ErrTopicIDMismatch) || errors.Is(err, partlog.ErrOldFormat) || errors.Is(err, partlog.ErrOpenTransaction)
		p.clean = p.clean && untouched
		return nil, err
	}
	p.clean = false
	s.mu.Lock()
	p.topicID = topicID
	p.log.Store(log)
	s.mu.Unlock()
	if held.TopicID != topicID {
		s.opts.OnChange()
	}
	return log, nil
}

// findOrPlace registers a partition that is not known: one that was copied in since loading, or a new
// one in the directory that holds the fewest.
func (s *Set) findOrPlace(id partlog.ID, topicID kafkaid.ID) (p *partition, created bool, err error) {
	if err := s.unlistedProblem(); err != nil {
		return nil, false, fmt.Errorf("partition %s is not created, since it may be in a directory that is out of service: %w", id, err)
	}
	for _, d := range s.dirs {
		if !d.usable() {
			continue
		}
		if _, err := d.fs.Stat(d.join(id.String())); err != nil {
			continue
		}
		if p := d.examine(id); p != nil {
			s.add(p)
			return p, false, nil
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	d := slices.MinFunc(s.dirs, comparePlaces)
	if err := d.problemLocked(); err != nil {
		return nil, false, fmt.Errorf("no log directory can take partition %s: %w", id, err)
	}
	p = &partition{id: id, dir: d, topicID: topicID}
	s.addLocked(p)
	return p, true, nil
}

// comparePlaces puts the better home for a new partition first. It needs set.mu.
func comparePlaces(a, b *directory) int {
	rank := func(d *directory) int { return slices.Index([]State{Online, Full, Failed, Foreign}, d.state) }
	if a.state != b.state {
		return rank(a) - rank(b)
	}
	return len(a.partitions) - len(b.partitions)
}

// CloseLog flushes and closes a partition's log, if it is open, and keeps its data.
func (s *Set) CloseLog(id partlog.ID) error {
	return s.with(id, func(p *partition) error {
		if p == nil {
			return nil
		}
		return p.close()
	})
}

// Remove deletes a partition's data, if it is held. A crash leaves the partition whole or gone.
func (s *Set) Remove(id partlog.ID) error {
	return s.with(id, func(p *partition) error {
		if p == nil {
			return s.unlistedProblem()
		}
		if held, _ := s.Lookup(id); held.Err != nil {
			return held.Err
		}
		d := p.dir
		if err := p.close(); err != nil {
			d.logger.Warn("closing a log that is to be removed", "partition", id, "error", err)
		}
		trash := trashName(id)
		if err := d.fs.Rename(p.path(), d.join(trash)); err != nil && d.examine(id) != nil {
			return storageError(fmt.Errorf("remove partition %s: %w", id, err))
		}
		s.forget(p)
		defer s.opts.OnChange()
		if err := d.discard(trash); err != nil {
			return d.check(fmt.Errorf("remove partition %s: %w", id, err))
		}
		return nil
	})
}

// unlistedProblem returns why a partition that is not known might still exist, or nil.
func (s *Set) unlistedProblem() error {
	for _, d := range s.dirs {
		if !d.listed {
			return d.problem()
		}
	}
	return nil
}

// discard deletes a partition that has been renamed. The new name is made durable first, or a power
// cut could bring the partition back with some of its files. What fails is tried again by maintain.
func (d *directory) discard(trash string) error {
	err := d.fs.SyncDir(d.path)
	if err == nil {
		err = d.fs.RemoveAll(d.join(trash))
	}
	if err != nil {
		d.set.mu.Lock()
		d.trash = append(d.trash, trash)
		d.set.mu.Unlock()
	}
	return err
}

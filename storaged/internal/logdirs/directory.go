package logdirs

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"

	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
)

const (
	// parallelCloses lets the disk overlap the fsyncs of many logs.
	parallelCloses = 32
	// cleanShutdownMarker has the broker epoch that Kafka reads as unknown.
	cleanShutdownMarker = `{"version":0,"brokerEpoch":-1}`
)

// directory is one entry of log.dirs.
type directory struct {
	set    *Set
	fs     vfs.FS
	path   string
	logger *slog.Logger

	// Fixed once loaded.
	lock   io.Closer
	meta   meta
	listed bool // its partitions are known

	// Guarded by set.mu.
	state State
	err   error
	usage vfs.Usage
	// partitions is only appended to or replaced, so a copy of the slice is a snapshot.
	partitions []*partition
	trash      []string // removed partitions whose files are still there

	// saveMu is held while the files at the top are written, and guards these.
	saveMu      sync.Mutex
	metaUnsaved bool
	outdated    [len(checkpointFiles)]bool // a file to write even if no value changes
	orphans     bool                       // the files may have entries of partitions that are gone
	reserveFull bool

	// Used by maintain alone.
	nextCheckpoint time.Time
}

func (d *directory) join(name string) string { return filepath.Join(d.path, name) }

func (d *directory) usable() bool { return d.problem() == nil }

// problem returns why the directory is out of service, or nil.
func (d *directory) problem() error {
	d.set.mu.Lock()
	defer d.set.mu.Unlock()
	return d.problemLocked()
}

func (d *directory) problemLocked() error {
	if d.state == Failed || d.state == Foreign {
		return d.err
	}
	return nil
}

func (d *directory) snapshot() []*partition {
	d.set.mu.Lock()
	defer d.set.mu.Unlock()
	return d.partitions
}

// setState changes the state, unless the directory is already out of service.
func (d *directory) setState(state State, err error) {
	d.set.mu.Lock()
	changed := d.state != state && d.problemLocked() == nil
	if changed {
		d.state, d.err = state, storageError(err)
	}
	d.set.mu.Unlock()
	switch {
	case !changed:
		return
	case err != nil:
		d.logger.Error("log directory is not in order", "state", state, "error", err)
	default:
		d.logger.Info("log directory has room again")
	}
	d.set.opts.OnChange()
}

func (d *directory) fail(cause error) {
	d.setState(Failed, fmt.Errorf("log directory %s failed and its partitions are offline; repair or replace it and restart the daemon: %w", d.path, cause))
}

// check fails the directory if err, from one of its own files, blames the disk. It returns err.
func (d *directory) check(err error) error {
	passing := vfs.IsFull(err) || errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) || errors.Is(err, syscall.ENOMEM)
	if err != nil && !passing {
		d.fail(err)
	}
	return storageError(err)
}

// retriableError gives an error the code KAFKA_STORAGE_ERROR and leaves its text alone.
type retriableError struct{ error }

func (e retriableError) Unwrap() []error { return []error{e.error, kerr.KafkaStorageError} }

func storageError(err error) error {
	if err == nil {
		return nil
	}
	return retriableError{err}
}

func (d *directory) saveMeta() error {
	d.saveMu.Lock()
	defer d.saveMu.Unlock()
	if !d.metaUnsaved {
		return nil
	}
	err := d.replaceFile(MetaFile, d.meta.encode())
	d.metaUnsaved = err != nil
	return err
}

// closeLogs closes every log that is open.
func (d *directory) closeLogs() error {
	var closing errgroup.Group
	closing.SetLimit(parallelCloses)
	for _, p := range d.snapshot() {
		if p.log.Load() != nil {
			closing.Go(func() error {
				defer d.set.claim(p.id)()
				return p.close()
			})
		}
	}
	return closing.Wait()
}

func (d *directory) shutDown() error {
	closeErr := d.closeLogs()
	if !d.usable() {
		return nil // Its failure was reported when it happened.
	}
	err := d.saveCheckpoints()
	needsRecovery := slices.ContainsFunc(d.snapshot(), func(p *partition) bool { return !p.clean })
	if err == nil && !needsRecovery {
		d.saveMu.Lock()
		err = d.replaceFile(CleanShutdownFile, []byte(cleanShutdownMarker))
		d.saveMu.Unlock()
	}
	if vfs.IsFull(err) {
		d.logger.Warn("no room to record a clean stop; the next start will check the logs", "error", err)
		err = nil
	}
	if err = errors.Join(closeErr, err); err != nil {
		return fmt.Errorf("close log directory %s: %w", d.path, err)
	}
	return nil
}

package logdirs

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/cordwood-io/cordwood/storaged/internal/partlog"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
)

const (
	// tick is how often every open log is asked whether it has work. Asking costs no I/O.
	tick = time.Second
	// checkpointInterval bounds how far the checkpoint files lag, and so how much a crash makes the
	// next start read again.
	checkpointInterval = 5 * time.Second
	// listingInterval bounds how long a segment can be gone unnoticed while nobody reads it.
	listingInterval = time.Minute
)

func every(ctx context.Context, interval time.Duration, do func(now time.Time)) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-ticker.C:
			do(now)
		}
	}
}

// maintain is one round of upkeep. Each directory has its own goroutine for it, so a disk that hangs
// holds up no other.
func (d *directory) maintain(ctx context.Context, now time.Time) {
	if d.usable() {
		if err := d.check(d.tend(ctx, now)); err != nil && !vfs.IsFull(err) {
			d.logger.Warn("upkeep of a log directory failed", "error", err)
		}
	}
	if !d.usable() {
		if err := d.closeLogs(); err != nil {
			d.logger.Warn("closing the logs of a failed directory", "error", err)
		}
	}
}

func (d *directory) tend(ctx context.Context, now time.Time) error {
	// Writes to open files go on succeeding after their directory is deleted or unmounted.
	metaErr := d.saveMeta()
	if metaErr == nil {
		_, metaErr = d.fs.Stat(d.join(MetaFile))
	}
	if metaErr != nil && !vfs.IsFull(metaErr) {
		return metaErr
	}
	d.set.mu.Lock()
	usage, state, trash := d.usage, d.state, d.trash
	d.trash = nil
	d.set.mu.Unlock()

	var err error
	for _, name := range trash {
		err = errors.Join(err, d.discard(name))
	}
	noRoom := metaErr
	for _, p := range d.snapshot() {
		if log := p.log.Load(); log != nil && ctx.Err() == nil {
			d.tendLog(p, log, now, state == Full || nearlyFull(usage))
			if log.Full() {
				noRoom = fmt.Errorf("a write to %s: %w", p.id, syscall.ENOSPC)
			}
		}
	}
	if !now.Before(d.nextCheckpoint) {
		d.nextCheckpoint = now.Add(checkpointInterval)
		err = errors.Join(err, d.saveCheckpoints())
	}
	return errors.Join(err, d.check(d.measure(noRoom)), d.fillReserve(usage))
}

func (d *directory) tendLog(p *partition, log *partlog.Log, now time.Time, needRoom bool) {
	err := log.Maintain()
	if p.listedAt.IsZero() { // Opening has listed it.
		p.listedAt = now
	} else if now.Sub(p.listedAt) >= listingInterval && log.Err() == nil {
		p.listedAt = now
		err = errors.Join(err, log.CheckFiles())
	}
	if needRoom {
		err = errors.Join(err, log.PurgeDeleted())
	}
	switch {
	case err == nil || errors.Is(err, partlog.ErrClosed):
		p.lastProblem = ""
	case err.Error() != p.lastProblem:
		p.lastProblem = err.Error()
		d.logger.Warn("upkeep of a log failed", "partition", p.id, "error", err)
	}
	// A log that has stopped may be the first sign of a dead disk. Writing a checkpoint tells.
	stopped := log.Err() != nil
	if stopped && !p.probed {
		d.saveMu.Lock()
		d.outdated[0], d.nextCheckpoint = true, time.Time{}
		d.saveMu.Unlock()
	}
	p.probed = stopped
}

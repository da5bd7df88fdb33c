package logdirs

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/cordwood-io/cordwood/storaged/internal/partlog"
)

const (
	// cleanerBackoff is how long a log is left alone after compacting or scrubbing it failed.
	cleanerBackoff = 30 * time.Second
	// scrubDelay keeps the scrubber out of the way of a daemon that has just started.
	scrubDelay = 10 * time.Second
	// scrubBytesPerTick paces the check of data that was on disk before the start.
	scrubBytesPerTick = 8 << 20
)

// cleaner does the work that reads whole logs. There is one for all directories, working on one log
// at a time, which bounds its memory.
type cleaner struct {
	set       *Set
	scrubFrom time.Time
}

// openLogs yields the open logs that the cleaner may work on.
func (c *cleaner) openLogs(now time.Time) iter.Seq2[*partition, *partlog.Log] {
	return func(yield func(*partition, *partlog.Log) bool) {
		for _, d := range c.set.dirs {
			if !d.usable() {
				continue
			}
			for _, p := range d.snapshot() {
				if log := p.log.Load(); log != nil && !now.Before(p.cleanerResumes) && !yield(p, log) {
					return
				}
			}
		}
	}
}

// run compacts each log that is due once, the dirtiest first, and then scrubs a little.
func (c *cleaner) run(ctx context.Context, now time.Time) {
	type job struct {
		p     *partition
		log   *partlog.Log
		ratio float64
	}
	var jobs []job
	for p, log := range c.openLogs(now) {
		if ratio, due := log.NeedsCompaction(); due {
			jobs = append(jobs, job{p, log, ratio})
		}
	}
	slices.SortFunc(jobs, func(a, b job) int { return cmp.Compare(b.ratio, a.ratio) })
	for _, j := range jobs {
		if ctx.Err() != nil {
			return
		}
		c.report(j.p, "compaction", j.log.Compact(ctx, c.set.opts.CleanerMapBytes))
	}
	if !now.Before(c.scrubFrom) {
		c.scrub(now)
	}
}

func (c *cleaner) scrub(now time.Time) {
	budget := int64(scrubBytesPerTick)
	for p, log := range c.openLogs(now) {
		for p.scrubbed != log && !now.Before(p.cleanerResumes) {
			read, err := log.Scrub(budget)
			c.report(p, "checking old data", err)
			if read == 0 && (err == nil || errors.Is(err, partlog.ErrClosed)) {
				p.scrubbed = log
			}
			if budget -= read; budget <= 0 {
				return
			}
		}
	}
}

func (c *cleaner) report(p *partition, work string, err error) {
	if err == nil || errors.Is(err, partlog.ErrClosed) || errors.Is(err, context.Canceled) {
		return
	}
	p.cleanerResumes = time.Now().Add(cleanerBackoff)
	p.dir.logger.Warn(work+" failed and will be tried again", "partition", p.id, "error", err)
}

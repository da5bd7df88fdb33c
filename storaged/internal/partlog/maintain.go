package partlog

import (
	"errors"

	"github.com/cordwood-io/cordwood/storaged/internal/segment"
)

// A log gets a new point to recover from settleInterval after it has grown by settleBytes. The wait
// keeps the fsync out of a short burst.
const (
	settleBytes    = 1 << 20
	settleInterval = 5_000
)

// Maintain does what is due: repair, retention, flush.ms and the expiry of producers. Call it about
// once a second. With nothing due it does no I/O.
func (l *Log) Maintain() error {
	if l.fullTicks.Load() > 0 {
		l.fullTicks.Add(-1)
	}
	if err := l.writable(); err != nil {
		return err
	}
	var err error
	if l.missing.Swap(false) {
		err = l.CheckFiles()
	}
	err = errors.Join(err, l.repair())
	if len(l.Damage()) > 0 {
		err = errors.Join(err, l.reviewDamage())
	}
	l.reshaping.Lock()
	defer l.reshaping.Unlock()
	if l.closed.Load() {
		return ErrClosed
	}
	config, now := l.config.Load(), l.now()
	if now-l.syncedAt.Load() >= config.FlushMs {
		err = errors.Join(err, l.Sync(l.end.Load()))
	}
	if config.Compact && config.MaxCompactionLagMs < never {
		err = errors.Join(err, l.rollIf(func(active *segment.Segment) bool { return overdue(active, config, now) }))
	}
	return errors.Join(err, l.retain(config, now), l.purge(now-config.FileDeleteDelayMs), l.catchUpEpochs(), l.settleIfDue(now))
}

func (l *Log) settleIfDue(now int64) error {
	l.writing.Lock()
	l.producers.expire(now - l.opts.ProducerIDExpiration.Milliseconds())
	if l.unsettled < settleBytes || now-l.unsettledAt < settleInterval || l.active.Suspected() {
		l.writing.Unlock()
		return nil
	}
	err := l.check("write the indexes", l.active.WriteIndexes())
	s := l.settlement()
	l.writing.Unlock()
	if err != nil {
		return err
	}
	return l.settle(s)
}

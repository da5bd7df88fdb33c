package partlog

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
)

const (
	EpochsFile = "leader-epoch-checkpoint"
	noEpoch    = -1
)

// EpochEntry says where a leader epoch starts.
type EpochEntry struct {
	Epoch       int32
	StartOffset int64
}

// epochs rises in both fields.
type epochs []EpochEntry

// ParseEpochs reads a leader-epoch-checkpoint. An empty one has no entries.
func ParseEpochs(data []byte) ([]EpochEntry, error) {
	if len(data) == 0 {
		return nil, nil
	}
	lines := strings.Split(string(data), "\n")
	if len(lines) < 3 || strings.TrimSpace(lines[0]) != "0" {
		return nil, fmt.Errorf("line 1: want version 0 and then a count, found %.40q", lines[0])
	}
	body, rest := lines[2:len(lines)-1], lines[len(lines)-1]
	if count, err := strconv.Atoi(strings.TrimSpace(lines[1])); err != nil || count != len(body) || rest != "" {
		return nil, fmt.Errorf("line 2: the count is %.40q, but %d whole lines and %d more bytes follow", lines[1], len(body), len(rest))
	}
	entries, last := make([]EpochEntry, len(body)), EpochEntry{noEpoch, -1}
	for i, line := range body {
		epochText, startText, _ := strings.Cut(strings.TrimSpace(line), " ")
		epoch, epochErr := strconv.ParseInt(epochText, 10, 32)
		start, startErr := strconv.ParseInt(startText, 10, 64)
		if epochErr != nil || startErr != nil || int32(epoch) <= last.Epoch || start <= last.StartOffset {
			return nil, fmt.Errorf("line %d: want an epoch and an offset above those before, found %.40q", i+3, line)
		}
		last = EpochEntry{int32(epoch), start}
		entries[i] = last
	}
	return entries, nil
}

func (es epochs) encode() []byte {
	text := fmt.Appendf(nil, "0\n%d\n", len(es))
	for _, e := range es {
		text = fmt.Appendf(text, "%d %d\n", e.Epoch, e.StartOffset)
	}
	return text
}

// below returns the entries that start below offset.
func (es epochs) below(offset int64) epochs {
	n := len(es)
	for n > 0 && es[n-1].StartOffset >= offset {
		n--
	}
	return es[:n:n]
}

func (es epochs) latest() int32 {
	if len(es) == 0 {
		return noEpoch
	}
	return es[len(es)-1].Epoch
}

func (es epochs) at(offset int64) int32 { return es.below(offset + 1).latest() }

// with adds an entry in place of all that it contradicts.
func (es epochs) with(e EpochEntry) epochs {
	es = es.below(e.StartOffset)
	for es.latest() >= e.Epoch {
		es = es[:len(es)-1]
	}
	return append(slices.Clip(es), e)
}

// from returns the entries of a log that starts at offset.
func (es epochs) from(offset int64) epochs {
	n := len(es.below(offset + 1))
	if n == 0 || n == 1 && es[0].StartOffset == offset {
		return es
	}
	return append(epochs{{es[n-1].Epoch, offset}}, es[n:]...)
}

// setEpochs needs mu.
func (l *Log) setEpochs(es epochs) {
	l.epochs, l.epochsUnsaved = es, l.epochsUnsaved || !slices.Equal(es, l.epochs)
}

func (l *Log) noteEpoch(epoch int32, offset int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if epoch >= 0 && l.epochs.at(offset) != epoch {
		l.setEpochs(l.epochs.with(EpochEntry{epoch, offset}))
	}
}

func (l *Log) checkEpoch(epoch int32) error {
	if latest := l.LatestEpoch(); epoch < max(latest, 0) {
		return l.refuse(kerr.NotLeaderForPartition, "cannot lead in epoch %d, since the log has reached epoch %d", epoch, latest)
	}
	return nil
}

// AssignEpoch notes that an epoch starts at the end offset, unless it has begun. See SyncEpochs.
func (l *Log) AssignEpoch(epoch int32) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	if err := cmp.Or(l.writable(), l.checkEpoch(epoch)); err != nil {
		return err
	}
	l.noteEpoch(epoch, l.end.Load())
	return nil
}

// SyncEpochs makes the log durable, and with it an epoch that has no batch yet.
func (l *Log) SyncEpochs() error {
	l.syncing.enter()
	defer l.syncing.leave()
	if err := l.flush(); err != nil {
		return err
	}
	return l.check("save the leader epochs", l.saveEpochs())
}

// saveEpochs needs syncing.
func (l *Log) saveEpochs() error {
	l.mu.Lock()
	es, unsaved := l.epochs, l.epochsUnsaved
	l.epochsUnsaved = false
	l.mu.Unlock()
	if !unsaved {
		return nil
	}
	err := vfs.ReplaceFile(l.dir.FS, l.path(EpochsFile), es.encode())
	if err != nil {
		l.locked(func() { l.epochsUnsaved = true })
	}
	return err
}

// LatestEpoch returns the newest epoch, even if it has no batch, or -1.
func (l *Log) LatestEpoch() int32 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.epochs.latest()
}

// LastBatchEpoch returns the epoch of the last batch, or -1 if the log is empty.
func (l *Log) LastBatchEpoch() int32 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.epochs.below(l.end.Load()).latest()
}

// EpochAt returns the epoch in which an offset was written, or -1.
func (l *Log) EpochAt(offset int64) int32 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.epochs.at(offset)
}

// EpochEnd returns the greatest epoch that is not above the given one, and the offset where it ends.
// Both are -1 for an epoch above all that are known.
func (l *Log) EpochEnd(epoch int32) (found int32, end int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch i := slices.IndexFunc(l.epochs, func(e EpochEntry) bool { return e.Epoch > epoch }); {
	case epoch < 0 || epoch > l.epochs.latest():
		return noEpoch, -1
	case i < 0:
		return epoch, l.end.Load()
	case i == 0:
		return epoch, l.epochs[0].StartOffset
	default:
		return l.epochs[i-1].Epoch, l.epochs[i].StartOffset
	}
}

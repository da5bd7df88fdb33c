package inspect

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/cordwood-io/cordwood/storaged/internal/partlog"
	"github.com/cordwood-io/cordwood/storaged/internal/segment"
)

// verifyHead notices the loss of the oldest segments as a daemon would: the first epoch begins at the log's start.
func (v *verifier) verifyHead(t target, first int64) {
	content, err := os.ReadFile(filepath.Join(t.dir, partlog.EpochsFile))
	if err != nil {
		return // verifySmallFiles reports a file that is there and cannot be read or parsed.
	}
	if epochs, err := partlog.ParseEpochs(content); err == nil && len(epochs) > 0 {
		if start := max(epochs[0].StartOffset, t.logStart); start < first {
			v.problemf(filepath.Join(t.dir, segment.Name(first, segment.LogSuffix)), 0,
				"offsets %s are absent, and %s says that the log begins with them", span(start, first-1), partlog.EpochsFile)
		}
	}
}

// listedSegments gives the segments that a daemon last knew a partition to have.
func (v *verifier) listedSegments(dir string) []int64 {
	path := filepath.Join(dir, partlog.InventoryFile)
	content, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		v.problemf(path, 0, "%v", err)
	}
	return partlog.ListedSegments(content)
}

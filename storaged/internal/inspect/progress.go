package inspect

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"
)

// progress shows how much has been read: on one line that is redrawn on a terminal, and otherwise on
// a new line now and then.
type progress struct {
	out         io.Writer
	terminal    bool
	interval    time.Duration
	done, total int64
	last        time.Time
	drawn       bool
}

func newProgress(out io.Writer) *progress {
	p := &progress{out: out, interval: 2 * time.Second}
	if f, ok := out.(*os.File); ok {
		if info, err := f.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
			p.terminal, p.interval = true, 100*time.Millisecond
		}
	}
	return p
}

func (p *progress) advance(path string, bytes int64) {
	p.done += bytes
	if time.Since(p.last) < p.interval {
		return
	}
	p.last = time.Now()
	p.clear()
	fmt.Fprintf(p.out, "%3d%% of %s  %s", 100*p.done/max(p.total, p.done), formatBytes(p.total), printable(filepath.Base(filepath.Dir(path)), false))
	if p.drawn = p.terminal; !p.terminal {
		fmt.Fprintln(p.out)
	}
}

// clear makes way for other output.
func (p *progress) clear() {
	if p.drawn {
		fmt.Fprint(p.out, "\r\x1b[K")
		p.drawn = false
	}
}

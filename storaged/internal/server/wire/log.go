package wire

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync"
	"syscall"
	"time"
)

// throttledLog keeps clients from flooding the daemon's log.
type throttledLog struct {
	logger *slog.Logger

	mu      sync.Mutex
	window  time.Time
	written int
	dropped int
}

const (
	logWindow      = 10 * time.Second
	linesPerWindow = 10
)

func (l *throttledLog) warn(message string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now := time.Now(); now.Sub(l.window) > logWindow {
		l.window, l.written = now, 0
	}
	if l.written++; l.written > linesPerWindow {
		l.dropped++
		return
	}
	if l.dropped > 0 {
		args, l.dropped = append(args, "similarLinesOmitted", l.dropped), 0
	}
	l.logger.Warn(message, args...)
}

// errIdle ends a connection on which no request began in time.
var errIdle = errors.New("idle")

// isHangUp reports whether err is an ordinary end of a connection.
func isHangUp(err error) bool {
	for _, ordinary := range []error{io.EOF, errIdle, net.ErrClosed, context.Canceled, syscall.ECONNRESET, syscall.EPIPE} {
		if errors.Is(err, ordinary) {
			return true
		}
	}
	return false
}

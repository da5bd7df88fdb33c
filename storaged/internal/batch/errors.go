package batch

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
)

// What can be wrong with the bytes where a batch should start. Each wraps the
// error code that a client would get.
var (
	ErrShort     = failf(kerr.CorruptMessage, "the batch is cut short")
	ErrCorrupt   = failf(kerr.CorruptMessage, "the batch is corrupt")
	ErrOldFormat = failf(kerr.UnsupportedForMessageFormat, "the message format is older than v2")
)

// failure carries a cause for errors.Is and errors.As without repeating the
// cause's text, which for Kafka's codes lists every possible reason.
type failure struct {
	text  string
	cause error
}

func (f *failure) Error() string { return f.text }
func (f *failure) Unwrap() error { return f.cause }

func failf(cause error, format string, args ...any) error {
	return &failure{text: fmt.Sprintf(format, args...), cause: cause}
}

func invalidf(format string, args ...any) error { return failf(kerr.InvalidRecord, format, args...) }

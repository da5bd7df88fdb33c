package partlog

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cordwood-io/cordwood/storaged/internal/segment"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
)

// The reasons for which Open refuses a copy. None of them changes a record.
var (
	ErrTopicIDMismatch = errors.New("the copy belongs to another topic of the same name")
	ErrOldFormat       = segment.ErrOldFormat
	ErrOpenTransaction = errors.New("a transaction is still open")
)

// ErrClosed is returned by a log after Close.
var ErrClosed error = &codedError{errors.New("the log is closed"), kerr.KafkaStorageError}

// codedError gives an error one of Kafka's codes and leaves its text alone.
type codedError struct {
	error
	code *kerr.Error
}

func (e *codedError) Unwrap() []error { return []error{e.code, e.error} }

func (l *Log) refuse(code *kerr.Error, format string, args ...any) error {
	return &codedError{fmt.Errorf("partition %s: %w", l.opts.ID, fmt.Errorf(format, args...)), code}
}

// storageError makes an error of the disk retriable for clients.
func (l *Log) storageError(doing string, err error) error {
	if _, coded := errors.AsType[*codedError](err); coded || err == nil {
		return err
	}
	l.noteMissing(err)
	return l.refuse(kerr.KafkaStorageError, "%s: %w", doing, err)
}

// Err returns why the log takes no more writes until it is opened again, or nil.
func (l *Log) Err() error {
	if err := l.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// Full reports whether an append has found no room since the Maintain before last.
func (l *Log) Full() bool { return l.fullTicks.Load() > 0 }

func (l *Log) writable() error {
	if l.closed.Load() {
		return ErrClosed
	}
	return l.Err()
}

// fail stops all writes, because the files may no longer be what the log believes them to be.
func (l *Log) fail(cause error) error {
	if cause == nil {
		return nil
	}
	if vfs.IsPassing(cause) {
		cause = errors.New(cause.Error()) // Nobody may take this for an error that waiting cures.
	}
	err := l.refuse(kerr.KafkaStorageError, "writes have stopped; check the disk and restart the daemon: %w", cause)
	if l.failure.CompareAndSwap(nil, &err) {
		l.opts.Logger.Error("log failed", "partition", l.opts.ID, "error", cause)
		l.opts.OnChange()
	}
	return l.Err()
}

// check is fail for a step that can be repeated if it only lacked room or descriptors.
func (l *Log) check(doing string, err error) error {
	if err == nil || vfs.IsPassing(err) {
		return l.storageError(doing, err)
	}
	return l.fail(err)
}

func unlessFull(err error) error {
	if vfs.IsFull(err) {
		return nil
	}
	return err
}

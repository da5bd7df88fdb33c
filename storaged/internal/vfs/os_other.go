//go:build !linux

package vfs

import (
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// lockFile uses flock, which on macOS and the BSDs shares its lock table with fcntl.
func lockFile(f *os.File) error { return unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB) }

func widenReadAhead(*os.File) {}

func (osFile) StartWriteback(_, _ int64) error { return nil }

func (f osFile) SendTo(w io.Writer, offset, length int64) (int64, error) {
	return CopyRange(w, f, offset, length)
}

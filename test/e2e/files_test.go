//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/cordwood-io/cordwood/test/internal/await"
)

// diskSpace returns the size of the file system that holds dir, and how much of it is free.
func diskSpace(t *testing.T, dir string) (total, free int64) {
	t.Helper()
	var stat syscall.Statfs_t
	if err := syscall.Statfs(dir, &stat); err != nil {
		t.Fatal(err)
	}
	block := int64(stat.Bsize) //nolint:unconvert // its type differs between platforms
	return int64(stat.Blocks) * block, int64(stat.Bavail) * block
}

// namesIn returns the names in dir that match a pattern.
func namesIn(t *testing.T, dir, pattern string) []string {
	t.Helper()
	names, err := fs.Glob(os.DirFS(filepath.Clean(dir)), pattern)
	if err != nil {
		t.Fatal(err)
	}
	return names
}

func awaitRemoved(t *testing.T, paths ...string) {
	t.Helper()
	for _, path := range paths {
		await.Until(t, path+" to be removed", func() error {
			if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
				return errors.Join(fmt.Errorf("%s is still there", filepath.Base(path)), err)
			}
			return nil
		})
	}
}

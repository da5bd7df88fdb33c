package daemontest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	// With this import, go test does not reuse a result after the daemon has changed.
	_ "github.com/cordwood-io/cordwood/storaged"
)

// Binary returns the path of a storaged that is built from this checkout.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// Test packages run at once and share the program: the first links it, under a
// lock, and the others find it current.
var build = sync.OnceValues(func() (path string, err error) {
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("find the module: %w", err)
	}
	root := filepath.Dir(strings.TrimSpace(string(module)))
	path = filepath.Join(root, "bin", "test", "storaged")
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return "", err
	}
	lock, err := os.Create(path + ".lock")
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", fmt.Errorf("lock %s: %w", lock.Name(), err)
	}
	command := exec.Command("go", "build", "-C", root, "-o", path, "./cmd/storaged")
	if output, err := command.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build storaged: %w\n%s", err, output)
	}
	return path, nil
})

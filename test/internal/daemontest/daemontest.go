// Package daemontest runs `storaged serve` as a process on loopback, for tests
// that stop it, kill it or limit it as a machine would.
package daemontest

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cordwood-io/cordwood/test/internal/await"
)

// Options describe a daemon. The zero value serves an empty directory.
type Options struct {
	LogDirs []string
	// Args follow `storaged serve --log-dirs ... --listen ...`.
	Args []string
	// Env is added to the test's environment.
	Env []string
	// OpenFiles limits the process's file descriptors, unless it is 0.
	OpenFiles int
}

// Daemon is stopped when its test ends. Edits to Options apply from the next Restart.
type Daemon struct {
	Options
	// Addr is HOST:PORT, and stays the same across restarts.
	Addr string

	t       testing.TB
	logFile string
	// process is nil while the daemon is not running.
	process *os.Process
	exited  chan error
}

// Start returns once the daemon serves clients.
func Start(t testing.TB, options Options) *Daemon {
	t.Helper()
	scratch := t.TempDir()
	if len(options.LogDirs) == 0 {
		options.LogDirs = []string{filepath.Join(scratch, "data")}
	}
	d := &Daemon{Options: options, Addr: "127.0.0.1:0", t: t, logFile: filepath.Join(scratch, "storaged.log")}
	t.Cleanup(func() {
		d.Stop()
		if t.Failed() {
			const tail = 8 << 10
			log := d.Log()
			t.Logf("the end of the daemon's log:\n%s", log[max(len(log)-tail, 0):])
		}
	})
	d.Restart()
	return d
}

// Restart starts the daemon again, after a clean stop if it is running.
func (d *Daemon) Restart() {
	d.t.Helper()
	d.Stop()
	log, err := os.OpenFile(d.logFile, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	d.check(err)
	defer func() { d.check(log.Close()) }()

	args := slices.Concat([]string{Binary(d.t), "serve", "--log-dirs", strings.Join(d.LogDirs, ","), "--listen", d.Addr}, d.Args)
	if d.OpenFiles > 0 {
		args = append([]string{"sh", "-c", `ulimit -n "$0" && exec "$@"`, strconv.Itoa(d.OpenFiles)}, args...)
	}
	command := exec.Command(args[0], args[1:]...)
	command.Env, command.Stderr = append(os.Environ(), d.Env...), log
	stdout, err := command.StdoutPipe()
	d.check(err)
	d.check(command.Start())

	firstLine, exited := make(chan string, 1), make(chan error, 1)
	d.process, d.exited = command.Process, exited
	go func() {
		line, _ := bufio.NewReader(stdout).ReadString('\n') // a daemon that fails prints nothing
		firstLine <- line
		exited <- command.Wait()
	}()
	select {
	case line := <-firstLine:
		address, listening := strings.CutPrefix(strings.TrimSpace(line), "listening on ")
		if !listening {
			d.t.Fatalf("storaged did not start: %v", d.end(syscall.SIGKILL))
		}
		d.Addr = address
	case <-time.After(await.Timeout):
		d.t.Fatalf("storaged did not listen within %s", await.Timeout)
	}
}

// Stop ends the daemon with SIGTERM, and fails the test unless it exits cleanly.
func (d *Daemon) Stop() {
	d.t.Helper()
	if err := d.end(syscall.SIGTERM); err != nil {
		d.t.Errorf("storaged did not stop cleanly: %v", err)
	}
}

// Kill ends the daemon with SIGKILL.
func (d *Daemon) Kill() {
	_ = d.end(syscall.SIGKILL) // the error is the signal
}

// end returns how the process exited, or nil if none was running.
func (d *Daemon) end(signal syscall.Signal) error {
	process := d.process
	if process == nil {
		return nil
	}
	d.process = nil
	_ = process.Signal(signal) // it fails only if the process has exited, which exited reports
	overdue := time.AfterFunc(await.Timeout, func() { _ = process.Signal(syscall.SIGQUIT) })
	defer overdue.Stop()
	return <-d.exited
}

// PID is the running daemon's process id.
func (d *Daemon) PID() int { return d.process.Pid }

// Log returns what the daemon has logged, across restarts.
func (d *Daemon) Log() string {
	d.t.Helper()
	log, err := os.ReadFile(d.logFile)
	d.check(err)
	return string(log)
}

func (d *Daemon) check(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

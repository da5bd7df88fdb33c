//go:build interop

package interop

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cordwood-io/cordwood/test/internal/await"
	"github.com/cordwood-io/cordwood/test/internal/nodetest"
)

// outcome is how a program ended.
type outcome struct {
	Status         int
	Stdout, Stderr string
	took           time.Duration
}

func (o outcome) String() string { return fmt.Sprintf("status %d\n%s%s", o.Status, o.Stdout, o.Stderr) }

// jvm is the process of clients/Host.java, started on first use and again after a call hung.
var jvm struct {
	sync.Mutex
	process *exec.Cmd
	calls   *json.Encoder
	results *json.Decoder
}

func startJVM(t *testing.T) {
	t.Helper()
	jars := strings.TrimSpace(nodetest.Run(t, "", nodetest.RepoPath(t, "hack/kafka"), "classpath"))
	process := exec.Command("java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx512M",
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", jars+":"+installed(t, "java"), "Host")
	process.Stderr = os.Stderr
	stdin, inErr := process.StdinPipe()
	stdout, outErr := process.StdoutPipe()
	if err := errors.Join(inErr, outErr, process.Start()); err != nil {
		t.Fatal(err)
	}
	jvm.process, jvm.calls, jvm.results = process, json.NewEncoder(stdin), json.NewDecoder(stdout)
	stopAtExit(func() error {
		err := stdin.Close()
		if jvm.process == process {
			err = errors.Join(err, process.Wait())
		}
		return err
	})
}

// runJava runs a main class in the shared JVM, when its turn comes.
func runJava(t *testing.T, stdin, class string, args ...string) outcome {
	t.Helper()
	jvm.Lock()
	defer jvm.Unlock()
	if jvm.process == nil {
		startJVM(t)
	}
	process, began := jvm.process.Process, time.Now()
	defer time.AfterFunc(await.Timeout, func() { _ = process.Kill() }).Stop()
	var result outcome
	err := errors.Join(jvm.calls.Encode(map[string]any{"main": class, "args": args, "stdin": stdin}), jvm.results.Decode(&result))
	if result.took = time.Since(began); err != nil {
		jvm.process = nil
		t.Fatalf("%s %q: the JVM ended after %v: %v", class, args, result.took, err)
	}
	return result
}

// tryKafkaTool runs kafka-TOOL.sh.
func tryKafkaTool(t *testing.T, stdin, tool string, args ...string) outcome {
	t.Helper()
	class := nodetest.Run(t, "", nodetest.RepoPath(t, "hack/kafka"), "class", tool)
	return runJava(t, stdin, strings.TrimSpace(class), args...)
}

// kafkaTool returns the output of a tool that must succeed.
func kafkaTool(t *testing.T, stdin, tool string, args ...string) string {
	t.Helper()
	result := tryKafkaTool(t, stdin, tool, args...)
	if result.Status != 0 {
		t.Fatalf("kafka-%s %q: %v", tool, args, result)
	}
	return result.Stdout
}

// installed returns the path of something that hack/clients installs.
func installed(t *testing.T, name string) string {
	t.Helper()
	path := nodetest.RepoPath(t, "bin/tools/clients/"+name)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%v: run hack/clients", err)
	}
	return path
}

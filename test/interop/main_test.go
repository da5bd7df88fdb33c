//go:build interop

package interop

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cordwood-io/cordwood/test/internal/nodetest"
)

// A JVM is slow to start, so tests share theirs. These end them after the last test.
var (
	atExitMu sync.Mutex
	atExit   []func() error
)

func stopAtExit(stop func() error) {
	atExitMu.Lock()
	defer atExitMu.Unlock()
	atExit = append(atExit, stop)
}

func TestMain(m *testing.M) {
	status := m.Run()
	for _, stop := range slices.Backward(atExit) {
		if err := stop(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			status = 1
		}
	}
	os.Exit(status)
}

// kafkaPeer is a running Apache Kafka broker.
type kafkaPeer struct{ Addr, LogDir string }

var shared struct {
	sync.Once
	kafka *kafkaPeer
	err   error
}

// sharedKafka returns the package's broker, which creates no topic unasked. No test may stop it.
func sharedKafka(t *testing.T) *kafkaPeer {
	t.Helper()
	script := nodetest.RepoPath(t, "hack/kafka")
	shared.Do(func() { shared.kafka, shared.err = startSharedKafka(script) })
	if shared.err != nil {
		t.Fatalf("start Kafka: %v", shared.err)
	}
	return shared.kafka
}

func startSharedKafka(script string) (*kafkaPeer, error) {
	port, err := freeKafkaPort()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "cordwood-kafka-")
	if err != nil {
		return nil, err
	}
	run := func(args ...string) (string, error) {
		var stderr strings.Builder
		command := exec.Command(script, args...)
		command.Env = append(os.Environ(), "KAFKA_PORT="+strconv.Itoa(port), "KAFKA_HEAP_OPTS=-Xmx512M -XX:TieredStopAtLevel=1", "SIGNAL=KILL")
		command.Stderr = &stderr
		output, err := command.Output()
		if err != nil {
			return "", fmt.Errorf("%s: %w\n%s", command, err, &stderr)
		}
		return strings.TrimSpace(string(output)), nil
	}
	stopAtExit(func() error {
		if _, err := run("down", dir); err != nil {
			return err
		}
		return os.RemoveAll(dir)
	})
	addr, err := run("up", dir, "1", "auto.create.topics.enable=false", "offsets.topic.num.partitions=4")
	return &kafkaPeer{Addr: addr, LogDir: filepath.Join(dir, "1", "data")}, err
}

// portsTried keeps two brokers that start together from choosing the same ports.
var portsTried atomic.Int32

// freeKafkaPort returns a value for KAFKA_PORT whose two ports are free now. They lie below
// the range that the kernel hands out, so no connection takes one while Kafka starts.
func freeKafkaPort() (int, error) {
	free := func(port int) bool {
		listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
		return err == nil && listener.Close() == nil
	}
	const lowest, span = 20000, 10000
	for range span {
		if port := lowest + (os.Getpid()+int(portsTried.Add(1)))%span; free(port+1) && free(port+101) {
			return port, nil
		}
	}
	return 0, fmt.Errorf("no port from %d to %d is free", lowest, lowest+span)
}

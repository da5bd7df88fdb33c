package storaged

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func writeFile(t *testing.T, name, content string) string {
	path := filepath.Join(t.TempDir(), name)
	must(0, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// run runs a command line until it fails or prints a line, and then stops it.
func run(t *testing.T, args ...string) (line string, err error) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	stdout, writer := io.Pipe()
	command := newCommand()
	command.SetArgs(args)
	command.SetOut(writer)
	command.SetErr(io.Discard)
	done := make(chan error, 1)
	go func() {
		done <- command.ExecuteContext(ctx)
		_ = writer.Close()
	}()
	line, _ = bufio.NewReader(stdout).ReadString('\n')
	stop()
	return line, <-done
}

func TestBadCommandLinesSayWhatToDoAndWriteNothing(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data")
	taken := must(net.Listen("tcp", "127.0.0.1:0"))
	defer taken.Close() //nolint:errcheck // nothing was sent
	for want, args := range map[string][]string{
		"with --log-dirs":        {"--log-dirs="},
		"serve --help":           {"--log-dir", dir},
		"KEY=VALUE":              {"--config", "log.segment.bytes"},
		"docs/standalone.md":     {"--config", "log.segmnt.bytes=1"},
		"log.retention.ms":       {"--config", "log.retention.ms=soon"},
		"no such file":           {"-f", filepath.Join(dir, "absent.yaml")},
		"save it as UTF-8":       {"--properties", writeFile(t, "p", "a\x00=\x00")},
		"needs --metrics-listen": {"--pprof"},
		"is not HOST:PORT":       {"--advertise", "host"},
		"choose another address": {"--listen", taken.Addr().String()},
	} {
		if args[0] != "--log-dirs=" {
			args = append(args, "--log-dirs", dir)
		}
		if _, err := run(t, slices.Concat([]string{"serve", "--listen", "127.0.0.1:0"}, args)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: error %v, want one with %q", args, err, want)
		}
		if _, err := os.Stat(dir); err == nil {
			t.Fatalf("%q made the log directory", args)
		}
	}
}

func TestServeMakesTheTopicsOfAManifest(t *testing.T) {
	dir := t.TempDir()
	serve := func(partitions string) (string, error) {
		manifest := writeFile(t, "t.yaml", "{apiVersion: cordwood.io/v1alpha1, kind: Topic, metadata: {name: t}, spec: {partitions: "+partitions+"}}")
		return run(t, "serve", "--log-dirs", dir, "--listen", "127.0.0.1:0", "-f", manifest)
	}
	if line, err := serve("2"); err != nil || !strings.HasPrefix(line, "listening on 127.0.0.1:") {
		t.Fatalf("printed %q, error %v", line, err)
	}
	if _, err := serve("1"); err == nil || !strings.Contains(err.Error(), "partitions only grow") {
		t.Errorf("fewer partitions gave %v", err)
	}
	for _, name := range []string{"meta.properties", "t-1/00000000000000000000.log", "t-1/00000000000000000000.index", "t-1/00000000000000000000.timeindex"} {
		if _, err := os.Stat(filepath.Join(dir, name)); err != nil {
			t.Error(err)
		}
	}
}

func TestPropertiesAreReadAsKafkaReadsThem(t *testing.T) {
	flags := serveFlags{
		properties: writeFile(t, "server.properties",
			"\uFEFF# comment\r\nlog.dirs = /a, \\\r\n  /b\r\nnum.partitions: 3\r\nnode.id=1\r\nlisteners=PLAINTEXT://:9092\r\n"),
		configs: []string{"node.id=2"},
	}
	var log bytes.Buffer
	settings := must(flags.settings(slog.New(slog.NewTextHandler(&log, nil))))
	if !slices.Equal(settings.LogDirs, []string{"/a", "/b"}) || settings.DefaultPartitions != 3 || settings.NodeID != 2 {
		t.Errorf("got %+v", settings)
	}
	if !strings.Contains(log.String(), "keys=listeners") {
		t.Errorf("the ignored key is not named: %s", &log)
	}
}

func TestClientsAreToldAnAddressThatTheyCanUse(t *testing.T) {
	for _, c := range []struct {
		flag, listen, bound, host string
		port                      int32
	}{
		{"", "localhost:0", "127.0.0.1:4000", "localhost", 4000},
		{"", "[::1]:9092", "[::1]:9092", "::1", 9092},
		{"", ":9092", "[::]:9092", must(os.Hostname()), 9092},
		{"kafka.example:19092", ":9092", "[::]:9092", "kafka.example", 19092},
	} {
		host, port, err := advertised(c.flag, c.listen, must(net.ResolveTCPAddr("tcp", c.bound)))
		if err != nil || host != c.host || port != c.port {
			t.Errorf("%+v: got %s, %d, %v", c, host, port, err)
		}
	}
}

//go:build interop

package interop

import (
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cordwood-io/cordwood/test/internal/await"
	"github.com/cordwood-io/cordwood/test/internal/daemontest"
	"github.com/cordwood-io/cordwood/test/internal/kafkatest"
	"github.com/cordwood-io/cordwood/test/internal/nodetest"
)

// codecs are in the order of their numbers in a batch's attributes, from 1.
var codecs = []string{"gzip", "snappy", "lz4", "zstd"}

// A client is one Kafka client behind the arguments of clients/README.md.
type client struct {
	name   string
	run    func(t *testing.T, stdin string, args ...string) outcome
	codecs []string
	// refusals gives, for each feature that the client has and Cordwood lacks, what its user is told.
	refusals map[string]string
}

var clients = []client{
	{"java", javaDriver, codecs, map[string]string{
		"transact":          `does not support transactions`,
		"consumer-protocol": `does not support the new CONSUMER group protocol`,
		"share":             `does not support the share group protocol`,
	}},
	{"kcat", kcat, codecs, map[string]string{"transact": `Transactional Id authorization failed`}},
	// Under the newer group protocols librdkafka looks for another coordinator for ever, and never asks the daemon.
	{"confluent-kafka", pythonDriver("confluent-kafka"), codecs, map[string]string{"transact": `Transactional Id authorization failed`}},
	{"kafka-python", pythonDriver("kafka-python"), codecs, map[string]string{"transact": `UnsupportedVersionError`}},
	{"kafkajs", nodeDriver, []string{"gzip"}, map[string]string{"transact": `Failed to find group coordinator`}},
	{"franz-go", goDriver("franz-go"), codecs, map[string]string{"transact": `UNSUPPORTED_VERSION`, "share": `broker is too old`}},
	{"sarama", goDriver("sarama"), codecs, map[string]string{"transact": `version of API is not supported`}},
	{"kafka-go", goDriver("kafka-go"), codecs, nil},
}

func runProgram(t *testing.T, stdin string, env []string, program string, args ...string) outcome {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), await.Timeout)
	defer cancel()
	var stdout, stderr strings.Builder
	command := exec.CommandContext(ctx, program, args...)
	command.Env, command.Stdin, command.Stdout, command.Stderr = append(os.Environ(), env...), strings.NewReader(stdin), &stdout, &stderr
	began := time.Now()
	if err := command.Run(); command.ProcessState == nil || ctx.Err() != nil {
		t.Fatalf("%s: %v after %v\n%s", command, err, time.Since(began), &stderr)
	}
	return outcome{command.ProcessState.ExitCode(), stdout.String(), stderr.String(), time.Since(began)}
}

func javaDriver(t *testing.T, stdin string, args ...string) outcome {
	return runJava(t, stdin, "Driver", args...)
}

func nodeDriver(t *testing.T, stdin string, args ...string) outcome {
	script := nodetest.RepoPath(t, "test/interop/clients/driver.js")
	return runProgram(t, stdin, []string{"NODE_PATH=" + installed(t, "node/node_modules")}, "node", append([]string{script}, args...)...)
}

func pythonDriver(name string) func(*testing.T, string, ...string) outcome {
	return func(t *testing.T, stdin string, args ...string) outcome {
		script := nodetest.RepoPath(t, "test/interop/clients/driver.py")
		return runProgram(t, stdin, nil, installed(t, "python/bin/python"), append([]string{script, name}, args...)...)
	}
}

func goDriver(name string) func(*testing.T, string, ...string) outcome {
	return func(t *testing.T, stdin string, args ...string) outcome {
		return runProgram(t, stdin, nil, installed(t, "go"), append([]string{name}, args...)...)
	}
}

func kcat(t *testing.T, stdin string, args ...string) outcome {
	action, topic, last := args[0], args[2], args[len(args)-1]
	flags := []string{"-b", args[1]}
	switch {
	case action == "consume":
		flags = append(flags, "-G", topic, "-X", "auto.offset.reset=earliest", "-c", last, topic)
	case action == "transact":
		flags = append(flags, "-P", "-t", topic, "-X", "transactional.id="+topic)
	case last == "default":
		flags = append(flags, "-P", "-t", topic)
	default:
		flags = append(flags, "-P", "-t", topic, "-X", "compression.codec="+last)
	}
	return runProgram(t, stdin, nil, "kcat", flags...)
}

// eachClient runs a subtest for all clients at once, however few processors there are: they mostly wait.
func eachClient(t *testing.T, stage string, test func(*testing.T, client)) {
	var running sync.WaitGroup
	for _, c := range clients {
		running.Go(func() { t.Run(c.name+"/"+stage, func(t *testing.T) { test(t, c) }) })
	}
	running.Wait()
}

func createTopic(t *testing.T, bootstrap, name string, partitions int32) {
	t.Helper()
	if _, err := kadm.NewClient(kafkatest.Client(t, bootstrap)).CreateTopic(t.Context(), partitions, 1, nil, name); err != nil {
		t.Fatalf("create topic %s: %v", name, err)
	}
}

// produce writes values that compress well, since some clients send plainly what does not.
func (c client) produce(t *testing.T, bootstrap, codec string) []string {
	t.Helper()
	values := kafkatest.Values(strings.Repeat(codec, 100), 30)
	if result := c.run(t, strings.Join(values, "\n")+"\n", "produce", bootstrap, c.name, codec); result.Status != 0 {
		t.Fatalf("produce with %s: %v", codec, result)
	}
	return values
}

func (c client) expectConsumed(t *testing.T, bootstrap string, want []string) {
	t.Helper()
	result := c.run(t, "", "consume", bootstrap, c.name, strconv.Itoa(len(want)))
	if result.Status != 0 {
		t.Fatalf("consume: %v", result)
	}
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(strings.FieldsSeq(result.Stdout))); diff != "" {
		t.Fatalf("consumed other values than were new (-want +got):\n%s", diff)
	}
	for index := range int32(clientPartitions) {
		partition := kafkatest.Partition{Bootstrap: bootstrap, Topic: c.name, Index: index}
		if _, end := partition.Offsets(t); end > 0 && partition.Committed(t, c.name) != end {
			t.Errorf("%s ends at %d, and %d was committed", partition, end, partition.Committed(t, c.name))
		}
	}
}

// recordsByCodec counts the records in a topic's files, by the number of their batch's codec.
func recordsByCodec(t *testing.T, logDir, topic string) map[int]int {
	t.Helper()
	counts := map[int]int{}
	for index := range clientPartitions {
		path := filepath.Join(logDir, fmt.Sprintf("%s-%d", topic, index), "00000000000000000000.log")
		data, err := os.ReadFile(path)
		for err == nil && len(data) > 0 {
			var batch kmsg.RecordBatch
			if err = batch.ReadFrom(data); err == nil {
				counts[int(batch.Attributes&7)] += int(batch.NumRecords)
				data = data[12+binary.BigEndian.Uint32(data[8:]):]
			}
		}
		if err != nil {
			t.Fatalf("%s: %v", path, err)
		}
	}
	return counts
}

const clientPartitions = 3

// Each client produces, consumes in a group and commits. Then the daemon is killed, the client
// produces with each of its codecs, and its group resumes with exactly those records.
func TestClients(t *testing.T) {
	t.Parallel()
	daemon := daemontest.Start(t, daemontest.Options{})
	logDir := daemon.LogDirs[0]
	eachClient(t, "start", func(t *testing.T, c client) {
		createTopic(t, daemon.Addr, c.name, clientPartitions)
		c.expectConsumed(t, daemon.Addr, c.produce(t, daemon.Addr, "default"))
	})
	daemon.Kill()
	daemon.Restart()
	eachClient(t, "resume", func(t *testing.T, c client) {
		var fresh []string
		for _, codec := range c.codecs {
			want := recordsByCodec(t, logDir, c.name)
			values := c.produce(t, daemon.Addr, codec)
			want[slices.Index(codecs, codec)+1] += len(values)
			// A producer that asks for no acknowledgement, as kafka-go does, may be gone before its records are written.
			await.Until(t, "records stored with "+codec, func() error {
				if diff := cmp.Diff(want, recordsByCodec(t, logDir, c.name)); diff != "" {
					return fmt.Errorf("records by codec (-want +got):\n%s", diff)
				}
				return nil
			})
			fresh = append(fresh, values...)
		}
		c.expectConsumed(t, daemon.Addr, fresh)
	})
}

// A client that retries until its own timeout takes a minute, or for ever, and then blames the timeout.
func TestClientsAreToldWhatIsNotSupported(t *testing.T) {
	t.Parallel()
	daemon := daemontest.Start(t, daemontest.Options{})
	eachClient(t, "refused", func(t *testing.T, c client) {
		createTopic(t, daemon.Addr, c.name, 1)
		for action, want := range c.refusals {
			result := c.run(t, "value\n", action, daemon.Addr, c.name)
			t.Logf("%s failed in %v", action, result.took.Round(time.Millisecond))
			if result.Status == 0 || !regexp.MustCompile(want).MatchString(result.Stderr) || result.took > 45*time.Second {
				t.Errorf("%s should fail at once with %q, but after %v: %v", action, want, result.took, result)
			}
		}
	})
}

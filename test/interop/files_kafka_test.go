//go:build interop

package interop

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cordwood-io/cordwood/test/internal/await"
	"github.com/cordwood-io/cordwood/test/internal/daemontest"
	"github.com/cordwood-io/cordwood/test/internal/interchange"
	"github.com/cordwood-io/cordwood/test/internal/kafkatest"
	"github.com/cordwood-io/cordwood/test/internal/nodetest"
)

// filesKafka is a broker of these tests' own, since they stop it and change its files.
type filesKafka struct {
	t                   *testing.T
	state, logDir, addr string
	port                int
}

func newFilesKafka(t *testing.T) *filesKafka {
	port, err := freeKafkaPort()
	if err != nil {
		t.Fatal(err)
	}
	k := &filesKafka{t: t, state: t.TempDir(), port: port}
	k.logDir = filepath.Join(k.state, "1", "data")
	t.Cleanup(func() { k.script("KILL", "down", k.state) })
	return k
}

func (k *filesKafka) script(signal string, args ...string) string {
	k.t.Helper()
	var stderr strings.Builder
	command := exec.Command(nodetest.RepoPath(k.t, "hack/kafka"), args...)
	command.Env = append(os.Environ(), "KAFKA_PORT="+strconv.Itoa(k.port), "KAFKA_HEAP_OPTS=-Xmx512M -XX:TieredStopAtLevel=1", "SIGNAL="+signal)
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		k.t.Fatalf("%s: %v\n%s", command, err, &stderr)
	}
	return strings.TrimSpace(string(output))
}

func (k *filesKafka) start() interchange.Broker {
	k.addr = k.script("", "up", k.state, "1", "auto.create.topics.enable=false", "offsets.topic.num.partitions=1",
		"transaction.state.log.num.partitions=1", "log.cleaner.backoff.ms=200", "log.cleaner.dedupe.buffer.size=4194304")
	return interchange.Dial(k.t, k.addr, true)
}

func (k *filesKafka) stop() { k.script("TERM", "down", k.state) }

// writeRecompressed fills one topic for each codec with batches that the broker has to compress.
func writeRecompressed(t *testing.T, b interchange.Broker) (topics []string) {
	for _, codec := range []string{"gzip", "snappy", "lz4", "zstd"} {
		topics = append(topics, "to-"+codec)
		b.Create("to-"+codec, "compression.type="+codec)
		b.Send("to-"+codec, interchange.Batches(t, 2, 5, kgo.NoCompression()))
	}
	return topics
}

// writeCompacted turns compaction on after the last write, so that one pass does it all.
func writeCompacted(t *testing.T, b interchange.Broker, logDir string) {
	b.Create("compacted", "segment.bytes=3000")
	b.Send("compacted", interchange.Batches(t, 40, 6, interchange.AllCodecs...))
	b.Alter("compacted", "cleanup.policy", "compact")
	await.Until(t, "compaction", func() error {
		checkpoint, err := os.ReadFile(filepath.Join(logDir, "cleaner-offset-checkpoint"))
		if err == nil && !strings.Contains(string(checkpoint), "compacted 0 ") {
			err = fmt.Errorf("the cleaner's checkpoint is %q", checkpoint)
		}
		return err
	})
}

// writeOrders leaves a topic whose log starts inside a segment, and a group partway through it.
func writeOrders(t *testing.T, b interchange.Broker) {
	b.Create("orders", "segment.bytes=3000", "index.interval.bytes=400")
	b.Send("orders", interchange.Batches(t, 30, 6, interchange.AllCodecs...))
	var before kadm.Offsets
	before.AddOffset("orders", 0, 5, -1)
	deleted, err := kadm.NewClient(b.Client).DeleteRecords(t.Context(), before)
	succeed(t, err, deleted.Error())
	b.Partition("orders").Commit(t, interchange.Group, interchange.GroupOffset)
}

// writeTransactions interleaves transactions that commit and abort, and leaves one open in a topic of
// its own. It returns that one's producer id.
func (k *filesKafka) writeTransactions(b interchange.Broker) int64 {
	t := k.t
	b.Create("transactions", "segment.bytes=500")
	b.Create("unfinished")
	producer := func(id string) *kgo.Client {
		return kafkatest.Client(t, k.addr, kgo.TransactionalID(id), kgo.TransactionTimeout(15*time.Minute))
	}
	begin := func(client *kgo.Client, topic, value string) {
		succeed(t, client.BeginTransaction(), client.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Value: []byte(value)}).FirstErr())
	}
	committing, aborting := producer("committing"), producer("aborting")
	for i := range 4 {
		begin(aborting, "transactions", fmt.Sprint("aborted ", i))
		begin(committing, "transactions", fmt.Sprint("committed ", i))
		succeed(t, aborting.EndTransaction(t.Context(), kgo.TryAbort), committing.EndTransaction(t.Context(), kgo.TryCommit))
	}
	await.Until(t, "the last markers", func() error {
		if _, end := b.Partition("transactions").Offsets(t); end != 16 {
			return fmt.Errorf("the log ends at %d", end)
		}
		return nil
	})
	begin(committing, "unfinished", "neither")
	id, _, err := committing.ProducerID(t.Context())
	succeed(t, err)
	return id
}

// saveTestdata copies the small topics of the stopped broker into the repository.
func (k *filesKafka) saveTestdata(answers interchange.Answers) {
	target := nodetest.RepoPath(k.t, "test/testdata/kafka")
	succeed(k.t, os.RemoveAll(target))
	for _, topic := range []string{"by-size", "by-age", "by-index", "compacted", "orders", "transactions", "unfinished", "__consumer_offsets"} {
		succeed(k.t, os.CopyFS(filepath.Join(target, topic+"-0"), os.DirFS(filepath.Join(k.logDir, topic+"-0"))))
	}
	for _, name := range []string{"meta.properties", ".kafka_cleanshutdown", "log-start-offset-checkpoint", "recovery-point-offset-checkpoint", "cleaner-offset-checkpoint"} {
		content, err := os.ReadFile(filepath.Join(k.logDir, name))
		succeed(k.t, err, os.WriteFile(filepath.Join(target, name), content, 0o644))
	}
	encoded, err := json.MarshalIndent(answers, "", " ")
	succeed(k.t, err, os.WriteFile(target+"-answers.json", append(encoded, '\n'), 0o644))
}

func succeed(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// withKafkaTools returns a PATH setting under which the manual's kafka-*.sh and storaged commands run.
func withKafkaTools(t *testing.T) string {
	dir := t.TempDir()
	for _, tool := range []string{"topics", "consumer-groups"} {
		script := fmt.Sprintf("#!/bin/sh\nexec %q %s \"$@\"\n", nodetest.RepoPath(t, "hack/kafka"), tool)
		succeed(t, os.WriteFile(filepath.Join(dir, "kafka-"+tool+".sh"), []byte(script), 0o755))
	}
	succeed(t, os.Symlink(daemontest.Binary(t), filepath.Join(dir, "storaged")))
	return "PATH=" + dir + string(os.PathListSeparator) + os.Getenv("PATH")
}

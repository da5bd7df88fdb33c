//go:build interop

package interop

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cordwood-io/cordwood/test/internal/await"
	"github.com/cordwood-io/cordwood/test/internal/daemontest"
	"github.com/cordwood-io/cordwood/test/internal/interchange"
	"github.com/cordwood-io/cordwood/test/internal/manual"
)

// TestFilesAreInterchangeable is one story, because each start of Kafka takes seconds: both brokers get
// the same batches, the daemon takes over Kafka's directory, and Kafka gets it back.
func TestFilesAreInterchangeable(t *testing.T) {
	t.Parallel()
	k, ourDir := newFilesKafka(t), t.TempDir()
	daemon := daemontest.Start(t, daemontest.Options{LogDirs: []string{ourDir}})
	kafka, ours := k.start(), interchange.Dial(t, daemon.Addr, false)

	// Go's codecs cannot repeat the bytes of Java's, so what a broker compresses is compared by its records.
	recompressed := writeRecompressed(t, kafka)
	writeRecompressed(t, ours)
	small := interchange.Batches(t, 30, 6, interchange.AllCodecs...)
	for _, topic := range recompressed {
		// The second batch has no producer id, so it can be sent again. It brings in Java's framing.
		small = append(small, interchange.Stored(t, filepath.Join(k.logDir, topic+"-0"))[1])
	}
	large := interchange.Batches(t, 400, 1000, interchange.AllCodecs...)
	for logDir, b := range map[string]interchange.Broker{k.logDir: kafka, ourDir: ours} {
		for topic, configs := range interchange.Rolling {
			b.Create(topic, configs...)
			b.Send(topic, small)
		}
		b.Create("large", "segment.bytes=1048576")
		b.Send("large", large)
		writeCompacted(t, b, logDir)
		b.Create("retried")
	}
	ours.Send("retried", interchange.Sequenced(t, 0, 1, 2))
	kafka.Partition("retried").Offsets(t)
	writeOrders(t, kafka)
	answers := interchange.Answers{OpenProducer: k.writeTransactions(kafka), Served: kafka.Serves("compacted", "orders", "transactions")}
	if aborted := answers.Served["transactions"].Aborted; len(aborted) != 4 {
		t.Fatalf("Kafka hides %q", aborted)
	}
	ours.ExpectServed(kafka.Serves(append(recompressed, "compacted", "by-size")...))
	daemon.Stop()
	k.stop()
	if os.Getenv("UPDATE_KAFKA_FILES") != "" {
		k.saveTestdata(answers)
	}

	for topic := range interchange.Rolling {
		interchange.ExpectIdentical(t, k.logDir, ourDir, topic)
	}
	interchange.ExpectIdentical(t, k.logDir, ourDir, "large")

	verify := func() {
		manual.Follow(t, "migration.md", []string{withKafkaTools(t), "KAFKA_DIR=" + k.logDir}, "verify")
	}
	verify()
	served := interchange.Adopt(t, k.logDir, answers)
	verify()
	// Kafka must also read what the daemon compressed, and its producer snapshots.
	for _, topic := range append(recompressed, "retried") {
		for name, content := range interchange.Files(t, filepath.Join(ourDir, topic+"-0"), "[0-9]*") {
			succeed(t, os.WriteFile(filepath.Join(k.logDir, topic+"-0", name), content, 0o644))
		}
	}
	kafka = k.start()
	kafka.ExpectServed(served)
	daemon.Restart()
	kafka.ExpectServed(interchange.Dial(t, daemon.Addr, false).Serves(recompressed...))
	kafka.Send("retried", interchange.Sequenced(t, 2, 3))
	if _, end := kafka.Partition("retried").Offsets(t); end != 4 {
		t.Errorf("Kafka did not recognise the retry of a batch that the daemon stored: the log ends at %d", end)
	}
	for topic := range served {
		succeed(t, kafka.Client.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Key: []byte("back")}).FirstErr())
	}

	ctx, cancel := context.WithTimeout(t.Context(), await.Timeout)
	defer cancel()
	output, err := exec.CommandContext(ctx, daemontest.Binary(t), "serve", "--listen=127.0.0.1:0", "--log-dirs", k.logDir).CombinedOutput()
	if err == nil || !strings.Contains(string(output), "in use") {
		t.Errorf("the daemon on a running Kafka's directory: %v\n%s", err, output)
	}
}

func TestKafkasFirstSteps(t *testing.T) {
	t.Parallel()
	const line = "This is a message"
	logDir := t.TempDir()
	daemon := daemontest.Start(t, daemontest.Options{LogDirs: []string{logDir}})
	on := []string{"--bootstrap-server", daemon.Addr, "--topic", "test"}
	expect := func(output string, parts ...string) {
		t.Helper()
		for _, part := range parts {
			if !strings.Contains(output, part) {
				t.Errorf("%q is not in:\n%s", part, output)
			}
		}
	}
	expect(kafkaTool(t, "", "topics", append(on, "--create", "--partitions", "1", "--replication-factor", "1")...), "Created topic test.")
	kafkaTool(t, line+"\n", "console-producer", on...)
	expect(kafkaTool(t, "", "console-consumer", append(on, "--from-beginning", "--max-messages", "1")...), line)

	segment := filepath.Join(logDir, "test-0", "00000000000000000000")
	log, err := os.ReadFile(segment + ".log")
	succeed(t, err)
	expect(string(log), line)
	dump := func(suffix string, parts ...string) {
		t.Helper()
		result := tryKafkaTool(t, "", "dump-log", "--print-data-log", "--files", segment+suffix)
		if result.Status != 0 || result.Stderr != "" {
			t.Errorf("DumpLogSegments on %s: %v", suffix, result)
		}
		expect(result.Stdout, append(parts, "Dumping "+segment+suffix)...)
	}
	dump(".log", "isvalid: true", "payload: "+line)
	dump(".index")
	dump(".timeindex")

	// The indexes have entries only once there are a few KiB of batches.
	b := interchange.Dial(t, daemon.Addr, false)
	b.Alter("test", "retention.ms", "-1")
	b.Send("test", interchange.Batches(t, 40, 20, interchange.AllCodecs...))
	daemon.Stop()
	dump(".log", "compresscodec: zstd")
	dump(".index", "position: ")
	dump(".timeindex", "timestamp: ")
}

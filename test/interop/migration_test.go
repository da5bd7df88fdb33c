//go:build interop

package interop

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/cordwood-io/cordwood/test/internal/interchange"
	"github.com/cordwood-io/cordwood/test/internal/kafkatest"
	"github.com/cordwood-io/cordwood/test/internal/manual"
	"github.com/cordwood-io/cordwood/test/internal/nodetest"
)

// TestMigration follows docs/migration.md from Kafka's disk onto a Topic, and from there to another Kafka.
func TestMigration(t *testing.T) {
	t.Parallel()
	ns, tools, offsetsFile := nodetest.New(t), withKafkaTools(t), filepath.Join(t.TempDir(), "offsets.csv")
	follow := func(env []string, steps ...string) {
		t.Helper()
		manual.Follow(t, "migration.md", append(env, tools, "NS="+ns.Name, "IMAGE="+nodetest.ShellImage, "TOPIC=orders", "PARTITIONS=2",
			"GROUP="+interchange.Group, "OFFSETS_FILE="+offsetsFile), steps...)
	}
	ns.ApplyTopic("orders", "{partitions: 2, config: {retention.ms: -1}, storage: {size: 300Mi}}")

	// A second partition, which has transactions in it.
	oldDir, answers := interchange.Saved(t, nodetest.RepoPath(t, "test/testdata"))
	succeed(t, os.Rename(filepath.Join(oldDir, "transactions-0"), filepath.Join(oldDir, "orders-1")))
	ns.AwaitReady("orders")
	follow([]string{"KAFKA_DIR=" + oldDir}, "verify", "open", "copy-in", "close")
	bootstrap := ns.AwaitReady("orders")
	ours := interchange.Dial(t, bootstrap, false)
	ours.ExpectServed(map[string]interchange.Served{"orders": answers.Served["orders"]})
	second := kafkatest.Partition{Bootstrap: bootstrap, Topic: "orders", Index: 1}
	if _, end := second.Offsets(t); end != answers.Served["transactions"].End {
		t.Errorf("%s ends at %d", second, end)
	}

	ours.Partition("orders").Produce(t, kafkatest.Values("new", 20))
	second.Produce(t, kafkatest.Values("second", 20))
	ours.Partition("orders").Commit(t, interchange.Group, 120)
	served, secondValues := ours.Serves("orders"), second.Read(t)
	k := newFilesKafka(t)
	k.start()
	env := []string{"CORDWOOD_DIR=" + t.TempDir(), "KAFKA_DIR=" + k.logDir, "KAFKA=" + k.addr, "FROM=" + bootstrap, "TO=" + k.addr}
	follow(env, "export-group", "open", "copy-out", "close", "create")
	for second.Index = range int32(2) {
		second.Bootstrap = k.addr
		second.Offsets(t) // Kafka makes the directories a moment after it answers.
	}
	k.stop()
	follow(env, "copy-back")
	kafka := k.start()
	follow(env, "import-group")

	kafka.ExpectServed(served)
	second.Produce(t, []string{"back"})
	second.Expect(t, append(secondValues, "back"))
	if offset := kafka.Partition("orders").Committed(t, interchange.Group); offset != 120 {
		t.Errorf("the group resumes at %d", offset)
	}
}

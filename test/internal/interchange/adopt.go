package interchange

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cordwood-io/cordwood/test/internal/await"
	"github.com/cordwood-io/cordwood/test/internal/daemontest"
)

// Adopt runs the daemon on a stopped Kafka's log directory, and checks that it gives Kafka's answers.
// It then appends to each topic, stops the daemon, and returns what should be served from now on.
func Adopt(t *testing.T, logDir string, kafka Answers) map[string]Served {
	t.Helper()
	leftAlone := []string{"unfinished-0/*", "__cluster_metadata-0/*", "bootstrap.checkpoint", "meta.properties"}
	before := Files(t, logDir, leftAlone...)
	daemon := daemontest.Start(t, daemontest.Options{LogDirs: []string{logDir}})
	b := Dial(t, daemon.Addr, false)
	b.awaitRetention()
	b.ExpectServed(kafka.Served)
	if offset := b.Partition("orders").Committed(t, Group); offset != GroupOffset {
		t.Errorf("group %s resumes at %d", Group, offset)
	}
	ExpectRefused(t, daemon, "unfinished", fmt.Sprint("producer ", kafka.OpenProducer))

	topics := slices.Sorted(maps.Keys(kafka.Served))
	for _, topic := range topics {
		// A key, because Kafka may get the topic back and compact it.
		must(t, b.Client.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Key: []byte("new"), Value: []byte("appended")}).FirstErr())
	}
	after := b.Serves(topics...)
	for topic, was := range kafka.Served {
		now := after[topic]
		if n := len(was.Records); now.End != was.End+1 || !slices.Equal(now.Records[:n], was.Records) || !strings.Contains(now.Records[n], "appended") {
			t.Errorf("%s ended at %d; after one append it serves %+v", topic, was.End, now)
		}
	}
	daemon.Kill()
	daemon.Restart()
	b = Dial(t, daemon.Addr, false)
	b.awaitRetention()
	b.ExpectServed(after)
	daemon.Stop()
	expectSameFiles(t, "what the daemon must leave alone", before, Files(t, logDir, leftAlone...))
	if len(Files(t, filepath.Join(logDir, "unfinished-0"), "*.log")) == 0 {
		t.Error("the partition with the open transaction has no segment")
	}
	return after
}

// awaitRetention returns once default retention has emptied a topic that is as old as the adopted ones.
func (b Broker) awaitRetention() {
	b.t.Helper()
	admin := kadm.NewClient(b.Client)
	_, err := admin.CreateTopic(b.t.Context(), 1, 1, nil, "expiring")
	must(b.t, err)
	b.Send("expiring", Batches(b.t, 1, 1, kgo.NoCompression()))
	await.Until(b.t, "default retention", func() error {
		if start, end := b.Partition("expiring").Offsets(b.t); start != end {
			return fmt.Errorf("offsets %d to %d are left", start, end)
		}
		return nil
	})
	_, err = admin.DeleteTopic(b.t.Context(), "expiring")
	must(b.t, err)
}

// ExpectRefused checks that a topic has no leader, and that a line of the daemon's log gives the reason.
func ExpectRefused(t *testing.T, daemon *daemontest.Daemon, topic, reason string) {
	t.Helper()
	topics, err := kadm.NewClient(Dial(t, daemon.Addr, false).Client).ListTopics(t.Context(), topic)
	must(t, err)
	if p, listed := topics[topic].Partitions[0]; !listed || p.Leader != -1 {
		t.Errorf("%s is not shown as offline: %+v", topic, topics[topic])
	}
	for line := range strings.Lines(daemon.Log()) {
		if strings.Contains(line, topic+"-0") && strings.Contains(line, reason) {
			return
		}
	}
	t.Errorf("no line of the log names %s-0 and %q:\n%s", topic, reason, daemon.Log())
}

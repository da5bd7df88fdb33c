//go:build interop

package interop

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cordwood-io/cordwood/test/internal/daemontest"
	"github.com/cordwood-io/cordwood/test/internal/kafkatest"
)

// A console runs Kafka's tools against one address. A command is the tool and its arguments, split at spaces.
type console struct {
	t         *testing.T
	bootstrap string
}

func (c console) run(stdin, command string) outcome {
	c.t.Helper()
	words := strings.Fields(command)
	return tryKafkaTool(c.t, stdin, words[0], append(words[1:], "--bootstrap-server", c.bootstrap)...)
}

var blanks = regexp.MustCompile(`[ \t]+`)

// check looks for each pattern in what the tool printed, with runs of blanks as one space.
func (c console) check(command string, result outcome, patterns []string) {
	c.t.Helper()
	output := blanks.ReplaceAllString(result.Stdout+result.Stderr, " ")
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(output) {
			c.t.Errorf("kafka-%s did not print %q: %v", command, pattern, result)
		}
	}
}

func (c console) expect(command string, patterns ...string) {
	c.t.Helper()
	result := c.run("", command)
	if result.Status != 0 {
		c.t.Fatalf("kafka-%s: %v", command, result)
	}
	c.check(command, result, patterns)
}

func (c console) expectFailure(command string, patterns ...string) {
	c.t.Helper()
	result := c.run("", command)
	if result.Status == 0 {
		c.t.Errorf("kafka-%s should fail: %v", command, result)
	}
	c.check(command, result, patterns)
}

func TestKafkaTools(t *testing.T) {
	t.Parallel()
	daemon := daemontest.Start(t, daemontest.Options{Args: []string{"--config", "node.id=1", "--config", "group.initial.rebalance.delay.ms=0"}})
	c := console{t, daemon.Addr}

	c.expect("topics --create --topic orders --partitions 1 --replication-factor 1 --config retention.ms=86400000", `^Created topic orders\.`)
	c.expectFailure("topics --create --topic orders", `Topic 'orders' already exists`)
	c.expect("topics --create --topic orders --if-not-exists")
	c.expect("topics --alter --topic orders --partitions 2")
	c.expect("topics --list", `^orders$`)
	c.expect("topics --describe --topic orders",
		`PartitionCount: 2 ReplicationFactor: 1 Configs: .*retention.ms=86400000`, `Partition: 1 Leader: 1 Replicas: 1 Isr: 1`)

	c.expect("configs --alter --topic orders --add-config retention.bytes=5000000000 --delete-config retention.ms", `Completed updating config`)
	c.expect("configs --describe --topic orders", `retention.bytes=5000000000 sensitive=false`)
	c.expect("configs --describe --entity-type topics", `retention.bytes=5000000000 sensitive=false`)
	c.expect("configs --describe --all --topic orders", ` retention.ms=604800000 `)
	c.expectFailure("configs --alter --topic orders --add-config retention.sm=1", `InvalidConfigurationException.*retention.sm`)
	c.expect("configs --describe --all --broker 1", ` log.segment.bytes=1073741824 `, ` log.dirs=`+regexp.QuoteMeta(daemon.LogDirs[0]))
	c.expect("configs --describe --entity-type brokers", `Dynamic configs for broker 1 are`)

	c.expect("cluster cluster-id", `^Cluster ID: [\w-]{22}$`)
	c.expect("cluster list-endpoints", `^1 127.0.0.1 `+daemon.Addr[strings.LastIndex(daemon.Addr, ":")+1:])
	c.expect("broker-api-versions", `Produce\(0\): 0 to \d+ \[usable`)

	kafkatest.Partition{Bootstrap: daemon.Addr, Topic: "orders"}.Produce(t, kafkatest.Values("order", 10))
	c.expect("get-offsets --topic orders", `^orders:0:10\norders:1:0$`)
	c.expect("get-offsets --topic orders --partitions 0 --time max-timestamp", `^orders:0:\d$`)
	c.expect("get-offsets --topic orders --partitions 0 --time 1000", `^orders:0:0$`)
	c.expect("log-dirs --describe --topic-list orders", `"partition":"orders-0","size":[1-9]\d+,`, `"partition":"orders-1","size":0,`)

	c.consumerGroups()

	file := filepath.Join(t.TempDir(), "offsets.json")
	if err := os.WriteFile(file, []byte(`{"version": 1, "partitions": [{"topic": "orders", "partition": 0, "offset": 7}]}`), 0o600); err != nil {
		t.Fatal(err)
	}
	c.expect("delete-records --offset-json-file "+file, `partition: orders-0 low_watermark: 7`)
	c.expect("get-offsets --topic orders --partitions 0 --time earliest", `^orders:0:7$`)

	c.expect("topics --delete --topic orders")
	c.expectFailure("topics --describe --topic orders", `Topic 'orders' does not exist`)
}

// consumerGroups needs ten records in partition 0 of orders.
func (c console) consumerGroups() {
	c.expect("console-consumer --topic orders --group billing --from-beginning --max-messages 4", `\Aorder-000000\n(.*\n){2}order-000003\n[^o]`)
	c.expect("consumer-groups --list", `^billing$`)
	c.expect("consumer-groups --list --state empty --type", `^billing Classic Empty`)
	c.expect("consumer-groups --describe --group billing", `^billing orders 0 4 10 6 `)
	c.expect("consumer-groups --reset-offsets --group billing --topic orders:0 --shift-by 2 --execute", `^billing orders 0 6`)
	c.expect("console-consumer --topic orders --group billing --max-messages 1", `\Aorder-000006\n[^o]`)

	member := kafkatest.Client(c.t, c.bootstrap, kgo.ClientID("till"), kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("orders"), kgo.DisableAutoCommit())
	poll(c.t, member)
	c.expect("consumer-groups --describe --group billing --members --verbose", `^billing till-\S+ /127.0.0.1 till 2 .*orders:0,1`)
	c.expect("consumer-groups --describe --group billing --state", `cooperative-sticky Stable 1`)
	c.check("consumer-groups --delete", c.run("", "consumer-groups --delete --group billing"), []string{`GroupNotEmptyException`})
	member.Close()

	c.expect("consumer-groups --delete-offsets --group billing --topic orders:0", `^orders 0 Successful`)
	c.expect("consumer-groups --delete --group billing", `Deletion of requested consumer groups \('billing'\) was successful`)
	c.check("consumer-groups --describe", c.run("", "consumer-groups --describe --group billing"), []string{`Group billing not found`})
}

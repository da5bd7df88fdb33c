package plugin

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/cordwood-io/cordwood/internal/plugin/groups"
	"github.com/cordwood-io/cordwood/internal/plugin/plugintest"
	"github.com/cordwood-io/cordwood/test/internal/daemontest"
	"github.com/cordwood-io/cordwood/test/internal/kafkatest"
)

// withDaemon serves Topic orders, whose Kafka name is Orders.v1, with two partitions.
func withDaemon(t *testing.T) (*apiServer, *kadm.Client) {
	t.Helper()
	t.Parallel()
	daemon := daemontest.Start(t, daemontest.Options{Args: []string{"--config=group.initial.rebalance.delay.ms=0"}})
	admin := kadm.NewClient(kafkatest.Client(t, daemon.Addr))
	_, err := admin.CreateTopic(t.Context(), 2, 1, nil, "Orders.v1")
	host, _, splitErr := net.SplitHostPort(daemon.Addr)
	if err = errors.Join(err, splitErr); err != nil {
		t.Fatal(err)
	}
	world := plugintest.Healthy("orders", 2, 1)
	world.Topic.Spec.TopicName, world.Daemons[0].Spec.Host = "Orders.v1", host
	return newAPIServer(t, world, daemon.Addr), admin
}

func TestProduceAndConsume(t *testing.T) {
	s, _ := withDaemon(t)
	s.expect("consume orders -e", "")
	s.run("a:1\n\nno key\r\nb:\nc:\x00\xff", "produce orders -p 1 -K : -Z -H from=test -z zstd")
	s.run("x;y;", "produce Orders.v1 -p 0 -D ; -k fixed")
	for args, want := range map[string]string{
		"-p 1 -e":                          "1\nno key\r\n\n\x00\xff\n",
		"-p 1 -e -f %o:%k:%S:%h,":          "0:a:1:from=test,1::7:from=test,2:b:-1:from=test,3:c:2:from=test,",
		`-p 0 -e -K \t`:                    "fixed\tx\nfixed\ty\n",
		"-p 1 -c 1":                        "1\n",
		"-p 0 -e --offset -1":              "y\n",
		"-p 0 -e --offset -100":            "x\ny\n",
		"-p 0 -e --offset 1":               "y\n",
		"-p 0 -e --offset 1h":              "x\ny\n",
		"-e --offset end":                  "",
		"-e --offset 100":                  "",
		"-e -f . --offset earliest":        "......",
		"-e --offset 2999-01-01T00:00:00Z": "",
	} {
		s.expect("consume orders "+args, want)
	}
	if record := report[map[string]any](s, "consume orders -p 1 --offset 3 -e"); record["value"] != "AP8=" || record["key"] != "c" {
		t.Errorf("the last record is %v", record)
	}
	s.expectFailure("x", "produce orders -p 2", "its partitions are 0 to 1")
	s.expectFailure("", "consume orders -p 2", "its partitions are 0 to 1")
	s.expectFailure(strings.Repeat("x", 2<<20), "produce orders", "record 1 of the input: MESSAGE_TOO_LARGE")
}

func TestGroups(t *testing.T) {
	s, admin := withDaemon(t)
	expectLag := func(want int64) {
		t.Helper()
		if got := report[groups.Report](s, "groups"); len(got.Groups) != 1 || got.Groups[0].Lag != want || len(got.Problems) > 0 {
			t.Fatalf("groups says %+v, want one group with lag %d", got, want)
		}
	}
	s.run("a\nb\nc\nd\ne\n", "produce orders -p 0")
	s.expect("consume orders -G billing --offset 1 -c 2", "b\nc\n")
	expectLag(2)
	s.expect("consume orders -G billing -e", "d\ne\n")
	s.expect("consume orders -G billing -e", "")
	s.expectFailure("", "groups billings", `there is no group "billings"`)

	if plan := s.run("", "groups reset billing -t orders --to -3"); !strings.Contains(plan, "reads 3 records again") {
		t.Errorf("the plan is:\n%s", plan)
	}
	expectLag(0)
	s.run("", "groups reset billing -t orders --to -3 --execute")
	expectLag(3)

	follower := s.command("consume orders -G billing")
	lines := bufio.NewScanner(start(t, follower))
	for lines.Scan() && lines.Text() != "e" {
		t.Log(lines.Text())
	}
	s.expectFailure("", "groups reset billing -t orders --to end --execute", "has 1 active member")
	if page := s.run("", "groups billing"); !strings.Contains(page, "kubectl-cordwood") {
		t.Errorf("the member is not shown:\n%s", page)
	}
	interrupt(t, follower)
	expectLag(0)

	// What the group had left to read is gone, so no record will ever show that the end is reached.
	s.run("", "groups reset billing -t orders --to beginning --execute")
	var all kadm.Offsets
	all.AddOffset("Orders.v1", 0, 5, -1)
	if deleted, err := admin.DeleteRecords(t.Context(), all); err != nil || deleted.Error() != nil {
		t.Fatal(err, deleted.Error())
	}
	s.expect("consume orders -G billing -e", "")
}

func TestProxy(t *testing.T) {
	s, _ := withDaemon(t)
	proxy := s.command("proxy --port 0 -o json")
	var listening struct{ Bootstrap string }
	if err := json.NewDecoder(start(t, proxy)).Decode(&listening); err != nil {
		t.Fatal(err)
	}
	partition := kafkatest.Partition{Bootstrap: listening.Bootstrap, Topic: "Orders.v1"}
	values := kafkatest.Values(strings.Repeat("x", 1000), 3000)
	partition.Produce(t, values)
	partition.Expect(t, values)
	brokers, err := kadm.NewClient(kafkatest.Client(t, listening.Bootstrap)).ListBrokers(t.Context())
	if err != nil || len(brokers) != 1 || slices.Contains([]string{s.kafka, listening.Bootstrap}, net.JoinHostPort(brokers[0].Host, strconv.Itoa(int(brokers[0].Port)))) {
		t.Errorf("clients are sent to %v, %v", brokers, err)
	}
	interrupt(t, proxy)
}

func start(t *testing.T, cmd *exec.Cmd) io.Reader {
	t.Helper()
	cmd.Stderr = t.Output()
	stdout, err := cmd.StdoutPipe()
	if err = errors.Join(err, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // the test's context has ended it, if nothing else did
	return stdout
}

func interrupt(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	if err := errors.Join(cmd.Process.Signal(os.Interrupt), cmd.Wait()); err != nil {
		t.Errorf("an interrupt did not end it cleanly: %v", err)
	}
}

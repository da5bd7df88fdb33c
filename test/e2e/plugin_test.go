//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/internal/plugin/daemons"
	"github.com/cordwood-io/cordwood/internal/plugin/groups"
	"github.com/cordwood-io/cordwood/internal/plugin/status"
	"github.com/cordwood-io/cordwood/test/internal/await"
	"github.com/cordwood-io/cordwood/test/internal/kafkatest"
	"github.com/cordwood-io/cordwood/test/internal/monitoring"
	"github.com/cordwood-io/cordwood/test/internal/nodetest"
)

// cordwood runs the plugin through kubectl, with arguments that are split at spaces.
func cordwood(t *testing.T, ns *nodetest.Namespace, stdin, args string) string {
	t.Helper()
	output, err := ns.TryKubectl(stdin, strings.Fields("cordwood "+args)...)
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return output
}

func cordwoodReport[T any](t *testing.T, ns *nodetest.Namespace, args string) (report T) {
	t.Helper()
	decodeJSON(t, cordwood(t, ns, "", args+" -o json"), &report)
	return report
}

// The steps share two Topics, and each builds on the one before.
func TestPluginAndMetrics(t *testing.T) {
	t.Parallel()
	ns := nodetest.New(t)
	ns.ApplyTopic("payments", "{topicName: Payments.v1}")
	orders := startTopic(ns, "orders", "{partitions: 3, replicas: 3, config: {segment.bytes: 1Ki}}")
	ns.AwaitReady("payments")
	ns.AwaitCondition("orders", v1alpha1.ConditionGroupsAvailable)
	values := kafkatest.Values(strings.Repeat("x", 600), 4)

	checkProduceAndConsume(t, ns, orders, values)
	checkPluginStatus(t, ns, int64(len(values)))
	checkSegments(t, ns)
	checkGroups(t, ns, orders, values)
	checkProxy(t, ns, values)
	checkCompletion(t, ns)
	checkMetrics(t, ns)
	checkReplace(t, ns, orders, values)
}

func checkProduceAndConsume(t *testing.T, ns *nodetest.Namespace, orders kafkatest.Partition, values []string) {
	for _, value := range values { // each in a batch, and so a segment, of its own
		cordwood(t, ns, "key:"+value, "produce orders -p 0 -K :")
	}
	orders.Expect(t, values)
	if got := cordwood(t, ns, "", "consume orders -e --offset -1 -f %p@%o:%k:%s"); got != "0@3:key:"+values[3] {
		t.Errorf("the last record is %q", got)
	}
}

func checkPluginStatus(t *testing.T, ns *nodetest.Namespace, end int64) {
	await.Until(t, "status to show three replicas with no lag", func() error {
		p := cordwoodReport[status.Report](t, ns, "status orders").Partitions[0]
		lagging := slices.ContainsFunc(p.Replicas, func(r status.Replica) bool {
			return r.State != "InSync" || r.Daemon != p.Leader && (r.Lag == nil || *r.Lag != 0)
		})
		if lagging || len(p.Replicas) != 3 || p.EndOffset == nil || *p.EndOffset != end || p.Elections == 0 {
			return errors.New(cordwood(t, ns, "", "status orders"))
		}
		return nil
	})
	total, _ := diskSpace(t, ns.VolumeDir(ordersClaim))
	if volume := cordwoodReport[status.Report](t, ns, "status orders").Daemons[0].Volumes[0]; volume.CapacityBytes == nil || *volume.CapacityBytes != total {
		t.Errorf("the volume is %+v, want %d bytes", volume, total)
	}
	// The node is the only one, which is the first thing to say.
	if lines := strings.Split(cordwood(t, ns, "", "status orders"), "\n"); !strings.HasPrefix(lines[1], "! ") || !strings.Contains(strings.Join(lines[1:4], ""), v1alpha1.ConditionReplicasShareNode) {
		t.Errorf("status begins with %q", lines[:4])
	}
	if overview := cordwoodReport[status.Overview](t, ns, "status"); len(overview.Topics) != 3 {
		t.Errorf("the overview is %+v, want both Topics and the offsets", overview)
	}
}

func checkSegments(t *testing.T, ns *nodetest.Namespace) {
	logs := cordwoodReport[struct{ Logs []daemons.Log }](t, ns, "segments orders -p 0 --all-replicas").Logs
	if len(logs) != 3 || !slices.ContainsFunc(logs, func(log daemons.Log) bool { return len(log.Segments) == 4 }) {
		t.Fatalf("got %+v, want three replicas, and four segments on the leader", logs)
	}
	for _, log := range logs {
		var listed []string
		for _, segment := range log.Segments {
			listed = append(listed, fmt.Sprintf("%020d.log", segment.BaseOffset))
		}
		dir := filepath.Join(ns.VolumeDir(v1alpha1.ClaimName(log.Daemon, 0)), "orders-0")
		if onDisk := namesIn(t, dir, "*.log"); !slices.Equal(listed, onDisk) {
			t.Errorf("%s lists %v and has %v", log.Daemon, listed, onDisk)
		}
	}
}

func checkGroups(t *testing.T, ns *nodetest.Namespace, orders kafkatest.Partition, values []string) {
	if got := cordwood(t, ns, "", "consume orders -G billing -c 3"); got != strings.Join(values[:3], "\n")+"\n" {
		t.Errorf("the group read %q", got)
	}
	if got := cordwoodReport[groups.Report](t, ns, "groups"); len(got.Groups) != 1 || got.Groups[0].Lag != 1 {
		t.Errorf("groups says %+v, want one group with lag 1", got)
	}
	cordwood(t, ns, "", "groups reset billing -t orders --to 1 --execute")
	if got := orders.Committed(t, "billing"); got != 1 {
		t.Errorf("the group is at %d after a reset to 1", got)
	}
}

func checkProxy(t *testing.T, ns *nodetest.Namespace, values []string) {
	proxy := exec.CommandContext(t.Context(), "kubectl", "cordwood", "proxy", "--namespace="+ns.Name, "--port=0", "--output=json")
	proxy.Stderr = t.Output()
	stdout, err := proxy.StdoutPipe()
	if err = errors.Join(err, proxy.Start()); err != nil {
		t.Fatal(err)
	}
	defer func() {
		if err := errors.Join(proxy.Process.Signal(os.Interrupt), proxy.Wait()); err != nil {
			t.Errorf("an interrupt did not end the proxy cleanly: %v", err)
		}
	}()
	var listening struct{ Bootstrap string }
	if err := json.NewDecoder(stdout).Decode(&listening); err != nil {
		t.Fatal(err)
	}
	// Cluster DNS works here, so a client that was told a daemon's own address would not notice.
	if metadata := nodetest.Run(t, "", "kcat", "-b", listening.Bootstrap, "-L", "-m", "60"); strings.Contains(metadata, ".svc") {
		t.Errorf("the proxy gives away addresses that a laptop cannot reach:\n%s", metadata)
	}
	payments := kafkatest.Partition{Bootstrap: listening.Bootstrap, Topic: "Payments.v1"}
	runKcat(t, payments, "paid\n", "-P")
	payments.Commit(t, "laptop", 1)
	kafkatest.Partition{Bootstrap: listening.Bootstrap, Topic: "orders"}.Expect(t, values)
	if got := cordwood(t, ns, "", "consume Payments.v1 -e"); got != "paid\n" {
		t.Errorf("payments holds %q", got)
	}
}

func checkCompletion(t *testing.T, ns *nodetest.Namespace) {
	for typed, want := range map[string]string{"status pay": "payments", "groups bil": "billing", "replace cw-pay": "cw-payments-0"} {
		args := append([]string{"__complete", "cordwood", "--namespace=" + ns.Name}, strings.Fields(typed)...)
		if got := nodetest.Run(t, "", "kubectl", args...); !strings.HasPrefix(got, want+"\n") {
			t.Errorf("kubectl completes %q to %q, want %s", typed, got, want)
		}
	}
}

func checkMetrics(t *testing.T, ns *nodetest.Namespace) {
	// An error counter has no series before its first error, and no segment has room for this record.
	if _, err := ns.TryKubectl(strings.Repeat("x", 2000), "cordwood", "produce", "orders"); err == nil {
		t.Fatal("a record larger than segment.bytes was accepted")
	}
	served := monitoring.Scrape(t, ns.Name, "cordwood-system")
	for _, fault := range append(monitoring.Unserved(t, served), monitoring.Undocumented(t, served)...) {
		t.Error(fault)
	}
}

func checkReplace(t *testing.T, ns *nodetest.Namespace, orders kafkatest.Partition, values []string) {
	if _, err := ns.TryKubectl("", "cordwood", "replace", "cw-payments-0", "--yes"); err == nil || !strings.Contains(err.Error(), "last good copy") {
		t.Errorf("replacing the only replica gave %v, want a refusal", err)
	}
	if claim := ns.Claims("payments")[0]; claim.DeletionTimestamp != nil {
		t.Fatal("the refusal deleted the claim")
	}

	before := ns.Claims("orders")[0]
	cordwood(t, ns, ordersPod+"\n", "replace "+ordersPod+" --timeout="+await.Timeout.String())
	if after := ns.Claims("orders")[0]; after.Name != before.Name || after.UID == before.UID {
		t.Fatalf("the first claim is %s (%s), want a new %s", after.Name, after.UID, before.Name)
	}
	// The command has waited, so the new volume is full by now.
	dump := nodetest.Run(t, "", "storaged", "dump", filepath.Join(ns.VolumeDir(ordersClaim), "orders-0"))
	if !strings.Contains(dump, values[len(values)-1][590:]) {
		t.Errorf("the new volume holds:\n%s", dump)
	}
	orders.Expect(t, values)
}

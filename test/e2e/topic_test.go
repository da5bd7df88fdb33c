//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/test/internal/await"
	"github.com/cordwood-io/cordwood/test/internal/kafkatest"
	"github.com/cordwood-io/cordwood/test/internal/nodetest"
)

// The names of the first pod and PVC of the Topic that most tests use.
var (
	ordersPod   = v1alpha1.DaemonName("orders", 0)
	ordersClaim = v1alpha1.ClaimName(ordersPod, 0)
)

// startTopic applies a Topic, waits until it is Ready, and returns its first partition.
func startTopic(ns *nodetest.Namespace, name, spec string) kafkatest.Partition {
	ns.ApplyTopic(name, spec)
	return kafkatest.Partition{Bootstrap: ns.AwaitReady(name), Topic: name}
}

func sibling(p kafkatest.Partition, index int) kafkatest.Partition {
	p.Index = int32(index)
	return p
}

// runKcat passes -E, which makes kcat try again like any other client: a Service may still lead to a pod that is gone.
func runKcat(t *testing.T, p kafkatest.Partition, stdin string, args ...string) string {
	t.Helper()
	where := []string{"120", "kcat", "-E", "-b", p.Bootstrap, "-t", p.Topic, "-p", strconv.Itoa(int(p.Index))}
	return nodetest.Run(t, stdin, "timeout", append(where, args...)...)
}

func TestClientsReadBackWhatTheyWrote(t *testing.T) {
	t.Parallel()
	ns := nodetest.New(t)
	first := startTopic(ns, "orders", "{partitions: 2}")
	if want := "cordwood-bootstrap." + ns.Name + ".svc:9092"; first.Bootstrap != want {
		t.Errorf("status.bootstrap is %q, want %q", first.Bootstrap, want)
	}

	written := make([][]string, 2)
	writeAndRead := func(round string) {
		t.Helper()
		for i := range written {
			p := sibling(first, i)
			byKcat := kafkatest.Values(fmt.Sprint(round, "-kcat-", i), 500)
			byFranz := kafkatest.Values(fmt.Sprint(round, "-franz-", i), 500)
			runKcat(t, p, strings.Join(byKcat, "\n")+"\n", "-P")
			p.Produce(t, byFranz)
			written[i] = slices.Concat(written[i], byKcat, byFranz)

			p.Expect(t, written[i])
			if got := strings.Fields(runKcat(t, p, "", "-C", "-e", "-q")); !slices.Equal(got, written[i]) {
				t.Fatalf("%s: kcat read %d records from %s that are not the %d written", round, len(got), p, len(written[i]))
			}
		}
	}

	writeAndRead("new")
	ns.Kubectl("delete", "pod", ordersPod)
	awaitServing(t, ns, first)
	writeAndRead("deleted")
	ns.Kill(ordersPod)
	awaitServing(t, ns, first)
	writeAndRead("killed")
}

// awaitServing waits for a daemon that was just lost. The Topic's status may not show the loss yet.
func awaitServing(t *testing.T, ns *nodetest.Namespace, p kafkatest.Partition) {
	t.Helper()
	p.Offsets(t)
	ns.AwaitReady(p.Topic)
}

// largeValues returns that many KiB in values of 1 KiB.
func largeValues(kibibytes int) []string {
	return kafkatest.Values(strings.Repeat("x", 1024-len("-000000")), kibibytes)
}

func TestEditsApplyWithoutARestart(t *testing.T) {
	t.Parallel()
	ns := nodetest.New(t)
	first := startTopic(ns, "orders", "{config: {file.delete.delay.ms: 0}, storage: {storageClassName: fixed, size: 128Mi}}")
	volume, pid := ns.VolumeDir(ordersClaim), ns.PID(ordersPod)
	edit := func(spec string) {
		t.Helper()
		start := time.Now()
		ns.PatchTopic("orders", spec)
		ns.AwaitReady("orders")
		t.Logf("%s was applied and reported in %s", spec, time.Since(start).Round(time.Millisecond))
	}
	awaitFree := func(what string, atLeast int64) {
		t.Helper()
		await.Until(t, what+" to free the disk", func() error {
			if _, free := diskSpace(t, volume); free < atLeast {
				return fmt.Errorf("%d bytes are free, want %d", free, atLeast)
			}
			return nil
		})
	}

	// Ready promises that the edit is in force, so nothing below waits for it again.
	edit("{partitions: 3}")
	if got, want := namesIn(t, volume, "orders-*"), []string{"orders-0", "orders-1", "orders-2"}; !slices.Equal(got, want) {
		t.Fatalf("the volume holds %v, want %v", got, want)
	}
	p := sibling(first, 2)

	edit("{config: {segment.bytes: 1Mi}}")
	values := largeValues(24 << 10)
	p.Produce(t, values, kgo.ProducerBatchMaxBytes(128<<10))
	for _, suffix := range []string{"log", "index", "timeindex"} {
		if files := namesIn(t, volume, "orders-2/*."+suffix); len(files) < 24 {
			t.Fatalf("24 MiB lie in %d .%s files, want segments of 1 MiB", len(files), suffix)
		}
	}
	_, whenFull := diskSpace(t, volume)

	edit("{config: {retention.bytes: 8Mi}}")
	awaitFree("retention.bytes", whenFull+14<<20)
	await.Until(t, "retention to reach its size", func() error {
		if start, end := p.Offsets(t); end-start > 9<<10 {
			return fmt.Errorf("%d records of 1 KiB are left", end-start)
		}
		return nil
	})
	kept := p.Read(t)
	if len(kept) < 7<<10 || !slices.Equal(kept, values[len(values)-len(kept):]) {
		t.Fatalf("retention.bytes kept %d records of 1 KiB, want the last 8 MiB", len(kept))
	}

	edit("{config: {retention.ms: 1s}}")
	awaitFree("retention.ms", whenFull+23<<20)

	if now := ns.PID(ordersPod); now != pid {
		t.Errorf("the daemon was process %d and is now %d", pid, now)
	}
}

func TestPartitionsSpreadOverVolumes(t *testing.T) {
	t.Parallel()
	ns := nodetest.New(t)
	first := startTopic(ns, "orders", "{partitions: 4, storage: {volumes: 2}}")
	for i := range 4 {
		sibling(first, i).Produce(t, []string{fmt.Sprintf("for-orders-%d", i)})
	}

	claims := ns.Claims("orders")
	if len(claims) != 2 {
		t.Fatalf("the Topic has %d PVCs, want 2", len(claims))
	}
	for _, claim := range claims {
		volume := ns.VolumeDir(claim.Name)
		partitions := namesIn(t, volume, "orders-*")
		if len(partitions) != 2 || len(namesIn(t, volume, "meta.properties")) != 1 {
			t.Errorf("%s holds %v, want meta.properties and two partitions", claim.Name, namesIn(t, volume, "*"))
		}
		for _, partition := range partitions {
			log, err := os.ReadFile(filepath.Join(volume, partition, "00000000000000000000.log"))
			if err != nil || !strings.Contains(string(log), "for-"+partition) {
				t.Errorf("%s on %s lacks its record: %q, %v", partition, claim.Name, log, err)
			}
		}
	}
}

// Every test's namespace enforces the restricted level. This one shows that it is enforced.
func TestDaemonsRunRestrictedUnderAnyUser(t *testing.T) {
	t.Parallel()
	ns := nodetest.New(t)
	if _, err := ns.TryKubectl("", "run", "unrestricted", "--image="+nodetest.ShellImage, "--dry-run=server"); err == nil ||
		!strings.Contains(err.Error(), "violates PodSecurity") {
		t.Errorf("a pod with no security context: %v, want a refusal", err)
	}

	// The ids are such as OpenShift gives.
	p := startTopic(ns, "orders", "{pod: {securityContext: {runAsUser: 1000770000, runAsGroup: 0, fsGroup: 1000770000}}}")
	p.Produce(t, []string{"written"})
	p.Expect(t, []string{"written"})
	log := filepath.Join(ns.VolumeDir(ordersClaim), "orders-0/00000000000000000000.log")
	if owner := nodetest.Run(t, "", "stat", "--printf=%u", log); owner != "1000770000" {
		t.Errorf("the log belongs to user %s", owner)
	}

	container := ns.Pods("orders")[0].Spec.Containers[0]
	if requests := container.Resources.Requests; requests.Cpu().IsZero() || requests.Memory().IsZero() {
		t.Errorf("the container requests %v", requests)
	}
	if container.ReadinessProbe == nil || container.LivenessProbe == nil {
		t.Errorf("the container's probes are %v and %v", container.ReadinessProbe, container.LivenessProbe)
	}

	// What one user wrote, the next can go on with.
	ns.PatchTopic("orders", "{pod: {securityContext: {runAsUser: 4242, runAsGroup: 4242, fsGroup: 4242}}}")
	await.Until(t, "a pod of the new user", func() error {
		pods := ns.Pods("orders")
		if len(pods) != 1 || *pods[0].Spec.SecurityContext.RunAsUser != 4242 {
			return errors.New("there is none")
		}
		return nil
	})
	p.Produce(t, []string{"appended"})
	p.Expect(t, []string{"written", "appended"})
}

func TestBadInputIsRefusedAtApply(t *testing.T) {
	t.Parallel()
	ns := nodetest.New(t)
	const good = "partitions: 3, config: {retention.ms: -1}"
	p := startTopic(ns, "orders", "{"+good+"}")
	p.Produce(t, []string{"kept"})

	for _, bad := range []struct{ name, spec, named string }{
		{"orders", "partitions: 2, config: {retention.ms: -1}", "spec.partitions"},
		{"orders", good + ", topicName: other", "spec.topicName"},
		{"orders", good + ", cluster: other", "spec.cluster"},
		{"orders", good + ", storage: {volumes: 2}", "spec.storage.volumes"},
		{"orders", good + ", storage: {storageClassName: fixed}", "spec.storage.storageClassName"},
		{"orders", "partitions: 3, config: {retension.ms: -1}", "retension.ms"},
		{"orders", "partitions: 3, confg: {retention.ms: -1}", "confg"},
		{"orders", "partitions: 3, config: {retention.ms: -2}", "retention.ms"},
		{"orders", "partitions: 3, config: {retention.ms: -1, segment.bytes: 12}", "segment.bytes"},
		{"new", "topicName: 'a b'", "spec.topicName"},
		{"new", "partitions: 0", "spec.partitions"},
		{"new", "config: {retension.ms: -1}", "retension.ms"},
		{"new", "config: {cleanup.policy: compcat}", "cleanup.policy"},
	} {
		for _, how := range [][]string{{"--validate=strict"}, {"--validate=ignore"}, {"--validate=ignore", "--server-side", "--force-conflicts"}} {
			manifest := nodetest.TopicManifest(bad.name, "{"+bad.spec+"}")
			_, err := ns.TryKubectl(manifest, append([]string{"apply", "--filename=-"}, how...)...)
			if err == nil {
				t.Fatalf("%v accepted %s", how, manifest)
			}
			// kubectl repeats the whole manifest before the server's reason.
			reason := err.Error()[max(0, strings.LastIndex(err.Error(), `for: "STDIN"`)):]
			if !strings.Contains(reason, bad.named) {
				t.Errorf("%v refused {%s} without naming %s: %s", how, bad.spec, bad.named, reason)
			}
		}
	}

	var topic v1alpha1.Topic
	ns.Get("orders", &topic)
	if topic.Generation != 1 || topic.Status.Config["retention.ms"] != "-1" {
		t.Errorf("the Topic is at generation %d with %v in force", topic.Generation, topic.Status.Config)
	}
	p.Expect(t, []string{"kept"})
}

//go:build bench && linux

package bench

import (
	"context"
	"crypto/tls"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"golang.org/x/sys/unix"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/test/internal/daemontest"
	"github.com/cordwood-io/cordwood/test/internal/kafkatest"
	"github.com/cordwood-io/cordwood/test/internal/nodetest"
	"github.com/cordwood-io/cordwood/test/internal/process"
)

const (
	never = "9223372036854775807"
	// hack/kafka's first broker listens on the first two of these.
	kafkaPlain, kafkaQuorum, kafkaTLS = ":19092", ":19192", ":19292"
	// metricsAddress is the same for a standalone daemon and within a pod.
	metricsAddress = "127.0.0.1:9090"
)

// A broker is Cordwood or Kafka, with all of its processes.
type broker struct {
	name, bootstrap string
	tls             *tls.Config
	pids            []int
	// dir is the first process's log directory.
	dir string
	// stop and start are nil for pods.
	stop  func(crash bool)
	start func()
}

func (k *broker) usage(b *testing.B) (sum process.Usage) {
	for _, pid := range k.pids {
		usage := process.Read(b, pid)
		sum.CPU += usage.CPU
		sum.Resident, sum.PeakResident = max(sum.Resident, usage.Resident), max(sum.PeakResident, usage.PeakResident)
	}
	return sum
}

// create makes a topic that lasts as long as the benchmark b. Both brokers get the same configs.
func (k *broker) create(b *testing.B, name string, partitions int32, configs ...string) *topic {
	settings := map[string]*string{"flush.messages": new(never), "file.delete.delay.ms": new("0"), "min.insync.replicas": new(strconv.Itoa(min(len(k.pids), 2)))}
	for i := 0; i < len(configs); i += 2 {
		settings[configs[i]] = &configs[i+1]
	}
	admin := kadm.NewClient(kafkatest.Client(b, k.bootstrap))
	admin.SetTimeoutMillis(60_000)
	_, err := admin.CreateTopic(b.Context(), partitions, int16(len(k.pids)), settings, name)
	must(b, err)
	b.Cleanup(func() {
		_, err := admin.DeleteTopic(context.Background(), name)
		must(b, err)
	})
	return k.topic(b, name, partitions)
}

func startStandalone(b *testing.B) *broker {
	daemon := daemontest.Start(b, daemontest.Options{Args: []string{"--pprof", "--metrics-listen=" + metricsAddress}})
	k := &broker{name: "Cordwood", bootstrap: daemon.Addr, pids: []int{daemon.PID()}, dir: daemon.LogDirs[0]}
	k.stop = func(crash bool) {
		if crash {
			daemon.Kill()
		}
		daemon.Stop()
	}
	k.start = func() {
		daemon.Restart()
		k.pids[0] = daemon.PID()
	}
	return k
}

// java prefers release 25, on which Kafka is fastest.
func java() string {
	if found, _ := filepath.Glob("/usr/lib/jvm/*-25-*/bin/java"); os.Getenv("JAVA") == "" && len(found) > 0 { // the pattern is valid
		return found[0]
	} else if chosen := os.Getenv("JAVA"); chosen != "" {
		return chosen
	}
	return "java"
}

func kafkaScript(b *testing.B, env string, args ...string) string {
	const options = "KAFKA_HEAP_OPTS=-Xms1G -Xmx1G -XX:+AlwaysPreTouch -XX:+UseTransparentHugePages"
	return nodetest.Run(b, "", "env", append([]string{"JAVA=" + java(), "KAFKA_PORT=19091", options, env, nodetest.RepoPath(b, "hack/kafka")}, args...)...)
}

// A place is where a Kafka broker keeps its logs and listens.
type place struct {
	dir, host string
	// pod is a process of the pod whose network the broker shares, or 0 on loopback.
	pod int
}

// startKafka starts a tuned broker in each place.
func startKafka(b *testing.B, places []place, properties ...string) *broker {
	home, pods := b.TempDir(), ""
	for i, p := range places {
		if p.pod != 0 {
			pods += fmt.Sprintf("%s,%d ", p.host, p.pod)
		}
		own := filepath.Join(home, strconv.Itoa(i+1))
		must(b, os.Mkdir(own, 0o700))
		must(b, os.Symlink(p.dir, filepath.Join(own, "data")))
	}
	properties = append(properties, "num.network.threads=2", "num.io.threads=4", "socket.receive.buffer.bytes=-1", "socket.send.buffer.bytes=-1",
		"replica.socket.receive.buffer.bytes=-1", "auto.create.topics.enable=false", "log.segment.delete.delay.ms=0")
	k := &broker{name: "Kafka", bootstrap: places[0].host + kafkaPlain, pids: make([]int, len(places)), dir: places[0].dir}
	k.stop = func(crash bool) {
		kafkaScript(b, "SIGNAL="+map[bool]string{true: "KILL", false: "TERM"}[crash], "down", home)
	}
	k.start = func() {
		kafkaScript(b, "KAFKA_PODS="+pods, append([]string{"up", home, strconv.Itoa(len(places))}, properties...)...)
		for i := range k.pids {
			text, err := os.ReadFile(filepath.Join(home, strconv.Itoa(i+1), "pid"))
			must(b, err)
			k.pids[i], err = strconv.Atoi(strings.TrimSpace(string(text)))
			must(b, err)
		}
	}
	b.Cleanup(func() { k.stop(true) })
	k.start()
	return k
}

// Kafka has no memory limit, and so may keep a whole round in the page cache. A roomy pod may too.
const (
	defaultPod = "{}"
	roomyPod   = "{resources: {limits: {memory: 4Gi}}}"
)

func newNamespace(b *testing.B) *nodetest.Namespace {
	ns := nodetest.New(b)
	ns.Apply(nodetest.Manifest("TopicCluster", "cordwood", "{offsets: {replicas: 1}, listeners: [{name: plain, port: 9092}, {name: tls, port: 9093, tls: true}]}"))
	return ns
}

// startPods applies a Topic. It also returns a place for Kafka on the volume and in the network of each pod: the
// bridge and its packet filters cost much more than loopback does.
func startPods(b *testing.B, ns *nodetest.Namespace, name string, replicas int, pod string) (t *topic, beside []place) {
	ns.ApplyTopic(name, fmt.Sprintf("{partitions: %d, replicas: %d, pod: %s, storage: {size: 100Gi}, config: {flush.messages: '%s'}}", connections, replicas, pod, never))
	k := &broker{name: "Cordwood", bootstrap: ns.AwaitReady(name)}
	ns.Kubectl("wait", "--for=condition=Reconciling=False", "--timeout=2m", "topics", "--all")
	ns.Kubectl("annotate", "daemons.cordwood.io", "--all", "cordwood.io/pprof=true")
	for ordinal, daemon := range ns.Pods(name) {
		k.pids = append(k.pids, ns.PID(daemon.Name))
		// Java would resolve VolumeDir's path to one that only the node has, so the volume is mounted again.
		var stat unix.Stat_t
		must(b, unix.Stat(ns.VolumeDir(v1alpha1.ClaimName(daemon.Name, 0)), &stat))
		mount := b.TempDir()
		must(b, syscall.Mount(fmt.Sprint("/dev/loop", unix.Minor(stat.Dev)), mount, "xfs", 0, ""))
		b.Cleanup(func() { must(b, syscall.Unmount(mount, syscall.MNT_DETACH)) })
		must(b, os.Mkdir(filepath.Join(mount, "kafka"), 0o700))
		if beside = append(beside, place{filepath.Join(mount, "kafka"), daemon.Status.PodIP, k.pids[ordinal]}); ordinal == 0 {
			k.dir = mount
		}
	}
	return k.topic(b, name, connections), beside
}

// settle writes out what earlier rounds left, and touches the memory that this one will use: a virtual machine pays
// for each page's first use.
func settle(b *testing.B, bytes int) {
	syscall.Sync()
	file, err := os.CreateTemp("", "cordwood-bench-")
	must(b, err)
	block := make([]byte, 1<<20)
	for ; bytes > 0 && err == nil; bytes -= len(block) {
		_, err = file.Write(block)
	}
	must(b, err)
	must(b, os.Remove(file.Name()))
	must(b, file.Close())
	time.Sleep(100 * time.Millisecond)
}

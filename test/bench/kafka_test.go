//go:build bench && linux

package bench

import (
	"flag"
	"fmt"
	"net"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	corev1 "k8s.io/api/core/v1"

	"github.com/cordwood-io/cordwood/internal/secrets"
	"github.com/cordwood-io/cordwood/test/internal/await"
	"github.com/cordwood-io/cordwood/test/internal/nodetest"
	"github.com/cordwood-io/cordwood/test/internal/process"
)

var (
	record   = flag.Bool("record", false, "write the table and the chart of docs/performance.md")
	profiles = flag.String("profiles", "", "a directory for a CPU profile of Cordwood under each workload")
	rounds   = flag.Int("rounds", 9, "timed rounds of each workload")
)

// workloads are the ways to produce with one replica.
var workloads = []struct {
	id, name      string
	codec         kgo.CompressionCodec
	records, size int
	flush         string
	// The advantages wanted in throughput and in CPU.
	faster, cheaper float64
}{
	{"large", "Produce 256 × 1 KiB", kgo.NoCompression(), 256, 1024, never, 2, 2},
	{"medium", "Produce 160 × 100 B", kgo.NoCompression(), 160, 100, never, 2, 2},
	{"single", "Produce 1 × 1 KiB", kgo.NoCompression(), 1, 1024, never, 2, 2},
	{"flush", "Produce 16 × 1 KiB, `flush.messages=1`", kgo.NoCompression(), 16, 1024, "1", 4, 0},
	{"lz4", "Produce 64 × 1 KiB, lz4", kgo.Lz4Compression(), 64, 1024, never, 1.2, 0},
	{"zstd", "Produce 64 × 1 KiB, zstd", kgo.ZstdCompression(), 64, 1024, never, 1.2, 0},
}

func BenchmarkBesideKafka(b *testing.B) {
	r := &report{}
	b.Run("standalone", r.standalone)
	b.Run("tenfold", r.tenfold)
	b.Run("pod", r.onePod)
	b.Run("replicated", r.threePods)
	fmt.Printf("\n%s\n", r.table())
	if *record && !b.Failed() {
		version, _, _ := strings.Cut(nodetest.Run(b, "", java(), "--version"), "\n")
		r.record(b, fmt.Sprintf("Medians, with the lowest and highest round. %d cores, %s, and Kafka on %s.", runtime.NumCPU(), runtime.Version(), version))
	}
}

// pair is the same topic on Cordwood and on Kafka.
type pair [2]*topic

func createOnBoth(b *testing.B, ours, theirs *broker, name string, configs ...string) pair {
	return pair{ours.create(b, name, connections, configs...), theirs.create(b, name, connections, configs...)}
}

// alternate measures the two in turn, and the other one first in the next round.
func alternate[T any](p pair, count int, measure func(*topic) T) (results [2][]T) {
	for i := range count {
		for _, side := range []int{i % 2, 1 - i%2} {
			result := measure(p[side])
			results[side] = append(results[side], result)
			fmt.Printf("    %s round %d: %v\n", p[side].name, i+1, result)
		}
	}
	return results
}

func (r round) String() string {
	return fmt.Sprintf("%s MiB/s, %s s/GiB", figure(r.throughput()), figure(r.cost()))
}

func figures(rounds []round, of func(round) float64) (s samples) {
	for _, r := range rounds {
		s = append(s, of(r))
	}
	return s
}

// warmUp goes on until a score has not risen by 3% in so many rounds.
func (t *topic) warmUp(patience int, score func(*topic) float64) {
	for best, flat, done := 0.0, 0, 0; flat < patience && done < 6*patience; done++ {
		latest := score(t)
		if flat++; latest > 1.03*best {
			flat = 0
		}
		best = max(best, latest)
		fmt.Printf("    %s warms up: %s\n", t.name, figure(latest))
	}
}

// compile warms up a Kafka that has just started. Java's compilers share two cores with the load, so
// for minutes the figure rises too slowly to be seen from one ordinary round to the next.
func (t *topic) compile() {
	data := newPayload(t.b, kgo.NoCompression(), 16, 1024)
	t.warmUp(3, func(t *topic) float64 {
		settle(t.b, roundBytes)
		return t.produce(data, connections, 20*time.Second, 2*roundBytes/len(t.pids)).throughput()
	})
}

// compare adds the rows for throughput and, if that has a target, for CPU.
func (r *report) compare(name string, p pair, faster, cheaper float64, run func(*topic) round) {
	p[0].warmUp(1, func(t *topic) float64 { return run(t).throughput() })
	p[1].warmUp(2+len(p[1].pids), func(t *topic) float64 { return run(t).throughput() })
	results := alternate(p, *rounds, run)
	p[0].profile(name, func() { run(p[0]) })
	r.add(row{name: name, unit: "MiB/s", ours: figures(results[0], round.throughput), theirs: figures(results[1], round.throughput), target: faster})
	if cheaper > 0 {
		r.add(row{name: name + ": CPU", unit: "s/GiB", ours: figures(results[0], round.cost), theirs: figures(results[1], round.cost), lowerIsBetter: true, target: cheaper})
	}
}

func (r *report) compareProduce(name string, p pair, data payload, faster, cheaper float64) {
	var from [2][]int64
	for i, t := range p {
		await.Until(t.b, "the offsets", t.findLeaders)
		from[i] = t.marks()
	}
	r.compare(name, p, faster, cheaper, func(t *topic) round {
		settle(t.b, roundBytes)
		return t.produce(data, connections, roundTime, roundBytes/len(t.pids))
	})
	p[0].verify(data, from[0])
	p[1].verify(data, from[1])
}

// compareCopy has rounds of its own: the machine's pace drifts, so only figures taken in turn compare.
func (r *report) compareCopy(name string, t *topic, data payload, share float64) {
	var ours, limit samples
	from := t.marks()
	for i := range *rounds {
		settle(t.b, roundBytes)
		ours = append(ours, t.produce(data, connections, roundTime, roundBytes).throughput())
		settle(t.b, roundBytes)
		limit = append(limit, copyLimit(t.b, data.batch))
		fmt.Printf("    round %d: %s %s MiB/s, a plain copy %s\n", i+1, t.name, figure(ours[i]), figure(limit[i]))
	}
	t.verify(data, from)
	r.add(row{name: name, unit: "MiB/s", base: "A plain copy", ours: ours, theirs: limit, target: share})
}

func (r *report) compareLatency(name string, p pair) {
	settle(p[0].b, roundBytes)
	p[1].warmUp(2+len(p[1].pids), func(t *topic) float64 { return 1000 / t.latency() })
	results := alternate(p, *rounds, func(t *topic) float64 {
		settle(t.b, roundBytes/4)
		return t.latency()
	})
	p[0].profile(name, func() { p[0].latency() })
	r.add(row{name: name, unit: "ms", ours: results[0], theirs: results[1], lowerIsBetter: true, target: 2})
}

func (r *report) standalone(b *testing.B) {
	ours, theirs := startStandalone(b), startKafka(b, []place{{dir: b.TempDir(), host: "127.0.0.1"}})
	theirs.create(b, "warm-up", connections).compile()
	large := newPayload(b, kgo.NoCompression(), 256, 1024)
	for _, w := range workloads {
		b.Run(w.id, func(b *testing.B) {
			p := createOnBoth(b, ours, theirs, w.id, "flush.messages", w.flush)
			r.compareProduce(w.name, p, newPayload(b, w.codec, w.records, w.size), w.faster, w.cheaper)
		})
	}
	b.Run("copy", func(b *testing.B) {
		r.compareCopy("Produce 256 × 1 KiB, in turn with a plain copy", ours.create(b, "copy", connections), large, 0.7)
	})
	b.Run("perf-test", func(b *testing.B) {
		results := alternate(createOnBoth(b, ours, theirs, "perf"), 3, func(t *topic) float64 {
			settle(b, roundBytes)
			return t.perfTest()
		})
		r.add(row{name: "Kafka's `producer-perf-test`, 1 KiB", unit: "MiB/s", ours: results[0], theirs: results[1]})
	})
	b.Run("fetch", func(b *testing.B) { r.fetching(b, ours, theirs, large) })
	b.Run("latency", func(b *testing.B) {
		r.compareLatency("Producer to consumer, p99", createOnBoth(b, ours, theirs, "latency"))
	})
	b.Run("restart", func(b *testing.B) {
		p := createOnBoth(b, ours, theirs, "restart")
		crashed := alternate(p, 3, func(t *topic) float64 {
			settle(b, 1<<30)
			t.produce(large, connections, await.Timeout, 1<<30)
			return t.restart(true)
		})
		stopped := alternate(p, 3, func(t *topic) float64 {
			settle(b, 0)
			return t.restart(false)
		})
		r.add(row{name: "Restart to serving", unit: "s", ours: stopped[0], theirs: stopped[1], lowerIsBetter: true, target: 20})
		r.add(row{name: "Recovery, killed after writing 1 GiB", unit: "s", ours: crashed[0], theirs: crashed[1], lowerIsBetter: true, target: 3})
	})
}

func (r *report) fetching(b *testing.B, ours, theirs *broker, data payload) {
	old, start := createOnBoth(b, ours, theirs, "old", "segment.bytes", "33554432"), make([]int64, connections)
	for _, t := range old {
		t.produce(data, connections, await.Timeout, roundBytes)
	}
	settle(b, 0)
	r.compare("Fetch from the page cache", old, 1.2, 0, func(t *topic) round { return t.consume(data, start, 3, false) })

	// The writes have a fixed pace. Otherwise the faster writer would leave less of the disk to its reader.
	fresh := createOnBoth(b, ours, theirs, "fresh")
	r.compare("Fetch old segments from disk, beside 100 MiB/s of writes", old, 1, 0, func(t *topic) round {
		settle(b, roundBytes)
		t.evict()
		done, read := make(chan struct{}), round{}
		go func() {
			defer close(done)
			read = t.consume(data, start, 1, false)
		}()
		for pace := time.Tick(100 * time.Millisecond); ; {
			fresh[slices.Index(old[:], t)].produce(data, connections, await.Timeout, 10<<20)
			select {
			case <-pace:
			case <-done:
				return read
			}
		}
	})
}

// tenfold compares Cordwood with itself.
func (r *report) tenfold(b *testing.B) {
	k, data := startStandalone(b), newPayload(b, kgo.NoCompression(), 16, 1024)
	fill := func(t *topic, bytes int) *topic {
		t.produce(data, 1, await.Timeout, bytes)
		return t
	}
	produce := func(conns int) func(*topic) round {
		return func(t *topic) round { return t.produce(data, conns, roundTime, roundBytes) }
	}
	for _, c := range []struct {
		id, name string
		// make and run get 1, then 10.
		make func(b *testing.B, name string, scale int) *topic
		run  func(t *topic, scale int) round
	}{
		{"partitions", "Produce to 200 partitions, and to 20",
			func(b *testing.B, name string, scale int) *topic { return k.create(b, name, int32(20*scale)) },
			func(t *topic, _ int) round { return produce(connections)(t) }},
		{"connections", "Produce on 200 connections, and on 20",
			func(b *testing.B, name string, _ int) *topic { return k.create(b, name, connections) },
			func(t *topic, scale int) round { return produce(20 * scale)(t) }},
		{"segments", "Fetch at random from 1,000 segments, and from 100",
			func(b *testing.B, name string, scale int) *topic {
				return fill(k.create(b, name, 1, "segment.bytes", fmt.Sprint(250<<20/100/scale)), 250<<20)
			},
			func(t *topic, _ int) round { return t.sample(data) }},
		{"bytes", "Fetch at random from 2.5 GiB, and from 256 MiB",
			func(b *testing.B, name string, scale int) *topic { return fill(k.create(b, name, 1), scale<<28) },
			func(t *topic, _ int) round { return t.sample(data) }},
	} {
		b.Run(c.id, func(b *testing.B) {
			p := pair{c.make(b, c.id+"10", 10), c.make(b, c.id+"1", 1)}
			results := alternate(p, *rounds, func(t *topic) round {
				settle(b, roundBytes)
				return c.run(t, map[*topic]int{p[0]: 10, p[1]: 1}[t])
			})
			p[0].profile(c.name, func() { c.run(p[0], 10) })
			p[1].profile(c.name+", the smaller", func() { c.run(p[1], 1) })
			r.add(row{
				name: c.name + ": CPU", unit: "s/GiB", base: "The smaller", lowerIsBetter: true, target: 1 / 1.3,
				ours: figures(results[0], round.cost), theirs: figures(results[1], round.cost),
			})
		})
	}
}

// compareMemory has a target in MiB, which it turns into the advantage that meets it.
func (r *report) compareMemory(name string, ours, theirs int64, most float64) {
	kafka := float64(theirs) / (1 << 20)
	r.add(row{name: name, unit: "MiB", ours: samples{float64(ours) / (1 << 20)}, theirs: samples{kafka}, lowerIsBetter: true, target: kafka / most, most: most})
}

func (r *report) onePod(b *testing.B) {
	ns := newNamespace(b)
	ours, beside := startPods(b, ns, "bench", 1, defaultPod)
	var access corev1.Secret
	ns.Get(secrets.AccessName("cordwood"), &access)
	oneLine := func(key string) string { return strings.ReplaceAll(string(access.Data[key]), "\n", `\n`) }
	at := beside[0].host
	theirs := startKafka(b, beside, "listeners=PLAINTEXT://"+at+kafkaPlain+",SSL://"+at+kafkaTLS+",CONTROLLER://"+at+kafkaQuorum,
		"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SSL:SSL,CONTROLLER:PLAINTEXT", "ssl.cipher.suites=TLS_AES_128_GCM_SHA256",
		"ssl.keystore.type=PEM", "ssl.keystore.key="+oneLine("tls.key"), "ssl.keystore.certificate.chain="+oneLine("tls.crt"))
	plain := pair{ours, theirs.create(b, "bench", connections)}
	fmt.Printf("    %d MiB of the idle daemon are its own, and the rest is the program's file\n", process.Read(b, ours.pids[0]).Anonymous>>20)
	r.compareMemory("Resident in a pod, idle", ours.usage(b).Resident, theirs.usage(b).Resident, 20)
	plain[1].compile()

	host, _, err := net.SplitHostPort(ours.bootstrap)
	must(b, err)
	config := nodetest.Login(access.Data).TLS()
	config.ServerName = host
	secure := func(p pair) (secured pair) {
		for i, address := range []string{host + ":9093", at + kafkaTLS} {
			k := *p[i].broker
			k.bootstrap, k.tls = address, config
			secured[i] = k.topic(b, p[i].topic, connections)
		}
		return secured
	}
	large := newPayload(b, kgo.NoCompression(), 256, 1024)
	roomy, _ := startPods(b, ns, "roomy", 1, roomyPod)
	r.compareProduce("Produce 256 × 1 KiB over TLS, in a pod of 4Gi", secure(pair{roomy, plain[1]}), large, 1.2, 0)
	r.compareProduce("Produce 256 × 1 KiB over TLS, in a default pod", secure(plain), large, 1.2, 0)
	r.compareProduce("Produce 256 × 1 KiB, in a default pod", plain, large, 0, 0)

	for _, t := range plain {
		t.latency()
		for _, w := range workloads {
			await.Until(b, "the offsets", t.findLeaders)
			data, from := newPayload(b, w.codec, w.records, w.size), t.marks()
			t.produce(data, connections, roundTime, roundBytes)
			t.verify(data, from)
		}
	}
	r.compareMemory("Resident in a pod, peak under the loads above", ours.usage(b).PeakResident, theirs.usage(b).PeakResident, 50)
}

func (r *report) threePods(b *testing.B) {
	ns := newNamespace(b)
	ours, beside := startPods(b, ns, "bench", 3, defaultPod)
	theirs := startKafka(b, beside)
	p := pair{ours, theirs.create(b, "bench", connections)}
	p[1].compile()
	r.compareProduce("Produce 16 × 1 KiB, three replicas", p, newPayload(b, kgo.NoCompression(), 16, 1024), 2, 0)
	large := newPayload(b, kgo.NoCompression(), 256, 1024)
	r.compareProduce("Produce 256 × 1 KiB, three replicas", p, large, 2, 0)
	r.compareLatency("Producer to consumer, p99, three replicas", p)
	r.compareMemory("Resident in a pod, peak with three replicas", ours.usage(b).PeakResident, theirs.usage(b).PeakResident, 50)
	roomy, _ := startPods(b, ns, "roomy", 3, roomyPod)
	r.compareProduce("Produce 256 × 1 KiB, three replicas in pods of 4Gi", pair{roomy, p[1]}, large, 2, 0)
}

//go:build bench && linux

package bench

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sys/unix"

	"github.com/cordwood-io/cordwood/test/internal/await"
	"github.com/cordwood-io/cordwood/test/internal/kafkatest"
	"github.com/cordwood-io/cordwood/test/internal/nodetest"
)

// copyLimit is the throughput of reading sockets into files, with no protocol.
func copyLimit(b *testing.B, block []byte) float64 {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(b, err)
	defer func() { must(b, listener.Close()) }()
	dir, blocks := b.TempDir(), roundBytes/connections/len(block)
	var copying sync.WaitGroup
	errs, start := make([]error, 2*connections), time.Now()
	for i := range connections {
		sender, dialErr := net.Dial("tcp", listener.Addr().String())
		receiver, acceptErr := listener.Accept()
		file, err := os.Create(filepath.Join(dir, strconv.Itoa(i)))
		must(b, errors.Join(dialErr, acceptErr, err))
		copying.Go(func() {
			for n := 0; n < blocks && errs[i] == nil; n++ {
				_, errs[i] = sender.Write(block)
			}
			errs[i] = errors.Join(errs[i], sender.Close())
		})
		copying.Go(func() {
			// The wrappers make it reads and writes, as a broker must use, and not a splice.
			_, err := io.CopyBuffer(struct{ io.Writer }{file}, struct{ io.Reader }{receiver}, make([]byte, len(block)))
			errs[connections+i] = errors.Join(err, receiver.Close(), file.Close())
		})
	}
	copying.Wait()
	copied := round{bytes: int64(connections * blocks * len(block)), took: time.Since(start)}
	must(b, errors.Join(errors.Join(errs...), os.RemoveAll(dir)))
	return copied.throughput()
}

// latency is the 99th percentile, in milliseconds, of the time from franz-go's producer to its consumer.
func (t *topic) latency() float64 {
	const perMillisecond, total = 10, 30_000
	await.Until(t.b, "the offsets", t.findLeaders)
	from := map[int32]kgo.Offset{}
	for partition, end := range t.marks() {
		from[int32(partition)] = kgo.NewOffset().At(end)
	}
	client := kafkatest.Client(t.b, t.bootstrap, kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{t.topic: from}), kgo.DefaultProduceTopic(t.topic),
		kgo.ProducerLinger(0), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.b.Context(), await.Timeout)
	defer cancel()
	// The client's own garbage collections would be a large part of the tail.
	runtime.GC()
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	start := time.Now()
	go func() {
		for sent := 0; sent < total; time.Sleep(time.Millisecond) {
			for due := min(total, perMillisecond*int(time.Since(start).Milliseconds())); sent < due; sent++ {
				value := binary.BigEndian.AppendUint64(make([]byte, 0, 1024), uint64(time.Since(start)))
				client.Produce(ctx, &kgo.Record{Value: value[:1024]}, nil) // one that fails never arrives
			}
		}
	}()
	var delays []time.Duration
	for len(delays) < total {
		fetches := client.PollFetches(ctx)
		must(t.b, fetches.Err())
		now := time.Since(start)
		fetches.EachRecord(func(record *kgo.Record) {
			delays = append(delays, now-time.Duration(binary.BigEndian.Uint64(record.Value)))
		})
	}
	delays = delays[total/6:] // without those that waited for the connections
	slices.Sort(delays)
	return delays[len(delays)*99/100].Seconds() * 1000
}

var notInFileName = regexp.MustCompile(`\W+`)

// profile repeats work while it takes a CPU profile of the first daemon, if profiles are wanted.
func (t *topic) profile(name string, work func()) {
	if *profiles == "" {
		return
	}
	file, done := filepath.Join(*profiles, notInFileName.ReplaceAllString(name, "-")+".pprof"), make(chan error, 1)
	go func() {
		_, err := nodetest.Try("", "nsenter", "--net", "--target", strconv.Itoa(t.pids[0]),
			"curl", "--fail", "--silent", "--noproxy", "*", "--create-dirs", "--output", file, "http://"+metricsAddress+"/debug/pprof/profile?seconds=12")
		done <- err
	}()
	for len(done) == 0 {
		work()
	}
	must(t.b, <-done)
}

var perfResult = regexp.MustCompile(`records sent, .*\(([0-9.]+) MB/sec\).*99.9th`)

// perfTest is the throughput that Kafka's own producer reports.
func (t *topic) perfTest() float64 {
	output := kafkaScript(t.b, "LC_ALL=C", "producer-perf-test", "--bootstrap-server", t.bootstrap, "--topic", t.topic, "--num-records", "500000",
		"--record-size", "1024", "--throughput", "-1", "--command-property", "acks=all", "batch.size=262144")
	match := perfResult.FindStringSubmatch(output)
	if match == nil {
		t.b.Fatalf("producer-perf-test printed:\n%s", output)
	}
	throughput, err := strconv.ParseFloat(match[1], 64)
	must(t.b, err)
	return throughput
}

// evict drops a topic's segments, which must have been written out, from the page cache.
func (t *topic) evict() {
	paths, err := filepath.Glob(filepath.Join(t.dir, t.topic+"-*", "*.log"))
	if err != nil || len(paths) == 0 {
		t.b.Fatalf("%s has no segment of %s (%v)", t.dir, t.topic, err)
	}
	for _, path := range paths {
		file, err := os.Open(path)
		must(t.b, err)
		must(t.b, errors.Join(unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED), file.Close()))
	}
}

// restart returns the seconds from starting the process until each partition serves all that was acknowledged.
func (t *topic) restart(crash bool) float64 {
	acknowledged := t.marks()
	t.stop(crash)
	start := time.Now()
	t.start()
	await.Until(t.b, "the partitions", func() error {
		if err := t.findLeaders(); err != nil || slices.Equal(t.marks(), acknowledged) {
			return err
		}
		return fmt.Errorf("%s holds up to %v of %v", t.name, t.marks(), acknowledged)
	})
	return time.Since(start).Seconds()
}

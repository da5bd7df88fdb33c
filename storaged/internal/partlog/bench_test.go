package partlog

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cordwood-io/cordwood/storaged/internal/batch"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
)

func benchBatch(records, valueBytes int) batch.Batch {
	return build(batch.Builder{}, slices.Repeat([]record{{time: time.Now().UnixMilli(), value: strings.Repeat("v", valueBytes)}}, records)...)
}

func appendAgain(b *testing.B, l *Log, records batch.Batch) {
	records.SetBaseOffset(0)
	if _, err := l.appendOne(records, 0); err != nil {
		b.Fatal(err)
	}
}

// BenchmarkAppend validates and writes batches to a real disk, without fsync.
func BenchmarkAppend(b *testing.B) {
	for _, c := range []struct{ records, valueBytes, together int }{{1, 100, 1}, {1, 100, 16}, {160, 100, 1}, {256, 1024, 1}} {
		b.Run(fmt.Sprintf("%dx%dB/together=%d", c.records, c.valueBytes, c.together), func(b *testing.B) {
			l, appends := onDisk(b, b.TempDir(), DefaultConfig()), make([]Append, c.together)
			for i := range appends {
				appends[i].Records = benchBatch(c.records, c.valueBytes)
			}
			b.SetBytes(int64(c.together * len(appends[0].Records)))
			b.ReportAllocs()
			for b.Loop() {
				for _, a := range appends {
					batch.Batch(a.Records).SetBaseOffset(0)
				}
				if l.AppendAsLeader(appends, 0); appends[0].Err != nil {
					b.Fatal(appends[0].Err)
				}
			}
		})
	}
}

// BenchmarkLookup finds random offsets in segments of 64 batches. The files are in memory, so that it
// measures the search and not the page cache. With few offsets it leaves out the processor's cache too.
func BenchmarkLookup(b *testing.B) {
	const perSegment = 64
	for _, segments := range []int64{1, 100, 10_000} {
		b.Run(fmt.Sprint("segments=", segments), func(b *testing.B) {
			records := benchBatch(1, 10)
			r := newRig(b, 1, func(c *Config) { c.IndexIntervalBytes = 1024 })
			must(b, r.disk.MkdirAll(testDir))
			for base := range segments {
				var data []byte
				for i := range int64(perSegment) {
					records.SetBaseOffset(base*perSegment + i)
					data = append(data, records...)
				}
				must(b, vfs.WriteFile(r.disk, filepath.Join(testDir, logName(base*perSegment)), data))
			}
			must(b, r.boot(false))
			b.Run("offsets=64", func(b *testing.B) { lookUp(b, r, 64, len(records)) })
			b.Run("offsets=all", func(b *testing.B) { lookUp(b, r, segments*perSegment, len(records)) })
		})
	}
}

// lookUp picks among so many offsets, which are spread over the whole log.
func lookUp(b *testing.B, r *rig, offsets int64, batchBytes int) {
	random, stride := rand.New(rand.NewPCG(1, 0)), r.EndOffset()/offsets
	b.ReportAllocs()
	for b.Loop() {
		i := random.Int64N(offsets)
		slice, err := r.Read(i*stride+i%stride, 1, never, true)
		if err != nil || slice.Len() != batchBytes {
			b.Fatal(slice.Len(), err)
		}
		slice.Release()
	}
}

// BenchmarkRead sends a log from the page cache to a socket, 1 MiB at a time.
func BenchmarkRead(b *testing.B) {
	l, records := onDisk(b, b.TempDir(), DefaultConfig()), benchBatch(160, 100)
	for l.Stats().SizeBytes < 64<<20 {
		appendAgain(b, l, records)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(b, err)
	sender, err := net.Dial("tcp", listener.Addr().String())
	must(b, err)
	receiver, err := listener.Accept()
	must(b, errors.Join(err, listener.Close()))
	drained := make(chan error)
	go func() {
		_, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, struct{ io.Reader }{receiver}, make([]byte, 1<<20))
		drained <- errors.Join(err, receiver.Close())
	}()
	socket, offset, sent := vfs.NewSocket(sender), int64(0), int64(0)
	b.ReportAllocs()
	for b.Loop() {
		slice, err := l.Read(offset, 1<<20, never, true)
		must(b, err)
		n, err := slice.WriteTo(socket)
		must(b, err)
		offset, sent = slice.NextOffset()%l.EndOffset(), sent+n
		slice.Release()
	}
	b.SetBytes(sent / int64(b.N))
	must(b, errors.Join(sender.Close(), <-drained))
}

// BenchmarkRecovery opens a killed log that has 4 MiB after its last snapshot. The files are in memory.
func BenchmarkRecovery(b *testing.B) {
	for _, megabytes := range []int64{4, 64} {
		b.Run(fmt.Sprintf("settled=%dMiB", megabytes), func(b *testing.B) {
			r, records := start(b, largeSegments), benchBatch(160, 100)
			r.clock.Store(time.Now().UnixMilli())
			for r.Stats().SizeBytes < megabytes<<20 {
				appendAgain(b, r.underTest, records)
			}
			r.clock.Add(settleInterval)
			must(b, r.Maintain())
			for r.Stats().SizeBytes < (megabytes+4)<<20 {
				appendAgain(b, r.underTest, records)
			}
			must(b, r.Sync(never))
			killed, read := r.disk, 0
			b.ReportAllocs()
			for b.Loop() {
				b.StopTimer()
				r.disk = killed.Kill()
				b.StartTimer()
				_, read = r.count("", func() { must(b, r.boot(false)) })
			}
			if read > 5<<20 {
				b.Fatalf("recovery read %d bytes, so the log had no snapshot 4 MiB before its end", read)
			}
			b.ReportMetric(float64(read), "read-B/op")
		})
	}
}

package storaged

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
)

// exchange sends the same frames again and again, and allocates nothing itself.
func exchange(b *testing.B, c *client, frames []byte, answers int) {
	buffer := make([]byte, 2<<20)
	b.ReportAllocs()
	for b.Loop() {
		must(c.Write(frames))
		for range answers {
			must(io.ReadFull(c, buffer[:4]))
			must(io.ReadFull(c, buffer[:binary.BigEndian.Uint32(buffer)]))
		}
	}
}

func recordsOf(count, size int) []byte {
	return batchOf(nil, slices.Repeat([]string{strings.Repeat("x", size)}, count)...)
}

// An operation is five pipelined requests, as many as a Java producer keeps in flight.
func BenchmarkProduce(b *testing.B) {
	const inFlight, never = 5, "9223372036854775807"
	for _, c := range []struct {
		records, size int
		flush         string
	}{{1, 100, never}, {160, 100, never}, {256, 1024, never}, {16, 1024, "1"}} {
		b.Run(fmt.Sprintf("%dx%dB/flush=%t", c.records, c.size, c.flush == "1"), func(b *testing.B) {
			d := startDaemon(b, nil)
			d.createTopic("t", 1, "flush.messages", c.flush, "segment.bytes", "128Mi", "retention.bytes", "256Mi")
			records := recordsOf(c.records, c.size)
			b.SetBytes(int64(inFlight * len(records)))
			exchange(b, dial(b, d.addr), slices.Repeat(frameOf(produceRequest("t", 0, records)), inFlight), inFlight)
		})
	}
}

func BenchmarkFetch(b *testing.B) {
	for _, count := range []int{1, 1000} {
		b.Run(fmt.Sprintf("%dx1024B", count), func(b *testing.B) {
			d := startDaemon(b, nil)
			d.createTopic("t", 1)
			c, records := dial(b, d.addr), recordsOf(count, 1024)
			c.ask(produceRequest("t", 0, records))
			b.SetBytes(int64(len(records)))
			exchange(b, c, frameOf(fetchRequest("t", 0, 0)), 1)
		})
	}
}

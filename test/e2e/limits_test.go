//go:build e2e

package e2e

import (
	"encoding/binary"
	"errors"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cordwood-io/cordwood/test/internal/await"
	"github.com/cordwood-io/cordwood/test/internal/kafkatest"
	"github.com/cordwood-io/cordwood/test/internal/nodetest"
	"github.com/cordwood-io/cordwood/test/internal/process"
	"github.com/cordwood-io/cordwood/test/internal/rawkafka"
)

// The daemon has the default memory limit. Each kind of excess stays in place while the next is added.
func TestExcessiveClientsNeitherKillADaemonNorStarveAnOrdinaryOne(t *testing.T) {
	t.Parallel()
	ns := nodetest.New(t)
	ordinary := startTopic(ns, "orders", "{partitions: 2}")
	sibling(ordinary, 1).Produce(t, largeValues(16<<10))
	pid, address := ns.PID(ordersPod), net.JoinHostPort(ns.Pods("orders")[0].Status.PodIP, "9092")

	var written []string
	expectServed := func(beside string) {
		t.Helper()
		// Large enough to need its share of the memory for requests.
		start, values := time.Now(), kafkatest.Values(beside, 5000)
		ordinary.Produce(t, values)
		written = append(written, values...)
		ordinary.Expect(t, written)
		t.Logf("beside %s a client was served in %v, and the daemon's peak is %d MiB",
			beside, time.Since(start).Round(10*time.Millisecond), process.Read(t, pid).PeakResident>>20)
	}
	// send leaves the connections open, and never reads from them. The daemon may refuse any of what is sent.
	var sending sync.WaitGroup
	t.Cleanup(sending.Wait)
	send := func(count int, data []byte) (conns []*rawkafka.Conn) {
		for range count {
			conn := rawkafka.Dial(t, address, nil)
			sending.Go(func() { _, _ = conn.Write(data) })
			conns = append(conns, conn)
		}
		return conns
	}
	produceOf := func(claimed uint32, sent int) []byte {
		return append(binary.BigEndian.AppendUint32(nil, claimed), make([]byte, sent)...)
	}

	for _, conn := range send(2000, rawkafka.Frame(&kmsg.ApiVersionsRequest{})) {
		var versions kmsg.ApiVersionsResponse
		if err := conn.Receive(&versions); err != nil || len(versions.ApiKeys) == 0 {
			t.Fatalf("one of 2,000 connections got %+v and %v", versions, err)
		}
	}
	expectServed("2,000 connections")

	for _, conn := range send(50, produceOf(1<<31-1, 64)) {
		if err := errors.Join(conn.SetReadDeadline(time.Now().Add(await.Timeout)), awaitClosed(conn)); err != nil {
			t.Fatalf("after a frame of 2 GiB: %v", err)
		}
	}
	send(200, produceOf(30<<20, 100))
	send(30, produceOf(30<<20, 1<<20))
	expectServed("oversized and truncated frames")

	var fetches []byte
	for range 20 {
		fetches = append(fetches, rawkafka.Frame(rawkafka.Fetch("orders", 1, 0, 16<<20))...)
	}
	send(100, fetches)
	expectServed("clients that never read")

	bomb := func(records int) []byte {
		return rawkafka.Frame(rawkafka.Produce("orders", 1, rawkafka.Batch(t, kgo.ZstdCompression(), records, make([]byte, 1<<20))))
	}
	within, beyond := send(10, bomb(24)), send(10, bomb(200))
	expectServed("batches that expand a thousandfold")
	for i, conn := range append(within, beyond...) {
		want := int16(0)
		if i >= len(within) {
			want = kerr.MessageTooLarge.Code
		}
		answer := kmsg.ProduceResponse{Version: rawkafka.ProduceVersion}
		if err := conn.Receive(&answer); err != nil || answer.Topics[0].Partitions[0].ErrorCode != want {
			t.Fatalf("batch %d got %+v and %v, want code %d", i, answer, err, want)
		}
	}
	expectServed("all that is left")
	if now := ns.PID(ordersPod); now != pid {
		t.Errorf("the daemon was process %d and is now %d", pid, now)
	}
}

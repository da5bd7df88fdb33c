package storaged

import (
	"context"
	"encoding/binary"
	"io"
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/xdg-go/scram"
	"go.uber.org/goleak"

	"github.com/cordwood-io/cordwood/storaged/internal/access"
	"github.com/cordwood-io/cordwood/storaged/internal/batch"
	"github.com/cordwood-io/cordwood/storaged/internal/cluster"
	"github.com/cordwood-io/cordwood/storaged/internal/cluster/standalone"
	"github.com/cordwood-io/cordwood/storaged/internal/server"
)

func TestMain(m *testing.M) {
	// The fuzzer's own handler of interrupts outlives the tests.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("os/signal.NotifyContext.func1"))
}

// patience is reached only by a failing test.
const patience = time.Minute

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// testDaemon is a standalone daemon in the test's process, with an open port.
type testDaemon struct {
	*daemon
	t    testing.TB
	addr string
}

func startDaemon(t testing.TB, config map[string]string) *testDaemon {
	t.Helper()
	settings := cluster.NewSettings(128<<20, 1000)
	settings.LogDirs, settings.OffsetsPartitions, settings.Groups.InitialRebalanceDelay = []string{t.TempDir()}, 1, 0
	must(settings.Apply(config))
	options := standalone.Options{Host: "127.0.0.1", Settings: settings, Logger: slog.New(slog.DiscardHandler)}
	d := &testDaemon{daemon: must(startStandalone(context.Background(), options, prometheus.NewRegistry())), t: t}
	t.Cleanup(func() {
		for _, err := range []error{d.handOver(), d.close()} {
			if err != nil {
				t.Error(err)
			}
		}
	})
	d.addr = d.listen(server.Endpoint{})
	return d
}

func (d *testDaemon) listen(endpoint server.Endpoint) string {
	socket := must(net.Listen("tcp", "127.0.0.1:0"))
	endpoint.Port = int32(socket.Addr().(*net.TCPAddr).Port)
	go func() {
		if err := d.server.Serve(socket, endpoint); err != nil {
			d.t.Error(err)
		}
	}()
	return socket.Addr().String()
}

// createTopic takes config as keys and values in turn.
func (d *testDaemon) createTopic(name string, partitions int32, config ...string) {
	d.t.Helper()
	topic := cluster.NewTopic{Name: name, Partitions: partitions, Replicas: 1, Config: map[string]string{}}
	for i := 0; i < len(config); i += 2 {
		topic.Config[config[i]] = config[i+1]
	}
	must(d.server.Cluster.CreateTopic(context.Background(), topic, false))
}

// client sends requests exactly as they are given, and never retries.
type client struct {
	net.Conn
	t testing.TB
}

func dial(t testing.TB, addr string) *client {
	c := &client{Conn: must(net.Dial("tcp", addr)), t: t}
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func frameOf(request kmsg.Request) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("test")).AppendRequest(nil, request, 7)
}

func (c *client) send(requests ...kmsg.Request) {
	var frames []byte
	for _, request := range requests {
		frames = append(frames, frameOf(request)...)
	}
	must(c.Write(frames))
}

func (c *client) readFrame() ([]byte, error) {
	if err := c.SetReadDeadline(time.Now().Add(patience)); err != nil {
		return nil, err
	}
	var size uint32
	if err := binary.Read(c, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	frame := make([]byte, size)
	_, err := io.ReadFull(c, frame)
	return frame, err
}

// receive reads the answer to request, and checks that no byte of it is left over.
func (c *client) receive(request kmsg.Request) kmsg.Response {
	c.t.Helper()
	frame, err := c.readFrame()
	if err != nil {
		c.t.Fatalf("no answer to %s v%d: %v", kmsg.NameForKey(request.Key()), request.GetVersion(), err)
	}
	body, response := frame[4:], request.ResponseKind()
	if request.IsFlexible() && kmsg.Key(request.Key()) != kmsg.ApiVersions {
		body = body[1:]
	}
	if err := response.ReadFrom(body); err != nil || len(response.AppendTo(nil)) != len(body) {
		c.t.Fatalf("bad answer to %s v%d: %v in %x", kmsg.NameForKey(request.Key()), request.GetVersion(), err, body)
	}
	return response
}

func (c *client) ask(request kmsg.Request) kmsg.Response {
	c.t.Helper()
	c.send(request)
	return c.receive(request)
}

func (c *client) wantClosed(why string) {
	c.t.Helper()
	frame, err := c.readFrame()
	if timeout, ok := err.(net.Error); err == nil || ok && timeout.Timeout() { //nolint:errorlint // straight from the socket
		c.t.Errorf("%s: the connection stayed open (answer %x, error %v)", why, frame, err)
	}
}

// logIn returns the error with which the daemon refuses, if it does.
func (c *client) logIn(name, password string) error {
	c.t.Helper()
	c.ask(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: access.ScramSHA512})
	conversation := must(scram.SHA512.NewClient(name, password, "")).WithMinIterations(1).NewConversation()
	for message := must(conversation.Step("")); !conversation.Done(); {
		answer := c.ask(&kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: []byte(message)}).(*kmsg.SASLAuthenticateResponse)
		if answer.ErrorCode != 0 {
			return cluster.Refuse(kerr.TypedErrorForCode(answer.ErrorCode), "%s", *answer.ErrorMessage)
		}
		message = must(conversation.Step(string(answer.SASLAuthBytes)))
	}
	return nil
}

func batchOf(producer *batch.Producer, values ...string) []byte {
	builder := batch.Builder{Producer: producer}
	for _, value := range values {
		builder.Add(time.Now().UnixMilli(), nil, []byte(value))
	}
	return builder.Build()
}

func produceRequest(topic string, partition int32, records []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Version: 12, Acks: -1, TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: records}}},
	}}
}

func produced(response kmsg.Response) kmsg.ProduceResponseTopicPartition {
	return response.(*kmsg.ProduceResponse).Topics[0].Partitions[0]
}

func fetchRequest(topic string, offset int64, partitions ...int32) *kmsg.FetchRequest {
	request := kmsg.NewPtrFetchRequest()
	request.Version, request.MinBytes, request.Topics = 12, 1, []kmsg.FetchRequestTopic{{Topic: topic}}
	for _, index := range partitions {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = index, offset, 1<<20
		request.Topics[0].Partitions = append(request.Topics[0].Partitions, p)
	}
	return request
}

func fetched(response kmsg.Response) []kmsg.FetchResponseTopicPartition {
	return response.(*kmsg.FetchResponse).Topics[0].Partitions
}

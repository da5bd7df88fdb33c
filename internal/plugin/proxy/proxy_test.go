package proxy

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// answerFrame encodes an answer as a broker does.
func answerFrame(answer kmsg.Response, correlationID int32) []byte {
	frame := binary.BigEndian.AppendUint32(make([]byte, sizeBytes), uint32(correlationID))
	if answer.IsFlexible() && answer.Key() != kmsg.ApiVersions.Int16() {
		frame = append(frame, 0)
	}
	frame = answer.AppendTo(frame)
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-sizeBytes))
	return frame
}

// plantAddresses gives every struct with a Host and a Port, at the top of an answer or in its lists, an address.
func plantAddresses(v reflect.Value, host string, port int32) {
	if v.FieldByName("Host").IsValid() && v.FieldByName("Port").IsValid() {
		v.FieldByName("Host").SetString(host)
		v.FieldByName("Port").SetInt(int64(port))
	}
	for _, field := range v.Fields() {
		if field.Kind() == reflect.Slice && field.Type().Elem().Kind() == reflect.Struct {
			field.Set(reflect.MakeSlice(field.Type(), 1, 1))
			plantAddresses(field.Index(0), host, port)
		}
	}
}

func TestEveryAddressInEveryVersionIsRewritten(t *testing.T) {
	for _, key := range []kmsg.Key{kmsg.Metadata, kmsg.FindCoordinator, kmsg.DescribeCluster, kmsg.Produce, kmsg.Fetch, kmsg.ListOffsets} {
		for version := range key.Response().MaxVersion() + 1 {
			frameAt := func(host string, port int32) []byte {
				answer := key.Response()
				answer.SetVersion(version)
				plantAddresses(reflect.ValueOf(answer).Elem(), host, port)
				return answerFrame(answer, 5)
			}
			got, err := rewrite(frameAt("daemon.svc", 9092), request{key, version, 5}, func(_ int32, host *string, port *int32) error {
				*host, *port = loopback, 7
				return nil
			})
			if want := frameAt(loopback, 7); err != nil || string(got) != string(want) {
				t.Errorf("%s v%d: got %q, %v, want %q", key.Name(), version, got, err, want)
			}
		}
	}
}

func TestVersionsThatThePluginCannotReadAreNotOffered(t *testing.T) {
	offered := &kmsg.ApiVersionsResponse{Version: 3, ApiKeys: []kmsg.ApiVersionsResponseApiKey{
		{ApiKey: kmsg.Metadata.Int16(), MaxVersion: 99}, {ApiKey: kmsg.Heartbeat.Int16(), MaxVersion: 99},
	}}
	got, err := rewrite(answerFrame(offered, 1), request{kmsg.ApiVersions, 3, 1}, nil)
	offered.ApiKeys[0].MaxVersion = kmsg.Metadata.Response().MaxVersion()
	if want := answerFrame(offered, 1); err != nil || string(got) != string(want) {
		t.Errorf("got %q, %v, want %q", got, err, want)
	}

	refusal := answerFrame(&kmsg.ApiVersionsResponse{ErrorCode: 35, ApiKeys: offered.ApiKeys}, 1)
	if got, err := rewrite(refusal, request{kmsg.ApiVersions, 4, 1}, nil); err != nil || string(got) != string(refusal) {
		t.Errorf("a refusal in the layout of version 0 became %q, %v", got, err)
	}
}

// rig is a proxy whose remote ends are held by the test.
type rig struct {
	*Proxy
	t      *testing.T
	dialed chan remote
	lines  chan string
}

type remote struct {
	net.Conn
	address string
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, dialed: make(chan remote, 8), lines: make(chan string, 64)}
	var err error
	r.Proxy, err = Start(t.Context(), Options{Bootstrap: "bootstrap:1", Notify: func(line string) { r.lines <- line }, Dial: func(_ context.Context, address string) (net.Conn, error) {
		if strings.HasPrefix(address, "gone") {
			return nil, errors.New("no such pod")
		}
		near, far := net.Pipe()
		r.dialed <- remote{far, address}
		return near, nil
	}})
	r.check(err)
	t.Cleanup(func() { r.check(r.Wait()) })
	return r
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) dial(address string) net.Conn {
	conn, err := net.Dial("tcp", address)
	r.check(err)
	r.check(conn.SetDeadline(time.Now().Add(time.Minute)))
	r.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (r *rig) send(client net.Conn, server remote, req kmsg.Request, correlationID int32) {
	sent := kmsg.NewRequestFormatter(kmsg.FormatterClientID("test")).AppendRequest(nil, req, correlationID)
	_, err := client.Write(sent)
	r.check(err)
	got, err := readFrame(server)
	if err != nil || string(got) != string(sent) {
		r.t.Fatalf("the request arrived as %q, %v", got, err)
	}
}

// announce has the broker name one daemon in Metadata, and returns the address that the client is given for it.
func (r *rig) announce(client net.Conn, server remote, id int32, host string) string {
	r.send(client, server, &kmsg.MetadataRequest{Version: 1}, 77)
	answer := &kmsg.MetadataResponse{Version: 1, Brokers: []kmsg.MetadataResponseBroker{{NodeID: id, Host: host, Port: 9092}}}
	_, err := server.Write(answerFrame(answer, 77))
	r.check(err)
	frame, err := readFrame(client)
	r.check(err)
	r.check(answer.ReadFrom(frame[2*sizeBytes:]))
	return fmt.Sprintf("%s:%d", answer.Brokers[0].Host, answer.Brokers[0].Port)
}

func (r *rig) expectClosed(client net.Conn, reason string) {
	r.t.Helper()
	_, _ = io.Copy(io.Discard, client) // ends in EOF or a reset
	for line := range r.lines {
		if strings.HasPrefix(line, "Closed") {
			if !strings.Contains(line, reason) {
				r.t.Errorf("%q does not say %q", line, reason)
			}
			return
		}
	}
}

func TestFollowsDaemonsThatComeAndGo(t *testing.T) {
	r := newRig(t)
	client := r.dial(r.Address())
	server := <-r.dialed
	first, second := r.announce(client, server, 0, "gone.svc"), r.announce(client, server, 1, "b.svc")
	for _, address := range []string{r.Address(), first, second} {
		if !strings.HasPrefix(address, "127.0.0.1:") {
			t.Errorf("%s is not on loopback", address)
		}
	}
	r.expectClosed(r.dial(first), "no such pod")
	if reused := r.announce(client, server, 0, "c.svc"); reused != first {
		t.Errorf("broker 0 moved from %s to %s", first, reused)
	}
	for local, want := range map[string]string{first: "c.svc:9092", second: "b.svc:9092"} {
		r.dial(local)
		if got := (<-r.dialed).address; got != want {
			t.Errorf("%s leads to %s, want %s", local, got, want)
		}
	}
}

func TestProduceWithoutAcksAwaitsNoAnswer(t *testing.T) {
	r := newRig(t)
	client := r.dial(r.Address())
	server := <-r.dialed
	for i := range int32(maxInFlight + 1) {
		r.send(client, server, &kmsg.ProduceRequest{Version: int16(i % 13), Acks: 0, TimeoutMillis: -1}, i)
	}
	if address := r.announce(client, server, 0, "a.svc"); !strings.HasPrefix(address, loopback) {
		t.Errorf("the next answer was not rewritten: %s", address)
	}
}

func TestOtherProtocolsAreTurnedAway(t *testing.T) {
	r := newRig(t)
	for input, reason := range map[string]string{"GET / HTTP/1.1\r\n\r\n": "must use PLAINTEXT", "\x00\x00\x00\x01x": "not a Kafka request"} {
		client := r.dial(r.Address())
		_, err := client.Write([]byte(input))
		r.check(err)
		r.expectClosed(client, reason)
	}
}

func TestBusyPortIsExplained(t *testing.T) {
	address, err := net.ResolveTCPAddr("tcp", newRig(t).Address())
	if err != nil {
		t.Fatal(err)
	}
	if _, err := Start(t.Context(), Options{Port: address.Port}); err == nil || !strings.Contains(err.Error(), "--port") {
		t.Errorf("got %v", err)
	}
}

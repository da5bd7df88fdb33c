package replication

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/cordwood-io/cordwood/storaged/internal/replication/isr"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs/crashfs"
)

func selfSigned(t *testing.T) *tls.Config {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}}
}

func TestPeerPortAdmitsOnlyDaemonsOfTheCluster(t *testing.T) {
	c := newCluster(t, defaults(), "a", "b")
	c.start("b", crashfs.New(1))
	address := c.peers["b"].Address
	for name, want := range map[string]struct {
		credentials
		problem string
	}{
		"the right secret":  {credentials{"a", []byte("secret"), nil, 1, 1}, ""},
		"a later release":   {credentials{"a", []byte("secret"), nil, 1, 2}, ""},
		"another secret":    {credentials{"a", []byte("guess"), nil, 1, 1}, "same secret"},
		"no common version": {credentials{"a", []byte("secret"), nil, 2, 3}, "protocol versions"},
	} {
		conn, err := net.Dial("tcp", address)
		must(t, err)
		_, peer, err := want.handshake(conn, true)
		if want.problem == "" && peer != "b" || want.problem != "" && (err == nil || !strings.Contains(err.Error(), want.problem)) {
			t.Errorf("%s: met %q, %v", name, peer, err)
		}
		hangUp(conn)
	}

	conn, err := net.Dial("tcp", address)
	must(t, err)
	defer hangUp(conn)
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	_, err = conn.Write(appendHeader(nil, wireID{topic: ordersID}, &isr.Message{Kind: isr.Fetch}, 0))
	must(t, err)
	if answer, _ := io.ReadAll(conn); len(answer) > 0 {
		t.Errorf("a fetch with no handshake got %q", answer)
	}
}

func TestReplicationOverTLS(t *testing.T) {
	c := newCluster(t, defaults(), "a", "b")
	c.tls = selfSigned(t)
	c.start("a", crashfs.New(1))
	c.start("b", crashfs.New(2))
	c.awaitInSync("a", "b").write("private")
	c.mustHold("private")

	conn, err := net.Dial("tcp", c.peers["b"].Address)
	must(t, err)
	defer hangUp(conn)
	if _, _, err := (credentials{"a", []byte("secret"), nil, 1, 1}).handshake(conn, true); err == nil {
		t.Fatal("plaintext was accepted")
	}
}

func FuzzPeerStream(f *testing.F) {
	msg := isr.Message{Kind: isr.Records, Epoch: 1, LastEpoch: -1, Session: 2, Incarnation: 3, Offset: 4, LogStart: 5, HighWatermark: 6, EpochStart: 7, Batches: []byte("abc")}
	frame := append(appendHeader(nil, wireID{ordersID, 8}, &msg, 3), msg.Batches...)
	if id, got, err := newFrameReader(bytes.NewReader(frame)).read(); err != nil || id != (wireID{ordersID, 8}) || !reflect.DeepEqual(got, msg) {
		f.Fatalf("read back %v, %+v, %v", id, got, err)
	}
	f.Add(frame)
	f.Add(append([]byte{0x7f}, frame[1:]...))
	f.Add(credentials{name: "a"}.hello())
	f.Fuzz(func(t *testing.T, stream []byte) {
		if hello, err := readHello(bytes.NewReader(stream)); err == nil && !bytes.HasPrefix(stream, hello) {
			t.Fatalf("read the hello %q", hello)
		}
		var again []byte
		frames := newFrameReader(bytes.NewReader(stream))
		for id, msg, err := frames.read(); err == nil; id, msg, err = frames.read() {
			again = append(appendHeader(again, id, &msg, len(msg.Batches)), msg.Batches...)
		}
		if !bytes.HasPrefix(stream, again) {
			t.Fatalf("the frames encode as %q", again)
		}
	})
}

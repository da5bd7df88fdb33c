//go:build interop

package interop

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cordwood-io/cordwood/test/internal/await"
)

// A peer sends requests to a broker exactly as given: no retries, no routing, no choice of version.
type peer struct {
	t        *testing.T
	addr     string
	clientID string
	conn     net.Conn
}

// send writes a request, and returns a function that reads its answer: nil if the broker hung up instead.
func (p *peer) send(request kmsg.Request) (receive func() kmsg.Response) {
	p.t.Helper()
	if p.conn == nil {
		conn, err := net.DialTimeout("tcp", p.addr, await.Timeout)
		if err != nil {
			p.t.Fatal(err)
		}
		p.t.Cleanup(func() { _ = conn.Close() })
		p.conn = conn
	}
	frame := kmsg.NewRequestFormatter(kmsg.FormatterClientID(p.clientID)).AppendRequest(nil, request, 1)
	_, writeErr := p.conn.Write(frame)
	return func() kmsg.Response {
		p.t.Helper()
		response, err := p.read(request)
		if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
			p.conn = nil
			return nil
		}
		if err = errors.Join(writeErr, err); err != nil {
			p.t.Fatalf("%s v%d to %s: %v", kmsg.NameForKey(request.Key()), request.GetVersion(), p.addr, err)
		}
		return response
	}
}

func (p *peer) read(request kmsg.Request) (kmsg.Response, error) {
	if err := p.conn.SetReadDeadline(time.Now().Add(await.Timeout)); err != nil {
		return nil, err
	}
	var size uint32
	if err := binary.Read(p.conn, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(p.conn, body); err != nil {
		return nil, fmt.Errorf("the answer is cut short: %v", err) //nolint:errorlint // this EOF is not a clean hang-up
	}
	reader := kbin.Reader{Src: body}
	reader.Int32() // the correlation id
	response := request.ResponseKind()
	if kmsg.Key(request.Key()) != kmsg.ApiVersions {
		if request.IsFlexible() {
			kmsg.SkipTags(&reader)
		}
	} else if request.GetVersion() > request.MaxVersion() {
		response.SetVersion(0)
	}
	return response, response.ReadFrom(reader.Src)
}

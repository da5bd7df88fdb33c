package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"
)

const (
	// lingerTimeout is how long a closing tunnel waits for the pod's last word.
	lingerTimeout = 2 * time.Second
	maxErrorBytes = 4 << 10
)

// DialPod connects to a port of a pod through the API server, as kubectl port-forward does but with no local listener.
// Each connection has a tunnel of its own: streams that share one have no flow control, so a slow reader would stall
// them all.
func (c *Client) DialPod(ctx context.Context, pod string, port int) (net.Conn, error) {
	type result struct {
		conn net.Conn
		err  error
	}
	done := make(chan result)
	go func() { // client-go's dialers take no context
		conn, err := c.openTunnel(pod, port)
		select {
		case done <- result{conn, err}:
		case <-ctx.Done():
			if err == nil {
				_ = conn.Close()
			}
		}
	}()
	var r result
	select {
	case r = <-done:
	case <-ctx.Done():
		r.err = ctx.Err()
	}
	if r.err != nil {
		return nil, fmt.Errorf("port-forward to pod %s: %w", pod, r.err)
	}
	return r.conn, nil
}

func (c *Client) openTunnel(pod string, port int) (net.Conn, error) {
	url := Pods.request(c, http.MethodPost).Name(pod).SubResource("portforward").URL()
	overWebsocket, err := portforward.NewSPDYOverWebsocketDialerForStreaming(url, c.config)
	if err != nil {
		return nil, err
	}
	transport, upgrader, err := spdy.RoundTripperFor(c.config)
	if err != nil {
		return nil, err
	}
	direct := spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, url)
	session, _, err := portforward.NewFallbackDialerForStreaming(overWebsocket, direct, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	}).Dial(portforward.PortForwardProtocolV1Name)
	if err != nil {
		return nil, err
	}
	complaints, err := openStream(session, corev1.StreamTypeError, port)
	if err != nil {
		return nil, errors.Join(err, session.Close())
	}
	data, err := openStream(session, corev1.StreamTypeData, port)
	if err != nil {
		return nil, errors.Join(err, session.Close())
	}
	near, far := net.Pipe()
	t := &tunnel{Conn: near}
	go t.relay(far, session, data, complaints)
	return t, nil
}

func openStream(session httpstream.Connection, kind string, port int) (httpstream.Stream, error) {
	headers := http.Header{}
	headers.Set(corev1.StreamType, kind)
	headers.Set(corev1.PortHeader, strconv.Itoa(port))
	headers.Set(corev1.PortForwardRequestIDHeader, "0")
	return session.CreateStream(headers)
}

// tunnel is the near end of a pipe, which supplies the deadlines that streams lack.
type tunnel struct {
	net.Conn
	complaint atomic.Pointer[string] // what the kubelet said went wrong, such as a refused connection
}

func (t *tunnel) Read(p []byte) (int, error) {
	n, err := t.Conn.Read(p)
	if complaint := t.complaint.Load(); err != nil && complaint != nil {
		err = fmt.Errorf("%s: %w", *complaint, err)
	}
	return n, err
}

// relay copies both ways until either end closes. A failed copy reaches the user of the tunnel as its end.
func (t *tunnel) relay(far net.Conn, session httpstream.Connection, data, complaints httpstream.Stream) {
	hangUp := func() {
		_ = data.Reset()
		_ = session.Close()
	}
	complained := make(chan struct{})
	go func() {
		defer close(complained)
		_ = complaints.Close() // our half, which carries nothing
		if text, _ := io.ReadAll(io.LimitReader(complaints, maxErrorBytes)); len(text) > 0 {
			t.complaint.Store(new(string(text)))
		}
	}()
	go func() {
		_, _ = io.Copy(data, far)
		_ = data.Close()
		time.AfterFunc(lingerTimeout, hangUp)
	}()
	_, _ = io.Copy(far, data)
	select {
	case <-complained:
	case <-time.After(lingerTimeout):
	}
	_ = far.Close()
}

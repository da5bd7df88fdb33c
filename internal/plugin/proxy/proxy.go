// Package proxy serves a Kafka cluster on loopback. A Kafka client connects to whichever addresses the brokers tell it,
// so the proxy gives each broker a local port and writes that port into the answers.
package proxy

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"strconv"
	"sync"
)

const (
	// loopback is the only address served: whoever reaches the proxy acts with its user's rights.
	loopback = "127.0.0.1"
	// maxBrokers bounds the ports that answers can make the proxy open.
	maxBrokers = 4096
)

// Options says where a proxy leads.
type Options struct {
	// Port is the local bootstrap port; 0 picks a free one. Broker N gets Port+1+N if that is free, so that clients
	// find it again after the proxy restarts.
	Port int
	// Bootstrap is the remote address behind Port.
	Bootstrap string
	// Dial connects to a remote address.
	Dial func(ctx context.Context, address string) (net.Conn, error)
	// Notify gets a line for each broker that appears and each connection that fails. Calls do not overlap.
	Notify func(line string)
}

// Proxy is a running proxy.
type Proxy struct {
	options Options
	address string
	ctx     context.Context // ends every listener and connection
	stop    context.CancelCauseFunc
	running sync.WaitGroup

	mu      sync.Mutex // guards brokers and their fields, and serialises Notify
	brokers map[int32]*broker
}

// broker keeps its port for the life of the proxy. Ids are reused, so the next daemon with this one takes it over.
type broker struct {
	port   int32
	remote string
}

// Start listens, and serves until ctx ends.
func Start(ctx context.Context, options Options) (*Proxy, error) {
	p := &Proxy{options: options, brokers: map[int32]*broker{}}
	listener, err := listen(ctx, options.Port)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another port with --port", err)
	}
	p.address = listener.Addr().String()
	p.ctx, p.stop = context.WithCancelCause(ctx)
	p.running.Go(func() { p.serve(listener, &broker{remote: options.Bootstrap}) })
	return p, nil
}

// Address is the bootstrap address for clients.
func (p *Proxy) Address() string { return p.address }

// Wait returns once the proxy has stopped and closed everything, with an error if a listener failed.
func (p *Proxy) Wait() error {
	p.running.Wait()
	if err := context.Cause(p.ctx); errors.Is(err, errAccept) {
		return err
	}
	return nil
}

var errAccept = errors.New("accepting a connection")

func listen(ctx context.Context, port int) (net.Listener, error) {
	return new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(loopback, strconv.Itoa(port)))
}

func (p *Proxy) serve(listener net.Listener, target *broker) {
	context.AfterFunc(p.ctx, func() { _ = listener.Close() })
	for {
		client, err := listener.Accept()
		if err != nil {
			p.stop(fmt.Errorf("%w: %w", errAccept, err)) // no effect if the proxy is stopping already
			return
		}
		p.running.Go(func() {
			defer func() { _ = client.Close() }()
			p.mu.Lock()
			remote := target.remote
			p.mu.Unlock()
			if err := p.connect(client, remote); err != nil && p.ctx.Err() == nil {
				p.mu.Lock()
				defer p.mu.Unlock()
				p.options.Notify(fmt.Sprintf("Closed a connection to %s: %v", remote, err))
			}
		})
	}
}

func (p *Proxy) connect(client net.Conn, remote string) error {
	server, err := p.options.Dial(p.ctx, remote)
	if err != nil {
		return err
	}
	return relay(p.ctx, client, server, p.localize)
}

// localize replaces a broker's address with the local one that leads to it, listening there first if the broker is new.
func (p *Proxy) localize(id int32, host *string, port *int32) error {
	if id < 0 || *host == "" { // an answer that names no broker
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	b := p.brokers[id]
	if b == nil {
		listener, err := p.listenFor(id)
		if err != nil {
			return fmt.Errorf("no local port for broker %d: %w", id, err)
		}
		b = &broker{port: int32(listener.Addr().(*net.TCPAddr).AddrPort().Port())}
		p.brokers[id] = b
		p.running.Go(func() { p.serve(listener, b) })
	}
	if remote := net.JoinHostPort(*host, strconv.Itoa(int(*port))); remote != b.remote {
		b.remote = remote
		p.options.Notify(fmt.Sprintf("Broker %d: %s:%d -> %s", id, loopback, b.port, remote))
	}
	*host, *port = loopback, b.port
	return nil
}

func (p *Proxy) listenFor(id int32) (net.Listener, error) {
	if len(p.brokers) >= maxBrokers {
		return nil, fmt.Errorf("the proxy serves at most %d brokers", maxBrokers)
	}
	if wanted := p.options.Port + 1 + int(id); p.options.Port != 0 && wanted <= math.MaxUint16 {
		if listener, err := listen(p.ctx, wanted); err == nil {
			return listener, nil
		}
	}
	return listen(p.ctx, 0)
}

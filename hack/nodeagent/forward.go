//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"runtime"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// listenIn listens in another network namespace. A socket stays in the namespace where it was made.
func listenIn(namespaceFile, address string) (net.Listener, error) {
	var listener net.Listener
	var group errgroup.Group
	group.Go(func() error {
		// Never unlocked, so the thread ends with this goroutine and nothing else runs over there.
		runtime.LockOSThread()
		fd, err := unix.Open(namespaceFile, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		defer unix.Close(fd) //nolint:errcheck // only read
		if err := unix.Setns(fd, unix.CLONE_NEWNET); err != nil {
			return err
		}
		listener, err = net.Listen("tcp", address)
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, fmt.Errorf("listen on %s in %s: %w", address, namespaceFile, err)
	}
	return listener, nil
}

// A forwarder passes connections on unread, so the API server still authenticates each of them.
type forwarder struct {
	listener net.Listener
	target   string
}

func (f forwarder) Start(ctx context.Context) error {
	context.AfterFunc(ctx, func() { _ = f.listener.Close() })
	for {
		client, err := f.listener.Accept()
		if err != nil {
			if ctx.Err() != nil {
				return nil //nolint:nilerr // closed on purpose
			}
			return err
		}
		go f.relay(client)
	}
}

// relay reports any failure by closing the connection, as a server that went away would.
func (f forwarder) relay(client net.Conn) {
	server, err := net.Dial("tcp", f.target)
	if err != nil {
		_ = client.Close()
		return
	}
	pipe := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go pipe(server, client)
	pipe(client, server)
}

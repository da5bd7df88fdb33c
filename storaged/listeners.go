package storaged

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/storaged/internal/access"
	"github.com/cordwood-io/cordwood/storaged/internal/cluster/kube"
	"github.com/cordwood-io/cordwood/storaged/internal/server"
)

const listenRetry = time.Second

// accessSource is the part of kube.Source that listeners need.
type accessSource interface {
	Access() *kube.Access
	AccessChanged() <-chan struct{}
	SetListeners(open []v1alpha1.Listener)
}

// listeners keeps a pod's client ports as the cluster wants them.
type listeners struct {
	source accessSource
	server *server.Server
	logger *slog.Logger
	// address is where to listen for a port.
	address func(port int) string

	open map[int32]*openListener
	// allOpen may be read by any goroutine.
	allOpen atomic.Bool
}

type openListener struct {
	v1alpha1.Listener
	socket net.Listener
	// served is closed once the listener's connections are cut, or left to the server's shutdown.
	served chan struct{}
}

// follow applies changes until ctx ends. The server closes what is open then.
// failed is the error of the apply before it.
func (l *listeners) follow(ctx context.Context, failed error) {
	for reported := ""; ; failed = l.apply(ctx) {
		var retry <-chan time.Time
		if failed == nil {
			reported = ""
		} else {
			if failed.Error() != reported {
				reported = failed.Error()
				l.logger.Error("cannot open a listener; trying again", "error", failed)
			}
			retry = time.After(listenRetry)
		}
		select {
		case <-l.source.AccessChanged():
		case <-retry:
		case <-ctx.Done():
			return
		}
	}
}

// apply closes before it opens, so that nobody stays in under a port's old rules.
func (l *listeners) apply(ctx context.Context) error {
	wanted := l.source.Access().Listeners
	var errs []error
	for port, open := range l.open {
		if !slices.ContainsFunc(wanted, open.sameRules) {
			errs = append(errs, open.socket.Close())
			<-open.served
			delete(l.open, port)
			l.logger.Info("closed a listener and its connections", "port", port)
		}
	}
	var serving []v1alpha1.Listener
	for _, listener := range wanted {
		if l.open[listener.Port] == nil {
			if err := l.start(ctx, listener); err != nil {
				errs = append(errs, fmt.Errorf("listener %s: %w", listener.Name, err))
				continue
			}
		}
		serving = append(serving, listener)
	}
	l.source.SetListeners(serving)
	l.allOpen.Store(len(serving) == len(wanted))
	return errors.Join(errs...)
}

// sameRules ignores the name, which clients never see.
func (o *openListener) sameRules(other v1alpha1.Listener) bool {
	other.Name = o.Name
	return other == o.Listener
}

func (l *listeners) start(ctx context.Context, listener v1alpha1.Listener) error {
	socket, err := listen(ctx, l.address(int(listener.Port)))
	if err != nil {
		return err
	}
	endpoint := server.Endpoint{Port: listener.Port}
	if listener.TLS {
		endpoint.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return l.source.Access().TLS, nil }}
	}
	if listener.NeedsLogin() {
		endpoint.Users = func() *access.Users { return l.source.Access().Users }
	}
	open := &openListener{Listener: listener, socket: socket, served: make(chan struct{})}
	l.open[listener.Port] = open
	go func() {
		defer close(open.served)
		if err := l.server.Serve(socket, endpoint); err != nil {
			l.logger.Error("a listener ended", "port", listener.Port, "error", err)
		}
	}()
	l.logger.Info("listening", "listener", listener.Name, "port", listener.Port, "tls", listener.TLS, "login", listener.NeedsLogin())
	return nil
}

// peerTLS encrypts traffic between daemons once no plaintext listener is left.
func peerTLS(source accessSource) func() *tls.Config {
	return func() *tls.Config {
		if current := source.Access(); current.Encrypted() {
			return current.TLS
		}
		return nil
	}
}

// publicOnly shows the network only probes and metrics, since the HTTP port has
// no login and is open to all. Other routes answer kubectl port-forward, which
// comes from localhost; Istio's sidecar comes from 127.0.0.6.
func publicOnly(routes http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		remote, err := netip.ParseAddrPort(r.RemoteAddr)
		local := err == nil && (remote.Addr().Unmap() == netip.AddrFrom4([4]byte{127, 0, 0, 1}) || remote.Addr() == netip.IPv6Loopback())
		if !local && !slices.Contains([]string{"/healthz", "/readyz", "/metrics"}, r.URL.Path) {
			http.Error(w, "only /healthz, /readyz and /metrics are public; use kubectl port-forward", http.StatusForbidden)
			return
		}
		routes.ServeHTTP(w, r)
	})
}

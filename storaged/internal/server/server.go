// Package server answers Kafka's protocol. Each API has a file, and apis.go has
// the one table of what is served. Package wire beneath it owns the sockets.
package server

import (
	"crypto/tls"
	"log/slog"
	"net"

	"github.com/cordwood-io/cordwood/storaged/internal/access"
	"github.com/cordwood-io/cordwood/storaged/internal/cluster"
	"github.com/cordwood-io/cordwood/storaged/internal/group"
	"github.com/cordwood-io/cordwood/storaged/internal/logdirs"
	"github.com/cordwood-io/cordwood/storaged/internal/metrics"
	"github.com/cordwood-io/cordwood/storaged/internal/replication"
	"github.com/cordwood-io/cordwood/storaged/internal/server/wire"
)

// Parts are the layers that the server answers from.
type Parts struct {
	Cluster  cluster.Source
	Settings *cluster.Settings
	Dirs     *logdirs.Set
	Replicas *replication.Manager
	Groups   *group.Coordinator
	Metrics  *metrics.Traffic
	Logger   *slog.Logger
}

// Server is a Kafka broker.
type Server struct {
	Parts
	*wire.Server

	requestMetrics [apiKeys]*metrics.API
	failedLogins   *loginThrottle
	stages         stages
}

// Endpoint is how one listener meets its clients.
type Endpoint struct {
	// Port is advertised with each broker's host.
	Port int32
	// TLS is nil for plaintext.
	TLS *tls.Config
	// Users returns the current logins. It is nil if clients need none.
	Users func() *access.Users
}

// New returns a server with no listener yet.
func New(parts Parts) *Server {
	s := &Server{Parts: parts, failedLogins: newLoginThrottle(), stages: stages{limit: int64(parts.Settings.InFlightBytes / 8)}}
	s.Server = wire.NewServer(wire.Limits{
		Connections:  parts.Settings.MaxConnections,
		RequestBytes: parts.Settings.MaxRequestBytes,
		MemoryBytes:  parts.Settings.InFlightBytes,
		Idle:         parts.Settings.MaxIdle,
		Transfer:     transferTimeout,
		Login:        loginTimeout,
		Stall:        stallTimeout,
	}, parts.Logger)
	for key, api := range apis {
		if api.handle != nil {
			s.requestMetrics[key] = parts.Metrics.API(APIName(int16(key)))
		}
	}
	return s
}

// Serve answers on socket until it is closed or the server shuts down.
func (s *Server) Serve(socket net.Listener, endpoint Endpoint) error {
	return s.Server.Serve(wire.Listener{
		Socket: socket,
		TLS:    endpoint.TLS,
		Open:   func(remote net.Addr) wire.Session { return newSession(s, &endpoint, remote) },
	})
}

package storaged

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/net/netutil"

	"github.com/cordwood-io/cordwood/storaged/internal/replication"
)

const (
	maxHTTPConnections = 128
	maxScrapes         = 2
)

// monitor is the HTTP port for probes, metrics and the plugin. It is up from the
// start, so that a long recovery never fails a liveness probe.
type monitor struct {
	registry *prometheus.Registry
	routes   *http.ServeMux
	server   *http.Server
}

func newMonitor(logger *slog.Logger) *monitor {
	m := &monitor{registry: prometheus.NewRegistry(), routes: http.NewServeMux()}
	errorLog := slog.NewLogLogger(logger.Handler(), slog.LevelWarn)
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	m.routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	m.routes.Handle("GET /metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{
		ErrorLog: errorLog, ErrorHandling: promhttp.ContinueOnError, MaxRequestsInFlight: maxScrapes,
		DisableCompression: true, // a compressor would take more memory than the whole answer
	}))
	m.server = &http.Server{
		Handler: m.routes, ErrorLog: errorLog, MaxHeaderBytes: 16 << 10,
		ReadTimeout: 5 * time.Second, WriteTimeout: 30 * time.Second,
	}
	// With so few connections allowed, an idle one must not keep a probe waiting.
	m.server.SetKeepAlivesEnabled(false)
	return m
}

// listen serves in the background until the server is closed.
func (m *monitor) listen(ctx context.Context, address string) error {
	socket, err := listen(ctx, address)
	if err != nil {
		return err
	}
	go func() {
		if err := m.server.Serve(netutil.LimitListener(socket, maxHTTPConnections)); !errors.Is(err, http.ErrServerClosed) {
			m.server.ErrorLog.Printf("serve %s: %v", address, err)
		}
	}()
	return nil
}

func listen(ctx context.Context, address string) (net.Listener, error) {
	return new(net.ListenConfig).Listen(ctx, "tcp", address)
}

// serveReadiness answers /readyz with why the daemon is not ready, if it is not.
func (m *monitor) serveReadiness(notReady func() string) {
	m.routes.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if reason := notReady(); reason != "" {
			http.Error(w, reason, http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
}

// serveProfiles answers /debug/pprof/ for as long as enabled says so.
func (m *monitor) serveProfiles(enabled func() bool) {
	for path, handler := range map[string]http.HandlerFunc{"": pprof.Index, "profile": pprof.Profile, "trace": pprof.Trace} {
		m.routes.HandleFunc("GET /debug/pprof/"+path, func(w http.ResponseWriter, r *http.Request) {
			if !enabled() {
				http.Error(w, "profiling is off: docs/performance.md says how to turn it on", http.StatusNotFound)
				return
			}
			handler(w, r)
		})
	}
}

type partitionFiles struct {
	Topic     string        `json:"topic"`
	Partition int32         `json:"partition"`
	Directory string        `json:"directory"`
	Segments  []segmentFile `json:"segments"`
}

type segmentFile struct {
	BaseOffset     int64 `json:"baseOffset"`
	LogBytes       int64 `json:"logBytes"`
	IndexBytes     int64 `json:"indexBytes"`
	TimeIndexBytes int64 `json:"timeIndexBytes"`
	MaxTimestamp   int64 `json:"maxTimestamp"`
}

// serveSegments answers /segments?topic=T[&partition=N].
func (m *monitor) serveSegments(replicas *replication.Manager) {
	m.routes.HandleFunc("GET /segments", func(w http.ResponseWriter, r *http.Request) {
		topic, partition := r.FormValue("topic"), r.FormValue("partition")
		listing := []partitionFiles{}
		for _, replica := range replicas.Replicas() {
			id := replica.ID()
			if id.Topic != topic || partition != "" && partition != strconv.Itoa(int(id.Partition)) {
				continue
			}
			files, err := filesOf(replica)
			if err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
				return
			}
			listing = append(listing, files)
		}
		slices.SortFunc(listing, func(a, b partitionFiles) int { return cmp.Compare(a.Partition, b.Partition) })
		w.Header().Set("Content-Type", "application/json")
		if err := json.NewEncoder(w).Encode(listing); err != nil {
			m.server.ErrorLog.Printf("send /segments to %s: %v", r.RemoteAddr, err)
		}
	})
}

func filesOf(replica *replication.Replica) (partitionFiles, error) {
	id := replica.ID()
	files := partitionFiles{Topic: id.Topic, Partition: id.Partition, Directory: replica.Status().DirectoryPath, Segments: []segmentFile{}}
	segments, err := replica.Segments()
	for _, segment := range segments {
		files.Segments = append(files.Segments, segmentFile(segment))
	}
	return files, err
}

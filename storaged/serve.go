package storaged

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"strconv"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"

	"github.com/cordwood-io/cordwood/storaged/internal/cluster/standalone"
	"github.com/cordwood-io/cordwood/storaged/internal/replication"
	"github.com/cordwood-io/cordwood/storaged/internal/server"
)

type serveFlags struct {
	logDirs, manifests, configs      []string
	properties                       string
	listen, advertise, metricsListen string
	pprof                            bool
}

func serveCommand() *cobra.Command {
	var flags serveFlags
	command := &cobra.Command{
		Use:   "serve --log-dirs DIR[,DIR]",
		Short: "Run one daemon without Kubernetes",
		Long: `Run one daemon without Kubernetes. Topics come from manifests, from Kafka's admin calls, and from
partition directories that are already there, such as those of a stopped Kafka. All survive restarts.`,
		Example: `  storaged serve --log-dirs ./data
  storaged serve --log-dirs ./data -f topics.yaml --config log.segment.bytes=1048576
  storaged serve --properties /etc/kafka/server.properties`,
		Args: cobra.NoArgs,
	}
	set := command.Flags()
	set.StringSliceVar(&flags.logDirs, "log-dirs", nil, "`directories` that hold the data; made if absent")
	set.StringVar(&flags.listen, "listen", "127.0.0.1:9092", "`HOST:PORT` for Kafka clients, who need no login; port 0 picks a free one")
	set.StringVar(&flags.advertise, "advertise", "", "`HOST:PORT` that clients are told to use (default: that of --listen, or the host name)")
	set.StringArrayVarP(&flags.manifests, "filename", "f", nil, "`file` of Topic manifests, or - for standard input; may be repeated")
	set.StringArrayVar(&flags.configs, "config", nil, "`KEY=VALUE` with one of Kafka's broker keys; may be repeated")
	set.StringVar(&flags.properties, "properties", "", "Kafka's server.properties `file`, for log.dirs and broker keys; flags win over it")
	set.StringVar(&flags.metricsListen, "metrics-listen", "", "`HOST:PORT` for /metrics, /healthz and /readyz (default: none)")
	set.BoolVar(&flags.pprof, "pprof", false, "serve /debug/pprof/ on --metrics-listen")
	newLogger := logLevelFlag(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		return flags.serve(command.Context(), command.InOrStdin(), command.OutOrStdout(), newLogger())
	}
	return command
}

func (f *serveFlags) serve(ctx context.Context, stdin io.Reader, stdout io.Writer, logger *slog.Logger) (err error) {
	options := standalone.Options{Logger: logger}
	if options.Settings, err = f.settings(logger); err != nil {
		return err
	}
	if options.Manifests, err = readManifests(f.manifests, stdin, logger); err != nil {
		return err
	}
	socket, err := listen(ctx, f.listen)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	defer socket.Close() //nolint:errcheck // the server has closed it, unless start-up failed
	var endpoint server.Endpoint
	if options.Host, endpoint.Port, err = advertised(f.advertise, f.listen, socket.Addr()); err != nil {
		return err
	}
	var serving atomic.Bool
	monitor, err := f.monitor(ctx, &serving, logger)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, monitor.server.Close()) }()

	d, err := startStandalone(ctx, options, monitor.registry)
	if err != nil {
		return unlessStopped(ctx, err)
	}
	defer func() { err = errors.Join(err, d.handOver(), d.close()) }()
	monitor.serveSegments(d.replicas)

	failed := make(chan error, 1)
	go func() { failed <- d.server.Serve(socket, endpoint) }()
	serving.Store(true)
	fmt.Fprintln(stdout, "listening on", socket.Addr())
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	return err
}

// startStandalone returns once every partition is served or at fault.
func startStandalone(ctx context.Context, options standalone.Options, registry *prometheus.Registry) (*daemon, error) {
	d := &daemon{settings: options.Settings, logger: options.Logger, registry: registry}
	if err := d.openDirs(""); err != nil {
		return nil, err
	}
	options.Dirs = d.dirs
	source, err := standalone.Open(options)
	if err != nil {
		return nil, errors.Join(err, d.dirs.Close())
	}
	d.assemble(source, replication.Options{Self: standalone.Self})
	if err := source.Start(ctx, d.replicas); err != nil {
		return nil, errors.Join(err, d.handOver(), d.close())
	}
	return d, nil
}

func (f *serveFlags) monitor(ctx context.Context, serving *atomic.Bool, logger *slog.Logger) (*monitor, error) {
	m := newMonitor(logger)
	m.serveProfiles(func() bool { return f.pprof })
	m.serveReadiness(func() string {
		if !serving.Load() {
			return "opening the logs"
		}
		return ""
	})
	if f.metricsListen != "" {
		return m, m.listen(ctx, f.metricsListen)
	}
	if f.pprof {
		return nil, errors.New("--pprof needs --metrics-listen")
	}
	return m, nil
}

// unlessStopped drops an error that only says that a signal cut start-up short.
func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx))) {
		return nil
	}
	return err
}

// advertised returns the address that Metadata gives out.
func advertised(flag, listen string, bound net.Addr) (host string, port int32, err error) {
	address := flag
	if address == "" {
		address = bound.String()
	}
	host, portText, err := net.SplitHostPort(address)
	number, portErr := strconv.ParseUint(portText, 10, 16)
	if err != nil || portErr != nil || host == "" || number == 0 {
		return "", 0, fmt.Errorf("--advertise %q is not HOST:PORT", address)
	}
	if flag != "" {
		return host, int32(number), nil
	}
	if net.ParseIP(host).IsUnspecified() {
		host, err = os.Hostname()
	} else {
		host, _, err = net.SplitHostPort(listen)
	}
	return host, int32(number), err
}

package storaged

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/storaged/internal/cluster/kube"
	"github.com/cordwood-io/cordwood/storaged/internal/replication"
)

// pod is a daemon that the operator runs.
type pod struct {
	logDirs        []string
	cluster        string
	peerSecretFile string

	// notReady is replaced as start-up and shutdown proceed.
	notReady atomic.Pointer[func() string]
}

func podCommand() *cobra.Command {
	var p pod
	command := &cobra.Command{
		Use:   "pod",
		Short: "Run as a daemon of a Topic; the operator starts this",
		Long:  "Run as a daemon of a Topic. The operator starts this, with POD_NAME, POD_NAMESPACE, POD_UID, POD_IP and MEMORY_LIMIT set.",
		Args:  cobra.NoArgs,
	}
	command.Flags().StringSliceVar(&p.logDirs, "log-dirs", nil, "where the volumes are mounted")
	command.Flags().StringVar(&p.cluster, "cluster", v1alpha1.DefaultCluster, "the name of the daemon's cluster")
	command.Flags().StringVar(&p.peerSecretFile, "peer-secret-file", "", "the secret with which the cluster's daemons know each other")
	newLogger := logLevelFlag(command)
	command.RunE = func(command *cobra.Command, _ []string) error { return p.run(command.Context(), newLogger()) }
	return command
}

func (p *pod) run(ctx context.Context, logger *slog.Logger) (err error) {
	klog.SetSlogLogger(logger)
	options, err := p.options(logger)
	if err != nil {
		return err
	}
	monitor := newMonitor(logger)
	monitor.server.Handler = publicOnly(monitor.server.Handler)
	p.notReadyBecause("waiting for the Kubernetes API, this pod's Daemon and the cluster's access Secret")
	monitor.serveReadiness(func() string { return (*p.notReady.Load())() })
	if err := monitor.listen(ctx, onPort(v1alpha1.MetricsPort)); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, monitor.server.Close()) }()

	source, err := kube.Connect(ctx, options)
	if err != nil {
		return unlessStopped(ctx, err)
	}
	defer source.Close()
	monitor.serveProfiles(source.Profiling)
	peering, err := p.peering(ctx, options.Name)
	if err != nil {
		return err
	}
	peering.PeerTLS = peerTLS(source)
	p.notReadyBecause("opening the volumes")
	options.Settings.NodeID = source.View().Self
	d := &daemon{settings: options.Settings, logger: logger, registry: monitor.registry}
	if err := d.openDirs(source.View().ClusterID); err != nil {
		return errors.Join(err, peering.PeerListener.Close())
	}
	d.assemble(source, peering)
	monitor.serveSegments(d.replicas)
	source.Start(d.replicas)
	return p.serve(ctx, d, source)
}

// serve runs until a signal or a failure, then stops in the order that clients
// notice least: leadership moves, Metadata drops this daemon, connections close.
func (p *pod) serve(ctx context.Context, d *daemon, source *kube.Source) error {
	ports := &listeners{source: source, server: d.server, logger: d.logger, address: onPort, open: map[int32]*openListener{}}
	// The first report then has the listeners.
	listenErr := ports.apply(ctx)
	reporter := kube.NewReporter(source, d.dirs)
	p.notReady.Store(new(func() string {
		switch {
		case !ports.allOpen.Load():
			return "a listener cannot be opened"
		case !reporter.Reported():
			return "reporting to the Kubernetes API"
		case !d.replicas.CaughtUp():
			return "replicas are recovering or catching up"
		}
		return ""
	}))
	followCtx, stopFollowing := context.WithCancel(ctx)
	var following sync.WaitGroup
	following.Go(func() { ports.follow(followCtx, listenErr) })
	reportErr := reporter.Run(ctx)
	stopFollowing()
	following.Wait()

	p.notReadyBecause("stopping")
	d.logger.Info("stopping")
	handOverErr := d.handOver()
	lastReport, cancel := context.WithTimeout(context.Background(), drainTimeout)
	defer cancel()
	if err := reporter.Stopped(lastReport); err != nil {
		d.logger.Warn("cannot report the stop; the operator will notice it", "error", err)
	}
	return errors.Join(reportErr, handOverErr, d.close())
}

func (p *pod) notReadyBecause(reason string) { p.notReady.Store(new(func() string { return reason })) }

func (p *pod) options(logger *slog.Logger) (options kube.Options, err error) {
	options = kube.Options{Cluster: p.cluster, Logger: logger}
	for name, value := range map[string]*string{
		"POD_NAME": &options.Name, "POD_NAMESPACE": &options.Namespace, "POD_UID": &options.PodUID, "POD_IP": &options.PodIP,
	} {
		if *value = os.Getenv(name); *value == "" {
			return options, fmt.Errorf("%s is not set: this command is for the operator's pods; use `storaged serve` elsewhere", name)
		}
	}
	if options.Settings, err = defaultSettings(); err != nil {
		return options, err
	}
	options.Settings.LogDirs = p.logDirs
	options.REST, err = rest.InClusterConfig()
	return options, err
}

func (p *pod) peering(ctx context.Context, self string) (peering replication.Options, err error) {
	peering.Self = self
	// Read for each connection, so that a Secret that is made anew needs no restart.
	peering.PeerSecret = func() ([]byte, error) { return os.ReadFile(p.peerSecretFile) }
	if _, err := peering.PeerSecret(); err != nil {
		return peering, fmt.Errorf("--peer-secret-file: %w", err)
	}
	peering.PeerListener, err = listen(ctx, onPort(v1alpha1.PeerPort))
	return peering, err
}

func onPort(port int) string { return ":" + strconv.Itoa(port) }

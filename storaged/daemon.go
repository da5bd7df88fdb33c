package storaged

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/cordwood-io/cordwood/internal/kafkaid"
	"github.com/cordwood-io/cordwood/storaged/internal/batch"
	"github.com/cordwood-io/cordwood/storaged/internal/cluster"
	"github.com/cordwood-io/cordwood/storaged/internal/group"
	"github.com/cordwood-io/cordwood/storaged/internal/logdirs"
	"github.com/cordwood-io/cordwood/storaged/internal/metrics"
	"github.com/cordwood-io/cordwood/storaged/internal/partlog"
	"github.com/cordwood-io/cordwood/storaged/internal/replication"
	"github.com/cordwood-io/cordwood/storaged/internal/server"
)

// These leave most of a pod's 30 s of grace for flushing the logs.
const (
	handoverTimeout = 10 * time.Second
	drainTimeout    = 2 * time.Second
)

// source is a cluster.Source that also serves the layers below it.
type source interface {
	cluster.Source
	Store() replication.Store
	// Changed is called when leadership, faults or volumes change.
	Changed()
}

// daemon is the layers that run with Kubernetes and without.
type daemon struct {
	settings *cluster.Settings
	logger   *slog.Logger
	registry *prometheus.Registry

	dirs     *logdirs.Set
	replicas *replication.Manager
	groups   *group.Coordinator
	server   *server.Server
	// onDiskChange is set once there is someone to tell.
	onDiskChange atomic.Pointer[func()]
}

// openDirs locks the log directories. An empty clusterID takes theirs.
func (d *daemon) openDirs(clusterID string) (err error) {
	if err := batch.SetDecompressionLimit(d.settings.DecompressedBytes); err != nil {
		return err
	}
	d.dirs, err = logdirs.Open(logdirs.Options{
		Paths: d.settings.LogDirs, ClusterID: clusterID, NodeID: d.settings.NodeID, Logger: d.logger,
		ProducerIDExpiration: d.settings.ProducerIDExpiration, Producers: &partlog.ProducerPool{MaxBytes: int64(d.settings.ProducerBytes)},
		WritebackBytes: d.settings.WritebackBytes,
		OnChange: func() {
			if tell := d.onDiskChange.Load(); tell != nil {
				(*tell)()
			}
		},
	})
	if err == nil {
		d.settings.NodeID = d.dirs.NodeID()
	}
	return err
}

// assemble builds the layers above the log directories. peering says how this
// daemon meets its peers.
func (d *daemon) assemble(source source, peering replication.Options) {
	topic := func(name string) (kafkaid.ID, int32, bool) {
		if t := source.View().Topic(name); t != nil {
			return t.ID, int32(len(t.Partitions)), true
		}
		return kafkaid.ID{}, 0, false
	}
	d.groups = group.NewCoordinator(group.Options{
		Config: d.settings.Groups, Topics: topic, Logger: d.logger,
		OffsetsPartitions: func() int32 {
			_, partitions, _ := topic(cluster.OffsetsTopic)
			return partitions
		},
	})

	peering.Dirs, peering.Store, peering.Logger, peering.OnChange = d.dirs, source.Store(), d.logger, source.Changed
	peering.OnLeadership = func(replica *replication.Replica, epoch int32, leading bool) {
		source.Changed()
		switch id := replica.ID(); {
		case id.Topic != cluster.OffsetsTopic:
		case leading:
			d.groups.Lead(id.Partition, epoch, group.OnReplica(replica))
		default:
			d.groups.Resign(id.Partition)
		}
	}
	d.replicas = replication.NewManager(peering)
	d.onDiskChange.Store(new(func() {
		d.replicas.CheckLogs()
		source.Changed()
	}))

	d.server = server.New(server.Parts{
		Cluster: source, Settings: d.settings, Dirs: d.dirs, Replicas: d.replicas, Groups: d.groups,
		Metrics: metrics.NewTraffic(d.registry), Logger: d.logger,
	})
	d.registry.MustRegister(metrics.State{Dirs: d.dirs, Replicas: d.replicas, Groups: d.groups, Connections: d.server.Connections})
}

// handOver gives up leadership. Clients are still answered, so that they learn
// where it went.
func (d *daemon) handOver() error {
	ctx, cancel := context.WithTimeout(context.Background(), handoverTimeout)
	defer cancel()
	return d.replicas.Shutdown(ctx)
}

// close follows handOver, and leaves the log directories cleanly stopped.
func (d *daemon) close() error {
	d.groups.Close()
	ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
	defer cancel()
	return errors.Join(d.server.Shutdown(ctx), d.dirs.Close())
}

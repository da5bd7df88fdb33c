// Package standalone is the cluster of one daemon that runs without Kubernetes.
// It keeps its topics in a file beside their data.
package standalone

import (
	"context"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cordwood-io/cordwood/storaged/internal/cluster"
	"github.com/cordwood-io/cordwood/storaged/internal/logdirs"
	"github.com/cordwood-io/cordwood/storaged/internal/partlog"
	"github.com/cordwood-io/cordwood/storaged/internal/replication"
)

// Self is the name by which replication knows the one daemon.
const Self = "standalone"

// Options describe the daemon.
type Options struct {
	// Host is advertised to clients.
	Host      string
	Manifests []Manifest
	Settings  *cluster.Settings
	Dirs      *logdirs.Set
	Logger    *slog.Logger
}

// Source implements cluster.Source.
type Source struct {
	options  Options
	store    *replication.LocalStore
	replicas *replication.Manager
	// declared holds the origin of each topic that a manifest describes.
	declared map[string]string
	catalog  atomic.Pointer[catalog]
	view     cluster.LazyView
	// changing lets one change at a time through.
	changing sync.Mutex
}

// Open learns the topics from the catalog, the disk and the manifests. It opens no log.
func Open(options Options) (*Source, error) {
	s := &Source{options: options, store: replication.NewLocalStore(Self), declared: map[string]string{}}
	s.view.Build = s.buildView
	disk := onDisk{held: options.Dirs.Held()}
	for _, dir := range usable(options.Dirs) {
		disk.directories = append(disk.directories, dir.ID)
	}
	if len(disk.directories) == 0 {
		return nil, fmt.Errorf("no log directory is usable: %w", options.Dirs.Dirs()[0].Err)
	}
	stored, err := loadCatalog(options.Dirs, options.Logger)
	if err != nil {
		return nil, err
	}
	next, adopted := stored.reconciled(disk, options.Settings.OffsetsPartitions)
	for name, e := range next.Topics {
		if e.Deleting {
			if err := s.removeCopies(name, e, options.Dirs.Remove); err != nil {
				return nil, err
			}
			delete(next.Topics, name)
		}
	}
	if err := s.declareAll(next); err != nil {
		return nil, err
	}
	s.warnAbout(next, adopted)
	s.catalog.Store(next)
	if reflect.DeepEqual(next.Topics, stored.Topics) && slices.Equal(stored.Directories, disk.directories) {
		return s, nil
	}
	return s, next.save(options.Dirs, options.Logger)
}

func (s *Source) declareAll(c *catalog) error {
	for _, m := range s.options.Manifests {
		if first, twice := s.declared[m.KafkaName]; twice {
			return fmt.Errorf("%s and %s both describe topic %s; remove one", first, m.Origin, m.KafkaName)
		}
		s.declared[m.KafkaName] = m.Origin
		if err := s.options.Settings.ValidateTopic(m.Config); err != nil {
			return fmt.Errorf("%s: %w", m.Origin, err)
		}
		if err := c.declare(m); err != nil {
			return err
		}
	}
	return nil
}

func (s *Source) warnAbout(c *catalog, adopted []string) {
	for _, name := range adopted {
		if s.declared[name] == "" && name != cluster.OffsetsTopic {
			s.options.Logger.Warn("adopted a topic whose config is unknown; nothing in it is deleted or compacted until you set one", "topic", name)
		}
	}
	for name, e := range c.Topics {
		if origin, declared := s.declared[name]; declared && !e.Declared.is(e.Partitions, e.Config) {
			s.options.Logger.Warn("admin calls have changed this topic since its manifest was applied; "+
				"those changes stay until the manifest is edited", "topic", name, "manifest", origin)
		}
		if len(e.Elsewhere) > 0 {
			s.options.Logger.Warn("partitions are offline because no log directory holds them; "+
				"bring their directories here, or make empty ones to start them afresh", "topic", name, "partitions", e.Elsewhere)
		}
	}
}

// Store is where the daemon's replicas keep their state.
func (s *Source) Store() replication.Store { return s.store }

// Start hands every partition to replicas, and waits until each is served or at fault.
func (s *Source) Start(ctx context.Context, replicas *replication.Manager) error {
	s.replicas = replicas
	for name, e := range s.catalog.Load().Topics {
		if _, err := s.apply(name, e); err != nil {
			return err
		}
	}
	return replicas.Settle(ctx)
}

// apply starts or reconfigures a topic's partitions, and returns them.
func (s *Source) apply(name string, e entry) ([]partlog.ID, error) {
	config, err := s.options.Settings.ReplicaConfig(e.Config)
	if err != nil {
		return nil, fmt.Errorf("topic %s in %s: %w", name, catalogFile, err)
	}
	ids := make([]partlog.ID, 0, e.Partitions)
	for index := range e.Partitions {
		if _, elsewhere := slices.BinarySearch(e.Elsewhere, index); !elsewhere {
			id := partlog.ID{Topic: name, Partition: index}
			s.replicas.Apply(id, e.ID, config, s.store.Record(id))
			ids = append(ids, id)
		}
	}
	return ids, nil
}

// Changed tells the source that a replica's leadership or health has changed.
func (s *Source) Changed() { s.view.Invalidate() }

// View implements cluster.Source.
func (s *Source) View() *cluster.View { return s.view.Get() }

func (s *Source) buildView() *cluster.View {
	self := s.options.Settings.NodeID
	only := []int32{self}
	var topics []*cluster.Topic
	for name, e := range s.catalog.Load().Topics {
		if e.Deleting {
			continue
		}
		topic := &cluster.Topic{Name: name, ID: e.ID, Replicas: 1, Config: e.Config, Partitions: make([]cluster.Partition, e.Partitions)}
		for index := range e.Partitions {
			topic.Partitions[index] = cluster.Partition{Leader: cluster.NoLeader, LeaderEpoch: -1, Replicas: only, Offline: only}
			if replica := s.replicas.Replica(partlog.ID{Topic: name, Partition: index}); replica != nil {
				if epoch, leading := replica.Leadership(); leading {
					topic.Partitions[index] = cluster.Partition{Leader: self, LeaderEpoch: epoch, Replicas: only, InSync: only}
				}
			}
		}
		topics = append(topics, topic)
	}
	return cluster.NewView(s.options.Dirs.ClusterID(), self, []cluster.Broker{{ID: self, Host: s.options.Host}}, topics)
}

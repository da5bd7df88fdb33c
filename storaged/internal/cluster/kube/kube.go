// Package kube is a cluster whose metadata lives in the Kubernetes API. The
// daemon watches the cluster's Daemons and Partitions, hands its own to
// replication, and reports through its Daemon's status. It never reads a Topic,
// so a bad manifest cannot reach it.
package kube

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/internal/kafkaid"
	"github.com/cordwood-io/cordwood/storaged/internal/cluster"
	"github.com/cordwood-io/cordwood/storaged/internal/partlog"
	"github.com/cordwood-io/cordwood/storaged/internal/replication"
)

// Options say which daemon this is.
type Options struct {
	REST                     *rest.Config
	Namespace, Cluster, Name string
	PodUID, PodIP            string
	Settings                 *cluster.Settings
	Logger                   *slog.Logger
}

// Source implements cluster.Source.
type Source struct {
	options Options
	client  rest.Interface
	view    cluster.LazyView
	// stale wakes the reporter, and Connect before it.
	stale chan struct{}
	// access is nil only until Connect returns.
	access        atomic.Pointer[Access]
	accessChanged chan struct{}

	stopWatching context.CancelFunc
	watching     sync.WaitGroup

	mu         sync.Mutex
	daemons    *mirror[*v1alpha1.Daemon]
	partitions *mirror[*v1alpha1.Partition]
	// self is this daemon's object as last seen. It outlives a deletion, which
	// the operator undoes, so that clients do not notice one.
	self *v1alpha1.Daemon
	// replicas is nil until Start.
	replicas *replication.Manager
	// topics are those of self, by Kafka name, each with its last usable config.
	topics map[string]ownTopic
	// rejected holds the reason for each topic whose config is not usable.
	rejected map[string]error
	// listeners are those that are open.
	listeners []v1alpha1.Listener
}

type ownTopic struct {
	resource string
	id       kafkaid.ID
	config   replication.Config
}

// Connect starts the watches and waits until they show this daemon's object, and
// whom to let in.
func Connect(ctx context.Context, options Options) (*Source, error) {
	client, err := newClient(options.REST, v1alpha1.GroupVersion)
	if err != nil {
		return nil, err
	}
	core, err := newClient(options.REST, corev1.SchemeGroupVersion)
	if err != nil {
		return nil, err
	}
	s := &Source{options: options, client: client, stale: make(chan struct{}, 1), accessChanged: make(chan struct{}, 1)}
	s.view.Build = s.buildView
	s.daemons, s.partitions = newMirror(&s.mu, s.daemonChanged), newMirror(&s.mu, s.partitionChanged)

	// The watches outlive ctx: a daemon that stops hands over leadership first.
	watchCtx, stop := context.WithCancel(context.WithoutCancel(ctx))
	s.stopWatching = stop
	s.watching.Go(func() { s.daemons.run(watchCtx, s.ofCluster("daemons"), &v1alpha1.Daemon{}) })
	s.watching.Go(func() { s.partitions.run(watchCtx, s.ofCluster("partitions"), &v1alpha1.Partition{}) })
	s.watching.Go(func() { newMirror(&s.mu, s.secretChanged).run(watchCtx, s.accessSecret(core), &corev1.Secret{}) })
	options.Logger.Info("waiting for this daemon's object and the cluster's access Secret", "daemon", options.Name)
	for !s.connected() {
		select {
		case <-s.stale:
		case <-ctx.Done():
			s.Close()
			return nil, fmt.Errorf("wait for Daemon %s/%s: %w", options.Namespace, options.Name, context.Cause(ctx))
		}
	}
	return s, nil
}

func (s *Source) ofCluster(resource string) cache.ListerWatcher {
	return cache.NewFilteredListWatchFromClient(s.client, resource, s.options.Namespace, func(list *metav1.ListOptions) {
		list.LabelSelector = v1alpha1.ClusterLabel + "=" + s.options.Cluster
	})
}

func (s *Source) connected() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.daemons.listed && s.partitions.listed && s.self != nil && s.Access() != nil
}

// Close stops the watches.
func (s *Source) Close() {
	s.stopWatching()
	s.watching.Wait()
}

// profilingAnnotation, set to "true" on a Daemon, opens its pprof routes without a restart.
const profilingAnnotation = "cordwood.io/pprof"

// Profiling reports whether somebody has asked for this daemon's profiles.
func (s *Source) Profiling() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.self.Annotations[profilingAnnotation] == "true"
}

// Store is where the daemon's replicas keep their state.
func (s *Source) Store() replication.Store {
	return newPartitionStore(s.client, s.options.Namespace, func(id partlog.ID) (string, bool) {
		s.mu.Lock()
		defer s.mu.Unlock()
		topic, own := s.topics[id.Topic]
		return v1alpha1.PartitionName(topic.resource, id.Partition), own
	})
}

// Start hands this daemon's partitions to replicas, now and as they change.
func (s *Source) Start(replicas *replication.Manager) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.replicas = replicas
	s.applyPeers()
	s.applyTopics()
}

// Changed tells the source that there may be something new to report. It never blocks.
func (s *Source) Changed() {
	select {
	case s.stale <- struct{}{}:
	default:
	}
}

func (s *Source) daemonChanged(_, after *v1alpha1.Daemon) {
	s.view.Invalidate()
	defer s.Changed()
	previous := s.self
	if after != nil && after.Name == s.options.Name {
		s.self = after
	}
	if s.replicas == nil {
		return
	}
	s.applyPeers()
	if s.self.UID != previous.UID || s.self.Generation != previous.Generation {
		s.applyTopics()
	}
}

func (s *Source) partitionChanged(before, after *v1alpha1.Partition) {
	s.view.Invalidate()
	if s.replicas == nil {
		s.Changed()
		return
	}
	if before != nil && (after == nil || after.UID != before.UID || !after.Placed()) && s.owns(before) {
		s.replicas.Forget(idOf(before))
	}
	if after != nil {
		s.applyPartition(after)
	}
}

func (s *Source) applyPeers() {
	peers := make(map[string]replication.Peer, len(s.daemons.objects))
	for name, daemon := range s.daemons.objects {
		if daemon.Status.PodIP != "" {
			peers[name] = replication.Peer{Address: net.JoinHostPort(daemon.Status.PodIP, strconv.Itoa(v1alpha1.PeerPort)), Gone: !daemon.Live()}
		}
	}
	s.replicas.SetPeers(peers)
}

func (s *Source) applyTopics() {
	previous := s.topics
	s.topics, s.rejected = map[string]ownTopic{}, map[string]error{}
	for _, spec := range s.self.Spec.Topics {
		topic, err := s.readTopic(spec)
		if err == nil {
			s.topics[spec.Name] = topic
			continue
		}
		s.rejected[spec.Name] = err
		s.options.Logger.Error("cannot apply a topic's config; the previous one, if any, stays", "topic", spec.Name, "error", err)
		if last, known := previous[spec.Name]; known && last.id.String() == spec.ID {
			s.topics[spec.Name] = last
		}
	}
	for _, replica := range s.replicas.Replicas() {
		if id := replica.ID(); s.topics[id.Topic].id != replica.TopicID() {
			s.replicas.Forget(id)
		}
	}
	for _, partition := range s.partitions.objects {
		s.applyPartition(partition)
	}
}

func (s *Source) readTopic(spec v1alpha1.DaemonTopic) (topic ownTopic, err error) {
	topic.resource = spec.Resource
	if err := v1alpha1.ValidateTopicName(spec.Name); err != nil {
		return topic, err
	}
	if topic.id, err = kafkaid.Parse(spec.ID); err != nil {
		return topic, err
	}
	topic.config, err = s.options.Settings.ReplicaConfig(spec.Config)
	return topic, err
}

// owns reports whether a Partition belongs to one of this daemon's topics.
func (s *Source) owns(partition *v1alpha1.Partition) bool {
	topic, own := s.topics[partition.Spec.TopicName]
	return own && topic.id.String() == partition.Spec.TopicID &&
		partition.Name == v1alpha1.PartitionName(topic.resource, partition.Spec.Index)
}

func (s *Source) applyPartition(partition *v1alpha1.Partition) {
	if s.owns(partition) && partition.Placed() {
		topic := s.topics[partition.Spec.TopicName]
		s.replicas.Apply(idOf(partition), topic.id, topic.config, recordOf(partition))
	}
}

func idOf(partition *v1alpha1.Partition) partlog.ID {
	return partlog.ID{Topic: partition.Spec.TopicName, Partition: partition.Spec.Index}
}

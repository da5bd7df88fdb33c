// Package cluster is what a daemon knows of the Kafka cluster that it is part
// of: brokers, topics and leaders. Its sub-packages supply that knowledge from
// Kubernetes or from the daemon's own disk.
package cluster

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/internal/kafkaid"
)

// OffsetsTopic holds consumer groups and their committed offsets.
const OffsetsTopic = v1alpha1.OffsetsTopicName

// NoLeader is the broker id of a partition's leader while it has none.
const NoLeader = -1

// View is the cluster at one moment. It never changes once made.
type View struct {
	ClusterID string
	// Self is this daemon's broker id.
	Self int32
	// Brokers are the live daemons by rising id, and always include Self.
	Brokers []Broker
	// Topics are sorted by name.
	Topics []*Topic
	// Partitions counts those of all topics.
	Partitions int

	byName map[string]*Topic
	byID   map[kafkaid.ID]*Topic
}

// Broker is a daemon as clients address it. The port is the listener's.
type Broker struct {
	ID   int32
	Host string
	// Rack is the zone of the daemon's node, if it has one.
	Rack *string
}

// Topic is one Kafka topic.
type Topic struct {
	Name string
	ID   kafkaid.ID
	// Replicas is the replication factor that the topic asks for.
	Replicas int32
	// Config holds the keys that the topic sets, as Kafka prints them.
	Config     map[string]string
	Partitions []Partition
}

// Partition names its replicas by broker id. Leader is live, or NoLeader.
type Partition struct {
	Leader, LeaderEpoch       int32
	Replicas, InSync, Offline []int32
}

// NewView sorts and indexes brokers and topics, which it keeps.
func NewView(clusterID string, self int32, brokers []Broker, topics []*Topic) *View {
	slices.SortFunc(brokers, func(a, b Broker) int { return cmp.Compare(a.ID, b.ID) })
	slices.SortFunc(topics, func(a, b *Topic) int { return cmp.Compare(a.Name, b.Name) })
	v := &View{
		ClusterID: clusterID, Self: self, Brokers: brokers, Topics: topics,
		byName: make(map[string]*Topic, len(topics)),
		byID:   make(map[kafkaid.ID]*Topic, len(topics)),
	}
	for _, topic := range topics {
		v.byName[topic.Name], v.byID[topic.ID] = topic, topic
		v.Partitions += len(topic.Partitions)
	}
	return v
}

// Topic returns nil for an unknown name.
func (v *View) Topic(name string) *Topic { return v.byName[name] }

// TopicByID returns nil for an unknown id.
func (v *View) TopicByID(id kafkaid.ID) *Topic { return v.byID[id] }

// Partition returns nil for an unknown topic or index.
func (v *View) Partition(topic string, index int32) *Partition {
	t := v.byName[topic]
	if t == nil || index < 0 || int(index) >= len(t.Partitions) {
		return nil
	}
	return &t.Partitions[index]
}

// Broker finds a live broker.
func (v *View) Broker(id int32) (Broker, bool) {
	i, found := slices.BinarySearchFunc(v.Brokers, id, func(b Broker, id int32) int { return cmp.Compare(b.ID, id) })
	if !found {
		return Broker{}, false
	}
	return v.Brokers[i], true
}

// Internal reports whether Kafka itself owns the topic of that name.
func Internal(topic string) bool {
	return topic == OffsetsTopic || topic == "__transaction_state" || topic == "__share_group_state"
}

// LazyView builds a View only when it is asked for after a change, so that a
// burst of a thousand elections costs one build.
type LazyView struct {
	Build func() *View

	changes atomic.Uint64
	built   atomic.Pointer[builtView]
	mu      sync.Mutex
}

type builtView struct {
	*View
	changes uint64
}

// Invalidate makes every later Get show the changes made so far. It never blocks.
func (l *LazyView) Invalidate() { l.changes.Add(1) }

// Get returns the current view.
func (l *LazyView) Get() *View {
	wanted := l.changes.Load()
	if built := l.built.Load(); built != nil && built.changes >= wanted {
		return built.View
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	built := l.built.Load()
	if built == nil || built.changes < wanted {
		built = &builtView{changes: l.changes.Load()}
		built.View = l.Build()
		l.built.Store(built)
	}
	return built.View
}

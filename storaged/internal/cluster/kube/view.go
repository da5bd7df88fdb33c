package kube

import (
	"maps"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/internal/kafkaid"
	"github.com/cordwood-io/cordwood/storaged/internal/cluster"
)

// View implements cluster.Source.
func (s *Source) View() *cluster.View { return s.view.Get() }

func (s *Source) buildView() *cluster.View {
	s.mu.Lock()
	self, daemons, partitions := s.self, maps.Clone(s.daemons.objects), maps.Clone(s.partitions.objects)
	s.mu.Unlock()
	return viewOf(self, daemons, partitions)
}

// viewOf is the cluster as the objects show it. It adds self to daemons.
func viewOf(self *v1alpha1.Daemon, daemons map[string]*v1alpha1.Daemon, partitions map[string]*v1alpha1.Partition) *cluster.View {
	daemons[self.Name] = self
	members := members{ids: map[string]int32{}, live: map[string]bool{}}
	var brokers []cluster.Broker
	for name, daemon := range daemons {
		members.ids[name] = daemon.Spec.BrokerID
		// A listed broker that is dead stalls the admin calls that go to all.
		if daemon != self && (!daemon.Live() || daemon.Spec.BrokerID == self.Spec.BrokerID) {
			continue
		}
		members.live[name] = true
		broker := cluster.Broker{ID: daemon.Spec.BrokerID, Host: daemon.Spec.Host}
		if daemon.Spec.Zone != "" {
			broker.Rack = &daemon.Spec.Zone
		}
		brokers = append(brokers, broker)
	}
	var topics []*cluster.Topic
	for _, spec := range topicsOf(daemons) {
		id, err := kafkaid.Parse(spec.ID)
		if err != nil {
			continue // the topic's own daemons report this
		}
		topic := &cluster.Topic{Name: spec.Name, ID: id, Replicas: spec.Replicas, Config: spec.Config}
		for index := range min(spec.Partitions, cluster.MaxPartitions) {
			partition := cluster.Partition{Leader: cluster.NoLeader, LeaderEpoch: -1}
			if object := partitions[v1alpha1.PartitionName(spec.Resource, index)]; object != nil && object.Placed() && object.Spec.TopicID == spec.ID {
				partition = members.place(object)
			}
			topic.Partitions = append(topic.Partitions, partition)
		}
		topics = append(topics, topic)
	}
	return cluster.NewView(self.Spec.ClusterID, self.Spec.BrokerID, brokers, topics)
}

// topicsOf returns the newest description of each topic, by Kafka name. The
// operator edits a topic's Daemons one by one, and those of a deleted Topic may
// outlast the arrival of its successor.
func topicsOf(daemons map[string]*v1alpha1.Daemon) map[string]v1alpha1.DaemonTopic {
	topics, told := map[string]v1alpha1.DaemonTopic{}, map[string]*v1alpha1.Daemon{}
	for _, daemon := range daemons {
		for _, topic := range daemon.Spec.Topics {
			known, seen := topics[topic.Name]
			if !seen || known.ID == topic.ID && known.Generation < topic.Generation ||
				known.ID != topic.ID && told[topic.Name].CreationTimestamp.Before(&daemon.CreationTimestamp) {
				topics[topic.Name], told[topic.Name] = topic, daemon
			}
		}
	}
	return topics
}

// members are a cluster's daemons, by name.
type members struct {
	ids  map[string]int32
	live map[string]bool
}

func (m members) place(object *v1alpha1.Partition) cluster.Partition {
	state := recordOf(object).State
	partition := cluster.Partition{Leader: cluster.NoLeader, LeaderEpoch: state.LeaderEpoch}
	if m.live[state.Leader] {
		partition.Leader = m.ids[state.Leader]
	}
	for _, name := range object.Spec.Replicas {
		if id, known := m.ids[name]; known {
			partition.Replicas = append(partition.Replicas, id)
			if !m.live[name] {
				partition.Offline = append(partition.Offline, id)
			}
		}
	}
	for _, name := range state.CaughtUp() {
		if id, known := m.ids[name]; known {
			partition.InSync = append(partition.InSync, id)
		}
	}
	return partition
}

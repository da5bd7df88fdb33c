// Package plugintest builds the objects of a healthy Topic, for tests to break.
package plugintest

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/internal/plugin/daemons"
)

// VolumePath is where every daemon has its one volume.
const VolumePath = "/var/lib/cordwood/0"

// World is a Topic in namespace shop, its objects, and what its daemons say.
type World struct {
	Topic      v1alpha1.Topic
	Partitions []v1alpha1.Partition
	Daemons    []v1alpha1.Daemon
	Claims     []corev1.PersistentVolumeClaim
	Readings   map[string]*daemons.Reading
}

// Healthy returns a Topic with a replica of each partition on each daemon. Partition N ends at offset 1000*(N+1).
func Healthy(name string, partitions, replicas int32) *World {
	w := &World{Readings: map[string]*daemons.Reading{}}
	w.Topic = v1alpha1.Topic{
		ObjectMeta: metadata(name, name),
		Spec:       v1alpha1.TopicSpec{Partitions: &partitions, Replicas: &replicas},
		Status: v1alpha1.TopicStatus{
			ObservedGeneration: 1, Bootstrap: "cordwood-bootstrap.shop.svc:9092", TopicID: "id-" + name,
			Partitions: partitions, AvailablePartitions: partitions, Daemons: replicas, ReadyDaemons: replicas,
			Conditions: []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue}},
		},
	}
	for ordinal := range replicas {
		w.addDaemon(ordinal)
	}
	for index := range partitions {
		w.addPartition(index)
	}
	return w
}

func metadata(topic, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: "shop", Name: name, UID: types.UID("uid-" + name), Generation: 1,
		Labels: map[string]string{v1alpha1.ClusterLabel: v1alpha1.DefaultCluster, v1alpha1.TopicLabel: topic},
	}
}

func (w *World) addDaemon(ordinal int32) {
	topic := w.Topic.Name
	name := v1alpha1.DaemonName(topic, int(ordinal))
	w.Daemons = append(w.Daemons, v1alpha1.Daemon{
		ObjectMeta: metadata(topic, name),
		Spec: v1alpha1.DaemonSpec{
			Cluster: v1alpha1.DefaultCluster, BrokerID: ordinal, Host: name + ".shop.svc", Node: fmt.Sprint("node-", ordinal),
			Topics: []v1alpha1.DaemonTopic{{Resource: topic, Name: topic, ID: w.Topic.Status.TopicID}},
		},
		Status: v1alpha1.DaemonStatus{PodUID: "pod-" + name, Listeners: v1alpha1.DefaultListeners(), Volumes: []v1alpha1.VolumeStatus{{
			Path: VolumePath, DirectoryID: "dir-" + name, State: v1alpha1.VolumeOnline,
			Holds: []v1alpha1.HeldTopic{{Name: topic, ID: w.Topic.Status.TopicID}},
		}}},
	})
	w.Claims = append(w.Claims, corev1.PersistentVolumeClaim{
		ObjectMeta: metadata(topic, v1alpha1.ClaimName(name, 0)), Spec: corev1.PersistentVolumeClaimSpec{VolumeName: "pv-" + name},
	})
	w.Readings[name] = &daemons.Reading{
		Replicas: map[daemons.ReplicaID]*daemons.Replica{},
		Volumes:  map[string]*daemons.Volume{VolumePath: {Capacity: 10 << 30, Available: 7 << 30}},
	}
}

func (w *World) addPartition(index int32) {
	topic := w.Topic.Name
	p := v1alpha1.Partition{
		ObjectMeta: metadata(topic, v1alpha1.PartitionName(topic, index)),
		Spec:       v1alpha1.PartitionSpec{TopicName: topic, TopicID: w.Topic.Status.TopicID, Index: index},
	}
	p.Status = v1alpha1.PartitionStatus{ObjectUID: p.UID, Leader: w.Daemons[int(index)%len(w.Daemons)].Name}
	end := 1000 * int64(index+1)
	for _, daemon := range w.Daemons {
		volume := &daemon.Status.Volumes[0]
		volume.Holds[0].Partitions = append(volume.Holds[0].Partitions, index)
		p.Spec.Replicas = append(p.Spec.Replicas, daemon.Name)
		p.Status.InSync = append(p.Status.InSync, daemon.Name)
		p.Status.Members = append(p.Status.Members, v1alpha1.PartitionMember{Daemon: daemon.Name, DirectoryID: volume.DirectoryID})
		w.Readings[daemon.Name].Replicas[daemons.ReplicaID{Topic: topic, Partition: index}] = &daemons.Replica{
			End: end, HighWatermark: end, Bytes: end << 19, Segments: 1,
		}
	}
	w.Partitions = append(w.Partitions, p)
}

// Log returns what a daemon says of its copy of a partition.
func (w *World) Log(ordinal int, index int32) *daemons.Replica {
	return w.Readings[w.Daemons[ordinal].Name].Replicas[daemons.ReplicaID{Topic: w.Topic.Name, Partition: index}]
}

// Silence makes a daemon give err in place of a reading.
func (w *World) Silence(ordinal int, err error) {
	w.Readings[w.Daemons[ordinal].Name] = &daemons.Reading{Err: err}
}

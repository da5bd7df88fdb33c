package v1alpha1

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Labels on the objects that the operator makes. It sees and touches no object without ClusterLabel.
const (
	// ClusterLabel holds the name of the cluster.
	ClusterLabel = "cordwood.io/cluster"
	// TopicLabel holds TopicLabelValue of the Topic that the object serves.
	TopicLabel = "cordwood.io/topic"
)

// PausedAnnotation stops the operator from changing a Topic's objects, while it is "true" on that Topic.
const PausedAnnotation = "cordwood.io/paused"

// Annotations on a PersistentVolumeClaim. They are all that the operator needs to bring a Topic back.
const (
	// ClusterIDAnnotation holds the Kafka cluster id.
	ClusterIDAnnotation = "cordwood.io/cluster-id"
	// TopicIDAnnotation holds the Kafka topic id.
	TopicIDAnnotation = "cordwood.io/topic-id"
	// TopicNameAnnotation holds the Kafka topic name.
	TopicNameAnnotation = "cordwood.io/topic-name"
	// PartitionsAnnotation holds the topic's number of partitions.
	PartitionsAnnotation = "cordwood.io/partitions"
	// EmptyAnnotation is "true" until a partition is placed on the claim's daemon, and again once that daemon has
	// given up its last one to be removed.
	EmptyAnnotation = "cordwood.io/empty"
	// SizeAnnotation holds the largest spec.storage.size that the volume has reached.
	SizeAnnotation = "cordwood.io/size"
)

// The ports of a daemon's pod.
const (
	KafkaPort   = 9092
	PeerPort    = 9091
	MetricsPort = 9090
)

const (
	// DefaultCluster is the cluster of a Topic that names none. It needs no TopicCluster.
	DefaultCluster = "cordwood"
	// OffsetsTopicName is the Kafka name of the topic that holds committed offsets.
	OffsetsTopicName = "__consumer_offsets"

	maxTopicNameLength = 249
	// A pod's controller-revision-hash label is the StatefulSet's name and up to 11 more characters.
	maxStatefulSetNameLength = 52
	statefulSetPrefix        = "cw-"
)

// ValidateTopicName reports why Kafka would not accept name as a topic name.
func ValidateTopicName(name string) error {
	switch {
	case name == "":
		return errors.New("a topic name cannot be empty")
	case name == "." || name == "..":
		return errors.New(`a topic name cannot be "." or ".."`)
	case len(name) > maxTopicNameLength:
		return fmt.Errorf("a topic name has at most %d characters, and this one has %d", maxTopicNameLength, len(name))
	}
	for _, r := range name {
		letterOrDigit := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
		if !letterOrDigit && r != '.' && r != '_' && r != '-' {
			return fmt.Errorf("topic name %q contains %q: use ASCII letters, digits, '.', '_' and '-'", name, r)
		}
	}
	return nil
}

// TopicNameKey is equal for two topic names that cannot share a cluster: Kafka does not tell '.' from '_'.
func TopicNameKey(name string) string { return strings.ReplaceAll(name, ".", "_") }

// TopicLabelValue is the value of TopicLabel for the Topic resource called topic: that name, shortened if a
// label cannot hold it.
func TopicLabelValue(topic string) string {
	if len(topic) <= validation.LabelValueMaxLength {
		return topic
	}
	return hashedName(topic, validation.LabelValueMaxLength)
}

// StatefulSetName names the StatefulSet of the Topic resource called topic, and its service account, Role and
// disruption budget. The prefix keeps them apart from an application of the same name.
func StatefulSetName(topic string) string {
	name := statefulSetPrefix + topic
	if len(name) <= maxStatefulSetNameLength && !strings.Contains(name, ".") {
		return name
	}
	return hashedName(name, maxStatefulSetNameLength)
}

// DaemonName names a Topic's Daemon and its pod.
func DaemonName(topic string, ordinal int) string {
	return StatefulSetName(topic) + "-" + strconv.Itoa(ordinal)
}

// ClaimName names the PersistentVolumeClaim of one of a daemon's volumes, which count from 0.
func ClaimName(daemon string, volume int) string { return "log" + strconv.Itoa(volume) + "-" + daemon }

// PartitionName names the Partition object of one of a Topic's partitions.
func PartitionName(topic string, index int32) string {
	return TopicLabelValue(topic) + "-" + strconv.Itoa(int(index))
}

// BootstrapServiceName names the Service through which clients reach a cluster.
func BootstrapServiceName(cluster string) string { return cluster + "-bootstrap" }

// DaemonsServiceName names the headless Service under which a cluster's daemons have their DNS names.
func DaemonsServiceName(cluster string) string { return cluster + "-daemons" }

// OffsetsResourceName names the Topic resource that holds a cluster's committed offsets.
func OffsetsResourceName(cluster string) string { return cluster + "-consumer-offsets" }

// hashedName makes a DNS label of at most limit characters that differs for different names.
func hashedName(name string, limit int) string {
	sum := sha256.Sum256([]byte(name))
	suffix := "-" + hex.EncodeToString(sum[:5])
	stem := strings.ReplaceAll(name, ".", "-")
	return strings.TrimRight(stem[:min(len(stem), limit-len(suffix))], "-") + suffix
}

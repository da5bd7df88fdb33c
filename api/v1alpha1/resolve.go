package v1alpha1

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/utils/ptr"
)

// The limits of TopicSpec's validation markers, for manifests that no API server has checked.
const (
	MaxPartitions = 10000
	MaxReplicas   = 16
	MaxDaemons    = 200
	MaxVolumes    = 16
)

// ResolvedTopic is a valid Topic with its defaults filled in.
// +kubebuilder:object:generate=false
type ResolvedTopic struct {
	KafkaName  string
	Cluster    string
	Partitions int32
	Replicas   int32
	Daemons    int32
	// Config holds only the keys that were set, with values as Kafka prints them.
	Config map[string]string
}

// KafkaName is the name that Kafka clients use for the Topic.
func (t *Topic) KafkaName() string { return cmp.Or(t.Spec.TopicName, t.Name) }

// ClusterName is the name of the Topic's cluster.
func (t *Topic) ClusterName() string { return cmp.Or(t.Spec.Cluster, DefaultCluster) }

// Resolve checks the Topic and fills in its defaults. The error names every field that is wrong.
func (t *Topic) Resolve() (ResolvedTopic, error) {
	if t.Unreadable != "" {
		return ResolvedTopic{}, errors.New(t.Unreadable)
	}
	resolved := ResolvedTopic{
		KafkaName:  t.KafkaName(),
		Cluster:    t.ClusterName(),
		Partitions: ptr.Deref(t.Spec.Partitions, 1),
		Replicas:   ptr.Deref(t.Spec.Replicas, 1),
		Config:     make(map[string]string, len(t.Spec.Config)),
	}
	resolved.Daemons = ptr.Deref(t.Spec.Daemons, resolved.Replicas)

	var problems []string
	check := func(field string, err error) {
		if err != nil {
			problems = append(problems, field+": "+err.Error())
		}
	}
	check("spec.topicName", t.validateKafkaName())
	check("spec.partitions", between(resolved.Partitions, 1, MaxPartitions))
	check("spec.replicas", between(resolved.Replicas, 1, MaxReplicas))
	if t.Spec.Daemons != nil {
		check("spec.daemons", between(resolved.Daemons, max(resolved.Replicas, 1), MaxDaemons))
	}
	for _, key := range slices.Sorted(maps.Keys(t.Spec.Config)) {
		value, err := ParseConfigValue(key, string(t.Spec.Config[key]))
		check("spec.config", err)
		resolved.Config[key] = value
	}
	if len(problems) == 0 {
		check("spec.config", ValidateConfig(resolved.Config))
	}
	if len(problems) > 0 {
		return ResolvedTopic{}, errors.New(strings.Join(problems, "; "))
	}
	return resolved, nil
}

func (t *Topic) validateKafkaName() error {
	name := t.KafkaName()
	switch name {
	case "__transaction_state", "__share_group_state", "__cluster_metadata":
		return fmt.Errorf("%s is a name that Kafka keeps for itself", name)
	case OffsetsTopicName:
		if t.Name != OffsetsResourceName(t.ClusterName()) {
			return fmt.Errorf("%s holds committed offsets and is made for you", name)
		}
	}
	return ValidateTopicName(name)
}

func between(value, low, high int32) error {
	if value < low || value > high {
		return fmt.Errorf("must be from %d to %d, not %d", low, high, value)
	}
	return nil
}

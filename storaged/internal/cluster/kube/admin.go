package kube

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/internal/kafkaid"
	"github.com/cordwood-io/cordwood/storaged/internal/cluster"
)

// The manifest is the truth, so each change is refused with the way to make it.

// CreateTopic implements cluster.Source.
func (s *Source) CreateTopic(_ context.Context, topic cluster.NewTopic, _ bool) (kafkaid.ID, error) {
	return kafkaid.ID{}, cluster.Refuse(kerr.PolicyViolation,
		"Topics are made by manifests here. Apply this one:\n%s", manifestOf(topic, s.options.Namespace, s.options.Cluster))
}

// GrowTopic implements cluster.Source.
func (s *Source) GrowTopic(_ context.Context, name string, partitions int32, _ bool) error {
	return s.refuse(name, fmt.Sprintf("set spec.partitions to %d in", partitions), "edit")
}

// ConfigureTopic implements cluster.Source.
func (s *Source) ConfigureTopic(_ context.Context, name string, _ func(map[string]string) error, _ bool) error {
	return s.refuse(name, "change spec.config in", "edit")
}

// DeleteTopic implements cluster.Source.
func (s *Source) DeleteTopic(_ context.Context, name string) error {
	return s.refuse(name, "delete", "delete")
}

// RequireOffsetsTopic implements cluster.Source.
func (s *Source) RequireOffsetsTopic(context.Context) error {
	return errors.New("the operator has not made the offsets Topic yet; see the GroupsAvailable condition of any Topic")
}

func (s *Source) refuse(name, remedy, verb string) error {
	if name == cluster.OffsetsTopic {
		return cluster.Refuse(kerr.PolicyViolation, "The operator manages %s; see spec.offsets of TopicCluster %s/%s.", name, s.options.Namespace, s.options.Cluster)
	}
	s.mu.Lock()
	topic, exists := topicsOf(s.daemons.objects)[name]
	s.mu.Unlock()
	if !exists {
		return kerr.UnknownTopicOrPartition
	}
	return cluster.Refuse(kerr.PolicyViolation, "Topic %s is managed by its manifest: %s Topic %s/%s (kubectl -n %[3]s %[5]s topics.cordwood.io %[4]s).",
		name, remedy, s.options.Namespace, topic.Resource, verb)
}

var notInNames = regexp.MustCompile(`[^a-z0-9]+`)

// manifestOf writes the Topic that a client asked for. Every string is quoted,
// since YAML reads names such as "on" or "123" as something else.
func manifestOf(topic cluster.NewTopic, namespace, clusterName string) string {
	resource := strings.Trim(notInNames.ReplaceAllString(strings.ToLower(topic.Name), "-"), "-")
	if resource == "" {
		resource = "topic"
	}
	var b strings.Builder
	fmt.Fprintf(&b, "apiVersion: %s\nkind: Topic\nmetadata:\n  name: %q\n  namespace: %q\nspec:\n", v1alpha1.GroupVersion, resource, namespace)
	if resource != topic.Name {
		fmt.Fprintf(&b, "  topicName: %q\n", topic.Name)
	}
	if clusterName != v1alpha1.DefaultCluster {
		fmt.Fprintf(&b, "  cluster: %q\n", clusterName)
	}
	fmt.Fprintf(&b, "  partitions: %d\n  replicas: %d\n", topic.Partitions, topic.Replicas)
	if len(topic.Config) > 0 {
		b.WriteString("  config:\n")
	}
	for _, key := range slices.Sorted(maps.Keys(topic.Config)) {
		fmt.Fprintf(&b, "    %s: %q\n", key, topic.Config[key])
	}
	return b.String()
}

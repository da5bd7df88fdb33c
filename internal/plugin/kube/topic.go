package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
)

// FindTopic returns the Topic with this name, or else the one with this Kafka name.
func (c *Client) FindTopic(ctx context.Context, name string) (*v1alpha1.Topic, error) {
	topics, err := Topics.List(ctx, c, "")
	if err != nil {
		return nil, err
	}
	var all, matching []string
	var found *v1alpha1.Topic
	for i, topic := range topics {
		if topic.Name == name {
			return &topics[i], nil
		}
		if all = append(all, topic.Name); topic.KafkaName() == name {
			found, matching = &topics[i], append(matching, topic.Name)
		}
	}
	const maxListed = 10
	switch {
	case len(matching) == 1:
		return found, nil
	case len(matching) > 1:
		return nil, fmt.Errorf("several Topics have the Kafka name %s; name one of %s", name, strings.Join(matching, ", "))
	case len(all) == 0:
		return nil, fmt.Errorf("namespace %s has no Topics; choose another with -n", c.Namespace)
	case len(all) > maxListed:
		all = append(all[:maxListed], "...")
	}
	return nil, fmt.Errorf("namespace %s has no Topic %q; it has %s", c.Namespace, name, strings.Join(all, ", "))
}

// Children returns the Partitions of a Topic in order, and its Daemons.
func (c *Client) Children(ctx context.Context, topic *v1alpha1.Topic) ([]v1alpha1.Partition, []v1alpha1.Daemon, error) {
	selector := v1alpha1.TopicLabel + "=" + v1alpha1.TopicLabelValue(topic.Name)
	partitions, err := Partitions.List(ctx, c, selector)
	if err != nil {
		return nil, nil, err
	}
	slices.SortFunc(partitions, func(a, b v1alpha1.Partition) int { return cmp.Compare(a.Spec.Index, b.Spec.Index) })
	daemons, err := Daemons.List(ctx, c, selector)
	slices.SortFunc(daemons, func(a, b v1alpha1.Daemon) int { // orders-9 before orders-10
		return cmp.Or(cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
	})
	return partitions, daemons, err
}

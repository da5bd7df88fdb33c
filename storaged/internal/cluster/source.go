package cluster

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/internal/kafkaid"
)

// Source supplies the cluster's metadata and takes requests to change it.
// The server has checked each request against Kafka's rules and a recent View.
// With dryRun, a method reports what it would refuse and changes nothing.
type Source interface {
	View() *View
	CreateTopic(ctx context.Context, topic NewTopic, dryRun bool) (kafkaid.ID, error)
	// GrowTopic raises the number of partitions.
	GrowTopic(ctx context.Context, name string, partitions int32, dryRun bool) error
	// ConfigureTopic replaces a topic's config with what change makes of a copy of it.
	ConfigureTopic(ctx context.Context, name string, change func(config map[string]string) error, dryRun bool) error
	DeleteTopic(ctx context.Context, name string) error
	// RequireOffsetsTopic is called when a group needs OffsetsTopic and the view lacks it.
	RequireOffsetsTopic(ctx context.Context) error
}

// NewTopic is a topic that a client asks for.
type NewTopic struct {
	Name       string
	Partitions int32
	Replicas   int32
	Config     map[string]string
}

// CheckNewName reports why no topic of this name can join those of the view.
func CheckNewName(view *View, name string) error {
	if err := v1alpha1.ValidateTopicName(name); err != nil {
		return Refuse(kerr.InvalidTopicException, "%v", err)
	}
	if view.Topic(name) != nil {
		return Refuse(kerr.TopicAlreadyExists, "Topic '%s' already exists.", name)
	}
	if Internal(name) || name == "__cluster_metadata" {
		return Refuse(kerr.InvalidRequest, "Creation of internal topic %s is prohibited.", name)
	}
	key := v1alpha1.TopicNameKey(name)
	for _, topic := range view.Topics {
		if v1alpha1.TopicNameKey(topic.Name) == key {
			return Refuse(kerr.InvalidTopicException, "Topic '%s' collides with existing topic: %s", name, topic.Name)
		}
	}
	return nil
}

// Refuse returns an error that reaches the client as code, with this message alone.
func Refuse(code *kerr.Error, format string, args ...any) error {
	return &refusalError{code: code, message: fmt.Sprintf(format, args...)}
}

type refusalError struct {
	code    *kerr.Error
	message string
}

func (e *refusalError) Error() string { return e.message }
func (e *refusalError) Unwrap() error { return e.code }

package standalone

import (
	"context"
	"fmt"
	"maps"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cordwood-io/cordwood/internal/kafkaid"
	"github.com/cordwood-io/cordwood/storaged/internal/cluster"
	"github.com/cordwood-io/cordwood/storaged/internal/partlog"
)

// maxPartitions bounds the partitions that clients can make a daemon hold.
const maxPartitions = 5 * cluster.MaxPartitions

// CreateTopic implements cluster.Source.
func (s *Source) CreateTopic(ctx context.Context, topic cluster.NewTopic, dryRun bool) (kafkaid.ID, error) {
	s.changing.Lock()
	defer s.changing.Unlock()
	if err := cluster.CheckNewName(s.View(), topic.Name); err != nil {
		return kafkaid.ID{}, err
	}
	if topic.Replicas > 1 {
		return kafkaid.ID{}, cluster.Refuse(kerr.InvalidReplicationFactor,
			"The target replication factor of %d cannot be reached because a standalone daemon is one broker.", topic.Replicas)
	}
	if err := s.roomFor(topic.Partitions); err != nil || dryRun {
		return kafkaid.ID{}, err
	}
	return s.create(ctx, topic.Name, entry{Partitions: topic.Partitions, Config: topic.Config})
}

// RequireOffsetsTopic implements cluster.Source.
func (s *Source) RequireOffsetsTopic(ctx context.Context) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	if s.View().Topic(cluster.OffsetsTopic) != nil {
		return nil
	}
	_, err := s.create(ctx, cluster.OffsetsTopic, entry{Partitions: s.options.Settings.OffsetsPartitions, Config: offsetsConfig()})
	return err
}

func (s *Source) create(ctx context.Context, name string, e entry) (kafkaid.ID, error) {
	if earlier, unfinished := s.catalog.Load().Topics[name]; unfinished {
		if err := s.finishDeletion(ctx, name, earlier); err != nil {
			return kafkaid.ID{}, err
		}
	}
	e.ID = kafkaid.New()
	return e.ID, s.put(ctx, name, e)
}

func (s *Source) roomFor(added int32) error {
	if held := s.View().Partitions; held+int(added) > maxPartitions {
		return cluster.Refuse(kerr.PolicyViolation, "This daemon holds %d partitions and takes at most %d; delete a topic first.", held, maxPartitions)
	}
	return nil
}

// GrowTopic implements cluster.Source.
func (s *Source) GrowTopic(ctx context.Context, name string, partitions int32, dryRun bool) error {
	return s.edit(ctx, name, dryRun, func(e *entry) error {
		added := partitions - e.Partitions
		if added <= 0 {
			return cluster.Refuse(kerr.InvalidPartitions, "Topic %s already has %d partition(s).", name, e.Partitions)
		}
		e.Partitions = partitions
		return s.roomFor(added)
	})
}

// ConfigureTopic implements cluster.Source.
func (s *Source) ConfigureTopic(ctx context.Context, name string, change func(map[string]string) error, dryRun bool) error {
	return s.edit(ctx, name, dryRun, func(e *entry) error {
		config := map[string]string{}
		maps.Copy(config, e.Config)
		e.Config = config
		return change(config)
	})
}

func (s *Source) edit(ctx context.Context, name string, dryRun bool, change func(*entry) error) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	e, err := s.existing(name)
	if err != nil {
		return err
	}
	if err := change(&e); err != nil || dryRun {
		return err
	}
	return s.put(ctx, name, e)
}

func (s *Source) existing(name string) (entry, error) {
	e, exists := s.catalog.Load().Topics[name]
	if !exists || e.Deleting {
		return e, kerr.UnknownTopicOrPartition
	}
	return e, nil
}

// DeleteTopic implements cluster.Source.
func (s *Source) DeleteTopic(ctx context.Context, name string) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	e, err := s.existing(name)
	if err != nil {
		return err
	}
	e.Deleting = true
	if err := s.commit(name, &e); err != nil {
		return err
	}
	return s.finishDeletion(ctx, name, e)
}

func (s *Source) finishDeletion(ctx context.Context, name string, e entry) error {
	if err := s.removeCopies(name, e, func(id partlog.ID) error { return s.replicas.Delete(ctx, id) }); err != nil {
		return err
	}
	return s.commit(name, nil)
}

// removeCopies spares a directory that belongs to another topic of this name.
func (s *Source) removeCopies(name string, e entry, remove func(partlog.ID) error) error {
	for index := range e.Partitions {
		id := partlog.ID{Topic: name, Partition: index}
		if held, here := s.options.Dirs.Lookup(id); here && !held.TopicID.IsZero() && held.TopicID != e.ID {
			continue
		}
		if err := remove(id); err != nil {
			return fmt.Errorf("delete %s: %w", id, err)
		}
	}
	return nil
}

// put stores a topic's entry and returns once its partitions follow it.
func (s *Source) put(ctx context.Context, name string, e entry) error {
	if err := s.commit(name, &e); err != nil {
		return err
	}
	ids, err := s.apply(name, e)
	if err != nil || len(ids) == 0 {
		return err
	}
	return s.replicas.Settle(ctx, ids...)
}

// commit makes a change durable before anyone sees it.
func (s *Source) commit(name string, e *entry) error {
	next := s.catalog.Load().with(name, e)
	if err := next.save(s.options.Dirs, s.options.Logger); err != nil {
		return cluster.Refuse(kerr.KafkaStorageError, "%v", err)
	}
	s.catalog.Store(next)
	s.view.Invalidate()
	return nil
}

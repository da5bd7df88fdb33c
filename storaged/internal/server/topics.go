package server

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cordwood-io/cordwood/internal/kafkaid"
	"github.com/cordwood-io/cordwood/storaged/internal/access"
	"github.com/cordwood-io/cordwood/storaged/internal/cluster"
)

var errDuplicateTopic = cluster.Refuse(kerr.InvalidRequest, "Duplicate topic name.")

// eachOnce calls visit for the first item of each key, and says if it has twins.
func eachOnce[T any, K comparable](items []T, key func(*T) K, visit func(item *T, duplicated bool)) {
	counts := make(map[K]int, len(items))
	for i := range items {
		counts[key(&items[i])]++
	}
	for i := range items {
		if k := key(&items[i]); counts[k] > 0 {
			visit(&items[i], counts[k] > 1)
			counts[k] = 0
		}
	}
}

func (s *session) createTopics(ctx context.Context, request *kmsg.CreateTopicsRequest) kmsg.Response {
	response := kmsg.NewPtrCreateTopicsResponse()
	name := func(asked *kmsg.CreateTopicsRequestTopic) string { return asked.Topic }
	eachOnce(request.Topics, name, func(asked *kmsg.CreateTopicsRequestTopic, duplicated bool) {
		answer := kmsg.NewCreateTopicsResponseTopic()
		topic, err := cluster.NewTopic{}, errDuplicateTopic
		if !duplicated {
			topic, answer.TopicID, err = s.createTopic(ctx, asked, request.ValidateOnly)
		}
		answer.Topic = asked.Topic
		answer.ErrorCode, answer.ErrorMessage = s.describe(err)
		if err == nil {
			s.describeCreated(&answer, topic)
		}
		response.Topics = append(response.Topics, answer)
	})
	return response
}

func (s *session) describeCreated(answer *kmsg.CreateTopicsResponseTopic, topic cluster.NewTopic) {
	if answer.ConfigErrorCode = s.topicRefusal(access.DescribeConfigs, topic.Name); answer.ConfigErrorCode != 0 {
		return
	}
	answer.NumPartitions, answer.ReplicationFactor = topic.Partitions, int16(topic.Replicas)
	for _, entry := range s.Settings.DescribeTopic(topic.Config, topic.Replicas) {
		answer.Configs = append(answer.Configs, kmsg.CreateTopicsResponseTopicConfig{
			Name: entry.Name, Value: &entry.Value, Source: int8(configSources[entry.Origin]),
		})
	}
}

func (s *session) createTopic(ctx context.Context, asked *kmsg.CreateTopicsRequestTopic, dryRun bool) (topic cluster.NewTopic, id kafkaid.ID, err error) {
	if !s.grants.Allow(access.Create, access.Cluster, "") && !s.grants.Allow(access.Create, access.Topic, asked.Topic) {
		return topic, id, kerr.TopicAuthorizationFailed
	}
	view := s.Cluster.View()
	if err := cluster.CheckNewName(view, asked.Topic); err != nil {
		return topic, id, err
	}
	topic = cluster.NewTopic{Name: asked.Topic, Config: map[string]string{}}
	if topic.Partitions, topic.Replicas, err = shapeOf(asked, view, s.Settings.DefaultPartitions); err != nil {
		return topic, id, err
	}
	for _, config := range asked.Configs {
		if err := setConfig(topic.Config, config.Name, config.Value); err != nil {
			return topic, id, err
		}
	}
	if err := s.validateConfig(topic.Config); err != nil {
		return topic, id, err
	}
	id, err = s.Cluster.CreateTopic(ctx, topic, dryRun)
	return topic, id, err
}

// shapeOf reads the partitions and replicas that a request asks for, in either of its two ways.
func shapeOf(asked *kmsg.CreateTopicsRequestTopic, view *cluster.View, defaultPartitions int32) (partitions, replicas int32, err error) {
	partitions, replicas = asked.NumPartitions, int32(asked.ReplicationFactor)
	if len(asked.ReplicaAssignment) > 0 {
		if partitions != -1 || replicas != -1 {
			return 0, 0, cluster.Refuse(kerr.InvalidRequest, "A manual partition assignment was specified, but partitions and replication factor were not -1.")
		}
		assignment := make([][]int32, len(asked.ReplicaAssignment))
		for _, p := range asked.ReplicaAssignment {
			if p.Partition < 0 || int(p.Partition) >= len(assignment) || assignment[p.Partition] != nil {
				return 0, 0, cluster.Refuse(kerr.InvalidReplicaAssignment, "partitions should be a consecutive 0-based integer sequence")
			}
			assignment[p.Partition] = p.Replicas
		}
		partitions, replicas = int32(len(assignment)), int32(len(assignment[0]))
		if err := checkAssignment(view, assignment, replicas); err != nil {
			return 0, 0, err
		}
	}
	if partitions == -1 {
		partitions = defaultPartitions
	}
	if replicas == -1 {
		replicas = 1
	}
	if replicas < 1 {
		return 0, 0, cluster.Refuse(kerr.InvalidReplicationFactor, "Replication factor must be larger than 0, or -1 to use the default value.")
	}
	return partitions, replicas, checkPartitionCount(partitions)
}

func checkPartitionCount(partitions int32) error {
	code := kerr.InvalidPartitions
	if partitions > cluster.MaxPartitions {
		code = kerr.PolicyViolation
	} else if partitions > 0 {
		return nil
	}
	return cluster.Refuse(code, "A topic has 1 to %d partitions, not %d.", cluster.MaxPartitions, partitions)
}

// checkAssignment accepts an assignment of distinct live brokers. Only a
// standalone daemon creates partitions, and there that leaves no choice.
func checkAssignment(view *cluster.View, assignment [][]int32, replicas int32) error {
	for _, brokers := range assignment {
		if len(brokers) == 0 || len(brokers) != int(replicas) {
			return cluster.Refuse(kerr.InvalidReplicaAssignment, "Every partition needs the same number of replicas, and at least one.")
		}
		for i, broker := range brokers {
			if _, live := view.Broker(broker); !live || slices.Contains(brokers[:i], broker) {
				return cluster.Refuse(kerr.InvalidReplicaAssignment, "The manual partition assignment includes broker %d, which is unknown or named twice.", broker)
			}
		}
	}
	return nil
}

// existingTopic finds a topic on which the client may do operation.
func (s *session) existingTopic(operation access.Operations, name string) (*cluster.Topic, error) {
	if !s.grants.Allow(operation, access.Topic, name) {
		return nil, kerr.TopicAuthorizationFailed
	}
	if topic := s.Cluster.View().Topic(name); topic != nil {
		return topic, nil
	}
	return nil, kerr.UnknownTopicOrPartition
}

func (s *session) createPartitions(ctx context.Context, request *kmsg.CreatePartitionsRequest) kmsg.Response {
	response := kmsg.NewPtrCreatePartitionsResponse()
	name := func(asked *kmsg.CreatePartitionsRequestTopic) string { return asked.Topic }
	eachOnce(request.Topics, name, func(asked *kmsg.CreatePartitionsRequestTopic, duplicated bool) {
		answer, err := kmsg.CreatePartitionsResponseTopic{Topic: asked.Topic}, errDuplicateTopic
		if !duplicated {
			err = s.growTopic(ctx, asked, request.ValidateOnly)
		}
		answer.ErrorCode, answer.ErrorMessage = s.describe(err)
		response.Topics = append(response.Topics, answer)
	})
	return response
}

func (s *session) growTopic(ctx context.Context, asked *kmsg.CreatePartitionsRequestTopic, dryRun bool) error {
	topic, err := s.existingTopic(access.Alter, asked.Topic)
	if err != nil {
		return err
	}
	added := int(asked.Count) - len(topic.Partitions)
	switch {
	case topic.Name == cluster.OffsetsTopic:
		return cluster.Refuse(kerr.PolicyViolation, "The partitions of %s cannot change: groups would lose their offsets.", topic.Name)
	case added <= 0:
		return cluster.Refuse(kerr.InvalidPartitions, "Topic %s already has %d partition(s); %d would not be an increase.", topic.Name, len(topic.Partitions), asked.Count)
	case asked.Assignment != nil && len(asked.Assignment) != added:
		return cluster.Refuse(kerr.InvalidReplicaAssignment, "Attempted to add %d additional partition(s), but %d assignment(s) were specified.", added, len(asked.Assignment))
	}
	if err := checkPartitionCount(asked.Count); err != nil {
		return err
	}
	for _, assigned := range asked.Assignment {
		if err := checkAssignment(s.Cluster.View(), [][]int32{assigned.Replicas}, topic.Replicas); err != nil {
			return err
		}
	}
	return s.Cluster.GrowTopic(ctx, topic.Name, asked.Count, dryRun)
}

func (s *session) deleteTopics(ctx context.Context, request *kmsg.DeleteTopicsRequest) kmsg.Response {
	for _, name := range request.TopicNames {
		request.Topics = append(request.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &name})
	}
	type reference struct {
		name string
		id   kafkaid.ID
	}
	key := func(asked *kmsg.DeleteTopicsRequestTopic) reference {
		if asked.Topic == nil {
			return reference{id: asked.TopicID}
		}
		return reference{*asked.Topic, asked.TopicID}
	}
	response := kmsg.NewPtrDeleteTopicsResponse()
	eachOnce(request.Topics, key, func(asked *kmsg.DeleteTopicsRequestTopic, duplicated bool) {
		answer, err := kmsg.DeleteTopicsResponseTopic{Topic: asked.Topic, TopicID: asked.TopicID}, errDuplicateTopic
		if !duplicated {
			err = s.deleteTopic(ctx, &answer)
		}
		answer.ErrorCode, answer.ErrorMessage = s.describe(err)
		response.Topics = append(response.Topics, answer)
	})
	return response
}

// deleteTopic deletes the topic that answer names by name or id, and fills in the other.
func (s *session) deleteTopic(ctx context.Context, answer *kmsg.DeleteTopicsResponseTopic) error {
	id := kafkaid.ID(answer.TopicID)
	switch {
	case !s.Settings.DeleteTopics:
		return kerr.TopicDeletionDisabled
	case (answer.Topic == nil) == id.IsZero():
		return cluster.Refuse(kerr.InvalidRequest, "Name a topic by either its name or its id.")
	case answer.Topic == nil:
		topic := s.Cluster.View().TopicByID(id)
		if topic == nil {
			return kerr.UnknownTopicID
		}
		if !s.grants.Allow(access.Describe, access.Topic, topic.Name) {
			return kerr.TopicAuthorizationFailed
		}
		answer.Topic = &topic.Name
	}
	topic, err := s.existingTopic(access.Delete, *answer.Topic)
	if err != nil {
		return err
	}
	answer.TopicID = topic.ID
	if err := s.Cluster.DeleteTopic(ctx, topic.Name); err != nil {
		return err
	}
	s.Metrics.ForgetTopic(topic.Name)
	s.Groups.TopicDeleted(ctx, topic.Name)
	return nil
}

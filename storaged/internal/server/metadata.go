package server

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/internal/kafkaid"
	"github.com/cordwood-io/cordwood/storaged/internal/access"
	"github.com/cordwood-io/cordwood/storaged/internal/cluster"
)

// Any daemon takes admin calls, so each names itself as the controller: it is
// the one broker that the client is sure to reach.

func (s *session) metadata(ctx context.Context, request *kmsg.MetadataRequest) kmsg.Response {
	const firstAutoCreateChoice = 4
	view := s.Cluster.View()
	response := kmsg.NewPtrMetadataResponse()
	response.ClusterID, response.ControllerID = &view.ClusterID, view.Self
	for _, broker := range view.Brokers {
		response.Brokers = append(response.Brokers, kmsg.MetadataResponseBroker{NodeID: broker.ID, Host: broker.Host, Port: s.endpoint.Port, Rack: broker.Rack})
	}
	if request.IncludeClusterAuthorizedOperations {
		response.AuthorizedOperations = s.clusterOperations()
	}
	if request.Topics == nil || request.Version == 0 && len(request.Topics) == 0 {
		for _, topic := range view.Topics {
			if s.grants.Allow(access.Describe, access.Topic, topic.Name) {
				response.Topics = append(response.Topics, describeTopic(topic))
			}
		}
	}
	create := s.Settings.AutoCreateTopics && (request.AllowAutoTopicCreation || request.Version < firstAutoCreateChoice)
	names, ids := map[string]bool{}, map[kafkaid.ID]bool{}
	for _, asked := range request.Topics {
		switch id := kafkaid.ID(asked.TopicID); {
		case !id.IsZero() && !ids[id]:
			ids[id] = true
			response.Topics = append(response.Topics, s.topicByID(view, id))
		case id.IsZero() && asked.Topic != nil && !names[*asked.Topic]:
			names[*asked.Topic] = true
			response.Topics = append(response.Topics, s.topicByName(ctx, view, *asked.Topic, create))
		}
	}
	for i := range response.Topics {
		if topic := &response.Topics[i]; request.IncludeTopicAuthorizedOperations && topic.ErrorCode != kerr.TopicAuthorizationFailed.Code && topic.Topic != nil {
			topic.AuthorizedOperations = int32(s.grants.On(access.Topic, *topic.Topic))
		}
	}
	return response
}

func (s *session) topicByName(ctx context.Context, view *cluster.View, name string, create bool) kmsg.MetadataResponseTopic {
	answer := kmsg.NewMetadataResponseTopic()
	answer.Topic, answer.IsInternal = &name, cluster.Internal(name)
	switch topic := view.Topic(name); {
	case !s.grants.Allow(access.Describe, access.Topic, name):
		answer.ErrorCode = s.code(kerr.TopicAuthorizationFailed)
	case topic != nil:
		return describeTopic(topic)
	case v1alpha1.ValidateTopicName(name) != nil && !cluster.Internal(name):
		answer.ErrorCode = s.code(kerr.InvalidTopicException)
	case create && !cluster.Internal(name):
		answer.ErrorCode = s.code(s.autoCreate(ctx, name))
	default:
		answer.ErrorCode = s.code(kerr.UnknownTopicOrPartition)
	}
	return answer
}

// autoCreate returns the error with which Kafka has the client ask again.
func (s *session) autoCreate(ctx context.Context, name string) error {
	_, _, err := s.createTopic(ctx, &kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: -1, ReplicationFactor: -1}, false)
	if err == nil || errors.Is(err, kerr.TopicAlreadyExists) {
		return kerr.UnknownTopicOrPartition
	}
	return err
}

func (s *session) topicByID(view *cluster.View, id kafkaid.ID) kmsg.MetadataResponseTopic {
	answer := kmsg.NewMetadataResponseTopic()
	answer.TopicID = id
	switch topic := view.TopicByID(id); {
	case topic == nil:
		answer.ErrorCode = s.code(kerr.UnknownTopicID)
	case !s.grants.Allow(access.Describe, access.Topic, topic.Name):
		answer.ErrorCode = s.code(kerr.TopicAuthorizationFailed)
	default:
		return describeTopic(topic)
	}
	return answer
}

func describeTopic(topic *cluster.Topic) kmsg.MetadataResponseTopic {
	answer := kmsg.NewMetadataResponseTopic()
	answer.Topic, answer.TopicID, answer.IsInternal = &topic.Name, topic.ID, cluster.Internal(topic.Name)
	answer.Partitions = make([]kmsg.MetadataResponseTopicPartition, len(topic.Partitions))
	for i, p := range topic.Partitions {
		answer.Partitions[i] = kmsg.MetadataResponseTopicPartition{
			Partition: int32(i), Leader: p.Leader, LeaderEpoch: p.LeaderEpoch,
			Replicas: p.Replicas, ISR: p.InSync, OfflineReplicas: p.Offline,
		}
		if p.Leader == cluster.NoLeader {
			answer.Partitions[i].ErrorCode = kerr.LeaderNotAvailable.Code
		}
	}
	return answer
}

func (s *session) clusterOperations() int32 {
	if !s.grants.Allow(access.Describe, access.Cluster, "") {
		return 0
	}
	return int32(s.grants.On(access.Cluster, ""))
}

func (s *session) describeCluster(_ context.Context, request *kmsg.DescribeClusterRequest) kmsg.Response {
	const brokers, controllers = 1, 2
	response := kmsg.NewPtrDescribeClusterResponse()
	switch request.EndpointType {
	case brokers:
	case controllers:
		response.ErrorCode, response.ErrorMessage = s.describe(cluster.Refuse(kerr.MismatchedEndpointType,
			"Cordwood has no controllers; connect with bootstrap.servers"))
		return response
	default:
		response.ErrorCode, response.ErrorMessage = s.describe(kerr.UnsupportedEndpointType)
		return response
	}
	view := s.Cluster.View()
	response.ClusterID, response.ControllerID = view.ClusterID, view.Self
	for _, broker := range view.Brokers {
		response.Brokers = append(response.Brokers, kmsg.DescribeClusterResponseBroker{NodeID: broker.ID, Host: broker.Host, Port: s.endpoint.Port, Rack: broker.Rack})
	}
	if request.IncludeClusterAuthorizedOperations {
		response.ClusterAuthorizedOperations = s.clusterOperations()
	}
	return response
}

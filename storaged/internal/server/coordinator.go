package server

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cordwood-io/cordwood/storaged/internal/access"
	"github.com/cordwood-io/cordwood/storaged/internal/cluster"
	"github.com/cordwood-io/cordwood/storaged/internal/group"
)

func (s *session) findCoordinator(ctx context.Context, request *kmsg.FindCoordinatorRequest) kmsg.Response {
	const firstBatched = 4
	response := kmsg.NewPtrFindCoordinatorResponse()
	keys := request.CoordinatorKeys
	if request.Version < firstBatched {
		keys = []string{request.CoordinatorKey}
	}
	for _, key := range keys {
		answer := kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: -1, Port: -1}
		if broker, err := s.coordinator(ctx, request, key); err != nil {
			answer.ErrorCode, answer.ErrorMessage = s.describe(err)
		} else {
			answer.NodeID, answer.Host, answer.Port = broker.ID, broker.Host, s.endpoint.Port
		}
		response.Coordinators = append(response.Coordinators, answer)
	}
	if request.Version < firstBatched {
		only := response.Coordinators[0]
		response.ErrorCode, response.ErrorMessage = only.ErrorCode, only.ErrorMessage
		response.NodeID, response.Host, response.Port = only.NodeID, only.Host, only.Port
	}
	return response
}

func (s *session) coordinator(ctx context.Context, request *kmsg.FindCoordinatorRequest, key string) (cluster.Broker, error) {
	const groups, transactions, firstFlexible = 0, 1, 3
	switch {
	case request.CoordinatorType == transactions && request.Version < firstFlexible:
		// librdkafka, which sends these versions, retries every other code until it times out.
		return cluster.Broker{}, cluster.Refuse(kerr.TransactionalIDAuthorizationFailed, "%v", errTransactions)
	case request.CoordinatorType == transactions:
		return cluster.Broker{}, errTransactions
	case request.CoordinatorType != groups:
		return cluster.Broker{}, cluster.Refuse(kerr.InvalidRequest, "Cordwood coordinates classic consumer groups only")
	case !s.grants.Allow(access.Describe, access.Group, key):
		return cluster.Broker{}, kerr.GroupAuthorizationFailed
	}
	if s.Cluster.View().Topic(cluster.OffsetsTopic) == nil {
		if err := s.Cluster.RequireOffsetsTopic(ctx); err != nil {
			return cluster.Broker{}, cluster.Refuse(kerr.CoordinatorNotAvailable, "%v", err)
		}
	}
	view := s.Cluster.View()
	if offsets := view.Topic(cluster.OffsetsTopic); offsets != nil && len(offsets.Partitions) > 0 {
		partition := offsets.Partitions[group.PartitionFor(key, int32(len(offsets.Partitions)))]
		if broker, live := view.Broker(partition.Leader); live {
			return broker, nil
		}
	}
	return cluster.Broker{}, kerr.CoordinatorNotAvailable
}

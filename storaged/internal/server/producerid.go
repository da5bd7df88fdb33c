package server

import (
	"context"
	"math/rand/v2"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cordwood-io/cordwood/storaged/internal/access"
)

// Producer ids are random in [2^62, 2^63). Daemons then need no shared counter,
// and never meet an id in adopted data, since Kafka counts up from 0.
const lowestProducerID = 1 << 62

func (s *session) initProducerID(_ context.Context, request *kmsg.InitProducerIDRequest) kmsg.Response {
	response := &kmsg.InitProducerIDResponse{ProducerID: -1, ProducerEpoch: -1}
	switch {
	case request.TransactionalID != nil:
		response.ErrorCode = s.code(errTransactions)
	case !s.grants.Allow(access.IdempotentWrite, access.Cluster, "") && !s.grants.AllowSome(access.Write, access.Topic):
		response.ErrorCode = s.code(kerr.ClusterAuthorizationFailed)
	case (request.ProducerID == -1) != (request.ProducerEpoch == -1):
		response.ErrorCode = s.code(kerr.InvalidRequest)
	default:
		response.ProducerID, response.ProducerEpoch = lowestProducerID+rand.Int64N(lowestProducerID), 0
	}
	return response
}

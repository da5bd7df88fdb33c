package server

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cordwood-io/cordwood/storaged/internal/access"
	"github.com/cordwood-io/cordwood/storaged/internal/cluster"
	"github.com/cordwood-io/cordwood/storaged/internal/partlog"
)

// No transaction is ever open, so both isolation levels end at the same offset.
func (s *session) listOffsets(_ context.Context, request *kmsg.ListOffsetsRequest) kmsg.Response {
	asked := map[partlog.ID]int{}
	for _, topic := range request.Topics {
		for _, p := range topic.Partitions {
			asked[partlog.ID{Topic: topic.Topic, Partition: p.Partition}]++
		}
	}
	response := kmsg.NewPtrListOffsetsResponse()
	for _, topic := range request.Topics {
		answers := kmsg.ListOffsetsResponseTopic{Topic: topic.Topic}
		for _, p := range topic.Partitions {
			answer, err := kmsg.ListOffsetsResponseTopicPartition{}, error(kerr.InvalidRequest)
			id := partlog.ID{Topic: topic.Topic, Partition: p.Partition}
			switch asked[id] {
			case 0:
				continue // a twin has been refused for both
			case 1:
				answer, err = s.listOffset(request.Version, topic.Topic, p)
			}
			delete(asked, id)
			if err != nil {
				answer = kmsg.ListOffsetsResponseTopicPartition{ErrorCode: s.code(err), Timestamp: -1, Offset: -1, LeaderEpoch: -1}
			}
			answer.Partition = p.Partition
			answers.Partitions = append(answers.Partitions, answer)
		}
		response.Topics = append(response.Topics, answers)
	}
	return response
}

func (s *session) listOffset(version int16, topic string, p kmsg.ListOffsetsRequestTopicPartition) (answer kmsg.ListOffsetsResponseTopicPartition, err error) {
	const maxTimestamp, firstMaxTimestamp, firstOffsetNotAvailable = -3, 7, 5
	replica, err := s.replica(access.Describe, topic, p.Partition)
	if err != nil {
		return answer, err
	}
	if p.Timestamp < maxTimestamp || p.Timestamp == maxTimestamp && version < firstMaxTimestamp {
		return answer, kerr.UnsupportedVersion
	}
	answer.Offset, answer.Timestamp, answer.LeaderEpoch, err = replica.ListOffset(p.Timestamp, p.CurrentLeaderEpoch)
	if version < firstOffsetNotAvailable && errors.Is(err, kerr.OffsetNotAvailable) {
		err = kerr.LeaderNotAvailable
	}
	return answer, err
}

func (s *session) offsetForLeaderEpoch(_ context.Context, request *kmsg.OffsetForLeaderEpochRequest) kmsg.Response {
	response := kmsg.NewPtrOffsetForLeaderEpochResponse()
	for _, topic := range request.Topics {
		answers := kmsg.OffsetForLeaderEpochResponseTopic{Topic: topic.Topic}
		for _, p := range topic.Partitions {
			answer := kmsg.OffsetForLeaderEpochResponseTopicPartition{Partition: p.Partition}
			replica, err := s.replica(access.Describe, topic.Topic, p.Partition)
			if err == nil {
				answer.LeaderEpoch, answer.EndOffset, err = replica.EpochEnd(p.CurrentLeaderEpoch, p.LeaderEpoch)
			}
			if err != nil {
				answer.ErrorCode, answer.LeaderEpoch, answer.EndOffset = s.code(err), -1, -1
			}
			answers.Partitions = append(answers.Partitions, answer)
		}
		response.Topics = append(response.Topics, answers)
	}
	return response
}

func (s *session) deleteRecords(ctx context.Context, request *kmsg.DeleteRecordsRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, boundedWait(request.TimeoutMillis))
	defer cancel()
	response := kmsg.NewPtrDeleteRecordsResponse()
	for _, topic := range request.Topics {
		answers := kmsg.DeleteRecordsResponseTopic{Topic: topic.Topic}
		for _, p := range topic.Partitions {
			answer := kmsg.DeleteRecordsResponseTopicPartition{Partition: p.Partition}
			replica, err := s.replica(access.Delete, topic.Topic, p.Partition)
			if err == nil && cluster.Internal(topic.Topic) {
				err = kerr.InvalidTopicException
			}
			if err == nil {
				answer.LowWatermark, err = replica.DeleteRecords(ctx, p.Offset)
			}
			if err != nil {
				answer.ErrorCode, answer.LowWatermark = s.code(err), -1
			}
			answers.Partitions = append(answers.Partitions, answer)
		}
		response.Topics = append(response.Topics, answers)
	}
	return response
}

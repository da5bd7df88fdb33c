package server

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cordwood-io/cordwood/storaged/internal/access"
)

// A group's offsets need a grant on the group and one on each topic.

func (s *session) topicRefusal(operation access.Operations, name string) int16 {
	if s.grants.Allow(operation, access.Topic, name) {
		return 0
	}
	return s.code(kerr.TopicAuthorizationFailed)
}

func (s *session) offsetCommit(ctx context.Context, request *kmsg.OffsetCommitRequest) kmsg.Response {
	groupCode := s.groupRefusal(access.Read, request.Group)
	var refused []kmsg.OffsetCommitResponseTopic
	request.Topics = slices.DeleteFunc(request.Topics, func(topic kmsg.OffsetCommitRequestTopic) bool {
		code := groupCode
		if code == 0 {
			if code = s.topicRefusal(access.Read, topic.Topic); code == 0 {
				return false
			}
		}
		answer := kmsg.OffsetCommitResponseTopic{Topic: topic.Topic}
		for _, p := range topic.Partitions {
			answer.Partitions = append(answer.Partitions, kmsg.OffsetCommitResponseTopicPartition{Partition: p.Partition, ErrorCode: code})
		}
		refused = append(refused, answer)
		return true
	})
	if len(request.Topics) == 0 {
		return &kmsg.OffsetCommitResponse{Topics: refused}
	}
	response := s.Groups.OffsetCommit(ctx, request)
	response.Topics = append(response.Topics, refused...)
	return response
}

func (s *session) offsetDelete(ctx context.Context, request *kmsg.OffsetDeleteRequest) kmsg.Response {
	if code := s.groupRefusal(access.Delete, request.Group); code != 0 {
		return &kmsg.OffsetDeleteResponse{ErrorCode: code}
	}
	var refused []kmsg.OffsetDeleteResponseTopic
	request.Topics = slices.DeleteFunc(request.Topics, func(topic kmsg.OffsetDeleteRequestTopic) bool {
		code := s.topicRefusal(access.Read, topic.Topic)
		if code == 0 {
			return false
		}
		answer := kmsg.OffsetDeleteResponseTopic{Topic: topic.Topic}
		for _, p := range topic.Partitions {
			answer.Partitions = append(answer.Partitions, kmsg.OffsetDeleteResponseTopicPartition{Partition: p.Partition, ErrorCode: code})
		}
		refused = append(refused, answer)
		return true
	})
	response := s.Groups.OffsetDelete(ctx, request)
	if response.ErrorCode == 0 {
		response.Topics = append(response.Topics, refused...)
	}
	return response
}

// firstManyGroups is the version of OffsetFetch that takes several groups.
const firstManyGroups = 8

// offsetFetch works in the shape of firstManyGroups, and converts older versions to and from it.
func (s *session) offsetFetch(ctx context.Context, request *kmsg.OffsetFetchRequest) kmsg.Response {
	if request.Version < firstManyGroups {
		asked := asGroup(request)
		return asSingle(request.Version, asked, s.groupOffsets(ctx, request.RequireStable, asked))
	}
	response := kmsg.NewPtrOffsetFetchResponse()
	listed := map[string]bool{}
	for _, asked := range request.Groups {
		// Asking for all of a group's offsets again and again must not multiply the answer.
		if asked.Topics == nil && listed[asked.Group] {
			continue
		}
		listed[asked.Group] = listed[asked.Group] || asked.Topics == nil
		response.Groups = append(response.Groups, s.groupOffsets(ctx, request.RequireStable, asked))
	}
	return response
}

func (s *session) groupOffsets(ctx context.Context, stable bool, asked kmsg.OffsetFetchRequestGroup) kmsg.OffsetFetchResponseGroup {
	if code := s.groupRefusal(access.Describe, asked.Group); code != 0 {
		return kmsg.OffsetFetchResponseGroup{Group: asked.Group, ErrorCode: code}
	}
	request := &kmsg.OffsetFetchRequest{Version: firstManyGroups, RequireStable: stable, Groups: []kmsg.OffsetFetchRequestGroup{asked}}
	answer := s.Groups.OffsetFetch(ctx, request).Groups[0]
	if asked.Topics == nil {
		answer.Topics = slices.DeleteFunc(answer.Topics, func(topic kmsg.OffsetFetchResponseGroupTopic) bool {
			return !s.grants.Allow(access.Describe, access.Topic, topic.Topic)
		})
	}
	for _, topic := range answer.Topics {
		if code := s.topicRefusal(access.Describe, topic.Topic); code != 0 {
			for i, p := range topic.Partitions {
				topic.Partitions[i] = noOffset(p.Partition, code)
			}
		}
	}
	return answer
}

func noOffset(partition int32, code int16) kmsg.OffsetFetchResponseGroupTopicPartition {
	return kmsg.OffsetFetchResponseGroupTopicPartition{Partition: partition, Offset: -1, LeaderEpoch: -1, Metadata: new(""), ErrorCode: code}
}

func asGroup(request *kmsg.OffsetFetchRequest) kmsg.OffsetFetchRequestGroup {
	asked := kmsg.NewOffsetFetchRequestGroup()
	asked.Group = request.Group
	if request.Topics != nil || request.Version < firstAllOffsets {
		asked.Topics = make([]kmsg.OffsetFetchRequestGroupTopic, len(request.Topics))
	}
	for i, topic := range request.Topics {
		asked.Topics[i] = kmsg.OffsetFetchRequestGroupTopic{Topic: topic.Topic, Partitions: topic.Partitions}
	}
	return asked
}

// firstAllOffsets is the version of OffsetFetch that brought null for "all
// topics" and an error code for the whole group.
const firstAllOffsets = 2

func asSingle(version int16, asked kmsg.OffsetFetchRequestGroup, answer kmsg.OffsetFetchResponseGroup) *kmsg.OffsetFetchResponse {
	if version < firstAllOffsets && answer.ErrorCode != 0 {
		answer.Topics = nil
		for _, topic := range asked.Topics {
			failed := kmsg.OffsetFetchResponseGroupTopic{Topic: topic.Topic}
			for _, partition := range topic.Partitions {
				failed.Partitions = append(failed.Partitions, noOffset(partition, answer.ErrorCode))
			}
			answer.Topics = append(answer.Topics, failed)
		}
	}
	response := &kmsg.OffsetFetchResponse{ErrorCode: answer.ErrorCode}
	for _, topic := range answer.Topics {
		single := kmsg.OffsetFetchResponseTopic{Topic: topic.Topic}
		for _, p := range topic.Partitions {
			single.Partitions = append(single.Partitions, kmsg.OffsetFetchResponseTopicPartition(p))
		}
		response.Topics = append(response.Topics, single)
	}
	return response
}

package server

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cordwood-io/cordwood/storaged/internal/access"
	"github.com/cordwood-io/cordwood/storaged/internal/logdirs"
	"github.com/cordwood-io/cordwood/storaged/internal/partlog"
)

func (s *session) describeLogDirs(_ context.Context, request *kmsg.DescribeLogDirsRequest) kmsg.Response {
	response := kmsg.NewPtrDescribeLogDirsResponse()
	if !s.grants.Allow(access.Describe, access.Cluster, "") {
		response.ErrorCode = s.code(kerr.ClusterAuthorizationFailed)
		return response
	}
	asked := map[partlog.ID]bool{}
	for _, topic := range request.Topics {
		for _, partition := range topic.Partitions {
			asked[partlog.ID{Topic: topic.Topic, Partition: partition}] = true
		}
	}
	topicsIn := map[string][]kmsg.DescribeLogDirsResponseDirTopic{}
	for _, held := range s.Dirs.Held() { // sorted by topic
		replica := s.Replicas.Replica(held.ID)
		if replica == nil || request.Topics != nil && !asked[held.ID] {
			continue
		}
		topics := topicsIn[held.Path]
		if len(topics) == 0 || topics[len(topics)-1].Topic != held.ID.Topic {
			topics = append(topics, kmsg.DescribeLogDirsResponseDirTopic{Topic: held.ID.Topic})
		}
		last := &topics[len(topics)-1]
		last.Partitions = append(last.Partitions, kmsg.DescribeLogDirsResponseDirTopicPartition{
			Partition: held.ID.Partition, Size: replica.Status().Log.SizeBytes,
		})
		topicsIn[held.Path] = topics
	}
	for _, dir := range s.Dirs.Dirs() {
		answer := kmsg.NewDescribeLogDirsResponseDir()
		answer.Dir = dir.Path
		if dir.State == logdirs.Online || dir.State == logdirs.Full {
			answer.Topics, answer.TotalBytes, answer.UsableBytes = topicsIn[dir.Path], dir.TotalBytes, dir.UsableBytes
		} else {
			answer.ErrorCode = kerr.KafkaStorageError.Code
		}
		response.Dirs = append(response.Dirs, answer)
	}
	return response
}

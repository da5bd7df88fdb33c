package records

import (
	"cmp"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// holdsRecords asks a partition's leader whether any record is left within span. A consumer cannot tell by itself: it
// is never shown the batches that compaction has emptied.
func holdsRecords(ctx context.Context, client *kgo.Client, topic string, partition int32, span Span) (bool, error) {
	admin := kadm.NewClient(client)
	metadata, err := admin.Metadata(ctx, topic)
	detail := metadata.Topics[topic]
	if err = cmp.Or(err, detail.Err, detail.Partitions[partition].Err); err != nil {
		return false, err
	}
	starts, err := admin.ListStartOffsets(ctx, topic)
	start, ok := starts.Lookup(topic, partition)
	if !ok || start.Err != nil {
		return false, cmp.Or(start.Err, err, error(kerr.UnknownTopicOrPartition))
	}
	leader := client.Broker(int(detail.Partitions[partition].Leader))
	for offset := max(span.From, start.Offset); offset < span.End; {
		fetched, err := fetchBatch(ctx, leader, detail, partition, offset)
		if err != nil {
			return false, err
		}
		options := kgo.ProcessFetchPartitionOpts{KeepControlRecords: true, Offset: offset, Topic: topic, Partition: partition}
		decoded, next := kgo.ProcessFetchPartition(options, fetched, kgo.DefaultDecompressor(), nil)
		switch {
		case decoded.Err != nil:
			return false, decoded.Err
		case len(decoded.Records) > 0:
			return decoded.Records[0].Offset < span.End, nil
		case next <= offset && fetched.HighWatermark < span.End:
			return false, kerr.OffsetNotAvailable // a new leader, not yet sure of the end
		case next <= offset:
			return false, nil
		}
		offset = next
	}
	return false, nil
}

func fetchBatch(ctx context.Context, leader *kgo.Broker, topic kadm.TopicDetail, partition int32, offset int64) (*kmsg.FetchResponseTopicPartition, error) {
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = partition, offset, 1
	request := kmsg.NewPtrFetchRequest()
	request.Topics = []kmsg.FetchRequestTopic{{Topic: topic.Topic, TopicID: topic.ID, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	response, err := request.RequestWith(ctx, leader)
	if err != nil {
		return nil, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return nil, cmp.Or(kerr.ErrorForCode(response.ErrorCode), errors.New("the leader's answer omits the partition"))
	}
	return &response.Topics[0].Partitions[0], nil
}

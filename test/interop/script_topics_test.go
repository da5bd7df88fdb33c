//go:build interop

package interop

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// brokerID is the id of both brokers.
	brokerID = 1
	// patience is the timeout, in milliseconds, of requests that should never reach it.
	patience = 60_000
)

func (s *script) clusterRequests() {
	s.ask("a first request", &kmsg.ApiVersionsRequest{ClientSoftwareName: "script", ClientSoftwareVersion: "1"})
	s.ask("an illegal software name", &kmsg.ApiVersionsRequest{ClientSoftwareName: "a script", ClientSoftwareVersion: "1"})
	s.askIn(99, "a future version", &kmsg.ApiVersionsRequest{ClientSoftwareName: "script", ClientSoftwareVersion: "1"})
	s.askIn(3, "a retired version", &kmsg.FetchRequest{})
	s.askIn(2, "a retired version", &kmsg.ProduceRequest{Acks: 1})

	s.ask("brokers", &kmsg.DescribeClusterRequest{EndpointType: 1, IncludeFencedBrokers: true})
	s.ask("rights", &kmsg.DescribeClusterRequest{EndpointType: 1, IncludeClusterAuthorizedOperations: true})
	s.ask("controllers", &kmsg.DescribeClusterRequest{EndpointType: 2})
	s.ask("an unknown endpoint type", &kmsg.DescribeClusterRequest{EndpointType: 9})

	s.as("login").ask("a listener without SASL", &kmsg.SASLHandshakeRequest{Mechanism: "SCRAM-SHA-512"})
	s.as("login").ask("a listener without SASL", &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("n,,n=a,r=b")})
}

func newTopic(name string, partitions int32, replicas int16, configs ...string) kmsg.CreateTopicsRequestTopic {
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: replicas}
	for _, config := range configs {
		key, value := splitConfig(config)
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: value})
	}
	return topic
}

// splitConfig reads KEY=VALUE, or KEY for a null value.
func splitConfig(config string) (string, *string) {
	if key, value, found := strings.Cut(config, "="); found {
		return key, &value
	}
	return config, nil
}

func createRequest(topics ...kmsg.CreateTopicsRequestTopic) *kmsg.CreateTopicsRequest {
	return &kmsg.CreateTopicsRequest{Topics: topics, TimeoutMillis: patience}
}

func metadataRequest(topics ...string) *kmsg.MetadataRequest {
	request := &kmsg.MetadataRequest{AllowAutoTopicCreation: true, Topics: []kmsg.MetadataRequestTopic{}}
	for _, topic := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	return request
}

// create makes a topic of this run, and returns its name once it is served.
func (s *script) create(base string, partitions int32, configs ...string) string {
	topic := s.name(base)
	s.ask("a new topic", createRequest(newTopic(topic, partitions, 1, configs...)))
	for partition := range partitions {
		s.awaitPartition(topic, partition)
	}
	return topic
}

func (s *script) awaitPartition(topic string, partition int32) {
	settle(s, listOffsetsRequest(topic, partition, latest), func(r *kmsg.ListOffsetsResponse) bool {
		return r.Topics[0].Partitions[0].ErrorCode == 0
	})
}

func (s *script) topicID(topic string) [16]byte {
	request := metadataRequest(topic)
	request.Version = 12
	return s.send(request)().(*kmsg.MetadataResponse).Topics[0].TopicID
}

func (s *script) topicRequests() {
	topic := s.create("a.topic", 2)
	s.createRequests(topic)
	s.metadataRequests(topic)
	s.growRequests(topic)
	s.deleteRequests(topic)
}

func (s *script) createRequests(existing string) {
	fresh := s.name("fresh")
	assigned := func(partitions int32, replicas int16, partition int32, brokers ...int32) kmsg.CreateTopicsRequestTopic {
		topic := newTopic(fresh, partitions, replicas)
		topic.ReplicaAssignment = []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Partition: partition, Replicas: brokers}}
		return topic
	}
	try := func(name string, topics ...kmsg.CreateTopicsRequestTopic) {
		request := createRequest(topics...)
		request.ValidateOnly = true
		s.ask(name, request)
	}
	try("only validated", newTopic(fresh, 3, 1, "retention.ms=1000", "cleanup.policy=compact,delete"))
	try("the default shape", newTopic(fresh, -1, -1))
	s.ask("an existing topic", createRequest(newTopic(existing, 1, 1)))
	try("a colliding name", newTopic(strings.ReplaceAll(existing, ".", "_"), 1, 1))
	for _, name := range []string{"", "..", "a/b", "ünicode", strings.Repeat("x", 250)} {
		try("an illegal name", newTopic(name, 1, 1))
	}
	try("the metadata topic", newTopic("__cluster_metadata", 1, 1))
	try("named twice", newTopic(fresh, 1, 1), newTopic(fresh, 2, 1))
	try("no partitions", newTopic(fresh, 0, 1))
	try("too many partitions", newTopic(fresh, 10_001, 1))
	try("no replicas", newTopic(fresh, 1, 0))
	try("more replicas than brokers", newTopic(fresh, 1, 2))
	try("an unknown config", newTopic(fresh, 1, 1, "retention.sm=1"))
	try("a config that is no number", newTopic(fresh, 1, 1, "retention.ms=soon"))
	try("a config out of range", newTopic(fresh, 1, 1, "min.insync.replicas=0"))
	try("a null config", newTopic(fresh, 1, 1, "retention.ms"))
	try("an assignment", assigned(-1, -1, 0, brokerID))
	try("an assignment and a count", assigned(1, 1, 0, brokerID))
	try("an assignment with a gap", assigned(-1, -1, 1, brokerID))
	try("an assignment to an unknown broker", assigned(-1, -1, 0, 7))
	try("an assignment to one broker twice", assigned(-1, -1, 0, brokerID, brokerID))
	try("an empty assignment", assigned(-1, -1, 0))
	s.ask("a topic that was only validated", metadataRequest(fresh))
}

func (s *script) metadataRequests(topic string) {
	s.ask("one topic", metadataRequest(topic))
	s.ask("named twice", metadataRequest(topic, topic))
	s.ask("an unknown topic", metadataRequest(s.name("absent"), topic))
	s.ask("an illegal name", metadataRequest("a/b", ""))

	rights := metadataRequest(topic, s.name("absent"))
	rights.IncludeClusterAuthorizedOperations, rights.IncludeTopicAuthorizedOperations = true, true
	s.ask("rights", rights)

	list := func(name string, request *kmsg.MetadataRequest) {
		response := s.quietly(request).(*kmsg.MetadataResponse)
		response.Topics = slices.DeleteFunc(response.Topics, func(t kmsg.MetadataResponseTopic) bool { return s.foreign(*t.Topic) })
		s.note(name, request, response)
	}
	list("an empty list", metadataRequest())
	list("all topics", &kmsg.MetadataRequest{})

	if s.version(kmsg.Metadata) >= 12 {
		s.ask("by id", &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: s.topicID(topic)}}})
		s.ask("an unknown id", &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: [16]byte{7}}}})
	}
}

func (s *script) growRequests(topic string) {
	to := func(topic string, count int32, brokers ...int32) kmsg.CreatePartitionsRequestTopic {
		asked := kmsg.CreatePartitionsRequestTopic{Topic: topic, Count: count}
		for _, broker := range brokers {
			asked.Assignment = append(asked.Assignment, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: []int32{broker}})
		}
		return asked
	}
	grow := func(name string, validateOnly bool, topics ...kmsg.CreatePartitionsRequestTopic) {
		s.ask(name, &kmsg.CreatePartitionsRequest{Topics: topics, ValidateOnly: validateOnly, TimeoutMillis: patience})
	}
	grow("only validated", true, to(topic, 5))
	grow("as many as before", false, to(topic, 2))
	grow("fewer", false, to(topic, 1))
	grow("an unknown topic", false, to(s.name("absent"), 3))
	grow("named twice", false, to(topic, 3), to(topic, 4))
	grow("too short an assignment", false, to(topic, 4, brokerID))
	grow("an assignment to an unknown broker", false, to(topic, 3, 7))
	grow("one more", false, to(topic, 3, brokerID))
	s.awaitPartition(topic, 2)
	s.ask("a grown topic", metadataRequest(topic))
}

func deleteRequest(topics ...string) *kmsg.DeleteTopicsRequest {
	request := &kmsg.DeleteTopicsRequest{TopicNames: topics, TimeoutMillis: patience}
	for _, topic := range topics {
		request.Topics = append(request.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &topic})
	}
	return request
}

func (s *script) awaitDeleted(topic string) {
	settle(s, listOffsetsRequest(topic, 0, latest), func(r *kmsg.ListOffsetsResponse) bool {
		return r.Topics[0].Partitions[0].ErrorCode == kerr.UnknownTopicOrPartition.Code
	})
}

func (s *script) deleteRequests(topic string) {
	s.ask("an unknown topic", deleteRequest(s.name("absent")))
	s.ask("named twice", deleteRequest(topic, topic))
	request := deleteRequest(topic)
	if s.version(kmsg.DeleteTopics) >= 6 {
		by := func(name *string, id [16]byte) *kmsg.DeleteTopicsRequest {
			return &kmsg.DeleteTopicsRequest{Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: name, TopicID: id}}, TimeoutMillis: patience}
		}
		s.ask("an unknown id", by(nil, [16]byte{7}))
		s.ask("neither name nor id", by(nil, [16]byte{}))
		s.ask("both name and id", by(&topic, s.topicID(topic)))
		if s.run%2 == 0 {
			request = by(nil, s.topicID(topic))
		}
	}
	s.ask("a topic", request)
	s.awaitDeleted(topic)
	s.ask("a deleted topic", metadataRequest(topic))
	s.ask("a topic made again", metadataRequest(s.create("a.topic", 1)))
}

//go:build interop

package interop

import (
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	ofTopic  = kmsg.ConfigResourceTypeTopic
	ofBroker = kmsg.ConfigResourceTypeBroker
	ofGroup  = kmsg.ConfigResourceTypeGroupConfig
)

func describeConfigsRequest(kind kmsg.ConfigResourceType, name string, keys ...string) *kmsg.DescribeConfigsRequest {
	return &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name, ConfigNames: keys}}}
}

func editRequest(kind kmsg.ConfigResourceType, name string, op kmsg.IncrementalAlterConfigOp, configs ...string) *kmsg.IncrementalAlterConfigsRequest {
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kind, ResourceName: name}
	for _, config := range configs {
		key, value := splitConfig(config)
		resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: key, Op: op, Value: value})
	}
	return &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{resource}}
}

func replaceRequest(topic string, configs ...string) *kmsg.AlterConfigsRequest {
	resource := kmsg.AlterConfigsRequestResource{ResourceType: ofTopic, ResourceName: topic}
	for _, config := range configs {
		key, value := splitConfig(config)
		resource.Configs = append(resource.Configs, kmsg.AlterConfigsRequestResourceConfig{Name: key, Value: value})
	}
	return &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{resource}}
}

func (s *script) configRequests() {
	topic := s.create("configs", 1, "retention.ms=1000000")
	all := describeConfigsRequest(ofTopic, topic)
	s.ask("a topic", all)
	all.IncludeSynonyms = true
	s.ask("synonyms", all)
	s.ask("some keys", describeConfigsRequest(ofTopic, topic, "retention.ms", "no.such.key"))
	s.ask("an unknown topic", describeConfigsRequest(ofTopic, s.name("absent")))
	s.ask("an illegal name", describeConfigsRequest(ofTopic, "a/b"))
	// These are the keys that UIs, Kafka Connect and MirrorMaker read.
	s.ask("the broker", describeConfigsRequest(ofBroker, "1", "node.id", "broker.id", "num.partitions", "default.replication.factor",
		"auto.create.topics.enable", "delete.topic.enable", "message.max.bytes", "log.retention.bytes", "log.segment.bytes",
		"log.cleanup.policy", "min.insync.replicas", "compression.type", "offsets.retention.minutes", "group.max.session.timeout.ms"))
	s.ask("other broker keys", describeConfigsRequest(ofBroker, "1", "num.io.threads"))
	s.ask("defaults of all brokers", describeConfigsRequest(ofBroker, "", "log.retention.ms"))
	s.ask("another broker", describeConfigsRequest(ofBroker, "7"))
	s.ask("a group", describeConfigsRequest(ofGroup, s.name("absent"), "consumer.session.timeout.ms"))

	s.editRequests(topic)

	s.ask("an unknown topic", replaceRequest(s.name("absent"), "retention.ms=1"))
	s.ask("an unknown config", replaceRequest(topic, "retention.sm=1"))
	s.ask("a key twice", replaceRequest(topic, "retention.ms=1", "retention.ms=2"))
	s.ask("a null config", replaceRequest(topic, "retention.ms"))
	s.ask("a topic", replaceRequest(topic, "segment.ms=600000"))
	s.describeOnce(topic, "segment.ms", "600000")
}

func (s *script) editRequests(topic string) {
	const (
		set, remove   = kmsg.IncrementalAlterConfigOpSet, kmsg.IncrementalAlterConfigOpDelete
		add, subtract = kmsg.IncrementalAlterConfigOpAppend, kmsg.IncrementalAlterConfigOpSubtract
	)
	validate := func(name string, request *kmsg.IncrementalAlterConfigsRequest) {
		request.ValidateOnly = true
		s.ask(name, request)
	}
	validate("only validated", editRequest(ofTopic, topic, set, "segment.ms=1000"))
	validate("the broker", editRequest(ofBroker, "1", set, "log.retention.ms=1000"))
	validate("a group", editRequest(ofGroup, s.name("absent"), set, "consumer.session.timeout.ms=50000"))
	validate("a value with a unit", editRequest(ofTopic, topic, set, "retention.ms=7d"))
	validate("a small segment", editRequest(ofTopic, topic, set, "segment.bytes=4096"))
	validate("tiered storage", editRequest(ofTopic, topic, set, "local.retention.ms=1000"))
	s.ask("an unknown topic", editRequest(ofTopic, s.name("absent"), set, "retention.ms=1"))
	s.ask("an unknown config", editRequest(ofTopic, topic, set, "retention.sm=1"))
	s.ask("a config that is no number", editRequest(ofTopic, topic, set, "retention.ms=soon"))
	s.ask("a config out of range", editRequest(ofTopic, topic, set, "min.cleanable.dirty.ratio=1.5"))
	s.ask("configs that contradict", editRequest(ofTopic, topic, set, "min.compaction.lag.ms=10", "max.compaction.lag.ms=5"))
	s.ask("a null config", editRequest(ofTopic, topic, set, "retention.ms"))
	s.ask("a key twice", editRequest(ofTopic, topic, set, "retention.ms=1", "retention.ms=2"))
	s.ask("appended to a number", editRequest(ofTopic, topic, add, "retention.ms=1"))
	s.ask("an unknown config deleted", editRequest(ofTopic, topic, remove, "retention.sm"))
	twice := editRequest(ofTopic, topic, set, "retention.ms=1")
	twice.Resources = append(twice.Resources, twice.Resources...)
	s.ask("named twice", twice)

	s.ask("set", editRequest(ofTopic, topic, set, "retention.bytes=5000000000"))
	s.ask("appended", editRequest(ofTopic, topic, add, "cleanup.policy=compact"))
	s.describeOnce(topic, "cleanup.policy", "delete,compact")
	s.ask("deleted", editRequest(ofTopic, topic, remove, "retention.ms"))
	s.ask("subtracted", editRequest(ofTopic, topic, subtract, "cleanup.policy=delete"))
	s.describeOnce(topic, "cleanup.policy", "compact")
}

// describeOnce records the configs that the script changes, once key has changed too.
func (s *script) describeOnce(topic, key, value string) {
	settle(s, describeConfigsRequest(ofTopic, topic, key), func(r *kmsg.DescribeConfigsResponse) bool {
		return len(*r.Resources[0].Configs[0].Value) == len(value) // a list may come in any order
	})
	s.ask("after a change", describeConfigsRequest(ofTopic, topic, "retention.ms", "retention.bytes", "segment.ms", "cleanup.policy"))
}

package classic

import "github.com/twmb/franz-go/pkg/kbin"

// ConsumerProtocol is the protocol type of consumers, whose subscriptions we can read.
const ConsumerProtocol = "consumer"

const (
	topicOverhead = 80
	// maxTopics bounds the memory that subscriptions expand to. A group with more
	// is taken to use every topic, so that none of its offsets is deleted.
	maxTopics = 10_000
)

// Subscribes reports whether the group may be consuming the topic.
func (g *Group) Subscribes(topic string) bool {
	if g.topics == nil {
		return g.protocolType == ConsumerProtocol && g.state != Empty
	}
	return g.topics[topic]
}

// subscribedTopics reads only the list of topics that opens every version of a subscription.
func (g *Group) subscribedTopics() map[string]bool {
	if g.protocolType != ConsumerProtocol || g.protocol == nil {
		return nil
	}
	topics := map[string]bool{}
	for _, m := range g.members {
		r := kbin.Reader{Src: m.metadata(*g.protocol)}
		r.Int16() // the version
		for n := r.ArrayLen(); n > 0 && r.Ok() && len(topics) <= maxTopics; n-- {
			topics[r.String()] = true
		}
		if !r.Ok() || len(topics) > maxTopics {
			return nil
		}
	}
	return topics
}

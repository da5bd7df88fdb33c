// Package interchange compares the daemon with Kafka through their files. Its own tests use files that
// Kafka wrote earlier, in test/testdata; test/interop runs the same checks against a live Kafka.
package interchange

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/cordwood-io/cordwood/test/internal/await"
	"github.com/cordwood-io/cordwood/test/internal/kafkatest"
)

// Broker is Kafka or our daemon, driven in the same way. It uses partition 0 only.
type Broker struct {
	t      testing.TB
	addr   string
	kafka  bool
	Client *kgo.Client
}

func Dial(t testing.TB, addr string, kafka bool) Broker {
	// These versions name topics, where later ones use ids.
	return Broker{t, addr, kafka, kafkatest.Client(t, addr, kgo.MaxVersions(kversion.V3_0_0()))}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (b Broker) Partition(topic string) kafkatest.Partition {
	return kafkatest.Partition{Bootstrap: b.addr, Topic: topic}
}

// Create takes configs as KEY=VALUE. Kafka has a key of its own for segments under 1 MiB.
func (b Broker) Create(topic string, configs ...string) {
	b.t.Helper()
	settings := map[string]*string{"retention.ms": new("-1")}
	for _, config := range configs {
		key, value, _ := strings.Cut(config, "=")
		if b.kafka && key == "segment.bytes" && len(value) < len("1048576") {
			key = "internal.segment.bytes"
		}
		settings[key] = &value
	}
	_, err := kadm.NewClient(b.Client).CreateTopic(b.t.Context(), 1, 1, settings, topic)
	must(b.t, err)
}

func (b Broker) Alter(topic, key, value string) {
	b.t.Helper()
	responses, err := kadm.NewClient(b.Client).AlterTopicConfigs(b.t.Context(), []kadm.AlterConfig{{Name: key, Value: &value}}, topic)
	must(b.t, err)
	must(b.t, responses[0].Err)
}

// Send produces ready-made batches, one to a request.
func (b Broker) Send(topic string, batches [][]byte) {
	b.t.Helper()
	for _, batch := range batches {
		await.Until(b.t, "a leader for "+topic, func() error {
			request := kmsg.NewPtrProduceRequest()
			request.Topics = []kmsg.ProduceRequestTopic{{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}}}}
			response, err := request.RequestWith(b.t.Context(), b.Client.SeedBrokers()[0])
			must(b.t, err)
			err = kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
			if !errors.Is(err, kerr.NotLeaderForPartition) && !errors.Is(err, kerr.UnknownTopicOrPartition) {
				must(b.t, err)
			}
			return err
		})
	}
}

// Read describes every record that a consumer at that isolation level gets.
func (b Broker) Read(topic string, isolation kgo.IsolationLevel) (records []string) {
	b.t.Helper()
	start, end := b.Partition(topic).Offsets(b.t)
	consumer := kafkatest.Client(b.t, b.addr, kgo.FetchIsolationLevel(isolation), kgo.KeepControlRecords(),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {0: kgo.NewOffset().AtStart()}}))
	defer consumer.Close()
	ctx, cancel := context.WithTimeout(b.t.Context(), await.Timeout)
	defer cancel()
	for next := start; next < end; {
		fetches := consumer.PollFetches(ctx)
		must(b.t, fetches.Err())
		for _, r := range fetches.Records() {
			if next = r.Offset + 1; !r.Attrs.IsControl() {
				records = append(records, fmt.Sprintf("%d %d %q=%q %q", r.Offset, r.Timestamp.UnixMilli(), r.Key, r.Value, r.Headers))
			}
		}
	}
	return records
}

// Served is what a broker tells clients of a topic.
type Served struct {
	Start, End int64
	// Records are what a read_committed consumer gets, and Aborted what only the others get too.
	Records []string
	Aborted []string `json:",omitempty"`
	// ByTime has the offset found for each of a few times.
	ByTime []int64
}

// Serves reads the topics in every way that Served lists.
func (b Broker) Serves(topics ...string) map[string]Served {
	b.t.Helper()
	all := map[string]Served{}
	for _, topic := range topics {
		s := Served{Records: b.Read(topic, kgo.ReadCommitted())}
		s.Start, s.End = b.Partition(topic).Offsets(b.t)
		s.Aborted = slices.DeleteFunc(b.Read(topic, kgo.ReadUncommitted()), func(r string) bool { return slices.Contains(s.Records, r) })
		for after := int64(0); after < 45_000; after += 4321 {
			listed, err := kadm.NewClient(b.Client).ListOffsetsAfterMilli(b.t.Context(), epoch+after, topic)
			must(b.t, errors.Join(err, listed.Error()))
			s.ByTime = append(s.ByTime, listed[topic][0].Offset)
		}
		all[topic] = s
	}
	return all
}

// ExpectServed fails the test unless the broker serves these topics in just this way.
func (b Broker) ExpectServed(want map[string]Served) {
	b.t.Helper()
	if diff := cmp.Diff(want, b.Serves(slices.Collect(maps.Keys(want))...), cmpopts.EquateEmpty()); diff != "" {
		b.t.Errorf("%s serves something else (-want +got):\n%s", b.addr, diff)
	}
}

//go:build interop

package interop

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/test/internal/await"
	"github.com/cordwood-io/cordwood/test/internal/kafkatest"
	"github.com/cordwood-io/cordwood/test/internal/nodetest"
)

// One cluster serves these in turn, since pods are slow to start: orders stays, and payments comes, breaks and goes.
func TestTopicsAsOneCluster(t *testing.T) {
	t.Parallel()
	ns := nodetest.New(t)
	ns.ApplyTopic("orders", "{}")
	orders := kafkatest.Partition{Bootstrap: ns.AwaitReady("orders"), Topic: "orders"}
	payments := kafkatest.Partition{Bootstrap: orders.Bootstrap, Topic: "Payments.v1"}

	t.Log("the manifest is the truth")
	manifest := expectAdminRefusals(t, ns, orders, payments.Topic)
	ns.Apply(manifest)
	const resource = "payments-v1"
	ns.AwaitReady(resource)
	ns.AwaitReady(v1alpha1.OffsetsResourceName(v1alpha1.DefaultCluster))
	payments.Produce(t, kafkatest.Values("old", 20))
	payments.Commit(t, "billing", 15)
	orders.Produce(t, kafkatest.Values("order", 3))
	orders.Commit(t, "billing", 3)
	c := console{t, orders.Bootstrap}
	c.expect("topics --describe --topic Payments.v1", `PartitionCount: 2 ReplicationFactor: 1 Configs: .*retention.ms=86400000`)
	c.expect("consumer-groups --describe --group billing", `^billing Payments.v1 0 15 20 5 `, `^billing orders 0 3 3 0 `)
	c.expect("log-dirs --describe", `"partition":"orders-0","size":[1-9]`, `"partition":"Payments.v1-0","size":[1-9]`)
	c.expectFailure("configs --alter --topic orders --add-config retention.ms=1", `PolicyViolationException.*spec.config.*`+ns.Name+`/orders`)

	t.Log("one Topic is down")
	expectUndisturbed(t, orders, payments, func() {
		ns.PatchTopic(resource, "{pod: {nodeSelector: {no-such: node}}, storage: {whenDeleted: Delete}}")
	})
	c.expect("consumer-groups --list", `^billing$`)

	t.Log("its data is deleted, and a new Topic takes its name")
	ns.Kubectl("delete", "topic", resource, "--timeout=2m")
	ns.AwaitGone("cordwood,pods,pvc", "--selector="+v1alpha1.TopicLabel+"="+resource)
	ns.Apply(manifest)
	ns.AwaitReady(resource)
	fresh := kafkatest.Values("new", 20)
	payments.Produce(t, fresh)
	if old, kept := payments.Committed(t, "billing"), orders.Committed(t, "billing"); old != -1 || kept != 3 {
		t.Errorf("the group is at %d in the new Topic and %d in the other, want -1 and 3", old, kept)
	}
	if got := poll(t, kafkatest.Client(t, orders.Bootstrap, kgo.ConsumerGroup("billing"), kgo.ConsumeTopics(payments.Topic))); got[0] != fresh[0] {
		t.Errorf("the group resumed at %s in the new Topic", got[0])
	}
}

// poll returns at least one value.
func poll(t *testing.T, client *kgo.Client) (values []string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), await.Timeout)
	defer cancel()
	fetches := client.PollFetches(ctx)
	if err := fetches.Err(); err != nil {
		t.Fatal(err)
	}
	fetches.EachRecord(func(r *kgo.Record) { values = append(values, string(r.Value)) })
	return values
}

// expectAdminRefusals returns the manifest that a client gets when it asks to create the absent topic.
func expectAdminRefusals(t *testing.T, ns *nodetest.Namespace, existing kafkatest.Partition, absent string) string {
	client := kafkatest.Client(t, existing.Bootstrap)
	ask := func(request kmsg.Request) kmsg.Response {
		t.Helper()
		response, err := client.Request(t.Context(), request)
		if err != nil {
			t.Fatal(err)
		}
		return response
	}
	expect := func(code int16, message *string, want *kerr.Error, text string) {
		t.Helper()
		if code != want.Code || message == nil || !strings.Contains(*message, text) {
			t.Fatalf("got %v with the message %v, want %s with %q", kerr.ErrorForCode(code), message, want.Message, text)
		}
	}
	resource := "Topic " + ns.Name + "/" + existing.Topic

	again := ask(createRequest(newTopic(existing.Topic, 1, 1))).(*kmsg.CreateTopicsResponse).Topics[0]
	expect(again.ErrorCode, again.ErrorMessage, kerr.TopicAlreadyExists, existing.Topic)
	grow := &kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: existing.Topic, Count: 2}}}
	grown := ask(grow).(*kmsg.CreatePartitionsResponse).Topics[0]
	expect(grown.ErrorCode, grown.ErrorMessage, kerr.PolicyViolation, "spec.partitions to 2 in "+resource)
	edit := editRequest(ofTopic, existing.Topic, kmsg.IncrementalAlterConfigOpSet, "retention.ms=1")
	edited := ask(edit).(*kmsg.IncrementalAlterConfigsResponse).Resources[0]
	expect(edited.ErrorCode, edited.ErrorMessage, kerr.PolicyViolation, "spec.config in "+resource)
	replaced := ask(replaceRequest(existing.Topic, "retention.ms=1")).(*kmsg.AlterConfigsResponse).Resources[0]
	expect(replaced.ErrorCode, replaced.ErrorMessage, kerr.PolicyViolation, "spec.config in "+resource)
	deleted := ask(deleteRequest(existing.Topic)).(*kmsg.DeleteTopicsResponse).Topics[0]
	expect(deleted.ErrorCode, deleted.ErrorMessage, kerr.PolicyViolation, "delete "+resource)
	created := ask(createRequest(newTopic(absent, 2, 1, "retention.ms=86400000"))).(*kmsg.CreateTopicsResponse).Topics[0]
	expect(created.ErrorCode, created.ErrorMessage, kerr.PolicyViolation, "kind: Topic")

	for range 2 { // were the first to create the topic, the second would find it
		if code := ask(metadataRequest(absent)).(*kmsg.MetadataResponse).Topics[0].ErrorCode; code != kerr.UnknownTopicOrPartition.Code {
			t.Errorf("a topic that was only asked for has the error %v", kerr.ErrorForCode(code))
		}
	}
	if topics := strings.Fields(ns.Kubectl("get", "topics", "--output=name")); len(topics) > 2 {
		t.Errorf("there is more than the first Topic and the offsets: %v", topics)
	}
	_, manifest, _ := strings.Cut(*created.ErrorMessage, "\n")
	return manifest
}

// expectUndisturbed has a client that uses both topics, and new clients, go on with the healthy one after the other broke.
func expectUndisturbed(t *testing.T, healthy, broken kafkatest.Partition, breakIt func()) {
	both := kafkatest.Client(t, healthy.Bootstrap, kgo.ConsumerGroup("audit"), kgo.ConsumeTopics(healthy.Topic, broken.Topic), kgo.DisableAutoCommit())
	poll(t, both)
	member, generation := both.GroupMetadata()
	breakIt()
	admin := kadm.NewClient(kafkatest.Client(t, healthy.Bootstrap))
	await.Until(t, broken.Topic+" to have no leader and no listed broker", func() error {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		metadata, err := admin.Metadata(ctx, broken.Topic)
		if leader := metadata.Topics[broken.Topic].Partitions[0].Leader; err != nil || leader != -1 || len(metadata.Brokers) != 2 {
			return fmt.Errorf("its leader is %d among %v (%w)", leader, metadata.Brokers, err)
		}
		return nil
	})

	both.Produce(t.Context(), &kgo.Record{Topic: broken.Topic}, nil) // this one waits, and must hold up no other
	ctx, cancel := context.WithTimeout(t.Context(), await.Timeout)
	defer cancel()
	if err := both.ProduceSync(ctx, &kgo.Record{Topic: healthy.Topic, Value: []byte("old client")}).FirstErr(); err != nil {
		t.Fatal(err)
	}
	healthy.Produce(t, []string{"new client"})
	for seen := []string{}; !slices.Contains(seen, "old client") || !slices.Contains(seen, "new client"); {
		seen = append(seen, poll(t, both)...)
	}
	if err := both.CommitUncommittedOffsets(ctx); err != nil {
		t.Fatal(err)
	}
	if _, end := healthy.Offsets(t); healthy.Committed(t, "audit") != end {
		t.Errorf("%s ends at %d, and %d was committed", healthy, end, healthy.Committed(t, "audit"))
	}
	if m, g := both.GroupMetadata(); m != member || g != generation {
		t.Errorf("the consumer was %s in generation %d, and is %s in %d", member, generation, m, g)
	}
}

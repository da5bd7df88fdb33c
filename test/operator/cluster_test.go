package operator

import (
	"fmt"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/test/internal/nodetest"
)

func (r *rig) awaitOffsetsReplicas(want int32) {
	r.t.Helper()
	awaitObject(r, offsets, fmt.Sprint("to have ", want, " replicas"), func(topic *v1alpha1.Topic) bool { return *topic.Spec.Replicas == want })
}

func TestOffsetsTopicFollowsTheOthers(t *testing.T) {
	r := newRig(t)
	r.ApplyTopic("orders", "{storage: {storageClassName: fixed}, pod: {nodeSelector: {disk: ssd}}}")
	if spec := r.settled(offsets).Spec; *spec.Storage.StorageClassName != "fixed" || spec.Pod.NodeSelector["disk"] != "ssd" || *spec.Replicas != 1 {
		t.Errorf("the offsets Topic has %+v", spec)
	}
	r.ApplyTopic("ledger", "{replicas: 4}")
	r.awaitOffsetsReplicas(3)
	r.settled(offsets)
	r.settled("ledger")

	var daemons v1alpha1.DaemonList
	r.must(r.Client.List(t.Context(), &daemons))
	var ids []int32
	for _, daemon := range daemons.Items {
		ids = append(ids, daemon.Spec.BrokerID)
	}
	if slices.Sort(ids); !slices.Equal(ids, []int32{0, 1, 2, 3, 4, 5, 6, 7}) {
		t.Errorf("the broker ids are %v", ids)
	}

	r.delete(&v1alpha1.Topic{}, "ledger")
	r.Apply(nodetest.Manifest("TopicCluster", "cordwood", "{}"))
	awaitObject(r, "cordwood", "to count one Topic", func(cluster *v1alpha1.TopicCluster) bool { return cluster.Status.Topics == 1 })
	r.awaitOffsetsReplicas(3)
	r.Apply(nodetest.Manifest("TopicCluster", "cordwood", "{offsets: {replicas: 2}}"))
	r.awaitOffsetsReplicas(2)

	r.delete(&v1alpha1.Topic{}, "orders")
	r.AwaitGone("topics,services")
	claims := r.Claims(offsets)
	if len(claims) != 3 || len(claims[0].OwnerReferences) > 0 {
		t.Errorf("the offsets Topic left %+v, want three claims with no owner", claims)
	}
}

func TestEveryTopicShowsThatGroupsAreUnavailable(t *testing.T) {
	r := newRig(t)
	r.Apply(nodetest.Manifest("TopicCluster", "cordwood", "{offsets: {pod: {image: "+brokenImage+"}}}"))
	r.ApplyTopic("orders", "{}")
	r.awaitReason(offsets, v1alpha1.ConditionPodsFailing, "ImagePullBackOff", "no such image")
	r.settled("orders")
	r.awaitReason("orders", v1alpha1.ConditionGroupsAvailable, "OffsetsUnavailable", offsets)
	r.Apply(nodetest.Manifest("TopicCluster", "cordwood", "{}"))
	r.awaitReason("orders", v1alpha1.ConditionGroupsAvailable, "Serving")
	awaitObject(r, "cordwood", "to be current", func(cluster *v1alpha1.TopicCluster) bool { return r.kstatus(cluster) == status.CurrentStatus })
}

func TestOlderTopicKeepsAKafkaName(t *testing.T) {
	r := newRig(t)
	r.ApplyTopic("older", "{topicName: orders.v1}")
	r.settled("older")
	r.ApplyTopic("newer", "{topicName: orders.v1}")
	r.ApplyTopic("alike", "{topicName: orders_v1}")
	r.awaitReason("alike", v1alpha1.ConditionStalled, "NameConflict", "older", "'.' from '_'")
	newer := r.awaitReason("newer", v1alpha1.ConditionStalled, "NameConflict", "Topic older already has")
	if r.kstatus(newer) != status.FailedStatus || len(r.Claims("newer")) > 0 {
		t.Errorf("kstatus calls the newer Topic %s, and it has %d claims", r.kstatus(newer), len(r.Claims("newer")))
	}
	r.settled("older")
	r.delete(&v1alpha1.Topic{}, "alike")
	r.delete(&v1alpha1.Topic{}, "older")
	r.AwaitReady("newer")
}

func TestTopicWaitsForTheClusterThatItNames(t *testing.T) {
	r := newRig(t)
	r.ApplyTopic("orders", "{cluster: shop}")
	if topic := r.awaitReason("orders", v1alpha1.ConditionReady, "WaitingForCluster", "shop"); r.kstatus(topic) != status.InProgressStatus {
		t.Errorf("kstatus calls it %s", r.kstatus(topic))
	}
	r.Apply(nodetest.Manifest("TopicCluster", "shop", "{}"))
	if got, want := r.AwaitReady("orders"), "shop-bootstrap."+r.Name+".svc:9092"; got != want {
		t.Errorf("status.bootstrap is %s, want %s", got, want)
	}
}

func TestLargeClusterExplainsItsCost(t *testing.T) {
	r := newRig(t)
	r.ApplyTopic("orders", "{}")
	r.settled("orders")
	r.settled(offsets)
	for id := int32(2); id <= 200; id++ {
		r.must(r.Client.Create(t.Context(), &v1alpha1.Daemon{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("other-", id), Labels: map[string]string{v1alpha1.ClusterLabel: "cordwood"}},
			Spec:       v1alpha1.DaemonSpec{Cluster: "cordwood", BrokerID: id},
		}))
	}
	r.awaitReason("orders", v1alpha1.ConditionLargeCluster, "ManyDaemons", "librdkafka")
	r.delete(&v1alpha1.Daemon{}, "other-200")
	r.AwaitTopic("orders", "in a cluster of 200", func(topic *v1alpha1.Topic) bool {
		return !says(topic.Status.Conditions, v1alpha1.ConditionLargeCluster, "ManyDaemons")
	})
}

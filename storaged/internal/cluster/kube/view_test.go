package kube

import (
	"errors"
	"reflect"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/internal/kafkaid"
	"github.com/cordwood-io/cordwood/storaged/internal/cluster"
	"github.com/cordwood-io/cordwood/storaged/internal/partlog"
	"github.com/cordwood-io/cordwood/storaged/internal/replication"
)

var orders = v1alpha1.DaemonTopic{Resource: "orders", Name: "Orders", ID: kafkaid.New().String(), Generation: 1, Partitions: 4, Replicas: 3}

func liveDaemon(name string, id int32, topic v1alpha1.DaemonTopic) *v1alpha1.Daemon {
	return &v1alpha1.Daemon{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       v1alpha1.DaemonSpec{BrokerID: id, Host: name, Topics: []v1alpha1.DaemonTopic{topic}},
		Status:     v1alpha1.DaemonStatus{PodUID: "pod"},
	}
}

func ledBy(leader string) *v1alpha1.Partition {
	return &v1alpha1.Partition{
		ObjectMeta: metav1.ObjectMeta{UID: "uid"},
		Spec:       v1alpha1.PartitionSpec{ObjectUID: "uid", TopicID: orders.ID, Replicas: []string{"a", "b", "c"}},
		Status:     v1alpha1.PartitionStatus{ObjectUID: "uid", Leader: leader, LeaderEpoch: 7, InSync: []string{"a", "b", "c"}, Lagging: []string{"c"}},
	}
}

func TestMetadataNamesNoDeadDaemon(t *testing.T) {
	a, b, c := liveDaemon("a", 0, orders), liveDaemon("b", 1, orders), liveDaemon("c", 2, orders)
	c.Spec.GonePodUID = "pod"
	restored := ledBy("a")
	restored.UID, restored.Spec.ObjectUID = "another", "another"
	view := viewOf(a, map[string]*v1alpha1.Daemon{"b": b, "c": c},
		map[string]*v1alpha1.Partition{"orders-0": ledBy("b"), "orders-1": ledBy("c"), "orders-2": restored})

	if want := []cluster.Broker{{ID: 0, Host: "a"}, {ID: 1, Host: "b"}}; !reflect.DeepEqual(view.Brokers, want) {
		t.Errorf("brokers %+v, want %+v", view.Brokers, want)
	}
	want := cluster.Partition{Leader: 1, LeaderEpoch: 7, Replicas: []int32{0, 1, 2}, InSync: []int32{0, 1}, Offline: []int32{2}}
	if got := *view.Partition("Orders", 0); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	for index, why := range map[int32]string{1: "its leader is dead", 2: "its status is from a backup", 3: "it has no object"} {
		if got := view.Partition("Orders", index); got.Leader != cluster.NoLeader {
			t.Errorf("partition %d has leader %d although %s", index, got.Leader, why)
		}
	}
}

func TestTheNewestDescriptionOfATopicWins(t *testing.T) {
	edited, successor := orders, orders
	edited.Generation, edited.Partitions = 2, 8
	successor.ID = kafkaid.New().String()
	daemons := map[string]*v1alpha1.Daemon{"a": liveDaemon("a", 0, orders), "b": liveDaemon("b", 1, edited)}
	for range 20 { // in every order of the map
		if got := topicsOf(daemons)["Orders"]; got.Partitions != 8 {
			t.Fatalf("during an edit: %+v", got)
		}
	}
	daemons["c"] = liveDaemon("c", 2, successor)
	daemons["c"].CreationTimestamp.Time = time.Now()
	for range 20 {
		if got := topicsOf(daemons)["Orders"]; got.ID != successor.ID {
			t.Fatalf("beside a deleted Topic's daemons: %+v", got)
		}
	}
}

func TestTheOfferedManifestGivesTheTopicThatWasAskedFor(t *testing.T) {
	for _, name := range []string{"orders", "Orders.v1", "on", "123", "___"} {
		asked := cluster.NewTopic{Name: name, Partitions: 6, Replicas: 3, Config: map[string]string{"cleanup.policy": "compact,delete"}}
		text := manifestOf(asked, "shop", "other")
		var topic v1alpha1.Topic
		if err := yaml.Unmarshal([]byte(text), &topic); err != nil {
			t.Fatal(err)
		}
		got, err := topic.Resolve()
		want := v1alpha1.ResolvedTopic{KafkaName: name, Cluster: "other", Partitions: 6, Replicas: 3, Daemons: 3, Config: asked.Config}
		if err != nil || !reflect.DeepEqual(got, want) || topic.Namespace != "shop" {
			t.Errorf("%s\ngives %+v, error %v", text, got, err)
		}
	}
}

func TestFaultsAreReportedInAFixedOrderAndNumber(t *testing.T) {
	var faults []replication.Fault
	for index := int32(100); index > 0; index-- {
		faults = append(faults, replication.Fault{ID: partlog.ID{Topic: "b", Partition: index}, Reason: "Damaged"})
	}
	got := faultsOf(map[string]error{"a": errors.New("unknown key")}, faults)
	if len(got) != maxFaults || got[0].Reason != "ConfigRejected" || got[1].Partition != 1 || got[maxFaults-1].Partition != maxFaults-1 {
		t.Errorf("got %+v", got)
	}
}

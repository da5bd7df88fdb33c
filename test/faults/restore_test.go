//go:build faults

package faults

import (
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/test/internal/nodetest"
	"github.com/cordwood-io/cordwood/test/internal/workload"
)

// The backup is from when the Topic had one replica, and that one now lacks committed records.
func TestRestoredPartitionThatNamesOnlyAStaleReplica(t *testing.T) {
	const before, since = 20, 7
	orders, bootstrap := newTopic(t, 1)
	load := workload.New(t, bootstrap, orders.name, 1)
	load.Write(before)
	old := orders.partition(0)
	stale := old.Spec.Replicas[2]
	backup := &v1alpha1.Partition{ObjectMeta: metav1.ObjectMeta{Name: old.Name, Labels: old.Labels}, Spec: old.Spec}
	backup.Spec.Replicas = []string{stale}

	heal := orders.Cut(stale, nodetest.PodNetwork)
	orders.awaitWithout(stale)
	load.Write(since)

	// The pause lets the daemons see the backup before the operator corrects it.
	orders.Kubectl("annotate", "topic", orders.name, v1alpha1.PausedAnnotation+"=true")
	orders.AwaitCondition(orders.name, v1alpha1.ConditionPaused)
	orders.must(orders.Client.Delete(t.Context(), old))
	orders.must(orders.Client.Create(t.Context(), backup))
	orders.AwaitTopic(orders.name, "offline until the Partition is placed", func(object *v1alpha1.Topic) bool {
		offline := meta.FindStatusCondition(object.Status.Conditions, v1alpha1.ConditionPartitionsOffline)
		return offline != nil && offline.Reason == "NotPlaced"
	})
	heal()
	orders.Kubectl("annotate", "topic", orders.name, v1alpha1.PausedAnnotation+"-")

	orders.awaitHealthy()
	found, records := load.Verdict(orders.Namespace)
	delete(found, workload.Unread) // there is no group
	if records != before+since || len(found) > 0 {
		t.Errorf("want %d records; got %d and %v", before+since, records, found)
	}
}

package health

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/controllers/internal/observed"
)

func TestPodThatCannotStartStallsItsTopicOnlyAfterAWhile(t *testing.T) {
	topic := &v1alpha1.Topic{ObjectMeta: metav1.ObjectMeta{Name: "orders"}}
	var objects observed.Objects
	objects.StatefulSets.Items = []appsv1.StatefulSet{{ObjectMeta: metav1.ObjectMeta{Name: "cw-orders"}, Spec: appsv1.StatefulSetSpec{Replicas: new(int32(1))}}}
	objects.Pods.Items = []corev1.Pod{{ObjectMeta: metav1.ObjectMeta{Name: "cw-orders-0"}, Status: corev1.PodStatus{Conditions: []corev1.PodCondition{
		{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: "0/1 nodes are available"},
	}}}}
	start := time.Unix(1e9, 0)
	for _, after := range []time.Duration{0, Patience - time.Second, Patience, time.Hour} {
		topic.Status = Status(observed.New(topic, &objects), Findings{}, Surroundings{Now: start.Add(after)})
		holding, other := v1alpha1.ConditionReconciling, v1alpha1.ConditionStalled
		if after >= Patience {
			holding, other = other, holding
		}
		condition := meta.FindStatusCondition(topic.Status.Conditions, holding)
		if condition.Status != metav1.ConditionTrue || condition.Reason != corev1.PodReasonUnschedulable || meta.IsStatusConditionTrue(topic.Status.Conditions, other) {
			t.Errorf("after %s, want %s alone with the scheduler's reason: %v", after, holding, topic.Status.Conditions)
		}
	}
}

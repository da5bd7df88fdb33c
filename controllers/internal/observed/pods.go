package observed

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cordwood-io/cordwood/controllers/internal/specs"
)

// PodCondition returns one of a pod's conditions, which is zero if the pod lacks it.
func PodCondition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	if i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind }); i >= 0 {
		return pod.Status.Conditions[i]
	}
	return corev1.PodCondition{}
}

// Ready reports whether a daemon's pod is ready and is not on its way out.
func (t *Topic) Ready(ordinal int) bool {
	pod := t.Pods[ordinal]
	return pod != nil && pod.DeletionTimestamp == nil && PodCondition(pod, corev1.PodReady).Status == corev1.ConditionTrue
}

// Serving reports whether a daemon runs, and whether its Daemon's status is its own.
func (t *Topic) Serving(ordinal int) bool {
	pod, daemon := t.Pods[ordinal], t.Daemons[ordinal]
	if pod == nil || daemon == nil || !daemon.Live() || daemon.Status.PodUID != string(pod.UID) || NodeLost(pod) {
		return false
	}
	return slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
		return c.Name == specs.ContainerName && c.State.Running != nil
	})
}

// NodeLost reports whether the node controller has overruled a silent kubelet, whose last word was that all is well.
func NodeLost(pod *corev1.Pod) bool {
	ready := PodCondition(pod, corev1.PodReady)
	return ready.Status == corev1.ConditionFalse && ready.Reason != "ReadinessGatesNotReady" &&
		PodCondition(pod, corev1.ContainersReady).Status == corev1.ConditionTrue
}

// Gone reports whether the pod with the given UID will never run again. The pod that now has its name may be nil.
// A crashed container does not count: it comes back under the same UID, perhaps while no operator is there to say so.
func Gone(uid types.UID, pod *corev1.Pod, now time.Time) bool {
	return pod == nil || pod.UID != uid || pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded ||
		pod.DeletionTimestamp != nil && now.After(pod.DeletionTimestamp.Time)
}

// Revision names the pod template that a new pod would get. It is empty until the StatefulSet's controller has seen
// the current one.
func (t *Topic) Revision() string {
	set := t.StatefulSet
	if set == nil || set.DeletionTimestamp != nil || set.Status.ObservedGeneration != set.Generation {
		return ""
	}
	return set.Status.UpdateRevision
}

// Outdated reports whether a daemon's pod is known to come from an earlier template.
func (t *Topic) Outdated(ordinal int) bool {
	pod := t.Pods[ordinal]
	return pod != nil && t.Revision() != "" && pod.Labels[appsv1.StatefulSetRevisionLabel] != t.Revision()
}

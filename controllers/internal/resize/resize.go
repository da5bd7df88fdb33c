// Package resize decides how a claim gets to the size that its Topic asks for. It is pure.
package resize

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
)

// restartAfter is how long a driver gets to grow a mounted file system before its pod is restarted for it.
const restartAfter = 3 * time.Minute

// Plan is what a bound claim should say.
type Plan struct {
	Request resource.Quantity
	// Reached is the largest size that was asked for and given. The capacity is no measure of that: drivers round up.
	Reached resource.Quantity
	// Shrinks means that the size is below Reached, which no volume can do.
	Shrinks bool
	Growing bool
}

// Decide plans for a bound claim.
func Decide(claim *corev1.PersistentVolumeClaim, size resource.Quantity) Plan {
	request, capacity := *claim.Spec.Resources.Requests.Storage(), *claim.Status.Capacity.Storage()
	plan := Plan{Request: request, Reached: Reached(claim)}
	switch {
	case size.Cmp(plan.Reached) < 0:
		plan.Shrinks = true
	case size.Cmp(capacity) > 0:
		plan.Request, plan.Growing = size, true
	default:
		plan.Reached = size
		// Kubernetes lowers a request that has failed only to more than the capacity.
		least := *resource.NewQuantity(capacity.Value()+1<<20, resource.BinarySI)
		if request.Cmp(least) > 0 {
			plan.Request = least
		}
	}
	return plan
}

// Reached is the largest size that a claim has asked for and got.
func Reached(claim *corev1.PersistentVolumeClaim) resource.Quantity {
	if size, err := resource.ParseQuantity(claim.Annotations[v1alpha1.SizeAnnotation]); err == nil {
		return size
	}
	request, capacity := claim.Spec.Resources.Requests.Storage(), claim.Status.Capacity.Storage()
	if !capacity.IsZero() && capacity.Cmp(*request) < 0 {
		return *capacity
	}
	return *request
}

// Unused reports whether a claim has no volume and no way to get one that holds data. Kubernetes lets nobody edit such
// a claim, but it can be made again.
func Unused(claim *corev1.PersistentVolumeClaim) bool {
	spec := claim.Spec
	return claim.Annotations[v1alpha1.EmptyAnnotation] == "true" &&
		spec.VolumeName == "" && spec.DataSource == nil && spec.DataSourceRef == nil && spec.Selector == nil
}

// Failure returns what the driver says is wrong with the current request, and whether it has given up.
func Failure(claim *corev1.PersistentVolumeClaim) (message string, final bool) {
	if tried, ok := claim.Status.AllocatedResources[corev1.ResourceStorage]; ok && !tried.Equal(*claim.Spec.Resources.Requests.Storage()) {
		return "", false
	}
	for _, condition := range claim.Status.Conditions {
		if condition.Type == corev1.PersistentVolumeClaimControllerResizeError || condition.Type == corev1.PersistentVolumeClaimNodeResizeError {
			message = condition.Message
		}
	}
	state := claim.Status.AllocatedResourceStatuses[corev1.ResourceStorage]
	final = state == corev1.PersistentVolumeClaimControllerResizeInfeasible || state == corev1.PersistentVolumeClaimNodeResizeInfeasible
	if final && message == "" {
		message = string(state)
	}
	return message, final
}

// NeedsRestart reports whether the file system will grow only when a pod that started before is replaced.
func NeedsRestart(claim *corev1.PersistentVolumeClaim, podCreated, now time.Time) bool {
	for _, condition := range claim.Status.Conditions {
		if condition.Type == corev1.PersistentVolumeClaimFileSystemResizePending && condition.Status == corev1.ConditionTrue {
			since := condition.LastTransitionTime.Time
			return podCreated.Before(since) && now.Sub(since) > restartAfter
		}
	}
	return false
}

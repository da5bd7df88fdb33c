package resize

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestDecide(t *testing.T) {
	for name, c := range map[string]struct {
		request, capacity, size string
		wantRequest             string
		growing, shrinks        bool
	}{
		"unchanged":                        {"1Gi", "1Gi", "1Gi", "1Gi", false, false},
		"larger":                           {"1Gi", "1Gi", "2Gi", "2Gi", true, false},
		"rounded up by the driver":         {"100Mi", "1Gi", "100Mi", "100Mi", false, false},
		"larger, within what was rounded":  {"100Mi", "1Gi", "500Mi", "100Mi", false, false},
		"failed, and lowered":              {"1Ti", "1Gi", "2Gi", "2Gi", true, false},
		"failed, and taken back entirely":  {"1Ti", "1Gi", "1Gi", "1025Mi", false, false},
		"smaller than the volume has been": {"2Gi", "2Gi", "1Gi", "2Gi", false, true},
	} {
		var claim corev1.PersistentVolumeClaim
		claim.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(c.request)}
		claim.Status.Capacity = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(c.capacity)}
		if plan := Decide(&claim, resource.MustParse(c.size)); plan.Request.String() != c.wantRequest || plan.Growing != c.growing || plan.Shrinks != c.shrinks {
			t.Errorf("%s: requests %s, growing %t, shrinks %t", name, &plan.Request, plan.Growing, plan.Shrinks)
		}
	}
}

func TestPodRestartsOnceForADriverThatCannotGrowAMountedVolume(t *testing.T) {
	since := time.Unix(1e9, 0)
	claim := &corev1.PersistentVolumeClaim{Status: corev1.PersistentVolumeClaimStatus{Conditions: []corev1.PersistentVolumeClaimCondition{{
		Type: corev1.PersistentVolumeClaimFileSystemResizePending, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(since),
	}}}}
	older, late := since.Add(-time.Hour), since.Add(restartAfter+time.Second)
	got := [3]bool{NeedsRestart(claim, older, since.Add(time.Second)), NeedsRestart(claim, older, late), NeedsRestart(claim, late, late.Add(time.Hour))}
	if got != [3]bool{false, true, false} {
		t.Errorf("at first, after the wait, and for the new pod: %v", got)
	}
}

package replace

import (
	"errors"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/internal/plugin/plugintest"
)

// Daemon 0 is to be replaced, and daemon 1 has the only other copy.
func TestRefusesUnlessAnotherCopyIsCertain(t *testing.T) {
	type world = plugintest.World
	const other = "cw-orders-1"
	for name, c := range map[string]struct {
		change  func(*world)
		refusal string
	}{
		"all is well":             {func(*world) {}, ""},
		"its node is gone":        {func(w *world) { w.Silence(0, errors.New("timeout")); w.Daemons[0].Status.Stopped = true }, ""},
		"its volume failed":       {func(w *world) { w.Daemons[0].Status.Volumes[0] = v1alpha1.VolumeStatus{State: v1alpha1.VolumeFailed} }, ""},
		"it never started":        {func(w *world) { w.Daemons[0].Status = v1alpha1.DaemonStatus{} }, ""},
		"the other is full":       {func(w *world) { w.Daemons[1].Status.Volumes[0].State = v1alpha1.VolumeFull }, ""},
		"one replica":             {func(w *world) { *w = *plugintest.Healthy("orders", 2, 1) }, "of 2 partitions (orders-0: there is no other replica"},
		"the other stopped":       {func(w *world) { w.Daemons[1].Status.Stopped = true }, "is not running"},
		"the other died unseen":   {func(w *world) { w.Silence(1, errors.New("timeout")) }, "did not answer (timeout)"},
		"one partition lags":      {func(w *world) { w.Partitions[1].Status.Lagging = []string{other} }, "of 1 partition (orders-1: cw-orders-1 is not in sync"},
		"restored status":         {func(w *world) { w.Partitions[0].UID = "restored" }, "is not in sync"},
		"the other came back new": {func(w *world) { w.Daemons[1].Status.Volumes[0].DirectoryID = "empty" }, "no longer has the volume"},
		"the other's disk failed": {func(w *world) { w.Daemons[1].Status.Volumes[0].State = v1alpha1.VolumeFailed }, "no longer has the volume"},
		"two at once":             {func(w *world) { w.Claims[1].DeletionTimestamp = &metav1.Time{} }, "being replaced too"},
		"the other is faulty":     {func(w *world) { w.Log(1, 0).Faulty = true }, "no sound copy"},
		"the other is damaged":    {func(w *world) { w.Partitions[0].Status.Members[1].Damaged = true }, "no sound copy"},
		"the other is shorter":    {func(w *world) { w.Log(1, 0).End = 999 }, "short of the committed 1000"},
		"a Partition is missing":  {func(w *world) { w.Partitions = w.Partitions[:1] }, "orders-1: the volume holds a log that belongs to no Partition"},
		"an earlier topic's log":  {func(w *world) { w.Daemons[0].Status.Volumes[0].Holds[0].ID = "earlier" }, "belongs to no Partition"},
		"a foreign volume":        {func(w *world) { w.Daemons[0].Status.Volumes[0].State = v1alpha1.VolumeForeign }, "another cluster's data"},
		"retained, never read":    {func(w *world) { w.Partitions, w.Daemons[0].Status = nil, v1alpha1.DaemonStatus{} }, "never reported what log0-cw-orders-0 holds"},
	} {
		t.Run(name, func(t *testing.T) {
			w := plugintest.Healthy("orders", 2, 2)
			c.change(w)
			plan := planFrom(facts{target: &w.Daemons[0], partitions: w.Partitions, peers: w.Daemons[1:], claims: w.Claims, readings: w.Readings})
			if (plan.Refusal == "") != (c.refusal == "") || !strings.Contains(plan.Refusal, c.refusal) {
				t.Errorf("the refusal is %q, want %q", plan.Refusal, c.refusal)
			}
			if len(plan.Claims) != 1 || plan.Claims[0] != "log0-cw-orders-0" {
				t.Errorf("it would delete %v", plan.Claims)
			}
		})
	}
}

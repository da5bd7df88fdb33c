package status

import (
	"errors"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/internal/plugin/plugintest"
	"github.com/cordwood-io/cordwood/internal/plugin/term"
)

var update = flag.Bool("update", false, "rewrite the pages in testdata")

func expectPage(t *testing.T, name string, draw func(*term.Page)) {
	t.Helper()
	var got strings.Builder
	page := term.NewPage(&got)
	draw(page)
	err := page.Flush()
	path := filepath.Join("testdata", name+".txt")
	if *update {
		err = errors.Join(err, os.WriteFile(path, []byte(got.String()), 0o644))
	}
	want, readErr := os.ReadFile(path)
	if err = errors.Join(err, readErr); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want), got.String()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", path, diff)
	}
}

func set(w *plugintest.World, condition string, status metav1.ConditionStatus, message string) {
	meta.SetStatusCondition(&w.Topic.Status.Conditions, metav1.Condition{Type: condition, Status: status, Message: message})
}

var worlds = map[string]func(*plugintest.World){
	"healthy": func(w *plugintest.World) {
		w.Log(0, 0).Lag = map[string]int64{"cw-healthy-1": 0, "cw-healthy-2": 3}
		w.Log(0, 0).Elections, w.Log(1, 0).Elections = 2, 1
	},
	"moving": func(w *plugintest.World) {
		set(w, v1alpha1.ConditionScaling, metav1.ConditionTrue, "2 partitions are moving")
		set(w, v1alpha1.ConditionReconciling, metav1.ConditionTrue, "2 partitions are moving")
		w.Topic.Status.MovingPartitions = 2
		w.Partitions[1].Status.InSync = w.Partitions[1].Status.InSync[:2]
		w.Log(1, 1).Lag = map[string]int64{"cw-moving-2": 1500}
		w.Partitions[2].Spec.Replicas = w.Partitions[2].Spec.Replicas[1:]
		w.Partitions[2].Spec.Removed = []v1alpha1.RemovedReplica{{Daemon: "cw-moving-0"}}
	},
	"broken": func(w *plugintest.World) {
		set(w, v1alpha1.ConditionReady, metav1.ConditionFalse, "no copy is safe\x1b[2J")
		set(w, "RiskOfALaterRelease", metav1.ConditionTrue, "something new")
		set(w, v1alpha1.ConditionStalled, metav1.ConditionTrue, "no copy is safe\x1b[2J")
		w.Topic.Status.AvailablePartitions, w.Topic.Status.ReadyDaemons = 1, 2
		w.Daemons[2].Status.Stopped = true
		w.Silence(2, errors.New("not running"))
		w.Partitions[1].Status.Leader, w.Partitions[1].Status.Offline = "", &v1alpha1.PartitionOffline{Reason: v1alpha1.OfflineNoSafeLeader}
		w.Log(1, 1).Faulty = true
		w.Daemons[1].Status.Faults = []v1alpha1.ReplicaFault{{Partition: 1, Reason: "Damaged", Message: "bad checksum"}}
		w.Readings["cw-broken-0"].Volumes[plugintest.VolumePath].Available = 1 << 29
		w.Daemons[1].Status.Volumes = append(w.Daemons[1].Status.Volumes, v1alpha1.VolumeStatus{Path: "/var/lib/cordwood/1", State: v1alpha1.VolumeFailed, Message: "input/output error"})
	},
	"unreachable": func(w *plugintest.World) { w.Silence(0, errors.New("forbidden")) },
	"unseen": func(w *plugintest.World) {
		w.Topic.Status, w.Partitions, w.Daemons = v1alpha1.TopicStatus{ObservedGeneration: -1}, nil, nil
	},
}

func TestPages(t *testing.T) {
	var topics []v1alpha1.Topic
	for _, name := range []string{"healthy", "moving", "broken", "unreachable", "unseen"} {
		w := plugintest.Healthy(name, 3, 3)
		worlds[name](w)
		expectPage(t, name, NewReport(Facts{Topic: &w.Topic, Partitions: w.Partitions, Daemons: w.Daemons, Readings: w.Readings}).Draw)
		topics = append(topics, w.Topic)
	}
	expectPage(t, "overview", func(page *term.Page) { NewOverview(topics).Draw(page, false) })
}

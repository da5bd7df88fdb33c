package nodetest

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/test/internal/await"
)

// Pods returns a Topic's pods in the order of their names.
func (ns *Namespace) Pods(topic string) []corev1.Pod {
	ns.t.Helper()
	var list corev1.PodList
	ns.must(ns.Client.List(ns.t.Context(), &list, client.MatchingLabels{v1alpha1.TopicLabel: topic}))
	return list.Items
}

// Claims returns a Topic's PVCs in the order of their names.
func (ns *Namespace) Claims(topic string) []corev1.PersistentVolumeClaim {
	ns.t.Helper()
	var list corev1.PersistentVolumeClaimList
	ns.must(ns.Client.List(ns.t.Context(), &list, client.MatchingLabels{v1alpha1.TopicLabel: topic}))
	return list.Items
}

// VolumeDir returns a directory in which the test can read and write the files of a bound PVC,
// whether or not a pod has it mounted. The path leads through /proc, so do not resolve its links.
func (ns *Namespace) VolumeDir(claimName string) string {
	ns.t.Helper()
	var claim corev1.PersistentVolumeClaim
	ns.Get(claimName, &claim)
	var volume corev1.PersistentVolume
	ns.Get(claim.Spec.VolumeName, &volume)
	return filepath.Join(stateDir(ns.t), "init/root", volume.Spec.Local.Path)
}

// LogFiles returns the .log files of a daemon's copy of a partition, which must be on its first volume.
func (ns *Namespace) LogFiles(p *v1alpha1.Partition, daemon string) []string {
	ns.t.Helper()
	dir := filepath.Join(ns.VolumeDir(v1alpha1.ClaimName(daemon, 0)), fmt.Sprintf("%s-%d", p.Spec.TopicName, p.Spec.Index))
	files, err := filepath.Glob(filepath.Join(dir, "*.log"))
	if err != nil || len(files) == 0 {
		ns.t.Fatalf("%s has no .log file (%v)", dir, err)
	}
	return files
}

// PID waits until the pod's first container runs, and returns its main process's id on this machine.
func (ns *Namespace) PID(podName string) int {
	ns.t.Helper()
	var pid int
	await.Until(ns.t, "the process of pod "+podName, func() error {
		var pod corev1.Pod
		err := ns.Client.Get(ns.t.Context(), client.ObjectKey{Name: podName}, &pod)
		if err != nil {
			return err
		}
		statuses := pod.Status.ContainerStatuses
		if len(statuses) == 0 || statuses[0].State.Running == nil {
			return fmt.Errorf("it is not running: %+v", statuses)
		}
		pid, err = mainProcess(strings.TrimPrefix(statuses[0].ContainerID, "containerd://"))
		return err
	})
	return pid
}

// mainProcess finds the process that is in the container's cgroup and is number 1 in there.
func mainProcess(containerID string) (int, error) {
	dirs, err := filepath.Glob("/proc/[0-9]*")
	if err != nil {
		return 0, err
	}
	holds := func(file, text string) bool {
		content, err := os.ReadFile(file) // fails for a process that has just ended
		return err == nil && bytes.Contains(content, []byte(text))
	}
	for _, dir := range dirs {
		if holds(dir+"/cgroup", containerID) && holds(dir+"/status", "\t1\nNSpgid:") {
			return strconv.Atoi(filepath.Base(dir))
		}
	}
	return 0, fmt.Errorf("container %s has no process", containerID)
}

// Kill sends SIGKILL to a pod's process. The kubelet restarts it: at once the first time, then after a growing pause.
func (ns *Namespace) Kill(pod string) {
	ns.t.Helper()
	ns.must(syscall.Kill(ns.PID(pod), syscall.SIGKILL))
}

// Freeze stops a pod's process until the returned function is called or the test ends.
func (ns *Namespace) Freeze(pod string) (thaw func()) {
	ns.t.Helper()
	process, err := os.FindProcess(ns.PID(pod))
	ns.must(err)
	ns.must(process.Signal(syscall.SIGSTOP))
	// A failed probe may have had it killed meanwhile.
	return undo(ns.t, func() { _ = process.Signal(syscall.SIGCONT) })
}

var cuts atomic.Int64

// Cut drops all packets between a pod and the given addresses or prefixes, until the returned
// function is called, the pod is deleted or the test ends. PodNetwork, APIServer and Everything are
// such prefixes.
func (ns *Namespace) Cut(pod string, addresses ...string) (heal func()) {
	ns.t.Helper()
	return ns.CutLater(pod, addresses...)()
}

// CutLater finds the pod now, so that the returned function can Cut it while the API server is down.
func (ns *Namespace) CutLater(pod string, addresses ...string) (cut func() (heal func())) {
	ns.t.Helper()
	// The open file keeps the network within reach when the process is replaced.
	network, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", ns.PID(pod)))
	ns.must(err)
	release := undo(ns.t, func() { ns.must(network.Close()) })
	nft := func(script string) {
		Run(ns.t, script, "nsenter", fmt.Sprintf("--net=/proc/%d/fd/%d", os.Getpid(), network.Fd()), "nft", "--file", "-")
	}
	return func() func() {
		table := fmt.Sprintf("table ip cut%d", cuts.Add(1))
		nft(fmt.Sprintf(`%s {
			chain input { type filter hook input priority 0; iif != lo ip saddr { %[2]s } drop; }
			chain output { type filter hook output priority 0; oif != lo ip daddr { %[2]s } drop; }
		}`, table, strings.Join(addresses, ", ")))
		return undo(ns.t, func() {
			nft("delete " + table)
			release()
		})
	}
}

// Addresses for Cut, as a pod sees them.
const (
	// PodNetwork is every other pod. It leaves out 10.244.0.1, from which probes and the test's own clients come.
	PodNetwork = "10.244.0.2-10.244.3.254"
	APIServer  = "10.96.0.1"
	Everything = "0.0.0.0/0"
)

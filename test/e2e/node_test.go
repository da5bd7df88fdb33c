//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cordwood-io/cordwood/test/internal/await"
	"github.com/cordwood-io/cordwood/test/internal/nodetest"
)

// webServer is a pod that serves the PVC of the same name.
func webServer(name, class, size string) string {
	return fmt.Sprintf(`---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: %[1]s}
spec: {storageClassName: %[2]s, accessModes: [ReadWriteOnce], resources: {requests: {storage: %[3]s}}}
---
apiVersion: v1
kind: Pod
metadata: {name: %[1]s}
spec:
  terminationGracePeriodSeconds: 0
  securityContext: {runAsNonRoot: true, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
  containers:
  - name: web
    image: %[4]s
    command: [sh, -c, "echo %[1]s >/data/index.html; exec httpd -f -p 8080 -h /data"]
    readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1, failureThreshold: 600}
    securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
    volumeMounts: [{name: data, mountPath: /data}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: %[1]s}}]
`, name, class, size, nodetest.ShellImage)
}

func startWebServers(t *testing.T) *nodetest.Namespace {
	t.Helper()
	ns := nodetest.New(t)
	ns.Apply(webServer("small", "fixed", "8Mi") + webServer("growing", "standard", "300Mi"))
	ns.Kubectl("wait", "--for=condition=Ready", "pods", "--all", "--timeout=2m")
	return ns
}

func TestNodeVolumesFillGrowAndGo(t *testing.T) {
	t.Parallel()
	ns := startWebServers(t)
	small, growing := ns.VolumeDir("small"), ns.VolumeDir("growing")

	if err := os.WriteFile(filepath.Join(small, "big"), make([]byte, 9<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("writing 9 MiB to a volume of 8: %v, want no space", err)
	}

	const larger = `--patch={"spec": {"resources": {"requests": {"storage": "1Gi"}}}}`
	if _, err := ns.TryKubectl("", "patch", "pvc/small", larger); err == nil {
		t.Error("a volume of class fixed may grow")
	}
	ns.Kubectl("patch", "pvc/growing", larger)
	ns.Kubectl("wait", "--for=jsonpath={.status.capacity.storage}=1Gi", "pvc/growing", "--timeout=2m")
	if total, _ := diskSpace(t, growing); total < 900<<20 {
		t.Errorf("the file system holds %d bytes after growing to 1Gi", total)
	}

	ns.Kubectl("delete", "pods,pvc", "--all")
	awaitRemoved(t, small, small+".img", growing, growing+".img")
}

// Fault tests prove nothing unless the faults are real.
func TestNodeFaultsTakeEffect(t *testing.T) {
	t.Parallel()
	ns := startWebServers(t)
	var pod corev1.Pod
	ns.Get("small", &pod)
	fetch := []string{"timeout", "2", "busybox", "wget", "-qO-", "http://" + pod.Status.PodIP + ":8080/"}
	fromNode := func() error { _, err := nodetest.Try("", fetch[0], fetch[1:]...); return err }
	fromPod := func() error {
		_, err := ns.TryKubectl("", append([]string{"exec", "growing", "--"}, fetch...)...)
		return err
	}

	heal := ns.Cut("small", nodetest.PodNetwork)
	if fromPod() == nil {
		t.Error("a pod that is cut off answers another")
	}
	await.Until(t, "an answer to the node during the cut", fromNode)
	heal()
	await.Until(t, "an answer after the cut", fromPod)

	thaw := ns.Freeze("small")
	if fromNode() == nil {
		t.Error("a frozen pod answers")
	}
	thaw()
	await.Until(t, "an answer after the thaw", fromNode)

	ns.Kill("small")
	ns.Kubectl("wait", "--for=jsonpath={.status.containerStatuses[0].lastState.terminated.exitCode}=137", "pod/small", "--timeout=2m")
}

func TestNodeSurvivesRepeatsAndLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	state := filepath.Join(t.TempDir(), "node")
	run := func(stdin, program string, args ...string) string {
		t.Helper()
		return nodetest.Run(t, stdin, "env", append([]string{"CORDWOOD_NODE=" + state, "KUBECONFIG=" + state + "/kubeconfig", program}, args...)...)
	}
	node := nodetest.RepoPath(t, "hack/node")
	t.Cleanup(func() { run("", node, "down") })

	run("", node, "up")
	// This kubectl is outside the new node, as a user's is.
	run(webServer("web", "fixed", "8Mi"), "kubectl", "apply", "--filename=-")
	run("", "kubectl", "wait", "--for=condition=Ready", "pod/web", "--timeout=2m")
	run("", node, "up")
	if page := run("", "kubectl", "exec", "web", "--", "cat", "/data/index.html"); page != "web\n" {
		t.Errorf("the volume holds %q after a second up", page)
	}

	cgroup := strings.Fields(run("", "sed", "-n", "s|^cgroupRoot: /||p", state+"/config/kubelet.yaml"))[0]
	volume := run("", "kubectl", "get", "pvc/web", "--output=jsonpath={.spec.volumeName}")
	traces := func() map[string]bool {
		_, err := os.Stat(state)
		return map[string]bool{
			"state":        err == nil,
			"cgroups":      run("", "find", "/sys/fs/cgroup", "-maxdepth", "2", "-name", cgroup) != "",
			"loop devices": strings.Contains(run("", "losetup", "--list"), volume),
		}
	}
	before := traces()
	run("", node, "down")
	for what, left := range traces() {
		if left || !before[what] {
			t.Errorf("%s: present %t while up and %t after down", what, before[what], left)
		}
	}
}

// Package nodetest gives tests a namespace on the local node, and ways to watch and to hurt what
// runs in it. The tests must run under hack/in, as make e2e does.
package nodetest

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// stateDir is the node's state directory. Only hack/in sets it together with KUBECONFIG, which
// keeps these tests away from any other cluster.
func stateDir(t testing.TB) string {
	t.Helper()
	dir := os.Getenv("CORDWOOD_NODE")
	if dir == "" || os.Getenv("KUBECONFIG") != filepath.Join(dir, "kubeconfig") {
		t.Fatal("this test needs the local node: run make up, and the test under hack/in")
	}
	return dir
}

// RepoPath returns the absolute path of a file of this checkout.
func RepoPath(t testing.TB, path string) string {
	t.Helper()
	for dir, _ := os.Getwd(); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return filepath.Join(dir, path)
		}
	}
	t.Fatal("the test does not run in a checkout")
	return ""
}

// Try runs a program and returns its standard output. An error holds its standard error.
func Try(stdin, program string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Stdin = strings.NewReader(stdin)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", cmd, err, &stderr)
	}
	return string(stdout), err
}

// Run is Try for a program that must succeed.
func Run(t testing.TB, stdin, program string, args ...string) string {
	t.Helper()
	stdout, err := Try(stdin, program, args...)
	if err != nil {
		t.Fatalf("%v\n%s", err, stdout)
	}
	return stdout
}

// undo returns a function that runs f once, and makes sure that it has run when the test ends.
func undo(t testing.TB, f func()) func() {
	once := sync.OnceFunc(f)
	t.Cleanup(once)
	return once
}

// StopComponent stops a part of the node, such as "apiserver" or "coredns", until the returned
// function is called or the test ends. The test cannot be parallel.
func StopComponent(t testing.TB, name string) (start func()) {
	t.Helper()
	stateDir(t)
	node := RepoPath(t, "hack/node")
	start = undo(t, func() {
		Run(t, "", node, "start", name)
		// A cluster's controller manager exits when an outage costs it its lease. This one holds none, and with its
		// stale caches it can put a Service off for minutes, and leave a later pod without a DNS name.
		if name == "apiserver" {
			Run(t, "", node, "stop", "controller-manager")
			Run(t, "", node, "start", "controller-manager")
		}
	})
	Run(t, "", node, "stop", name)
	return start
}

// StopOperator removes the operator's pod until the returned function is called or the test ends.
// The test cannot be parallel.
func StopOperator(t testing.TB) (start func()) {
	t.Helper()
	stateDir(t)
	const deployment = "deployment/cordwood-operator"
	kubectl := func(args ...string) string {
		return Run(t, "", "kubectl", append([]string{"--namespace=" + operatorNamespace}, args...)...)
	}
	start = undo(t, func() {
		kubectl("scale", deployment, "--replicas=1")
		kubectl("rollout", "status", deployment, "--timeout=2m")
	})
	kubectl("scale", deployment, "--replicas=0")
	kubectl("delete", "pods", "--all", "--timeout=2m")
	return start
}

// LoadImage makes the programs in bin/ available on the node under another image name.
func LoadImage(t testing.TB, name string) {
	t.Helper()
	Run(t, "", RepoPath(t, "hack/node"), "load", name)
}

const (
	// Image is the image that the operator and the daemons run on the node.
	Image = "localhost/cordwood:dev"
	// ShellImage has busybox's tools, for pods that help a test.
	ShellImage = "localhost/busybox:1"

	operatorNamespace = "cordwood-system"
)

package nodetest

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/test/internal/await"
)

// A Namespace belongs to one test. Its methods fail that test unless they return an error.
type Namespace struct {
	Name string
	// Client reads straight from the API server, and fills in this namespace.
	Client client.Client
	t      testing.TB
	// onNode is false on a bare API server, whose Services lead nowhere.
	onNode bool
}

var connect = sync.OnceValues(func() (client.Client, error) {
	log.SetLogger(logr.Discard()) // or it prints a stack when first used late
	types := runtime.NewScheme()
	if err := errors.Join(scheme.AddToScheme(types), v1alpha1.AddToScheme(types)); err != nil {
		return nil, err
	}
	rest, err := config.GetConfig()
	if err != nil {
		return nil, err
	}
	rest.WarningHandlerWithContext = noWarnings{}
	return client.New(rest, client.Options{Scheme: types})
})

type noWarnings struct{}

func (noWarnings) HandleWarningHeaderWithContext(context.Context, int, string, string) {}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// New makes a namespace that enforces the restricted Pod Security level. When the test ends it is
// deleted, after its objects, events and logs were printed if the test failed.
func New(t testing.TB) *Namespace {
	t.Helper()
	stateDir(t)
	c, err := connect()
	if err != nil {
		t.Fatal(err)
	}
	ns := On(t, c)
	ns.onNode = true
	return ns
}

// On is New for any API server. KUBECONFIG must lead to the same one.
func On(t testing.TB, c client.Client) *Namespace {
	t.Helper()
	prefix := notInName.ReplaceAllString(strings.ToLower(t.Name()), "-")
	object := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		GenerateName: prefix[:min(len(prefix), 30)] + "-",
		Labels:       map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}}
	if err := c.Create(t.Context(), object); err != nil {
		t.Fatal(err)
	}
	ns := &Namespace{Name: object.Name, Client: client.NewNamespacedClient(c, object.Name), t: t}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(ns.diagnostics())
		}
		if err := c.Delete(context.Background(), object); client.IgnoreNotFound(err) != nil {
			t.Error(err)
		}
	})
	return ns
}

func (ns *Namespace) diagnostics() string {
	var report strings.Builder
	for _, args := range [][]string{
		{"get", "cordwood,statefulsets,pods,pvc", "--output=wide"},
		{"get", "topics", `--output=jsonpath={range .items[*]}{.metadata.name}{"\n"}{range .status.conditions[*]}  {.type}={.status} {.reason}: {.message}{"\n"}{end}{end}`},
		{"get", "events", "--field-selector=involvedObject.apiVersion=" + v1alpha1.GroupVersion.String()},
		{"get", "events", "--field-selector=type=Warning"},
		{"logs", "--selector=" + v1alpha1.TopicLabel, "--tail=30", "--prefix", "--ignore-errors"},
	} {
		output, err := ns.TryKubectl("", args...)
		fmt.Fprintf(&report, "\n--- kubectl %s %s\n%s", args[0], args[1], output)
		if err != nil {
			fmt.Fprintln(&report, err)
		}
	}
	fmt.Fprintln(&report, "\n--- the operator's log")
	lines, _ := Try("", "kubectl", "logs", "--namespace="+operatorNamespace, "deployment/cordwood-operator", "--tail=500")
	for line := range strings.Lines(lines) {
		if strings.Contains(line, ns.Name) {
			report.WriteString(line)
		}
	}
	return report.String()
}

// TryKubectl runs kubectl, or with "cordwood" first the plugin, in this namespace.
func (ns *Namespace) TryKubectl(stdin string, args ...string) (string, error) {
	// A plugin's name must come before any flag, and flags before the "--" of exec.
	return Try(stdin, "kubectl", append([]string{args[0], "--namespace=" + ns.Name}, args[1:]...)...)
}

// Kubectl is TryKubectl for a command that must succeed.
func (ns *Namespace) Kubectl(args ...string) string {
	ns.t.Helper()
	output, err := ns.TryKubectl("", args...)
	ns.must(err)
	return output
}

// Apply applies YAML documents with kubectl.
func (ns *Namespace) Apply(manifests string) {
	ns.t.Helper()
	_, err := ns.TryKubectl(manifests, "apply", "--filename=-")
	ns.must(err)
}

// Get reads an object that must exist.
func (ns *Namespace) Get(name string, into client.Object) {
	ns.t.Helper()
	ns.must(ns.Client.Get(ns.t.Context(), client.ObjectKey{Name: name}, into))
}

// AwaitGone waits until nothing is left of resources as kubectl names them, such as "pods,pvc".
func (ns *Namespace) AwaitGone(resources string, flags ...string) {
	ns.t.Helper()
	await.Until(ns.t, resources+" to be gone", func() error {
		left, err := ns.TryKubectl("", append([]string{"get", resources, "--output=name", "--ignore-not-found"}, flags...)...)
		if left != "" {
			return fmt.Errorf("still there: %v", strings.Fields(left))
		}
		return err
	})
}

func (ns *Namespace) must(err error) {
	ns.t.Helper()
	if err != nil {
		ns.t.Fatal(err)
	}
}

package operator

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/test/internal/await"
	"github.com/cordwood-io/cordwood/test/internal/nodetest"
)

const offsets = "cordwood-consumer-offsets"

// A rig is one test's namespace, and an operator that is held to it.
type rig struct {
	*nodetest.Namespace
	t            testing.TB
	operator     *exec.Cmd
	log, metrics string
}

func newRig(t testing.TB, flags ...string) *rig {
	t.Helper()
	if parallel, ok := t.(*testing.T); ok {
		parallel.Parallel()
	}
	r := &rig{Namespace: nodetest.On(t, admin), t: t, log: filepath.Join(t.TempDir(), "log")}
	t.Cleanup(func() {
		r.kill()
		if harm, done := node.harm.Load(r.Name); done {
			t.Error(harm)
		}
		if t.Failed() {
			log, err := os.ReadFile(r.log)
			t.Logf("the operator's log (%v):\n%s", err, log[max(0, len(log)-8<<10):])
		}
	})
	r.start(flags...)
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) start(flags ...string) {
	r.t.Helper()
	log, err := os.OpenFile(r.log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	r.must(err)
	defer func() { r.must(log.Close()) }()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	r.must(err)
	r.metrics = listener.Addr().String()
	r.must(listener.Close())
	r.operator = exec.Command(os.Args[0], append([]string{
		"--image=cordwood:1", "--namespaces=" + r.Name, "--health-probe-bind-address=0", "--metrics-bind-address=" + r.metrics,
	}, flags...)...)
	r.operator.Env, r.operator.Stderr = append(os.Environ(), asOperator+"=1", "KUBECONFIG="+operatorKubeconfig), log
	r.must(r.operator.Start())
}

func (r *rig) kill() {
	if r.operator != nil && r.operator.ProcessState == nil {
		r.must(r.operator.Process.Kill())
		_ = r.operator.Wait() // it reports the kill
	}
}

// metric sums the operator's samples whose name and labels match.
func (r *rig) metric(pattern string) (sum float64) {
	r.t.Helper()
	var response *http.Response
	await.Until(r.t, "the operator's metrics", func() (err error) {
		response, err = http.Get("http://" + r.metrics + "/metrics") //nolint:bodyclose // closed below
		return err
	})
	defer func() { r.must(response.Body.Close()) }()
	matches, lines := regexp.MustCompile("^"+pattern), bufio.NewScanner(response.Body)
	for lines.Scan() {
		if line := lines.Text(); matches.MatchString(line) {
			value, err := strconv.ParseFloat(line[strings.LastIndexByte(line, ' ')+1:], 64)
			r.must(err)
			sum += value
		}
	}
	r.must(lines.Err())
	return sum
}

func (r *rig) writes() int {
	return int(r.metric(`rest_client_requests_total\{.*method="(POST|PUT|PATCH|DELETE)"`))
}

// awaitPasses waits until the operator has passed over so many Topics, and has nothing queued.
func (r *rig) awaitPasses(topics int) {
	r.t.Helper()
	await.Until(r.t, "the operator to rest", func() error {
		passes, busy := r.metric(`controller_runtime_reconcile_total\{controller="topic"`), r.metric(`(workqueue_depth|controller_runtime_active_workers)`)
		if passes < float64(topics) || busy > 0 {
			return fmt.Errorf("it has made %g passes and has %g to go", passes, busy)
		}
		return nil
	})
}

// patch merges YAML into an object.
func (r *rig) patch(object client.Object, name, text string) {
	r.t.Helper()
	patch, err := yaml.YAMLToJSON([]byte(text))
	r.must(err)
	object.SetName(name)
	r.must(r.Client.Patch(r.t.Context(), object, client.RawPatch(types.MergePatchType, patch)))
}

func (r *rig) delete(object client.Object, name string) {
	r.t.Helper()
	object.SetName(name)
	r.must(r.Client.Delete(r.t.Context(), object))
}

// awaitObject waits until an object exists and passes a check.
func awaitObject[T any, P interface {
	*T
	client.Object
}](r *rig, name, what string, check func(P) bool) (object P) {
	r.t.Helper()
	await.Until(r.t, name+" "+what, func() error {
		object = new(T)
		if err := r.Client.Get(r.t.Context(), client.ObjectKey{Name: name}, object); err != nil || check(object) {
			return err
		}
		object.SetManagedFields(nil)
		text, err := yaml.Marshal(object)
		return fmt.Errorf("it is (%w):\n%s", err, text)
	})
	return object
}

func exists[P client.Object](P) bool { return true }

func (r *rig) kstatus(object client.Object) status.Status {
	r.t.Helper()
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	r.must(err)
	result, err := status.Compute(&unstructured.Unstructured{Object: fields})
	r.must(err)
	return result.Status
}

// settled waits until kstatus calls the Topic current, and requires it to be Ready then.
func (r *rig) settled(name string) *v1alpha1.Topic {
	r.t.Helper()
	topic := r.AwaitTopic(name, "settled", func(topic *v1alpha1.Topic) bool { return r.kstatus(topic) == status.CurrentStatus })
	if !meta.IsStatusConditionTrue(topic.Status.Conditions, v1alpha1.ConditionReady) {
		r.t.Fatalf("kstatus calls %s current, with %v", name, topic.Status.Conditions)
	}
	return topic
}

func says(conditions []metav1.Condition, kind, reason string, words ...string) bool {
	c := meta.FindStatusCondition(conditions, kind)
	return c != nil && c.Reason == reason && !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(c.Message, word) })
}

// awaitReason waits for a condition with a reason, and with each of the words in its message.
func (r *rig) awaitReason(name, kind, reason string, words ...string) *v1alpha1.Topic {
	r.t.Helper()
	return awaitObject(r, name, fmt.Sprint("to be ", kind, " for ", reason, words), func(topic *v1alpha1.Topic) bool {
		return topic.Status.ObservedGeneration == topic.Generation && says(topic.Status.Conditions, kind, reason, words...)
	})
}

func (r *rig) partitions(topic string) []v1alpha1.Partition {
	var list v1alpha1.PartitionList
	r.must(r.Client.List(r.t.Context(), &list, client.MatchingLabels{v1alpha1.TopicLabel: topic}))
	return list.Items
}

func (r *rig) images(topic string) (images []string) {
	for _, pod := range r.Pods(topic) {
		images = append(images, pod.Spec.Containers[0].Image)
	}
	return images
}

func (r *rig) awaitEvents(reasons ...string) {
	r.t.Helper()
	await.Until(r.t, fmt.Sprint("the events ", reasons), func() error {
		var events corev1.EventList
		err := r.Client.List(r.t.Context(), &events)
		for _, reason := range reasons {
			if !slices.ContainsFunc(events.Items, func(event corev1.Event) bool { return event.Reason == reason }) {
				return fmt.Errorf("none has the reason %s", reason)
			}
		}
		return err
	})
}

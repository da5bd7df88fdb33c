//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/test/internal/nodetest"
)

func TestStatusCarriesWhyAPodCannotStart(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		name, beside, spec string
		// reason is Kubernetes' own text.
		reason string
		// repair is an edit that must then make the Topic Ready, if there is one.
		repair string
	}{
		{
			name:   "quota",
			beside: "{apiVersion: v1, kind: ResourceQuota, metadata: {name: tight}, spec: {hard: {requests.memory: 1Gi}}}",
			spec:   "{pod: {resources: {requests: {memory: 2Gi}, limits: {memory: 2Gi}}}}",
			reason: "exceeded quota: tight",
			repair: "{pod: null}",
		},
		{
			name:   "admission",
			spec:   "{pod: {securityContext: {seccompProfile: {type: Unconfined}}}}",
			reason: "violates PodSecurity",
			repair: "{pod: null}",
		},
		{
			name:   "scheduling",
			spec:   "{pod: {nodeSelector: {disk: none}}}",
			reason: "didn't match Pod's node affinity/selector",
			repair: "{pod: null}",
		},
		{
			name:   "image",
			spec:   "{pod: {image: 'localhost/cordwood:absent'}}",
			reason: "localhost/cordwood:absent",
			repair: "{pod: null}",
		},
		{name: "class", spec: "{storage: {storageClassName: absent}}", reason: `"absent" not found`},
		{name: "volume", spec: "{storage: {size: 2Ti}}", reason: "more than the largest volume"},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			ns := nodetest.New(t)
			ns.Apply("---\n" + test.beside + "\n" + nodetest.TopicManifest("orders", test.spec))
			topic := ns.AwaitTopic("orders", "failing with "+test.reason, func(topic *v1alpha1.Topic) bool {
				failing := meta.FindStatusCondition(topic.Status.Conditions, v1alpha1.ConditionPodsFailing)
				return failing != nil && strings.Contains(failing.Message, test.reason)
			})
			if !meta.IsStatusConditionFalse(topic.Status.Conditions, v1alpha1.ConditionReady) {
				t.Errorf("the conditions are %v, want Ready=False", topic.Status.Conditions)
			}
			if test.repair != "" {
				ns.PatchTopic("orders", test.repair)
				ns.AwaitReady("orders")
			}
		})
	}
}

// The admission policy computes with doubles and cannot see this half of a byte, so it gets past kubectl apply.
func TestBadConfigStallsOnlyItsTopicWhichKeepsTheLastGoodOne(t *testing.T) {
	t.Parallel()
	ns := nodetest.New(t)
	ns.ApplyTopic("payments", "{}")
	orders := startTopic(ns, "orders", "{config: {retention.ms: -1}}")
	orders.Produce(t, []string{"before"})

	ns.PatchTopic("orders", "{config: {retention.ms: 1, retention.bytes: '10000000000000000.5'}}")
	if stalled := ns.AwaitCondition("orders", v1alpha1.ConditionStalled); !strings.Contains(stalled.Message, "retention.bytes") {
		t.Errorf("the Topic is stalled with %q, want it to name the config", stalled.Message)
	}
	ns.PatchTopic("payments", "{partitions: 2}")
	ns.AwaitReady("payments")

	// A new pod gets the last good config too.
	ns.Kubectl("delete", "pod", ordersPod)
	orders.Produce(t, []string{"after"})
	orders.Expect(t, []string{"before", "after"})
	var daemon v1alpha1.Daemon
	ns.Get(ordersPod, &daemon)
	if got := daemon.Spec.Topics[0].Config["retention.ms"]; got != "-1" {
		t.Errorf("the daemon has retention.ms %s, want the last good -1", got)
	}
}

func TestKubectlGetShowsEachKind(t *testing.T) {
	t.Parallel()
	ns := nodetest.New(t)
	ns.Kubectl("apply", "--kustomize="+nodetest.RepoPath(t, "config/samples"))
	bootstrap := ns.AwaitReady("orders")
	for object, cells := range map[string][]string{
		"topic/orders":                    {"True", bootstrap},
		"topiccluster/cordwood":           {bootstrap},
		"partition/orders-2":              {"orders", ordersPod},
		"daemon.cordwood.io/" + ordersPod: {ns.Pods("orders")[0].Status.PodIP},
	} {
		row := ns.Kubectl("get", object, "--no-headers")
		for _, cell := range cells {
			if !strings.Contains(row, " "+cell+" ") {
				t.Errorf("kubectl get %s lacks %q: %s", object, cell, row)
			}
		}
	}
}

package nodetest

import (
	"fmt"
	"net"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/test/internal/await"
)

// TopicManifest returns a Topic whose spec is given in YAML's flow style: "{partitions: 3}".
func TopicManifest(name, spec string) string {
	return Manifest("Topic", name, spec)
}

// ApplyTopic applies TopicManifest(name, spec). It does not wait.
func (ns *Namespace) ApplyTopic(name, spec string) {
	ns.t.Helper()
	ns.Apply(TopicManifest(name, spec))
}

// PatchTopic merges YAML into a Topic's spec. It does not wait.
func (ns *Namespace) PatchTopic(name, spec string) {
	ns.t.Helper()
	patch, err := yaml.YAMLToJSON([]byte("spec: " + spec))
	ns.must(err)
	topic := &v1alpha1.Topic{ObjectMeta: metav1.ObjectMeta{Name: name}}
	ns.must(ns.Client.Patch(ns.t.Context(), topic, client.RawPatch(types.MergePatchType, patch)))
}

// AwaitTopic waits for a status of the Topic's current generation that passes the check.
func (ns *Namespace) AwaitTopic(name, what string, check func(*v1alpha1.Topic) bool) *v1alpha1.Topic {
	ns.t.Helper()
	var topic *v1alpha1.Topic
	await.Until(ns.t, fmt.Sprintf("Topic %s to be %s", name, what), func() error {
		topic = &v1alpha1.Topic{}
		if err := ns.Client.Get(ns.t.Context(), client.ObjectKey{Name: name}, topic); err != nil {
			return err
		}
		if topic.Status.ObservedGeneration != topic.Generation {
			return fmt.Errorf("the operator has not seen generation %d", topic.Generation)
		}
		if !check(topic) {
			return fmt.Errorf("its Ready condition is %v", meta.FindStatusCondition(topic.Status.Conditions, v1alpha1.ConditionReady))
		}
		return nil
	})
	return topic
}

// AwaitCondition waits until a condition of the Topic is True, and returns it.
func (ns *Namespace) AwaitCondition(name, condition string) metav1.Condition {
	ns.t.Helper()
	topic := ns.AwaitTopic(name, condition, func(topic *v1alpha1.Topic) bool {
		return meta.IsStatusConditionTrue(topic.Status.Conditions, condition)
	})
	return *meta.FindStatusCondition(topic.Status.Conditions, condition)
}

// AwaitReady waits until the Topic is Ready and its bootstrap address takes connections, and returns that address.
func (ns *Namespace) AwaitReady(name string) (bootstrap string) {
	ns.t.Helper()
	bootstrap = ns.AwaitTopic(name, v1alpha1.ConditionReady, func(topic *v1alpha1.Topic) bool {
		return meta.IsStatusConditionTrue(topic.Status.Conditions, v1alpha1.ConditionReady)
	}).Status.Bootstrap
	ns.awaitRoute(bootstrap)
	return bootstrap
}

// awaitRoute waits for kube-proxy. No object shows how far it has got, so Ready allows it a fixed time, which a
// busy node overruns.
func (ns *Namespace) awaitRoute(address string) {
	ns.t.Helper()
	if !ns.onNode {
		return
	}
	await.Until(ns.t, address+" to take connections", func() error {
		conn, err := net.DialTimeout("tcp", address, time.Second)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

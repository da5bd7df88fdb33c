package operator

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/test/internal/await"
	"github.com/cordwood-io/cordwood/test/internal/nodetest"
)

// admit returns a Topic as the API server would store it, with no field validation, as for Argo CD.
func (r *rig) admit(spec string) (resolved v1alpha1.ResolvedTopic, refusal error) {
	text, err := yaml.YAMLToJSON([]byte(nodetest.TopicManifest("orders", spec)))
	r.must(err)
	var object unstructured.Unstructured
	r.must(object.UnmarshalJSON(text))
	if err := r.Client.Create(r.t.Context(), &object, client.DryRunAll, client.FieldValidation("Ignore")); err != nil {
		return resolved, err
	}
	text, err = object.MarshalJSON()
	r.must(err)
	var topic v1alpha1.Topic
	r.must(topic.UnmarshalJSON(text))
	if resolved, err = topic.Resolve(); err != nil {
		r.t.Errorf("the API server took %s, and the operator does not: %v", spec, err)
	}
	return resolved, nil
}

func TestValuesAreExactOrRefusedByName(t *testing.T) {
	r := newRig(t)
	await.Until(t, "the admission policy", func() error {
		_, err := r.TryKubectl(nodetest.TopicManifest("orders", "{confg: {}}"), "apply", "--validate=ignore", "--dry-run=server", "--filename=-")
		if err == nil {
			return fmt.Errorf("it is not in force in %s", r.Name)
		}
		return nil
	})
	const refused = "refused"
	for key, forms := range map[string]map[string]string{
		"retention.ms": {
			`604800000`: "604800000", `"604800000"`: "604800000", `6.048e+08`: "604800000", `"6.048e+08"`: "604800000",
			`7d`: "604800000", `1h30m`: "5400000", `1.5s`: "1500", `-1`: "-1", `"-1"`: "-1", `31536000000`: "31536000000",
			`9223372036854775807`: "9223372036854775807", `"9223372036854775807"`: "9223372036854775807",
			`9.223372036854776e+18`: refused, `1M`: refused, `1y`: refused, `1Gi`: refused, `-2`: refused, `0.5`: refused,
			`true`: refused, `""`: refused, `null`: refused, `{a: 1}`: refused, `"7 days"`: refused,
		},
		"retention.bytes": {
			`1Gi`: "1073741824", `1G`: "1000000000", `1.5Ki`: "1536", `10737418240`: "10737418240", `1.073741824e+10`: "10737418240",
			`1GB`: refused, `1m`: refused, `1g`: refused, `7d`: refused,
		},
		"segment.bytes":             {`1Ki`: "1024", `1023`: refused, `2Gi`: refused, `2147483647`: "2147483647"},
		"preallocate":               {`true`: "true", `"true"`: "true", `"False"`: "false", `1`: refused, `"yes"`: refused},
		"min.cleanable.dirty.ratio": {`0.25`: "0.25", `"0.25"`: "0.25", `1`: "1.0", `1.5`: refused, `"50%"`: refused},
		"cleanup.policy": {
			`"compact,delete"`: "compact,delete", `"delete, compact"`: "delete,compact", `[compact, delete]`: "compact,delete", `compcat`: refused,
		},
		"remote.storage.enable": {`false`: "false", `true`: refused},
		"log.retention.ms":      {`1000`: refused},
	} {
		for form, want := range forms {
			resolved, err := r.admit(fmt.Sprintf("{config: {%s: %s}}", key, form))
			switch {
			case want != refused && (err != nil || resolved.Config[key] != want):
				t.Errorf("%s: %s gives %q and %v, want %s", key, form, resolved.Config[key], err, want)
			case want == refused && (err == nil || !strings.Contains(err.Error(), key)):
				t.Errorf("%s: %s gives %q and %v, want a refusal that names the key", key, form, resolved.Config[key], err)
			}
		}
	}
	for _, key := range v1alpha1.ConfigKeys() {
		if resolved, err := r.admit(fmt.Sprintf("{config: {%s: %q}}", key.Name, key.Default)); err != nil || resolved.Config[key.Name] != key.Default {
			t.Errorf("%s at its default, %q, gives %q and %v", key.Name, key.Default, resolved.Config[key.Name], err)
		}
	}
}

func TestStrimziSpecPastesIn(t *testing.T) {
	r := newRig(t)
	r.Apply(`
apiVersion: cordwood.io/v1alpha1
kind: Topic
metadata:
  name: my-topic
  labels: {strimzi.io/cluster: my-cluster}
spec:
  topicName: My_Topic.v1
  partitions: 2
  replicas: 1
  config:
    retention.ms: 7200000
    segment.bytes: 1073741824
`)
	if status := r.settled("my-topic").Status; status.TopicName != "My_Topic.v1" || status.Partitions != 2 || status.Config["retention.ms"] != "7200000" {
		t.Errorf("the status is %+v", status)
	}
}

func TestAnyLegalNameWorks(t *testing.T) {
	r := newRig(t)
	long := strings.Repeat("a", 248)
	names := map[string]string{
		"1.starts.with-a-digit": "{}",
		long + "1":              "{}",
		long + "2":              "{}",
		long + "bcdef":          "{topicName: '-._'}",
	}
	for name, spec := range names {
		r.ApplyTopic(name, spec)
	}
	for name := range names {
		r.settled(name)
	}
	var sets appsv1.StatefulSetList
	if r.must(r.Client.List(t.Context(), &sets)); len(sets.Items) != len(names)+1 {
		t.Errorf("%d Topics and the offsets Topic have %d StatefulSets", len(names), len(sets.Items))
	}
}

func TestRetentionBeyondTheVolumeIsWarnedOf(t *testing.T) {
	r := newRig(t)
	r.ApplyTopic("orders", "{partitions: 4, config: {retention.bytes: 2Gi, segment.bytes: 1Gi}}")
	r.awaitReason("orders", v1alpha1.ConditionRetentionExceedsVolume, "VolumeTooSmall", "4 x (retention.bytes 2Gi + segment.bytes 1Gi) = 12Gi", "10Gi")
	r.PatchTopic("orders", "{config: {segment.bytes: 512Mi}}")
	if conditions := r.settled("orders").Status.Conditions; says(conditions, v1alpha1.ConditionRetentionExceedsVolume, "VolumeTooSmall") {
		t.Errorf("exactly 10Gi fits, yet the conditions are %v", conditions)
	}
}

package v1alpha1

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	strictjson "sigs.k8s.io/json"
)

// UnmarshalJSON never fails on the spec, because one bad Topic must not break a list or a watch of them all.
// What it cannot read, unknown fields included, goes to Unreadable.
func (t *Topic) UnmarshalJSON(data []byte) (err error) {
	*t = Topic{}
	t.Unreadable, err = decodeObject(data, &t.TypeMeta, &t.ObjectMeta, &t.Spec, &t.Status)
	return err
}

// UnmarshalJSON never fails on the spec; see Topic.UnmarshalJSON.
func (c *TopicCluster) UnmarshalJSON(data []byte) (err error) {
	*c = TopicCluster{}
	c.Unreadable, err = decodeObject(data, &c.TypeMeta, &c.ObjectMeta, &c.Spec, &c.Status)
	return err
}

func decodeObject(data []byte, kind *metav1.TypeMeta, meta *metav1.ObjectMeta, spec, status any) (unreadable string, err error) {
	envelope := struct {
		*metav1.TypeMeta `json:",inline"`
		Metadata         *metav1.ObjectMeta `json:"metadata"`
		Spec             json.RawMessage    `json:"spec"`
		Status           any                `json:"status"`
	}{TypeMeta: kind, Metadata: meta, Status: status}
	unknown, err := strictjson.UnmarshalStrict(data, &envelope, strictjson.DisallowUnknownFields)
	if err != nil {
		return "", err
	}
	var problems []string
	for _, path := range fieldPaths(unknown) {
		// A newer Kubernetes or operator may add fields to these two.
		if !strings.HasPrefix(path, "metadata.") && !strings.HasPrefix(path, "status.") {
			problems = append(problems, path+": unknown field")
		}
	}
	if envelope.Spec != nil {
		unknown, err := strictjson.UnmarshalStrict(envelope.Spec, spec, strictjson.DisallowUnknownFields)
		if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			problems = append(problems, strings.TrimSuffix("spec."+mistyped.Field, ".")+": cannot be this "+mistyped.Value+"; see docs/api.md for its type")
		} else if err != nil {
			problems = append(problems, "spec: "+err.Error())
		}
		for _, path := range fieldPaths(unknown) {
			problems = append(problems, "spec."+path+": unknown field")
		}
	}
	return strings.Join(problems, "; "), nil
}

func fieldPaths(unknown []error) []string {
	var paths []string
	for _, err := range unknown {
		if field, ok := errors.AsType[strictjson.FieldError](err); ok {
			paths = append(paths, field.FieldPath())
		}
	}
	return paths
}

// ConfigValue is a config's value as the manifest has it. It decodes from any JSON value: a number keeps its digits,
// and a list of strings is joined with commas. ParseConfigValue judges it.
type ConfigValue string

// UnmarshalJSON implements json.Unmarshaler.
func (v *ConfigValue) UnmarshalJSON(data []byte) error {
	var text string
	var list []string
	switch {
	case bytes.HasPrefix(data, []byte(`"`)) && json.Unmarshal(data, &text) == nil:
		*v = ConfigValue(text)
	case bytes.HasPrefix(data, []byte(`[`)) && json.Unmarshal(data, &list) == nil:
		*v = ConfigValue(strings.Join(list, ","))
	default:
		*v = ConfigValue(data)
	}
	return nil
}

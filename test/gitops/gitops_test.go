// Package gitops tests what a platform team installs: the chart, the kustomizations, Argo CD's health checks and the
// monitoring rules. It runs helm, kubectl, promtool and git, and one API server with no nodes.
package gitops

import (
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/cordwood-io/cordwood/test/internal/nodetest"
)

func readRepoFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(nodetest.RepoPath(t, path))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

// objectsIn returns the documents of a manifest by "Kind/name", or "Kind/namespace/name".
func objectsIn(t *testing.T, manifest string) map[string]*unstructured.Unstructured {
	t.Helper()
	objects := map[string]*unstructured.Unstructured{}
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifest)); ; {
		object := &unstructured.Unstructured{}
		if err := decoder.Decode(object); errors.Is(err, io.EOF) {
			return objects
		} else if err != nil {
			t.Fatal(err)
		}
		if object.Object != nil {
			objects[object.GetKind()+"/"+strings.TrimPrefix(object.GetNamespace()+"/"+object.GetName(), "/")] = object
		}
	}
}

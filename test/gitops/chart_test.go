package gitops

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/cordwood-io/cordwood/test/internal/nodetest"
)

const operatorKey = "Deployment/cordwood-system/cordwood-operator"

func kustomize(t *testing.T, dir string) map[string]*unstructured.Unstructured {
	t.Helper()
	return objectsIn(t, nodetest.Run(t, "", "kubectl", "kustomize", nodetest.RepoPath(t, dir)))
}

func tryRender(t *testing.T, values string) (string, error) {
	t.Helper()
	return nodetest.Try(values, "helm", "template", "cordwood", nodetest.RepoPath(t, "charts/cordwood"), "--namespace=cordwood-system", "--values=-")
}

func render(t *testing.T, values string) map[string]*unstructured.Unstructured {
	t.Helper()
	manifest, err := tryRender(t, values)
	if err != nil {
		t.Fatal(err)
	}
	return objectsIn(t, manifest)
}

func as[T any](t *testing.T, object *unstructured.Unstructured) (typed T) {
	t.Helper()
	if object == nil {
		t.Fatalf("no %T was rendered", typed)
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(object.Object, &typed, true); err != nil {
		t.Fatal(err)
	}
	return typed
}

func TestChartInstallsWhatKustomizeDoes(t *testing.T) {
	chart := render(t, "monitoring: {enabled: true, dashboard: {enabled: true}}")
	config := kustomize(t, "config/default")
	maps.Copy(config, kustomize(t, "config/prometheus"))
	delete(config, "Namespace/cordwood-system")
	for _, objects := range []map[string]*unstructured.Unstructured{chart, config} {
		// Each restarts the operator on new defaults in its own way: by a hashed name, or by an annotation.
		maps.DeleteFunc(objects, func(key string, _ *unstructured.Unstructured) bool {
			return strings.Contains(key, "/cordwood-defaults")
		})
		unstructured.RemoveNestedField(objects[operatorKey].Object, "spec", "template", "metadata", "annotations")
		unstructured.RemoveNestedField(objects[operatorKey].Object, "spec", "template", "spec", "volumes")
		for _, object := range objects {
			delete(object.Object, "metadata")
		}
	}
	spellsOutDefault := cmp.Transformer("args", func(items []any) []any {
		return slices.DeleteFunc(slices.Clone(items), func(item any) bool { return item == "--max-concurrent-upgrades=3" })
	})
	if diff := cmp.Diff(config, chart, spellsOutDefault); diff != "" {
		t.Errorf("run make generate; config/ (-) and the chart (+) differ:\n%s", diff)
	}
}

func TestValuesReachTheOperator(t *testing.T) {
	objects := render(t, `
image: registry.example.com/cordwood@sha256:abc
imagePullSecrets: [{name: regcred}]
openshift: true
watchNamespaces: [a, b]
maxConcurrentUpgrades: 7
defaults:
  pod: {securityContext: {fsGroup: 1000670000}, tolerations: [{key: storage, operator: Exists}]}
  storage: {storageClassName: fast}
operator:
  replicas: 2
  resources: {limits: {memory: 1Gi}}
  nodeSelector: {pool: system}
  tolerations: [{key: system, operator: Exists}]
  priorityClassName: high
  labels: {team: platform, app.kubernetes.io/name: would-break-the-selector}
  annotations: {note: kept}`)
	deployment := as[appsv1.Deployment](t, objects[operatorKey])
	pod := deployment.Spec.Template
	container := pod.Spec.Containers[0]
	for what, c := range map[string]struct{ got, want any }{
		"image":         {container.Image, "registry.example.com/cordwood@sha256:abc"},
		"flags":         {container.Args, []string{"--leader-elect", "--defaults=/etc/cordwood/defaults.yaml", "--max-concurrent-upgrades=7", "--namespaces=a,b", "--omit-user-ids"}},
		"memory":        {container.Resources.Limits.Memory().String(), "1Gi"},
		"replicas":      {*deployment.Spec.Replicas, int32(2)},
		"pull secret":   {pod.Spec.ImagePullSecrets, []corev1.LocalObjectReference{{Name: "regcred"}}},
		"placement":     {[]string{pod.Spec.NodeSelector["pool"], pod.Spec.Tolerations[0].Key, pod.Spec.PriorityClassName}, []string{"system", "system", "high"}},
		"labels":        {pod.Labels, map[string]string{"team": "platform", "app.kubernetes.io/name": "cordwood-operator"}},
		"annotation":    {pod.Annotations["note"], "kept"},
		"fixed user id": {pod.Spec.SecurityContext.RunAsUser, (*int64)(nil)},
		"defaults": {
			decode[map[string]any](t, as[corev1.ConfigMap](t, objects["ConfigMap/cordwood-system/"+pod.Spec.Volumes[0].ConfigMap.Name]).Data["defaults.yaml"]),
			decode[map[string]any](t, `
pod: {securityContext: {fsGroup: 1000670000}, tolerations: [{key: storage, operator: Exists}], imagePullSecrets: [{name: regcred}]}
storage: {storageClassName: fast}`),
		},
	} {
		if diff := cmp.Diff(c.want, c.got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", what, diff)
		}
	}
	const checksum = "checksum/defaults"
	if plain := as[appsv1.Deployment](t, render(t, "{}")[operatorKey]); plain.Spec.Template.Annotations[checksum] == pod.Annotations[checksum] {
		t.Error("new defaults would not restart the operator")
	}
}

func TestSecondOperatorNeedsNothingClusterWide(t *testing.T) {
	objects := render(t, "{watchNamespaces: [a], readNodes: false, crds: {install: false}, monitoring: {enabled: true, labels: {release: mine}}}")
	for key, object := range objects {
		if object.GetNamespace() == "" {
			t.Errorf("%s is cluster-wide", key)
		}
	}
	monitor := objects["PodMonitor/cordwood-system/cordwood-daemons"]
	namespaces, _, _ := unstructured.NestedMap(monitor.Object, "spec", "namespaceSelector")
	if !cmp.Equal(namespaces, map[string]any{"matchNames": []any{"a"}}) || monitor.GetLabels()["release"] != "mine" {
		t.Errorf("the PodMonitor ignores the values: %v", monitor)
	}
}

func TestMisspeltValuesAreRefused(t *testing.T) {
	for values, name := range map[string]string{"watchNamespace: [a]": "watchNamespace", "defaults: {pods: {}}": "pods", "image: {tag: v1}": "image"} {
		if _, err := tryRender(t, values); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: got %v, want an error that names %s", values, err, name)
		}
	}
}

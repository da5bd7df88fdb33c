package gitops

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	lua "github.com/yuin/gopher-lua"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/cordwood-io/cordwood/test/internal/nodetest"
)

const healthKey = "resource.customizations.health.cordwood.io_"

// health runs a kind's script as Argo CD runs a configured one: with the base, package and table libraries alone, and
// every number a float.
func health(t *testing.T, kind string, object map[string]any) (state, message string) {
	t.Helper()
	vm := lua.NewState(lua.Options{SkipOpenLibs: true})
	defer vm.Close()
	for name, open := range map[string]lua.LGFunction{lua.LoadLibName: lua.OpenPackage, lua.BaseLibName: lua.OpenBase, lua.TabLibName: lua.OpenTable} {
		if err := vm.CallByParam(lua.P{Fn: vm.NewFunction(open), Protect: true}, lua.LString(name)); err != nil {
			t.Fatal(err)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	vm.SetContext(ctx)
	vm.SetGlobal("obj", toLua(vm, object))
	if err := vm.DoString(decode[corev1.ConfigMap](t, readRepoFile(t, "config/argocd/argocd-cm.yaml")).Data[healthKey+kind]); err != nil {
		t.Fatal(err)
	}
	result, ok := vm.Get(-1).(*lua.LTable)
	if !ok {
		t.Fatalf("the script for %s returned %v", kind, vm.Get(-1))
	}
	return lua.LVAsString(result.RawGetString("status")), lua.LVAsString(result.RawGetString("message"))
}

func toLua(vm *lua.LState, value any) lua.LValue {
	table := vm.NewTable()
	switch v := value.(type) {
	case nil:
		return lua.LNil
	case bool:
		return lua.LBool(v)
	case string:
		return lua.LString(v)
	case int64:
		return lua.LNumber(v)
	case []any:
		for _, item := range v {
			table.Append(toLua(vm, item))
		}
	case map[string]any:
		for key, item := range v {
			table.RawSetString(key, toLua(vm, item))
		}
	}
	return table
}

func objectOf(t *testing.T, kind, spec, status string) *unstructured.Unstructured {
	t.Helper()
	manifest := "apiVersion: cordwood.io/v1alpha1\nkind: " + kind + "\nmetadata: {name: a, uid: now, generation: 2}\nspec: " + spec
	if status != "" {
		manifest += "\nstatus: " + status
	}
	return objectsIn(t, manifest)[kind+"/a"]
}

func TestArgoCDAndKstatusAgreeOnConditions(t *testing.T) {
	const (
		ready       = `{type: Ready, status: "True", message: serving}`
		notReady    = `{type: Ready, status: "False", reason: Starting, message: ""}`
		reconciling = `{type: Reconciling, status: "True", message: rolling}`
		stalled     = `{type: Stalled, status: "True", message: bad config}`
		settled     = `{type: Reconciling, status: "False"}, {type: Stalled, status: "False"}`
	)
	for name, c := range map[string]struct {
		status, argo, message string
		kstatus               status.Status
	}{
		"new":             {`{observedGeneration: -1}`, "Progressing", "Waiting", status.InProgressStatus},
		"edited":          {`{observedGeneration: 1, conditions: [` + ready + `]}`, "Progressing", "Waiting", status.InProgressStatus},
		"fixed by edit":   {`{observedGeneration: 1, conditions: [` + stalled + `]}`, "Progressing", "Waiting", status.InProgressStatus},
		"not ready":       {`{observedGeneration: 2, conditions: [` + notReady + `]}`, "Progressing", "Starting", status.InProgressStatus},
		"serving, a roll": {`{observedGeneration: 2, conditions: [` + ready + `,` + reconciling + `]}`, "Progressing", "rolling", status.InProgressStatus},
		"stalled":         {`{observedGeneration: 2, conditions: [` + notReady + `,` + stalled + `]}`, "Degraded", "bad config", status.FailedStatus},
		"ready":           {`{observedGeneration: 2, conditions: [` + ready + `,` + settled + `]}`, "Healthy", "serving", status.CurrentStatus},
		"ready, at risk":  {`{observedGeneration: 2, conditions: [{type: ReplicasShareNode, status: "True"}, ` + ready + `]}`, "Healthy", "serving", status.CurrentStatus},
		"paused":          {`{observedGeneration: 2, conditions: [` + ready + `, {type: Paused, status: "True", message: by hand}]}`, "Suspended", "by hand", status.CurrentStatus},
	} {
		for _, kind := range []string{"Topic", "TopicCluster"} {
			t.Run(kind+"/"+name, func(t *testing.T) {
				object := objectOf(t, kind, "{}", c.status)
				if state, message := health(t, kind, object.Object); state != c.argo || !strings.Contains(message, c.message) {
					t.Errorf("Argo CD says %s %q, want %s %q", state, message, c.argo, c.message)
				}
				if result, err := status.Compute(object); err != nil || result.Status != c.kstatus {
					t.Errorf("kstatus says %v, %v, want %s", result, err, c.kstatus)
				}
			})
		}
	}
}

func TestHealthOfPartitionsAndDaemons(t *testing.T) {
	specs := map[string]string{"Topic": "{}", "Partition": "{replicas: [d0, d1]}", "Daemon": "{brokerID: 4, gonePodUID: gone}"}
	for _, c := range []struct{ kind, status, state, message string }{
		{"Topic", "", "Progressing", "Waiting for the Cordwood operator to see this spec"},
		{"Partition", "", "Progressing", "Waiting for a leader"},
		{"Partition", "{objectUID: now, leader: d0, inSync: [d0, d1]}", "Healthy", "Led by d0"},
		{"Partition", "{objectUID: restored, leader: d0, inSync: [d0, d1]}", "Progressing", "Waiting for a leader"},
		{"Partition", "{objectUID: now, leader: d0, inSync: [d0]}", "Progressing", "Not in sync: d1"},
		{"Partition", "{objectUID: now, leader: d0, inSync: [d0, d1], lagging: [d1]}", "Progressing", "Not in sync: d1"},
		{"Partition", "{objectUID: now, offline: {reason: WaitingForReplicas, message: soon}}", "Progressing", "soon"},
		{"Partition", "{objectUID: now, offline: {reason: NoSafeLeader, message: act}}", "Degraded", "act"},
		{"Daemon", "", "Progressing", "Waiting for the pod to start"},
		{"Daemon", "{podUID: gone, observedGeneration: 2}", "Progressing", "Waiting for the pod to start"},
		{"Daemon", "{podUID: p, stopped: true, observedGeneration: 2}", "Progressing", "Waiting for the pod to start"},
		{"Daemon", "{podUID: p, observedGeneration: 1}", "Progressing", "Applying a change"},
		{"Daemon", "{podUID: p, observedGeneration: 2, volumes: [{path: /0, state: Online}]}", "Healthy", "Serving as broker 4"},
		{"Daemon", "{podUID: p, volumes: [{path: /0, state: Full, message: No room}]}", "Degraded", "/0 is Full. No room"},
		{"Daemon", "{podUID: p, faults: [{topicName: a, partition: 3, reason: Damaged}]}", "Degraded", "a-3: Damaged"},
	} {
		if state, message := health(t, c.kind, objectOf(t, c.kind, specs[c.kind], c.status).Object); state != c.state || message != c.message {
			t.Errorf("%s %s is %s %q, want %s %q", c.kind, c.status, state, message, c.state, c.message)
		}
	}
}

// Argo CD skips a kind that has no script, and calls its Application healthy.
func TestComponentGivesEveryKindAScript(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(filepath.Join(dir, "health"), os.DirFS(nodetest.RepoPath(t, "config/argocd"))); err != nil {
		t.Fatal(err)
	}
	writeFile(t, filepath.Join(dir, "cm.yaml"), "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: argocd-cm}\ndata: {url: kept}")
	writeFile(t, filepath.Join(dir, "kustomization.yaml"), "namespace: argocd\nresources: [cm.yaml]\ncomponents: [health]")
	patched := decode[corev1.ConfigMap](t, nodetest.Run(t, "", "kubectl", "kustomize", dir))
	if patched.Data["url"] != "kept" {
		t.Error("the component dropped Argo CD's own settings")
	}
	for _, object := range kustomize(t, "config/crd") {
		if kind, isCRD, _ := unstructured.NestedString(object.Object, "spec", "names", "kind"); isCRD && !strings.Contains(patched.Data[healthKey+kind], "return") {
			t.Errorf("%s has no health script", kind)
		}
	}
}

func TestSampleApplicationsRender(t *testing.T) {
	type application struct {
		Spec struct {
			Source struct {
				Path string
				Helm *struct{ ValuesObject json.RawMessage }
			}
		}
	}
	for name, kind := range map[string]string{"operator": "Deployment", "topics": "Topic"} {
		source := decode[application](t, readRepoFile(t, "config/argocd/applications/"+name+".yaml")).Spec.Source
		var manifest string
		if source.Helm != nil {
			manifest = nodetest.Run(t, string(source.Helm.ValuesObject), "helm", "template", nodetest.RepoPath(t, source.Path), "--values=-")
		} else {
			manifest = nodetest.Run(t, "", "kubectl", "kustomize", nodetest.RepoPath(t, source.Path))
		}
		if !strings.Contains(manifest, "\nkind: "+kind+"\n") {
			t.Errorf("Application %s yields no %s", name, kind)
		}
	}
}

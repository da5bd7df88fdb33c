package gitops

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/cordwood-io/cordwood/test/internal/await"
	"github.com/cordwood-io/cordwood/test/internal/nodetest"
)

// TestInstalling follows docs/install.md on one API server, which has no nodes and so runs no pods.
func TestInstalling(t *testing.T) {
	server := &envtest.Environment{}
	if _, err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := server.Stop(); err != nil {
			t.Error(err)
		}
	})
	home := t.TempDir()
	writeFile(t, filepath.Join(home, "kubeconfig"), string(server.KubeConfig))
	t.Setenv("KUBECONFIG", filepath.Join(home, "kubeconfig"))
	t.Setenv("KUBECACHEDIR", filepath.Join(home, "cache"))
	kubectl(t, "create namespace shop")

	t.Run("Helm", testHelmLifecycle)
	t.Run("kustomize from a git URL", testKustomizeFromGit)
}

func kubectl(t *testing.T, args string) string {
	t.Helper()
	return strings.TrimSpace(nodetest.Run(t, "", "kubectl", strings.Fields(args)...))
}

func applyTopic(spec string) error {
	_, err := nodetest.Try(nodetest.TopicManifest("orders", spec), "kubectl", "apply", "--namespace=shop", "--validate=ignore", "--filename=-")
	return err
}

func expectTopicsAreChecked(t *testing.T) {
	t.Helper()
	await.Until(t, "a good Topic is accepted", func() error { return applyTopic("{partitions: 2}") })
	await.Until(t, "a misspelt config is refused", func() error {
		if err := applyTopic("{partitions: 2, config: {retension.ms: -1}}"); err == nil || !strings.Contains(err.Error(), "retension.ms") {
			return errors.Join(errors.New("no error names it"), err)
		}
		return nil
	})
}

// expectRights asks the API server what the operator may do.
func expectRights(t *testing.T, operatorNamespace string, rights map[string]string) {
	t.Helper()
	for question, want := range rights {
		await.Until(t, "the operator's right to "+question, func() error {
			args := "auth can-i " + question + " --as=system:serviceaccount:" + operatorNamespace + ":cordwood-operator"
			if got, err := nodetest.Try("", "kubectl", strings.Fields(args)...); strings.TrimSpace(got) != want {
				return errors.Join(fmt.Errorf("the answer is %q, want %s", got, want), err)
			}
			return nil
		})
	}
}

func testHelmLifecycle(t *testing.T) {
	const (
		shortNames = "get crd topics.cordwood.io --output=jsonpath={.spec.names.shortNames[0]}"
		topicUID   = "get topics.cordwood.io orders --namespace=shop --output=jsonpath={.metadata.uid}"
	)
	helm := func(args ...string) { nodetest.Run(t, "", "helm", append(args, "--namespace=ops")...) }
	chart, older := nodetest.RepoPath(t, "charts/cordwood"), t.TempDir()
	if err := os.CopyFS(older, os.DirFS(chart)); err != nil {
		t.Fatal(err)
	}
	const crd = "generated/kept/customresourcedefinition-topics.cordwood.io.yaml"
	writeFile(t, filepath.Join(older, crd), strings.Replace(readRepoFile(t, "charts/cordwood/"+crd), "- cwt\n", "- cwolder\n", 1))

	helm("install", "cordwood", older, "--create-namespace")
	if got := kubectl(t, shortNames); got != "cwolder" {
		t.Fatalf("the older chart installed the short name %q", got)
	}
	expectTopicsAreChecked(t)
	expectRights(t, "ops", map[string]string{"create statefulsets -n default": "yes", "update leases -n ops": "yes"})
	uid := kubectl(t, topicUID)

	helm("upgrade", "cordwood", chart, "--set=watchNamespaces={shop}")
	if got := kubectl(t, shortNames); got != "cwt" {
		t.Errorf("the upgrade left the CRD's short name at %q", got)
	}
	expectRights(t, "ops", map[string]string{"create statefulsets -n default": "no", "create statefulsets -n shop": "yes", "get nodes": "yes"})

	helm("uninstall", "cordwood")
	if left := kubectl(t, "get deployments --namespace=ops --output=name"); left != "" {
		t.Errorf("the uninstall left %s", left)
	}
	expectRights(t, "ops", map[string]string{"create statefulsets -n shop": "no"})
	expectTopicsAreChecked(t)

	helm("install", "cordwood", chart)
	helm("uninstall", "cordwood")
	if got := kubectl(t, topicUID); got != uid {
		t.Errorf("the Topic did not survive: its UID was %s and is %s", uid, got)
	}

	const kinds = "crd,validatingadmissionpolicies,validatingadmissionpolicybindings,clusterroles,clusterrolebindings"
	kubectl(t, "delete --kustomize="+nodetest.RepoPath(t, "config/default")+" --ignore-not-found")
	if left := kubectl(t, "get "+kinds+" --output=name"); strings.Contains(left, "cordwood") {
		t.Errorf("purging left something of Cordwood's:\n%s", left)
	}
}

func testKustomizeFromGit(t *testing.T) {
	repo := filepath.Join(t.TempDir(), "cordwood")
	if err := os.CopyFS(filepath.Join(repo, "config"), os.DirFS(nodetest.RepoPath(t, "config"))); err != nil {
		t.Fatal(err)
	}
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	for _, args := range []string{"init --initial-branch=main", "add .", "-c user.name=test -c user.email=test@example.com commit --message=config"} {
		nodetest.Run(t, "", "git", append([]string{"-C", repo}, strings.Fields(args)...)...)
	}
	url := "file://" + repo + "//config/default?ref=main&timeout=2m"
	nodetest.Run(t, "", "kubectl", "apply", "--kustomize", url)
	expectTopicsAreChecked(t)
	expectRights(t, "cordwood-system", map[string]string{"create statefulsets -n shop": "yes", "update leases -n cordwood-system": "yes"})
	if out, err := nodetest.Try("", "kubectl", "diff", "--kustomize", url); err != nil {
		t.Errorf("a fresh install already differs from its manifests: %v\n%s", err, out)
	}
	checkDocumentedOverlay(t, url)

	kubectl(t, "delete --kustomize="+nodetest.RepoPath(t, "config/manager")+" --wait=false")
	kubectl(t, "delete --kustomize="+nodetest.RepoPath(t, "config/rbac"))
	expectTopicsAreChecked(t)
}

func checkDocumentedOverlay(t *testing.T, url string) {
	t.Helper()
	_, overlay, _ := strings.Cut(readRepoFile(t, "docs/install.md"), "# kustomization.yaml\n")
	overlay, _, _ = strings.Cut(overlay, "```")
	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, "kustomization.yaml"), regexp.MustCompile(`https://\S+`).ReplaceAllLiteralString(overlay, url))
	objects := objectsIn(t, kubectl(t, "kustomize "+dir))
	pod := as[appsv1.Deployment](t, objects[operatorKey]).Spec.Template.Spec
	defaults := as[corev1.ConfigMap](t, objects["ConfigMap/cordwood-system/"+pod.Volumes[0].ConfigMap.Name]).Data["defaults.yaml"]
	if c := pod.Containers[0]; c.Image != "registry.example.com/cordwood:v1" || !slices.Contains(c.Args, "--omit-user-ids") || !strings.Contains(defaults, "fast") {
		t.Errorf("the overlay of docs/install.md runs %s %v with the defaults %q", c.Image, c.Args, defaults)
	}
}

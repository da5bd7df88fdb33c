package operator

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/controllers"
	"github.com/cordwood-io/cordwood/test/internal/nodetest"
)

// asOperator makes the test binary run the operator, which saves linking a second program.
const asOperator = "CORDWOOD_TEST_AS_OPERATOR"

const fixtures = `
{apiVersion: v1, kind: Namespace, metadata: {name: cordwood-system}}
---
{apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: test, allowVolumeExpansion: true,
 metadata: {name: growing, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}}
---
{apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: test, metadata: {name: fixed}}
`

var (
	admin client.Client
	node  *pretendNode
	// operatorKubeconfig has the rights of config/rbac and no more.
	operatorKubeconfig string
)

func TestMain(m *testing.M) {
	if os.Getenv(asOperator) != "" {
		if controllers.Command().Execute() != nil {
			os.Exit(1)
		}
		return
	}
	if err := withAPIServer(m.Run); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func withAPIServer(run func() int) (err error) {
	ctrl.SetLogger(logr.Discard())
	server := &envtest.Environment{CRDDirectoryPaths: []string{"../../config/crd/bases"}, ErrorIfCRDPathMissing: true}
	server.ControlPlane.GetAPIServer().Configure().Append("enable-admission-plugins", "OwnerReferencesPermissionEnforcement")
	config, err := server.Start()
	if err != nil {
		return fmt.Errorf("start an API server, which make test installs: %w", err)
	}
	home, err := os.MkdirTemp("", "cordwood-operator-test")
	defer func() { err = errors.Join(err, server.Stop(), os.RemoveAll(home)) }()
	if err != nil {
		return err
	}
	if err := install(server, home); err != nil {
		return err
	}
	types := runtime.NewScheme()
	if err := errors.Join(scheme.AddToScheme(types), v1alpha1.AddToScheme(types)); err != nil {
		return err
	}
	config.WarningHandler = rest.NoWarnings{}
	if admin, err = client.New(config, client.Options{Scheme: types}); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	if node, err = startNode(ctx, config, types); err != nil {
		return err
	}
	run() // the testing package exits with its result
	return nil
}

func install(server *envtest.Environment, home string) error {
	user, err := server.AddUser(envtest.User{Name: "system:serviceaccount:cordwood-system:cordwood-operator"}, nil)
	if err != nil {
		return err
	}
	limited, err := user.KubeConfig()
	operatorKubeconfig = filepath.Join(home, "operator")
	err = errors.Join(err,
		os.WriteFile(operatorKubeconfig, limited, 0o600), os.WriteFile(filepath.Join(home, "admin"), server.KubeConfig, 0o600),
		os.Setenv("KUBECONFIG", filepath.Join(home, "admin")), os.Setenv("KUBECACHEDIR", filepath.Join(home, "cache")))
	if err != nil {
		return err
	}
	if _, err := nodetest.Try(fixtures, "kubectl", "apply", "--filename=-"); err != nil {
		return err
	}
	// The operator's Deployment comes along, and gets no pod.
	_, err = nodetest.Try("", "kubectl", "apply", "--server-side", "--force-conflicts", "--kustomize=../../config/default")
	return err
}

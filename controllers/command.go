// Package controllers is the operator: one reconciler for Topics and one for the clusters that they form.
package controllers

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cordwood-io/cordwood/controllers/internal/specs"
	"github.com/cordwood-io/cordwood/internal/version"
)

// gcPercent is below Go's default, which would double a heap that is nearly all long-lived cache.
const gcPercent = 40

// options are the operator's settings.
type options struct {
	settings       specs.Settings
	namespaces     []string
	maxUpgrades    int
	leaderElect    bool
	ownNamespace   string
	metricsAddress string
	healthAddress  string
	// now is the clock.
	now func() time.Time
}

// Command returns the cordwood-operator command.
func Command() *cobra.Command {
	o := options{ownNamespace: os.Getenv("POD_NAMESPACE"), now: time.Now}
	var defaultsFile, logLevel string
	command := &cobra.Command{
		Use:          "cordwood-operator",
		Short:        "Give each Topic its daemons and volumes",
		Version:      version.String(),
		Args:         cobra.NoArgs,
		SilenceUsage: true,
	}
	flags := command.Flags()
	flags.StringVar(&o.settings.Image, "image", "", "the daemons' image; by default that of the pod named by POD_NAME and POD_NAMESPACE")
	flags.StringVar(&defaultsFile, "defaults", "", "a YAML file with defaults for every Topic's pod and storage")
	flags.BoolVar(&o.settings.OmitUserIDs, "omit-user-ids", false, "leave the pods' user and group ids to the platform, as OpenShift needs")
	flags.StringSliceVar(&o.namespaces, "namespaces", nil, "the only namespaces to serve; by default all")
	flags.IntVar(&o.maxUpgrades, "max-concurrent-upgrades", 3, "how many Topics replace pods at once after the operator's image or defaults change")
	flags.BoolVar(&o.leaderElect, "leader-elect", false, "act only while holding the lease in POD_NAMESPACE")
	flags.StringVar(&o.metricsAddress, "metrics-bind-address", ":8080", "where to serve /metrics, or 0 for nowhere")
	flags.StringVar(&o.healthAddress, "health-probe-bind-address", ":8081", "where to serve /healthz and /readyz, or 0 for nowhere")
	flags.StringVar(&logLevel, "log-level", "info", "debug, info, warn or error")
	command.RunE = func(*cobra.Command, []string) error {
		if err := errors.Join(setLogger(logLevel), o.complete(defaultsFile)); err != nil {
			return err
		}
		if os.Getenv("GOGC") == "" {
			debug.SetGCPercent(gcPercent)
		}
		return run(ctrl.SetupSignalHandler(), o)
	}
	return command
}

func setLogger(name string) error {
	var level slog.Level
	if err := level.UnmarshalText([]byte(name)); err != nil {
		return fmt.Errorf("--log-level must be debug, info, warn or error, not %q", name)
	}
	logger := logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
	ctrl.SetLogger(logger)
	klog.SetLogger(logger)
	return nil
}

func (o *options) complete(defaultsFile string) error {
	switch {
	case o.maxUpgrades < 1:
		return errors.New("--max-concurrent-upgrades must be at least 1")
	case slices.Contains(o.namespaces, ""):
		return errors.New("--namespaces has an empty name")
	case defaultsFile == "":
		return nil
	}
	data, err := os.ReadFile(defaultsFile)
	if err == nil {
		o.settings.Defaults, err = specs.ParseDefaults(data)
	}
	if err != nil {
		return fmt.Errorf("--defaults %s: %w", defaultsFile, err)
	}
	return nil
}

func run(ctx context.Context, o options) error {
	config, err := ctrl.GetConfig()
	if err != nil {
		return fmt.Errorf("find the Kubernetes API: %w", err)
	}
	if o.settings.Image == "" {
		container, err := ownContainer(ctx, config, client.ObjectKey{Namespace: o.ownNamespace, Name: os.Getenv("POD_NAME")})
		if err != nil {
			return fmt.Errorf("find the daemons' image, which --image would give: %w", err)
		}
		o.settings.Image, o.settings.PullPolicy = container.Image, container.ImagePullPolicy
	}
	manager, err := newManager(ctx, config, o)
	if err != nil {
		return err
	}
	ctrl.Log.Info("starting", "version", version.String(), "image", o.settings.Image, "namespaces", o.namespaces)
	return manager.Start(ctx)
}

// ownContainer lets one image setting, however it was made, cover the operator and the daemons.
func ownContainer(ctx context.Context, config *rest.Config, key client.ObjectKey) (corev1.Container, error) {
	if key.Name == "" || key.Namespace == "" {
		return corev1.Container{}, errors.New("POD_NAME and POD_NAMESPACE are not both set")
	}
	api, err := client.New(config, client.Options{})
	if err != nil {
		return corev1.Container{}, err
	}
	var pod corev1.Pod
	if err := api.Get(ctx, key, &pod); err != nil {
		return corev1.Container{}, err
	}
	// A service mesh may have put its own container first.
	i := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == "operator" })
	return pod.Spec.Containers[max(i, 0)], nil
}

package controllers

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
)

const (
	operatorName = "cordwood-operator"
	// passTimeout frees a worker from an API server that does not answer.
	passTimeout = 2 * time.Minute
	// maxRetry bounds the wait for what no watch announces, such as a raised quota.
	maxRetry = 30 * time.Second
)

func newScheme() (*runtime.Scheme, error) {
	scheme := runtime.NewScheme()
	return scheme, errors.Join(clientscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme))
}

func newManager(ctx context.Context, config *rest.Config, o options) (ctrl.Manager, error) {
	scheme, err := newScheme()
	if err != nil {
		return nil, err
	}
	caching, err := cacheOptions(o.namespaces)
	if err != nil {
		return nil, err
	}
	manager, err := ctrl.NewManager(config, ctrl.Options{
		Scheme:                 scheme,
		Cache:                  caching,
		Metrics:                server.Options{BindAddress: o.metricsAddress},
		HealthProbeBindAddress: o.healthAddress,

		LeaderElection:                o.leaderElect,
		LeaderElectionID:              operatorName,
		LeaderElectionNamespace:       o.ownNamespace,
		LeaderElectionReleaseOnCancel: true,
		// No client waits for the operator, so a slow API server should not unseat it.
		LeaseDuration: new(45 * time.Second),
		RenewDeadline: new(30 * time.Second),
		RetryPeriod:   new(5 * time.Second),
	})
	if err != nil {
		return nil, fmt.Errorf("connect to the Kubernetes API: %w", err)
	}
	if err := addIndexes(ctx, manager.GetFieldIndexer()); err != nil {
		return nil, fmt.Errorf("watch Cordwood's kinds; are the CRDs of config/crd installed? %w", err)
	}
	api := kube{Client: manager.GetClient(), live: manager.GetAPIReader(), events: manager.GetEventRecorder(operatorName)}
	return manager, errors.Join(
		manager.AddHealthzCheck("ping", healthz.Ping),
		manager.AddReadyzCheck("ping", healthz.Ping),
		newTopicReconciler(api, o).addTo(manager),
		newClusterReconciler(api, o).addTo(manager),
		addAccessReconciler(manager, api, o),
	)
}

func controllerOptions(workers int) controller.Options {
	return controller.Options{
		MaxConcurrentReconciles: workers,
		ReconciliationTimeout:   passTimeout,
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](100*time.Millisecond, maxRetry),
		// One process may run managers one after another.
		SkipNameValidation: new(true),
	}
}

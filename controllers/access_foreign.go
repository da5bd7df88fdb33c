package controllers

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const rewatchPause = time.Second

// foreignSecrets starts a pass when a Secret that a spec names has changed. Such a Secret is the user's, and the
// cache never holds it: each is watched by its name, for its metadata alone. Only the one worker calls follow.
type foreignSecrets struct {
	api   client.WithWatch
	ctx   context.Context
	queue workqueue.TypedRateLimitingInterface[ctrl.Request]
	// stops ends the watches, by cluster and name.
	stops map[client.ObjectKey]map[string]context.CancelFunc
}

func newForeignSecrets(manager ctrl.Manager) (*foreignSecrets, error) {
	api, err := client.NewWithWatch(manager.GetConfig(), client.Options{
		HTTPClient: manager.GetHTTPClient(), Scheme: manager.GetScheme(), Mapper: manager.GetRESTMapper(),
	})
	return &foreignSecrets{api: api, stops: map[client.ObjectKey]map[string]context.CancelFunc{}}, err
}

// Start implements source.Source. The controller calls it before its first pass.
func (f *foreignSecrets) Start(ctx context.Context, queue workqueue.TypedRateLimitingInterface[ctrl.Request]) error {
	f.ctx, f.queue = ctx, queue
	return nil
}

func (f *foreignSecrets) String() string { return "Secrets that specs name" }

// follow sets which Secrets are watched for a cluster.
func (f *foreignSecrets) follow(cluster client.ObjectKey, names []string) {
	before, after := f.stops[cluster], map[string]context.CancelFunc{}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if after[name] = before[name]; after[name] == nil {
			ctx, stop := context.WithCancel(f.ctx)
			after[name] = stop
			go f.watch(ctx, cluster, name)
		}
		delete(before, name)
	}
	for _, stop := range before {
		stop()
	}
	if f.stops[cluster] = after; len(after) == 0 {
		delete(f.stops, cluster)
	}
}

// watch misses nothing between two watches, since each begins with the Secret as it is.
func (f *foreignSecrets) watch(ctx context.Context, cluster client.ObjectKey, name string) {
	for failing := false; ; {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("SecretList"))
		changes, err := f.api.Watch(ctx, list, client.InNamespace(cluster.Namespace), client.MatchingFields{"metadata.name": name})
		if err == nil {
			for range changes.ResultChan() {
				f.queue.Add(ctrl.Request{NamespacedName: cluster})
			}
			changes.Stop()
		} else if !failing && ctx.Err() == nil {
			ctrl.LoggerFrom(ctx).Error(err, "cannot watch a Secret; trying again", "namespace", cluster.Namespace, "secret", name)
		}
		failing = err != nil
		select {
		case <-time.After(rewatchPause):
		case <-ctx.Done():
			return
		}
	}
}

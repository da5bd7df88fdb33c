package controllers

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/controllers/internal/specs"
)

// +kubebuilder:rbac:groups=cordwood.io,resources=topicclusters,verbs=get;list;watch
// +kubebuilder:rbac:groups=cordwood.io,resources=topicclusters/status,verbs=patch
// +kubebuilder:rbac:groups=cordwood.io,resources=topics,verbs=create;patch;delete
// +kubebuilder:rbac:groups="",resources=secrets,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups="",resources=services,verbs=get;list;watch;create;patch;delete

// clusterReconciler makes what the Topics of one cluster share. A request names the cluster, which need not have a
// TopicCluster. So these objects have no owner, and outlive one that is deleted.
type clusterReconciler struct {
	kube
	settings specs.Settings
	now      func() time.Time
	// peerSecrets restores a deleted Secret as the running daemons know it. There is one worker, so it has no lock.
	peerSecrets map[client.ObjectKey][]byte
}

func newClusterReconciler(api kube, o options) *clusterReconciler {
	return &clusterReconciler{kube: api, settings: o.settings, now: o.now, peerSecrets: map[client.ObjectKey][]byte{}}
}

func (r *clusterReconciler) addTo(manager ctrl.Manager) error {
	toCluster := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, changed client.Object) []ctrl.Request {
		if topic, ok := changed.(*v1alpha1.Topic); ok {
			return requestFor(changed, topic.ClusterName())
		}
		return requestFor(changed, changed.GetLabels()[v1alpha1.ClusterLabel])
	})
	return ctrl.NewControllerManagedBy(manager).Named("topiccluster").WithOptions(controllerOptions(1)).
		For(&v1alpha1.TopicCluster{}).
		Watches(&v1alpha1.Topic{}, toCluster).
		Watches(&corev1.Secret{}, toCluster).
		Watches(&corev1.Service{}, toCluster).
		Watches(&v1alpha1.Daemon{}, toCluster, builder.WithPredicates(predicate.Or(replaced(), listenersChanged()))).
		Watches(&corev1.PersistentVolumeClaim{}, toCluster, cameOrWent()).
		Complete(r)
}

// cluster is what declares a cluster.
type cluster struct {
	client.ObjectKey
	// object and offsets are nil if they do not exist.
	object  *v1alpha1.TopicCluster
	offsets *v1alpha1.Topic
}

func observeCluster(ctx context.Context, api kube, namespace, name string) (c cluster, err error) {
	c.ObjectKey = client.ObjectKey{Namespace: namespace, Name: name}
	if c.object, err = find[v1alpha1.TopicCluster](ctx, api, namespace, name); err != nil {
		return c, err
	}
	c.offsets, err = find[v1alpha1.Topic](ctx, api, namespace, v1alpha1.OffsetsResourceName(name))
	return c, err
}

// declared reports whether Topics may start in the cluster. One that runs goes on without its TopicCluster.
func (c cluster) declared() bool {
	return c.Name == v1alpha1.DefaultCluster || c.object != nil || c.offsets != nil
}

// A clusterPass is one reconciliation of one cluster.
type clusterPass struct {
	*clusterReconciler
	cluster
	// topics are the users' own, the oldest first.
	topics  []*v1alpha1.Topic
	daemons v1alpha1.DaemonList
	id      string
	// listeners and access are what the access Secret holds, if it exists.
	listeners []v1alpha1.Listener
	access    accessRecord
}

func (r *clusterReconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	p := &clusterPass{clusterReconciler: r}
	if err := p.observe(ctx, request.NamespacedName); err != nil {
		return ctrl.Result{}, err
	}
	err := p.run(ctx)
	if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return ctrl.Result{}, nil
	}
	if !isStale(err) {
		err = errors.Join(err, p.report(ctx, err))
	}
	if isStale(err) {
		return ctrl.Result{RequeueAfter: staleRetry}, nil
	}
	if halted, ok := errors.AsType[*halt](err); ok && !halted.needsPerson {
		return ctrl.Result{RequeueAfter: maxRetry}, nil
	}
	return ctrl.Result{}, err
}

func (p *clusterPass) observe(ctx context.Context, key client.ObjectKey) (err error) {
	if p.cluster, err = observeCluster(ctx, p.kube, key.Namespace, key.Name); err != nil {
		return err
	}
	var topics v1alpha1.TopicList
	if err := p.lookUp(ctx, &topics, key.Namespace, byCluster, key.Name); err != nil {
		return err
	}
	p.topics = p.usersTopics(&topics)
	if p.listeners, p.access, err = publishedAccess(ctx, p.kube, key.Namespace, key.Name); err != nil {
		return err
	}
	return p.lookUp(ctx, &p.daemons, key.Namespace, byCluster, key.Name)
}

func (p *clusterPass) usersTopics(list *v1alpha1.TopicList) (topics []*v1alpha1.Topic) {
	for i := range list.Items {
		if topic := &list.Items[i]; topic.ClusterName() == p.Name && topic.Name != v1alpha1.OffsetsResourceName(p.Name) {
			topics = append(topics, topic)
		}
	}
	slices.SortFunc(topics, byAge)
	return topics
}

func (p *clusterPass) run(ctx context.Context) error {
	if len(p.topics) == 0 {
		return errors.Join(p.identify(ctx), p.dismantle(ctx), p.checkAccess(ctx))
	}
	if !p.declared() {
		return nil
	}
	for _, apply := range []step{p.identify, p.makeServices, p.makeOffsets, p.checkAccess} {
		if err := apply(ctx); err != nil {
			return err
		}
	}
	return nil
}

// child describes an object that serves the whole cluster.
func (c cluster) child(name string) child {
	return child{namespace: c.Namespace, name: name, labels: specs.ClusterLabels(c.Name)}
}

func (p *clusterPass) makeServices(ctx context.Context) error {
	if p.listeners == nil {
		return nil // the access Secret starts a pass when it arrives
	}
	_, err := ensure(ctx, p.kube, p.child(v1alpha1.DaemonsServiceName(p.Name)), func(s *corev1.Service) {
		specs.DaemonsService(s, p.Name, p.listeners)
	})
	if err != nil {
		return err
	}
	_, err = ensure(ctx, p.kube, p.child(v1alpha1.BootstrapServiceName(p.Name)), func(s *corev1.Service) {
		specs.BootstrapService(s, p.Name, p.listeners)
	})
	return err
}

// dismantle removes what has no use without a Topic. The Secret and the claims stay.
func (p *clusterPass) dismantle(ctx context.Context) error {
	services, err := findServices(ctx, p.kube, p.Namespace, p.Name)
	hasOffsets := p.offsets != nil && p.offsets.DeletionTimestamp == nil
	if err != nil || len(services) == 0 && !hasOffsets {
		return err
	}
	var topics v1alpha1.TopicList
	if err := p.live.List(ctx, &topics, client.InNamespace(p.Namespace)); err != nil {
		return err
	}
	if len(p.usersTopics(&topics)) > 0 {
		return errStale
	}
	if hasOffsets {
		if err := p.remove(ctx, p.offsets); err != nil {
			return err
		}
		p.announce(ctx, p.offsets, "LastTopicGone", "Deleted Topic %s, since cluster %s has no other", p.offsets.Name, p.Name)
	}
	for _, service := range services {
		if err := p.remove(ctx, service); err != nil {
			return err
		}
	}
	return nil
}

func serviceNames(cluster string) []string {
	return []string{v1alpha1.DaemonsServiceName(cluster), v1alpha1.BootstrapServiceName(cluster)}
}

// findServices returns those of a cluster's Services that exist, by name.
func findServices(ctx context.Context, api kube, namespace, cluster string) (map[string]*corev1.Service, error) {
	services := map[string]*corev1.Service{}
	for _, name := range serviceNames(cluster) {
		service, err := find[corev1.Service](ctx, api, namespace, name)
		if err != nil {
			return nil, err
		}
		if service != nil {
			services[name] = service
		}
	}
	return services, nil
}

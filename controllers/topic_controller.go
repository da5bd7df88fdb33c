package controllers

import (
	"cmp"
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/controllers/internal/health"
	"github.com/cordwood-io/cordwood/controllers/internal/observed"
	"github.com/cordwood-io/cordwood/controllers/internal/retained"
	"github.com/cordwood-io/cordwood/controllers/internal/specs"
)

// staleRetry is a backstop: the change that the cache lacked starts a pass of its own when it arrives.
const staleRetry = time.Second

// Where OwnerReferencesPermissionEnforcement is on, adopting a restored object takes the right to delete it.
//
// +kubebuilder:rbac:groups=cordwood.io,resources=topics,verbs=get;list;watch
// +kubebuilder:rbac:groups=cordwood.io,resources=topics/status,verbs=patch
// +kubebuilder:rbac:groups=cordwood.io,resources=topics/finalizers,verbs=update
// +kubebuilder:rbac:groups=cordwood.io,resources=partitions,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=cordwood.io,resources=daemons,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=cordwood.io,resources=partitions/status;daemons/status,verbs=get;patch
// +kubebuilder:rbac:groups=apps,resources=statefulsets,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups="",resources=persistentvolumeclaims,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups="",resources=serviceaccounts,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups="",resources=pods,verbs=get;list;watch;delete
// +kubebuilder:rbac:groups="",resources=nodes,verbs=get
// +kubebuilder:rbac:groups="",resources=events,verbs=list;watch
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch
// +kubebuilder:rbac:groups=rbac.authorization.k8s.io,resources=roles;rolebindings,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=policy,resources=poddisruptionbudgets,verbs=get;list;watch;create;patch;delete

// topicReconciler gives each Topic its objects. All that it must remember is in them, so it can be killed at any step;
// its own fields only keep concurrent passes, and passes over a cache that is behind, from colliding.
type topicReconciler struct {
	kube
	settings specs.Settings
	now      func() time.Time
	names    *kafkaNames
	brokers  *brokerIDs
	upgrades *upgradeSlots
}

func newTopicReconciler(api kube, o options) *topicReconciler {
	return &topicReconciler{
		kube: api, settings: o.settings, now: o.now,
		names: newKafkaNames(api), brokers: newBrokerIDs(api, o.now), upgrades: &upgradeSlots{api: api, limit: o.maxUpgrades},
	}
}

// A pass is one reconciliation of one Topic. Its steps keep seen up to date with what they write.
type pass struct {
	*topicReconciler
	topic *v1alpha1.Topic
	seen  *observed.Topic
	found health.Findings

	want      v1alpha1.ResolvedTopic
	clusterID string
	identity  retained.Identity
	// daemons is how many must run, which is more than want.Daemons until the others hold nothing.
	daemons int
	// confirmed means that the API server has vouched for topic in this pass.
	confirmed bool
}

type step func(context.Context) error

func (r *topicReconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	topic, err := find[v1alpha1.Topic](ctx, r, request.Namespace, request.Name)
	if err != nil {
		return ctrl.Result{}, err
	}
	// The garbage collector does all that a deletion needs, and must not be given new work.
	if topic == nil || topic.DeletionTimestamp != nil {
		r.names.forget(request.NamespacedName)
		r.upgrades.release(request.NamespacedName)
		forgetMetrics(request.NamespacedName)
		return ctrl.Result{}, nil
	}
	p := &pass{topicReconciler: r, topic: topic}
	if p.seen, err = r.observe(ctx, topic); err != nil {
		return ctrl.Result{}, err
	}
	err = p.run(ctx)
	if !isStale(err) {
		err = errors.Join(err, p.report(ctx))
	}
	switch {
	case isStale(err):
		return ctrl.Result{RequeueAfter: staleRetry}, nil
	case err != nil:
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: p.nextLook()}, nil
}

func (p *pass) run(ctx context.Context) error {
	p.found.Paused = p.topic.Annotations[v1alpha1.PausedAnnotation] == "true"
	if p.found.Paused {
		p.upgrades.release(client.ObjectKeyFromObject(p.topic))
		return p.note(p.releaseClaims(ctx))
	}
	// Each of these must succeed before anything of the spec is applied. Those before resolve need no spec, so they go
	// on for a Topic that is stalled.
	for _, gate := range []step{
		p.releaseClaims, p.awaitPredecessor, p.markGoneDaemons, p.budgetDisruptions,
		p.resolve, p.holdKafkaName, p.awaitCluster, p.identify, p.countDaemons, p.makeClaims, p.grantAccess,
	} {
		if err := gate(ctx); err != nil {
			if _, halted := errors.AsType[*halt](err); halted {
				p.upgrades.release(client.ObjectKeyFromObject(p.topic))
			}
			return p.note(err)
		}
	}
	// None of these waits for another: a volume that cannot grow holds up no other edit.
	var failures []error
	for _, apply := range []step{p.tellDaemons, p.makeStatefulSet, p.placePartitions, p.ownClaims, p.resizeClaims, p.roll} {
		err := p.note(apply(ctx))
		if isStale(err) {
			return err
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}

// note puts a step's error in the findings, and returns it if it calls for a retry.
func (p *pass) note(err error) error {
	halted, isHalt := errors.AsType[*halt](err)
	switch {
	case err == nil || isStale(err):
		return err
	case isHalt && halted.needsPerson:
		p.found.Stalled = cmp.Or(p.found.Stalled, halted.Note)
	case isHalt:
		p.found.Waiting = cmp.Or(p.found.Waiting, halted.Note)
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return errStale
	case apierrors.IsInvalid(err):
		p.found.Stalled = cmp.Or(p.found.Stalled, health.Notef("Rejected", "%v", err))
	case apierrors.IsForbidden(err):
		p.found.Refused = cmp.Or(p.found.Refused, health.Notef("FailedCreate", "%v", err))
		p.found.Waiting = cmp.Or(p.found.Waiting, p.found.Refused)
	default:
		p.found.Waiting = cmp.Or(p.found.Waiting, health.Notef("Retrying", "%v", err))
		return err
	}
	return nil
}

func (r *topicReconciler) observe(ctx context.Context, topic *v1alpha1.Topic) (*observed.Topic, error) {
	return gather(topic, func(list client.ObjectList) error {
		return r.lookUp(ctx, list, topic.Namespace, byTopic, v1alpha1.TopicLabelValue(topic.Name))
	})
}

func (r *topicReconciler) observeLive(ctx context.Context, topic *v1alpha1.Topic) (*observed.Topic, error) {
	return gather(topic, func(list client.ObjectList) error {
		return r.live.List(ctx, list, client.InNamespace(topic.Namespace), client.MatchingLabels(specs.Labels(topic)))
	})
}

func gather(topic *v1alpha1.Topic, fill func(client.ObjectList) error) (*observed.Topic, error) {
	var objects observed.Objects
	for _, list := range []client.ObjectList{&objects.StatefulSets, &objects.Claims, &objects.Pods, &objects.Daemons, &objects.Partitions} {
		if err := fill(list); err != nil {
			return nil, err
		}
	}
	return observed.New(topic, &objects), nil
}

// child describes an object that the Topic owns.
func (p *pass) child(name string) child {
	return child{namespace: p.topic.Namespace, name: name, labels: specs.Labels(p.topic), owner: p.asOwner(), mayAdopt: p.mayAdopt}
}

func (p *pass) asOwner() *metav1.OwnerReference {
	return metav1.NewControllerRef(p.topic, v1alpha1.GroupVersion.WithKind("Topic"))
}

// mayAdopt asks the API server, because an owner that is already gone would take the object with it.
func (p *pass) mayAdopt(ctx context.Context, orphan client.Object) error {
	if owner := metav1.GetControllerOfNoCopy(orphan); owner != nil {
		return wait("WaitingForDeletion", "Waiting for %s to be deleted with its earlier owner, %s %s", describe(orphan), owner.Kind, owner.Name)
	}
	if p.confirmed {
		return nil
	}
	current, err := find[v1alpha1.Topic](ctx, p.live, p.topic.Namespace, p.topic.Name)
	if err != nil {
		return err
	}
	if current == nil || current.UID != p.topic.UID || current.Generation != p.topic.Generation || current.DeletionTimestamp != nil {
		return errStale
	}
	p.confirmed = true
	return nil
}

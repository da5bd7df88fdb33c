package controllers

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/controllers/internal/logins"
	"github.com/cordwood-io/cordwood/controllers/internal/specs"
	"github.com/cordwood-io/cordwood/internal/secrets"
)

// certificateCheck is how often certificates are looked at when nothing changes.
const certificateCheck = time.Hour

// +kubebuilder:rbac:groups=cordwood.io,resources=topicusers,verbs=get;list;watch
// +kubebuilder:rbac:groups=cordwood.io,resources=topicusers/status,verbs=patch
// +kubebuilder:rbac:groups=cordwood.io,resources=topicusers/finalizers,verbs=update
// +kubebuilder:rbac:groups=networking.k8s.io,resources=networkpolicies,verbs=get;list;watch;create;patch;delete

// accessReconciler decides who gets into a cluster: its listeners, certificate, users and NetworkPolicy. A request
// names the cluster. It has a queue of its own, so that no revocation waits behind work on Topics.
type accessReconciler struct {
	kube
	now     func() time.Time
	foreign *foreignSecrets
	// verifiers has no lock, since there is one worker.
	verifiers map[client.ObjectKey]logins.Memo
}

func addAccessReconciler(manager ctrl.Manager, api kube, o options) error {
	foreign, err := newForeignSecrets(manager)
	if err != nil {
		return err
	}
	r := &accessReconciler{kube: api, now: o.now, foreign: foreign, verifiers: map[client.ObjectKey]logins.Memo{}}
	toCluster := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, changed client.Object) []ctrl.Request {
		if member, ok := changed.(interface{ ClusterName() string }); ok {
			return requestFor(changed, member.ClusterName())
		}
		return requestFor(changed, changed.GetLabels()[v1alpha1.ClusterLabel])
	})
	// A new object under an old name may have the old generation.
	edited := builder.WithPredicates(predicate.Or[client.Object](predicate.GenerationChangedPredicate{}, replaced()))
	return ctrl.NewControllerManagedBy(manager).Named("access").WithOptions(controllerOptions(1)).
		For(&v1alpha1.TopicCluster{}, edited).
		Watches(&v1alpha1.TopicUser{}, toCluster).
		Watches(&v1alpha1.Topic{}, toCluster, cameOrWent()).
		Watches(&corev1.Secret{}, toCluster).
		Watches(&networkingv1.NetworkPolicy{}, toCluster).
		WatchesRawSource(foreign).
		Complete(r)
}

// An accessPass is one reconciliation of one cluster's access.
type accessPass struct {
	*accessReconciler
	cluster
	hasTopics bool
	// users are those not being deleted, the oldest first.
	users []*v1alpha1.TopicUser
	// published is the access Secret, or nil. last and recorded are what could be read from it.
	published *corev1.Secret
	last      secrets.Access
	recorded  accessRecord

	next   secrets.Access
	record accessRecord
	// outcomes holds, by name, why a user is not ready.
	outcomes map[string]error
}

func (r *accessReconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	p := &accessPass{accessReconciler: r, outcomes: map[string]error{}}
	if err := p.observe(ctx, request.NamespacedName); err != nil {
		return ctrl.Result{}, err
	}
	var failures []error
	if p.object != nil || (p.hasTopics || len(p.users) > 0) && (p.declared() || p.published != nil) {
		failures = p.run(ctx)
	} else {
		failures = p.standDown(ctx)
	}
	again := certificateCheck
	var unexpected []error
	for _, err := range failures {
		_, halted := errors.AsType[*halt](err)
		switch {
		case err == nil || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		case isStale(err):
			again = staleRetry
		case halted:
			again = min(again, maxRetry)
		default:
			unexpected = append(unexpected, err)
		}
	}
	if len(unexpected) > 0 {
		return ctrl.Result{}, errors.Join(unexpected...)
	}
	return ctrl.Result{RequeueAfter: again}, nil
}

func (p *accessPass) observe(ctx context.Context, key client.ObjectKey) (err error) {
	if p.cluster, err = observeCluster(ctx, p.kube, key.Namespace, key.Name); err != nil {
		return err
	}
	var topics v1alpha1.TopicList
	var users v1alpha1.TopicUserList
	if err := errors.Join(p.lookUp(ctx, &topics, key.Namespace, byCluster, key.Name), p.lookUp(ctx, &users, key.Namespace, byCluster, key.Name)); err != nil {
		return err
	}
	p.hasTopics = len(topics.Items) > 0
	for i := range users.Items {
		if user := &users.Items[i]; user.DeletionTimestamp == nil {
			p.users = append(p.users, user)
		}
	}
	slices.SortFunc(p.users, byAge)
	if p.published, err = find[corev1.Secret](ctx, p, key.Namespace, secrets.AccessName(key.Name)); p.published != nil {
		p.last, _ = secrets.ParseAccess(p.published.Data) // what cannot be read is made anew
		p.recorded = recordOn(p.published)
	}
	return err
}

// run returns every step's error. Past the listeners none stops the others: a bad certificate or a full quota must
// not hold up a revocation.
func (p *accessPass) run(ctx context.Context) []error {
	if err := p.chooseListeners(ctx); err != nil {
		return append(p.reportUsers(ctx, err), err)
	}
	p.foreign.follow(p.ObjectKey, p.foreignNames())
	if p.next.SaltKey = p.last.SaltKey; len(p.next.SaltKey) == 0 {
		p.next.SaltKey = []byte(rand.Text() + rand.Text())
	}
	certifyErr := p.certify(ctx)
	if len(p.next.Certificate) == 0 {
		return append(p.reportUsers(ctx, certifyErr), certifyErr)
	}
	// The policy comes before the listeners that it guards.
	failures := []error{certifyErr, p.makePolicy(ctx), p.admitUsers(ctx)}
	p.record.note(failures, p.recorded)
	err := p.publish(ctx)
	return append(append(failures, err), p.reportUsers(ctx, err)...)
}

func (p *accessPass) foreignNames() []string {
	var names []string
	if p.record.TLSSecret != "" {
		names = append(names, p.record.TLSSecret)
	}
	for _, user := range p.users {
		if from := user.Spec.PasswordFrom; from != nil && from.Name != "" {
			names = append(names, from.Name)
		}
	}
	return names
}

func (p *accessPass) publish(ctx context.Context) error {
	data, err := p.next.Data()
	annotations, recordErr := p.record.annotations()
	if err := cmp.Or(err, recordErr); err != nil {
		return err
	}
	shape := func(secret *corev1.Secret) {
		secret.Data = data
		specs.AddAnnotations(secret, annotations)
	}
	// Listeners may have been carried over from the Secret, so only that very version may be replaced.
	if p.published != nil {
		_, err = edit(ctx, p.kube, p.published, shape)
		return err
	}
	var appeared error
	_, err = ensure(ctx, p.kube, p.child(secrets.AccessName(p.Name)), func(secret *corev1.Secret) {
		if secret.UID == "" {
			shape(secret)
		} else {
			appeared = errStale
		}
	})
	return cmp.Or(err, appeared)
}

// standDown is for a cluster that does not exist, or no longer. Its Secrets stay, with the last listeners and no user.
func (p *accessPass) standDown(ctx context.Context) []error {
	p.foreign.follow(p.ObjectKey, nil)
	delete(p.verifiers, p.ObjectKey)
	failures := append(p.reportUsers(ctx, wait("WaitingForCluster", "Waiting for TopicCluster %s to be applied", p.Name)), p.retirePolicy(ctx))
	if len(p.last.Users) == 0 {
		return failures
	}
	p.next, p.record = p.last, p.recorded
	p.next.Users = map[string]secrets.User{}
	return append(failures, p.publish(ctx))
}

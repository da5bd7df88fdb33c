package controllers

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/controllers/internal/rollout"
	"github.com/cordwood-io/cordwood/controllers/internal/specs"
)

// appliedAnnotation holds a hash of the spec that the operator last gave a StatefulSet, and the generation that came of
// it. Comparing specs would not do: the API server and webhooks fill them in.
const appliedAnnotation = "cordwood.io/applied"

func (p *pass) namesake() child { return p.child(v1alpha1.StatefulSetName(p.topic.Name)) }

// grantAccess covers a daemon on its way out too, which has yet to report that it has stopped.
func (p *pass) grantAccess(ctx context.Context) error {
	daemons := p.daemons
	for ordinal := range p.seen.Daemons {
		daemons = max(daemons, ordinal+1)
	}
	if _, err := ensure(ctx, p.kube, p.namesake(), func(*corev1.ServiceAccount) {}); err != nil {
		return err
	}
	if _, err := ensure(ctx, p.kube, p.namesake(), func(role *rbacv1.Role) { specs.Role(role, p.topic, p.want.Partitions, daemons) }); err != nil {
		return err
	}
	_, err := ensure(ctx, p.kube, p.namesake(), specs.RoleBinding)
	return err
}

func (p *pass) makeStatefulSet(ctx context.Context) error {
	spec := specs.StatefulSetSpec(p.topic, p.settings, p.daemons)
	hash := specs.Hash(spec)
	applied := func(generation int64) map[string]string {
		return map[string]string{appliedAnnotation: fmt.Sprint(hash, "/", generation)}
	}
	current := func(set *appsv1.StatefulSet) bool {
		return set.Annotations[appliedAnnotation] == applied(set.Generation)[appliedAnnotation]
	}
	before := p.seen.Size()
	set, err := ensure(ctx, p.kube, p.namesake(), func(set *appsv1.StatefulSet) {
		if set.ResourceVersion == "" {
			set.Spec = spec
			specs.AddAnnotations(set, applied(1))
		}
	})
	if err == nil && !current(set) {
		set, err = p.rewriteStatefulSet(ctx, spec, applied)
	}
	if err != nil {
		// The template on record is not the one wanted, so no pod may be judged by it.
		if p.seen.StatefulSet != nil {
			p.seen.StatefulSet = copyOf(p.seen.StatefulSet)
			p.seen.StatefulSet.Status.UpdateRevision = ""
		}
		return err
	}
	p.seen.StatefulSet = set
	if before != p.daemons {
		p.announce(ctx, p.topic, "ScaledDaemons", "StatefulSet %s now asks for %d pods", set.Name, p.daemons)
	}
	return nil
}

func (p *pass) rewriteStatefulSet(
	ctx context.Context, spec appsv1.StatefulSetSpec, applied func(generation int64) map[string]string,
) (*appsv1.StatefulSet, error) {
	// The cache has no pod template to patch against.
	set := new(appsv1.StatefulSet)
	if err := p.live.Get(ctx, client.ObjectKey{Namespace: p.topic.Namespace, Name: v1alpha1.StatefulSetName(p.topic.Name)}, set); err != nil {
		return nil, err
	}
	if set.DeletionTimestamp != nil || !metav1.IsControlledBy(set, p.topic) {
		return nil, errStale
	}
	if !specs.SameFixedFields(set.Spec, spec) {
		return nil, p.discardStatefulSet(ctx, set, spec)
	}
	set, err := edit(ctx, p.kube, set, func(set *appsv1.StatefulSet) {
		claims := set.Spec.VolumeClaimTemplates
		set.Spec = spec
		set.Spec.VolumeClaimTemplates = claims
	})
	if err != nil {
		return nil, err
	}
	// Without a lock, since the StatefulSet's controller is by now writing its status. The generation is lock enough.
	marked := set.DeepCopy()
	specs.AddAnnotations(marked, applied(set.Generation))
	return marked, p.Patch(ctx, marked, client.MergeFrom(set))
}

// discardStatefulSet is the only way to change a claim template. The pods keep running, and the next pass makes the
// StatefulSet that adopts them.
func (p *pass) discardStatefulSet(ctx context.Context, set *appsv1.StatefulSet, spec appsv1.StatefulSetSpec) error {
	// A spec that Kubernetes would refuse must not leave the pods without any StatefulSet.
	trial := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: set.Namespace, Name: set.Name}, Spec: *spec.DeepCopy()}
	if err := p.Create(ctx, trial, client.DryRunAll); apierrors.IsInvalid(err) {
		return fmt.Errorf("change %s: %w", describe(set), err)
	}
	if err := p.remove(ctx, set, client.PropagationPolicy(metav1.DeletePropagationOrphan)); err != nil {
		return err
	}
	p.announce(ctx, p.topic, "RemakingStatefulSet", "Making StatefulSet %s anew, around its running pods, to change its volume template", set.Name)
	return wait("WaitingForDeletion", "Waiting for %s to be deleted", describe(set))
}

// budgetDisruptions makes no budget for a Topic of one replica, which waiting would not save from its outage.
func (p *pass) budgetDisruptions(ctx context.Context) error {
	pods, partitions := p.seen.Rollout()
	if slices.ContainsFunc(partitions, func(partition rollout.Partition) bool { return len(partition.Replicas) > 1 }) {
		_, err := ensure(ctx, p.kube, p.namesake(), func(budget *policyv1.PodDisruptionBudget) {
			specs.DisruptionBudget(budget, p.topic, rollout.MayEvict(pods, partitions))
		})
		return p.note(err)
	}
	budget, err := find[policyv1.PodDisruptionBudget](ctx, p, p.topic.Namespace, v1alpha1.StatefulSetName(p.topic.Name))
	if err != nil || budget == nil || len(partitions) == 0 || !p.namesake().labelled(budget) {
		return err
	}
	return p.remove(ctx, budget)
}

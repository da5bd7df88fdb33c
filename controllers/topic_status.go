package controllers

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/controllers/internal/health"
)

// report writes the status if it has changed, with the generation and the conditions in one patch.
func (p *pass) report(ctx context.Context) error {
	around, err := p.surroundings(ctx)
	if err != nil {
		return err
	}
	before, after := p.topic, p.topic.DeepCopy()
	after.Status = health.Status(p.seen, p.found, around)
	setMetrics(after, p.found)
	if equality.Semantic.DeepEqual(before.Status, after.Status) {
		return nil
	}
	if err := p.Status().Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("write the status: %w", err)
	}
	p.topic = after
	p.announceChanges(ctx, after, before.Status.Conditions, after.Status.Conditions)
	return nil
}

func (p *pass) surroundings(ctx context.Context) (health.Surroundings, error) {
	namespace, cluster := p.topic.Namespace, p.topic.ClusterName()
	around := health.Surroundings{
		Now: p.now(), VolumeSize: p.settings.VolumeSize(p.topic),
		Warning: func(subject types.UID, reasons ...string) *corev1.Event { return p.warning(ctx, subject, reasons...) },
	}
	services, err := findServices(ctx, p.kube, namespace, cluster)
	if err != nil {
		return around, err
	}
	for _, name := range serviceNames(cluster) {
		if services[name] == nil {
			around.MissingService = name
		}
	}
	if around.Listeners, _, err = publishedAccess(ctx, p.kube, namespace, cluster); err != nil {
		return around, err
	}
	if around.Offsets, err = find[v1alpha1.Topic](ctx, p, namespace, v1alpha1.OffsetsResourceName(cluster)); err != nil || around.Offsets == nil {
		return around, err
	}
	// The offsets Topic counts the daemons for all, which keeps that work out of every other pass.
	if around.Offsets.Name == p.topic.Name {
		var daemons v1alpha1.DaemonList
		err = p.lookUp(ctx, &daemons, namespace, byCluster, cluster)
		around.LargeCluster = health.LargeCluster(len(daemons.Items))
	} else if large := meta.FindStatusCondition(around.Offsets.Status.Conditions, v1alpha1.ConditionLargeCluster); large != nil {
		around.LargeCluster = health.Note{Reason: large.Reason, Message: large.Message}
	}
	return around, err
}

// warning returns the newest Warning event about an object that has one of the reasons, or nil.
func (p *pass) warning(ctx context.Context, subject types.UID, reasons ...string) *corev1.Event {
	var events corev1.EventList
	if err := p.lookUp(ctx, &events, p.topic.Namespace, bySubject, string(subject)); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "cannot read events, so the status may lack a reason")
	}
	var newest *corev1.Event
	for i := range events.Items {
		event := &events.Items[i]
		// Times count in whole seconds. Names end in a finer one.
		if slices.Contains(reasons, event.Reason) &&
			(newest == nil || cmp.Or(health.LastSeen(event).Compare(health.LastSeen(newest)), cmp.Compare(event.Name, newest.Name)) > 0) {
			newest = event
		}
	}
	return newest
}

// announceChanges records an event for each condition that has come to hold, or holds for a new reason.
func (k kube) announceChanges(ctx context.Context, about client.Object, before, after []metav1.Condition) {
	for _, condition := range after {
		old := meta.FindStatusCondition(before, condition.Type)
		if condition.Status != metav1.ConditionTrue || old != nil && old.Status == condition.Status && old.Reason == condition.Reason {
			continue
		}
		severity := corev1.EventTypeWarning
		switch condition.Type {
		case v1alpha1.ConditionReconciling, v1alpha1.ConditionAvailable, v1alpha1.ConditionGroupsAvailable:
			continue
		case v1alpha1.ConditionLargeCluster:
			if topic, ok := about.(*v1alpha1.Topic); ok && topic.KafkaName() != v1alpha1.OffsetsTopicName {
				continue // one event is enough for hundreds of Topics
			}
		case v1alpha1.ConditionPartitionsOffline, v1alpha1.ConditionUnderReplicated:
			if !meta.IsStatusConditionTrue(before, v1alpha1.ConditionAvailable) && condition.Reason != v1alpha1.OfflineNoSafeLeader {
				continue // every start passes through these
			}
		case v1alpha1.ConditionReady, v1alpha1.ConditionPaused, v1alpha1.ConditionScaling, v1alpha1.ConditionResizing, v1alpha1.ConditionRolling:
			severity = corev1.EventTypeNormal
		}
		k.record(ctx, about, severity, health.Note{Reason: condition.Type, Message: condition.Message})
	}
}

// nextLook is when to pass again though nothing has changed: deadlines run out, upgrade slots come free and quotas
// rise with no event for this Topic. It is never for a Topic at rest.
func (p *pass) nextLook() time.Duration {
	conditions := p.topic.Status.Conditions
	if meta.IsStatusConditionTrue(conditions, v1alpha1.ConditionStalled) {
		return maxRetry
	}
	if !meta.IsStatusConditionTrue(conditions, v1alpha1.ConditionReconciling) {
		return 0
	}
	age := health.NewConditions(conditions, 0, p.now()).Age(v1alpha1.ConditionReconciling)
	return min(max(age/8, time.Second), maxRetry)
}

package controllers

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/controllers/internal/health"
	"github.com/cordwood-io/cordwood/controllers/internal/specs"
)

// report writes the TopicCluster's status. Without one, a failure is told to the oldest Topic.
func (p *clusterPass) report(ctx context.Context, failure error) error {
	stalled, working := p.judge(failure)
	if p.object == nil || p.object.DeletionTimestamp != nil {
		if failure != nil && len(p.topics) > 0 {
			p.record(ctx, p.topics[0], corev1.EventTypeWarning, cmp.Or(stalled, working))
		}
		return nil
	}
	// A cluster without Topics is ready, so that it holds up no later wave of a sync.
	ready, notReady := health.Notef("NoTopics", "The cluster starts with its first Topic"), cmp.Or(stalled, working)
	if len(p.topics) > 0 {
		ready = health.Notef("Serving", "Consumer groups can join and commit")
		if p.offsets == nil || !holds(p.offsets, v1alpha1.ConditionReady) || failure != nil {
			notReady = cmp.Or(stalled, working, health.Notef("OffsetsUnavailable", "Topic %s is not ready", v1alpha1.OffsetsResourceName(p.Name)))
		}
	}
	conditions := health.NewConditions(p.object.Status.Conditions, p.object.Generation, p.now())
	conditions.Summarize(ready, notReady, working, stalled)
	conditions.While(v1alpha1.ConditionLargeCluster, health.LargeCluster(len(p.daemons.Items)))
	after := p.object.DeepCopy()
	after.Status = v1alpha1.TopicClusterStatus{
		ObservedGeneration: p.object.Generation, Conditions: conditions.List,
		Bootstrap: specs.FirstBootstrap(p.Namespace, p.Name, p.listeners), ClusterID: p.id,
		Topics: int32(len(p.topics)), Daemons: int32(len(p.daemons.Items)),
	}
	if equality.Semantic.DeepEqual(p.object.Status, after.Status) {
		return nil
	}
	if err := p.Status().Patch(ctx, after, client.MergeFromWithOptions(p.object, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("write the status: %w", err)
	}
	p.announceChanges(ctx, after, p.object.Status.Conditions, after.Status.Conditions)
	return nil
}

// judge says what needs a person and what is under way: the pass's own failure, or else the offsets Topic's state.
func (p *clusterPass) judge(failure error) (stalled, working health.Note) {
	halted, isHalt := errors.AsType[*halt](failure)
	name := v1alpha1.OffsetsResourceName(p.Name)
	switch {
	case p.object != nil && p.object.Unreadable != "":
		return health.Notef("InvalidSpec", "%s", p.object.Unreadable), working
	case isHalt && halted.needsPerson:
		return halted.Note, working
	case isHalt:
		return stalled, halted.Note
	case apierrors.IsInvalid(failure):
		return health.Notef("Rejected", "%v", failure), working
	case failure != nil:
		return stalled, health.Notef("Retrying", "%v", failure)
	case len(p.topics) == 0:
		return stalled, working
	case p.offsets == nil || p.offsets.Status.ObservedGeneration != p.offsets.Generation:
		return stalled, health.Notef("Applying", "Waiting for Topic %s", name)
	}
	relay := func(kind string) health.Note {
		if !holds(p.offsets, kind) {
			return health.Note{}
		}
		condition := meta.FindStatusCondition(p.offsets.Status.Conditions, kind)
		return health.Notef(condition.Reason, "Topic %s: %s", name, condition.Message)
	}
	return relay(v1alpha1.ConditionStalled), relay(v1alpha1.ConditionReconciling)
}

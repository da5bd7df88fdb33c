package controllers

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/controllers/internal/health"
	"github.com/cordwood-io/cordwood/controllers/internal/observed"
	"github.com/cordwood-io/cordwood/controllers/internal/resize"
	"github.com/cordwood-io/cordwood/controllers/internal/rollout"
	"github.com/cordwood-io/cordwood/controllers/internal/specs"
)

const (
	rollingReason = "ReplacingPods"
	queuedReason  = "UpgradeQueued"
)

// roll replaces at most one outdated pod.
func (p *pass) roll(ctx context.Context) error {
	key := client.ObjectKeyFromObject(p.topic)
	previous := meta.FindStatusCondition(p.topic.Status.Conditions, v1alpha1.ConditionRolling)
	if p.seen.Revision() == "" {
		if previous != nil {
			p.found.Rolling = health.Note{Reason: previous.Reason, Message: previous.Message}
		}
		return nil
	}
	pods, partitions := p.rolloutOf(p.seen)
	next := rollout.Next(pods, partitions)
	needsSlot := next.Action == rollout.Replace && pods[next.Pod].Serving && p.outdatedByOperator(next.Pod)
	upgrading, err := p.upgrades.holds(ctx, key, needsSlot)
	if err != nil {
		return err
	}
	var progress string
	switch next.Action {
	case rollout.Done:
		unready := slices.IndexFunc(pods, func(pod rollout.Pod) bool { return !pod.Ready })
		if unready < 0 || previous == nil && !upgrading {
			p.upgrades.release(key)
			return nil
		}
		progress = fmt.Sprintf("Waiting for pod %s to be ready", p.seen.Name(unready))
	case rollout.WaitForPod:
		progress = fmt.Sprintf("Waiting for pod %s to be ready", p.seen.Name(next.Pod))
	case rollout.WaitForPartition:
		progress = fmt.Sprintf("Waiting until partition %d can spare its replica on %s", observed.Keys(p.seen.Partitions)[next.Partition], p.seen.Name(next.Pod))
	case rollout.Replace:
		if needsSlot && !upgrading {
			p.found.Rolling = health.Notef(queuedReason, "The operator's image or defaults have changed, and other Topics are taking their turn")
			return nil
		}
		if err := p.replacePod(ctx, next); err != nil {
			return err
		}
		progress = "Replacing pod " + p.seen.Name(next.Pod)
	}
	p.found.Rolling = rollingNote(progress, pods, partitions, upgrading)
	return nil
}

func rollingNote(progress string, pods []rollout.Pod, partitions []rollout.Partition, upgrading bool) health.Note {
	current := len(slices.DeleteFunc(slices.Clone(pods), func(pod rollout.Pod) bool { return !pod.Present || pod.Outdated }))
	note := health.Notef(rollingReason, "%s; %d of %d pods are up to date", progress, current, len(pods))
	if upgrading {
		note.Reason = upgradingReason
	}
	if slices.ContainsFunc(partitions, rollout.Partition.NoneToSpare) {
		note.Message += ". There is no replica to spare, so each restart is a short outage"
	}
	return note
}

// rolloutOf also counts a pod as outdated if its volume can finish growing only when it is mounted anew.
func (p *pass) rolloutOf(seen *observed.Topic) ([]rollout.Pod, []rollout.Partition) {
	pods, partitions := seen.Rollout()
	for _, claim := range seen.Claims {
		if claim.Ordinal < len(pods) && pods[claim.Ordinal].Present &&
			resize.NeedsRestart(claim.PersistentVolumeClaim, seen.Pods[claim.Ordinal].CreationTimestamp.Time, p.now()) {
			pods[claim.Ordinal].Outdated = true
		}
	}
	return pods, partitions
}

func (p *pass) outdatedByOperator(ordinal int) bool {
	return p.seen.Outdated(ordinal) && p.seen.Pods[ordinal].Annotations[specs.PodSettingsAnnotation] == specs.Hash(p.topic.Spec.Pod)
}

// replacePod decides again on what the API server says, because the cache may not show the last deletion yet.
func (p *pass) replacePod(ctx context.Context, decided rollout.Decision) error {
	fresh, err := p.observeLive(ctx, p.topic)
	if err != nil {
		return err
	}
	if fresh.Revision() != p.seen.Revision() || rollout.Next(p.rolloutOf(fresh)) != decided {
		return errStale
	}
	pod := fresh.Pods[decided.Pod]
	if err := p.remove(ctx, pod); err != nil {
		return err
	}
	p.announce(ctx, p.topic, "ReplacingPod", "Deleted pod %s, so that it starts with the current settings", pod.Name)
	return nil
}

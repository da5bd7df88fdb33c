package controllers

import (
	"context"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/controllers/internal/health"
	"github.com/cordwood-io/cordwood/controllers/internal/layout"
	"github.com/cordwood-io/cordwood/controllers/internal/retained"
	"github.com/cordwood-io/cordwood/controllers/internal/specs"
)

// placePartitions places the Partitions that are missing or restored, and takes the others one step towards the spec.
func (p *pass) placePartitions(ctx context.Context) error {
	if err := retained.CheckReports(p.seen, p.want, p.identity.TopicID); err != nil {
		return stall(contradictionReason, "%v. Nothing was deleted", err)
	}
	plan := layout.Decide(p.seen, p.want, p.identity)
	if err := p.confirmRebuilds(ctx, plan); err != nil {
		return err
	}
	p.notePlan(plan)
	if err := p.recordPlacement(ctx, plan); err != nil {
		return err
	}
	var created, moved int
	var behind error
	for _, planned := range plan.Partitions {
		before := p.seen.Partitions[planned.Index]
		after, err := p.writePartition(ctx, before, planned)
		switch {
		case isStale(err):
			behind = err // its daemons are busy with it, which should not hold up the others
			continue
		case err != nil:
			return err
		case before == nil || !before.Placed():
			created++
		case !slices.Equal(before.Spec.Replicas, after.Spec.Replicas):
			moved++
		}
		p.seen.Partitions[planned.Index] = after
	}
	if created > 0 {
		p.announce(ctx, p.topic, "PlacedPartitions", "Placed %d of the %d partitions", created, p.want.Partitions)
	}
	if moved > 0 {
		p.announce(ctx, p.topic, "MovedReplicas", "Changed the replicas of %d of the %d partitions", moved, p.want.Partitions)
	}
	return behind
}

// confirmRebuilds decides again on what the API server says, because the cache may lack a report of a copy.
func (p *pass) confirmRebuilds(ctx context.Context, plan layout.Plan) error {
	if len(plan.Rebuilt) == 0 {
		return nil
	}
	fresh, err := p.observeLive(ctx, p.topic)
	if err != nil {
		return err
	}
	if again := layout.Decide(fresh, p.want, p.identity); !again.Confirms(plan) {
		return errStale
	}
	return nil
}

func (p *pass) notePlan(plan layout.Plan) {
	p.found.MovingPartitions, p.found.MovingReplicas = plan.MovingPartitions, plan.ToCopy+plan.ToDrop
	awaited := strings.Join(p.seen.Names(plan.Awaited), ", ")
	if len(plan.Partitions) < int(p.want.Partitions) {
		p.found.Unplaced = health.Notef("WaitingForDaemons", "Waiting for %s to start and report what the volumes hold", awaited)
	}
	switch {
	case len(p.seen.Partitions) == 0:
	case plan.MovingPartitions > 0 && len(plan.Awaited) == 0:
		p.found.Scaling = health.Notef("MovingReplicas", "%d of %d partitions are in place; %d replicas are still to copy and %d to drop",
			len(plan.Partitions)-plan.MovingPartitions, p.want.Partitions, plan.ToCopy, plan.ToDrop)
	case len(plan.Awaited) > 0:
		p.found.Scaling = health.Notef("WaitingForDaemons", "Replicas move once %s have started", awaited)
	case p.daemons > int(p.want.Daemons):
		p.found.Scaling = health.Notef("RemovingDaemons", "Waiting for %s to report that it holds nothing", p.seen.Name(p.daemons-1))
	case len(p.seen.Daemons) > p.daemons:
		p.found.Scaling = health.Notef("RemovingDaemons", "Waiting for the emptied pods to stop")
	}
}

// recordPlacement tells the claims what they may come to hold, before any daemon is told.
func (p *pass) recordPlacement(ctx context.Context, plan layout.Plan) error {
	involved, count := p.seen.Involved(), p.identity.Partitions
	for _, planned := range plan.Partitions {
		count = max(count, planned.Index+1)
		for _, ordinal := range planned.Replicas {
			involved[ordinal] = true
		}
	}
	for _, claim := range p.seen.Claims {
		if !involved[claim.Ordinal] || claim.Volume >= specs.Volumes(p.topic) {
			continue
		}
		err := p.editClaim(ctx, claim, func(c *corev1.PersistentVolumeClaim) {
			specs.AddAnnotations(c, map[string]string{v1alpha1.PartitionsAnnotation: strconv.Itoa(int(count))})
			delete(c.Annotations, v1alpha1.EmptyAnnotation)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// writePartition changes only the version that the plan was made from: a copy may go only while that status holds.
func (p *pass) writePartition(ctx context.Context, before *v1alpha1.Partition, planned layout.Partition) (*v1alpha1.Partition, error) {
	spec := v1alpha1.PartitionSpec{
		TopicName: p.want.KafkaName, TopicID: p.identity.TopicID, Index: planned.Index,
		Replicas: p.seen.Names(planned.Replicas), Removed: planned.Removed,
	}
	version := ""
	if before != nil {
		spec.ObjectUID = before.UID
		if before.Spec.TopicID != spec.TopicID {
			return nil, stall(contradictionReason, "Partition %s has the topic id %s, and the volumes have %s: delete the Partition to rebuild it from them",
				before.Name, before.Spec.TopicID, spec.TopicID)
		}
		if equality.Semantic.DeepEqual(before.Spec, spec) && metav1.IsControlledBy(before, p.topic) && before.Labels[v1alpha1.ClusterLabel] == p.want.Cluster {
			return before, nil
		}
		version = before.ResourceVersion
	}
	overtaken := false
	after, err := ensure(ctx, p.kube, p.child(v1alpha1.PartitionName(p.topic.Name, planned.Index)), func(partition *v1alpha1.Partition) {
		if overtaken = partition.ResourceVersion != version; !overtaken {
			partition.Spec = spec
		}
	})
	switch {
	case overtaken:
		return nil, errStale
	case err != nil || before != nil:
		return after, err
	case !equality.Semantic.DeepEqual(after.Spec, spec):
		return nil, errStale // it was there without its labels, and has a spec of its own
	}
	// Only now has it a UID.
	return edit(ctx, p.kube, after, func(partition *v1alpha1.Partition) { partition.Spec.ObjectUID = partition.UID })
}

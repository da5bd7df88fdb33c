package controllers

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/controllers/internal/health"
	"github.com/cordwood-io/cordwood/controllers/internal/observed"
	"github.com/cordwood-io/cordwood/controllers/internal/resize"
	"github.com/cordwood-io/cordwood/controllers/internal/specs"
)

// resizeClaims waits for no pod: a full disk may be why none is ready.
func (p *pass) resizeClaims(ctx context.Context) error {
	for _, claim := range p.seen.Claims {
		var err error
		switch {
		case claim.Ordinal >= p.daemons || claim.DeletionTimestamp != nil:
		case claim.Status.Phase == corev1.ClaimBound:
			err = p.resizeClaim(ctx, claim)
		case resize.Unused(claim.PersistentVolumeClaim):
			err = p.remakeClaim(ctx, claim)
		}
		if err := p.note(err); err != nil {
			return err
		}
	}
	return nil
}

// remakeClaim takes back a size or class for which no volume could be had.
func (p *pass) remakeClaim(ctx context.Context, claim *observed.Claim) error {
	want := p.settings.Claim(p.topic)
	sameClass := want.StorageClassName == nil || ptr.Equal(want.StorageClassName, claim.Spec.StorageClassName)
	sameSize := want.Resources.Requests.Storage().Equal(*claim.Spec.Resources.Requests.Storage())
	// One from before the Topic may have a class that the Topic no longer names.
	inherited := claim.CreationTimestamp.Before(&p.topic.CreationTimestamp)
	// Until the StatefulSet has the new template, its controller would put the old claim back.
	if sameClass && sameSize && !inherited || p.seen.Revision() == "" {
		return nil
	}
	if err := p.remove(ctx, claim.PersistentVolumeClaim, client.Preconditions{UID: &claim.UID, ResourceVersion: &claim.ResourceVersion}); err != nil {
		return err
	}
	p.announce(ctx, p.topic, "RemakingVolume", "Deleted PersistentVolumeClaim %s, which never had a volume, to make it as the spec now asks", claim.Name)
	return nil
}

func (p *pass) resizeClaim(ctx context.Context, claim *observed.Claim) error {
	size, before := p.settings.VolumeSize(p.topic), *claim.Spec.Resources.Requests.Storage()
	plan := resize.Decide(claim.PersistentVolumeClaim, size)
	switch {
	case plan.Shrinks && p.topic.Spec.Storage.Size == nil:
		return nil // only the default is smaller
	case plan.Shrinks:
		return stall("CannotShrink", "spec.storage.size is %s, but PersistentVolumeClaim %s has %s and a volume cannot shrink: set the size back. "+
			"Other edits still apply", &size, claim.Name, &plan.Reached)
	}
	err := p.editClaim(ctx, claim, func(c *corev1.PersistentVolumeClaim) {
		c.Spec.Resources.Requests[corev1.ResourceStorage] = plan.Request
		specs.AddAnnotations(c, map[string]string{v1alpha1.SizeAnnotation: plan.Reached.String()})
	})
	refused := apierrors.IsForbidden(err) || apierrors.IsInvalid(err)
	switch {
	case refused && plan.Growing:
		return stall("CannotGrow", "PersistentVolumeClaim %s cannot grow to %s: %v. Set spec.storage.size back to %s, or remove the cause. "+
			"Other edits still apply", claim.Name, &size, err, &plan.Reached)
	case refused:
		return nil // Kubernetes before 1.32 lowers no request, and the volume is large enough as it is
	case err != nil:
		return err
	case !plan.Request.Equal(before):
		p.announce(ctx, p.topic, "ResizingVolume", "Changed the request of PersistentVolumeClaim %s from %s to %s", claim.Name, &before, &plan.Request)
	}
	if plan.Growing {
		return p.noteGrowth(ctx, claim, size)
	}
	return nil
}

func (p *pass) noteGrowth(ctx context.Context, claim *observed.Claim, size resource.Quantity) error {
	failure, final := resize.Failure(claim.PersistentVolumeClaim)
	age := health.NewConditions(p.topic.Status.Conditions, 0, p.now()).Age(v1alpha1.ConditionResizing)
	event := p.warning(ctx, claim.UID, "VolumeResizeFailed", "FileSystemResizeFailed")
	if failure == "" && event != nil && age > 0 && p.now().Sub(health.LastSeen(event)) <= age+staleRetry {
		failure = event.Message
	}
	if failure == "" {
		p.found.Resizing = cmp.Or(p.found.Resizing,
			health.Notef("Growing", "PersistentVolumeClaim %s is growing from %s to %s", claim.Name, claim.Status.Capacity.Storage(), &size))
		return nil
	}
	p.found.Resizing = health.Notef("ResizeFailed", "PersistentVolumeClaim %s has not grown to %s: %s. Lower spec.storage.size to take that back",
		claim.Name, &size, failure)
	if final || age >= health.Patience {
		return &halt{Note: p.found.Resizing, needsPerson: true}
	}
	return nil
}

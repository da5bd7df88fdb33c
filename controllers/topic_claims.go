package controllers

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/controllers/internal/observed"
	"github.com/cordwood-io/cordwood/controllers/internal/retained"
	"github.com/cordwood-io/cordwood/controllers/internal/specs"
)

func (p *pass) editClaim(ctx context.Context, claim *observed.Claim, change func(*corev1.PersistentVolumeClaim)) (err error) {
	if claim.DeletionTimestamp == nil {
		claim.PersistentVolumeClaim, err = edit(ctx, p.kube, claim.PersistentVolumeClaim, change)
	}
	return err
}

// releaseClaims runs for a paused or stalled Topic too: whoever has written Retain may delete the Topic next.
func (p *pass) releaseClaims(ctx context.Context) error {
	for _, claim := range p.seen.Claims {
		if p.topic.Spec.Storage.WhenDeleted == v1alpha1.DeleteVolumes || !metav1.IsControlledBy(claim, p.topic) {
			continue
		}
		err := p.editClaim(ctx, claim, func(c *corev1.PersistentVolumeClaim) {
			c.OwnerReferences = slices.DeleteFunc(c.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == p.topic.UID })
		})
		if err != nil {
			return err
		}
		p.announce(ctx, p.topic, "RetainingVolume", "PersistentVolumeClaim %s now outlives the Topic", claim.Name)
	}
	return nil
}

// ownClaims puts a claim from before at the Topic's mercy only once its daemon has shown that it holds this topic.
func (p *pass) ownClaims(ctx context.Context) error {
	if p.topic.Spec.Storage.WhenDeleted != v1alpha1.DeleteVolumes || retained.CheckReports(p.seen, p.want, p.identity.TopicID) != nil {
		return nil //nolint:nilerr // placePartitions reports the contradiction
	}
	for _, claim := range p.seen.Claims {
		if metav1.GetControllerOfNoCopy(claim) != nil || claim.DeletionTimestamp != nil || !claim.Empty() && !p.seen.Reported(claim.Ordinal) {
			continue
		}
		if doomed, err := p.aboutToGo(ctx); err != nil || doomed {
			return err
		}
		if err := p.mayAdopt(ctx, claim.PersistentVolumeClaim); err != nil {
			return err
		}
		err := p.editClaim(ctx, claim, func(c *corev1.PersistentVolumeClaim) { c.OwnerReferences = append(c.OwnerReferences, *p.asOwner()) })
		if err != nil {
			return err
		}
		p.announce(ctx, p.topic, "OwningVolume", "PersistentVolumeClaim %s will be deleted with the Topic", claim.Name)
	}
	return nil
}

// aboutToGo reports whether this is an offsets Topic that stands alone, as it may halfway through a restore.
func (p *pass) aboutToGo(ctx context.Context) (bool, error) {
	if p.want.KafkaName != v1alpha1.OffsetsTopicName {
		return false, nil
	}
	var topics v1alpha1.TopicList
	err := p.lookUp(ctx, &topics, p.topic.Namespace, byCluster, p.want.Cluster)
	return len(topics.Items) < 2, err
}

// countDaemons lets go of surplus daemons that hold nothing. Their claims say so first, so that a Topic which comes
// back from its claims alone starts every daemon that may hold a copy, and no other.
func (p *pass) countDaemons(ctx context.Context) error {
	involved := p.seen.Involved()
	for _, claim := range p.seen.Claims {
		if claim.Ordinal < int(p.want.Daemons) || involved[claim.Ordinal] || !claim.Empty() && !p.seen.Accounted(claim.Ordinal) {
			continue
		}
		err := p.editClaim(ctx, claim, func(c *corev1.PersistentVolumeClaim) {
			specs.AddAnnotations(c, map[string]string{v1alpha1.EmptyAnnotation: "true"})
			// A spare claim must not hand this topic's id, and so its committed offsets, to a successor without its data.
			for _, key := range []string{v1alpha1.TopicIDAnnotation, v1alpha1.TopicNameAnnotation, v1alpha1.PartitionsAnnotation} {
				delete(c.Annotations, key)
			}
		})
		if err != nil {
			return err
		}
	}
	p.daemons = p.seen.Needed(int(p.want.Daemons))
	return nil
}

// makeClaims is ahead of the StatefulSet, so that a claim has the topic's identity before it has any data.
func (p *pass) makeClaims(ctx context.Context) error {
	for ordinal := range p.daemons {
		err := p.makeClaimsOf(ctx, ordinal)
		// A quota that refuses further daemons should not stop edits to those that run.
		if apierrors.IsForbidden(err) && ordinal > 0 && ordinal >= p.seen.Needed(p.seen.Size()) && p.seen.Size() > 0 {
			p.daemons = ordinal
			return p.note(err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) makeClaimsOf(ctx context.Context, ordinal int) error {
	identity := specs.ClaimAnnotations()
	identity[v1alpha1.ClusterIDAnnotation] = p.clusterID
	identity[v1alpha1.TopicNameAnnotation] = p.want.KafkaName
	if ordinal < int(p.want.Daemons) || p.seen.MayHoldData(ordinal) {
		identity[v1alpha1.TopicIDAnnotation] = p.identity.TopicID
	} else {
		delete(identity, v1alpha1.TopicNameAnnotation)
	}
	claims := p.seen.ClaimsOf(ordinal)
	for volume := range specs.Volumes(p.topic) {
		var err error
		if i := slices.IndexFunc(claims, func(c *observed.Claim) bool { return c.Volume == volume }); i < 0 {
			err = p.createClaim(ctx, ordinal, volume, identity)
		} else if claims[i].DeletionTimestamp != nil && p.seen.InForce() == nil {
			err = wait("WaitingForDeletion", "Waiting for PersistentVolumeClaim %s to be deleted", claims[i].Name)
		} else {
			err = p.editClaim(ctx, claims[i], func(c *corev1.PersistentVolumeClaim) { specs.AddAnnotations(c, identity) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) createClaim(ctx context.Context, ordinal, volume int, identity map[string]string) error {
	c := p.child(v1alpha1.ClaimName(p.seen.Name(ordinal), volume))
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: c.namespace, Name: c.name, Labels: c.labels},
		Spec:       p.settings.Claim(p.topic),
	}
	specs.AddAnnotations(claim, identity)
	if !p.seen.Involved()[ordinal] {
		claim.Annotations[v1alpha1.EmptyAnnotation] = "true"
	}
	if p.topic.Spec.Storage.WhenDeleted == v1alpha1.DeleteVolumes {
		claim.OwnerReferences = []metav1.OwnerReference{*c.owner}
	}
	err := p.Create(ctx, claim)
	if apierrors.IsAlreadyExists(err) {
		return p.whyTaken(ctx, c)
	} else if err != nil {
		return fmt.Errorf("create %s: %w", describe(claim), err)
	}
	p.seen.AddClaim(&observed.Claim{PersistentVolumeClaim: claim, Ordinal: ordinal, Volume: volume})
	p.announce(ctx, p.topic, "CreatedVolume", "Created PersistentVolumeClaim %s of %s", claim.Name, claim.Spec.Resources.Requests.Storage())
	return nil
}

// whyTaken explains a claim that exists and is not in the cache. One that has only lost its labels gets them back.
func (p *pass) whyTaken(ctx context.Context, c child) error {
	claim := new(corev1.PersistentVolumeClaim)
	if err := p.live.Get(ctx, client.ObjectKey{Namespace: c.namespace, Name: c.name}, claim); err != nil {
		return err
	}
	var err error
	if claim.Annotations[v1alpha1.TopicIDAnnotation] == p.identity.TopicID {
		_, err = edit(ctx, p.kube, claim, func(claim *corev1.PersistentVolumeClaim) { specs.AddLabels(claim, c.labels) })
	} else {
		c.owner = nil
		err = c.check(ctx, claim)
	}
	if err != nil {
		return err
	}
	return errStale
}

package controllers

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/controllers/internal/observed"
	"github.com/cordwood-io/cordwood/controllers/internal/resize"
	"github.com/cordwood-io/cordwood/controllers/internal/specs"
)

// maxDerivedReplicas is as far as the offsets Topic follows the others.
const maxDerivedReplicas = 3

// makeOffsets keeps the Topic for committed offsets, which the Topic reconciler then treats like any other.
func (p *clusterPass) makeOffsets(ctx context.Context) error {
	var asked v1alpha1.OffsetsSpec
	if p.object != nil {
		if p.object.Unreadable != "" {
			return stall("InvalidSpec", "%s", p.object.Unreadable)
		}
		asked = p.object.Spec.Offsets
	}
	i := slices.IndexFunc(p.topics, runnable)
	if i < 0 && p.offsets == nil || p.offsets != nil && p.offsets.Annotations[v1alpha1.PausedAnnotation] == "true" {
		return nil
	}
	var first *v1alpha1.Topic
	if i >= 0 {
		first = p.topics[i]
	}
	c := p.child(v1alpha1.OffsetsResourceName(p.Name))
	base, err := p.offsetsSoFar(ctx, c.name)
	if err != nil {
		return err
	}
	spec := specs.OffsetsTopicSpec(p.Name, p.offsetsReplicas(asked, base), p.offsetsStorage(asked, base, first), p.offsetsPod(asked, base, first))
	// The API server lets no other Topic have this name, so it is ours with or without the label.
	if p.offsets != nil {
		p.offsets, err = edit(ctx, p.kube, p.offsets, func(topic *v1alpha1.Topic) {
			specs.AddLabels(topic, c.labels)
			// The partition count decides where each group's offsets are, and Kubernetes lets nobody lower it.
			spec.Partitions = topic.Spec.Partitions
			topic.Spec = spec
		})
		return err
	}
	topic := &v1alpha1.Topic{ObjectMeta: metav1.ObjectMeta{Namespace: c.namespace, Name: c.name, Labels: c.labels}, Spec: spec}
	if err := p.Create(ctx, topic); err != nil {
		return err
	}
	p.announce(ctx, first, "CreatedOffsetsTopic", "Created Topic %s for the cluster's committed offsets", topic.Name)
	return nil
}

// runnable reports whether a Topic's settings are fit to be followed.
func runnable(topic *v1alpha1.Topic) bool {
	_, err := topic.Resolve()
	return err == nil && topic.DeletionTimestamp == nil
}

// offsetsSoFar is the offsets Topic's spec as it is, or as the claims of an earlier one show that it was.
func (p *clusterPass) offsetsSoFar(ctx context.Context, name string) (v1alpha1.TopicSpec, error) {
	if p.offsets != nil {
		return p.offsets.Spec, nil
	}
	var objects observed.Objects
	var spec v1alpha1.TopicSpec
	if err := p.lookUp(ctx, &objects.Claims, p.Namespace, byTopic, v1alpha1.TopicLabelValue(name)); err != nil {
		return spec, err
	}
	for _, claim := range observed.New(&v1alpha1.Topic{ObjectMeta: metav1.ObjectMeta{Name: name}}, &objects).Claims {
		if claim.Empty() || claim.DeletionTimestamp != nil {
			continue
		}
		spec.Replicas = new(min(int32(claim.Ordinal)+1, v1alpha1.MaxReplicas))
		if claim.Volume > 0 {
			spec.Storage.Volumes = new(max(int32(claim.Volume)+1, ptr.Deref(spec.Storage.Volumes, 1)))
		}
		if size := resize.Reached(claim.PersistentVolumeClaim); spec.Storage.Size == nil || size.Cmp(*spec.Storage.Size) > 0 {
			spec.Storage.Size = &size
		}
		spec.Storage.StorageClassName = claim.Spec.StorageClassName
	}
	return spec, nil
}

func (p *clusterPass) offsetsReplicas(asked v1alpha1.OffsetsSpec, base v1alpha1.TopicSpec) int32 {
	if asked.Replicas != nil {
		return *asked.Replicas
	}
	replicas := ptr.Deref(base.Replicas, 1)
	for _, topic := range p.topics {
		if more := min(ptr.Deref(topic.Spec.Replicas, 1), maxDerivedReplicas); more > replicas && runnable(topic) {
			replicas = more
		}
	}
	return replicas
}

// offsetsStorage follows the first Topic's class only until the offsets Topic has volumes that work.
func (p *clusterPass) offsetsStorage(asked v1alpha1.OffsetsSpec, base v1alpha1.TopicSpec, first *v1alpha1.Topic) v1alpha1.StorageSpec {
	class := base.Storage.StorageClassName
	hasData := p.offsets == nil && base.Replicas != nil || p.offsets != nil && p.offsets.Status.Partitions > 0
	if first != nil && !hasData && (p.offsets == nil || holds(p.offsets, v1alpha1.ConditionPodsFailing)) {
		class = first.Spec.Storage.StorageClassName
	}
	return v1alpha1.StorageSpec{
		Size:             cmp.Or(asked.Storage.Size, base.Storage.Size, p.settings.Storage.Size, new(resource.MustParse("1Gi"))),
		StorageClassName: cmp.Or(asked.Storage.StorageClassName, class),
		Volumes:          cmp.Or(asked.Storage.Volumes, base.Storage.Volumes),
		WhenDeleted:      asked.Storage.WhenDeleted,
	}
}

// offsetsPod takes the first Topic's new pod settings only once they have worked there, so that one Topic's bad edit
// does not stop every consumer group. Pods that fail anyway have nothing to lose.
func (p *clusterPass) offsetsPod(asked v1alpha1.OffsetsSpec, base v1alpha1.TopicSpec, first *v1alpha1.Topic) v1alpha1.PodSpec {
	switch {
	case asked.Pod != nil:
		return *asked.Pod
	case first == nil:
		return base.Pod
	case p.offsets == nil || holds(p.offsets, v1alpha1.ConditionPodsFailing) && p.offsets.Status.ReadyDaemons == 0:
		return first.Spec.Pod
	case first.Status.ObservedGeneration == first.Generation && holds(first, v1alpha1.ConditionReady) &&
		!holds(first, v1alpha1.ConditionReconciling) && !holds(first, v1alpha1.ConditionPaused):
		return first.Spec.Pod
	}
	return base.Pod
}

func holds(topic *v1alpha1.Topic, condition string) bool {
	return meta.IsStatusConditionTrue(topic.Status.Conditions, condition)
}

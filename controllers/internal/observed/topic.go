// Package observed holds a Topic's objects as they were seen at one moment, and answers questions about them. It is
// pure. The objects may be a cache's own, so they are replaced and never changed.
package observed

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
)

// Objects are those that carry a Topic's label.
type Objects struct {
	StatefulSets appsv1.StatefulSetList
	Claims       corev1.PersistentVolumeClaimList
	Pods         corev1.PodList
	Daemons      v1alpha1.DaemonList
	Partitions   v1alpha1.PartitionList
}

// Topic is a Topic with its objects. Pods and Daemons are keyed by ordinal, and Partitions by index.
type Topic struct {
	Object      *v1alpha1.Topic
	StatefulSet *appsv1.StatefulSet
	// Claims are in the order of their daemons, then of their volumes.
	Claims     []*Claim
	Pods       map[int]*corev1.Pod
	Daemons    map[int]*v1alpha1.Daemon
	Partitions map[int32]*v1alpha1.Partition
	// Leftovers name the objects that an earlier Topic of this name still owns. They are in no other field.
	Leftovers []string

	daemonPrefix string
}

// Claim is one volume of one daemon.
type Claim struct {
	*corev1.PersistentVolumeClaim
	Ordinal, Volume int
}

// Empty reports whether the volume is known to hold no partition.
func (c *Claim) Empty() bool { return c.Annotations[v1alpha1.EmptyAnnotation] == "true" }

// New sorts out a Topic's objects. It ignores those with a name that the operator would not give.
func New(topic *v1alpha1.Topic, objects *Objects) *Topic {
	t := &Topic{
		Object: topic, daemonPrefix: v1alpha1.StatefulSetName(topic.Name) + "-",
		Pods: map[int]*corev1.Pod{}, Daemons: map[int]*v1alpha1.Daemon{}, Partitions: map[int32]*v1alpha1.Partition{},
	}
	for i := range objects.StatefulSets.Items {
		if set := &objects.StatefulSets.Items[i]; set.Name == v1alpha1.StatefulSetName(topic.Name) && t.keeps("StatefulSet", set) {
			t.StatefulSet = set
		}
	}
	for i := range objects.Claims.Items {
		if claim, ok := t.claim(&objects.Claims.Items[i]); ok && t.keeps("PersistentVolumeClaim", claim) {
			t.AddClaim(claim)
		}
	}
	for i := range objects.Pods.Items {
		if ordinal, ok := t.Ordinal(objects.Pods.Items[i].Name); ok {
			t.Pods[ordinal] = &objects.Pods.Items[i]
		}
	}
	for i := range objects.Daemons.Items {
		daemon := &objects.Daemons.Items[i]
		if ordinal, ok := t.Ordinal(daemon.Name); ok && t.keeps("Daemon", daemon) {
			t.Daemons[ordinal] = daemon
		}
	}
	partitionPrefix := v1alpha1.TopicLabelValue(topic.Name) + "-"
	for i := range objects.Partitions.Items {
		partition := &objects.Partitions.Items[i]
		if index, ok := numberAfter(partitionPrefix, partition.Name, v1alpha1.MaxPartitions); ok && t.keeps("Partition", partition) {
			t.Partitions[int32(index)] = partition
		}
	}
	slices.Sort(t.Leftovers)
	return t
}

func (t *Topic) keeps(kind string, object metav1.Object) bool {
	if OwnedByEarlier(object, t.Object) {
		t.Leftovers = append(t.Leftovers, kind+" "+object.GetName())
		return false
	}
	return true
}

// OwnedByEarlier reports whether an object belongs to another Topic than this one, which the garbage collector is
// about to remove it with.
func OwnedByEarlier(object metav1.Object, topic *v1alpha1.Topic) bool {
	return slices.ContainsFunc(object.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
		return owner.Kind == "Topic" && strings.HasPrefix(owner.APIVersion, v1alpha1.GroupVersion.Group+"/") && owner.UID != topic.UID
	})
}

func (t *Topic) claim(object *corev1.PersistentVolumeClaim) (*Claim, bool) {
	template, daemon, _ := strings.Cut(object.Name, "-")
	volume, isVolume := numberAfter("log", template, v1alpha1.MaxVolumes)
	ordinal, isDaemon := t.Ordinal(daemon)
	return &Claim{PersistentVolumeClaim: object, Ordinal: ordinal, Volume: volume}, isVolume && isDaemon
}

// AddClaim adds a claim in its place.
func (t *Topic) AddClaim(claim *Claim) {
	at, _ := slices.BinarySearchFunc(t.Claims, claim, func(a, b *Claim) int {
		return cmp.Or(cmp.Compare(a.Ordinal, b.Ordinal), cmp.Compare(a.Volume, b.Volume))
	})
	t.Claims = slices.Insert(t.Claims, at, claim)
}

// ClaimsOf returns a daemon's claims.
func (t *Topic) ClaimsOf(ordinal int) []*Claim {
	return slices.DeleteFunc(slices.Clone(t.Claims), func(c *Claim) bool { return c.Ordinal != ordinal })
}

// Name is the name of a daemon and of its pod.
func (t *Topic) Name(ordinal int) string { return t.daemonPrefix + strconv.Itoa(ordinal) }

// Names is Name for a list.
func (t *Topic) Names(ordinals []int) []string {
	names := make([]string, len(ordinals))
	for i, ordinal := range ordinals {
		names[i] = t.Name(ordinal)
	}
	return names
}

// Ordinal is the inverse of Name.
func (t *Topic) Ordinal(name string) (int, bool) {
	return numberAfter(t.daemonPrefix, name, v1alpha1.MaxDaemons)
}

// Ordinals leaves out repeats, and names that are not of this Topic's daemons.
func (t *Topic) Ordinals(names []string) []int {
	var ordinals []int
	for _, name := range names {
		if ordinal, ok := t.Ordinal(name); ok && !slices.Contains(ordinals, ordinal) {
			ordinals = append(ordinals, ordinal)
		}
	}
	return ordinals
}

func numberAfter(prefix, name string, limit int) (int, bool) {
	digits, found := strings.CutPrefix(name, prefix)
	number, err := strconv.Atoi(digits)
	return number, found && err == nil && number >= 0 && number < limit && strconv.Itoa(number) == digits
}

// Keys returns a map's keys in order, so that decisions and messages are the same in every pass.
func Keys[K cmp.Ordered, V any](objects map[K]V) []K { return slices.Sorted(maps.Keys(objects)) }

// Size is the number of pods that the StatefulSet asks for.
func (t *Topic) Size() int {
	if t.StatefulSet == nil || t.StatefulSet.Spec.Replicas == nil {
		return 0
	}
	return int(*t.StatefulSet.Spec.Replicas)
}

// InForce returns the newest description of the topic that a Daemon has, or nil.
func (t *Topic) InForce() *v1alpha1.DaemonTopic {
	var newest *v1alpha1.DaemonTopic
	for _, ordinal := range Keys(t.Daemons) {
		for i, told := range t.Daemons[ordinal].Spec.Topics {
			if told.Resource == t.Object.Name && (newest == nil || told.Generation > newest.Generation) {
				newest = &t.Daemons[ordinal].Spec.Topics[i]
			}
		}
	}
	return newest
}

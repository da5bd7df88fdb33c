// Package specs builds the Kubernetes objects that a Topic and a cluster need. It is pure.
//
// A function named after a kind sets the fields that the operator owns on an object, new or fetched, and leaves the
// others as they are.
package specs

import (
	"cmp"
	"errors"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
)

// Defaults are the operator-wide defaults for a Topic's pod and storage.
type Defaults struct {
	Pod     v1alpha1.PodSpec     `json:"pod"`
	Storage v1alpha1.StorageSpec `json:"storage"`
}

// Settings are what the operator adds to every Topic.
type Settings struct {
	Defaults
	Image      string
	PullPolicy corev1.PullPolicy
	// OmitUserIDs leaves the user and group ids to the platform.
	OmitUserIDs bool
}

// ParseDefaults reads the YAML of the --defaults file.
func ParseDefaults(data []byte) (Defaults, error) {
	var defaults Defaults
	if err := yaml.UnmarshalStrict(data, &defaults); err != nil {
		return Defaults{}, err
	}
	storage := defaults.Storage
	switch {
	case storage.Volumes != nil:
		return Defaults{}, errors.New("storage.volumes cannot have a default, because it is immutable for each Topic")
	case storage.WhenDeleted == v1alpha1.DeleteVolumes:
		return Defaults{}, errors.New("storage.whenDeleted cannot default to Delete: each Topic must ask for that itself")
	case storage.WhenDeleted != "" && storage.WhenDeleted != v1alpha1.RetainVolumes:
		return Defaults{}, errors.New("storage.whenDeleted can only be Retain")
	case storage.Size != nil && storage.Size.Cmp(resource.MustParse("1Mi")) < 0:
		return Defaults{}, errors.New("storage.size must be at least 1Mi; write it with a unit, such as 10Gi")
	}
	return defaults, nil
}

// VolumeSize is the size of each of a Topic's volumes.
func (s Settings) VolumeSize(topic *v1alpha1.Topic) resource.Quantity {
	return *cmp.Or(topic.Spec.Storage.Size, s.Storage.Size, new(resource.MustParse("10Gi")))
}

// Claim describes a Topic's new volumes.
func (s Settings) Claim(topic *v1alpha1.Topic) corev1.PersistentVolumeClaimSpec {
	claim := corev1.PersistentVolumeClaimSpec{
		AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		StorageClassName: cmp.Or(topic.Spec.Storage.StorageClassName, s.Storage.StorageClassName),
		Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: s.VolumeSize(topic)}},
	}
	return *claim.DeepCopy()
}

// pod lays a Topic's pod settings over the defaults.
func (s Settings) pod(own v1alpha1.PodSpec) v1alpha1.PodSpec {
	defaults := s.Pod
	merged := v1alpha1.PodSpec{
		Image:                     cmp.Or(own.Image, defaults.Image, s.Image),
		ImagePullSecrets:          listOr(own.ImagePullSecrets, defaults.ImagePullSecrets),
		Resources:                 overlayResources(overlayResources(builtInResources(), defaults.Resources), own.Resources),
		NodeSelector:              overlay(defaults.NodeSelector, own.NodeSelector),
		Tolerations:               listOr(own.Tolerations, defaults.Tolerations),
		Affinity:                  cmp.Or(own.Affinity, defaults.Affinity),
		TopologySpreadConstraints: listOr(own.TopologySpreadConstraints, defaults.TopologySpreadConstraints),
		PriorityClassName:         cmp.Or(own.PriorityClassName, defaults.PriorityClassName),
		SecurityContext:           cmp.Or(own.SecurityContext, defaults.SecurityContext),
		Labels:                    overlay(defaults.Labels, own.Labels),
		Annotations:               overlay(defaults.Annotations, own.Annotations),
	}
	return *merged.DeepCopy()
}

// builtInResources has no CPU limit, which would only add latency. The memory limit also bounds the page cache.
func builtInResources() v1alpha1.Resources {
	return v1alpha1.Resources{
		Requests: corev1.ResourceList{
			corev1.ResourceCPU:    resource.MustParse("10m"),
			corev1.ResourceMemory: resource.MustParse("32Mi"),
		},
		Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("256Mi")},
	}
}

// overlayResources moves a default that would otherwise put a request above its limit.
func overlayResources(base, top v1alpha1.Resources) v1alpha1.Resources {
	merged := v1alpha1.Resources{Requests: overlay(base.Requests, top.Requests), Limits: overlay(base.Limits, top.Limits)}
	for name, limit := range merged.Limits {
		request := merged.Requests[name]
		if request.Cmp(limit) <= 0 {
			continue
		}
		if _, set := top.Limits[name]; !set {
			merged.Limits[name] = request
		} else if _, set := top.Requests[name]; !set {
			merged.Requests[name] = limit
		}
	}
	return merged
}

// listOr tells an empty list, which switches the default off, from an absent one.
func listOr[T any](own, fallback []T) []T {
	if own != nil {
		return own
	}
	return fallback
}

// overlay returns a new map, which is nil if it would be empty.
func overlay[M ~map[K]V, K comparable, V any](base, top M) M {
	if len(base)+len(top) == 0 {
		return nil
	}
	merged := make(M, len(base)+len(top))
	maps.Copy(merged, base)
	maps.Copy(merged, top)
	return merged
}

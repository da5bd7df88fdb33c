package health

import (
	"math/big"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/controllers/internal/observed"
	"github.com/cordwood-io/cordwood/controllers/internal/specs"
)

// configRejectedReason is the fault that a daemon reports for a config that it does not understand.
const configRejectedReason = "ConfigRejected"

// LargeClusterDaemons is the number of daemons past which a cluster burdens its clients.
const LargeClusterDaemons = 200

// LargeCluster leaves the count out of its message, since each change of it would be a write to every Topic.
func LargeCluster(daemons int) Note {
	if daemons <= LargeClusterDaemons {
		return Note{}
	}
	return Notef("ManyDaemons", "The cluster has more than %d daemons. Clients see each as a broker: librdkafka spends a thread on every one, "+
		"and every Metadata response lists them all. Put Topics that no client uses together in another TopicCluster", LargeClusterDaemons)
}

func storageFault(seen *observed.Topic) Note {
	for _, ordinal := range observed.Keys(seen.Daemons) {
		if !seen.Serving(ordinal) {
			continue
		}
		daemon := seen.Daemons[ordinal]
		for i, volume := range daemon.Status.Volumes {
			switch claim := v1alpha1.ClaimName(daemon.Name, i); volume.State {
			case v1alpha1.VolumeOnline:
			case v1alpha1.VolumeFull:
				return Notef("VolumeFull", "PersistentVolumeClaim %s is full: raise spec.storage.size or lower the retention", claim)
			default:
				return Notef("VolumeFailed", "PersistentVolumeClaim %s is %s: %s", claim, volume.State, volume.Message)
			}
		}
		for _, fault := range daemon.Status.Faults {
			if fault.Reason != configRejectedReason {
				return Notef("ReplicaFault", "Partition %d on %s: %s: %s", fault.Partition, daemon.Name, fault.Reason, fault.Message)
			}
		}
	}
	return Note{}
}

// configRejected passes over a pod that is about to be replaced, perhaps by one that knows the config.
func configRejected(seen *observed.Topic) Note {
	for _, ordinal := range observed.Keys(seen.Daemons) {
		daemon := seen.Daemons[ordinal]
		i := slices.IndexFunc(daemon.Status.Faults, func(f v1alpha1.ReplicaFault) bool { return f.Reason == configRejectedReason })
		if i >= 0 && seen.Serving(ordinal) && seen.Revision() != "" && !seen.Outdated(ordinal) {
			return Notef(configRejectedReason, "%s: %s", daemon.Name, daemon.Status.Faults[i].Message)
		}
	}
	return Note{}
}

func classDiffers(seen *observed.Topic) Note {
	wanted := seen.Object.Spec.Storage.StorageClassName
	for _, claim := range seen.Claims {
		if class := ptr.Deref(claim.Spec.StorageClassName, ""); wanted != nil && class != *wanted && claim.Ordinal < seen.Size() {
			return Notef("RetainedVolume", "PersistentVolumeClaim %s has class %q and keeps it; only new volumes get %q", claim.Name, class, *wanted)
		}
	}
	return Note{}
}

// retentionExceedsVolume counts a segment more than retention.bytes, because retention deletes whole segments.
func retentionExceedsVolume(topic *v1alpha1.Topic, size resource.Quantity) Note {
	want, err := topic.Resolve()
	if policy, set := want.Config["cleanup.policy"]; err != nil || set && !strings.Contains(policy, "delete") {
		return Note{}
	}
	retention, retentionErr := v1alpha1.ConfigInteger(want.Config, "retention.bytes")
	segment, segmentErr := v1alpha1.ConfigInteger(want.Config, "segment.bytes")
	if retentionErr != nil || segmentErr != nil || retention < 0 {
		return Note{}
	}
	volumes := int64(want.Daemons) * int64(max(1, specs.Volumes(topic)))
	perVolume := (int64(want.Partitions)*int64(want.Replicas) + volumes - 1) / volumes
	total := new(big.Int).Add(big.NewInt(retention), big.NewInt(segment))
	if total.Mul(total, big.NewInt(perVolume)).Cmp(big.NewInt(size.Value())) <= 0 {
		return Note{}
	}
	sum := total.String()
	if total.IsInt64() {
		sum = bytes(total.Int64())
	}
	return Notef("VolumeTooSmall", "A volume may have to hold %d x (retention.bytes %s + segment.bytes %s) = %s, and spec.storage.size is %s",
		perVolume, bytes(retention), bytes(segment), sum, &size)
}

func bytes(count int64) string { return resource.NewQuantity(count, resource.BinarySI).String() }

// Package retained reads a topic's identity from its volumes, and finds where a manifest contradicts them. It is pure.
package retained

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/controllers/internal/observed"
	"github.com/cordwood-io/cordwood/controllers/internal/specs"
	"github.com/cordwood-io/cordwood/internal/kafkaid"
)

// Identity is what the claims say of the topic on them.
type Identity struct {
	// TopicID is empty for a topic that starts from nothing.
	TopicID string
	// Partitions is how many partitions may have held records.
	Partitions int32
}

const orDiscard = ", or delete the claim if its data is not wanted"

// Identify checks a manifest against the annotations of its claims, before any pod mounts them.
func Identify(seen *observed.Topic, want v1alpha1.ResolvedTopic, clusterID string) (Identity, error) {
	var identity Identity
	var witness string
	for _, claim := range seen.Claims {
		if claim.DeletionTimestamp != nil {
			continue
		}
		partitions, err := check(claim, want, specs.Volumes(seen.Object), clusterID)
		if err != nil {
			return Identity{}, fmt.Errorf("PersistentVolumeClaim %s %w", claim.Name, err)
		}
		identity.Partitions = max(identity.Partitions, partitions)
		switch id := claim.Annotations[v1alpha1.TopicIDAnnotation]; {
		case id == "" || id == identity.TopicID:
		case identity.TopicID == "":
			identity.TopicID, witness = id, claim.Name
		default:
			return Identity{}, fmt.Errorf("PersistentVolumeClaims %s and %s hold different topics of one name, with the ids %s and %s: "+
				"take one of them away", witness, claim.Name, identity.TopicID, id)
		}
	}
	if told := seen.InForce(); identity.TopicID == "" && told != nil && told.Name == want.KafkaName {
		identity.TopicID = told.ID
	}
	for _, index := range observed.Keys(seen.Partitions) {
		partition := seen.Partitions[index]
		if index >= want.Partitions {
			return Identity{}, fmt.Errorf("the Partition %s exists, but spec.partitions is %d: raise it", partition.Name, want.Partitions)
		}
		identity.Partitions = max(identity.Partitions, index+1)
	}
	return identity, nil
}

// check returns the claim's partition count, or an error that reads on from its name.
func check(claim *observed.Claim, want v1alpha1.ResolvedTopic, volumes int, clusterID string) (int32, error) {
	if cluster := claim.Labels[v1alpha1.ClusterLabel]; cluster != want.Cluster {
		return 0, fmt.Errorf("belongs to cluster %s, not %s: set spec.cluster to that%s", cluster, want.Cluster, orDiscard)
	}
	if id := claim.Annotations[v1alpha1.ClusterIDAnnotation]; id != "" && id != clusterID {
		return 0, fmt.Errorf("has the cluster id %s, and cluster %s has %s: move it to a namespace of its own%s", id, want.Cluster, clusterID, orDiscard)
	}
	if name := claim.Annotations[v1alpha1.TopicNameAnnotation]; name != "" && name != want.KafkaName {
		return 0, fmt.Errorf("holds topic %s, not %s: set spec.topicName to that, give this Topic another metadata.name%s", name, want.KafkaName, orDiscard)
	}
	if id := claim.Annotations[v1alpha1.TopicIDAnnotation]; id != "" {
		if _, err := kafkaid.Parse(id); err != nil {
			return 0, fmt.Errorf("has a bad %s: %w", v1alpha1.TopicIDAnnotation, err)
		}
	}
	if claim.Volume >= volumes && !claim.Empty() {
		return 0, fmt.Errorf("would be left out, because spec.storage.volumes is %d: apply the Topic anew with at least %d", volumes, claim.Volume+1)
	}
	text, annotated := claim.Annotations[v1alpha1.PartitionsAnnotation]
	if !annotated {
		return 0, nil
	}
	partitions, err := strconv.ParseInt(text, 10, 32)
	switch {
	case err != nil:
		return 0, fmt.Errorf("has a bad %s: %q is not a number", v1alpha1.PartitionsAnnotation, text)
	case int32(partitions) > want.Partitions:
		return 0, fmt.Errorf("holds a topic of %d partitions, but spec.partitions is %d: raise it%s", partitions, want.Partitions, orDiscard)
	}
	return int32(partitions), nil
}

// CheckReports checks a manifest against what the daemons have found on their volumes, which annotations may not tell.
func CheckReports(seen *observed.Topic, want v1alpha1.ResolvedTopic, topicID string) error {
	for _, ordinal := range observed.Keys(seen.Daemons) {
		for i, volume := range seen.Daemons[ordinal].Status.Volumes {
			if err := checkVolume(volume, want, topicID); err != nil {
				return fmt.Errorf("PersistentVolumeClaim %s %w", v1alpha1.ClaimName(seen.Name(ordinal), i), err)
			}
		}
	}
	return nil
}

func checkVolume(volume v1alpha1.VolumeStatus, want v1alpha1.ResolvedTopic, topicID string) error {
	if volume.State == v1alpha1.VolumeForeign {
		return fmt.Errorf("belongs to another cluster (%s): put the right volume in its place", volume.Message)
	}
	own := slices.DeleteFunc(slices.Clone(volume.Holds), func(held v1alpha1.HeldTopic) bool { return held.Name != want.KafkaName })
	if len(own) == 0 && len(volume.Holds) > 0 {
		return fmt.Errorf("holds topic %s, not %s: put the right volume in its place", volume.Holds[0].Name, want.KafkaName)
	}
	for _, held := range own {
		if held.ID != "" && held.ID != topicID {
			return fmt.Errorf("holds a topic %s with the id %s, not %s: if that is the one to serve, annotate the Topic's claims with %s=%s",
				held.Name, held.ID, topicID, v1alpha1.TopicIDAnnotation, held.ID)
		}
		if len(held.Partitions) > 0 && slices.Max(held.Partitions) >= want.Partitions {
			return fmt.Errorf("holds partition %d, but spec.partitions is %d: raise it", slices.Max(held.Partitions), want.Partitions)
		}
	}
	return nil
}

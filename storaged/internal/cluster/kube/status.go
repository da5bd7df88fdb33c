package kube

import (
	"cmp"
	"slices"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/internal/kafkaid"
	"github.com/cordwood-io/cordwood/storaged/internal/logdirs"
	"github.com/cordwood-io/cordwood/storaged/internal/replication"
)

// maxFaults keeps the status small when a whole volume fails.
const maxFaults = 32

func volumesOf(dirs []logdirs.Dir, held []logdirs.Held) []v1alpha1.VolumeStatus {
	volumes := make([]v1alpha1.VolumeStatus, len(dirs))
	for i, dir := range dirs {
		volume := &volumes[i]
		*volume = v1alpha1.VolumeStatus{Path: dir.Path, DirectoryID: idText(dir.ID), State: string(dir.State)}
		if dir.Err != nil {
			volume.Message = dir.Err.Error()
		}
		for _, h := range held {
			if h.Path != dir.Path {
				continue
			}
			id := idText(h.TopicID)
			at := slices.IndexFunc(volume.Holds, func(topic v1alpha1.HeldTopic) bool { return topic.Name == h.ID.Topic && topic.ID == id })
			if at < 0 {
				at, volume.Holds = len(volume.Holds), append(volume.Holds, v1alpha1.HeldTopic{Name: h.ID.Topic, ID: id})
			}
			volume.Holds[at].Partitions = append(volume.Holds[at].Partitions, h.ID.Partition)
		}
	}
	return volumes
}

func idText(id kafkaid.ID) string {
	if id.IsZero() {
		return ""
	}
	return id.String()
}

// faultsOf is in a fixed order, so that an unchanged state compares equal.
func faultsOf(rejected map[string]error, replicas []replication.Fault) []v1alpha1.ReplicaFault {
	var faults []v1alpha1.ReplicaFault
	for topic, err := range rejected {
		faults = append(faults, v1alpha1.ReplicaFault{
			TopicName: topic, Reason: "ConfigRejected", Message: err.Error() + "; the daemon's image may be older than the operator's",
		})
	}
	for _, fault := range replicas {
		faults = append(faults, v1alpha1.ReplicaFault{TopicName: fault.ID.Topic, Partition: fault.ID.Partition, Reason: fault.Reason, Message: fault.Message})
	}
	slices.SortFunc(faults, func(a, b v1alpha1.ReplicaFault) int {
		return cmp.Or(cmp.Compare(a.TopicName, b.TopicName), cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Reason, b.Reason))
	})
	return faults[:min(len(faults), maxFaults)]
}

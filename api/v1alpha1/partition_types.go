package v1alpha1

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Partition is one partition's replicas, leader and in-sync set. The operator writes the spec, and the daemons change
// the status by compare-and-swap.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=cwp,categories=cordwood
// +kubebuilder:printcolumn:name="Topic",type=string,JSONPath=`.spec.topicName`
// +kubebuilder:printcolumn:name="Index",type=integer,JSONPath=`.spec.index`
// +kubebuilder:printcolumn:name="Leader",type=string,JSONPath=`.status.leader`
// +kubebuilder:printcolumn:name="Epoch",type=integer,JSONPath=`.status.leaderEpoch`
// +kubebuilder:printcolumn:name="In sync",type=string,JSONPath=`.status.inSync`
// +kubebuilder:printcolumn:name="Lagging",type=string,JSONPath=`.status.lagging`
// +kubebuilder:printcolumn:name="Offline",type=string,JSONPath=`.status.offline.reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Replicas",type=string,JSONPath=`.spec.replicas`,priority=1
type Partition struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is where the operator has placed the partition.
	Spec PartitionSpec `json:"spec"`

	// Status is what the daemons have agreed. A Partition without it has no leader.
	// +optional
	Status PartitionStatus `json:"status,omitzero"`
}

// PartitionSpec is where the operator has placed a partition.
type PartitionSpec struct {
	// ObjectUID is the UID of the Partition that this spec was written for. The operator sets it once replicas names
	// every daemon that may hold a copy. Daemons treat a Partition with any other, such as a restored one, as absent.
	// +optional
	ObjectUID types.UID `json:"objectUID,omitempty"`

	// TopicName is the topic's Kafka name.
	TopicName string `json:"topicName"`

	// TopicID is Kafka's id of the topic.
	TopicID string `json:"topicID"`

	// Index is the partition's number, from 0.
	Index int32 `json:"index"`

	// Replicas name the Daemons that keep a copy. The first is the preferred leader.
	// +listType=atomic
	Replicas []string `json:"replicas"`

	// Removed lists the copies to delete. Nothing else makes a daemon delete one.
	// +listType=atomic
	// +optional
	Removed []RemovedReplica `json:"removed,omitempty"`
}

// RemovedReplica is a copy that its daemon is to delete.
type RemovedReplica struct {
	// Daemon is the name of the Daemon.
	Daemon string `json:"daemon"`

	// DirectoryID is the volume that holds the copy.
	DirectoryID string `json:"directoryID"`
}

// PartitionStatus is what a partition's daemons have agreed.
type PartitionStatus struct {
	// ObjectUID is the UID of the Partition that this status was written for. A status that came with a restored copy
	// of the object has another, and counts as none.
	// +optional
	ObjectUID types.UID `json:"objectUID,omitempty"`

	// Leader is the name of the Daemon that leads, if one does.
	// +optional
	Leader string `json:"leader,omitempty"`

	// LeaderEpoch rises with each election. It is -1 before the first.
	// +optional
	LeaderEpoch int32 `json:"leaderEpoch"`

	// PartitionEpoch rises with each change of this status.
	// +optional
	PartitionEpoch int32 `json:"partitionEpoch"`

	// RecoveryEpoch is the last leader epoch that began with no replica in sync, by comparing logs.
	// +optional
	RecoveryEpoch int32 `json:"recoveryEpoch,omitempty"`

	// InSync names the Daemons that hold every committed record. A leader never shrinks it below minInSync.
	// +listType=atomic
	// +optional
	InSync []string `json:"inSync,omitempty"`

	// Lagging names the members of inSync that are down or behind, and are kept only because of the minimum.
	// +listType=atomic
	// +optional
	Lagging []string `json:"lagging,omitempty"`

	// Candidates name the Daemons that crashed while in sync, and so may have lost what they had not synced.
	// +listType=atomic
	// +optional
	Candidates []string `json:"candidates,omitempty"`

	// MinInSync is the min.insync.replicas in force.
	// +optional
	MinInSync int32 `json:"minInSync,omitempty"`

	// ReplicationFactor is the replica count that the defaults of min.insync.replicas and flush.messages rest on. A
	// joining replica counts once it is in sync.
	// +optional
	ReplicationFactor int32 `json:"replicationFactor,omitempty"`

	// Members is what each replica has said about itself.
	// +listType=atomic
	// +optional
	Members []PartitionMember `json:"members,omitempty"`

	// SuspectedBy names a follower that has lost the leader. A leader that is alive clears it.
	// +optional
	SuspectedBy string `json:"suspectedBy,omitempty"`

	// Rebuilding means that the status is new, and that there is no leader until every replica has reported its log.
	// +optional
	Rebuilding bool `json:"rebuilding,omitempty"`

	// Offline says why no replica may lead.
	// +optional
	Offline *PartitionOffline `json:"offline,omitempty"`
}

// PartitionMember is what a replica has said about itself.
type PartitionMember struct {
	// Daemon is the name of the Daemon.
	Daemon string `json:"daemon"`

	// DirectoryID is the volume that holds the copy.
	DirectoryID string `json:"directoryID"`

	// Incarnation is new each time that the replica starts or finds damage.
	Incarnation int64 `json:"incarnation"`

	// Stopped means that the replica has shut down, or that its disk has failed.
	// +optional
	Stopped bool `json:"stopped,omitempty"`

	// Damaged means that the copy lacks records, and is refilled before it may lead.
	// +optional
	Damaged bool `json:"damaged,omitempty"`

	// Position is how far the log reached when the replica last started, stopped or was without a leader.
	// +optional
	Position *LogPosition `json:"position,omitempty"`
}

// LogPosition is how far a log reaches.
type LogPosition struct {
	// LastEpoch is the last leader epoch in the log, or -1.
	LastEpoch int32 `json:"lastEpoch"`

	// EndOffset is the offset after the last record.
	EndOffset int64 `json:"endOffset"`
}

// PartitionOffline says why no replica may lead.
type PartitionOffline struct {
	// Reason is WaitingForReplicas, which ends when they start, or NoSafeLeader, which needs a person.
	Reason string `json:"reason"`

	// Message gives the details, and what a person can do.
	// +optional
	Message string `json:"message,omitempty"`
}

// The reasons for a Partition to be offline.
const (
	OfflineWaitingForReplicas = "WaitingForReplicas"
	OfflineNoSafeLeader       = "NoSafeLeader"
)

// Placed reports whether the spec was written for this very object. Any other may lack the daemon with the newest
// records, and is not to be acted on.
func (p *Partition) Placed() bool { return p.Spec.ObjectUID == p.UID }

// CurrentStatus gives the status, or an empty one if it was written for another object.
func (p *Partition) CurrentStatus() PartitionStatus {
	if p.Status.ObjectUID != p.UID {
		return PartitionStatus{}
	}
	return p.Status
}

// CurrentLeader names the Daemon that leads, or is empty.
func (p *Partition) CurrentLeader() string { return p.CurrentStatus().Leader }

// CaughtUp names the in-sync Daemons that keep up with the leader.
func (p *Partition) CaughtUp() []string {
	status := p.CurrentStatus()
	return slices.DeleteFunc(slices.Clone(status.InSync), func(name string) bool {
		return slices.Contains(status.Lagging, name)
	})
}

// Writable reports whether the partition accepts acks=all, provided that its leader is alive.
func (p *Partition) Writable() bool {
	return p.CurrentLeader() != "" && len(p.CaughtUp()) >= int(p.Status.MinInSync)
}

// DirectoryOf gives the id of the volume that holds a Daemon's copy. It is empty if the Daemon has reported none.
func (p *Partition) DirectoryOf(daemon string) string {
	for _, member := range p.CurrentStatus().Members {
		if member.Daemon == daemon {
			return member.DirectoryID
		}
	}
	return ""
}

// PartitionList is a list of Partitions.
// +kubebuilder:object:root=true
type PartitionList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Partition `json:"items"`
}

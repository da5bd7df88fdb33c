package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
	// Leader is the name of the Daemon that leads, if one does.
	// +optional
	Leader string `json:"leader,omitempty"`

	// LeaderEpoch rises with each election.
	// +optional
	LeaderEpoch int32 `json:"leaderEpoch"`

	// PartitionEpoch rises with each change of this status.
	// +optional
	PartitionEpoch int32 `json:"partitionEpoch"`

	// InSync names the Daemons that hold every committed record.
	// +listType=atomic
	// +optional
	InSync []string `json:"inSync,omitempty"`

	// Offline says why no replica may lead.
	// +optional
	Offline *PartitionOffline `json:"offline,omitempty"`
}

// PartitionOffline says why no replica may lead.
type PartitionOffline struct {
	// Reason is the cause, in CamelCase.
	Reason string `json:"reason"`

	// Message gives the details.
	// +optional
	Message string `json:"message,omitempty"`
}

// PartitionList is a list of Partitions.
// +kubebuilder:object:root=true
type PartitionList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Partition `json:"items"`
}

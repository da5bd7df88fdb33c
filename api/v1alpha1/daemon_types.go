package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Daemon is one storage daemon, and has the name of its pod. The operator writes the spec and the daemon the status.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=cwd,categories=cordwood
// +kubebuilder:printcolumn:name="Broker",type=integer,JSONPath=`.spec.brokerID`
// +kubebuilder:printcolumn:name="Topic",type=string,JSONPath=`.spec.topics[*].name`
// +kubebuilder:printcolumn:name="Address",type=string,JSONPath=`.status.podIP`
// +kubebuilder:printcolumn:name="Volume",type=string,JSONPath=`.status.volumes[*].state`
// +kubebuilder:printcolumn:name="Version",type=string,JSONPath=`.status.version`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Node",type=string,JSONPath=`.spec.node`,priority=1
// +kubebuilder:printcolumn:name="Zone",type=string,JSONPath=`.spec.zone`,priority=1
type Daemon struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is what the operator tells the daemon.
	Spec DaemonSpec `json:"spec"`

	// Status is what the daemon reports.
	// +optional
	Status DaemonStatus `json:"status,omitzero"`
}

// Live reports whether the daemon has started and is not known to have stopped.
func (d *Daemon) Live() bool {
	return d.Status.PodUID != "" && !d.Status.Stopped && d.Status.PodUID != d.Spec.GonePodUID
}

// DaemonSpec is what the operator tells a daemon.
type DaemonSpec struct {
	// Cluster is the name of the daemon's cluster.
	Cluster string `json:"cluster"`

	// ClusterID is Kafka's id of that cluster.
	ClusterID string `json:"clusterID"`

	// BrokerID is the daemon's id in Kafka's protocol. Ids are small, and reused once a Daemon is deleted.
	BrokerID int32 `json:"brokerID"`

	// Host is the stable DNS name that is advertised to clients.
	Host string `json:"host"`

	// Node is the node on which the pod was last scheduled.
	// +optional
	Node string `json:"node,omitempty"`

	// Zone is that node's topology.kubernetes.io/zone label.
	// +optional
	Zone string `json:"zone,omitempty"`

	// GonePodUID names a pod that reported here and no longer runs. Safety never rests on it.
	// +optional
	GonePodUID string `json:"gonePodUID,omitempty"`

	// Topics are the topics whose partitions may name this daemon, each with its last valid config.
	// +listType=atomic
	// +optional
	Topics []DaemonTopic `json:"topics,omitempty"`
}

// DaemonTopic is a Topic as a daemon needs it.
type DaemonTopic struct {
	// Resource is the name of the Topic object.
	Resource string `json:"resource"`

	// Name is the name that Kafka clients use.
	Name string `json:"name"`

	// ID is Kafka's id of the topic.
	ID string `json:"id"`

	// Generation is the generation of the Topic that this was taken from.
	Generation int64 `json:"generation"`

	// Partitions is the number of partitions.
	Partitions int32 `json:"partitions"`

	// Replicas is the number of copies that the Topic asks for.
	Replicas int32 `json:"replicas"`

	// Config holds the configs that the Topic sets, as Kafka prints them.
	// +optional
	Config map[string]string `json:"config,omitempty"`
}

// DaemonStatus is what a daemon reports. It changes only when something else has.
type DaemonStatus struct {
	// ObjectUID is the UID of the Daemon that this status was written for. A status that came with a restored copy of
	// the object has another, and does not say what the volumes hold now.
	// +optional
	ObjectUID types.UID `json:"objectUID,omitempty"`

	// ObservedGeneration is the generation of this Daemon that the daemon has applied.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// PodUID is the pod that wrote this status.
	// +optional
	PodUID string `json:"podUID,omitempty"`

	// PodIP is the address at which other daemons reach that pod.
	// +optional
	PodIP string `json:"podIP,omitempty"`

	// Version is the daemon's release.
	// +optional
	Version string `json:"version,omitempty"`

	// Stopped is true once the daemon has shut down cleanly.
	// +optional
	Stopped bool `json:"stopped,omitempty"`

	// Listeners are those on which the daemon serves clients.
	// +listType=atomic
	// +optional
	Listeners []Listener `json:"listeners,omitempty"`

	// Volumes are the daemon's log directories.
	// +listType=atomic
	// +optional
	Volumes []VolumeStatus `json:"volumes,omitempty"`

	// Faults are the replicas that cannot serve. A long list is cut short.
	// +listType=atomic
	// +optional
	Faults []ReplicaFault `json:"faults,omitempty"`
}

// The states of a volume.
const (
	// VolumeOnline serves reads and writes.
	VolumeOnline = "Online"
	// VolumeFull serves reads, and writes again once there is room.
	VolumeFull = "Full"
	// VolumeFailed has returned an I/O error, so what it holds is unknown.
	VolumeFailed = "Failed"
	// VolumeForeign belongs to another cluster and is left untouched.
	VolumeForeign = "Foreign"
)

// VolumeStatus is one log directory.
type VolumeStatus struct {
	// Path is where the volume is mounted.
	Path string `json:"path"`

	// DirectoryID is the id in the volume's meta.properties. A replica is known by it.
	// +optional
	DirectoryID string `json:"directoryID,omitempty"`

	// State is Online, Full, Failed or Foreign.
	State string `json:"state"`

	// Message says why the volume is not Online.
	// +optional
	Message string `json:"message,omitempty"`

	// Holds lists the partitions that have a directory on the volume.
	// +listType=atomic
	// +optional
	Holds []HeldTopic `json:"holds,omitempty"`
}

// HeldTopic is the partitions of one topic that a volume holds.
type HeldTopic struct {
	// Name is the topic's Kafka name.
	Name string `json:"name"`

	// ID is the topic id in the partitions' partition.metadata, and empty where they have none.
	// +optional
	ID string `json:"id,omitempty"`

	// Partitions are the partitions' indexes.
	// +listType=atomic
	// +optional
	Partitions []int32 `json:"partitions,omitempty"`
}

// ReplicaFault is a replica that cannot serve.
type ReplicaFault struct {
	// TopicName is the topic's Kafka name.
	TopicName string `json:"topicName"`

	// Partition is the partition's index.
	Partition int32 `json:"partition"`

	// Reason is the kind of fault, in CamelCase.
	Reason string `json:"reason"`

	// Message says what happened, and where.
	// +optional
	Message string `json:"message,omitempty"`
}

// DaemonList is a list of Daemons.
// +kubebuilder:object:root=true
type DaemonList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Daemon `json:"items"`
}

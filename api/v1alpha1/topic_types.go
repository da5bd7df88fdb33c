package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Topic is a Kafka topic with daemons and volumes of its own.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=cwt,categories=cordwood
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Partitions",type=integer,JSONPath=`.spec.partitions`
// +kubebuilder:printcolumn:name="Replicas",type=integer,JSONPath=`.spec.replicas`
// +kubebuilder:printcolumn:name="Bootstrap",type=string,JSONPath=`.status.bootstrap`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Kafka name",type=string,JSONPath=`.status.topicName`,priority=1
// +kubebuilder:printcolumn:name="Daemons",type=integer,JSONPath=`.status.daemons`,priority=1
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:validation:XValidation:rule="(has(self.spec.topicName) ? self.spec.topicName : self.metadata.name) == (has(oldSelf.spec.topicName) ? oldSelf.spec.topicName : oldSelf.metadata.name)",fieldPath=".spec.topicName",message="is immutable: Kafka cannot rename a topic"
// +kubebuilder:validation:XValidation:rule="has(self.spec.topicName) || size(self.metadata.name) <= 249",fieldPath=".spec.topicName",message="must be set, because metadata.name is longer than the 249 characters that Kafka allows"
// +kubebuilder:validation:XValidation:rule="(has(self.spec.topicName) && self.spec.topicName == '__consumer_offsets') == (self.metadata.name == self.spec.cluster + '-consumer-offsets')",fieldPath=".spec.topicName",message="the Kafka name __consumer_offsets and the resource name <cluster>-consumer-offsets belong to the Topic that the operator makes for committed offsets"
type Topic struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is the topic as it should be. Every field is optional.
	// +kubebuilder:default={}
	// +optional
	Spec TopicSpec `json:"spec"`

	// Status is the topic as the operator last saw it.
	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status TopicStatus `json:"status,omitzero"`

	// Unreadable says what decoding could not take from the manifest, such as a misspelt field. Resolve fails with it.
	Unreadable string `json:"-"`
}

// TopicSpec is a topic as it should be. The storage of the offsets Topic is not immutable, because a TopicCluster may
// arrive after the operator has made that Topic.
//
// +kubebuilder:validation:XValidation:rule="!has(self.daemons) || self.daemons >= self.replicas",fieldPath=".daemons",message="must be at least spec.replicas: a daemon holds one replica of a partition"
// +kubebuilder:validation:XValidation:rule="(has(self.storage) && has(self.storage.storageClassName) ? self.storage.storageClassName : '?') == (has(oldSelf.storage) && has(oldSelf.storage.storageClassName) ? oldSelf.storage.storageClassName : '?') || self.?topicName.orValue('?') == '__consumer_offsets'",fieldPath=".storage.storageClassName",message="is immutable: a volume cannot change its class"
// +kubebuilder:validation:XValidation:rule="self.?storage.?volumes.orValue(1) == oldSelf.?storage.?volumes.orValue(1) || self.?topicName.orValue('?') == '__consumer_offsets'",fieldPath=".storage.volumes",message="is immutable: raise spec.storage.size or spec.daemons for more room"
type TopicSpec struct {
	// TopicName is the name that Kafka clients use. It defaults to metadata.name and is immutable.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=249
	// +kubebuilder:validation:XValidation:rule="self.matches('^[a-zA-Z0-9._-]+$') && self != '.' && self != '..'",message="must consist of ASCII letters, digits, '.', '_' and '-', and cannot be '.' or '..'"
	// +kubebuilder:validation:XValidation:rule="!(self in ['__transaction_state', '__share_group_state', '__cluster_metadata'])",message="is a name that Kafka keeps for itself"
	// +optional
	TopicName string `json:"topicName,omitempty"`

	// Cluster is the TopicCluster that clients reach this topic through. The default one needs no TopicCluster
	// object; a Topic that names another waits for it. It is immutable.
	// +kubebuilder:default=cordwood
	// +kubebuilder:validation:MaxLength=40
	// +kubebuilder:validation:XValidation:rule="self.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')",message="must start with a letter and consist of lower-case letters, digits and '-': it is part of the bootstrap Service's name"
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="is immutable: the cluster's id is on the topic's volumes"
	// +optional
	Cluster string `json:"cluster,omitempty"`

	// Partitions is the number of partitions. It only grows.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=10000
	// +kubebuilder:validation:XValidation:rule="self >= oldSelf",message="cannot be lowered: that would drop the records of the last partitions"
	// +optional
	Partitions *int32 `json:"partitions,omitempty"`

	// Replicas is the number of copies of each partition.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=16
	// +optional
	Replicas *int32 `json:"replicas,omitempty"`

	// Daemons is the number of pods that share the replicas. It defaults to replicas and is never below it.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=200
	// +optional
	Daemons *int32 `json:"daemons,omitempty"`

	// Config holds Kafka's topic configs. Changes reach the running daemons without a restart.
	// +optional
	Config map[string]ConfigValue `json:"config,omitempty"`

	// Storage describes each daemon's volumes.
	// +optional
	Storage StorageSpec `json:"storage,omitzero"`

	// Pod describes each daemon's pod. A change replaces the pods one at a time.
	// +optional
	Pod PodSpec `json:"pod,omitzero"`
}

// DeletionPolicy says what becomes of a Topic's volumes when the Topic is deleted.
// +kubebuilder:validation:Enum=Retain;Delete
type DeletionPolicy string

// The deletion policies.
const (
	RetainVolumes DeletionPolicy = "Retain"
	DeleteVolumes DeletionPolicy = "Delete"
)

// StorageSpec describes a daemon's volumes.
type StorageSpec struct {
	// Size is the size of each volume, 10Gi unless the operator has another default. Raising it grows the volumes.
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 1048576 : isQuantity(self) && !quantity(self).isLessThan(quantity('1Mi'))",message="must be at least 1Mi; write it with a unit, such as 10Gi"
	// +optional
	Size *resource.Quantity `json:"size,omitempty"`

	// StorageClassName is the class of the volumes. It defaults to the operator's, then to the Kubernetes cluster's,
	// and is immutable.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	StorageClassName *string `json:"storageClassName,omitempty"`

	// Volumes is the number of volumes of each daemon, each one entry of log.dirs. It defaults to 1 and is immutable.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=16
	// +optional
	Volumes *int32 `json:"volumes,omitempty"`

	// WhenDeleted is Retain, the default, to keep the volumes when the Topic is deleted, or Delete to remove them with it.
	// +optional
	WhenDeleted DeletionPolicy `json:"whenDeleted,omitempty"`
}

// PodSpec describes a daemon's pod. A field that is set replaces the operator's default for it; labels, annotations,
// nodeSelector and resources are merged with the default key by key.
type PodSpec struct {
	// Image holds /storaged. It defaults to the operator's own image.
	// +optional
	Image string `json:"image,omitempty"`

	// ImagePullSecrets name Secrets in the Topic's namespace that give access to the image.
	// +optional
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`

	// Resources are the container's requests and limits.
	// +optional
	Resources Resources `json:"resources,omitzero"`

	// NodeSelector holds the labels that a node must have.
	// +optional
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`

	// Tolerations let the pods run on tainted nodes.
	// +optional
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`

	// Affinity replaces the default, which prefers a node that runs no other daemon of this Topic.
	// +optional
	Affinity *corev1.Affinity `json:"affinity,omitempty"`

	// TopologySpreadConstraints replace the default, which prefers an even spread over zones. A constraint without
	// a labelSelector selects this Topic's pods.
	// +optional
	TopologySpreadConstraints []corev1.TopologySpreadConstraint `json:"topologySpreadConstraints,omitempty"`

	// PriorityClassName is the pods' priority class.
	// +optional
	PriorityClassName string `json:"priorityClassName,omitempty"`

	// SecurityContext is the pod's security context. Fields that it leaves out keep values that pass the restricted
	// Pod Security level.
	// +optional
	SecurityContext *corev1.PodSecurityContext `json:"securityContext,omitempty"`

	// Labels are added to the pods. Keys under cordwood.io/ are the operator's.
	// +optional
	Labels map[string]string `json:"labels,omitempty"`

	// Annotations are added to the pods. Keys under cordwood.io/ are the operator's.
	// +optional
	Annotations map[string]string `json:"annotations,omitempty"`
}

// Resources are a container's requests and limits.
type Resources struct {
	// Requests are what the scheduler sets aside for the container.
	// +optional
	Requests corev1.ResourceList `json:"requests,omitempty"`

	// Limits are the most that the container may use. The daemon sizes its buffers from the memory limit.
	// +optional
	Limits corev1.ResourceList `json:"limits,omitempty"`
}

// TopicStatus is a topic as the operator last saw it.
type TopicStatus struct {
	// ObservedGeneration is the generation that the conditions describe, and -1 before the operator has seen the Topic.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Conditions are Ready, Reconciling, Stalled, Available and GroupsAvailable, and others while they name a risk,
	// a fault or work in progress.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// Bootstrap is the address to give to Kafka clients.
	// +optional
	Bootstrap string `json:"bootstrap,omitempty"`

	// TopicName is the name that Kafka clients use.
	// +optional
	TopicName string `json:"topicName,omitempty"`

	// TopicID is Kafka's id of the topic. It lasts as long as the volumes.
	// +optional
	TopicID string `json:"topicID,omitempty"`

	// Partitions is the number of partitions that exist.
	// +optional
	Partitions int32 `json:"partitions,omitempty"`

	// AvailablePartitions is the number of partitions that accept acks=all.
	// +optional
	AvailablePartitions int32 `json:"availablePartitions,omitempty"`

	// OfflinePartitions is the number of partitions without a live leader.
	// +optional
	OfflinePartitions int32 `json:"offlinePartitions,omitempty"`

	// MovingPartitions is the number of partitions with a replica still to copy or to drop.
	// +optional
	MovingPartitions int32 `json:"movingPartitions,omitempty"`

	// Daemons is the number of daemons, with those that are still giving up their replicas.
	// +optional
	Daemons int32 `json:"daemons,omitempty"`

	// ReadyDaemons is the number of daemons whose pod is ready.
	// +optional
	ReadyDaemons int32 `json:"readyDaemons,omitempty"`

	// Config holds the configs in force as Kafka prints them: those that were set, and the two whose default follows
	// the number of replicas.
	// +optional
	Config map[string]string `json:"config,omitempty"`
}

// TopicList is a list of Topics.
// +kubebuilder:object:root=true
type TopicList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Topic `json:"items"`
}

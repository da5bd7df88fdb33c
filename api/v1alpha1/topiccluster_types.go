package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// TopicCluster holds the settings of the Topics that clients see as one Kafka cluster. The cluster called cordwood
// needs none.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=cwc,categories=cordwood
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Topics",type=integer,JSONPath=`.status.topics`
// +kubebuilder:printcolumn:name="Daemons",type=integer,JSONPath=`.status.daemons`
// +kubebuilder:printcolumn:name="Bootstrap",type=string,JSONPath=`.status.bootstrap`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 40 && self.metadata.name.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')",message="metadata.name must start with a letter and have at most 40 lower-case letters, digits and '-': it is part of the bootstrap Service's name"
type TopicCluster struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is the cluster as it should be. Every field is optional.
	// +kubebuilder:default={}
	// +optional
	Spec TopicClusterSpec `json:"spec"`

	// Status is the cluster as the operator last saw it.
	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status TopicClusterStatus `json:"status,omitzero"`

	// Unreadable says what decoding could not take from the manifest, such as a misspelt field.
	Unreadable string `json:"-"`
}

// TopicClusterSpec is a cluster as it should be.
type TopicClusterSpec struct {
	// Listeners are the ports for clients, and status.bootstrap has the first. The default is plain on 9092, and
	// secure on 9093 with TLS and SCRAM. A new TopicCluster that states none keeps those that the cluster last had.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=8
	// +kubebuilder:validation:XValidation:rule="self.all(a, self.exists_one(b, a.port == b.port))",message="each listener needs a port of its own"
	// +listType=map
	// +listMapKey=name
	// +optional
	Listeners []Listener `json:"listeners,omitempty"`

	// TLS says where the certificate of the TLS listeners comes from.
	// +optional
	TLS TLSSpec `json:"tls,omitzero"`

	// NetworkPolicy describes who may reach the daemons.
	// +optional
	NetworkPolicy NetworkPolicySpec `json:"networkPolicy,omitzero"`

	// Offsets describes the Topic that the operator makes for committed offsets.
	// +optional
	Offsets OffsetsSpec `json:"offsets,omitzero"`
}

// OffsetsSpec describes the Topic that holds a cluster's committed offsets.
type OffsetsSpec struct {
	// Replicas is the number of copies. Unset, it rises to that of the most replicated Topic, up to 3, and never falls.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=16
	// +optional
	Replicas *int32 `json:"replicas,omitempty"`

	// Storage describes the volumes. The class defaults to the first Topic's, and the size to the operator's default
	// or else 1Gi.
	// +optional
	Storage StorageSpec `json:"storage,omitzero"`

	// Pod describes the pods. Unset, they follow the first Topic's pod settings.
	// +optional
	Pod *PodSpec `json:"pod,omitempty"`
}

// TopicClusterStatus is a cluster as the operator last saw it.
type TopicClusterStatus struct {
	// ObservedGeneration is the generation that the conditions describe, and -1 before the operator has seen the object.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Conditions are Ready, Reconciling and Stalled, and LargeCluster while it is True.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// Bootstrap is the address to give to Kafka clients. It answers once the cluster has a Topic.
	// +optional
	Bootstrap string `json:"bootstrap,omitempty"`

	// ClusterID is Kafka's id of the cluster. It lasts as long as any of the cluster's volumes.
	// +optional
	ClusterID string `json:"clusterID,omitempty"`

	// Topics is the number of Topics, without the one for committed offsets.
	// +optional
	Topics int32 `json:"topics,omitempty"`

	// Daemons is the number of daemons, which clients see as brokers.
	// +optional
	Daemons int32 `json:"daemons,omitempty"`
}

// TopicClusterList is a list of TopicClusters.
// +kubebuilder:object:root=true
type TopicClusterList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []TopicCluster `json:"items"`
}

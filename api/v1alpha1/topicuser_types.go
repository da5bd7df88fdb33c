package v1alpha1

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// TopicUser is a login to a cluster, and what it may do. The operator makes a Secret of the same name with all that
// a client needs.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=cwu,categories=cordwood
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Bootstrap",type=string,JSONPath=`.status.bootstrap`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="!self.metadata.name.startsWith('cw-') && !self.metadata.name.endsWith('-peer')",message="metadata.name cannot start with cw- or end with -peer: the operator's own Secrets have such names"
// +kubebuilder:validation:XValidation:rule="!has(self.spec) || !has(self.spec.passwordFrom) || self.spec.passwordFrom.name != self.metadata.name",message="spec.passwordFrom.name cannot be the TopicUser's own name: the operator writes that Secret"
type TopicUser struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is the login as it should be. Every field is optional.
	// +kubebuilder:default={}
	// +optional
	Spec TopicUserSpec `json:"spec"`

	// Status is the login as the operator last saw it.
	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status TopicUserStatus `json:"status,omitzero"`

	// Unreadable says what decoding could not take from the manifest, such as a misspelt field.
	Unreadable string `json:"-"`
}

// ClusterName is the cluster that the user logs in to.
func (u *TopicUser) ClusterName() string { return cmp.Or(u.Spec.Cluster, DefaultCluster) }

// UnmarshalJSON never fails on the spec; see Topic.UnmarshalJSON.
func (u *TopicUser) UnmarshalJSON(data []byte) (err error) {
	*u = TopicUser{}
	u.Unreadable, err = decodeObject(data, &u.TypeMeta, &u.ObjectMeta, &u.Spec, &u.Status)
	return err
}

// TopicUserSpec is a login as it should be.
// +kubebuilder:validation:XValidation:rule="(has(self.cluster) ? self.cluster : 'cordwood') == (has(oldSelf.cluster) ? oldSelf.cluster : 'cordwood')",message="spec.cluster is immutable"
type TopicUserSpec struct {
	// Cluster is the TopicCluster that the user logs in to. It defaults to cordwood and is immutable.
	// +kubebuilder:validation:MaxLength=40
	// +kubebuilder:validation:Pattern=`^[a-z]([-a-z0-9]*[a-z0-9])?$`
	// +optional
	Cluster string `json:"cluster,omitempty"`

	// PasswordFrom takes the password from a Secret of your own in this namespace. Unset, the operator makes one.
	// +optional
	PasswordFrom *SecretKey `json:"passwordFrom,omitempty"`

	// Grants are what the user may do. All else is denied.
	// +kubebuilder:validation:MaxItems=256
	// +listType=atomic
	// +optional
	Grants []Grant `json:"grants,omitempty"`
}

// SecretKey names one value of a Secret.
type SecretKey struct {
	// Name is the Secret's name.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`

	// Key is the value's key. It defaults to password.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	Key string `json:"key,omitempty"`
}

// Grant allows operations on some resources.
type Grant struct {
	// Resource says which topics or groups are meant, or that the cluster is.
	Resource GrantResource `json:"resource"`

	// Operations are Kafka's: Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs,
	// IdempotentWrite, ClusterAction or All. Read, Write, Delete and Alter imply Describe.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=11
	// +listType=atomic
	Operations []Operation `json:"operations"`
}

// Operation is one of Kafka's operations, by name.
// +kubebuilder:validation:Enum=Read;Write;Create;Delete;Alter;Describe;DescribeConfigs;AlterConfigs;IdempotentWrite;ClusterAction;All
type Operation string

// The values of a GrantResource's type and patternType.
const (
	ResourceTopic   = "Topic"
	ResourceGroup   = "Group"
	ResourceCluster = "Cluster"

	PatternLiteral = "Literal"
	PatternPrefix  = "Prefix"
)

// GrantResource is what a grant applies to.
// +kubebuilder:validation:XValidation:rule="self.type == 'Cluster' ? !has(self.name) && !has(self.patternType) : has(self.name)",message="a Topic or Group needs a name, and a Cluster takes neither name nor patternType"
// +kubebuilder:validation:XValidation:rule="self.type != 'Topic' || !has(self.name) || self.name == '*' || self.name.matches('^[-._a-zA-Z0-9]+$')",message="name must be * or have only letters, digits, '.', '_' and '-'; for all topics that start with it, set patternType to Prefix"
// +kubebuilder:validation:XValidation:rule="!has(self.name) || self.name != '*' || !has(self.patternType) || self.patternType == 'Literal'",message="the name * stands for all only with patternType Literal"
type GrantResource struct {
	// Type is the kind of resource.
	// +kubebuilder:validation:Enum=Topic;Group;Cluster
	Type string `json:"type"`

	// Name is a topic's Kafka name or a group's id, or `*` for all.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=255
	// +optional
	Name string `json:"name,omitempty"`

	// PatternType is Literal, the default, or Prefix for every name that starts with this one.
	// +kubebuilder:validation:Enum=Literal;Prefix
	// +optional
	PatternType string `json:"patternType,omitempty"`
}

// TopicUserStatus is a login as the operator last saw it.
type TopicUserStatus struct {
	// ObservedGeneration is the generation that the conditions describe, and -1 before the operator has seen the object.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Conditions are Ready, Reconciling and Stalled. Ready means that the user's Secret is written, and that the login
	// and its grants are published to the daemons.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// Bootstrap is the address at which the user logs in.
	// +optional
	Bootstrap string `json:"bootstrap,omitempty"`
}

// TopicUserList is a list of TopicUsers.
// +kubebuilder:object:root=true
type TopicUserList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []TopicUser `json:"items"`
}

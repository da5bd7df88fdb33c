package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// AuthenticationSCRAM asks clients to log in as a TopicUser, with SCRAM-SHA-512 or SCRAM-SHA-256.
const AuthenticationSCRAM = "SCRAM"

const defaultSecurePort = 9093

// Listener is a port on which every daemon of a cluster serves Kafka clients.
type Listener struct {
	// Name is also the name of the Services' port.
	// +kubebuilder:validation:MaxLength=15
	// +kubebuilder:validation:Pattern=`^[a-z]([-a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`

	// Port is the same on the pods and on the Services. 9090 and 9091 are taken.
	// +kubebuilder:validation:Minimum=1024
	// +kubebuilder:validation:Maximum=65535
	// +kubebuilder:validation:XValidation:rule="self != 9090 && self != 9091",message="9090 is the daemons' port for metrics, and 9091 their port for each other"
	Port int32 `json:"port"`

	// TLS encrypts the listener's connections.
	// +optional
	TLS bool `json:"tls,omitempty"`

	// Authentication is SCRAM to let in only TopicUsers. Unset, whoever reaches the port has full access.
	// +kubebuilder:validation:Enum=SCRAM
	// +optional
	Authentication string `json:"authentication,omitempty"`
}

// NeedsLogin is true for any authentication, so that one which a later release adds never opens a port.
func (l Listener) NeedsLogin() bool { return l.Authentication != "" }

// DefaultListeners are those of a cluster that has never stated any.
func DefaultListeners() []Listener {
	return []Listener{
		{Name: "plain", Port: KafkaPort},
		{Name: "secure", Port: defaultSecurePort, TLS: true, Authentication: AuthenticationSCRAM},
	}
}

// TLSSpec says where the listeners' certificate comes from.
type TLSSpec struct {
	// SecretName is a Secret with tls.crt, tls.key and, unless clients trust the issuer already, ca.crt. The
	// certificate must name CLUSTER-bootstrap.NAMESPACE.svc and `*.CLUSTER-daemons.NAMESPACE.svc`. Unset, the operator
	// makes and renews a CA and a certificate.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	// +optional
	SecretName string `json:"secretName,omitempty"`
}

// NetworkPolicySpec describes the NetworkPolicy in front of a cluster's daemons.
type NetworkPolicySpec struct {
	// Enabled defaults to true. False removes the policy.
	// +optional
	Enabled *bool `json:"enabled,omitempty"`

	// From lists who, besides this namespace, may reach the listeners that lack TLS or a login. Each item means what
	// it does in a NetworkPolicy.
	// +kubebuilder:validation:MaxItems=64
	// +listType=atomic
	// +optional
	From []NetworkPeer `json:"from,omitempty"`
}

// NetworkPeer is some pods or some addresses.
// +kubebuilder:validation:XValidation:rule="has(self.ipBlock) != (has(self.namespaceSelector) || has(self.podSelector))",message="give either ipBlock, or namespaceSelector and podSelector, or one of these two"
type NetworkPeer struct {
	// NamespaceSelector picks namespaces. Each has its name in the label kubernetes.io/metadata.name.
	// +optional
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`

	// PodSelector picks pods within those namespaces.
	// +optional
	PodSelector *metav1.LabelSelector `json:"podSelector,omitempty"`

	// IPBlock picks addresses.
	// +optional
	IPBlock *IPBlock `json:"ipBlock,omitempty"`
}

// IPBlock is a range of addresses.
type IPBlock struct {
	// CIDR is the range, such as 10.8.0.0/16.
	CIDR string `json:"cidr"`

	// Except are ranges within it to leave out.
	// +listType=atomic
	// +optional
	Except []string `json:"except,omitempty"`
}

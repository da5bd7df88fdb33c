package specs

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
)

// UserLabel marks a TopicUser's Secret, and holds the user's name, shortened if a label cannot hold it.
const UserLabel = "cordwood.io/user"

// UserLabels are on a TopicUser's Secret.
func UserLabels(user *v1alpha1.TopicUser) map[string]string {
	return map[string]string{v1alpha1.ClusterLabel: user.ClusterName(), UserLabel: v1alpha1.TopicLabelValue(user.Name)}
}

// CertificateNames are all that clients of a cluster dial. They stay the same as Topics come and go.
func CertificateNames(namespace, cluster string) []string {
	return []string{
		serviceHost(v1alpha1.BootstrapServiceName(cluster), namespace),
		"*." + serviceHost(v1alpha1.DaemonsServiceName(cluster), namespace),
	}
}

// LoginListener is where users log in: the first listener with TLS and a login, or else the first with a login.
// If none has one, it returns false and the first of all.
func LoginListener(listeners []v1alpha1.Listener) (v1alpha1.Listener, bool) {
	i := slices.IndexFunc(listeners, guarded)
	if i < 0 {
		i = slices.IndexFunc(listeners, v1alpha1.Listener.NeedsLogin)
	}
	return listeners[max(i, 0)], i >= 0
}

// guarded listeners need no help from the network.
func guarded(listener v1alpha1.Listener) bool { return listener.TLS && listener.NeedsLogin() }

// NetworkPolicy opens the peer port to the cluster's daemons, metrics and guarded listeners to all, and the other
// listeners to the namespace and to from.
func NetworkPolicy(policy *networkingv1.NetworkPolicy, cluster string, listeners []v1alpha1.Listener, from []v1alpha1.NetworkPeer) {
	daemons := metav1.LabelSelector{
		MatchLabels:      ClusterLabels(cluster),
		MatchExpressions: []metav1.LabelSelectorRequirement{{Key: v1alpha1.TopicLabel, Operator: metav1.LabelSelectorOpExists}},
	}
	peers := networkingv1.NetworkPolicyIngressRule{
		Ports: []networkingv1.NetworkPolicyPort{policyPort(v1alpha1.PeerPort)},
		From:  []networkingv1.NetworkPolicyPeer{{PodSelector: daemons.DeepCopy()}},
	}
	everyone := networkingv1.NetworkPolicyIngressRule{Ports: []networkingv1.NetworkPolicyPort{policyPort(v1alpha1.MetricsPort)}}
	trusted := networkingv1.NetworkPolicyIngressRule{From: []networkingv1.NetworkPolicyPeer{{PodSelector: &metav1.LabelSelector{}}}}
	for _, listener := range listeners {
		if guarded(listener) {
			everyone.Ports = append(everyone.Ports, policyPort(listener.Port))
		} else {
			trusted.Ports = append(trusted.Ports, policyPort(listener.Port))
		}
	}
	for _, peer := range from {
		listed := networkingv1.NetworkPolicyPeer{
			NamespaceSelector: peer.NamespaceSelector, PodSelector: peer.PodSelector, IPBlock: (*networkingv1.IPBlock)(peer.IPBlock),
		}
		trusted.From = append(trusted.From, *listed.DeepCopy())
	}
	policy.Spec = networkingv1.NetworkPolicySpec{
		PodSelector: daemons,
		PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress},
		Ingress:     []networkingv1.NetworkPolicyIngressRule{peers, everyone},
	}
	// A rule without ports would open them all.
	if len(trusted.Ports) > 0 {
		policy.Spec.Ingress = append(policy.Spec.Ingress, trusted)
	}
}

func policyPort(port int32) networkingv1.NetworkPolicyPort {
	return networkingv1.NetworkPolicyPort{Protocol: new(corev1.ProtocolTCP), Port: new(intstr.FromInt32(port))}
}

package specs

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
)

// PeerSecretKey is the key, in a cluster's peer Secret, of what its daemons authenticate each other with.
const PeerSecretKey = "secret"

const offsetsPartitions = 8

// PeerSecretName names the Secret that holds a cluster's peer secret and, in an annotation, its id.
func PeerSecretName(cluster string) string { return cluster + "-peer" }

// ClusterLabels are on the objects that serve a whole cluster.
func ClusterLabels(cluster string) map[string]string {
	return map[string]string{v1alpha1.ClusterLabel: cluster}
}

// Bootstrap is the address that a listener's clients start from.
func Bootstrap(namespace, cluster string, port int32) string {
	return fmt.Sprintf("%s:%d", serviceHost(v1alpha1.BootstrapServiceName(cluster), namespace), port)
}

// FirstBootstrap is the address in a status. It is empty until the cluster has listeners.
func FirstBootstrap(namespace, cluster string, listeners []v1alpha1.Listener) string {
	if len(listeners) == 0 {
		return ""
	}
	return Bootstrap(namespace, cluster, listeners[0].Port)
}

func serviceHost(service, namespace string) string { return service + "." + namespace + ".svc" }

// BootstrapService leads to any ready daemon of the cluster.
func BootstrapService(service *corev1.Service, cluster string, listeners []v1alpha1.Listener) {
	service.Spec.Type = corev1.ServiceTypeClusterIP
	service.Spec.PublishNotReadyAddresses = false
	service.Spec.Selector = ClusterLabels(cluster)
	service.Spec.Ports = listenerPorts(listeners)
}

// DaemonsService gives each daemon its DNS name, ready or not: one may lead before all its replicas have caught up.
// It is one for the whole cluster, so that one wildcard in a certificate covers every daemon.
func DaemonsService(service *corev1.Service, cluster string, listeners []v1alpha1.Listener) {
	service.Spec.ClusterIP = corev1.ClusterIPNone
	service.Spec.PublishNotReadyAddresses = true
	service.Spec.Selector = ClusterLabels(cluster)
	// This name is too long for a listener to have.
	service.Spec.Ports = append(listenerPorts(listeners), servicePort("daemon-to-daemon", v1alpha1.PeerPort))
}

func listenerPorts(listeners []v1alpha1.Listener) (ports []corev1.ServicePort) {
	for _, listener := range listeners {
		ports = append(ports, servicePort(listener.Name, listener.Port))
	}
	return ports
}

// servicePort declares plain TCP, so that a service mesh does not wait to sniff a protocol. Its target is a number,
// because listeners change while pods run.
func servicePort(name string, port int32) corev1.ServicePort {
	return corev1.ServicePort{Name: name, Port: port, TargetPort: intstr.FromInt32(port), Protocol: corev1.ProtocolTCP, AppProtocol: new("tcp")}
}

// OffsetsTopicSpec describes the Topic for a cluster's committed offsets. Its segments are small, because a new
// coordinator reads the whole uncompacted tail before it answers.
func OffsetsTopicSpec(cluster string, replicas int32, storage v1alpha1.StorageSpec, pod v1alpha1.PodSpec) v1alpha1.TopicSpec {
	storage.WhenDeleted = cmp.Or(storage.WhenDeleted, v1alpha1.RetainVolumes)
	spec := v1alpha1.TopicSpec{
		TopicName:  v1alpha1.OffsetsTopicName,
		Cluster:    cluster,
		Partitions: new(int32(offsetsPartitions)),
		Replicas:   &replicas,
		Config:     map[string]v1alpha1.ConfigValue{"cleanup.policy": "compact", "segment.bytes": "16Mi"},
		Storage:    storage,
		Pod:        pod,
	}
	return *spec.DeepCopy()
}

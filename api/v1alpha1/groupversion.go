// Package v1alpha1 holds the cordwood.io/v1alpha1 resources and the rules for reading them: the table of topic
// configs, the forms that their values take, and the names of the objects made for a Topic.
//
// The operator and the daemon both link it, so it depends on the Kubernetes types alone.
//
// +kubebuilder:object:generate=true
// +groupName=cordwood.io
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the API group and version of every kind in this package.
var GroupVersion = schema.GroupVersion{Group: "cordwood.io", Version: "v1alpha1"}

// AddToScheme registers this package's kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion,
		&Topic{}, &TopicList{},
		&TopicCluster{}, &TopicClusterList{},
		&TopicUser{}, &TopicUserList{},
		&Partition{}, &PartitionList{},
		&Daemon{}, &DaemonList{},
	)
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}

package specs

import (
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/internal/secrets"
)

// Labels are on every object of a Topic, and are all that selects its pods. Nothing is copied from the Topic's own
// metadata, so no mark by which Argo CD, Flux or Helm track it reaches a claim.
func Labels(topic *v1alpha1.Topic) map[string]string {
	return map[string]string{v1alpha1.ClusterLabel: topic.ClusterName(), v1alpha1.TopicLabel: v1alpha1.TopicLabelValue(topic.Name)}
}

// AddLabels puts labels on an object and keeps its others.
func AddLabels(object metav1.Object, labels map[string]string) {
	object.SetLabels(overlay(object.GetLabels(), labels))
}

// AddAnnotations puts annotations on an object and keeps its others.
func AddAnnotations(object metav1.Object, annotations map[string]string) {
	object.SetAnnotations(overlay(object.GetAnnotations(), annotations))
}

func selector(topic *v1alpha1.Topic) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: Labels(topic)}
}

// Volumes is the number of volumes of each of the Topic's daemons.
func Volumes(topic *v1alpha1.Topic) int { return int(ptr.Deref(topic.Spec.Storage.Volumes, 1)) }

// Host is a daemon's DNS name.
func Host(topic *v1alpha1.Topic, ordinal int) string {
	return fmt.Sprintf("%s.%s.%s.svc", v1alpha1.DaemonName(topic.Name, ordinal), v1alpha1.DaemonsServiceName(topic.ClusterName()), topic.Namespace)
}

// ClaimAnnotations tell Argo CD, should anything make it track a claim, to leave it be.
func ClaimAnnotations() map[string]string {
	return map[string]string{
		"argocd.argoproj.io/sync-options":    "Prune=false,Delete=false",
		"argocd.argoproj.io/compare-options": "IgnoreExtraneous",
	}
}

// claimTemplateName is what the StatefulSet puts before a pod's name to get v1alpha1.ClaimName.
func claimTemplateName(volume int) string {
	return strings.TrimSuffix(v1alpha1.ClaimName("", volume), "-")
}

// StatefulSetSpec leaves every decision to the operator: pods start together, are replaced only when deleted, and
// never take their claims with them.
func StatefulSetSpec(topic *v1alpha1.Topic, settings Settings, daemons int) appsv1.StatefulSetSpec {
	spec := appsv1.StatefulSetSpec{
		Replicas:             new(int32(daemons)),
		ServiceName:          v1alpha1.DaemonsServiceName(topic.ClusterName()),
		Selector:             selector(topic),
		Template:             podTemplate(topic, settings),
		PodManagementPolicy:  appsv1.ParallelPodManagement,
		UpdateStrategy:       appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType},
		RevisionHistoryLimit: new(int32(2)),
		PersistentVolumeClaimRetentionPolicy: &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{
			WhenDeleted: appsv1.RetainPersistentVolumeClaimRetentionPolicyType,
			WhenScaled:  appsv1.RetainPersistentVolumeClaimRetentionPolicyType,
		},
	}
	for volume := range Volumes(topic) {
		spec.VolumeClaimTemplates = append(spec.VolumeClaimTemplates, corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Name: claimTemplateName(volume), Labels: Labels(topic), Annotations: ClaimAnnotations()},
			Spec:       settings.Claim(topic),
		})
	}
	return spec
}

// SameFixedFields reports whether two StatefulSets agree in all that Kubernetes lets nobody edit.
func SameFixedFields(a, b appsv1.StatefulSetSpec) bool {
	sameClaim := func(a, b corev1.PersistentVolumeClaim) bool {
		return a.Name == b.Name && ptr.Equal(a.Spec.StorageClassName, b.Spec.StorageClassName) &&
			a.Spec.Resources.Requests.Storage().Equal(*b.Spec.Resources.Requests.Storage())
	}
	return a.ServiceName == b.ServiceName && a.PodManagementPolicy == b.PodManagementPolicy &&
		equality.Semantic.DeepEqual(a.Selector, b.Selector) && slices.EqualFunc(a.VolumeClaimTemplates, b.VolumeClaimTemplates, sameClaim)
}

// Role lets a Topic's daemons read the namespace's Partitions and Daemons and their cluster's access Secret, and
// write the status of their own objects.
func Role(role *rbacv1.Role, topic *v1alpha1.Topic, partitions int32, daemons int) {
	var partitionNames, daemonNames []string
	for index := range partitions {
		partitionNames = append(partitionNames, v1alpha1.PartitionName(topic.Name, index))
	}
	for ordinal := range daemons {
		daemonNames = append(daemonNames, v1alpha1.DaemonName(topic.Name, ordinal))
	}
	group, write := []string{v1alpha1.GroupVersion.Group}, []string{"get", "patch"}
	role.Rules = []rbacv1.PolicyRule{
		{APIGroups: group, Resources: []string{"partitions", "daemons"}, Verbs: []string{"get", "list", "watch"}},
		{APIGroups: group, Resources: []string{"partitions/status"}, Verbs: write, ResourceNames: partitionNames},
		{APIGroups: group, Resources: []string{"daemons/status"}, Verbs: write, ResourceNames: daemonNames},
		{
			APIGroups: []string{corev1.GroupName}, Resources: []string{"secrets"}, Verbs: []string{"list", "watch"},
			ResourceNames: []string{secrets.AccessName(topic.ClusterName())},
		},
	}
}

// RoleBinding binds the Topic's Role to its service account, which has the same name.
func RoleBinding(binding *rbacv1.RoleBinding) {
	binding.RoleRef = rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: binding.Name}
	binding.Subjects = []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Name: binding.Name, Namespace: binding.Namespace}}
}

// DisruptionBudget lets one pod go at a time, or none. Unready pods may always go, so that a Topic whose pods all
// crash holds up no drain.
func DisruptionBudget(budget *policyv1.PodDisruptionBudget, topic *v1alpha1.Topic, mayEvict bool) {
	unavailable := intstr.FromInt32(0)
	if mayEvict {
		unavailable = intstr.FromInt32(1)
	}
	budget.Spec = policyv1.PodDisruptionBudgetSpec{
		Selector:                   selector(topic),
		MaxUnavailable:             &unavailable,
		UnhealthyPodEvictionPolicy: new(policyv1.AlwaysAllow),
	}
}

package controllers

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/controllers/internal/specs"
)

const topicWorkers = 8

// cameOrWent passes only creations and deletions.
func cameOrWent() builder.Predicates {
	return builder.WithPredicates(replaced())
}

// addTo watches by label, not by owner: retained claims and restored objects have none.
func (r *topicReconciler) addTo(manager ctrl.Manager) error {
	b := ctrl.NewControllerManagedBy(manager).Named("topic").WithOptions(controllerOptions(topicWorkers)).For(&v1alpha1.Topic{})
	for _, kind := range []client.Object{
		&appsv1.StatefulSet{}, &corev1.PersistentVolumeClaim{}, &corev1.Pod{}, &v1alpha1.Daemon{}, &v1alpha1.Partition{},
		&corev1.Service{}, &corev1.Secret{}, &corev1.ServiceAccount{}, &rbacv1.Role{}, &rbacv1.RoleBinding{}, &policyv1.PodDisruptionBudget{},
	} {
		b.Watches(kind, handler.EnqueueRequestsFromMapFunc(r.servedBy))
	}
	return b.
		Watches(&corev1.Event{}, handler.EnqueueRequestsFromMapFunc(r.warnedBy)).
		Watches(&v1alpha1.Topic{}, handler.EnqueueRequestsFromMapFunc(r.rivalsOf), cameOrWent()).
		Watches(&v1alpha1.Topic{}, handler.EnqueueRequestsFromMapFunc(r.relyingOn), builder.WithPredicates(predicate.Funcs{UpdateFunc: sharedStateChanged})).
		Watches(&v1alpha1.TopicCluster{}, handler.EnqueueRequestsFromMapFunc(r.declaredBy), cameOrWent()).
		Watches(&v1alpha1.Daemon{}, handler.EnqueueRequestsFromMapFunc(offsetsTopicOf), cameOrWent()).
		Complete(r)
}

func (r *topicReconciler) topicsBy(ctx context.Context, namespace, index, key string) []ctrl.Request {
	var topics v1alpha1.TopicList
	if err := r.lookUp(ctx, &topics, namespace, index, key); err != nil && ctx.Err() == nil {
		ctrl.LoggerFrom(ctx).Error(err, "cannot find the Topics that a change concerns")
	}
	requests := make([]ctrl.Request, len(topics.Items))
	for i := range topics.Items {
		requests[i].NamespacedName = client.ObjectKeyFromObject(&topics.Items[i])
	}
	return requests
}

// servedBy returns an object's Topic, or all those of its cluster if it serves no single one.
func (r *topicReconciler) servedBy(ctx context.Context, changed client.Object) []ctrl.Request {
	if changed.GetLabels()[specs.UserLabel] != "" {
		return nil
	}
	if topic := changed.GetLabels()[v1alpha1.TopicLabel]; topic != "" {
		return r.topicsBy(ctx, changed.GetNamespace(), byTopic, topic)
	}
	return r.topicsBy(ctx, changed.GetNamespace(), byCluster, changed.GetLabels()[v1alpha1.ClusterLabel])
}

func (r *topicReconciler) warnedBy(ctx context.Context, changed client.Object) []ctrl.Request {
	warning, ok := changed.(*corev1.Event)
	if !ok {
		return nil
	}
	subject := map[string]client.Object{
		"StatefulSet": &appsv1.StatefulSet{}, "Pod": &corev1.Pod{}, "PersistentVolumeClaim": &corev1.PersistentVolumeClaim{},
	}[warning.InvolvedObject.Kind]
	// A subject that the cache lacks is not ours, or will start a pass when it arrives.
	if subject == nil || r.Get(ctx, client.ObjectKey{Namespace: warning.Namespace, Name: warning.InvolvedObject.Name}, subject) != nil {
		return nil
	}
	return r.servedBy(ctx, subject)
}

func (r *topicReconciler) rivalsOf(ctx context.Context, changed client.Object) []ctrl.Request {
	topic, ok := changed.(*v1alpha1.Topic)
	if !ok {
		return nil
	}
	return r.topicsBy(ctx, topic.Namespace, byKafkaName, kafkaNameKey(topic))
}

// relyingOn returns the whole cluster for its offsets Topic, and nothing for any other.
func (r *topicReconciler) relyingOn(ctx context.Context, changed client.Object) []ctrl.Request {
	topic, ok := changed.(*v1alpha1.Topic)
	if !ok || topic.KafkaName() != v1alpha1.OffsetsTopicName {
		return nil
	}
	return r.topicsBy(ctx, topic.Namespace, byCluster, topic.ClusterName())
}

// sharedStateChanged reports a change in what other Topics take from the offsets Topic.
func sharedStateChanged(e event.UpdateEvent) bool {
	shared := func(changed client.Object) (state [3]bool) {
		if topic, ok := changed.(*v1alpha1.Topic); ok {
			conditions := topic.Status.Conditions
			state = [3]bool{
				meta.IsStatusConditionTrue(conditions, v1alpha1.ConditionAvailable),
				meta.IsStatusConditionTrue(conditions, v1alpha1.ConditionLargeCluster),
				topic.DeletionTimestamp != nil,
			}
		}
		return state
	}
	return shared(e.ObjectOld) != shared(e.ObjectNew)
}

func (r *topicReconciler) declaredBy(ctx context.Context, cluster client.Object) []ctrl.Request {
	return r.topicsBy(ctx, cluster.GetNamespace(), byCluster, cluster.GetName())
}

func offsetsTopicOf(_ context.Context, changed client.Object) []ctrl.Request {
	return requestFor(changed, v1alpha1.OffsetsResourceName(changed.GetLabels()[v1alpha1.ClusterLabel]))
}

func requestFor(neighbour client.Object, name string) []ctrl.Request {
	return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: neighbour.GetNamespace(), Name: name}}}
}

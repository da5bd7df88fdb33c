package controllers

import (
	"context"
	"errors"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/controllers/internal/health"
)

// The cache's indexes. With them, a pass over one Topic costs the same however many others there are.
const (
	byTopic     = "topic"     // the value of v1alpha1.TopicLabel
	byCluster   = "cluster"   // the cluster's name
	byKafkaName = "kafkaName" // kafkaNameKey
	byBrokerID  = "brokerID"  // brokerKey
	bySubject   = "subject"   // the UID that an event is about
)

// cacheOptions admit only objects with the operator's label, apart from those that people write and Warning events.
func cacheOptions(namespaces []string) (cache.Options, error) {
	labelled, err := labels.Parse(v1alpha1.ClusterLabel)
	options := cache.Options{
		DefaultLabelSelector: labelled,
		DefaultTransform:     trim,
		ByObject: map[client.Object]cache.ByObject{
			&v1alpha1.Topic{}:        {Label: labels.Everything()},
			&v1alpha1.TopicCluster{}: {Label: labels.Everything()},
			&v1alpha1.TopicUser{}:    {Label: labels.Everything()},
			&corev1.Event{}:          {Label: labels.Everything(), Field: fields.OneTermEqualSelector("type", corev1.EventTypeWarning)},
		},
	}
	if len(namespaces) > 0 {
		options.DefaultNamespaces = map[string]cache.Config{}
		for _, namespace := range namespaces {
			options.DefaultNamespaces[namespace] = cache.Config{}
		}
	}
	return options, err
}

// trim drops what the operator never reads. A cached object may therefore be patched, but never written back whole.
func trim(cached any) (any, error) {
	if object, ok := cached.(metav1.Object); ok {
		object.SetManagedFields(nil)
		if annotations := object.GetAnnotations(); annotations[corev1.LastAppliedConfigAnnotation] != "" {
			delete(annotations, corev1.LastAppliedConfigAnnotation)
		}
	}
	switch object := cached.(type) {
	case *corev1.Pod:
		object.Spec = corev1.PodSpec{NodeName: object.Spec.NodeName}
	case *appsv1.StatefulSet:
		object.Spec.Template = corev1.PodTemplateSpec{}
	case *corev1.Event:
		kept := corev1.Event{ObjectMeta: metav1.ObjectMeta{Namespace: object.Namespace, Name: object.Name, ResourceVersion: object.ResourceVersion}}
		if strings.Contains(object.InvolvedObject.Name, v1alpha1.StatefulSetName("")) {
			kept.InvolvedObject, kept.Reason, kept.Message = object.InvolvedObject, object.Reason, health.Clip(object.Message)
			kept.LastTimestamp = metav1.NewTime(health.LastSeen(object))
		}
		*object = kept
	}
	return cached, nil
}

func addIndexes(ctx context.Context, indexer client.FieldIndexer) error {
	label := func(key string) func(client.Object) string {
		return func(object client.Object) string { return object.GetLabels()[key] }
	}
	return errors.Join(
		addIndex(ctx, indexer, &v1alpha1.Topic{}, byTopic, func(t *v1alpha1.Topic) string { return v1alpha1.TopicLabelValue(t.Name) }),
		addIndex(ctx, indexer, &v1alpha1.Topic{}, byCluster, (*v1alpha1.Topic).ClusterName),
		addIndex(ctx, indexer, &v1alpha1.Topic{}, byKafkaName, kafkaNameKey),
		addIndex(ctx, indexer, &v1alpha1.TopicUser{}, byCluster, (*v1alpha1.TopicUser).ClusterName),
		addIndex(ctx, indexer, &v1alpha1.Daemon{}, byBrokerID, func(d *v1alpha1.Daemon) string {
			return brokerKey(d.Labels[v1alpha1.ClusterLabel], d.Spec.BrokerID)
		}),
		addIndex(ctx, indexer, &corev1.Event{}, bySubject, func(e *corev1.Event) string { return string(e.InvolvedObject.UID) }),
		addIndex[client.Object](ctx, indexer, &v1alpha1.Daemon{}, byCluster, label(v1alpha1.ClusterLabel)),
		addIndex[client.Object](ctx, indexer, &v1alpha1.Daemon{}, byTopic, label(v1alpha1.TopicLabel)),
		addIndex[client.Object](ctx, indexer, &v1alpha1.Partition{}, byTopic, label(v1alpha1.TopicLabel)),
		addIndex[client.Object](ctx, indexer, &appsv1.StatefulSet{}, byTopic, label(v1alpha1.TopicLabel)),
		addIndex[client.Object](ctx, indexer, &corev1.Pod{}, byTopic, label(v1alpha1.TopicLabel)),
		addIndex[client.Object](ctx, indexer, &corev1.PersistentVolumeClaim{}, byTopic, label(v1alpha1.TopicLabel)),
	)
}

func addIndex[T client.Object](ctx context.Context, indexer client.FieldIndexer, kind T, name string, key func(T) string) error {
	return indexer.IndexField(ctx, kind, name, func(object client.Object) []string {
		if typed, ok := object.(T); ok && key(typed) != "" {
			return []string{key(typed)}
		}
		return nil
	})
}

func kafkaNameKey(topic *v1alpha1.Topic) string {
	return topic.ClusterName() + "/" + v1alpha1.TopicNameKey(topic.KafkaName())
}

func brokerKey(cluster string, id int32) string { return cluster + "/" + strconv.Itoa(int(id)) }

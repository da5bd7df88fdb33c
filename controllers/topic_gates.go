package controllers

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/controllers/internal/retained"
	"github.com/cordwood-io/cordwood/controllers/internal/specs"
	"github.com/cordwood-io/cordwood/internal/kafkaid"
)

const contradictionReason = "ContradictsVolume"

// awaitPredecessor keeps a claim that is about to be deleted with an earlier Topic from being mounted.
func (p *pass) awaitPredecessor(context.Context) error {
	if len(p.seen.Leftovers) > 0 {
		return wait("WaitingForDeletion", "Waiting for %s to be deleted with the earlier Topic of this name", p.seen.Leftovers[0])
	}
	return nil
}

func (p *pass) resolve(context.Context) (err error) {
	if p.want, err = p.topic.Resolve(); err != nil {
		return stall("InvalidSpec", "%v", err)
	}
	return nil
}

func (p *pass) holdKafkaName(ctx context.Context) error {
	holder, err := p.names.holder(ctx, p.topic)
	switch {
	case err != nil || holder.UID == p.topic.UID:
		return err
	case holder.KafkaName() != p.want.KafkaName:
		return stall("NameConflict", "Topic %s has the Kafka name %s in cluster %s, and Kafka does not tell '.' from '_': choose another spec.topicName",
			holder.Name, holder.KafkaName(), p.want.Cluster)
	}
	return stall("NameConflict", "Topic %s already has the Kafka name %s in cluster %s: delete one of the two, or choose another spec.topicName",
		holder.Name, holder.KafkaName(), p.want.Cluster)
}

func (p *pass) awaitCluster(ctx context.Context) error {
	cluster, err := observeCluster(ctx, p.kube, p.topic.Namespace, p.want.Cluster)
	if err != nil {
		return err
	}
	if !cluster.declared() {
		return wait("WaitingForCluster", "Waiting for TopicCluster %s to be applied", p.want.Cluster)
	}
	secret, err := find[corev1.Secret](ctx, p, p.topic.Namespace, specs.PeerSecretName(p.want.Cluster))
	if err != nil {
		return err
	}
	if secret == nil || secret.Annotations[v1alpha1.ClusterIDAnnotation] == "" {
		return wait("WaitingForCluster", "Waiting for the operator to make Secret %s; it takes over none that lacks the label %s",
			specs.PeerSecretName(p.want.Cluster), v1alpha1.ClusterLabel)
	}
	p.clusterID = secret.Annotations[v1alpha1.ClusterIDAnnotation]
	listeners, _, err := publishedAccess(ctx, p.kube, p.topic.Namespace, p.want.Cluster)
	if err == nil && listeners == nil {
		return awaitAccessSecret(p.want.Cluster)
	}
	return err
}

// identify may choose a new id only because the cache is behind. That id then goes nowhere: the next write is the
// creation of the first claim, which fails.
func (p *pass) identify(context.Context) (err error) {
	if p.identity, err = retained.Identify(p.seen, p.want, p.clusterID); err != nil {
		return stall(contradictionReason, "%v. Nothing was deleted", err)
	}
	if p.identity.TopicID == "" {
		p.identity.TopicID = kafkaid.New().String()
	}
	return nil
}

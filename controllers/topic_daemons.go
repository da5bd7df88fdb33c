package controllers

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/controllers/internal/observed"
	"github.com/cordwood-io/cordwood/controllers/internal/specs"
)

// markGoneDaemons takes daemons that could not say goodbye out of Metadata.
func (p *pass) markGoneDaemons(ctx context.Context) error {
	for _, ordinal := range observed.Keys(p.seen.Daemons) {
		daemon := p.seen.Daemons[ordinal]
		uid := types.UID(daemon.Status.PodUID)
		if !daemon.Live() || !observed.Gone(uid, p.seen.Pods[ordinal], p.now()) {
			continue
		}
		// The daemon may have reported before the cache has seen its pod.
		pod, err := find[corev1.Pod](ctx, p.live, daemon.Namespace, daemon.Name)
		if err != nil {
			return err
		}
		if !observed.Gone(uid, pod, p.now()) {
			continue
		}
		if p.seen.Daemons[ordinal], err = edit(ctx, p.kube, daemon, func(d *v1alpha1.Daemon) { d.Spec.GonePodUID = string(uid) }); err != nil {
			return err
		}
		p.announce(ctx, p.topic, "DaemonGone", "Pod %s went without stopping cleanly, so clients are no longer sent to it", daemon.Name)
	}
	return nil
}

// tellDaemons is how a spec reaches the daemons, which never read a Topic.
func (p *pass) tellDaemons(ctx context.Context) error {
	for ordinal := range p.daemons {
		if err := p.tellDaemon(ctx, ordinal); err != nil {
			return err
		}
	}
	for _, ordinal := range observed.Keys(p.seen.Daemons) {
		if ordinal < max(p.daemons, p.seen.Size()) || p.seen.Pods[ordinal] != nil {
			continue
		}
		if err := p.remove(ctx, p.seen.Daemons[ordinal]); err != nil {
			return err
		}
		delete(p.seen.Daemons, ordinal)
	}
	return nil
}

func (p *pass) tellDaemon(ctx context.Context, ordinal int) error {
	current := p.seen.Daemons[ordinal]
	spec := v1alpha1.DaemonSpec{
		Cluster: p.want.Cluster, ClusterID: p.clusterID, Host: specs.Host(p.topic, ordinal),
		Topics: []v1alpha1.DaemonTopic{{
			Resource: p.topic.Name, Name: p.want.KafkaName, ID: p.identity.TopicID, Generation: p.topic.Generation,
			Partitions: p.want.Partitions, Replicas: p.want.Replicas, Config: p.want.Config,
		}},
	}
	if current != nil {
		spec.Node, spec.Zone = current.Spec.Node, current.Spec.Zone
		if pod := p.seen.Pods[ordinal]; pod == nil || string(pod.UID) != current.Spec.GonePodUID || observed.Gone(pod.UID, pod, p.now()) {
			spec.GonePodUID = current.Spec.GonePodUID
		}
	}
	var err error
	if pod := p.seen.Pods[ordinal]; pod != nil && pod.Spec.NodeName != "" && pod.Spec.NodeName != spec.Node {
		spec.Node = pod.Spec.NodeName
		if spec.Zone, err = p.zoneOf(ctx, spec.Node); err != nil {
			return err
		}
	}
	key := client.ObjectKey{Namespace: p.topic.Namespace, Name: p.seen.Name(ordinal)}
	if spec.BrokerID, err = p.brokers.assign(ctx, p.want.Cluster, key, current); err != nil {
		return err
	}
	daemon, err := ensure(ctx, p.kube, p.child(key.Name), func(d *v1alpha1.Daemon) { spec.DeepCopyInto(&d.Spec) })
	if err != nil {
		return err
	}
	p.seen.Daemons[ordinal] = daemon
	return nil
}

// zoneOf is empty for an operator that may not read Nodes, which then spreads replicas over nodes alone.
func (p *pass) zoneOf(ctx context.Context, name string) (string, error) {
	node := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Node"}}
	if err := p.live.Get(ctx, client.ObjectKey{Name: name}, node); client.IgnoreNotFound(err) != nil && !apierrors.IsForbidden(err) {
		return "", err
	}
	return node.Labels[corev1.LabelTopologyZone], nil
}

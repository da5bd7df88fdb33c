package controllers

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/controllers/internal/health"
	"github.com/cordwood-io/cordwood/internal/secrets"
)

const accessRecordAnnotation = "cordwood.io/access"

// accessRecord is the operator's note on the access Secret, for its next pass and for the TopicCluster's status.
type accessRecord struct {
	// Cluster and Generation name the TopicCluster that was applied.
	Cluster    types.UID `json:"cluster,omitempty"`
	Generation int64     `json:"generation,omitempty"`
	// StatedBy is the TopicCluster whose spec gave the listeners.
	StatedBy  types.UID `json:"statedBy,omitempty"`
	TLSSecret string    `json:"tlsSecret,omitempty"`
	// Problem is what could not be applied.
	Problem     health.Note `json:"problem,omitzero"`
	NeedsPerson bool        `json:"needsPerson,omitempty"`
}

func recordOn(secret *corev1.Secret) (record accessRecord) {
	if json.Unmarshal([]byte(secret.Annotations[accessRecordAnnotation]), &record) != nil {
		return accessRecord{}
	}
	return record
}

func (r *accessRecord) annotations() (map[string]string, error) {
	encoded, err := json.Marshal(r)
	return map[string]string{accessRecordAnnotation: string(encoded)}, err
}

// note keeps the first failure. A step that met a stale cache has shown nothing, so what was known stands.
func (r *accessRecord) note(failures []error, known accessRecord) {
	for _, err := range failures {
		switch {
		case isStale(err):
			r.Cluster, r.Generation, r.Problem, r.NeedsPerson = known.Cluster, known.Generation, known.Problem, known.NeedsPerson
			return
		case err != nil:
			r.Problem, r.NeedsPerson = noteOf(err)
			return
		}
	}
}

func noteOf(err error) (note health.Note, needsPerson bool) {
	if halted, ok := errors.AsType[*halt](err); ok {
		return halted.Note, halted.needsPerson
	}
	return health.Notef("Retrying", "%v", err), false
}

// publishedAccess returns nothing until the cluster has its access Secret.
func publishedAccess(ctx context.Context, api kube, namespace, cluster string) ([]v1alpha1.Listener, accessRecord, error) {
	var secret corev1.Secret
	key := client.ObjectKey{Namespace: namespace, Name: secrets.AccessName(cluster)}
	if err := api.Get(ctx, key, &secret, client.UnsafeDisableDeepCopy); err != nil {
		return nil, accessRecord{}, client.IgnoreNotFound(err)
	}
	return secrets.Listeners(secret.Data), recordOn(&secret), nil
}

func awaitAccessSecret(cluster string) error {
	return wait("WaitingForCluster", "Waiting for the operator to make Secrets %s and %s, which needs a valid TopicCluster or none; "+
		"it takes over no Secret that lacks the label %s", secrets.AuthorityName(cluster), secrets.AccessName(cluster), v1alpha1.ClusterLabel)
}

// checkAccess says, for the cluster's status, what of its listeners, certificate and policy is not in effect.
func (p *clusterPass) checkAccess(context.Context) error {
	switch {
	case p.object == nil && len(p.topics) == 0:
		return nil
	case p.object != nil && p.listeners == nil:
		return awaitAccessSecret(p.Name)
	case p.object != nil && (p.access.Cluster != p.object.UID || p.access.Generation != p.object.Generation):
		return wait("Applying", "Applying the listeners, the certificate and the NetworkPolicy")
	case p.access.Problem != health.Note{}:
		return &halt{Note: p.access.Problem, needsPerson: p.access.NeedsPerson}
	}
	for i := range p.daemons.Items {
		if daemon := &p.daemons.Items[i]; p.object != nil && health.ServesOtherListeners(daemon, p.listeners) {
			return wait("Applying", "Waiting for daemon %s to change its listeners", daemon.Name)
		}
	}
	return nil
}

// replaced passes creations, deletions, and the two seen as one change.
func replaced() predicate.Predicate {
	return predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool { return e.ObjectOld.GetUID() != e.ObjectNew.GetUID() }}
}

// listenersChanged passes a Daemon that has begun or ceased to serve some listeners.
func listenersChanged() predicate.Predicate {
	return predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		before, wasDaemon := e.ObjectOld.(*v1alpha1.Daemon)
		after, isDaemon := e.ObjectNew.(*v1alpha1.Daemon)
		return wasDaemon && isDaemon && (before.Live() != after.Live() || !slices.Equal(before.Status.Listeners, after.Status.Listeners))
	}}
}

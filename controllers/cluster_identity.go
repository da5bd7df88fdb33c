package controllers

import (
	"context"
	"crypto/rand"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/controllers/internal/specs"
	"github.com/cordwood-io/cordwood/internal/kafkaid"
)

// identify keeps the Secret that holds the cluster's id and the secret by which its daemons know each other.
func (p *clusterPass) identify(ctx context.Context) error {
	name := specs.PeerSecretName(p.Name)
	secret, err := find[corev1.Secret](ctx, p, p.Namespace, name)
	if len(p.topics) == 0 {
		delete(p.peerSecrets, p.ObjectKey)
	}
	if err != nil || secret == nil && len(p.topics) == 0 {
		return err
	}
	recorded := ""
	if secret != nil {
		recorded = secret.Annotations[v1alpha1.ClusterIDAnnotation]
	}
	if p.id, err = p.chooseID(ctx, recorded); err != nil {
		return err
	}
	secret, err = ensure(ctx, p.kube, p.child(name), func(secret *corev1.Secret) {
		specs.AddAnnotations(secret, map[string]string{v1alpha1.ClusterIDAnnotation: p.id})
		value := p.peerSecrets[p.ObjectKey]
		if value == nil {
			value = secret.Data[specs.PeerSecretKey]
		}
		if len(value) == 0 {
			value = []byte(rand.Text() + rand.Text())
		}
		secret.Data = map[string][]byte{specs.PeerSecretKey: slices.Clone(value)}
	})
	if err == nil && len(p.topics) > 0 {
		p.peerSecrets[p.ObjectKey] = secret.Data[specs.PeerSecretKey]
	}
	return err
}

// chooseID follows the volumes: the recorded id stands only while one of them has it, or none has any.
func (p *clusterPass) chooseID(ctx context.Context, recorded string) (string, error) {
	if recorded != "" && slices.ContainsFunc(p.daemons.Items, func(d v1alpha1.Daemon) bool { return d.Spec.ClusterID == recorded }) {
		return recorded, nil
	}
	id, err := p.idOnClaims(ctx, p.Client, recorded)
	if err != nil || id == recorded && id != "" {
		return id, err
	}
	// An id is about to be chosen, and claims that were only just restored must have their say.
	if id, err = p.idOnClaims(ctx, p.live, recorded); err != nil || id != "" {
		return id, err
	}
	if len(p.daemons.Items) > 0 {
		return p.daemons.Items[0].Spec.ClusterID, nil
	}
	return kafkaid.New().String(), nil
}

func (p *clusterPass) idOnClaims(ctx context.Context, from client.Reader, recorded string) (string, error) {
	var claims corev1.PersistentVolumeClaimList
	if err := from.List(ctx, &claims, client.InNamespace(p.Namespace), client.MatchingLabels(specs.ClusterLabels(p.Name))); err != nil {
		return "", err
	}
	slices.SortFunc(claims.Items, func(a, b corev1.PersistentVolumeClaim) int { return byAge(&a, &b) })
	var ids []string
	for i := range claims.Items {
		id := claims.Items[i].Annotations[v1alpha1.ClusterIDAnnotation]
		if _, err := kafkaid.Parse(id); err == nil {
			ids = append(ids, id)
		}
	}
	if len(ids) == 0 || slices.Contains(ids, recorded) {
		return recorded, nil
	}
	return ids[0], nil
}

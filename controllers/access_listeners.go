package controllers

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/controllers/internal/pki"
	"github.com/cordwood-io/cordwood/controllers/internal/specs"
	"github.com/cordwood-io/cordwood/internal/secrets"
)

// chooseListeners never reopens a cluster unasked. The defaults return only when the TopicCluster that stated
// listeners drops them; an absent, new or unreadable one keeps the last.
func (p *accessPass) chooseListeners(ctx context.Context) error {
	p.record = accessRecord{StatedBy: p.recorded.StatedBy, TLSSecret: p.recorded.TLSSecret}
	if p.object != nil {
		p.record.Cluster, p.record.Generation = p.object.UID, p.object.Generation
	}
	if p.object != nil && p.object.Unreadable == "" {
		p.record.TLSSecret = p.object.Spec.TLS.SecretName
		if stated := p.object.Spec.Listeners; len(stated) > 0 {
			p.next.Listeners, p.record.StatedBy = stated, p.object.UID
			return nil
		}
		if p.recorded.StatedBy == p.object.UID {
			p.next.Listeners, p.record.StatedBy = v1alpha1.DefaultListeners(), ""
			return nil
		}
	}
	if p.next.Listeners = p.last.Listeners; len(p.next.Listeners) > 0 {
		return nil
	}
	// The Secret is lost or new. Daemons still know what they serve.
	var daemons v1alpha1.DaemonList
	if err := p.lookUp(ctx, &daemons, p.Namespace, byCluster, p.Name); err != nil {
		return err
	}
	for i := range daemons.Items {
		if daemon := &daemons.Items[i]; len(daemon.Status.Listeners) > 0 && (daemon.Live() || p.next.Listeners == nil) {
			p.next.Listeners = daemon.Status.Listeners
		}
	}
	switch {
	case p.next.Listeners != nil:
	case p.object != nil && p.object.Unreadable != "":
		return stall("InvalidCluster", "TopicCluster %s: %s", p.Name, p.object.Unreadable)
	default:
		p.next.Listeners = v1alpha1.DefaultListeners()
	}
	return nil
}

// certify keeps the last certificate if there is no better. Where there is none, the operator's own stands in, so
// that the other listeners need not wait for the user's.
func (p *accessPass) certify(ctx context.Context) error {
	p.next.Certificate, p.next.Key, p.next.CA = p.last.Certificate, p.last.Key, p.last.CA
	if p.record.TLSSecret == "" {
		return p.issueCertificate(ctx)
	}
	err := p.takeCertificate(ctx, p.record.TLSSecret)
	if len(p.next.Certificate) == 0 {
		return cmp.Or(p.issueCertificate(ctx), err)
	}
	return err
}

func (p *accessPass) takeCertificate(ctx context.Context, name string) error {
	secret, err := find[corev1.Secret](ctx, p.live, p.Namespace, name)
	if err != nil {
		return fmt.Errorf("read Secret %s: %w", name, err)
	}
	if secret == nil || len(secret.Data[corev1.TLSCertKey]) == 0 {
		return wait("WaitingForCertificate", "Waiting for Secret %s of spec.tls.secretName to hold %s", name, corev1.TLSCertKey)
	}
	pair, ca := pairIn(secret), secret.Data[secrets.CAKey]
	if err := pki.Check(pair, ca, specs.CertificateNames(p.Namespace, p.Name), p.now()); err != nil {
		return stall("InvalidCertificate", "Secret %s of spec.tls.secretName: %v. The last certificate stays in use", name, err)
	}
	p.next.Certificate, p.next.Key, p.next.CA = pair.Certificate, pair.Key, ca
	return nil
}

func (p *accessPass) issueCertificate(ctx context.Context) error {
	var signErr error
	secret, err := ensure(ctx, p.kube, p.child(secrets.AuthorityName(p.Name)), func(secret *corev1.Secret) {
		var authority pki.Pair
		if authority, signErr = pki.Authority(pairIn(secret), p.Name+" CA", p.now()); signErr == nil {
			secret.Data = map[string][]byte{corev1.TLSCertKey: authority.Certificate, corev1.TLSPrivateKeyKey: authority.Key}
		}
	})
	if err := cmp.Or(signErr, err); err != nil {
		return err
	}
	authority, last := pairIn(secret), pki.Pair{Certificate: p.last.Certificate, Key: p.last.Key}
	serving, err := pki.Serving(last, authority, specs.CertificateNames(p.Namespace, p.Name), p.now())
	if err == nil {
		p.next.Certificate, p.next.Key, p.next.CA = serving.Certificate, serving.Key, authority.Certificate
	}
	return err
}

func pairIn(secret *corev1.Secret) pki.Pair {
	return pki.Pair{Certificate: secret.Data[corev1.TLSCertKey], Key: secret.Data[corev1.TLSPrivateKeyKey]}
}

// makePolicy errs on the side of the default: a list that cannot be read or is refused admits nobody.
func (p *accessPass) makePolicy(ctx context.Context) error {
	var spec v1alpha1.NetworkPolicySpec
	if p.object != nil && p.object.Unreadable == "" {
		spec = p.object.Spec.NetworkPolicy
	}
	name := v1alpha1.DaemonsServiceName(p.Name)
	if !ptr.Deref(spec.Enabled, true) {
		policy, err := find[networkingv1.NetworkPolicy](ctx, p, p.Namespace, name)
		if policy == nil {
			return err
		}
		return p.remove(ctx, policy)
	}
	admit := func(from []v1alpha1.NetworkPeer) error {
		_, err := ensure(ctx, p.kube, p.child(name), func(policy *networkingv1.NetworkPolicy) {
			specs.NetworkPolicy(policy, p.Name, p.next.Listeners, from)
		})
		return err
	}
	err := admit(spec.From)
	if apierrors.IsInvalid(err) && len(spec.From) > 0 {
		return cmp.Or(admit(nil), stall("InvalidNetworkPolicy", "spec.networkPolicy.from is left out: %v", errors.Unwrap(err)))
	}
	return err
}

// retirePolicy waits for the last pod, which outlasts its Topic.
func (p *accessPass) retirePolicy(ctx context.Context) error {
	policy, err := find[networkingv1.NetworkPolicy](ctx, p, p.Namespace, v1alpha1.DaemonsServiceName(p.Name))
	if policy == nil {
		return err
	}
	var pods corev1.PodList
	if err := p.List(ctx, &pods, client.InNamespace(p.Namespace), client.MatchingLabels(specs.ClusterLabels(p.Name))); err != nil {
		return err
	}
	if len(pods.Items) > 0 {
		return wait("WaitingForDeletion", "Waiting for %s to be deleted", describe(&pods.Items[0]))
	}
	return p.remove(ctx, policy)
}

package kube

import (
	"crypto/tls"
	"fmt"
	"slices"

	"github.com/xdg-go/scram"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/internal/secrets"
	"github.com/cordwood-io/cordwood/storaged/internal/access"
)

// Access is how the cluster meets clients at one moment. It never changes once made.
type Access struct {
	Listeners []v1alpha1.Listener
	Users     *access.Users
	// TLS holds the certificate.
	TLS *tls.Config
}

// Encrypted reports whether no plaintext listener is left.
func (a *Access) Encrypted() bool {
	return !slices.ContainsFunc(a.Listeners, func(l v1alpha1.Listener) bool { return !l.TLS })
}

// Access returns the last usable content of the cluster's access Secret.
func (s *Source) Access() *Access { return s.access.Load() }

// AccessChanged is signalled after Access has changed.
func (s *Source) AccessChanged() <-chan struct{} { return s.accessChanged }

// SetListeners says which listeners are open, for the Daemon's status.
func (s *Source) SetListeners(open []v1alpha1.Listener) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners = open
	s.Changed()
}

// accessSecret names the Secret, since the daemon's Role allows no other. The
// API brings a change at once, where a mounted file would take a minute.
func (s *Source) accessSecret(core rest.Interface) cache.ListerWatcher {
	return cache.NewFilteredListWatchFromClient(core, "secrets", s.options.Namespace, func(list *metav1.ListOptions) {
		list.FieldSelector = fields.OneTermEqualSelector("metadata.name", secrets.AccessName(s.options.Cluster)).String()
		list.LabelSelector = v1alpha1.ClusterLabel + "=" + s.options.Cluster
	})
}

// secretChanged ignores a deletion, which the operator undoes.
func (s *Source) secretChanged(_, after *corev1.Secret) {
	if after == nil {
		return
	}
	next, err := readAccess(after.Data)
	after.Data = nil // the mirror need not hold a second copy
	if err != nil {
		s.options.Logger.Error("cannot apply the cluster's access Secret; the previous one, if any, stays", "secret", after.Name, "error", err)
		return
	}
	s.access.Store(next)
	s.Changed()
	select {
	case s.accessChanged <- struct{}{}:
	default:
	}
}

func readAccess(data map[string][]byte) (*Access, error) {
	published, err := secrets.ParseAccess(data)
	if err != nil {
		return nil, err
	}
	certificate, err := tls.X509KeyPair(published.Certificate, published.Key)
	if err != nil {
		return nil, fmt.Errorf("read the certificate: %w", err)
	}
	users := &access.Users{
		ByName: make(map[string]access.User, len(published.Users)),
		Decoy:  access.Decoy{Key: published.SaltKey, SaltBytes: secrets.SaltBytes, Iterations: secrets.Iterations},
	}
	for name, user := range published.Users {
		verifiers := map[string]scram.StoredCredentials{}
		for mechanism, v := range user.Verifiers {
			factors := scram.KeyFactors{Salt: string(v.Salt), Iters: v.Iterations}
			verifiers[mechanism] = scram.StoredCredentials{KeyFactors: factors, StoredKey: v.StoredKey, ServerKey: v.ServerKey}
		}
		users.ByName[name] = access.User{Verifiers: verifiers, Grants: grantsOf(user.Grants)}
	}
	// Without tickets, every connection sees the current certificate.
	config := &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12, SessionTicketsDisabled: true}
	return &Access{Listeners: published.Listeners, Users: users, TLS: config}, nil
}

var (
	kinds = map[string]access.Kind{
		v1alpha1.ResourceTopic: access.Topic, v1alpha1.ResourceGroup: access.Group, v1alpha1.ResourceCluster: access.Cluster,
	}
	operations = map[v1alpha1.Operation]access.Operations{
		"Read": access.Read, "Write": access.Write, "Create": access.Create, "Delete": access.Delete, "Alter": access.Alter,
		"Describe": access.Describe, "DescribeConfigs": access.DescribeConfigs, "AlterConfigs": access.AlterConfigs,
		"IdempotentWrite": access.IdempotentWrite, "ClusterAction": access.ClusterAction, "All": access.All,
	}
)

// grantsOf allows nothing for a word that only a later release knows.
func grantsOf(published []v1alpha1.Grant) access.Grants {
	var grants access.Grants
	for _, g := range published {
		kind, known := kinds[g.Resource.Type]
		pattern := g.Resource.PatternType
		if !known || pattern != "" && pattern != v1alpha1.PatternLiteral && pattern != v1alpha1.PatternPrefix {
			continue
		}
		grant := access.Grant{Kind: kind, Name: g.Resource.Name, Prefix: pattern == v1alpha1.PatternPrefix}
		for _, operation := range g.Operations {
			grant.Operations |= operations[operation]
		}
		grants = append(grants, grant)
	}
	return grants
}

package nodetest

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	corev1 "k8s.io/api/core/v1"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
)

// Manifest returns an object of one of Cordwood's kinds, whose spec is given in YAML's flow style.
func Manifest(kind, name, spec string) string {
	return fmt.Sprintf("---\napiVersion: %s\nkind: %s\nmetadata: {name: %q}\nspec: %s\n", v1alpha1.GroupVersion, kind, name, spec)
}

// A Login is the data of a TopicUser's Secret.
type Login map[string][]byte

// ApplyUser applies a TopicUser, waits until it is Ready, and returns its Secret's data.
func (ns *Namespace) ApplyUser(name, spec string) Login {
	ns.t.Helper()
	ns.Apply(Manifest("TopicUser", name, spec))
	ns.Kubectl("wait", "--for=condition=Ready", "--timeout=2m", "topicuser/"+name)
	var secret corev1.Secret
	ns.Get(name, &secret)
	return secret.Data
}

// Bootstrap is the address at which the user logs in.
func (l Login) Bootstrap() string { return string(l["bootstrap.servers"]) }

// TLS trusts the cluster's CA alone.
func (l Login) TLS() *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(l["ca.crt"])
	return config
}

// Options make franz-go log in.
func (l Login) Options() []kgo.Opt {
	return []kgo.Opt{kgo.DialTLSConfig(l.TLS()), kgo.SASL(scram.Auth{User: string(l["username"]), Pass: string(l["password"])}.AsSha512Mechanism())}
}

package operator

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/internal/secrets"
	"github.com/cordwood-io/cordwood/test/internal/nodetest"
)

const (
	accessSecret = "cw-cordwood-access"
	closed       = "{listeners: [{name: secure, port: 9093, tls: true, authentication: SCRAM}]}"
)

func (r *rig) awaitCluster(kind, reason string, words ...string) *v1alpha1.TopicCluster {
	r.t.Helper()
	return awaitObject(r, "cordwood", fmt.Sprint("to be ", kind, " for ", reason), func(cluster *v1alpha1.TopicCluster) bool {
		return cluster.Status.ObservedGeneration == cluster.Generation && says(cluster.Status.Conditions, kind, reason, words...)
	})
}

func (r *rig) awaitUser(name, reason string, words ...string) {
	r.t.Helper()
	awaitObject(r, name, "to say "+reason, func(user *v1alpha1.TopicUser) bool {
		return user.Status.ObservedGeneration == user.Generation && says(user.Status.Conditions, v1alpha1.ConditionReady, reason, words...)
	})
}

func (r *rig) access() secrets.Access {
	r.t.Helper()
	access, err := secrets.ParseAccess(awaitObject(r, accessSecret, "to exist", exists[*corev1.Secret]).Data)
	r.must(err)
	return access
}

// admitted gives, for each port of the policy, how many peers may reach it. 0 is everyone.
func admitted(policy *networkingv1.NetworkPolicy) string {
	ports := map[int32]int{}
	for _, rule := range policy.Spec.Ingress {
		for _, port := range rule.Ports {
			ports[port.Port.IntVal] = len(rule.From)
		}
	}
	return fmt.Sprint(ports)
}

func TestNetworkPolicyGuardsThePlaintextListener(t *testing.T) {
	r := newRig(t)
	r.ApplyTopic("orders", "{}")
	awaitPorts := func(want string) {
		t.Helper()
		awaitObject(r, "cordwood-daemons", "to admit "+want, func(policy *networkingv1.NetworkPolicy) bool { return admitted(policy) == want })
	}
	awaitPorts("map[9090:0 9091:1 9092:1 9093:0]")
	r.Apply(nodetest.Manifest("TopicCluster", "cordwood", "{networkPolicy: {from: [{namespaceSelector: {matchLabels: {team: shop}}}]}}"))
	awaitPorts("map[9090:0 9091:1 9092:2 9093:0]")
	r.Apply(nodetest.Manifest("TopicCluster", "cordwood", closed))
	awaitPorts("map[9090:0 9091:1 9093:0]")
	r.Apply(nodetest.Manifest("TopicCluster", "cordwood", "{networkPolicy: {enabled: false}}"))
	r.AwaitGone("networkpolicies")
}

func TestClosedClusterStaysClosed(t *testing.T) {
	r := newRig(t)
	r.Apply(nodetest.Manifest("TopicCluster", "cordwood", closed))
	r.ApplyTopic("orders", "{}")
	id := r.awaitCluster(v1alpha1.ConditionReady, "Serving").Status.ClusterID
	expectClosed := func(when string) {
		t.Helper()
		if listeners := r.access().Listeners; len(listeners) != 1 || !strings.HasSuffix(r.AwaitReady("orders"), ":9093") {
			t.Fatalf("%s the listeners are %+v", when, listeners)
		}
	}
	expectClosed("at first")

	r.kill()
	r.delete(&v1alpha1.TopicCluster{}, "cordwood")
	r.start()
	r.Apply(nodetest.Manifest("TopicUser", "app", "{}"))
	r.awaitUser("app", "Published")
	expectClosed("without the TopicCluster")

	r.Apply(nodetest.Manifest("TopicCluster", "cordwood", "{}"))
	if now := r.awaitCluster(v1alpha1.ConditionReady, "Serving").Status.ClusterID; now != id {
		t.Errorf("the cluster id went from %s to %s", id, now)
	}
	expectClosed("with a new TopicCluster")
}

func TestPasswordsReachOnlyTheUsersSecret(t *testing.T) {
	r := newRig(t)
	r.Apply(nodetest.Manifest("TopicUser", "app", "{passwordFrom: {name: own}}"))
	r.awaitUser("app", "WaitingForPassword", "Secret own")
	var verifiers [][]byte
	for _, password := range []string{"first-password", "second-password"} {
		r.Apply("{apiVersion: v1, kind: Secret, metadata: {name: own}, stringData: {password: " + password + "}}")
		awaitObject(r, "app", "to have the password", func(secret *corev1.Secret) bool { return string(secret.Data["password"]) == password })
		published := awaitObject(r, accessSecret, "to have a new verifier", func(secret *corev1.Secret) bool {
			access, err := secrets.ParseAccess(secret.Data)
			key := access.Users["app"].Verifiers[secrets.ScramSHA512].StoredKey
			return err == nil && key != nil && !slices.ContainsFunc(verifiers, func(earlier []byte) bool { return bytes.Equal(earlier, key) })
		})
		verifiers = append(verifiers, r.access().Users["app"].Verifiers[secrets.ScramSHA512].StoredKey)
		r.awaitUser("app", "Published")
		log, err := os.ReadFile(r.log)
		r.must(err)
		if public := fmt.Sprintf("%s %s %s", published.Data, log, r.Kubectl("get", "topicusers,events", "--output=yaml")); strings.Contains(public, password) {
			t.Errorf("the password is in: %s", public)
		}
	}
	if own := awaitObject(r, "own", "to exist", exists[*corev1.Secret]); len(own.Labels)+len(own.OwnerReferences) > 0 {
		t.Errorf("the user's own Secret was changed: %+v", own.ObjectMeta)
	}

	r.Apply(nodetest.Manifest("TopicUser", "own", "{}"))
	r.awaitUser("own", "NameTaken", "Secret own")
	if _, admitted := r.access().Users["own"]; admitted {
		t.Error("a user whose Secret could not be written can log in")
	}
}

func TestOwnCertificateIsTakenOnlyIfItFits(t *testing.T) {
	r := newRig(t)
	r.Apply(nodetest.Manifest("TopicCluster", "cordwood", "{}"))
	r.awaitCluster(v1alpha1.ConditionReady, "NoTopics")
	first := r.access()
	// Without its CA the operator makes another, which gives this test a second certificate that fits.
	r.delete(&corev1.Secret{}, secrets.AuthorityName("cordwood"))
	awaitObject(r, accessSecret, "to have a new CA", func(secret *corev1.Secret) bool { return !bytes.Equal(secret.Data["ca.crt"], first.CA) })
	second := r.access()

	r.Apply(nodetest.Manifest("TopicCluster", "cordwood", "{tls: {secretName: own}}"))
	r.awaitCluster(v1alpha1.ConditionReady, "WaitingForCertificate", "Secret own")
	own := &corev1.Secret{Data: map[string][]byte{"tls.crt": first.Certificate, "tls.key": second.Key, "ca.crt": first.CA}}
	own.Name = "own"
	r.must(r.Client.Create(t.Context(), own))
	r.awaitCluster(v1alpha1.ConditionStalled, "InvalidCertificate", "Secret own")
	if !bytes.Equal(r.access().Certificate, second.Certificate) {
		t.Error("the last good certificate was dropped")
	}
	own.Data["tls.key"] = first.Key
	r.must(r.Client.Update(t.Context(), own))
	r.awaitCluster(v1alpha1.ConditionReady, "NoTopics")
	if !bytes.Equal(r.access().Certificate, first.Certificate) {
		t.Error("the daemons were not given the user's certificate")
	}
}

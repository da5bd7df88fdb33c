//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	corev1 "k8s.io/api/core/v1"

	"github.com/cordwood-io/cordwood/test/internal/await"
	"github.com/cordwood-io/cordwood/test/internal/kafkatest"
	"github.com/cordwood-io/cordwood/test/internal/nodetest"
	"github.com/cordwood-io/cordwood/test/internal/rawkafka"
)

const writer = "grants: [{resource: {type: Topic, name: ord, patternType: Prefix}, operations: [Read, Write]}]"

// awaitTimed logs how long a change takes to have its effect.
func awaitTimed(t *testing.T, what string, change func(), check func() error) {
	t.Helper()
	start := time.Now()
	change()
	await.Until(t, what, check)
	t.Logf("%s took %v", what, time.Since(start).Round(10*time.Millisecond))
}

func TestChangedUsersTakeEffectOnOpenConnections(t *testing.T) {
	t.Parallel()
	ns := nodetest.New(t)
	ns.ApplyTopic("secrets", "{}")
	startTopic(ns, "orders", "{}")
	setPassword := func(password string) {
		ns.Apply("{apiVersion: v1, kind: Secret, metadata: {name: own}, stringData: {password: " + password + "}}")
	}
	// connect returns a check that a write on one open connection fails in some way.
	connect := func(name, spec string) (refusedWith func(error) func() error) {
		login := ns.ApplyUser(name, spec)
		client := kafkatest.Client(t, login.Bootstrap(), append(login.Options(), kgo.DisableIdempotentWrite(), kgo.RecordRetries(2))...)
		refusedWith = func(want error) func() error {
			return func() error {
				ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
				defer cancel()
				if err := client.ProduceSync(ctx, &kgo.Record{Topic: "orders"}).FirstErr(); !errors.Is(err, want) {
					return fmt.Errorf("a write gives %w, want %w", err, want)
				}
				return nil
			}
		}
		await.Until(t, name+" to write", refusedWith(nil))
		if topics, err := kadm.NewClient(client).ListTopics(t.Context()); err != nil || fmt.Sprint(topics.Names()) != "[orders]" {
			t.Errorf("%s sees %v (%v), want orders alone", name, topics.Names(), err)
		}
		return refusedWith
	}

	setPassword("first-password")
	revoked, changed := connect("revoked", "{"+writer+"}"), connect("changed", "{passwordFrom: {name: own}, "+writer+"}")
	deleted := connect("deleted", "{"+writer+"}")
	awaitTimed(t, "a revoked grant", func() { ns.Apply(nodetest.Manifest("TopicUser", "revoked", "{grants: []}")) }, revoked(kerr.TopicAuthorizationFailed))
	awaitTimed(t, "a changed password", func() { setPassword("second-password") }, changed(kerr.SaslAuthenticationFailed))
	awaitTimed(t, "a deleted user", func() { ns.Kubectl("delete", "topicuser/deleted") }, deleted(kerr.SaslAuthenticationFailed))
	if log := ns.Kubectl("logs", ordersPod); strings.Contains(log, "-password") {
		t.Errorf("a password is in the log:\n%s", log)
	}
}

func TestRunningClusterIsClosedAndGetsANewCertificate(t *testing.T) {
	t.Parallel()
	ns := nodetest.New(t)
	ns.Apply(nodetest.Manifest("TopicCluster", "cordwood", "{offsets: {replicas: 1}}"))
	p := startTopic(ns, "orders", "{replicas: 2, config: {min.insync.replicas: 2}}")
	p.Produce(t, []string{"open"})
	pod, pid := ns.Pods("orders")[0], ns.PID(ordersPod)
	produce := func(value string) { p.Produce(t, []string{value}) }
	awaitReplication(t, pod.Status.PodIP, true, produce)
	plain := net.JoinHostPort(pod.Status.PodIP, "9092")
	earlier := rawkafka.Dial(t, plain, nil)

	ns.Apply(nodetest.Manifest("TopicCluster", "cordwood", "{offsets: {replicas: 1}, listeners: [{name: secure, port: 9093, tls: true, authentication: SCRAM}]}"))
	ns.Kubectl("wait", "--for=condition=Ready", "--timeout=2m", "topiccluster/cordwood")
	if _, err := net.Dial("tcp", plain); err == nil {
		t.Error("the plaintext port is still open")
	}
	if err := errors.Join(earlier.SetReadDeadline(time.Now().Add(await.Timeout)), awaitClosed(earlier)); err != nil {
		t.Errorf("a plaintext connection from before: %v", err)
	}
	login := ns.ApplyUser("app", "{"+writer+"}")
	p.Bootstrap, p.Login = login.Bootstrap(), login
	awaitReplication(t, pod.Status.PodIP, false, produce)

	if _, err := ns.TryKubectl("plugin\n", "cordwood", "produce", "orders"); err != nil {
		t.Errorf("the plugin on a closed cluster: %v", err)
	}
	if status := ns.Kubectl("cordwood", "status", "orders"); !strings.Contains(status, "cw-orders-") {
		t.Errorf("the plugin's status is:\n%s", status)
	}

	ns.Kubectl("delete", "secret/cw-cordwood-ca")
	await.Until(t, "a certificate from the new CA", func() error {
		var secret corev1.Secret
		if ns.Get("app", &secret); bytes.Equal(secret.Data["ca.crt"], login["ca.crt"]) {
			return errors.New("the user's Secret has the old CA")
		}
		config := nodetest.Login(secret.Data).TLS()
		config.ServerName, _, _ = strings.Cut(p.Bootstrap, ":")
		conn, err := tls.Dial("tcp", net.JoinHostPort(pod.Status.PodIP, "9093"), config)
		if err != nil {
			return err
		}
		p.Login = nodetest.Login(secret.Data)
		return conn.Close()
	})
	if read := p.Read(t); len(read) < 3 || read[0] != "open" || read[len(read)-1] != "plugin" {
		t.Errorf("the partition holds %q", read)
	}
	if now := ns.PID(ordersPod); now != pid {
		t.Errorf("the daemon was process %d and is now %d", pid, now)
	}
}

// awaitClosed reads until the other end closes or resets the connection.
func awaitClosed(conn net.Conn) error {
	for buffer := make([]byte, 64<<10); ; {
		if _, err := conn.Read(buffer); err != nil {
			if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
				return err
			}
			return nil
		}
	}
}

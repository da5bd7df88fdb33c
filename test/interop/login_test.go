//go:build interop

package interop

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cordwood-io/cordwood/test/internal/kafkatest"
	"github.com/cordwood-io/cordwood/test/internal/nodetest"
)

func TestClientsLogInWithTheGeneratedSecretAlone(t *testing.T) {
	t.Parallel()
	ns := nodetest.New(t)
	ns.Apply(nodetest.Manifest("TopicCluster", "cordwood", "{listeners: [{name: secure, port: 9093, tls: true, authentication: SCRAM}]}"))
	ns.ApplyTopic("orders", "{}")
	// Each of these characters needs escaping in one of the files.
	ns.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: own}, stringData: {password: 'a "b" \c =d, #e;'}}`)
	login := ns.ApplyUser("app", `{passwordFrom: {name: own}, grants: [
		{resource: {type: Topic, name: orders}, operations: [Read, Write]}, {resource: {type: Group, name: app-, patternType: Prefix}, operations: [Read]}]}`)
	ns.AwaitReady("orders")
	mounted := t.TempDir()
	for name, content := range login {
		if err := os.WriteFile(filepath.Join(mounted, name), content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	kcat := func(stdin string, args ...string) string {
		return nodetest.Run(t, stdin, "env", append([]string{"--chdir=" + mounted, "timeout", "120", "kcat", "-F", "librdkafka.properties", "-t", "orders"}, args...)...)
	}
	java := []string{"--bootstrap-server", login.Bootstrap(), "--command-config", filepath.Join(mounted, "java.properties"), "--topic", "orders"}
	franz := kafkatest.Partition{Bootstrap: login.Bootstrap(), Topic: "orders", Login: login}

	franz.Produce(t, []string{"franz"})
	kafkaTool(t, "java\n", "console-producer", java...)
	kcat("librdkafka\n", "-P", "-X", "sasl.mechanism=SCRAM-SHA-256")

	const want = "franz\njava\nlibrdkafka\n"
	franz.Expect(t, strings.Fields(want))
	if got := kcat("", "-C", "-e", "-q"); got != want {
		t.Errorf("kcat read %q", got)
	}
	if got := kafkaTool(t, "", "console-consumer", append(java, "--group", "app-1", "--from-beginning", "--max-messages", "3")...); got != want {
		t.Errorf("the Java client read %q", got)
	}
	refused := tryKafkaTool(t, "", "console-consumer", append(java, "--group", "other", "--max-messages", "1")...)
	if !strings.Contains(refused.String(), "GroupAuthorizationException") {
		t.Errorf("in a group that is not granted: %v", refused)
	}
}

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
		{resource: {type: Topic, name: orders}, operations: [Read, Write]}, {resource: {type: Group, name: ord, patternType: Prefix}, operations: [Read]}]}`)
	ns.AwaitReady("orders")
	mounted := t.TempDir()
	for name, content := range login {
		if err := os.WriteFile(filepath.Join(mounted, name), content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	librdkafka := func(mechanism, stdin string, args ...string) string {
		config := "CLIENT_CONFIG=" + strings.Replace(string(login["librdkafka.json"]), "SCRAM-SHA-512", mechanism, 1)
		driver := []string{nodetest.RepoPath(t, "test/interop/clients/driver.py"), "confluent-kafka", args[0], "", "orders", args[1]}
		result := runProgram(t, stdin, []string{config}, installed(t, "python/bin/python"), driver...)
		if result.Status != 0 {
			t.Fatalf("confluent-kafka %v with %s: %v", args, mechanism, result)
		}
		return result.Stdout
	}
	java := []string{"--bootstrap-server", login.Bootstrap(), "--command-config", filepath.Join(mounted, "java.properties"), "--topic", "orders"}
	franz := kafkatest.Partition{Bootstrap: login.Bootstrap(), Topic: "orders", Login: login}

	franz.Produce(t, []string{"franz"})
	kafkaTool(t, "java\n", "console-producer", java...)
	librdkafka("SCRAM-SHA-256", "librdkafka\n", "produce", "default")

	const want = "franz\njava\nlibrdkafka\n"
	franz.Expect(t, strings.Fields(want))
	if got := librdkafka("SCRAM-SHA-512", "", "consume", "3"); got != want {
		t.Errorf("librdkafka read %q", got)
	}
	if got := kafkaTool(t, "", "console-consumer", append(java, "--group", "orders-java", "--from-beginning", "--max-messages", "3")...); got != want {
		t.Errorf("the Java client read %q", got)
	}
	refused := tryKafkaTool(t, "", "console-consumer", append(java, "--group", "other", "--max-messages", "1")...)
	if !strings.Contains(refused.String(), "GroupAuthorizationException") {
		t.Errorf("in a group that is not granted: %v", refused)
	}
}

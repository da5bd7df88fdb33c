package secrets

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
)

func TestClientFiles(t *testing.T) {
	data, err := Client{
		Bootstrap: "b:9093", Listener: v1alpha1.DefaultListeners()[1], Username: "app", Password: `a"b\c é😀`, CA: []byte("A\nB\n"),
	}.Data()
	if err != nil {
		t.Fatal(err)
	}
	for key, want := range map[string]string{
		"java.properties": `bootstrap.servers=b:9093
sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required username="app" password="a\\"b\\\\c \u00e9\ud83d\ude00";
sasl.mechanism=SCRAM-SHA-512
security.protocol=SASL_SSL
ssl.truststore.certificates=A\nB\n
ssl.truststore.type=PEM
`,
		"librdkafka.properties": `bootstrap.servers=b:9093
sasl.mechanism=SCRAM-SHA-512
sasl.password=a"b\c é😀
sasl.username=app
security.protocol=SASL_SSL
ssl.ca.location=ca.crt
`,
	} {
		if diff := cmp.Diff(want, string(data[key])); diff != "" {
			t.Errorf("%s: %s", key, diff)
		}
	}
	var inline map[string]string
	if err := json.Unmarshal(data["librdkafka.json"], &inline); err != nil || inline["ssl.ca.pem"] != "A\nB\n" || inline["ssl.ca.location"] != "" {
		t.Errorf("librdkafka.json is %v, %v", inline, err)
	}
}

func TestCheckPassword(t *testing.T) {
	for password, want := range map[string]string{
		"": "empty", "hunter2\n": "line break", "a\nssl.ca.location=x": "printable", "\xff": "UTF-8", " " + "a": "space", strings.Repeat("a", 257): "256",
	} {
		if err := CheckPassword(password); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", password, err, want)
		}
	}
}

func TestDamagedAccessKeepsItsListeners(t *testing.T) {
	want := Access{
		Listeners: v1alpha1.DefaultListeners()[1:], SaltKey: []byte("k"), Certificate: []byte("c"), Key: []byte("p"),
		Users: map[string]User{"app": {Verifiers: map[string]Verifier{ScramSHA512: {StoredKey: []byte("s")}}}},
	}
	data, err := want.Data()
	if err != nil {
		t.Fatal(err)
	}
	if got, err := ParseAccess(data); err != nil || !cmp.Equal(got, want) {
		t.Errorf("%v: %s", err, cmp.Diff(want, got))
	}
	data[usersKey] = []byte(`{"app": hunter2`)
	got, err := ParseAccess(data)
	if err == nil || strings.Contains(err.Error(), "hunter2") || got.Users != nil || !cmp.Equal(got.Listeners, want.Listeners) {
		t.Errorf("got %+v, %v", got, err)
	}
}

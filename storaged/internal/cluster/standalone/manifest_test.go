package standalone

import (
	"log/slog"
	"maps"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const head = "apiVersion: cordwood.io/v1alpha1\nkind: Topic\n"

func read(text string) ([]Manifest, error) {
	return ReadManifests("topics.yaml", strings.NewReader(text), slog.New(slog.DiscardHandler))
}

func TestManifestsAsEditorsSaveThem(t *testing.T) {
	const plain = "# comment\n---\n" + head + `metadata: {name: orders}
spec:
  topicName: Orders.v1
  partitions: 3
  config:
    retention.ms: 6.048e+08
    retention.bytes: 9007199254740993
    segment.bytes: 128Mi
    cleanup.policy: delete, compact
    preallocate: false
--- # next
apiVersion: v1
kind: Namespace
metadata: {name: shop}
---
apiVersion: v1
kind: List
items:
- {apiVersion: cordwood.io/v1alpha1, kind: Topic, metadata: {name: audit}}
---
`
	crlf := strings.ReplaceAll(plain, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	if err != nil {
		t.Fatal(err)
	}
	want := map[string]string{
		"retention.ms": "604800000", "retention.bytes": "9007199254740993", "segment.bytes": "134217728",
		"cleanup.policy": "delete,compact", "preallocate": "false",
	}
	for name, text := range map[string]string{"plain": plain, "CRLF": crlf, "BOM": "\uFEFF" + crlf, "UTF-16": utf16} {
		got, err := read(text)
		if err != nil || len(got) != 2 {
			t.Fatalf("%s: %d manifests, error %v", name, len(got), err)
		}
		if got[0].KafkaName != "Orders.v1" || got[0].Partitions != 3 || !maps.Equal(got[0].Config, want) || got[1].KafkaName != "audit" {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestBadManifestsNameTheCause(t *testing.T) {
	const named = head + "metadata: {name: a}\n"
	for text, want := range map[string]string{
		"":                               "holds no Topic",
		"just text":                      "not a Kubernetes object",
		"kind: Topic":                    "apiVersion and kind",
		head:                             "metadata.name",
		head + "metadata: {name: A_b}":   "spec.topicName",
		named + "spec: {partitons: 2}":   "spec.partitons",
		named + "spce: {partitions: 2}":  "spce",
		named + "spec: {partitions: 0}":  "spec.partitions",
		named + "spec: {topicName: a/b}": "spec.topicName",

		named + "spec: {config: {retention.sm: 1}}":                  "retention.sm",
		named + "spec: {config: {retention.ms: 1, retention.ms: 2}}": "retention.ms",
		named + "---\n" + named + "spec: [":                          "document 2",
		"apiVersion: cordwood.io/v1alpha1\nkind: Topik":              "Topik is not served",
		"apiVersion: kafka.strimzi.io/v1beta2\nkind: KafkaTopic":     "kind: Topic",
	} {
		if _, err := read(text); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "topics.yaml") {
			t.Errorf("%q: error %v, want one with %q and the file's name", text, err, want)
		}
	}
}

package standalone

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"testing"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
)

// FuzzInputs requires that a manifest yields only legal topics, and that a catalog that was read can be saved and read again.
func FuzzInputs(f *testing.F) {
	f.Add([]byte("\ufeffapiVersion: cordwood.io/v1alpha1\r\nkind: Topic\r\nmetadata: {name: a}\r\nspec: {partitions: 2, config: {retention.ms: 7d}}\r\n---\r\n"))
	f.Add([]byte(`{"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "cordwood.io/v1alpha1", "kind": "Topic", "metadata": {"name": "b"}}]}`))
	f.Add([]byte(`{"version": 1, "revision": 2, "topics": {"a": {"id": "Y29yZHdvb2QtcGVlci0wMQ", "partitions": 2, "config": {"retention.ms": "-1"}}}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		manifests, _ := ReadManifests("fuzz", bytes.NewReader(data), slog.New(slog.DiscardHandler)) // a refusal is fine
		for _, manifest := range manifests {
			if err := v1alpha1.ValidateTopicName(manifest.KafkaName); err != nil || manifest.Partitions < 1 {
				t.Fatalf("took %+v: %v", manifest, err)
			}
		}
		if read, err := parseCatalog(data); err == nil {
			written, err := json.Marshal(read)
			if again, parseErr := parseCatalog(written); err != nil || parseErr != nil || len(again.Topics) != len(read.Topics) {
				t.Fatalf("%s does not read back: %v, %v", written, err, parseErr)
			}
		}
	})
}

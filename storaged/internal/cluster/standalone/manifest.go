package standalone

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
)

// Manifest is a Topic that was read from a file.
type Manifest struct {
	v1alpha1.ResolvedTopic
	// Origin names the file and the Topic, for messages.
	Origin string
}

// ReadManifests reads the Topics of a YAML or JSON file as kubectl and the
// operator would. Other kinds of object are logged and passed over.
func ReadManifests(file string, r io.Reader, logger *slog.Logger) ([]Manifest, error) {
	text := transform.NewReader(r, unicode.BOMOverride(unicode.UTF8.NewDecoder()))
	documents := utilyaml.NewYAMLReader(bufio.NewReader(text))
	var manifests []Manifest
	for number := 1; ; number++ {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			document, err = yaml.YAMLToJSONStrict(document)
		}
		if err == nil {
			manifests, err = appendObject(manifests, file, document, logger)
		}
		if err != nil {
			return nil, fmt.Errorf("%s, document %d: %w", file, number, err)
		}
	}
	if len(manifests) == 0 {
		return nil, fmt.Errorf("%s holds no Topic: it needs apiVersion: %s and kind: Topic", file, v1alpha1.GroupVersion)
	}
	return manifests, nil
}

func appendObject(manifests []Manifest, file string, object []byte, logger *slog.Logger) ([]Manifest, error) {
	var head *struct {
		metav1.TypeMeta
		Items []json.RawMessage `json:"items"`
	}
	if err := json.Unmarshal(object, &head); err != nil {
		return nil, fmt.Errorf("not a Kubernetes object: %w", err)
	}
	switch {
	case head == nil: // comments alone
		return manifests, nil
	case head.APIVersion == "" || head.Kind == "":
		return nil, errors.New("apiVersion and kind must be set")
	case head.Kind == "List" || head.Kind == "TopicList":
		for i, item := range head.Items {
			var err error
			if manifests, err = appendObject(manifests, file, item, logger); err != nil {
				return nil, fmt.Errorf("item %d: %w", i+1, err)
			}
		}
		return manifests, nil
	case head.APIVersion == v1alpha1.GroupVersion.String() && head.Kind == "Topic":
		manifest, err := readTopic(file, object, logger)
		return append(manifests, manifest), err
	case head.Kind == "TopicCluster" || head.Kind == "TopicUser" || !meantAsTopic(head.TypeMeta):
		logger.Warn("passing over an object that only Kubernetes can apply", "file", file, "kind", head.Kind)
		return manifests, nil
	default:
		return nil, fmt.Errorf("%s %s is not served: use apiVersion: %s and kind: Topic", head.APIVersion, head.Kind, v1alpha1.GroupVersion)
	}
}

// meantAsTopic catches a misspelt or foreign kind, which must not pass in silence.
func meantAsTopic(kind metav1.TypeMeta) bool {
	return strings.HasPrefix(kind.APIVersion, v1alpha1.GroupVersion.Group) || strings.HasSuffix(strings.ToLower(kind.Kind), "topic")
}

func readTopic(file string, object []byte, logger *slog.Logger) (Manifest, error) {
	var topic v1alpha1.Topic
	if err := json.Unmarshal(object, &topic); err != nil {
		return Manifest{}, err
	}
	if problems := validation.IsDNS1123Subdomain(topic.Name); len(problems) > 0 {
		return Manifest{}, fmt.Errorf("metadata.name %q is not a Kubernetes name (lower-case letters, digits, '-' and '.'); "+
			"put the Kafka name in spec.topicName", topic.Name)
	}
	resolved, err := topic.Resolve()
	if err != nil {
		return Manifest{}, fmt.Errorf("Topic %s: %w", topic.Name, err) //nolint:staticcheck // the kind's name
	}
	if resolved.Replicas > 1 {
		logger.Warn("a standalone daemon keeps one copy, whatever spec.replicas says", "file", file, "topic", resolved.KafkaName)
	}
	return Manifest{ResolvedTopic: resolved, Origin: fmt.Sprintf("Topic %s in %s", topic.Name, file)}, nil
}

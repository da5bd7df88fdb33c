package main

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
)

type schema = apiextensionsv1.JSONSchemaProps

type kind struct {
	plural string
	goType reflect.Type
	// writtenByPeople kinds keep unknown fields, so that a misspelt one is refused instead of dropped.
	writtenByPeople bool
	crd             *apiextensionsv1.CustomResourceDefinition
}

func kinds() []kind {
	return []kind{
		{plural: "topics", goType: reflect.TypeFor[v1alpha1.Topic](), writtenByPeople: true},
		{plural: "topicclusters", goType: reflect.TypeFor[v1alpha1.TopicCluster](), writtenByPeople: true},
		{plural: "topicusers", goType: reflect.TypeFor[v1alpha1.TopicUser](), writtenByPeople: true},
		{plural: "partitions", goType: reflect.TypeFor[v1alpha1.Partition]()},
		{plural: "daemons", goType: reflect.TypeFor[v1alpha1.Daemon]()},
	}
}

func (k kind) schema() *schema { return k.crd.Spec.Versions[0].Schema.OpenAPIV3Schema }

// eachItem in a path stands for every item of the list before it.
const eachItem = "[]"

// closedObject is an object in a manifest that may have only the listed fields.
type closedObject struct {
	path   []string
	fields []string
}

// completeSchema adds the config properties, and has the API server keep unknown fields in each of our own structs.
// It returns those structs, for the admission policy to check.
func (k kind) completeSchema() []closedObject { return complete(k.schema(), k.goType, nil) }

func complete(s *schema, goType reflect.Type, path []string) []closedObject {
	s.XPreserveUnknownFields = new(true)
	closed := []closedObject{{path: path, fields: slices.Sorted(maps.Keys(s.Properties))}}
	for field := range goType.Fields() {
		name := jsonName(field)
		property, ok := s.Properties[name]
		if !ok || name == "status" {
			continue
		}
		if field.Type == reflect.TypeFor[map[string]v1alpha1.ConfigValue]() {
			property = configSchema(property.Description)
		} else if nested, own := ownStruct(field.Type); own && property.Items != nil {
			closed = append(closed, complete(property.Items.Schema, nested, append(slices.Clone(path), name, eachItem))...)
		} else if property.Type == "object" && (own || nested == reflect.TypeFor[metav1.LabelSelector]()) {
			// A selector whose only field was dropped would select everything.
			closed = append(closed, complete(&property, nested, append(slices.Clone(path), name))...)
		}
		s.Properties[name] = property
	}
	return closed
}

func jsonName(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return name
}

// ownStruct returns the struct of our API that t is, points to or lists.
func ownStruct(t reflect.Type) (reflect.Type, bool) {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	return t, t.Kind() == reflect.Struct && t.PkgPath() == reflect.TypeFor[v1alpha1.Topic]().PkgPath()
}

// configSchema has a property for each key. Values are nullable, because the API server would otherwise drop a key
// that a template left empty, and the default would apply in silence.
func configSchema(description string) schema {
	config := schema{Type: "object", Description: description, XPreserveUnknownFields: new(true), Properties: map[string]schema{}}
	for _, key := range v1alpha1.ConfigKeys() {
		property := schema{Nullable: true, Description: fmt.Sprintf("%s Takes %s. Default: %s.", key.Doc, accepts(key), defaultOf(key))}
		switch key.Type {
		case v1alpha1.ConfigInt, v1alpha1.ConfigLong:
			property.XIntOrString = true
		case v1alpha1.ConfigString:
			property.Type = "string"
		default: // OpenAPI has no boolean-or-string, number-or-string or list-or-string.
			property.XPreserveUnknownFields = new(true)
		}
		config.Properties[key.Name] = property
	}
	return config
}

// accepts says in words which values a key takes.
func accepts(key v1alpha1.ConfigKey) string {
	switch {
	case key.Unsupported != "":
		return "only its default, because " + key.Unsupported
	case key.Type == v1alpha1.ConfigBoolean:
		return "true or false"
	case key.Type == v1alpha1.ConfigString:
		return "one of " + strings.Join(key.Values, ", ")
	case key.Type == v1alpha1.ConfigList:
		return "a comma-separated list of " + strings.Join(key.Values, " and ")
	case key.Type == v1alpha1.ConfigDouble:
		return "a number " + key.Range()
	case key.Unit == v1alpha1.Milliseconds:
		return "a duration, in whole milliseconds " + key.Range()
	case key.Unit == v1alpha1.Bytes:
		return "a size, in whole bytes " + key.Range()
	}
	return "a whole number " + key.Range()
}

func defaultOf(key v1alpha1.ConfigKey) string {
	switch {
	case key.Name == "min.insync.replicas":
		return "1, or 2 from three replicas up"
	case key.Name == "flush.messages":
		return "1 where min.insync.replicas is 1, otherwise 2^63-1"
	case key.Default == "9223372036854775807":
		return "2^63-1"
	case key.Default == "":
		return "empty"
	}
	return key.Default
}

//go:build interop

package interop

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A step is one request of the script. The same case may be tried in many versions.
type step struct {
	api     kmsg.Key
	version int16
	name    string
}

// A tree is an answer in a form that can be compared: leaves are strings, structs
// are keyed by field, and lists by "[name]" of each element, so their order is free.
type tree map[string]any

// A transcript is what one broker answered.
type transcript struct {
	steps   []step
	answers []tree
	// aliases stand for values that rightly differ between brokers, such as ports and random ids.
	aliases map[string]string
	// coined counts the aliases that the current answer brought.
	coined int
}

var (
	// nameFields identify an element of a list.
	nameFields = []string{"Topic", "Partition", "Group", "Key", "ResourceType", "ResourceName", "Name", "MemberID", "InstanceID", "ApiKey"}
	// ownFields hold a value that each broker chooses for itself. An alias tells where the value
	// first appeared, so two answers must still agree on which of these values are the same.
	ownFields = []string{"Port", "ClusterID", "TopicID", "ProducerID", "Dir", "MemberID", "LeaderID"}
	// looseFields vary from moment to moment, or are prose. It is compared whether they have a value.
	looseFields = []string{"TotalBytes", "UsableBytes", "LogAppendTime", "SessionID", "ErrorMessage"}
	// noValue matches what stands for "none".
	noValue = regexp.MustCompile(`^(-1|0|""|null|\[0( 0)*\])$`)
	// uuidSuffix ends the member ids that brokers make.
	uuidSuffix = regexp.MustCompile(`-[0-9a-f-]{36}"$`)
)

func (tr *transcript) record(s step, response kmsg.Response) {
	tr.coined = 0
	answer := tree{"Connection": "closed"}
	if response != nil {
		answer = tree{"Connection": "open", "Answer": tr.convert("", reflect.ValueOf(response))}
	}
	tr.steps, tr.answers = append(tr.steps, s), append(tr.answers, answer)
}

func (tr *transcript) convert(field string, v reflect.Value) any {
	switch {
	case v.Kind() == reflect.Pointer && v.IsNil():
		return "null"
	case v.Kind() == reflect.Pointer:
		return tr.convert(field, v.Elem())
	case v.Kind() == reflect.Struct:
		fields := tree{}
		for f, value := range v.Fields() {
			if f.IsExported() {
				fields[f.Name] = tr.convert(f.Name, value)
			}
		}
		return fields
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Struct:
		list := tree{}
		for i := range v.Len() {
			element := tr.convert(field, v.Index(i)).(tree)
			name := elementName(element)
			for list[name] != nil {
				name += "'"
			}
			list[name] = element
		}
		return list
	case v.Kind() == reflect.Slice && v.IsNil() && field == "RecordBatches":
		return "null" // some clients fail on null where they expect no records
	case v.Kind() == reflect.String, v.Type() == reflect.TypeFor[[]byte]():
		return tr.leaf(field, fmt.Sprintf("%q", v))
	default:
		return tr.leaf(field, fmt.Sprint(v))
	}
}

func elementName(element tree) string {
	var parts []string
	for _, field := range nameFields {
		if value, ok := element[field].(string); ok {
			parts = append(parts, strings.Trim(value, `"`))
		}
	}
	return "[" + strings.Join(parts, " ") + "]"
}

func (tr *transcript) leaf(field, value string) string {
	switch {
	case field == "ErrorMessage" && noValue.MatchString(value):
		return "null"
	case slices.Contains(looseFields, field) && !noValue.MatchString(value):
		return "some"
	// Kafka counts producer ids up from 0.
	case !slices.Contains(ownFields, field), noValue.MatchString(value) && (field != "ProducerID" || value != "0"):
		return value
	}
	if tr.aliases[value] == "" {
		tr.coined++
		tr.aliases[value] = fmt.Sprintf("#%d.%d", len(tr.steps), tr.coined)
		if id := uuidSuffix.FindStringIndex(value); id != nil {
			tr.aliases[value] = value[1:id[0]] + tr.aliases[value]
		}
	}
	return tr.aliases[value]
}

// A difference is one place where two answers disagree.
type difference struct {
	step
	path            []string
	kafka, cordwood string
}

func compareTrees(path []string, kafka, cordwood any, found func(path []string, kafka, cordwood string)) {
	a, aIsTree := kafka.(tree)
	b, bIsTree := cordwood.(tree)
	if aIsTree && bIsTree {
		keys := slices.Sorted(maps.Keys(a))
		for key := range b {
			if a[key] == nil {
				keys = append(keys, key)
			}
		}
		for _, key := range keys {
			compareTrees(append(slices.Clip(path), key), a[key], b[key], found)
		}
	} else if left, right := fmt.Sprint(kafka), fmt.Sprint(cordwood); left != right {
		found(path, left, right)
	}
}

func compareTranscripts(kafka, cordwood *transcript) ([]difference, error) {
	if !slices.Equal(kafka.steps, cordwood.steps) {
		return nil, fmt.Errorf("the script took different ways:\nKafka: %v\nCordwood: %v", kafka.steps, cordwood.steps)
	}
	var differences []difference
	for i, s := range kafka.steps {
		a, b := kafka.answers[i], cordwood.answers[i]
		if a["Connection"] != b["Connection"] {
			a, b = tree{"Connection": a["Connection"]}, tree{"Connection": b["Connection"]}
		}
		compareTrees(nil, a, b, func(path []string, left, right string) {
			differences = append(differences, difference{s, path, left, right})
		})
	}
	return differences, nil
}

// field is what the compatibility page calls the difference: the innermost field, or list
// if an element is missing. A config's own name goes before those of its fields.
func (d difference) field() string {
	last := len(d.path) - 1
	if strings.HasPrefix(d.path[last], "[") {
		last--
	}
	if i := slices.Index(d.path, "Configs"); i >= 0 && i < last {
		return strings.Trim(d.path[i+1], "[]") + " " + d.path[i+2]
	}
	return d.path[last]
}

func (d difference) String() string {
	return fmt.Sprintf("%s v%d, %s, `%s` at %s: Kafka %.200s, Cordwood %.200s",
		d.api.Name(), d.version, d.name, d.field(), strings.Join(d.path[min(1, len(d.path)-1):], "."), d.kafka, d.cordwood)
}

package v1alpha1

import (
	"strconv"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation"
)

func TestRefusalsNameTheCause(t *testing.T) {
	for spec, want := range map[string]string{
		`{"config": {"retension.ms": 1}}`:                     "did you mean retention.ms?",
		`{"config": {"log.segment.bytes": 1}}`:                "did you mean segment.bytes?",
		`{"config": {"retention.ms": "1M"}}`:                  `ambiguous unit "M"`,
		`{"config": {"retention.bytes": "1GB"}}`:              `ambiguous unit "GB"`,
		`{"config": {"retention.ms": 9.223372036854776e+18}}`: "in quotes",
		`{"config": {"retention.ms": null}}`:                  "is no value",
		`{"config": {"remote.storage.enable": true}}`:         "no tiered storage",
		`{"config": {"segment.bytes": "0.0001Mi"}}`:           "not a whole number of bytes",
		`{"confg": {}}`:                       "spec.confg: unknown field",
		`{"partitions": "3"}`:                 "spec.partitions: cannot be this string",
		`{"storage": {"volumes": 1.5}}`:       "spec.storage.volumes: cannot be this number 1.5",
		`{"replicas": 3, "daemons": 2}`:       "spec.daemons: must be from 3",
		`{"topicName": "a/b"}`:                `contains '/'`,
		`{"topicName": "__consumer_offsets"}`: "is made for you",
		`{"config": {"max.compaction.lag.ms": 1, "min.compaction.lag.ms": 2}}`: "cannot exceed",
	} {
		var topic Topic
		if err := topic.UnmarshalJSON([]byte(`{"metadata": {"name": "orders"}, "spec": ` + spec + `}`)); err != nil {
			t.Errorf("%s would break a list of all Topics: %v", spec, err)
		}
		if _, err := topic.Resolve(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", spec, err, want)
		}
	}
}

// FuzzConfigValue requires that what is accepted is in range, and means the same when it is read again.
func FuzzConfigValue(f *testing.F) {
	for i, key := range configKeys {
		for _, text := range []string{key.Default, "1h30m", "1.5Gi", "6.048e+08", "delete, compact", "0.0005"} {
			f.Add(uint8(i), text)
		}
	}
	f.Fuzz(func(t *testing.T, index uint8, text string) {
		key := configKeys[int(index)%len(configKeys)]
		value, err := ParseConfigValue(key.Name, text)
		if err != nil {
			if !strings.Contains(err.Error(), key.Name) {
				t.Fatalf("the refusal of %s does not name it: %v", key.Name, err)
			}
			return
		}
		if again, err := ParseConfigValue(key.Name, value); again != value || err != nil {
			t.Fatalf("%s: %q gives %q, which gives %q and %v", key.Name, text, value, again, err)
		}
		if key.Type == ConfigInt || key.Type == ConfigLong {
			if number, err := strconv.ParseInt(value, 10, 64); err != nil || number < key.Min || number > key.Max {
				t.Fatalf("%s: %q gives %q", key.Name, text, value)
			}
		}
	})
}

func FuzzNames(f *testing.F) {
	f.Add("orders", "orders.v1")
	f.Add("a.b", "a-b")
	f.Add(strings.Repeat("a", 252)+"1", strings.Repeat("a", 252)+"2")
	f.Add(strings.Repeat("a", 37)+"."+strings.Repeat("b", 30), "1")
	f.Fuzz(func(t *testing.T, a, b string) {
		if a == b || validation.IsDNS1123Subdomain(a) != nil || validation.IsDNS1123Subdomain(b) != nil {
			return
		}
		if StatefulSetName(a) == StatefulSetName(b) || TopicLabelValue(a) == TopicLabelValue(b) {
			t.Errorf("%s and %s share their children's names", a, b)
		}
		for _, problems := range [][]string{
			validation.IsDNS1123Label(DaemonName(a, MaxDaemons-1)), validation.IsValidLabelValue(TopicLabelValue(a)),
			validation.IsDNS1123Subdomain(PartitionName(a, MaxPartitions-1)),
		} {
			if problems != nil {
				t.Errorf("%s: %v", a, problems)
			}
		}
	})
}

package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/storaged/internal/group"
)

// Settings is a daemon's own configuration, which Kafka calls broker config.
type Settings struct {
	// NodeID is negative until it is set or learnt.
	NodeID  int32
	LogDirs []string

	DefaultPartitions, OffsetsPartitions int32
	AutoCreateTopics, DeleteTopics       bool
	ProducerIDExpiration                 time.Duration
	Groups                               group.Config

	MaxConnections, MaxRequestBytes, InFlightBytes  int
	FetchMaxBytes, DecompressedBytes, ProducerBytes int
	MaxIdle                                         time.Duration
	// WritebackBytes is that of each log, or 0.
	WritebackBytes int64

	// topicDefaults holds the topic configs that were given a default, by topic key.
	topicDefaults map[string]string
	// given holds the broker keys that were set.
	given map[string]bool
}

// MaxPartitions bounds the partitions of one topic.
const MaxPartitions = 10_000

// ErrUnknownSetting is returned for a key that this daemon has no use for.
var ErrUnknownSetting = errors.New("not a setting of this daemon: docs/standalone.md lists them")

// NewSettings returns the defaults for a daemon that may use this much memory
// and this many sockets.
func NewSettings(memoryBytes, sockets int) *Settings {
	const bytesPerConnection = 48 << 10
	s := &Settings{
		NodeID: -1, DefaultPartitions: 1, OffsetsPartitions: 50, DeleteTopics: true,
		ProducerIDExpiration: 24 * time.Hour,
		Groups:               group.DefaultConfig(),
		MaxConnections:       min(memoryBytes/bytesPerConnection, sockets),
		MaxRequestBytes:      min(memoryBytes/8, 100<<20),
		InFlightBytes:        memoryBytes / 4,
		FetchMaxBytes:        55 << 20,
		DecompressedBytes:    memoryBytes / 8,
		ProducerBytes:        memoryBytes / 16,
		MaxIdle:              10 * time.Minute,
		topicDefaults:        map[string]string{},
		given:                map[string]bool{},
	}
	s.Groups.MaxBytes = int64(memoryBytes / 8)
	return s
}

// setting is a broker key that is not the default of a topic config.
type setting struct {
	kind v1alpha1.ConfigType
	get  func() string
	set  func(text string) error
}

func (s *Settings) table() map[string]setting {
	const ms, minute = int64(time.Millisecond), int64(time.Minute)
	return map[string]setting{
		"node.id":                             number(&s.NodeID, 0, 1),
		"broker.id":                           number(&s.NodeID, 0, 1),
		"num.partitions":                      number(&s.DefaultPartitions, 1, 1),
		"offsets.topic.num.partitions":        number(&s.OffsetsPartitions, 1, 1),
		"auto.create.topics.enable":           boolean(&s.AutoCreateTopics),
		"delete.topic.enable":                 boolean(&s.DeleteTopics),
		"producer.id.expiration.ms":           number(&s.ProducerIDExpiration, 1, ms),
		"group.min.session.timeout.ms":        number(&s.Groups.MinSessionTimeout, 0, ms),
		"group.max.session.timeout.ms":        number(&s.Groups.MaxSessionTimeout, 1, ms),
		"group.initial.rebalance.delay.ms":    number(&s.Groups.InitialRebalanceDelay, 0, ms),
		"group.max.size":                      number(&s.Groups.MaxGroupSize, 1, 1),
		"offset.metadata.max.bytes":           number(&s.Groups.MaxMetadataBytes, 0, 1),
		"offsets.retention.minutes":           number(&s.Groups.OffsetsRetention, 1, minute),
		"offsets.retention.check.interval.ms": number(&s.Groups.RetentionCheckInterval, 1, ms),
		"offsets.commit.timeout.ms":           number(&s.Groups.CommitTimeout, 1, ms),
		"max.connections":                     number(&s.MaxConnections, 1, 1),
		"connections.max.idle.ms":             number(&s.MaxIdle, 1, ms),
		"socket.request.max.bytes":            number(&s.MaxRequestBytes, 1024, 1),
		"queued.max.request.bytes":            number(&s.InFlightBytes, 1<<20, 1),
		"fetch.max.bytes":                     number(&s.FetchMaxBytes, 1024, 1),
	}
}

// number is a setting whose field holds the key's value times scale.
func number[T ~int | ~int32 | ~int64](field *T, least, scale int64) setting {
	most := min(math.MaxInt32, math.MaxInt64/scale)
	return setting{
		kind: v1alpha1.ConfigInt,
		get:  func() string { return strconv.FormatInt(int64(*field)/scale, 10) },
		set: func(text string) error {
			value, err := strconv.ParseInt(text, 10, 64)
			if err != nil || value < least {
				return fmt.Errorf("%q is not a whole number of at least %d", text, least)
			}
			if value > most {
				return fmt.Errorf("%d is above the most, %d", value, most)
			}
			*field = T(value * scale)
			return nil
		},
	}
}

func boolean(field *bool) setting {
	return setting{
		kind: v1alpha1.ConfigBoolean,
		get:  func() string { return strconv.FormatBool(*field) },
		set: func(text string) error {
			if *field = strings.EqualFold(text, "true"); !*field && !strings.EqualFold(text, "false") {
				return fmt.Errorf("%q is neither true nor false", text)
			}
			return nil
		},
	}
}

// coarseKeys give a topic default in a larger unit. As in Kafka, a finer key
// wins, so they are listed, and applied, from the coarsest.
var coarseKeys = []struct {
	name, topicKey string
	unit           time.Duration
}{
	{"log.retention.hours", "retention.ms", time.Hour},
	{"log.roll.hours", "segment.ms", time.Hour},
	{"log.roll.jitter.hours", "segment.jitter.ms", time.Hour},
	{"log.retention.minutes", "retention.ms", time.Minute},
}

// Apply takes values by Kafka's broker keys, and returns the keys that mean
// nothing to this daemon.
func (s *Settings) Apply(values map[string]string) (unknown []string, err error) {
	rest := maps.Clone(values)
	for _, coarse := range coarseKeys {
		text, given := rest[coarse.name]
		if !given {
			continue
		}
		delete(rest, coarse.name)
		count, err := strconv.ParseInt(strings.TrimSpace(text), 10, 32)
		if err != nil {
			return nil, fmt.Errorf("%s: %q is not a whole number", coarse.name, text)
		}
		if err := s.setTopicDefault(coarse.topicKey, strconv.FormatInt(max(count*coarse.unit.Milliseconds(), -1), 10)); err != nil {
			return nil, fmt.Errorf("%s: %w", coarse.name, err)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(rest)) {
		if err := s.set(key, strings.TrimSpace(rest[key])); errors.Is(err, ErrUnknownSetting) {
			unknown = append(unknown, key)
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", key, err)
		}
	}
	return unknown, s.validate()
}

func (s *Settings) set(key, text string) error {
	if setting, known := s.table()[key]; known {
		s.given[key] = true
		return setting.set(text)
	}
	for _, topicKey := range v1alpha1.ConfigKeys() {
		if topicKey.BrokerKey == key && key != "" {
			return s.setTopicDefault(topicKey.Name, text)
		}
	}
	return ErrUnknownSetting
}

func (s *Settings) setTopicDefault(key, text string) (err error) {
	s.topicDefaults[key], err = v1alpha1.ParseConfigValue(key, text)
	return err
}

func (s *Settings) validate() error {
	if s.MaxRequestBytes > s.InFlightBytes {
		return fmt.Errorf("socket.request.max.bytes (%d) is above queued.max.request.bytes (%d): lower the one or raise the other",
			s.MaxRequestBytes, s.InFlightBytes)
	}
	if max(s.DefaultPartitions, s.OffsetsPartitions) > MaxPartitions {
		return fmt.Errorf("num.partitions and offsets.topic.num.partitions may be at most %d", MaxPartitions)
	}
	return errors.Join(s.Groups.Validate(), v1alpha1.ValidateConfig(s.topicDefaults))
}

// Describe returns every broker config, sorted by name. On Kubernetes the
// replication factor is that of a Topic which states none.
func (s *Settings) Describe() []ConfigEntry {
	entries := []ConfigEntry{
		{Name: "log.dirs", Value: strings.Join(s.LogDirs, ","), Type: v1alpha1.ConfigString, Origin: FromDaemon},
		{Name: "default.replication.factor", Value: "1", Type: v1alpha1.ConfigInt},
	}
	for name, setting := range s.table() {
		entry := ConfigEntry{Name: name, Value: setting.get(), Type: setting.kind}
		if s.given[name] || name == "broker.id" && s.given["node.id"] {
			entry.Origin = FromDaemon
		}
		entries = append(entries, entry)
	}
	for _, entry := range s.DescribeTopic(nil, 1) {
		if key, _ := v1alpha1.LookupConfigKey(entry.Name); key.BrokerKey != "" {
			entry.Name, entry.Overridden = key.BrokerKey, nil
			entries = append(entries, entry)
		}
	}
	slices.SortFunc(entries, func(a, b ConfigEntry) int { return cmp.Compare(a.Name, b.Name) })
	return entries
}

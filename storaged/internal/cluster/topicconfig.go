package cluster

import (
	"fmt"
	"maps"
	"strconv"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/storaged/internal/partlog"
	"github.com/cordwood-io/cordwood/storaged/internal/replication"
)

const (
	minInSyncKey       = "min.insync.replicas"
	flushMessagesKey   = "flush.messages"
	uncleanElectionKey = "unclean.leader.election.enable"
)

// Origin says where a config's value was set.
type Origin int8

// The origins, weakest first.
const (
	FromDefault Origin = iota
	FromDaemon
	FromTopic
)

// ConfigEntry is one config with the value that is in force.
type ConfigEntry struct {
	Name, Value, Doc string
	Type             v1alpha1.ConfigType
	Origin           Origin
	// Overridden holds the values that this one hides, strongest first.
	Overridden []ConfigEntry
}

// withDefaults returns the keys that the topic or the daemon sets.
func (s *Settings) withDefaults(topicConfig map[string]string) map[string]string {
	config := maps.Clone(s.topicDefaults)
	maps.Copy(config, topicConfig)
	return config
}

// ValidateTopic checks the rules that span a topic's keys and the daemon's defaults.
func (s *Settings) ValidateTopic(topicConfig map[string]string) error {
	return v1alpha1.ValidateConfig(s.withDefaults(topicConfig))
}

// ReplicaConfig turns a topic's config into what its replicas run with.
func (s *Settings) ReplicaConfig(topicConfig map[string]string) (replication.Config, error) {
	config := replication.Config{Log: partlog.DefaultConfig()}
	for key, text := range s.withDefaults(topicConfig) {
		value, err := v1alpha1.ParseConfigValue(key, text)
		if err != nil {
			return config, err
		}
		switch key {
		case minInSyncKey:
			config.MinInSync, err = strconv.Atoi(value)
		case uncleanElectionKey:
			config.UncleanElection, err = strconv.ParseBool(value)
		default:
			// A valid key that the log does not know is accepted only at its default.
			_, err = config.Log.Set(key, value)
			config.FlushMessagesSet = config.FlushMessagesSet || key == flushMessagesKey
		}
		if err != nil {
			return config, fmt.Errorf("%s: %w", key, err)
		}
	}
	return config, nil
}

// DescribeTopic returns every config of a topic, sorted by name.
func (s *Settings) DescribeTopic(topicConfig map[string]string, replicas int32) []ConfigEntry {
	minInSync := v1alpha1.DefaultMinInSync(replicas)
	defaults := map[string]string{minInSyncKey: strconv.Itoa(int(minInSync))}
	if set, err := strconv.ParseInt(s.withDefaults(topicConfig)[minInSyncKey], 10, 32); err == nil {
		minInSync = min(int32(set), replicas)
	}
	defaults[flushMessagesKey] = strconv.FormatInt(v1alpha1.DefaultFlushMessages(minInSync), 10)

	var entries []ConfigEntry
	for _, key := range v1alpha1.ConfigKeys() {
		entry := ConfigEntry{Name: key.Name, Value: key.Default, Doc: key.Doc, Type: key.Type}
		if value, ours := defaults[key.Name]; ours {
			entry.Value = value
		}
		for origin, values := range []map[string]string{FromDaemon: s.topicDefaults, FromTopic: topicConfig} {
			if value, set := values[key.Name]; set {
				entry.Overridden = append([]ConfigEntry{{Value: entry.Value, Origin: entry.Origin}}, entry.Overridden...)
				entry.Value, entry.Origin = value, Origin(origin)
			}
		}
		entries = append(entries, entry)
	}
	return entries
}

package cluster

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/storaged/internal/partlog"
)

func settingsWith(t *testing.T, values map[string]string) *Settings {
	t.Helper()
	s := NewSettings(1<<30, 1000)
	if unknown, err := s.Apply(values); err != nil || len(unknown) > 0 {
		t.Fatalf("Apply(%v): unknown %v, error %v", values, unknown, err)
	}
	return s
}

func entryOf(t *testing.T, entries []ConfigEntry, name string) ConfigEntry {
	t.Helper()
	i := slices.IndexFunc(entries, func(e ConfigEntry) bool { return e.Name == name })
	if i < 0 {
		t.Fatalf("%s is not described", name)
	}
	return entries[i]
}

func TestTheFinestRetentionKeyWins(t *testing.T) {
	for want, values := range map[string]map[string]string{
		"3600000": {"log.retention.hours": "1"},
		"120000":  {"log.retention.hours": "1", "log.retention.minutes": "2"},
		"5":       {"log.retention.hours": "1", "log.retention.minutes": "2", "log.retention.ms": "5"},
		"-1":      {"log.retention.hours": "-1"},
	} {
		if got := entryOf(t, settingsWith(t, values).DescribeTopic(nil, 1), "retention.ms").Value; got != want {
			t.Errorf("%v: retention.ms is %s, want %s", values, got, want)
		}
	}
}

func TestSettingsTakeKafkasUnits(t *testing.T) {
	s := settingsWith(t, map[string]string{"offsets.retention.minutes": " 2 ", "connections.max.idle.ms": "1500", "auto.create.topics.enable": "TRUE"})
	if s.Groups.OffsetsRetention != 2*time.Minute || s.MaxIdle != 1500*time.Millisecond || !s.AutoCreateTopics {
		t.Errorf("got %+v", s)
	}
	if got := entryOf(t, s.Describe(), "offsets.retention.minutes"); got.Value != "2" || got.Origin != FromDaemon {
		t.Errorf("described as %+v", got)
	}
}

func TestBadSettingsNameTheirKey(t *testing.T) {
	for key, value := range map[string]string{
		"num.partitions": "0", "node.id": "2147483648", "delete.topic.enable": "yes", "log.segment.bytes": "12",
		"log.retention.hours": "1.5", "socket.request.max.bytes": "2000000000", "offsets.topic.num.partitions": "10001",
	} {
		if _, err := NewSettings(1<<30, 1000).Apply(map[string]string{key: value}); err == nil || !strings.Contains(err.Error(), key) {
			t.Errorf("%s=%s: error %v", key, value, err)
		}
	}
	if unknown, err := NewSettings(1<<30, 1000).Apply(map[string]string{"zookeeper.connect": "x", "": "y"}); err != nil || len(unknown) != 2 {
		t.Errorf("unknown keys: %q, error %v", unknown, err)
	}
}

func TestATopicsConfigHidesTheDaemonsAndTheDefault(t *testing.T) {
	s := settingsWith(t, map[string]string{"log.segment.bytes": "2048"})
	got := entryOf(t, s.DescribeTopic(map[string]string{"segment.bytes": "4096"}, 1), "segment.bytes")
	if got.Value != "4096" || got.Origin != FromTopic || len(got.Overridden) != 2 ||
		got.Overridden[0].Value != "2048" || got.Overridden[1].Value != "1073741824" {
		t.Errorf("got %+v", got)
	}
}

func TestARecordIsOnASecondDaemonOrOnTheDisk(t *testing.T) {
	const never = "9223372036854775807"
	for _, c := range []struct {
		replicas         int32
		config           map[string]string
		minInSync, flush string
	}{
		{1, nil, "1", "1"},
		{2, nil, "1", "1"},
		{3, nil, "2", never},
		{3, map[string]string{minInSyncKey: "1"}, "1", "1"},
		{1, map[string]string{minInSyncKey: "2"}, "2", "1"},
	} {
		entries := settingsWith(t, nil).DescribeTopic(c.config, c.replicas)
		if m, f := entryOf(t, entries, minInSyncKey).Value, entryOf(t, entries, flushMessagesKey).Value; m != c.minInSync || f != c.flush {
			t.Errorf("%d replicas, %v: min.insync.replicas %s and flush.messages %s, want %s and %s", c.replicas, c.config, m, f, c.minInSync, c.flush)
		}
	}
}

// A key that the log does not know would be accepted and do nothing.
func TestEveryAcceptedTopicConfigIsHonoured(t *testing.T) {
	for _, key := range v1alpha1.ConfigKeys() {
		config := partlog.DefaultConfig()
		known, err := config.Set(key.Name, key.Default)
		if err != nil {
			t.Errorf("%s=%s: %v", key.Name, key.Default, err)
		}
		if !known && key.Unsupported == "" && key.Name != minInSyncKey && key.Name != uncleanElectionKey {
			t.Errorf("%s is accepted, but nothing reads it", key.Name)
		}
		if config != partlog.DefaultConfig() && key.Name != flushMessagesKey {
			t.Errorf("the documented default of %s, %s, is not the log's", key.Name, key.Default)
		}
	}
}

func TestEverySettingIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../../docs/standalone.md")
	if err != nil {
		t.Fatal(err)
	}
	for name := range NewSettings(1<<30, 1000).table() {
		if !strings.Contains(string(page), "`"+name+"`") {
			t.Errorf("docs/standalone.md lacks %s", name)
		}
	}
}

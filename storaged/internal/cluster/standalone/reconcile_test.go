package standalone

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/internal/kafkaid"
	"github.com/cordwood-io/cordwood/storaged/internal/cluster"
	"github.com/cordwood-io/cordwood/storaged/internal/logdirs"
	"github.com/cordwood-io/cordwood/storaged/internal/partlog"
)

var ours, theirs, diskA, diskB = kafkaid.New(), kafkaid.New(), kafkaid.New(), kafkaid.New()

func held(topic string, id kafkaid.ID, partitions ...int32) (copies []logdirs.Held) {
	for _, index := range partitions {
		copies = append(copies, logdirs.Held{ID: partlog.ID{Topic: topic, Partition: index}, TopicID: id})
	}
	return copies
}

func TestTheCatalogFollowsTheDisk(t *testing.T) {
	short, keepAll := map[string]string{"retention.ms": "1"}, adoptedConfig("t")
	known := entry{ID: ours, Partitions: 2, Config: short}
	both := []kafkaid.ID{diskA, diskB}
	for name, c := range map[string]struct {
		stored entry
		disk   onDisk
		want   entry
	}{
		"nothing changed":            {known, onDisk{held("t", ours, 0, 1), both}, known},
		"a crash cut creation short": {known, onDisk{held("t", ours, 0), both}, known},
		"a disk is absent":           {known, onDisk{held("t", ours, 0), both[:1]}, entry{ID: ours, Partitions: 2, Config: short, Elsewhere: []int32{1}}},
		"it is still absent":         {entry{ID: ours, Partitions: 2, Elsewhere: []int32{1}}, onDisk{held("t", ours, 0), both}, entry{ID: ours, Partitions: 2, Elsewhere: []int32{1}}},
		"it is back":                 {entry{ID: ours, Partitions: 2, Elsewhere: []int32{1}}, onDisk{held("t", ours, 0, 1), both}, entry{ID: ours, Partitions: 2}},
		"Kafka added a partition":    {known, onDisk{held("t", ours, 0, 1, 2), both}, entry{ID: ours, Partitions: 3, Config: short}},
		"Kafka made the topic anew":  {known, onDisk{held("t", theirs, 0), both}, entry{ID: theirs, Partitions: 1, Config: keepAll}},
		"another topic took the name of one being deleted": {
			entry{ID: ours, Partitions: 1, Deleting: true}, onDisk{held("t", theirs, 0), both}, entry{ID: theirs, Partitions: 1, Config: keepAll},
		},
		"one broker's share is adopted": {
			entry{}, onDisk{held("t", theirs, 0, 2), both}, entry{ID: theirs, Partitions: 3, Config: keepAll, Elsewhere: []int32{1}},
		},
	} {
		stored := &catalog{Directories: both, Topics: map[string]entry{}}
		if !c.stored.ID.IsZero() {
			stored.Topics["t"] = c.stored
		}
		if next, _ := stored.reconciled(c.disk, 50); !reflect.DeepEqual(next.Topics["t"], c.want) {
			t.Errorf("%s: got %+v, want %+v", name, next.Topics["t"], c.want)
		}
	}
}

func TestAShareOfTheOffsetsTopicKeepsItsFullSize(t *testing.T) {
	empty := &catalog{Topics: map[string]entry{}}
	next, adopted := empty.reconciled(onDisk{held: slices.Concat(held(cluster.OffsetsTopic, theirs, 1, 4), held("backup", kafkaid.ID{}, 20240131))}, 50)
	if got := next.Topics[cluster.OffsetsTopic].Partitions; got != 50 || !slices.Equal(adopted, []string{cluster.OffsetsTopic}) {
		t.Errorf("%d partitions, adopted %q", got, adopted)
	}
}

func manifest(name string, partitions int32, retention string) Manifest {
	return Manifest{ResolvedTopic: v1alpha1.ResolvedTopic{KafkaName: name, Partitions: partitions, Config: map[string]string{"retention.ms": retention}}}
}

func TestOnlyAnEditedManifestOverridesAdminCalls(t *testing.T) {
	c := &catalog{Topics: map[string]entry{}}
	declare := func(m Manifest, partitions int32, retention string) {
		t.Helper()
		err := c.declare(m)
		if got := c.Topics["a.b"]; err != nil || got.Partitions != partitions || got.Config["retention.ms"] != retention {
			t.Fatalf("got %+v, error %v", got, err)
		}
	}
	declare(manifest("a.b", 1, "1000"), 1, "1000")
	altered := c.Topics["a.b"]
	altered.Partitions, altered.Config = 2, map[string]string{"retention.ms": "-1"}
	c.Topics["a.b"] = altered
	declare(manifest("a.b", 1, "1000"), 2, "-1")
	declare(manifest("a.b", 3, "2000"), 3, "2000")

	for want, m := range map[string]Manifest{
		"only grow": manifest("a.b", 2, "2000"), "collides": manifest("a_b", 1, "1"), "itself": manifest(cluster.OffsetsTopic, 1, "1"),
	} {
		if err := c.declare(m); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: error %v, want %q", m, err, want)
		}
	}
}

func TestACatalogIsNotTrustedBlindly(t *testing.T) {
	if _, err := parseCatalog([]byte(`{"version": 2, "topics": []}`)); !errors.Is(err, errNewerCatalog) {
		t.Errorf("a newer version gave %v", err)
	}
	for _, text := range []string{
		``, `{}`, `{"version": 1, "topics": {"t": {"partitions": 1}}}`,
		`{"version": 1, "topics": {"../t": {"id": "` + ours.String() + `", "partitions": 1}}}`,
		`{"version": 1, "topics": {"t": {"id": "` + ours.String() + `", "partitions": 2000000000}}}`,
	} {
		if _, err := parseCatalog([]byte(text)); err == nil || errors.Is(err, errNewerCatalog) {
			t.Errorf("%s gave %v", text, err)
		}
	}
}

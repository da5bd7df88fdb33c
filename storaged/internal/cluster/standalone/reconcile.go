package standalone

import (
	"fmt"
	"maps"
	"slices"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/internal/kafkaid"
	"github.com/cordwood-io/cordwood/storaged/internal/cluster"
	"github.com/cordwood-io/cordwood/storaged/internal/logdirs"
)

// adoptedConfig is for data whose settings only its Kafka knew: it removes nothing.
func adoptedConfig(name string) map[string]string {
	if name == cluster.OffsetsTopic {
		return offsetsConfig()
	}
	return map[string]string{"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
}

func offsetsConfig() map[string]string {
	return map[string]string{"cleanup.policy": "compact", "compression.type": "producer", "segment.bytes": "104857600"}
}

// onDisk is what the log directories show.
type onDisk struct {
	held        []logdirs.Held
	directories []kafkaid.ID
}

// reconciled returns the catalog brought in line with the disk, and the names
// of the topics that it did not know.
func (c *catalog) reconciled(disk onDisk, offsetsPartitions int32) (next *catalog, adopted []string) {
	next = &catalog{Version: catalogVersion, Revision: c.Revision, Directories: c.Directories, Topics: maps.Clone(c.Topics)}
	copies := map[string][]logdirs.Held{}
	for _, held := range disk.held {
		if held.ID.Partition < maxAdoptedPartitions {
			copies[held.ID.Topic] = append(copies[held.ID.Topic], held)
		}
	}
	for name, held := range copies {
		if e, known := next.Topics[name]; !known || !e.owns(held) {
			next.Topics[name] = adopt(name, held, offsetsPartitions)
			adopted = append(adopted, name)
		}
	}
	diskAbsent := slices.ContainsFunc(c.Directories, func(id kafkaid.ID) bool { return !slices.Contains(disk.directories, id) })
	for name, e := range next.Topics {
		next.Topics[name] = e.located(copies[name], diskAbsent || slices.Contains(adopted, name))
	}
	slices.Sort(adopted)
	return next, adopted
}

// owns reports whether the entry describes these copies, and not an earlier
// topic of the same name.
func (e entry) owns(held []logdirs.Held) bool {
	return slices.ContainsFunc(held, func(h logdirs.Held) bool { return h.TopicID == e.ID }) ||
		!e.Deleting && !slices.ContainsFunc(held, func(h logdirs.Held) bool { return !h.TopicID.IsZero() })
}

func adopt(name string, held []logdirs.Held, offsetsPartitions int32) entry {
	e := entry{ID: kafkaid.New(), Config: adoptedConfig(name)}
	for _, h := range slices.Backward(held) {
		e.Partitions = max(e.Partitions, h.ID.Partition+1)
		if !h.TopicID.IsZero() {
			e.ID = h.TopicID
		}
	}
	// One broker's share of the offsets topic does not show its size, on which
	// every group's partition depends.
	if name == cluster.OffsetsTopic && int(e.Partitions) > len(held) {
		e.Partitions = max(e.Partitions, offsetsPartitions)
	}
	return e
}

// located says which partitions are elsewhere. If lost is false, one that is
// missing and never was elsewhere is simply yet to be made.
func (e entry) located(held []logdirs.Held, lost bool) entry {
	here, known, wasElsewhere := map[int32]bool{}, e.Partitions, map[int32]bool{}
	for _, h := range held {
		here[h.ID.Partition] = true
		e.Partitions = max(e.Partitions, h.ID.Partition+1)
	}
	for _, index := range e.Elsewhere {
		wasElsewhere[index] = true
	}
	e.Elsewhere = nil
	for index := range e.Partitions {
		if !here[index] && (lost || wasElsewhere[index] || index >= known) {
			e.Elsewhere = append(e.Elsewhere, index)
		}
	}
	return e
}

// declare makes a topic what its manifest says, unless that manifest has been
// applied before: a restart must not undo an admin call, such as one that raised
// retention. The catalog must not be in use yet.
func (c *catalog) declare(m Manifest) error {
	e, exists := c.Topics[m.KafkaName]
	switch {
	case m.KafkaName == cluster.OffsetsTopic:
		return fmt.Errorf("%s: the daemon makes %s itself; remove this Topic", m.Origin, m.KafkaName)
	case !exists:
		for name := range c.Topics {
			if v1alpha1.TopicNameKey(name) == v1alpha1.TopicNameKey(m.KafkaName) {
				return fmt.Errorf("%s: topic %s collides with topic %s, because Kafka does not tell '.' from '_'; choose another name", m.Origin, m.KafkaName, name)
			}
		}
		e.ID = kafkaid.New()
	case e.Declared.is(m.Partitions, m.Config):
		return nil
	case m.Partitions < e.Partitions:
		return fmt.Errorf("%s: spec.partitions is %d, but topic %s has %d and partitions only grow; set it to %[4]d or more",
			m.Origin, m.Partitions, m.KafkaName, e.Partitions)
	}
	e.Partitions, e.Config, e.Declared = m.Partitions, m.Config, &declaration{m.Partitions, m.Config}
	c.Topics[m.KafkaName] = e
	return nil
}

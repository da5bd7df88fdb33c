package inspect

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/cordwood-io/cordwood/storaged/internal/logdirs"
	"github.com/cordwood-io/cordwood/storaged/internal/partlog"
	"github.com/cordwood-io/cordwood/storaged/internal/segment"
)

// smallFile is a kind of file that is read whole.
type smallFile struct {
	itemType string
	parse    func([]byte) ([]fmt.Stringer, error)
}

// smallFileKind tells a small file by its name.
func smallFileKind(name string) (smallFile, bool) {
	switch {
	case filepath.Ext(name) == segment.SnapshotSuffix:
		return smallFile{"producer", viewAll(partlog.ParseSnapshot, viewProducer)}, true
	case name == partlog.EpochsFile:
		return smallFile{"epoch", viewAll(partlog.ParseEpochs, func(e partlog.EpochEntry) fmt.Stringer { return epochView(e) })}, true
	case strings.HasSuffix(name, "-offset-checkpoint"):
		return smallFile{"checkpoint", viewAll(logdirs.ParseCheckpoint, viewCheckpoint)}, true
	case name == "partition.metadata":
		return smallFile{"property", parseTopicID}, true
	case name == logdirs.MetaFile:
		return smallFile{"property", parseMeta}, true
	}
	return smallFile{}, false
}

func viewAll[E any](parse func([]byte) ([]E, error), view func(E) fmt.Stringer) func([]byte) ([]fmt.Stringer, error) {
	return func(content []byte) (views []fmt.Stringer, err error) {
		entries, err := parse(content)
		for _, e := range entries {
			views = append(views, view(e))
		}
		return views, err
	}
}

type producerView struct {
	ID            int64 `json:"producerId,string"`
	Epoch         int16 `json:"producerEpoch"`
	LastSequence  int32 `json:"lastSequence"`
	LastOffset    int64 `json:"lastOffset"`
	LastTimestamp int64 `json:"lastTimestamp"`
}

func viewProducer(p partlog.Producer) fmt.Stringer {
	return producerView{p.ID, p.Epoch, p.LastSequence, p.LastOffset, p.LastTimestamp}
}

func (v producerView) String() string {
	return fmt.Sprintf("producer %d epoch %d: sequence %d at offset %d, %s", v.ID, v.Epoch, v.LastSequence, v.LastOffset, formatTime(v.LastTimestamp))
}

type epochView struct {
	Epoch       int32 `json:"leaderEpoch"`
	StartOffset int64 `json:"startOffset"`
}

func (v epochView) String() string {
	return fmt.Sprintf("leader epoch %d starts at offset %d", v.Epoch, v.StartOffset)
}

type checkpointView struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
}

func viewCheckpoint(e logdirs.CheckpointEntry) fmt.Stringer {
	return checkpointView{e.ID.Topic, e.ID.Partition, e.Offset}
}

func (v checkpointView) String() string {
	return fmt.Sprintf("%s-%d: offset %d", v.Topic, v.Partition, v.Offset)
}

type propertyView struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

func (v propertyView) String() string { return v.Key + " " + v.Value }

func parseTopicID(content []byte) ([]fmt.Stringer, error) {
	id, err := partlog.ParseTopicID(content)
	if err != nil {
		return nil, err
	}
	return []fmt.Stringer{propertyView{"topic_id", id.String()}}, nil
}

func parseMeta(content []byte) (views []fmt.Stringer, err error) {
	err = errors.New("it has no version line")
	for key, value := range logdirs.Properties(content) {
		views = append(views, propertyView{key, value})
		if key == "version" {
			err = nil
		}
	}
	return views, err
}

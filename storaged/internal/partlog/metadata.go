package partlog

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/cordwood-io/cordwood/internal/kafkaid"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
)

const metadataFile = "partition.metadata"

// ParseTopicID reads a partition.metadata.
func ParseTopicID(data []byte) (kafkaid.ID, error) {
	words := strings.Fields(strings.TrimRight(string(data), "\x00"))
	if len(words) != 4 || words[0] != "version:" || words[1] != "0" || words[2] != "topic_id:" {
		return kafkaid.ID{}, fmt.Errorf("want version 0 and a topic id, found %.60q", data)
	}
	id, err := kafkaid.Parse(words[3])
	if err == nil && id.IsZero() {
		err = errors.New("the topic id is zero")
	}
	return id, err
}

func encodeTopicID(id kafkaid.ID) []byte { return []byte("version: 0\ntopic_id: " + id.String()) }

// ReadTopicID returns the topic id of the partition in dir: zero if the file is missing or garbage.
func ReadTopicID(fsys vfs.FS, dir string) (kafkaid.ID, error) {
	data, err := readIfExists(fsys, filepath.Join(dir, metadataFile))
	return topicIDIn(data), err
}

func topicIDIn(data []byte) kafkaid.ID {
	if id, err := ParseTopicID(data); err == nil {
		return id
	}
	return kafkaid.ID{}
}

func readIfExists(fsys vfs.FS, path string) ([]byte, error) {
	data, err := vfs.ReadFile(fsys, path)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

func (l *Log) path(name string) string { return filepath.Join(l.dir.Path, name) }

// checkTopicID returns whether partition.metadata needs writing.
func (l *Log) checkTopicID() (unsaved bool, err error) {
	data, err := readIfExists(l.dir.FS, l.path(metadataFile))
	if err != nil {
		return false, err
	}
	switch found := topicIDIn(data); {
	case l.opts.TopicID.IsZero():
		l.opts.TopicID = found
	case !found.IsZero() && found != l.opts.TopicID:
		return false, fmt.Errorf("%w: its topic id is %s, not %s; move it away or delete it", ErrTopicIDMismatch, found, l.opts.TopicID)
	}
	return !l.opts.TopicID.IsZero() && !bytes.Equal(data, encodeTopicID(l.opts.TopicID)), nil
}

package logdirs

import (
	"fmt"
	"iter"
	"regexp"
	"strconv"
	"strings"

	"github.com/cordwood-io/cordwood/internal/kafkaid"
)

// meta is the content of meta.properties.
type meta struct {
	clusterID   string
	nodeID      int32 // -1 if unknown
	directoryID kafkaid.ID
	// zooKeeper marks version 0, which is kept: a Kafka that uses ZooKeeper starts on no other.
	zooKeeper bool
}

var (
	propertyLine   = regexp.MustCompile(`(?m)^[ \t]*([a-z.]+)[ \t]*[=:][ \t]*([[:graph:]]+)[ \t\r\x00]*$`)
	propertyEscape = regexp.MustCompile(`\\(.)`)
)

// Properties yields the keys and values of a meta.properties, passing over lines that are neither.
func Properties(data []byte) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for _, match := range propertyLine.FindAllStringSubmatch(string(data), -1) {
			if !yield(match[1], propertyEscape.ReplaceAllString(match[2], "$1")) {
				return
			}
		}
	}
}

// parseMeta takes whatever is still readable; a field that is not stays unset.
func parseMeta(data []byte) meta {
	m := meta{nodeID: -1}
	for key, value := range Properties(data) {
		switch key {
		case "cluster.id":
			m.clusterID = value
		case "node.id", "broker.id":
			if id, err := strconv.ParseInt(value, 10, 32); err == nil && id >= 0 {
				m.nodeID, m.zooKeeper = int32(id), key == "broker.id"
			}
		case "directory.id":
			if id, err := kafkaid.Parse(value); err == nil && !id.Reserved() {
				m.directoryID = id
			}
		}
	}
	return m
}

func (m meta) encode() []byte {
	nodeKey, version := "node.id", 1
	if m.zooKeeper {
		nodeKey, version = "broker.id", 0
	}
	return fmt.Appendf(nil, "cluster.id=%s\ndirectory.id=%s\n%s=%d\nversion=%d\n",
		strings.ReplaceAll(m.clusterID, `\`, `\\`), m.directoryID, nodeKey, m.nodeID, version)
}

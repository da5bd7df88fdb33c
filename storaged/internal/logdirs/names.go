package logdirs

import (
	"crypto/rand"
	"encoding/hex"
	"regexp"
	"strconv"
	"strings"

	"github.com/cordwood-io/cordwood/storaged/internal/partlog"
)

// Files at the top of a log directory.
const (
	MetaFile          = "meta.properties"
	CleanShutdownFile = ".kafka_cleanshutdown"
	lockFile          = ".lock"
	reserveFile       = ".cordwood_reserve"
)

// metadataTopic is Kafka's own log of brokers and topics. It is named like a partition and is none.
const metadataTopic = "__cluster_metadata"

var legalTopic = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

// legal reports whether id can name a directory, and only one that is ours to write.
func legal(id partlog.ID) bool {
	return id.Partition >= 0 && legalTopic.MatchString(id.Topic) && id.Topic != "." && id.Topic != ".." && id.Topic != metadataTopic
}

// ParsePartitionName reads a directory name such as "orders-3".
func ParsePartitionName(name string) (partlog.ID, bool) {
	dash := strings.LastIndexByte(name, '-')
	number, err := strconv.ParseInt(name[dash+1:], 10, 32)
	if dash < 0 || err != nil {
		return partlog.ID{}, false
	}
	id := partlog.ID{Topic: name[:dash], Partition: int32(number)}
	return id, legal(id) && id.String() == name
}

// A partition being removed has a name of Kafka's form, <topic>-<n>.<32 hex digits>-delete, so that
// Kafka would finish the job too. A fixed start of the digits tells ours from Kafka's.
const trashMark = "c02d300d"

var trashPattern = regexp.MustCompile(`-\d+\.` + trashMark + `[0-9a-f]{24}-delete$`)

func trashName(id partlog.ID) string {
	const maxName = 255
	suffix := "-" + strconv.Itoa(int(id.Partition)) + "." + trashMark + hex.EncodeToString([]byte(rand.Text()[:12])) + "-delete"
	return id.Topic[:min(len(id.Topic), maxName-len(suffix))] + suffix
}

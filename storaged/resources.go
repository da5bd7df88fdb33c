package storaged

import (
	"fmt"
	"os"
	"runtime/debug"
	"strconv"

	"github.com/cordwood-io/cordwood/storaged/internal/cluster"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
)

const (
	memoryLimitVariable = "MEMORY_LIMIT"
	// assumedMemory sizes the limits of a daemon that is told of no memory limit.
	assumedMemory = 1 << 30
	// A pod with no limit is told its node's memory, which is not all its own.
	mostMemory  = 4 << 30
	leastMemory = 32 << 20
	// otherDescriptors are kept back for listeners, peers and the runtime.
	otherDescriptors = 64
)

// defaultSettings sizes the daemon's limits from what the process may use. The
// operator sets MEMORY_LIMIT from the container's limit.
func defaultSettings() (*cluster.Settings, error) {
	memory, writeback := int64(assumedMemory), int64(0)
	if text, set := os.LookupEnv(memoryLimitVariable); set {
		var err error
		if memory, err = strconv.ParseInt(text, 10, 64); err != nil || memory < leastMemory {
			return nil, fmt.Errorf("MEMORY_LIMIT is %q: the daemon needs a number of bytes, at least %d (32Mi)", text, leastMemory)
		}
		// Unwritten pages count against the limit, and cannot be dropped to make room.
		writeback = min(memory, mostMemory) / 32
		if os.Getenv("GOMEMLIMIT") == "" {
			// The rest is for the program's text, the kernel's socket buffers and page cache.
			debug.SetMemoryLimit(memory / 8 * 5)
		}
	}
	// The file cache takes one half of the descriptors, and sockets the other.
	settings := cluster.NewSettings(int(min(memory, mostMemory)), max(vfs.DefaultCacheLimit()-otherDescriptors, 1))
	settings.WritebackBytes = writeback
	return settings, nil
}

package group

import (
	"errors"
	"fmt"
	"math"
	"time"
)

// Config holds the broker settings for groups.
type Config struct {
	MinSessionTimeout      time.Duration // group.min.session.timeout.ms
	MaxSessionTimeout      time.Duration // group.max.session.timeout.ms
	InitialRebalanceDelay  time.Duration // group.initial.rebalance.delay.ms
	MaxGroupSize           int           // group.max.size
	MaxMetadataBytes       int           // offset.metadata.max.bytes
	OffsetsRetention       time.Duration // offsets.retention.minutes
	RetentionCheckInterval time.Duration // offsets.retention.check.interval.ms
	CommitTimeout          time.Duration // offsets.commit.timeout.ms
	// MaxBytes is the memory for all groups of the cluster, with their members and offsets.
	MaxBytes int64
}

// DefaultConfig returns Kafka's defaults, and a quarter of a 128 MiB daemon's memory.
func DefaultConfig() Config {
	return Config{
		MinSessionTimeout:      6 * time.Second,
		MaxSessionTimeout:      30 * time.Minute,
		InitialRebalanceDelay:  3 * time.Second,
		MaxGroupSize:           math.MaxInt32,
		MaxMetadataBytes:       4096,
		OffsetsRetention:       7 * 24 * time.Hour,
		RetentionCheckInterval: 10 * time.Minute,
		CommitTimeout:          5 * time.Second,
		MaxBytes:               32 << 20,
	}
}

// Validate names each setting that is out of range.
func (c Config) Validate() error {
	var errs []error
	require := func(ok bool, setting, want string) {
		if !ok {
			errs = append(errs, fmt.Errorf("%s must be %s", setting, want))
		}
	}
	require(c.MinSessionTimeout >= 0, "group.min.session.timeout.ms", "0 or more")
	require(c.MaxSessionTimeout >= c.MinSessionTimeout, "group.max.session.timeout.ms", "at least group.min.session.timeout.ms")
	require(c.InitialRebalanceDelay >= 0, "group.initial.rebalance.delay.ms", "0 or more")
	require(c.MaxGroupSize > 0, "group.max.size", "positive")
	require(c.MaxMetadataBytes >= 0, "offset.metadata.max.bytes", "0 or more")
	require(c.OffsetsRetention > 0, "offsets.retention.minutes", "positive")
	require(c.RetentionCheckInterval > 0, "offsets.retention.check.interval.ms", "positive")
	require(c.CommitTimeout > 0, "offsets.commit.timeout.ms", "positive")
	require(c.MaxBytes > 0, "the memory for groups", "positive")
	return errors.Join(errs...)
}

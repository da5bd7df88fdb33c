package partlog

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/cordwood-io/cordwood/storaged/internal/batch"
)

// Config holds the topic configs that concern a log, each under its Kafka name. Start from DefaultConfig.
type Config struct {
	// Delete and Compact are cleanup.policy.
	Delete, Compact bool

	SegmentBytes, SegmentMs, SegmentJitterMs int64
	SegmentIndexBytes, IndexIntervalBytes    int64
	Preallocate                              bool

	RetentionMs, RetentionBytes, FileDeleteDelayMs int64

	DeleteRetentionMs, MinCompactionLagMs, MaxCompactionLagMs int64
	MinCleanableDirtyRatio                                    float64

	// FlushMessages is for the caller, which knows when an acknowledgement is due and calls Sync.
	FlushMessages, FlushMs int64

	MaxMessageBytes, MaxDecompressedMessageBytes int64
	LogAppendTime                                bool
	TimestampBeforeMaxMs, TimestampAfterMaxMs    int64

	// Recompress and Codec are compression.type.
	Recompress                     bool
	Codec                          batch.Codec
	GzipLevel, LZ4Level, ZstdLevel int64

	rules batch.Rules // set by Log.SetConfig
}

// DefaultConfig returns Kafka's defaults.
func DefaultConfig() Config {
	const day = 24 * 60 * 60 * 1000
	rules := batch.DefaultRules()
	return Config{
		Delete:       true,
		SegmentBytes: 1 << 30, SegmentMs: 7 * day, SegmentIndexBytes: 10 << 20, IndexIntervalBytes: 4096,
		RetentionMs: 7 * day, RetentionBytes: -1, FileDeleteDelayMs: 60_000,
		DeleteRetentionMs: day, MaxCompactionLagMs: never, MinCleanableDirtyRatio: 0.5,
		FlushMessages: never, FlushMs: never,
		MaxMessageBytes: int64(rules.MaxMessageBytes), MaxDecompressedMessageBytes: int64(rules.MaxDecompressedMessageBytes),
		TimestampBeforeMaxMs: rules.TimestampBeforeMaxMs, TimestampAfterMaxMs: rules.TimestampAfterMaxMs,
		GzipLevel: -1, LZ4Level: 9, ZstdLevel: 3,
	}
}

// Set changes one config, given as Kafka prints it. The caller has checked its range. known is false
// for a key that does not concern the log.
func (c *Config) Set(key, value string) (known bool, err error) {
	next := *c
	switch key {
	case "cleanup.policy":
		err = next.setPolicy(value)
	case "compression.type":
		next.Codec, next.Recompress, err = batch.ParseCompressionType(value)
	case "message.timestamp.type":
		if next.LogAppendTime = value == "LogAppendTime"; !next.LogAppendTime && value != "CreateTime" {
			err = fmt.Errorf("%q is neither CreateTime nor LogAppendTime", value)
		}
	case "min.cleanable.dirty.ratio":
		next.MinCleanableDirtyRatio, err = strconv.ParseFloat(value, 64)
	case "preallocate":
		next.Preallocate, err = strconv.ParseBool(value)
	default:
		field := next.integers()[key]
		if field == nil {
			return false, nil
		}
		*field, err = strconv.ParseInt(value, 10, 64)
	}
	if err == nil {
		*c = next
	}
	return true, err
}

func (c *Config) integers() map[string]*int64 {
	return map[string]*int64{
		"compression.gzip.level":          &c.GzipLevel,
		"compression.lz4.level":           &c.LZ4Level,
		"compression.zstd.level":          &c.ZstdLevel,
		"delete.retention.ms":             &c.DeleteRetentionMs,
		"file.delete.delay.ms":            &c.FileDeleteDelayMs,
		"flush.messages":                  &c.FlushMessages,
		"flush.ms":                        &c.FlushMs,
		"index.interval.bytes":            &c.IndexIntervalBytes,
		"max.compaction.lag.ms":           &c.MaxCompactionLagMs,
		"max.decompressed.message.bytes":  &c.MaxDecompressedMessageBytes,
		"max.message.bytes":               &c.MaxMessageBytes,
		"message.timestamp.after.max.ms":  &c.TimestampAfterMaxMs,
		"message.timestamp.before.max.ms": &c.TimestampBeforeMaxMs,
		"min.compaction.lag.ms":           &c.MinCompactionLagMs,
		"retention.bytes":                 &c.RetentionBytes,
		"retention.ms":                    &c.RetentionMs,
		"segment.bytes":                   &c.SegmentBytes,
		"segment.index.bytes":             &c.SegmentIndexBytes,
		"segment.jitter.ms":               &c.SegmentJitterMs,
		"segment.ms":                      &c.SegmentMs,
	}
}

func (c *Config) setPolicy(value string) error {
	c.Delete, c.Compact = false, false
	for word := range strings.SplitSeq(value, ",") {
		switch strings.TrimSpace(word) {
		case "delete":
			c.Delete = true
		case "compact":
			c.Compact = true
		case "":
		default:
			return fmt.Errorf("%q is neither delete nor compact", word)
		}
	}
	return nil
}

func (c *Config) batchRules() batch.Rules {
	levels := map[batch.Codec]int64{batch.Gzip: max(c.GzipLevel, 0), batch.LZ4: c.LZ4Level, batch.Zstd: c.ZstdLevel}
	return batch.Rules{
		MaxMessageBytes: int(c.MaxMessageBytes), MaxDecompressedMessageBytes: int(c.MaxDecompressedMessageBytes),
		Compacted: c.Compact, LogAppendTime: c.LogAppendTime,
		TimestampBeforeMaxMs: c.TimestampBeforeMaxMs, TimestampAfterMaxMs: c.TimestampAfterMaxMs,
		Recompress: c.Recompress, Compression: batch.Compression{Codec: c.Codec, Level: int(levels[c.Codec])},
	}
}

// rollAge returns the age above which a segment is rolled, given its share of the jitter.
func (c *Config) rollAge(jitter float64) int64 {
	age := c.SegmentMs
	if c.Compact {
		age = min(age, c.MaxCompactionLagMs)
	}
	return age - int64(jitter*float64(min(c.SegmentJitterMs, c.SegmentMs)))
}

// after returns the time that lies a delay after now, or never if that does not fit.
func after(now, delay int64) int64 { return now + min(delay, never-max(now, 0)) }

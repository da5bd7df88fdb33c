package v1alpha1

import (
	"math"
	"slices"
)

// ConfigType is a config's type, with the number that it has in Kafka's DescribeConfigs response.
type ConfigType int8

// The types that topic configs have.
const (
	ConfigBoolean ConfigType = 1
	ConfigString  ConfigType = 2
	ConfigInt     ConfigType = 3
	ConfigLong    ConfigType = 5
	ConfigDouble  ConfigType = 6
	ConfigList    ConfigType = 7
)

// ConfigUnit is what an integer config counts, which decides the suffixes that its value may have.
type ConfigUnit string

// The units of integer configs. A plain count has none.
const (
	Milliseconds ConfigUnit = "duration"
	Bytes        ConfigUnit = "size"
)

// ConfigKey describes one of Kafka's topic configs.
// +kubebuilder:object:generate=false
type ConfigKey struct {
	Name string
	// BrokerKey is the broker config that gives the default in Kafka, if there is one.
	BrokerKey string
	Type      ConfigType
	Unit      ConfigUnit
	// Default is Kafka's default, as Kafka prints it. See also DefaultMinInSync and DefaultFlushMessages.
	Default string
	// Min and Max bound a number. NotZero takes 0 out of that range.
	Min, Max int64
	NotZero  bool
	// Values are the words that a string or a list may hold.
	Values []string
	// Unsupported, if set, is why only Default is accepted.
	Unsupported string
	Doc         string
}

// ConfigKeys returns every topic config of Kafka 4.4, sorted by name.
func ConfigKeys() []ConfigKey { return slices.Clone(configKeys) }

// LookupConfigKey finds a topic config by its name.
func LookupConfigKey(name string) (ConfigKey, bool) {
	i := slices.IndexFunc(configKeys, func(key ConfigKey) bool { return key.Name == name })
	if i < 0 {
		return ConfigKey{}, false
	}
	return configKeys[i], true
}

// DefaultMinInSync is min.insync.replicas for a topic that does not set it.
func DefaultMinInSync(replicas int32) int32 {
	if replicas >= 3 {
		return 2
	}
	return 1
}

// DefaultFlushMessages is flush.messages for a topic that does not set it: a record acknowledged under acks=all is
// on a second daemon, or else on the disk.
func DefaultFlushMessages(minInSync int32) int64 {
	if minInSync <= 1 {
		return 1
	}
	return math.MaxInt64
}

const (
	maxInt  = math.MaxInt32
	maxLong = math.MaxInt64
	never   = "9223372036854775807"

	noTieredStorage = "Cordwood has no tiered storage"
	noShareGroups   = "Cordwood has no share groups"
	noThrottles     = "Cordwood does not throttle replicas"
)

var configKeys = []ConfigKey{
	{
		Name: "cleanup.policy", BrokerKey: "log.cleanup.policy",
		Type: ConfigList, Default: "delete", Values: []string{"compact", "delete"},
		Doc: "What happens to old records: delete drops whole segments by retention.ms and retention.bytes, compact keeps the last record of each key, both do both, and an empty value keeps everything.",
	},
	{
		Name: "compression.gzip.level", BrokerKey: "compression.gzip.level",
		Type: ConfigInt, Default: "-1", Min: -1, Max: 9, NotZero: true,
		Doc: "The level at which the daemon compresses when compression.type is gzip; -1 is the codec's default.",
	},
	{
		Name: "compression.lz4.level", BrokerKey: "compression.lz4.level",
		Type: ConfigInt, Default: "9", Min: 1, Max: 17,
		Doc: "The level at which the daemon compresses when compression.type is lz4.",
	},
	{
		Name: "compression.type", BrokerKey: "compression.type",
		Type: ConfigString, Default: "producer", Values: []string{"producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"},
		Doc: "The codec of batches on disk; producer keeps the one that they arrive in.",
	},
	{
		Name: "compression.zstd.level", BrokerKey: "compression.zstd.level",
		Type: ConfigInt, Default: "3", Min: -131072, Max: 22,
		Doc: "The level at which the daemon compresses when compression.type is zstd.",
	},
	{
		Name: "delete.retention.ms", BrokerKey: "log.cleaner.delete.retention.ms",
		Type: ConfigLong, Unit: Milliseconds, Default: "86400000", Max: maxLong,
		Doc: "How long compaction keeps a tombstone.",
	},
	{
		Name: "errors.deadletterqueue.group.enable",
		Type: ConfigBoolean, Default: "false", Unsupported: noShareGroups,
		Doc: "Lets share groups use the topic for dead letters.",
	},
	{
		Name: "file.delete.delay.ms", BrokerKey: "log.segment.delete.delay.ms",
		Type: ConfigLong, Unit: Milliseconds, Default: "60000", Max: maxLong,
		Doc: "How long the files of a deleted segment stay on disk.",
	},
	{
		Name: "flush.messages", BrokerKey: "log.flush.interval.messages",
		Type: ConfigLong, Default: never, Min: 1, Max: maxLong,
		Doc: "How many records may be written between two fsyncs. At 1, an acknowledgement follows the fsync.",
	},
	{
		Name: "flush.ms", BrokerKey: "log.flush.interval.ms",
		Type: ConfigLong, Unit: Milliseconds, Default: never, Max: maxLong,
		Doc: "How long a record may wait for an fsync.",
	},
	{
		Name: "follower.replication.throttled.replicas",
		Type: ConfigList, Unsupported: noThrottles,
		Doc: "The followers whose replication is throttled.",
	},
	{
		Name: "index.interval.bytes", BrokerKey: "log.index.interval.bytes",
		Type: ConfigInt, Unit: Bytes, Default: "4096", Max: maxInt,
		Doc: "How much log lies between two entries of the offset index.",
	},
	{
		Name: "leader.replication.throttled.replicas",
		Type: ConfigList, Unsupported: noThrottles,
		Doc: "The leaders whose replication is throttled.",
	},
	{
		Name: "local.retention.bytes", BrokerKey: "log.local.retention.bytes",
		Type: ConfigLong, Unit: Bytes, Default: "-2", Min: -2, Max: maxLong, Unsupported: noTieredStorage,
		Doc: "How much of a tiered partition stays on the local disk.",
	},
	{
		Name: "local.retention.ms", BrokerKey: "log.local.retention.ms",
		Type: ConfigLong, Unit: Milliseconds, Default: "-2", Min: -2, Max: maxLong, Unsupported: noTieredStorage,
		Doc: "How long records of a tiered partition stay on the local disk.",
	},
	{
		Name: "max.compaction.lag.ms", BrokerKey: "log.cleaner.max.compaction.lag.ms",
		Type: ConfigLong, Unit: Milliseconds, Default: never, Min: 1, Max: maxLong,
		Doc: "How long a record may wait for compaction, whatever the dirty ratio.",
	},
	{
		Name: "max.decompressed.message.bytes", BrokerKey: "max.decompressed.message.bytes",
		Type: ConfigInt, Unit: Bytes, Default: "2147483639", Min: 1, Max: 2147483639,
		Doc: "The largest record in a compressed batch, once decompressed.",
	},
	{
		Name: "max.message.bytes", BrokerKey: "message.max.bytes",
		Type: ConfigInt, Unit: Bytes, Default: "1048588", Max: maxInt,
		Doc: "The largest batch that a producer may send, after compression.",
	},
	{
		Name: "message.timestamp.after.max.ms", BrokerKey: "log.message.timestamp.after.max.ms",
		Type: ConfigLong, Unit: Milliseconds, Default: "3600000", Max: maxLong,
		Doc: "How far a record's CreateTime may lie ahead of the daemon's clock.",
	},
	{
		Name: "message.timestamp.before.max.ms", BrokerKey: "log.message.timestamp.before.max.ms",
		Type: ConfigLong, Unit: Milliseconds, Default: never, Max: maxLong,
		Doc: "How far a record's CreateTime may lie behind the daemon's clock.",
	},
	{
		Name: "message.timestamp.type", BrokerKey: "log.message.timestamp.type",
		Type: ConfigString, Default: "CreateTime", Values: []string{"CreateTime", "LogAppendTime"},
		Doc: "Whether a record keeps its producer's timestamp or takes the leader's.",
	},
	{
		Name: "min.cleanable.dirty.ratio", BrokerKey: "log.cleaner.min.cleanable.ratio",
		Type: ConfigDouble, Default: "0.5", Max: 1,
		Doc: "The share of a log that must be uncompacted before compaction runs.",
	},
	{
		Name: "min.compaction.lag.ms", BrokerKey: "log.cleaner.min.compaction.lag.ms",
		Type: ConfigLong, Unit: Milliseconds, Default: "0", Max: maxLong,
		Doc: "How long a record is safe from compaction. It cannot exceed max.compaction.lag.ms.",
	},
	{
		Name: "min.insync.replicas", BrokerKey: "min.insync.replicas",
		Type: ConfigInt, Default: "1", Min: 1, Max: maxInt,
		Doc: "How many replicas must hold a record before it is committed. It is capped at the number of replicas.",
	},
	{
		Name: "preallocate", BrokerKey: "log.preallocate",
		Type: ConfigBoolean, Default: "false",
		Doc: "Whether a new segment gets its full length at once. As in Kafka the file is sparse, so no space is set aside.",
	},
	{
		Name: "remote.copy.lag.bytes", BrokerKey: "log.remote.copy.lag.bytes",
		Type: ConfigLong, Unit: Bytes, Default: "-1", Min: -1, Max: maxLong, Unsupported: noTieredStorage,
		Doc: "How much newer log must follow a segment before it is uploaded.",
	},
	{
		Name: "remote.copy.lag.ms", BrokerKey: "log.remote.copy.lag.ms",
		Type: ConfigLong, Unit: Milliseconds, Default: "0", Min: -1, Max: maxLong, Unsupported: noTieredStorage,
		Doc: "How old a segment must be before it is uploaded.",
	},
	{
		Name: "remote.log.copy.disable",
		Type: ConfigBoolean, Default: "false", Unsupported: noTieredStorage,
		Doc: "Stops uploads to tiered storage.",
	},
	{
		Name: "remote.log.delete.on.disable",
		Type: ConfigBoolean, Default: "false", Unsupported: noTieredStorage,
		Doc: "Deletes uploaded segments when tiering is switched off.",
	},
	{
		Name: "remote.storage.enable",
		Type: ConfigBoolean, Default: "false", Unsupported: noTieredStorage,
		Doc: "Moves old segments to tiered storage.",
	},
	{
		Name: "retention.bytes", BrokerKey: "log.retention.bytes",
		Type: ConfigLong, Unit: Bytes, Default: "-1", Min: math.MinInt64, Max: maxLong,
		Doc: "How much of each partition is kept; -1 is unlimited. Whole segments are deleted, so a partition can be one segment larger.",
	},
	{
		Name: "retention.ms", BrokerKey: "log.retention.ms",
		Type: ConfigLong, Unit: Milliseconds, Default: "604800000", Min: -1, Max: maxLong,
		Doc: "How long a segment is kept after its newest record; -1 is unlimited.",
	},
	{
		Name: "segment.bytes", BrokerKey: "log.segment.bytes",
		Type: ConfigInt, Unit: Bytes, Default: "1073741824", Min: 1024, Max: maxInt,
		Doc: "The size at which a segment is closed and the next begins.",
	},
	{
		Name: "segment.index.bytes", BrokerKey: "log.index.size.max.bytes",
		Type: ConfigInt, Unit: Bytes, Default: "10485760", Min: 4, Max: maxInt,
		Doc: "The largest index of a segment. A full index closes the segment.",
	},
	{
		Name: "segment.jitter.ms", BrokerKey: "log.roll.jitter.ms",
		Type: ConfigLong, Unit: Milliseconds, Default: "0", Max: maxLong,
		Doc: "The most that is taken off segment.ms at random, so that partitions do not roll together.",
	},
	{
		Name: "segment.ms", BrokerKey: "log.roll.ms",
		Type: ConfigLong, Unit: Milliseconds, Default: "604800000", Min: 1, Max: maxLong,
		Doc: "The age at which a segment is closed and the next begins.",
	},
	{
		Name: "unclean.leader.election.enable", BrokerKey: "unclean.leader.election.enable",
		Type: ConfigBoolean, Default: "false",
		Doc: "Lets a replica that may lack committed records lead when no other can. Those records are then lost.",
	},
}

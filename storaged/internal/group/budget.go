package group

import "time"

const (
	// groupOverhead is the memory of a group with no members and no offsets.
	groupOverhead = 1536
	// maxProtocols is the most protocols that one member may offer.
	maxProtocols = 64

	fullWarningInterval = time.Minute
)

func (e *entry) bytes() int64 {
	return groupOverhead + int64(len(e.id)) + e.memberBytes + e.offsets.bytes
}

// room returns how many bytes a group may still take.
//
// A daemon's limit is in proportion to the offsets partitions that it leads, so
// that it can take over all the others. Newcomers must leave an eighth free,
// which lets the groups that are already there go on rebalancing. Loading is
// never refused: what was acknowledged must be served.
func (s *shard) room(e *entry, newcomer bool) int64 {
	c := s.coordinator
	c.mu.RLock()
	led := int64(len(c.shards))
	c.mu.RUnlock()
	limit := s.config.MaxBytes / max(int64(c.options.OffsetsPartitions()), led, 1) * led
	if newcomer {
		limit -= limit / 8
	}
	return limit - c.usedBytes.Load() - (e.bytes() - e.charged)
}

// warnFull explains refusals whose error codes cannot, without flooding the log.
func (c *Coordinator) warnFull(now time.Time, group string) {
	last := c.lastFullWarning.Load()
	if now.Sub(time.Unix(last, 0)) >= fullWarningInterval && c.lastFullWarning.CompareAndSwap(last, now.Unix()) {
		c.options.Logger.Warn("refused a member or an offset: the group is at group.max.size, or the memory for groups is used up; "+
			"delete unused groups or give the daemon more memory",
			"group", group, "usedBytes", c.usedBytes.Load(), "clusterLimitBytes", c.options.Config.MaxBytes)
	}
}

// allowance bounds an answer, since a short request can name the same large group many times.
type allowance int64

func (c *Coordinator) newAllowance() *allowance {
	return new(allowance(c.options.Config.MaxBytes + c.usedBytes.Load()))
}

func (a *allowance) spend(bytes int64) bool {
	*a -= allowance(bytes)
	return *a >= 0
}

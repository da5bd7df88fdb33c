package group

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cordwood-io/cordwood/internal/kafkaid"
)

const day = 24 * time.Hour

// pass moves the clock while these consumers stay in their groups.
func pass(d time.Duration, alive ...consumer) {
	for ; d > 0; d -= 20 * time.Minute {
		time.Sleep(20 * time.Minute)
		for _, c := range alive {
			c.r.expect(c.heartbeat(), nil)
		}
	}
	synctest.Wait()
}

func TestExpiry(t *testing.T) {
	inBubble(t, func(_ *testing.T, r *rig) {
		active, leaver := r.consume("active"), r.consume("leaver")
		r.expect(active.commit("t", 1), nil)
		r.expect(active.commit("u", 1), nil)
		r.expect(leaver.commit("t", 1), nil)
		r.expect(r.commit("manual", "t", 1), nil)
		pass(3*day, active, leaver)
		r.expect(leaver.leave(), nil)
		r.expect(r.commit("manual", "u", 1), nil)
		r.failOver(0) // the times come from the log

		pass(4*day-time.Hour, active)
		r.expectOffset("manual", "t", 1)
		r.expectOffset("active", "u", 1)
		pass(2*time.Hour, active)
		r.expectOffset("manual", "t", -1)
		r.expectOffset("manual", "u", 1)
		r.expectOffset("active", "u", -1) // it does not subscribe to u
		r.expectOffset("leaver", "t", 1)  // counted from when the group emptied

		pass(3*day, active)
		r.expectGroups("active")
		r.failOver(0)
		r.expectGroups("active")
		r.expectOffset("active", "t", 1)
	})
}

func TestRetentionChosenByAnOldClient(t *testing.T) {
	inBubble(t, func(_ *testing.T, r *rig) {
		for group, retention := range map[string]time.Duration{"short": time.Hour, "long": 30 * day} {
			req := commitRequest(group, "t", 0, 1)
			req.Version, req.RetentionTimeMillis = 2, retention.Milliseconds()
			r.expect(r.send(req), nil)
		}
		r.failOver(0)
		pass(2 * time.Hour)
		r.expectGroups("long")
		pass(8 * day)
		r.expectOffset("long", "t", 1)
		r.topics.Store("t", kafkaid.ID{9})
		r.expectOffset("long", "t", -1)
	})
}

func TestOffsetsBelongToOneTopicID(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.expect(r.commit("g", "t", 5), nil)
		r.expect(r.commit("g", "u", 6), nil)
		r.failOver(0)

		r.topics.Delete("t")
		_, errorCode := r.fetch("g", "t")
		r.expect(errorCode, kerr.UnstableOffsetCommit)
		r.expect(r.commit("g", "t", 7), kerr.UnknownTopicOrPartition)
		all := r.OffsetFetch(t.Context(), &kmsg.OffsetFetchRequest{Version: 7, Group: "g"})
		if len(all.Topics) != 1 || !slices.Equal(r.Offsets(), []Offset{{"g", "u", 0, 6}}) {
			t.Errorf("a topic that is gone is listed: %+v, %+v", all.Topics, r.Offsets())
		}

		r.topics.Store("t", kafkaid.ID{9}) // another topic of that name
		r.expectOffset("g", "t", -1)
		r.topics.Store("t", kafkaid.ID{1}) // the first, back on its retained volumes
		r.expectOffset("g", "t", 5)

		r.topics.Store("t", kafkaid.ID{9})
		r.expect(r.commit("quick", "t", 1), nil)
		r.TopicDeleted(t.Context(), "t")
		r.failOver(0)
		r.expectOffset("quick", "t", 1)
		r.topics.Store("t", kafkaid.ID{1})
		r.expectOffset("g", "t", -1)
		r.expectOffset("g", "u", 6)
	})
}

func TestDeletionsSpareWhatIsInUseAndLast(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		c := r.consume("g")
		r.expect(c.commit("t", 1), nil)
		r.expect(c.commit("u", 1), nil)
		deleteGroup := func() int16 {
			return r.DeleteGroups(t.Context(), &kmsg.DeleteGroupsRequest{Groups: []string{"g"}}).Groups[0].ErrorCode
		}
		first := []kmsg.OffsetDeleteRequestTopicPartition{{}}
		resp := r.OffsetDelete(t.Context(), &kmsg.OffsetDeleteRequest{
			Group: "g", Topics: []kmsg.OffsetDeleteRequestTopic{{Topic: "t", Partitions: first}, {Topic: "u", Partitions: first}},
		})
		r.expect(resp.Topics[0].Partitions[0].ErrorCode, kerr.GroupSubscribedToTopic)
		r.expect(resp.Topics[1].Partitions[0].ErrorCode, nil)
		r.expect(deleteGroup(), kerr.NonEmptyGroup)
		r.failOver(0)
		r.expectOffset("g", "t", 1)
		r.expectOffset("g", "u", -1)

		r.expect(c.leave(), nil)
		for partition := range int32(40_000) { // more tombstones than fit one batch
			r.expect(r.send(commitRequest("g", "t", partition, 1)), nil)
		}
		r.expect(deleteGroup(), nil)
		r.failOver(0)
		r.expectGroups()
		r.expect(deleteGroup(), kerr.GroupIDNotFound)
	})
}

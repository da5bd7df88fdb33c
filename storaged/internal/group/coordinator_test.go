package group

import (
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cordwood-io/cordwood/storaged/internal/batch"
	"github.com/cordwood-io/cordwood/storaged/internal/group/offsetrecord"
)

func TestPartitionForMatchesKafka(t *testing.T) {
	// A negative hash, the hash that has no absolute value, and a surrogate pair (hash 1772899).
	for group, want := range map[string]int32{"test": 48, "my-group": 12, "polygenelubricants": 0, "😀": 49} {
		if got := PartitionFor(group, 50); got != want {
			t.Errorf("%q is in partition %d, want %d", group, got, want)
		}
	}
}

func TestValidateNamesTheSetting(t *testing.T) {
	config := DefaultConfig()
	if err := config.Validate(); err != nil {
		t.Fatal(err)
	}
	config.MaxSessionTimeout = time.Second
	if err := config.Validate(); err == nil || !strings.Contains(err.Error(), "group.max.session.timeout.ms") {
		t.Fatalf("got %v", err)
	}
}

func TestNothingIsToldBeforeItIsCommitted(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		c := r.join("members")
		r.log.stall(true)
		commit := start(func() int16 { return r.commit("g", "t", 5) })
		fetch := start(func() int64 { offset, _ := r.fetch("g", "t"); return offset })
		sync := start(func() int16 { return c.sync(nil) })
		if len(commit)+len(fetch)+len(sync) > 0 {
			t.Fatal("an answer came before the commit")
		}
		r.log.stall(false)
		r.expect(<-commit, nil)
		r.expect(<-sync, nil)
		if offset := <-fetch; offset != 5 {
			t.Errorf("fetched %d", offset)
		}
	})
}

func TestWriteErrors(t *testing.T) {
	inBubble(t, func(_ *testing.T, r *rig) {
		r.expect(r.commit("g", "t", 1), nil)
		for refusal, want := range map[*kerr.Error]*kerr.Error{
			kerr.NotEnoughReplicas: kerr.CoordinatorNotAvailable,
			kerr.KafkaStorageError: kerr.NotCoordinator,
			kerr.MessageTooLarge:   kerr.InvalidCommitOffsetSize,
		} {
			r.log.update(func() { r.log.refusal = refusal })
			r.expect(r.commit("g", "t", 2), want)
			r.expect(r.commit("new", "t", 2), want)
			r.expectOffset("g", "t", 1)
		}
		r.expectGroups("g")

		r.log.update(func() { r.log.refusal, r.log.stalled = nil, true })
		r.expect(r.commit("g", "t", 3), kerr.CoordinatorNotAvailable)
		r.log.stall(false)
		r.expectOffset("g", "t", 3) // it landed after all, as the next leader would find
	})
}

func TestLoadingAndResigning(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		c := r.consume("g")
		r.expect(c.commit("t", 1), nil)
		joining := start(func() int16 { return r.JoinGroup(t.Context(), Client{}, joinRequest("other")).ErrorCode })
		r.log.stall(true)
		committing := start(func() int16 { return c.commit("t", 2) })
		r.Resign(0)
		r.expect(<-joining, kerr.NotCoordinator)
		r.expect(<-committing, kerr.NotCoordinator)
		r.expect(c.heartbeat(), kerr.NotCoordinator)
		r.expectGroups()

		r.failOver(0)
		_, errorCode := r.fetch("g", "t")
		r.expect(errorCode, kerr.CoordinatorLoadInProgress)
		r.expect(r.ListGroups(t.Context(), &kmsg.ListGroupsRequest{}).ErrorCode, kerr.CoordinatorLoadInProgress)
		old := r.OffsetFetch(t.Context(), &kmsg.OffsetFetchRequest{
			Version: 1, Group: "g", Topics: []kmsg.OffsetFetchRequestTopic{{Topic: "t", Partitions: []int32{0}}},
		})
		r.expect(old.Topics[0].Partitions[0].ErrorCode, kerr.CoordinatorLoadInProgress)
		r.expect(c.heartbeat(), nil)
		if r.Loaded() {
			t.Error("loaded before the log's tail was committed")
		}

		r.log.stall(false)
		synctest.Wait()
		r.expectOffset("g", "t", 2)
		r.expect(c.commit("t", 3), nil) // in the same generation
		time.Sleep(30 * time.Minute)
		synctest.Wait()
		r.expect(c.heartbeat(), kerr.UnknownMemberID)
	})
}

func TestUnreadableLogIsNeverServedInPart(t *testing.T) {
	inBubble(t, func(_ *testing.T, r *rig) {
		r.expect(r.commit("g", "t", 1), nil)
		r.log.addRaw([]byte{0, 1, 0}, nil)
		r.failOver(0)
		_, errorCode := r.fetch("g", "t")
		r.expect(errorCode, kerr.CoordinatorNotAvailable)

		r.log.update(func() { r.log.batches = r.log.batches[:1] })
		time.Sleep(lastLoadRetry)
		r.expectOffset("g", "t", 1)
	})
}

func TestLoadsWhatKafkaWrites(t *testing.T) {
	at := func(group string, offset int64) offsetrecord.Record {
		return offsetRecord(group, topicPartition{"t", 0}, &offsetrecord.Offset{Offset: offset, ExpireTime: offsetrecord.None})
	}
	inBubble(t, func(t *testing.T, r *rig) {
		r.log.add(t, 0, at("committed", 1), at("aborted", 1), at("open", 1), at("upgraded", 1))
		r.log.add(t, 7, at("committed", 2), at("overtaken", 2), at("deleted", 2), at("two", 2))
		r.log.add(t, 8, at("aborted", 2))
		r.log.add(t, 9, at("open", 2))
		r.log.add(t, 10, at("two", 3))
		r.log.add(t, 0, at("overtaken", 3), offsetRecord("deleted", topicPartition{"t", 0}, nil))
		r.log.end(10, batch.Commit)
		r.log.end(8, batch.Abort)
		r.log.end(7, batch.Commit)
		r.log.add(t, 0, offsetrecord.Record{Kind: offsetrecord.KindGroup, Group: "upgraded"})
		r.log.addRaw([]byte("\x00\x03\x00\x08upgraded"), []byte("a record of the newer protocol"))
		r.failOver(0)
		for group, want := range map[string]int64{
			"committed": 2, "aborted": 1, "open": 1, "overtaken": 3, "deleted": -1, "two": 3, "upgraded": 1,
		} {
			r.expectOffset(group, "t", want)
		}
	})
}

func TestRequestsAreCopied(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		sent := joinRequest("g")
		sent.Version, sent.InstanceID = 9, new("instance")
		wire := sent.AppendTo(nil)
		req := &kmsg.JoinGroupRequest{Version: 9}
		if err := req.UnsafeReadFrom(wire); err != nil {
			t.Fatal(err)
		}
		joined := r.JoinGroup(t.Context(), Client{ID: "client", Host: "/host"}, req)
		clear(wire)
		assignment := []byte("work")
		r.expect(consumer{r, "g", joined.MemberID, joined.Generation}.sync(assignment), nil)
		clear(assignment)

		want := kmsg.NewDescribeGroupsResponseGroup()
		want.Group, want.State, want.ProtocolType, want.Protocol = "g", "Stable", "consumer", "range"
		want.Members = []kmsg.DescribeGroupsResponseGroupMember{{
			MemberID: joined.MemberID, InstanceID: new("instance"), ClientID: "client", ClientHost: "/host",
			ProtocolMetadata: sent.Protocols[0].Metadata, MemberAssignment: []byte("work"),
		}}
		for range 2 {
			got := r.DescribeGroups(t.Context(), &kmsg.DescribeGroupsRequest{Groups: []string{"g"}}).Groups[0]
			if diff := cmp.Diff(want, got, cmpopts.IgnoreTypes(kmsg.Tags{})); diff != "" {
				t.Fatal(diff)
			}
			r.failOver(0)
		}
	})
}

// Commits race with stalls, refusals and changes of leader that lose uncommitted batches.
// Once a commit is acknowledged or seen, no later fetch may return less.
func TestOffsetsNeverGoBack(t *testing.T) {
	for seed := range uint64(200) {
		inBubble(t, func(t *testing.T, r *rig) {
			random := rand.New(rand.NewPCG(seed, 0))
			floor := make(chan int64, 1)
			floor <- -1
			raise := func(to int64) int64 {
				value := max(<-floor, to)
				floor <- value
				return value
			}
			fetch := func() bool {
				least := raise(-1)
				offset, errorCode := r.fetch("g", "t")
				if errorCode == 0 && offset < least {
					t.Errorf("seed %d: fetched %d after %d", seed, offset, least)
				}
				raise(offset)
				return errorCode == 0
			}
			for offset := range int64(60) {
				switch random.IntN(7) {
				case 0, 1:
					start(func() bool { return r.commit("g", "t", offset) == 0 && raise(offset) > 0 })
				case 2, 3:
					start(fetch)
				case 4:
					r.log.stall(random.IntN(2) == 0)
				case 5:
					r.failOver(random.IntN(3))
				case 6:
					time.Sleep(time.Duration(random.IntN(4)) * time.Second)
				}
				synctest.Wait()
			}
			r.log.stall(false)
			if r.failOver(0); !fetch() {
				t.Errorf("seed %d: no answer after healing", seed)
			}
		})
	}
}

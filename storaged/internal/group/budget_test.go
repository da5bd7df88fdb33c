package group

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cordwood-io/cordwood/storaged/internal/group/offsetrecord"
)

func withMemory(bytes int64) func(*Config) { return func(c *Config) { c.MaxBytes = bytes } }

// fill repeats a request until it is refused, and returns how many were accepted.
func (r *rig) fill(refusal *kerr.Error, request func(i int) int16) int {
	r.t.Helper()
	for i := range 1_000_000 {
		if errorCode := request(i); errorCode != 0 {
			r.expect(errorCode, refusal)
			return i
		}
	}
	r.t.Fatal("nothing was refused")
	return 0
}

func (r *rig) commitTo(partition int) int16 {
	return r.send(commitRequest("hoarder", "t", int32(partition), 1))
}

func TestFullCoordinatorServesThoseItHas(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		c := r.consume("g")
		r.fill(kerr.InvalidCommitOffsetSize, r.commitTo)
		r.expect(r.JoinGroup(t.Context(), Client{}, joinRequest("new")).ErrorCode, kerr.GroupMaxSizeReached)
		r.expectGroups("g", "hoarder")

		r.failOver(0)
		r.expect(r.commitTo(0), nil)
		r.expect(c.commit("t", 1), nil)
		rejoin := joinRequest("g")
		rejoin.MemberID = c.id
		c.generation = r.JoinGroup(t.Context(), Client{}, rejoin).Generation
		r.expect(c.sync(make([]byte, 1000)), nil)

		r.DeleteGroups(t.Context(), &kmsg.DeleteGroupsRequest{Groups: []string{"hoarder"}})
		r.consume("new")
	}, withMemory(100<<10))
}

func TestLimitLeavesRoomToTakeOver(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.partitions = 4
		r.Resign(0)
		r.Lead(PartitionFor("hoarder", 4), r.log.epoch, r.log)
		synctest.Wait()
		r.fill(kerr.InvalidCommitOffsetSize, r.commitTo)
		if used := r.usedBytes.Load(); used > 100<<10 || used < 80<<10 {
			t.Errorf("the leader of one partition in four took %d bytes of 400 KiB", used)
		}
	}, withMemory(400<<10))
}

func TestOversizedRequests(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		long := strings.Repeat("x", offsetrecord.MaxName+1)
		r.expect(r.commit(long, "t", 1), kerr.InvalidGroupID)
		for _, spoil := range []func(*kmsg.JoinGroupRequest){
			func(req *kmsg.JoinGroupRequest) { req.InstanceID = &long },
			func(req *kmsg.JoinGroupRequest) { req.ProtocolType = long },
			func(req *kmsg.JoinGroupRequest) { req.Protocols[0].Name = long },
			func(req *kmsg.JoinGroupRequest) { req.Protocols = slices.Repeat(req.Protocols, maxProtocols+1) },
		} {
			req := joinRequest("g")
			spoil(req)
			r.expect(r.JoinGroup(t.Context(), Client{}, req).ErrorCode, kerr.InvalidRequest)
		}
		wide := commitRequest(long[1:], "t", 0, 1)
		wide.Topics[0].Partitions = slices.Repeat(wide.Topics[0].Partitions, 1000)
		r.expect(r.send(wide), kerr.InvalidCommitOffsetSize)
		r.expectGroups()

		r.expect(r.join("batch").sync(make([]byte, 1<<20)), kerr.UnknownServerError)
		r.expect(r.join("memory").sync(make([]byte, 3<<20)), kerr.UnknownServerError)

		noted := commitRequest("g", "t", 0, 1)
		noted.Topics[0].Partitions[0].Metadata = new(long[:4097])
		r.expect(r.send(noted), kerr.OffsetMetadataTooLarge)
		noted.Topics[0].Partitions[0].Metadata = new(strings.Repeat("é", 4096))
		r.expect(r.send(noted), nil)
		r.expect(r.OffsetFetch(t.Context(), &kmsg.OffsetFetchRequest{
			Version: 7, Group: "g", Topics: []kmsg.OffsetFetchRequestTopic{{Topic: "t", Partitions: make([]int32, 1000)}},
		}).ErrorCode, kerr.InvalidRequest)
	}, withMemory(2<<20))
}

func heapBytes() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// The limit is worth something only if what it counts covers what the heap holds.
func TestEstimatesCoverTheHeap(t *testing.T) {
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	join := func(r *rig, group string, version int16, waiting *kerr.Error) int16 {
		req := joinRequest(group)
		req.Version = version
		if errorCode := r.JoinGroup(gone, Client{ID: "client", Host: "/10.0.0.1"}, req).ErrorCode; errorCode != waiting.Code {
			return errorCode
		}
		return 0
	}
	for name, tc := range map[string]struct {
		refusal *kerr.Error
		request func(r *rig, i int) int16
	}{
		"offsets of one group": {kerr.InvalidCommitOffsetSize, (*rig).commitTo},
		"groups of one offset": {kerr.InvalidCommitOffsetSize, func(r *rig, i int) int16 { return r.commit(fmt.Sprint(i), "t", 1) }},
		"members of one group": {kerr.GroupMaxSizeReached, func(r *rig, _ int) int16 { return join(r, "g", 3, kerr.CoordinatorNotAvailable) }},
		"ids handed out":       {kerr.GroupMaxSizeReached, func(r *rig, i int) int16 { return join(r, fmt.Sprint(i/100), 4, kerr.MemberIDRequired) }},
		"groups of one member": {kerr.GroupMaxSizeReached, func(r *rig, i int) int16 {
			resp := r.JoinGroup(r.t.Context(), Client{}, joinRequest(fmt.Sprint(i)))
			c := consumer{r, fmt.Sprint(i), resp.MemberID, resp.Generation}
			if resp.ErrorCode == 0 {
				r.expect(c.sync(nil), nil)
				r.expect(c.commit("t", 1), nil)
			}
			return resp.ErrorCode
		}},
	} {
		inBubble(t, func(t *testing.T, r *rig) {
			before := heapBytes()
			count := r.fill(tc.refusal, func(i int) int16 { return tc.request(r, i) })
			r.log.update(func() { r.log.batches = nil })
			held, counted := heapBytes()-before, r.usedBytes.Load()
			t.Logf("%s: %d, which hold %d bytes and count as %d", name, count, held, counted)
			if held > counted {
				t.Errorf("%s hold more than they count as", name)
			}
		}, withMemory(4<<20), func(c *Config) { c.InitialRebalanceDelay = 1 })
	}
}

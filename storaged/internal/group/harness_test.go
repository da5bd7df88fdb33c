package group

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cordwood-io/cordwood/internal/kafkaid"
	"github.com/cordwood-io/cordwood/storaged/internal/batch"
	"github.com/cordwood-io/cordwood/storaged/internal/group/offsetrecord"
)

// memoryLog is a replicated log whose commits a test can hold back.
type memoryLog struct {
	mu        sync.Mutex
	epoch     int32
	batches   []batch.Batch
	committed int
	stalled   bool
	refusal   error
	changed   chan struct{}
}

func (l *memoryLog) update(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
	if !l.stalled {
		l.committed = len(l.batches)
	}
	if l.changed != nil {
		close(l.changed)
	}
	l.changed = make(chan struct{})
}

func (l *memoryLog) stall(stalled bool) { l.update(func() { l.stalled = stalled }) }

func (l *memoryLog) push(b batch.Batch) {
	if n := len(l.batches); n > 0 {
		b.SetBaseOffset(l.batches[n-1].NextOffset())
	}
	l.batches = append(l.batches, b)
}

func (l *memoryLog) await(ctx context.Context, epoch int32, count int) error {
	for {
		l.mu.Lock()
		deposed, done, changed := l.epoch != epoch, l.committed >= count, l.changed
		l.mu.Unlock()
		if deposed {
			return kerr.NotLeaderForPartition
		}
		if done {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return kerr.RequestTimedOut
		}
	}
}

func (l *memoryLog) Append(epoch int32, b batch.Batch) (await Await, err error) {
	l.update(func() {
		switch {
		case epoch != l.epoch:
			err = kerr.NotLeaderForPartition
		case b.Size() > 1<<20:
			err = kerr.MessageTooLarge
		case l.refusal != nil:
			err = l.refusal
		default:
			l.push(b)
			count := len(l.batches)
			await = func(ctx context.Context) error { return l.await(ctx, epoch, count) }
		}
	})
	return await, err
}

func (l *memoryLog) Replay(ctx context.Context, epoch int32, visit func(batch.Batch) error) error {
	l.mu.Lock()
	batches := slices.Clone(l.batches)
	l.mu.Unlock()
	if err := l.await(ctx, epoch, len(batches)); err != nil {
		return err
	}
	for _, b := range batches {
		if err := visit(b); err != nil {
			return err
		}
	}
	return nil
}

// add writes records as Kafka would have, in a transaction if producer is not zero.
func (l *memoryLog) add(t *testing.T, producer int64, records ...offsetrecord.Record) {
	var builder batch.Builder
	if producer != 0 {
		builder.Producer = &batch.Producer{ID: producer, Transactional: true}
	}
	for _, record := range records {
		key, value, err := record.Encode()
		if err != nil {
			t.Fatal(err)
		}
		builder.Add(0, key, value)
	}
	l.update(func() { l.push(builder.Build()) })
}

func (l *memoryLog) addRaw(key, value []byte) {
	var builder batch.Builder
	builder.Add(0, key, value)
	l.update(func() { l.push(builder.Build()) })
}

func (l *memoryLog) end(producer int64, how batch.ControlType) {
	l.update(func() {
		l.push(batch.NewMarker(batch.Producer{ID: producer, Transactional: true}, batch.Marker{Type: how}, 0))
	})
}

// rig is a coordinator that leads the only offsets partition of a cluster with topics t and u.
type rig struct {
	*Coordinator
	t          *testing.T
	log        *memoryLog
	topics     sync.Map
	partitions int32
}

func newRig(t *testing.T, adjust ...func(*Config)) *rig {
	r := &rig{t: t, log: &memoryLog{}, partitions: 1}
	r.topics.Store("t", kafkaid.ID{1})
	r.topics.Store("u", kafkaid.ID{2})
	config := DefaultConfig()
	for _, change := range adjust {
		change(&config)
	}
	r.Coordinator = NewCoordinator(Options{
		Config: config, Logger: slog.New(slog.DiscardHandler),
		OffsetsPartitions: func() int32 { return r.partitions },
		Topics: func(name string) (kafkaid.ID, int32, bool) {
			if id, ok := r.topics.Load(name); ok {
				return id.(kafkaid.ID), 1_000_000, true
			}
			return kafkaid.ID{}, 0, false
		},
	})
	t.Cleanup(func() {
		r.Close()
		if used := r.usedBytes.Load(); used != 0 {
			t.Errorf("a closed coordinator accounts for %d bytes", used)
		}
	})
	r.failOver(0)
	return r
}

// inBubble runs a test on a fake clock, and fails it if a goroutine is left behind.
func inBubble(t *testing.T, test func(*testing.T, *rig), adjust ...func(*Config)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, newRig(t, adjust...)) })
}

// failOver starts a new epoch, whose leader lacks up to lost of the uncommitted batches.
func (r *rig) failOver(lost int) {
	r.log.update(func() {
		r.log.epoch++
		r.log.batches = r.log.batches[:max(len(r.log.batches)-lost, r.log.committed)]
	})
	r.Lead(0, r.log.epoch, r.log)
	synctest.Wait()
}

func (r *rig) expect(got int16, want *kerr.Error) {
	r.t.Helper()
	if got != code(want) {
		r.t.Fatalf("got error %v, want %v", kerr.ErrorForCode(got), want)
	}
}

func commitRequest(group, topic string, partition int32, offset int64) *kmsg.OffsetCommitRequest {
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Version, req.Group, req.Generation = 8, group, -1
	req.Topics = []kmsg.OffsetCommitRequestTopic{{
		Topic: topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Partition: partition, Offset: offset}},
	}}
	return req
}

func (r *rig) send(req *kmsg.OffsetCommitRequest) int16 {
	return r.OffsetCommit(r.t.Context(), req).Topics[0].Partitions[0].ErrorCode
}

func (r *rig) commit(group, topic string, offset int64) int16 {
	return r.send(commitRequest(group, topic, 0, offset))
}

func (r *rig) fetch(group, topic string) (offset int64, errorCode int16) {
	req := &kmsg.OffsetFetchRequest{
		Version: 7, RequireStable: true, Group: group,
		Topics: []kmsg.OffsetFetchRequestTopic{{Topic: topic, Partitions: []int32{0}}},
	}
	resp := r.OffsetFetch(r.t.Context(), req)
	if resp.ErrorCode != 0 {
		return -1, resp.ErrorCode
	}
	p := resp.Topics[0].Partitions[0]
	return p.Offset, p.ErrorCode
}

func (r *rig) expectOffset(group, topic string, want int64) {
	r.t.Helper()
	if got, errorCode := r.fetch(group, topic); got != want || errorCode != 0 {
		r.t.Fatalf("group %s is at %d in %s (error %v), want %d", group, got, topic, kerr.ErrorForCode(errorCode), want)
	}
}

func (r *rig) expectGroups(want ...string) {
	r.t.Helper()
	resp := r.ListGroups(r.t.Context(), &kmsg.ListGroupsRequest{})
	var got []string
	for _, g := range resp.Groups {
		got = append(got, g.Group)
	}
	if resp.ErrorCode != 0 || !slices.Equal(got, want) {
		r.t.Fatalf("the groups are %q (error %d), want %q", got, resp.ErrorCode, want)
	}
}

// joinRequest is from a consumer of topic t, whose session lasts half an hour.
func joinRequest(group string) *kmsg.JoinGroupRequest {
	subscription := kmsg.ConsumerMemberMetadata{Topics: []string{"t"}}
	return &kmsg.JoinGroupRequest{
		Version: 3, Group: group, SessionTimeoutMillis: 1_800_000, RebalanceTimeoutMillis: 60_000, ProtocolType: "consumer",
		Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription.AppendTo(nil)}},
	}
}

// consumer is the only member of its group.
type consumer struct {
	r          *rig
	group, id  string
	generation int32
}

func (r *rig) join(group string) consumer {
	r.t.Helper()
	resp := r.JoinGroup(r.t.Context(), Client{ID: "client", Host: "/host"}, joinRequest(group))
	r.expect(resp.ErrorCode, nil)
	return consumer{r, group, resp.MemberID, resp.Generation}
}

func (r *rig) consume(group string) consumer {
	r.t.Helper()
	c := r.join(group)
	r.expect(c.sync([]byte("work")), nil)
	return c
}

func (c consumer) sync(assignment []byte) int16 {
	return c.r.SyncGroup(c.r.t.Context(), &kmsg.SyncGroupRequest{
		Group: c.group, MemberID: c.id, Generation: c.generation,
		GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberID: c.id, MemberAssignment: assignment}},
	}).ErrorCode
}

func (c consumer) heartbeat() int16 {
	return c.r.Heartbeat(c.r.t.Context(), &kmsg.HeartbeatRequest{Group: c.group, MemberID: c.id, Generation: c.generation}).ErrorCode
}

func (c consumer) commit(topic string, offset int64) int16 {
	req := commitRequest(c.group, topic, 0, offset)
	req.MemberID, req.Generation = c.id, c.generation
	return c.r.send(req)
}

func (c consumer) leave() int16 {
	return c.r.LeaveGroup(c.r.t.Context(), &kmsg.LeaveGroupRequest{Group: c.group, MemberID: c.id}).ErrorCode
}

// start runs a call that may block, until it does.
func start[T any](call func() T) chan T {
	result := make(chan T, 1)
	go func() { result <- call() }()
	synctest.Wait()
	return result
}

//go:build interop

package interop

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func findRequest(kind int8, key string) *kmsg.FindCoordinatorRequest {
	return &kmsg.FindCoordinatorRequest{CoordinatorType: kind, CoordinatorKey: key, CoordinatorKeys: []string{key}}
}

// group names a group of this run, once its coordinator is ready.
func (s *script) group(base string) string {
	s.awaitCoordinator(s.name(base))
	return s.name(base)
}

func (s *script) awaitCoordinator(group string) {
	s.quietly(findRequest(0, group))
	settle(s, &kmsg.DescribeGroupsRequest{Groups: []string{group}}, func(r *kmsg.DescribeGroupsResponse) bool {
		return !kerr.IsRetriable(kerr.ErrorForCode(r.Groups[0].ErrorCode))
	})
}

func commitRequest(group, topic string, offset int64, partitions ...int32) *kmsg.OffsetCommitRequest {
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group, request.Topics = group, []kmsg.OffsetCommitRequestTopic{{Topic: topic}}
	for _, partition := range partitions {
		request.Topics[0].Partitions = append(request.Topics[0].Partitions,
			kmsg.OffsetCommitRequestTopicPartition{Partition: partition, Offset: offset, Metadata: new("note")})
	}
	return request
}

// offsetFetchRequest asks for all of a group's offsets if it names no partition.
func offsetFetchRequest(group, topic string, partitions ...int32) *kmsg.OffsetFetchRequest {
	request := &kmsg.OffsetFetchRequest{Group: group, RequireStable: true, Groups: []kmsg.OffsetFetchRequestGroup{{Group: group, MemberEpoch: -1}}}
	if len(partitions) > 0 {
		request.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: topic, Partitions: partitions}}
		request.Groups[0].Topics = []kmsg.OffsetFetchRequestGroupTopic{{Topic: topic, Partitions: partitions}}
	}
	return request
}

func offsetDeleteRequest(group, topic string, partition int32) *kmsg.OffsetDeleteRequest {
	return &kmsg.OffsetDeleteRequest{Group: group, Topics: []kmsg.OffsetDeleteRequestTopic{{
		Topic: topic, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{Partition: partition}},
	}}}
}

func (s *script) describe(name, group string) {
	s.ask(name, &kmsg.DescribeGroupsRequest{Groups: []string{group}})
}

func (s *script) listGroups(name string, states, types []string) {
	request := &kmsg.ListGroupsRequest{StatesFilter: states, TypesFilter: types}
	settle(s, request, func(r *kmsg.ListGroupsResponse) bool { return r.ErrorCode == 0 })
	response := s.quietly(request).(*kmsg.ListGroupsResponse)
	response.Groups = slices.DeleteFunc(response.Groups, func(g kmsg.ListGroupsResponseGroup) bool { return s.foreign(g.Group) })
	s.note(name, request, response)
}

// offsetRequests uses a group that only stores offsets.
func (s *script) offsetRequests() {
	group, unknown, topic, absent := s.group("offsets"), s.group("absent"), s.create("committed", 3), s.name("absent")
	s.awaitCoordinator("")
	s.ask("a group", findRequest(0, group))
	s.ask("an empty name", findRequest(0, ""))
	if s.version(kmsg.FindCoordinator) > 0 {
		s.ask("a transactional id", findRequest(1, group))
		s.ask("a share group", findRequest(2, group))
	}

	s.ask("an unknown group", offsetFetchRequest(unknown, topic, 0))
	s.ask("no member", commitRequest(group, topic, 5, 0, 1))
	s.ask("an unknown partition", commitRequest(group, topic, 6, 1, 9))
	s.ask("an unknown topic", commitRequest(group, absent, 5, 0))
	request := commitRequest(group, topic, 7, 1, 2)
	partitions := request.Topics[0].Partitions
	partitions[0].Metadata, partitions[1].Metadata, partitions[1].LeaderEpoch = new(strings.Repeat("x", 4097)), nil, -1
	s.ask("too much metadata", request)
	for _, to := range []string{group, unknown} {
		request = commitRequest(to, topic, 8, 0)
		request.MemberID, request.Generation = "stranger", 1
		s.ask("a stranger", request)
	}
	s.ask("some partitions", offsetFetchRequest(group, topic, 0, 1, 2, 9))
	s.ask("an unknown topic", offsetFetchRequest(group, absent, 0))
	if s.version(kmsg.OffsetFetch) > 1 {
		s.ask("all partitions", offsetFetchRequest(group, ""))
		s.ask("an unknown group", offsetFetchRequest(unknown, ""))
	}
	s.describe("a group without members", group)
	s.describe("an unknown group", unknown)
	s.describe("an empty name", "")

	s.ask("an offset", offsetDeleteRequest(group, topic, 1))
	s.ask("an unknown partition", offsetDeleteRequest(group, topic, 9))
	s.ask("an unknown topic", offsetDeleteRequest(group, absent, 0))
	s.ask("an unknown group", offsetDeleteRequest(unknown, topic, 0))
	s.ask("an empty name", offsetDeleteRequest("", topic, 0))
	s.ask("a deleted offset", offsetFetchRequest(group, topic, 0, 1))

	s.ask("a topic with offsets", deleteRequest(topic))
	s.awaitDeleted(topic)
	s.create("committed", 3)
	s.ask("a topic made again", offsetFetchRequest(group, topic, 0))

	s.ask("no member", commitRequest(group, topic, 9, 0))
	s.ask("a group without members", &kmsg.DeleteGroupsRequest{Groups: []string{group, unknown, group, ""}})
	s.ask("a deleted group", offsetFetchRequest(group, topic, 0))
	s.describe("a deleted group", group)
}

// A member is a consumer of one topic, on a connection of its own.
type member struct {
	*script
	group, topic, id string
	instance         *string
	generation       int32
}

func (m member) joinRequest() *kmsg.JoinGroupRequest {
	subscription := (&kmsg.ConsumerMemberMetadata{Topics: []string{m.topic}, UserData: []byte(m.clientID)}).AppendTo(nil)
	return &kmsg.JoinGroupRequest{
		Group: m.group, MemberID: m.id, InstanceID: m.instance, ProtocolType: "consumer",
		SessionTimeoutMillis: 5 * patience, RebalanceTimeoutMillis: 5 * patience,
		Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription}, {Name: m.clientID, Metadata: subscription}},
	}
}

// join fetches an id first where the version demands that. Its result waits for the rebalance.
func (m *member) join(name string) (finish func()) {
	if m.id == "" && m.instance == nil && m.version(kmsg.JoinGroup) >= 4 {
		m.id = m.ask("without an id", m.joinRequest()).(*kmsg.JoinGroupResponse).MemberID
	}
	answer := m.begin(name, m.joinRequest())
	return func() {
		response := answer().(*kmsg.JoinGroupResponse)
		m.id, m.generation = response.MemberID, response.Generation
	}
}

func (m member) syncRequest(assigned ...*member) *kmsg.SyncGroupRequest {
	request := &kmsg.SyncGroupRequest{
		Group: m.group, MemberID: m.id, InstanceID: m.instance, Generation: m.generation, ProtocolType: new("consumer"), Protocol: new("range"),
	}
	for _, other := range assigned {
		request.GroupAssignment = append(request.GroupAssignment,
			kmsg.SyncGroupRequestGroupAssignment{MemberID: other.id, MemberAssignment: []byte("work for " + other.clientID)})
	}
	return request
}

func (m member) heartbeatRequest() *kmsg.HeartbeatRequest {
	return &kmsg.HeartbeatRequest{Group: m.group, MemberID: m.id, InstanceID: m.instance, Generation: m.generation}
}

func (m member) commitRequest() *kmsg.OffsetCommitRequest {
	request := commitRequest(m.group, m.topic, int64(m.generation), 0)
	request.MemberID, request.InstanceID, request.Generation = m.id, m.instance, m.generation
	return request
}

func (m member) leaveRequest() *kmsg.LeaveGroupRequest {
	return &kmsg.LeaveGroupRequest{Group: m.group, MemberID: m.id, Members: []kmsg.LeaveGroupRequestMember{{MemberID: m.id, InstanceID: m.instance}}}
}

// act sends all that a member sends between two joins, as a copy that change has altered.
func (m member) act(name string, change func(*member)) {
	change(&m)
	m.ask(name, m.heartbeatRequest())
	m.ask(name, m.syncRequest())
	m.ask(name, m.commitRequest())
}

func unchanged(*member) {}

func (s *script) groupRequests() {
	group, topic := s.group("members"), s.name("committed")
	a, b := &member{script: s.as("a"), group: group, topic: topic}, &member{script: s.as("b"), group: group, topic: topic}
	a.join("the first member")()
	s.describe("a group that awaits its assignment", group)
	a.ask("before the assignment", a.heartbeatRequest())
	a.ask("before the assignment", a.commitRequest())
	a.ask("the leader", a.syncRequest(a))
	a.act("a member", unchanged)
	s.refusedMembers(*a, *b)

	joined := b.join("a second member")
	settle(a.script, a.heartbeatRequest(), func(r *kmsg.HeartbeatResponse) bool { return r.ErrorCode != 0 })
	a.act("during a rebalance", unchanged)
	s.listGroups("during a rebalance", nil, nil)
	a.join("the leader again")()
	joined()
	synced := b.begin("a follower", b.syncRequest())
	a.ask("the leader", a.syncRequest(a, b))
	synced()
	b.join("a follower with no news")()
	a.act("an old generation", func(m *member) { m.generation-- })

	s.ask("a stable group", &kmsg.DescribeGroupsRequest{Groups: []string{group}})
	s.ask("rights", &kmsg.DescribeGroupsRequest{Groups: []string{group}, IncludeAuthorizedOperations: true})
	s.listGroups("by state", []string{"stable"}, nil)
	s.listGroups("by another state", []string{"Empty", "Nonsense"}, nil)
	s.listGroups("by type", nil, []string{"Classic"})
	s.listGroups("by another type", nil, []string{"consumer"})
	s.ask("a group with members", &kmsg.DeleteGroupsRequest{Groups: []string{group}})
	s.ask("a subscribed topic", offsetDeleteRequest(group, topic, 0))
	s.ask("another topic", offsetDeleteRequest(group, s.name("read"), 0))
	s.ask("no member of a group with members", commitRequest(group, topic, 1, 0))

	a.ask("the leader", a.leaveRequest())
	a.ask("a member that has left", a.leaveRequest())
	b.ask("after the leader left", b.heartbeatRequest())
	b.join("the new leader")()
	b.ask("a leader that assigns nothing", b.syncRequest())
	b.ask("the last member", b.leaveRequest())
	s.describe("an emptied group", group)
	s.ask("an emptied group", offsetFetchRequest(group, topic, 0))
	b.act("a member that has left", unchanged)
}

func (s *script) refusedMembers(in, out member) {
	unknown := s.group("absent")
	in.act("a stranger", func(m *member) { m.id = "stranger" })
	in.act("a future generation", func(m *member) { m.generation++ })
	in.act("an unknown group", func(m *member) { m.group = unknown })
	in.act("an empty name", func(m *member) { m.group = "" })
	otherProtocol := in.syncRequest()
	otherProtocol.Protocol = new("other")
	in.ask("another protocol", otherProtocol)
	for _, group := range []string{in.group, unknown, ""} {
		s.ask("a stranger", member{group: group, id: "stranger"}.leaveRequest())
	}

	type request = kmsg.JoinGroupRequest
	join := func(name string, change func(*request)) {
		r := out.joinRequest()
		change(r)
		out.ask(name, r)
	}
	join("an empty name", func(r *request) { r.Group = "" })
	join("too short a session", func(r *request) { r.SessionTimeoutMillis = 5999 })
	join("too long a session", func(r *request) { r.SessionTimeoutMillis = 1_800_001 })
	join("a stranger", func(r *request) { r.MemberID = "stranger" })
	join("a stranger in an unknown group", func(r *request) { r.MemberID, r.Group = "stranger", unknown })
	join("another protocol type", func(r *request) { r.ProtocolType = "connect" })
	join("no protocol in common", func(r *request) { r.Protocols = r.Protocols[1:] })
	s.describe("an unknown group", unknown)
	unlisted := "unlisted-" + unknown
	s.awaitCoordinator(unlisted)
	join("no protocols", func(r *request) { r.Protocols, r.Group = nil, unlisted })
	s.describe("a group that nobody could join", unlisted)
}

func (s *script) staticMemberRequests() {
	if s.version(kmsg.JoinGroup) < 5 {
		return
	}
	first := &member{script: s.as("first"), group: s.group("static"), topic: s.name("committed"), instance: new("pod-0")}
	restarted := *first
	first.join("a static member")()
	first.ask("a static member", first.syncRequest(first))
	restarted.join("a static member that restarted")()
	restarted.act("a static member that restarted", unchanged)
	s.describe("a static member", first.group)

	first.act("a replaced static member", unchanged)
	first.ask("a replaced static member", first.joinRequest())
	first.ask("a replaced static member", first.leaveRequest())
	restarted.act("an unknown instance", func(m *member) { m.instance = new("pod-9") })
	s.ask("by instance alone", &kmsg.LeaveGroupRequest{Group: first.group, Members: []kmsg.LeaveGroupRequestMember{
		{InstanceID: new("pod-0")}, {InstanceID: new("pod-9")},
	}})
	s.describe("an emptied group", first.group)
}

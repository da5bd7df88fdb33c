package group

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cordwood-io/cordwood/storaged/internal/group/classic"
	"github.com/cordwood-io/cordwood/storaged/internal/group/offsetrecord"
)

// Client is who sent a request. Host is as Kafka prints it: "/10.0.0.7".
type Client struct{ ID, Host string }

// maxIDPrefix is how much of a client or instance id goes into a member id.
const maxIDPrefix = 255

// JoinGroup answers when the rebalance has gathered its members.
func (c *Coordinator) JoinGroup(ctx context.Context, client Client, req *kmsg.JoinGroupRequest) *kmsg.JoinGroupResponse {
	result, err := c.join(ctx, client, req)
	if err != nil {
		result = classic.JoinError(req.MemberID, err)
	}
	if result.Err == kerr.GroupMaxSizeReached {
		c.warnFull(time.Now(), req.Group)
	}
	resp := &kmsg.JoinGroupResponse{
		Version: req.Version, ErrorCode: code(result.Err), Generation: result.Generation,
		ProtocolType: result.ProtocolType, Protocol: result.Protocol,
		LeaderID: result.Leader, SkipAssignment: result.SkipAssignment, MemberID: result.MemberID,
	}
	for _, m := range result.Members {
		resp.Members = append(resp.Members, kmsg.JoinGroupResponseMember{
			MemberID: m.MemberID, InstanceID: m.InstanceID, ProtocolMetadata: m.Metadata,
		})
	}
	return resp
}

func (c *Coordinator) join(ctx context.Context, client Client, req *kmsg.JoinGroupRequest) (classic.JoinResult, *kerr.Error) {
	if err := c.checkJoin(req); err != nil {
		return classic.JoinResult{}, err
	}
	join := newJoin(client, req)
	return ask(ctx, c, req.Group, func(s *shard, now time.Time, reply func(classic.JoinResult)) *kerr.Error {
		if req.MemberID != "" && s.groups[req.Group] == nil {
			return kerr.UnknownMemberID
		}
		e := s.entry(req.Group, now)
		join.Room = s.room(e, !e.group.Has(join.Identity))
		s.step(e, now, func(g *classic.Group) { g.Join(now, join, reply) })
		return nil
	})
}

func (c *Coordinator) checkJoin(req *kmsg.JoinGroupRequest) *kerr.Error {
	session := classic.Duration(req.SessionTimeoutMillis)
	overlong := func(p kmsg.JoinGroupRequestProtocol) bool { return len(p.Name) > offsetrecord.MaxName }
	switch {
	case req.Group == "":
		return kerr.InvalidGroupID
	case session < c.options.Config.MinSessionTimeout || session > c.options.Config.MaxSessionTimeout:
		return kerr.InvalidSessionTimeout
	case len(req.Protocols) > maxProtocols, slices.ContainsFunc(req.Protocols, overlong),
		len(req.ProtocolType) > offsetrecord.MaxName, req.InstanceID != nil && len(*req.InstanceID) > offsetrecord.MaxName:
		return kerr.InvalidRequest
	}
	return nil
}

// newJoin copies out of the request all that the group may keep.
func newJoin(client Client, req *kmsg.JoinGroupRequest) classic.Join {
	join := classic.Join{
		Identity: classic.Identity{MemberID: strings.Clone(req.MemberID)},
		ClientID: strings.Clone(client.ID), ClientHost: strings.Clone(client.Host),
		SessionTimeout:   classic.Duration(req.SessionTimeoutMillis),
		RebalanceTimeout: classic.Duration(req.RebalanceTimeoutMillis),
		ProtocolType:     strings.Clone(req.ProtocolType),
		RetriesWithID:    req.Version >= 4, CanSkipAssignment: req.Version >= 9,
	}
	if req.Version == 0 || join.RebalanceTimeout < 0 {
		join.RebalanceTimeout = join.SessionTimeout
	}
	prefix := client.ID
	if req.InstanceID != nil {
		prefix = *req.InstanceID
		join.InstanceID = new(strings.Clone(prefix))
	}
	if req.MemberID == "" {
		// Clients send the id back as text, so it must survive being decoded.
		join.NewID = strings.ToValidUTF8(prefix[:min(len(prefix), maxIDPrefix)], "") + "-" + uuid.NewString()
	}
	for _, p := range req.Protocols {
		if !slices.ContainsFunc(join.Protocols, func(earlier classic.Protocol) bool { return earlier.Name == p.Name }) {
			join.Protocols = append(join.Protocols, classic.Protocol{Name: strings.Clone(p.Name), Metadata: bytes.Clone(p.Metadata)})
		}
	}
	return join
}

// ask hands a group a request that it may answer later, and waits for that answer.
func ask[R any](ctx context.Context, c *Coordinator, group string, send func(*shard, time.Time, func(R)) *kerr.Error) (R, *kerr.Error) {
	var none R
	answer := make(chan R, 1)
	s, err := c.run(group, func(s *shard, now time.Time) *kerr.Error {
		return send(s, now, func(result R) { answer <- result })
	})
	if err != nil {
		return none, err
	}
	if len(answer) > 0 {
		return <-answer, nil
	}
	select {
	case result := <-answer:
		return result, nil
	case <-s.ctx.Done():
		return none, kerr.NotCoordinator
	case <-ctx.Done():
		return none, kerr.CoordinatorNotAvailable
	}
}

// SyncGroup answers when the leader's assignment is committed.
func (c *Coordinator) SyncGroup(ctx context.Context, req *kmsg.SyncGroupRequest) *kmsg.SyncGroupResponse {
	if req.Group == "" {
		return &kmsg.SyncGroupResponse{Version: req.Version, ErrorCode: kerr.InvalidGroupID.Code}
	}
	result, err := ask(ctx, c, req.Group, func(s *shard, now time.Time, reply func(classic.SyncResult)) *kerr.Error {
		e := s.groups[req.Group]
		if e == nil {
			return kerr.UnknownMemberID
		}
		sync := classic.Sync{
			Identity: classic.Identity{MemberID: req.MemberID, InstanceID: req.InstanceID}, Generation: req.Generation,
			ProtocolType: req.ProtocolType, Protocol: req.Protocol, Assignments: map[string][]byte{}, Room: s.room(e, false),
		}
		for _, a := range req.GroupAssignment {
			if e.group.Has(classic.Identity{MemberID: a.MemberID}) {
				sync.Assignments[a.MemberID] = bytes.Clone(a.MemberAssignment)
			}
		}
		s.step(e, now, func(g *classic.Group) { g.Sync(now, sync, reply) })
		return nil
	})
	switch err {
	case nil:
	case kerr.CoordinatorLoadInProgress:
		result.Err = kerr.RebalanceInProgress // older clients cannot handle error 14 here
	default:
		result.Err = err
	}
	if result.Err == kerr.UnknownServerError {
		c.warnFull(time.Now(), req.Group)
	}
	return &kmsg.SyncGroupResponse{
		Version: req.Version, ErrorCode: code(result.Err),
		ProtocolType: result.ProtocolType, Protocol: result.Protocol, MemberAssignment: result.Assignment,
	}
}

// Heartbeat keeps a member's session alive.
func (c *Coordinator) Heartbeat(_ context.Context, req *kmsg.HeartbeatRequest) *kmsg.HeartbeatResponse {
	if req.Group == "" {
		return &kmsg.HeartbeatResponse{Version: req.Version, ErrorCode: kerr.InvalidGroupID.Code}
	}
	_, err := c.run(req.Group, func(s *shard, now time.Time) *kerr.Error {
		e := s.groups[req.Group]
		if e == nil {
			return kerr.UnknownMemberID
		}
		defer s.account(e)
		return e.group.Heartbeat(now, classic.Identity{MemberID: req.MemberID, InstanceID: req.InstanceID}, req.Generation)
	})
	if err == kerr.CoordinatorLoadInProgress {
		err = nil // sessions start anew once loaded, so the member may carry on
	}
	return &kmsg.HeartbeatResponse{Version: req.Version, ErrorCode: code(err)}
}

// LeaveGroup removes members at once, without waiting for their sessions to end.
func (c *Coordinator) LeaveGroup(ctx context.Context, req *kmsg.LeaveGroupRequest) *kmsg.LeaveGroupResponse {
	resp := &kmsg.LeaveGroupResponse{Version: req.Version}
	if req.Group == "" {
		resp.ErrorCode = kerr.InvalidGroupID.Code
		return resp
	}
	var leaving []classic.Identity
	if req.Version < 3 {
		leaving = append(leaving, classic.Identity{MemberID: req.MemberID})
	}
	for _, m := range req.Members {
		leaving = append(leaving, classic.Identity{MemberID: m.MemberID, InstanceID: m.InstanceID})
	}
	var outcomes []*kerr.Error
	err := c.runCommitted(ctx, req.Group, func(s *shard, now time.Time) *kerr.Error {
		s.step(s.entry(req.Group, now), now, func(g *classic.Group) { outcomes = g.Leave(now, leaving) })
		return nil
	})
	switch {
	case err != nil:
		resp.ErrorCode = err.Code
	case req.Version < 3:
		resp.ErrorCode = code(outcomes[0])
	default:
		for i, who := range leaving {
			resp.Members = append(resp.Members, kmsg.LeaveGroupResponseMember{
				MemberID: who.MemberID, InstanceID: who.InstanceID, ErrorCode: code(outcomes[i]),
			})
		}
	}
	return resp
}

package server

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cordwood-io/cordwood/storaged/internal/access"
	"github.com/cordwood-io/cordwood/storaged/internal/group"
)

// The coordinator answers the group APIs. These handlers pass on only what the
// client may ask, and refuse the rest.

// groupRefusal returns 0 if the client may do this to the group.
func (s *session) groupRefusal(operation access.Operations, name string) int16 {
	if s.grants.Allow(operation, access.Group, name) {
		return 0
	}
	return s.code(kerr.GroupAuthorizationFailed)
}

func (s *session) joinGroup(ctx context.Context, request *kmsg.JoinGroupRequest) kmsg.Response {
	if code := s.groupRefusal(access.Read, request.Group); code != 0 {
		return &kmsg.JoinGroupResponse{ErrorCode: code, Generation: -1}
	}
	return s.Groups.JoinGroup(ctx, group.Client{ID: string(s.call.clientID), Host: "/" + s.host}, request)
}

func (s *session) syncGroup(ctx context.Context, request *kmsg.SyncGroupRequest) kmsg.Response {
	if code := s.groupRefusal(access.Read, request.Group); code != 0 {
		return &kmsg.SyncGroupResponse{ErrorCode: code}
	}
	return s.Groups.SyncGroup(ctx, request)
}

func (s *session) heartbeat(ctx context.Context, request *kmsg.HeartbeatRequest) kmsg.Response {
	if code := s.groupRefusal(access.Read, request.Group); code != 0 {
		return &kmsg.HeartbeatResponse{ErrorCode: code}
	}
	return s.Groups.Heartbeat(ctx, request)
}

func (s *session) leaveGroup(ctx context.Context, request *kmsg.LeaveGroupRequest) kmsg.Response {
	if code := s.groupRefusal(access.Read, request.Group); code != 0 {
		return &kmsg.LeaveGroupResponse{ErrorCode: code}
	}
	return s.Groups.LeaveGroup(ctx, request)
}

// allowedGroups returns each allowed group once, and calls refuse for the others.
func (s *session) allowedGroups(operation access.Operations, names []string, refuse func(name string, code int16)) []string {
	seen := make(map[string]bool, len(names))
	return slices.DeleteFunc(names, func(name string) bool {
		if seen[name] {
			return true
		}
		seen[name] = true
		code := s.groupRefusal(operation, name)
		if code != 0 {
			refuse(name, code)
		}
		return code != 0
	})
}

func (s *session) describeGroups(ctx context.Context, request *kmsg.DescribeGroupsRequest) kmsg.Response {
	var refused []kmsg.DescribeGroupsResponseGroup
	request.Groups = s.allowedGroups(access.Describe, request.Groups, func(name string, code int16) {
		answer := kmsg.NewDescribeGroupsResponseGroup()
		answer.Group, answer.ErrorCode = name, code
		refused = append(refused, answer)
	})
	response := s.Groups.DescribeGroups(ctx, request)
	for i := range response.Groups {
		if answer := &response.Groups[i]; request.IncludeAuthorizedOperations && answer.ErrorCode == 0 {
			answer.AuthorizedOperations = int32(s.grants.On(access.Group, answer.Group))
		}
	}
	response.Groups = append(response.Groups, refused...)
	return response
}

func (s *session) deleteGroups(ctx context.Context, request *kmsg.DeleteGroupsRequest) kmsg.Response {
	var refused []kmsg.DeleteGroupsResponseGroup
	request.Groups = s.allowedGroups(access.Delete, request.Groups, func(name string, code int16) {
		refused = append(refused, kmsg.DeleteGroupsResponseGroup{Group: name, ErrorCode: code})
	})
	response := s.Groups.DeleteGroups(ctx, request)
	response.Groups = append(response.Groups, refused...)
	return response
}

func (s *session) listGroups(ctx context.Context, request *kmsg.ListGroupsRequest) kmsg.Response {
	response := s.Groups.ListGroups(ctx, request)
	if !s.grants.Allow(access.Describe, access.Cluster, "") {
		response.Groups = slices.DeleteFunc(response.Groups, func(listed kmsg.ListGroupsResponseGroup) bool {
			return !s.grants.Allow(access.Describe, access.Group, listed.Group)
		})
	}
	return response
}

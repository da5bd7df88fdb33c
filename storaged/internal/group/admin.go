package group

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cordwood-io/cordwood/storaged/internal/group/classic"
)

const (
	// stateDead is how Kafka describes a group that does not exist.
	stateDead = "Dead"
	groupType = "classic"

	allOperations = 1<<kmsg.ACLOperationRead | 1<<kmsg.ACLOperationDelete | 1<<kmsg.ACLOperationDescribe |
		1<<kmsg.ACLOperationDescribeConfigs | 1<<kmsg.ACLOperationAlterConfigs
)

// DescribeGroups returns the state and members of groups.
func (c *Coordinator) DescribeGroups(_ context.Context, req *kmsg.DescribeGroupsRequest) *kmsg.DescribeGroupsResponse {
	resp := &kmsg.DescribeGroupsResponse{Version: req.Version}
	allowance := c.newAllowance()
	for _, id := range req.Groups {
		answer := kmsg.NewDescribeGroupsResponseGroup()
		answer.Group = id
		_, err := c.run(id, func(s *shard, _ time.Time) *kerr.Error {
			e := s.groups[id]
			switch {
			case e == nil && req.Version >= 6:
				answer.State, answer.ErrorMessage = stateDead, new("Group "+id+" not found.")
				return kerr.GroupIDNotFound
			case e == nil:
				answer.State = stateDead
			case !allowance.spend(e.memberBytes):
				return kerr.InvalidRequest
			default:
				describe(e.group, &answer)
			}
			return nil
		})
		answer.ErrorCode = code(err)
		if err == nil && req.IncludeAuthorizedOperations {
			answer.AuthorizedOperations = allOperations
		}
		resp.Groups = append(resp.Groups, answer)
	}
	return resp
}

func describe(g *classic.Group, answer *kmsg.DescribeGroupsResponseGroup) {
	protocol, members := g.Describe()
	answer.State, answer.ProtocolType, answer.Protocol = string(g.State()), g.ProtocolType(), protocol
	for _, m := range members {
		answer.Members = append(answer.Members, kmsg.DescribeGroupsResponseGroupMember{
			MemberID: m.MemberID, InstanceID: m.InstanceID, ClientID: m.ClientID, ClientHost: m.ClientHost,
			ProtocolMetadata: m.Metadata, MemberAssignment: m.Assignment,
		})
	}
}

// ListGroups returns the groups that this daemon coordinates. It fails while
// any are loading, since a shorter list would look complete.
func (c *Coordinator) ListGroups(_ context.Context, req *kmsg.ListGroupsRequest) *kmsg.ListGroupsResponse {
	resp := &kmsg.ListGroupsResponse{Version: req.Version}
	wanted := map[classic.State]bool{}
	for _, state := range []classic.State{classic.Empty, classic.PreparingRebalance, classic.CompletingRebalance, classic.Stable} {
		wanted[state] = passes(req.StatesFilter, string(state)) && passes(req.TypesFilter, groupType)
	}
	for _, s := range c.allShards() {
		_, err := s.run(func(s *shard, _ time.Time) *kerr.Error {
			for _, e := range s.groups {
				if wanted[e.group.State()] {
					resp.Groups = append(resp.Groups, kmsg.ListGroupsResponseGroup{
						Group: e.id, ProtocolType: e.group.ProtocolType(), GroupState: string(e.group.State()), GroupType: groupType,
					})
				}
			}
			return nil
		})
		if err != nil && s.ctx.Err() == nil {
			return &kmsg.ListGroupsResponse{Version: req.Version, ErrorCode: err.Code}
		}
	}
	slices.SortFunc(resp.Groups, func(a, b kmsg.ListGroupsResponseGroup) int { return strings.Compare(a.Group, b.Group) })
	return resp
}

func passes(filter []string, value string) bool {
	return len(filter) == 0 || slices.ContainsFunc(filter, func(want string) bool {
		return strings.EqualFold(strings.TrimSpace(want), value)
	})
}

// DeleteGroups deletes groups that have no members, with their offsets.
func (c *Coordinator) DeleteGroups(ctx context.Context, req *kmsg.DeleteGroupsRequest) *kmsg.DeleteGroupsResponse {
	resp := &kmsg.DeleteGroupsResponse{Version: req.Version}
	seen := map[string]bool{}
	for _, id := range req.Groups {
		if seen[id] {
			continue
		}
		seen[id] = true
		err := c.runCommitted(ctx, id, func(s *shard, now time.Time) *kerr.Error {
			e := s.groups[id]
			if e == nil {
				return kerr.GroupIDNotFound
			}
			if e.group.State() != classic.Empty {
				return kerr.NonEmptyGroup
			}
			return s.deleteGroup(e, now)
		})
		resp.Groups = append(resp.Groups, kmsg.DeleteGroupsResponseGroup{Group: id, ErrorCode: code(err)})
	}
	return resp
}

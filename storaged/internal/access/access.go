// Package access decides who a client is and what it may do.
package access

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Operations is a set of Kafka's operations, as the bit field that its
// protocol calls "authorized operations".
type Operations int32

// Kafka's operations.
const (
	Read            Operations = 1 << kmsg.ACLOperationRead
	Write           Operations = 1 << kmsg.ACLOperationWrite
	Create          Operations = 1 << kmsg.ACLOperationCreate
	Delete          Operations = 1 << kmsg.ACLOperationDelete
	Alter           Operations = 1 << kmsg.ACLOperationAlter
	Describe        Operations = 1 << kmsg.ACLOperationDescribe
	ClusterAction   Operations = 1 << kmsg.ACLOperationClusterAction
	DescribeConfigs Operations = 1 << kmsg.ACLOperationDescribeConfigs
	AlterConfigs    Operations = 1 << kmsg.ACLOperationAlterConfigs
	IdempotentWrite Operations = 1 << kmsg.ACLOperationIdempotentWrite
	All             Operations = -1
)

// Kind is a kind of resource.
type Kind int8

// The kinds of resource. There is one Cluster, so its name is never read.
const (
	Topic Kind = iota
	Group
	Cluster
)

// meaningful lists the operations that Kafka defines for each kind.
var meaningful = [...]Operations{
	Topic:   Read | Write | Create | Delete | Alter | Describe | DescribeConfigs | AlterConfigs,
	Group:   Read | Delete | Describe | DescribeConfigs | AlterConfigs,
	Cluster: Create | Alter | Describe | ClusterAction | DescribeConfigs | AlterConfigs | IdempotentWrite,
}

// Grant allows operations on the resources of one name or prefix. As in Kafka,
// the literal name "*" stands for all.
type Grant struct {
	Kind       Kind
	Name       string
	Prefix     bool
	Operations Operations
}

func (g Grant) covers(kind Kind, name string) bool {
	switch {
	case g.Kind != kind:
		return false
	case kind == Cluster:
		return true
	case g.Prefix:
		return strings.HasPrefix(name, g.Name)
	default:
		return g.Name == name || g.Name == "*"
	}
}

// Grants is all that one client may do. The zero value allows nothing.
type Grants []Grant

// Everything is what a client of a listener without authentication may do.
var Everything = Grants{{Topic, "", true, All}, {Group, "", true, All}, {Cluster, "", true, All}}

// On returns the operations allowed on a resource, with those that they imply.
func (gs Grants) On(kind Kind, name string) Operations {
	var allowed Operations
	for _, g := range gs {
		if g.covers(kind, name) {
			allowed |= g.Operations
		}
	}
	if allowed&(Read|Write|Delete|Alter) != 0 {
		allowed |= Describe
	}
	if allowed&AlterConfigs != 0 {
		allowed |= DescribeConfigs
	}
	return allowed & meaningful[kind]
}

// Allow reports whether the operation is allowed on a resource.
func (gs Grants) Allow(operation Operations, kind Kind, name string) bool {
	return gs.On(kind, name)&operation != 0
}

// AllowSome reports whether the operation is allowed on any resource of a kind.
func (gs Grants) AllowSome(operation Operations, kind Kind) bool {
	for _, g := range gs {
		if g.Kind == kind && g.Operations&operation != 0 {
			return true
		}
	}
	return false
}

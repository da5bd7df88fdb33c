package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/storaged/internal/partlog"
	"github.com/cordwood-io/cordwood/storaged/internal/replication"
	"github.com/cordwood-io/cordwood/storaged/internal/replication/isr"
)

// recordOf gives replication's view of a Partition. The State is empty if the status was written for
// another object. The Record shares slices with p.
func recordOf(p *v1alpha1.Partition) replication.Record {
	status := p.CurrentStatus()
	rec := replication.Record{
		UID: string(p.UID), Version: p.ResourceVersion, Generation: p.Generation, Replicas: p.Spec.Replicas,
		State: replication.State{
			Object: string(status.ObjectUID), Leader: status.Leader,
			LeaderEpoch: status.LeaderEpoch, PartitionEpoch: status.PartitionEpoch, RecoveryEpoch: status.RecoveryEpoch,
			InSync: status.InSync, Lagging: status.Lagging, Candidates: status.Candidates,
			Factor: int(status.ReplicationFactor), MinInSync: int(status.MinInSync),
			SuspectedBy: status.SuspectedBy, Rebuilding: status.Rebuilding,
		},
	}
	for _, removed := range p.Spec.Removed {
		rec.Removed = append(rec.Removed, replication.Removal{Daemon: removed.Daemon, Directory: removed.DirectoryID})
	}
	for _, m := range status.Members {
		member := isr.Member{Name: m.Daemon, Directory: m.DirectoryID, Incarnation: m.Incarnation, Stopped: m.Stopped, Damaged: m.Damaged}
		if m.Position != nil {
			member.Reported, member.Position = true, isr.Position{Epoch: m.Position.LastEpoch, End: m.Position.EndOffset}
		}
		rec.State.Members = append(rec.State.Members, member)
	}
	if status.Offline != nil {
		rec.State.Offline = isr.Offline(*status.Offline)
	}
	return rec
}

// statusPatch is a JSON merge patch that applies to one resource version alone. It names every field
// that this release knows, with null for an empty one, and so leaves a later release's fields be.
func statusPatch(version string, s *replication.State) ([]byte, error) {
	var members []v1alpha1.PartitionMember
	for _, m := range s.Members {
		member := v1alpha1.PartitionMember{Daemon: m.Name, DirectoryID: m.Directory, Incarnation: m.Incarnation, Stopped: m.Stopped, Damaged: m.Damaged}
		if m.Reported {
			member.Position = &v1alpha1.LogPosition{LastEpoch: m.Position.Epoch, EndOffset: m.Position.End}
		}
		members = append(members, member)
	}
	return json.Marshal(map[string]any{
		"metadata": map[string]string{"resourceVersion": version},
		"status": map[string]any{
			"objectUID":         s.Object,
			"leader":            nullIfZero(s.Leader),
			"leaderEpoch":       s.LeaderEpoch,
			"partitionEpoch":    s.PartitionEpoch,
			"recoveryEpoch":     nullIfZero(s.RecoveryEpoch),
			"inSync":            nullIfEmpty(s.InSync),
			"lagging":           nullIfEmpty(s.Lagging),
			"candidates":        nullIfEmpty(s.Candidates),
			"minInSync":         s.MinInSync,
			"replicationFactor": nullIfZero(s.Factor),
			"members":           members,
			"suspectedBy":       nullIfZero(s.SuspectedBy),
			"rebuilding":        nullIfZero(s.Rebuilding),
			"offline":           nullIfZero(v1alpha1.PartitionOffline(s.Offline)),
		},
	})
}

func nullIfZero[T comparable](v T) any {
	var zero T
	if v == zero {
		return nil
	}
	return v
}

func nullIfEmpty(names []string) any {
	if len(names) == 0 {
		return nil
	}
	return names
}

// errNotPlaced stands for a Partition that counts as absent. Its replicas could elect without the newest copy.
var errNotPlaced = errors.New("the operator has yet to confirm its replicas")

// partitionStore keeps each partition's record in its Partition object.
type partitionStore struct {
	client    rest.Interface
	namespace string
	nameOf    func(partlog.ID) (string, bool)
}

// newPartitionStore takes a client for cordwood.io/v1alpha1, and a way to find an object's name.
func newPartitionStore(client rest.Interface, namespace string, nameOf func(partlog.ID) (string, bool)) replication.Store {
	return &partitionStore{client, namespace, nameOf}
}

// Get names no resource version, so the API server answers with what etcd holds now.
func (s *partitionStore) Get(ctx context.Context, id partlog.ID) (replication.Record, error) {
	return s.do(ctx, id, s.client.Get())
}

func (s *partitionStore) Swap(ctx context.Context, id partlog.ID, version string, next replication.State) (replication.Record, error) {
	if version == "" {
		// The API server would take that as leave to overwrite any version.
		return replication.Record{}, replication.ErrConflict
	}
	patch, err := statusPatch(version, &next)
	if err != nil {
		return replication.Record{}, err
	}
	return s.do(ctx, id, s.client.Patch(types.MergePatchType).SubResource("status").Body(patch))
}

func (s *partitionStore) do(ctx context.Context, id partlog.ID, request *rest.Request) (replication.Record, error) {
	name, ok := s.nameOf(id)
	if !ok {
		return replication.Record{}, fmt.Errorf("partition %s has no Partition object", id)
	}
	result := request.Namespace(s.namespace).Resource("partitions").Name(name).Do(ctx)
	if apierrors.IsConflict(result.Error()) {
		return replication.Record{}, replication.ErrConflict
	}
	var p v1alpha1.Partition
	body, err := result.Raw()
	if err == nil {
		err = json.Unmarshal(body, &p)
	} else {
		err = result.Error() // with the server's own message
	}
	if err == nil && !p.Placed() {
		err = errNotPlaced
	}
	if err != nil {
		return replication.Record{}, fmt.Errorf("the Partition %s/%s: %w", s.namespace, name, err)
	}
	return recordOf(&p), nil
}

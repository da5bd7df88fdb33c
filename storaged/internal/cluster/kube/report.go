package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/internal/version"
	"github.com/cordwood-io/cordwood/storaged/internal/logdirs"
)

const (
	// reportSpacing lets a burst of changes share one write.
	reportSpacing = 50 * time.Millisecond
	reportRetry   = time.Second
	reportTimeout = 10 * time.Second
)

// Reporter keeps the Daemon's status true, and writes only when it is not.
type Reporter struct {
	source *Source
	dirs   *logdirs.Set
	// ownedUID is the object in which this pod has seen its own report.
	ownedUID types.UID
	reported atomic.Bool
}

// NewReporter returns the reporter of a source that has been started.
func NewReporter(source *Source, dirs *logdirs.Set) *Reporter {
	return &Reporter{source: source, dirs: dirs}
}

// Reported tells whether the cluster has learnt of this pod.
func (r *Reporter) Reported() bool { return r.reported.Load() }

// Run reports until ctx ends. It fails if this process must not go on.
func (r *Reporter) Run(ctx context.Context) error {
	s := r.source
	for {
		object, status := r.observe()
		if err := r.checkIdentity(object); err != nil {
			return err
		}
		pause := reportSpacing
		if equality.Semantic.DeepEqual(object.Status, status) {
			r.reported.Store(true)
			pause = 0
		} else if err := r.write(ctx, object, status); err != nil && ctx.Err() == nil && !apierrors.IsConflict(err) {
			// After a conflict, the watch brings the newer object and a new try.
			s.options.Logger.Warn("cannot report this daemon's status", "error", err)
			pause = reportRetry
			s.Changed()
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil
		}
		select {
		case <-s.stale:
		case <-ctx.Done():
			return nil
		}
	}
}

func (r *Reporter) checkIdentity(object *v1alpha1.Daemon) error {
	if object.Spec.ClusterID != r.dirs.ClusterID() {
		return fmt.Errorf("the cluster id changed from %s to %s; restarting to check the volumes against it", r.dirs.ClusterID(), object.Spec.ClusterID)
	}
	switch pod := object.Status.PodUID; {
	case pod == r.source.options.PodUID:
		r.ownedUID = object.UID
	case pod != "" && r.ownedUID == object.UID:
		return fmt.Errorf("pod %s has taken over Daemon %s from this one", pod, object.Name)
	}
	return nil
}

// Stopped takes this daemon out of Metadata. Run must have returned.
func (r *Reporter) Stopped(ctx context.Context) error {
	s := r.source
	for {
		object := new(v1alpha1.Daemon)
		err := s.client.Get().Namespace(s.options.Namespace).Resource("daemons").Name(s.options.Name).Do(ctx).Into(object)
		if err == nil && object.Status.PodUID == s.options.PodUID {
			status := object.Status
			status.Stopped = true
			err = r.write(ctx, object, status)
		}
		// When a Topic is deleted, the object and the right to it may go before the pod.
		if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
			return nil
		}
		if !apierrors.IsConflict(err) {
			return err
		}
	}
}

// observe returns the Daemon as last seen, and the status that it should have.
func (r *Reporter) observe() (*v1alpha1.Daemon, v1alpha1.DaemonStatus) {
	s := r.source
	s.mu.Lock()
	object, rejected, listeners := s.self, s.rejected, s.listeners
	s.mu.Unlock()
	status := v1alpha1.DaemonStatus{
		ObjectUID:          object.UID,
		ObservedGeneration: object.Generation,
		PodUID:             s.options.PodUID,
		PodIP:              s.options.PodIP,
		Version:            version.String(),
		Listeners:          listeners,
		Volumes:            volumesOf(r.dirs.Dirs(), r.dirs.Held()),
		Faults:             faultsOf(rejected, s.replicas.Faults()),
	}
	if len(rejected) > 0 {
		status.ObservedGeneration = min(object.Status.ObservedGeneration, object.Generation-1)
	}
	return object, status
}

// write names each field, so that the patch clears those that became empty and
// keeps those of a newer release.
func (r *Reporter) write(ctx context.Context, object *v1alpha1.Daemon, status v1alpha1.DaemonStatus) error {
	patch, err := json.Marshal(map[string]any{
		"metadata": map[string]any{"resourceVersion": object.ResourceVersion},
		"status": map[string]any{
			"observedGeneration": status.ObservedGeneration, "podUID": status.PodUID, "podIP": status.PodIP,
			"version": status.Version, "stopped": status.Stopped, "volumes": status.Volumes, "faults": status.Faults,
			"listeners": status.Listeners, "objectUID": status.ObjectUID,
		},
	})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	s := r.source
	return s.client.Patch(types.MergePatchType).Namespace(s.options.Namespace).Resource("daemons").
		Name(object.Name).SubResource("status").Body(patch).Do(ctx).Error()
}

package controllers

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cordwood-io/cordwood/controllers/internal/health"
	"github.com/cordwood-io/cordwood/controllers/internal/specs"
)

// kube is the Kubernetes API. Client reads from the cache, which may be behind. So every change names the version
// that it was decided on, and a decision that no version guards is confirmed through live.
type kube struct {
	client.Client
	live   client.Reader
	events events.EventRecorder
}

// errStale means that the cache was behind. The pass ends, and says nothing of what it saw.
var errStale = errors.New("the cache is behind")

func isStale(err error) bool {
	return errors.Is(err, errStale) || apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err)
}

// A halt ends a pass for a reason that belongs in the status, and is no failure of the operator.
type halt struct {
	health.Note
	needsPerson bool
}

func (h *halt) Error() string { return h.Message }

func stall(reason, format string, args ...any) error {
	return &halt{Note: health.Notef(reason, format, args...), needsPerson: true}
}

func wait(reason, format string, args ...any) error {
	return &halt{Note: health.Notef(reason, format, args...)}
}

// lookUp lists by an index. The items share their contents with the cache, and must not be changed.
func (k kube) lookUp(ctx context.Context, list client.ObjectList, namespace, index, key string) error {
	return k.List(ctx, list, client.InNamespace(namespace), client.MatchingFields{index: key}, client.UnsafeDisableDeepCopy)
}

// object is a pointer to a Kubernetes kind.
type object[T any] interface {
	*T
	client.Object
}

// find returns nil for an object that does not exist.
func find[T any, P object[T]](ctx context.Context, from client.Reader, namespace, name string) (P, error) {
	found := P(new(T))
	if err := from.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, found); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return found, nil
}

// edit patches what change does to a copy of current, if anything, and returns the object as it then is.
func edit[T any, P object[T]](ctx context.Context, k kube, current P, change func(P)) (P, error) {
	changed := copyOf(current)
	change(changed)
	if equality.Semantic.DeepEqual(current, changed) {
		return current, nil
	}
	if err := k.Patch(ctx, changed, client.MergeFromWithOptions(current, client.MergeFromWithOptimisticLock{})); err != nil {
		return current, fmt.Errorf("change %s: %w", describe(current), err)
	}
	return changed, nil
}

func copyOf[P client.Object](original P) P {
	copied, _ := original.DeepCopyObject().(P)
	return copied
}

// A child is an object that the operator makes.
type child struct {
	namespace, name string
	labels          map[string]string
	// owner is nil for an object that has none.
	owner *metav1.OwnerReference
	// mayAdopt is asked before an object that exists gets its owner.
	mayAdopt func(context.Context, client.Object) error
}

// ensure makes an object, or restores the fields that shape sets. It takes over none that is not marked as ours.
func ensure[T any, P object[T]](ctx context.Context, k kube, c child, shape func(P)) (P, error) {
	complete := func(made P) {
		specs.AddLabels(made, c.labels)
		if c.owner != nil && !c.owns(made) {
			made.SetOwnerReferences(append(made.GetOwnerReferences(), *c.owner))
		}
		shape(made)
	}
	current, err := find[T, P](ctx, k, c.namespace, c.name)
	if err != nil {
		return nil, err
	}
	if current == nil {
		made := P(new(T))
		made.SetNamespace(c.namespace)
		made.SetName(c.name)
		complete(made)
		if err := k.Create(ctx, made); err == nil {
			return made, nil
		} else if !apierrors.IsAlreadyExists(err) {
			return nil, fmt.Errorf("create %s: %w", describe(made), err)
		}
		if current, err = find[T, P](ctx, k.live, c.namespace, c.name); err != nil || current == nil {
			return nil, errors.Join(err, errStale)
		}
		// What shape would set was decided without this object. One that has lost its labels never reaches the cache.
		if c.labelled(current) {
			return nil, errStale
		}
		complete = func(found P) { specs.AddLabels(found, c.labels) }
	}
	if err := c.check(ctx, current); err != nil {
		return nil, err
	}
	return edit(ctx, k, current, complete)
}

func (c child) owns(found metav1.Object) bool {
	controller := metav1.GetControllerOfNoCopy(found)
	return c.owner != nil && controller != nil && controller.UID == c.owner.UID
}

func (c child) labelled(found metav1.Object) bool {
	for key, value := range c.labels {
		if found.GetLabels()[key] != value {
			return false
		}
	}
	return true
}

func (c child) check(ctx context.Context, found client.Object) error {
	switch {
	case found.GetDeletionTimestamp() != nil:
		return wait("WaitingForDeletion", "Waiting for %s to be deleted", describe(found))
	case c.owns(found):
		return nil
	case !c.labelled(found):
		return stall("NameTaken", "%s exists and is not Cordwood's: delete it, or hand it over with the labels %s",
			describe(found), metav1.FormatLabelSelector(&metav1.LabelSelector{MatchLabels: c.labels}))
	case c.owner != nil:
		return c.mayAdopt(ctx, found)
	}
	return nil
}

// remove deletes this very object, and not a successor of the same name.
func (k kube) remove(ctx context.Context, doomed client.Object, options ...client.DeleteOption) error {
	options = append([]client.DeleteOption{client.Preconditions{UID: new(doomed.GetUID())}}, options...)
	if err := k.Delete(ctx, doomed, options...); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("delete %s: %w", describe(doomed), err)
	}
	return nil
}

func describe(named client.Object) string {
	return reflect.TypeOf(named).Elem().Name() + " " + named.GetName()
}

// announce records a decision in the log and as an event.
func (k kube) announce(ctx context.Context, about client.Object, reason, format string, args ...any) {
	k.record(ctx, about, corev1.EventTypeNormal, health.Notef(reason, format, args...))
}

func (k kube) record(ctx context.Context, about client.Object, severity string, note health.Note) {
	ctrl.LoggerFrom(ctx).Info(note.Message, "reason", note.Reason)
	k.events.Eventf(about, nil, severity, note.Reason, "Reconcile", "%s", health.Clip(note.Message))
}

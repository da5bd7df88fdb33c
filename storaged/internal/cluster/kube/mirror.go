package kube

import (
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
)

// mirror is a copy of the objects of one kind, kept current by a watch.
type mirror[T metav1.Object] struct {
	// mu guards the fields below, and is held while changed runs.
	mu      *sync.Mutex
	objects map[string]T
	listed  bool
	// changed gets nil for an object that is new or gone, and for both after a list.
	changed func(before, after T)
}

func newMirror[T metav1.Object](mu *sync.Mutex, changed func(before, after T)) *mirror[T] {
	return &mirror[T]{mu: mu, objects: map[string]T{}, changed: changed}
}

// run watches until ctx ends.
func (m *mirror[T]) run(ctx context.Context, source cache.ListerWatcher, example T) {
	// client-go would back off for up to a minute, and with it every election
	// that waited for the API server to return. A leader that is slower to see a
	// mark than isr's markLimitOthers is deposed.
	backoff := wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Jitter: 1, Steps: math.MaxInt32, Cap: 2 * time.Second}
	cache.NewReflectorWithOptions(source, example, m, cache.ReflectorOptions{Backoff: &backoff}).RunWithContext(ctx)
}

// Add implements cache.ReflectorStore, as do the methods below.
func (m *mirror[T]) Add(object any) error { return m.Update(object) }

func (m *mirror[T]) Update(object any) error {
	after, err := slim[T](object)
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.put(after)
	return nil
}

func (m *mirror[T]) Delete(object any) error {
	gone, err := slim[T](object)
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.remove(gone.GetName())
	return nil
}

func (m *mirror[T]) Replace(objects []any, _ string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	present := make(map[string]bool, len(objects))
	for _, object := range objects {
		after, err := slim[T](object)
		if err != nil {
			return err
		}
		present[after.GetName()] = true
		m.put(after)
	}
	for name := range m.objects {
		if !present[name] {
			m.remove(name)
		}
	}
	var none T
	m.listed = true
	m.changed(none, none)
	return nil
}

func (m *mirror[T]) Resync() error { return nil }

func (m *mirror[T]) put(after T) {
	before := m.objects[after.GetName()]
	m.objects[after.GetName()] = after
	m.changed(before, after)
}

func (m *mirror[T]) remove(name string) {
	if before, known := m.objects[name]; known {
		var none T
		delete(m.objects, name)
		m.changed(before, none)
	}
}

// slim drops the metadata that a daemon never reads, which is most of an object.
func slim[T metav1.Object](object any) (T, error) {
	typed, ok := object.(T)
	if !ok {
		return typed, fmt.Errorf("a watch for %T gave %T", typed, object)
	}
	typed.SetManagedFields(nil)
	typed.SetOwnerReferences(nil)
	typed.SetLabels(nil)
	return typed, nil
}

package kube

import (
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/storaged/internal/cluster"
	"github.com/cordwood-io/cordwood/storaged/internal/logdirs"
	"github.com/cordwood-io/cordwood/storaged/internal/partlog"
	"github.com/cordwood-io/cordwood/storaged/internal/replication"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs/crashfs"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// placedAndNot returns a Partition, and the same with a spec that was written for another object.
func placedAndNot() (placed, restored *v1alpha1.Partition) {
	placed = ledBy("a")
	placed.Name, placed.Spec.TopicName, placed.Spec.Replicas = "orders-0", orders.Name, []string{"a"}
	restored = placed.DeepCopy()
	restored.Spec.ObjectUID = "earlier"
	return placed, restored
}

func TestStoreGivesNoRestoredPartition(t *testing.T) {
	placed, restored := placedAndNot()
	for object, want := range map[*v1alpha1.Partition]error{placed: nil, restored: errNotPlaced} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			if err := json.NewEncoder(w).Encode(object); err != nil {
				t.Error(err)
			}
		}))
		t.Cleanup(server.Close)
		client, err := newClient(&rest.Config{Host: server.URL}, v1alpha1.GroupVersion)
		must(t, err)
		store := newPartitionStore(client, "shop", func(partlog.ID) (string, bool) { return object.Name, true })
		if _, err := store.Get(t.Context(), idOf(object)); !errors.Is(err, want) {
			t.Errorf("Get gave %v, want %v", err, want)
		}
		if _, err := store.Swap(t.Context(), idOf(object), "1", replication.State{}); !errors.Is(err, want) {
			t.Errorf("Swap gave %v, want %v", err, want)
		}
	}
}

func TestRestoredPartitionIsNotInMetadata(t *testing.T) {
	_, restored := placedAndNot()
	view := viewOf(liveDaemon("a", 0, orders), map[string]*v1alpha1.Daemon{}, map[string]*v1alpha1.Partition{restored.Name: restored})
	if got := view.Partition(orders.Name, 0); got.Leader != cluster.NoLeader || len(got.Replicas) > 0 {
		t.Errorf("got %+v", got)
	}
}

func TestReplicaRunsOnlyWhileItsPartitionIsPlaced(t *testing.T) {
	logger := slog.New(slog.DiscardHandler)
	dirs, err := logdirs.Open(logdirs.Options{Paths: []string{"/data"}, FS: crashfs.New(1), NodeID: 1, Logger: logger})
	must(t, err)
	replicas := replication.NewManager(replication.Options{Self: "a", Dirs: dirs, Store: replication.NewLocalStore("a")})
	defer func() { must(t, errors.Join(replicas.Shutdown(t.Context()), dirs.Close())) }()
	s := &Source{options: Options{Name: "a", Settings: cluster.NewSettings(1<<30, 1024), Logger: logger}, self: liveDaemon("a", 0, orders)}
	s.daemons, s.partitions = newMirror(&s.mu, s.daemonChanged), newMirror(&s.mu, s.partitionChanged)
	placed, restored := placedAndNot()
	id := idOf(placed)

	must(t, s.partitions.Add(restored))
	s.Start(replicas)
	must(t, s.partitions.Update(restored))
	if replicas.Replica(id) != nil {
		t.Fatal("a restored Partition started a replica")
	}
	must(t, s.partitions.Update(placed))
	if replicas.Replica(id) == nil {
		t.Fatal("a placed Partition started no replica")
	}
	must(t, s.partitions.Update(restored))
	for poll, deadline := time.Tick(time.Millisecond), time.After(time.Minute); replicas.Replica(id) != nil; {
		select {
		case <-poll:
		case <-deadline:
			t.Fatal("the replica outlived its placement")
		}
	}
}

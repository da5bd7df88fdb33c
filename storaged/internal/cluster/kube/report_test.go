package kube

import (
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/storaged/internal/logdirs"
	"github.com/cordwood-io/cordwood/storaged/internal/replication"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs/crashfs"
)

func TestReportNamesTheDaemonThatItIsFor(t *testing.T) {
	patches := make(chan v1alpha1.Daemon, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		var patch v1alpha1.Daemon
		if err := json.NewDecoder(request.Body).Decode(&patch); err != nil {
			t.Error(err)
		}
		patches <- patch
	}))
	defer server.Close()
	client, err := newClient(&rest.Config{Host: server.URL}, v1alpha1.GroupVersion)
	must(t, err)
	dirs, err := logdirs.Open(logdirs.Options{Paths: []string{"/data"}, FS: crashfs.New(1), NodeID: 1, Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	replicas := replication.NewManager(replication.Options{Self: "a", Dirs: dirs})
	defer func() { must(t, errors.Join(replicas.Shutdown(t.Context()), dirs.Close())) }()
	restored := liveDaemon("a", 0, orders)
	restored.UID, restored.Status.ObjectUID = "now", "earlier"

	reporter := NewReporter(&Source{options: Options{Namespace: "shop"}, client: client, self: restored, replicas: replicas}, dirs)
	object, status := reporter.observe()
	must(t, reporter.write(t.Context(), object, status))
	if got := (<-patches).Status; got.ObjectUID != "now" || len(got.Volumes) != 1 {
		t.Errorf("got %+v", got)
	}
}

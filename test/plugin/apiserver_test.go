// Package plugin tests kubectl cordwood as a program, against a real standalone daemon behind a stand-in for the API
// server. The tests in test/e2e run it against the real one.
package plugin

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/internal/plugin/plugintest"
)

// apiServer serves a World's objects, notes deletions without carrying them out, and forwards ports.
type apiServer struct {
	t     *testing.T
	url   string
	kafka string // where each pod's Kafka port leads

	mu         sync.Mutex
	world      *plugintest.World
	forbidPods bool
	deleted    []string
}

func newAPIServer(t *testing.T, world *plugintest.World, kafka string) *apiServer {
	s := &apiServer{t: t, world: world, kafka: kafka}
	mux := http.NewServeMux()
	for _, root := range []string{"/api/v1", "/apis/cordwood.io/v1alpha1"} {
		mux.HandleFunc(root+"/{kind}", s.serveObjects)
		mux.HandleFunc(root+"/namespaces/{namespace}/{kind}", s.serveObjects)
		mux.HandleFunc(root+"/namespaces/{namespace}/{kind}/{name}", s.serveObjects)
	}
	// Only POST, as before websockets, so that the plugin must fall back.
	mux.HandleFunc("POST /api/v1/namespaces/shop/pods/{name}/portforward", s.forward)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func (s *apiServer) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

func objectsOf[T any](items []T) (objects []metav1.Object) {
	for i := range items {
		objects = append(objects, any(&items[i]).(metav1.Object))
	}
	return objects
}

func reply(w http.ResponseWriter, code int, body any) {
	if message, ok := body.(string); ok {
		reasons := map[int]metav1.StatusReason{http.StatusNotFound: metav1.StatusReasonNotFound, http.StatusForbidden: metav1.StatusReasonForbidden}
		body = metav1.Status{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusFailure, Code: int32(code), Reason: reasons[code], Message: message}
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // the plugin may have gone
}

func (s *apiServer) serveObjects(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	kind, namespace, name := r.PathValue("kind"), r.PathValue("namespace"), r.PathValue("name")
	var pods []corev1.Pod
	for _, daemon := range s.world.Daemons {
		pods = append(pods, corev1.Pod{ObjectMeta: daemon.ObjectMeta})
	}
	selector, err := labels.Parse(r.URL.Query().Get("labelSelector"))
	if err != nil {
		reply(w, http.StatusBadRequest, err.Error())
		return
	}
	objects := slices.DeleteFunc(map[string][]metav1.Object{
		"topics": {&s.world.Topic}, "partitions": objectsOf(s.world.Partitions), "daemons": objectsOf(s.world.Daemons),
		"persistentvolumeclaims": objectsOf(s.world.Claims), "pods": objectsOf(pods),
	}[kind], func(o metav1.Object) bool {
		return namespace != "" && namespace != o.GetNamespace() || name != "" && name != o.GetName() || !selector.Matches(labels.Set(o.GetLabels()))
	})
	switch {
	case name == "":
		reply(w, http.StatusOK, map[string]any{"items": objects})
	case len(objects) == 0:
		reply(w, http.StatusNotFound, name+" not found")
	case r.Method == http.MethodDelete:
		var options metav1.DeleteOptions
		if err := json.NewDecoder(r.Body).Decode(&options); err != nil || options.Preconditions == nil || *options.Preconditions.UID != objects[0].GetUID() {
			s.t.Errorf("%s was deleted without its UID as a precondition: %v", name, err)
		}
		if options.GracePeriodSeconds != nil {
			name += " by force"
		}
		s.deleted = append(s.deleted, kind+"/"+name)
		fallthrough
	default:
		reply(w, http.StatusOK, objects[0])
	}
}

func (s *apiServer) forward(w http.ResponseWriter, r *http.Request) {
	var forbidden bool
	if s.locked(func() { forbidden = s.forbidPods }); forbidden {
		reply(w, http.StatusForbidden, `cannot create resource "pods/portforward"`)
		return
	}
	if _, err := httpstream.Handshake(r, w, []string{portforward.PortForwardProtocolV1Name}); err != nil {
		return
	}
	streams := make(chan httpstream.Stream, 2)
	session := spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(stream httpstream.Stream, replied <-chan struct{}) error {
		go func() {
			<-replied
			streams <- stream
		}()
		return nil
	})
	if session == nil {
		return
	}
	defer func() { _ = session.Close() }()
	byType := map[string]httpstream.Stream{}
	for len(byType) < 2 {
		select {
		case stream := <-streams:
			byType[stream.Headers().Get(corev1.StreamType)] = stream
		case <-session.CloseChan():
			return
		}
	}
	data, complaints := byType[corev1.StreamTypeData], byType[corev1.StreamTypeError]
	if err := s.connect(r.PathValue("name"), data); err != nil {
		fmt.Fprint(complaints, err)
	}
	_, _ = data.Close(), complaints.Close()
	<-session.CloseChan()
}

func (s *apiServer) connect(pod string, stream httpstream.Stream) error {
	if stream.Headers().Get(corev1.PortHeader) == strconv.Itoa(v1alpha1.MetricsPort) {
		return s.serveMetrics(pod, stream)
	}
	daemon, err := net.Dial("tcp", s.kafka)
	if err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(daemon, stream)
		_ = daemon.Close()
	}()
	_, _ = io.Copy(stream, daemon)
	return nil
}

func (s *apiServer) serveMetrics(pod string, stream io.ReadWriter) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	reading := s.world.Readings[pod]
	if _, err := http.ReadRequest(bufio.NewReader(stream)); err != nil || reading.Err != nil {
		return errors.Join(err, reading.Err)
	}
	fmt.Fprint(stream, "HTTP/1.0 200 OK\r\n\r\n")
	for id, log := range reading.Replicas {
		for name, value := range map[string]int64{"log_end_offset": log.End, "high_watermark": log.HighWatermark} {
			fmt.Fprintf(stream, "cordwood_partition_%s{topic=%q,partition=\"%d\"} %d\n", name, id.Topic, id.Partition, value)
		}
	}
	return nil
}

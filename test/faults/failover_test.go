//go:build faults

package faults

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/config"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/test/internal/await"
)

// BenchmarkFailover hurts one of three daemons that each hold every partition, and times how long
// the API takes to show the last partition mended. It reports the median of its rounds.
func BenchmarkFailover(b *testing.B) {
	for _, size := range []int{100, 1000} {
		b.Run(fmt.Sprint("partitions=", size), func(b *testing.B) {
			orders, _ := newTopic(b, size)
			for _, delay := range []time.Duration{0, 25 * time.Millisecond} {
				b.Run(fmt.Sprint("delay=", delay), func(b *testing.B) { measureFailover(b, topic{orders.Namespace, b, orders.name}, delay) })
			}
		})
	}
}

func measureFailover(b *testing.B, tp topic, delay time.Duration) {
	if delay > 0 {
		tp.slowWrites(delay)
	}
	samples := map[string][]time.Duration{}
	for round := 0; b.Loop(); round++ {
		victim := v1alpha1.DaemonName(tp.name, round%3)
		newLeader := func(p *v1alpha1.Partition) bool { return p.Writable() && p.CurrentLeader() != victim }
		without := func(p *v1alpha1.Partition) bool { return p.Writable() && !slices.Contains(p.CaughtUp(), victim) }
		process, err := os.FindProcess(tp.PID(victim))
		tp.must(err)
		signal := func(s syscall.Signal) func() { return func() { tp.must(process.Signal(s)) } }

		tp.awaitPreferredLeaders()
		samples["frozen"] = append(samples["frozen"], tp.time(signal(syscall.SIGSTOP), without)[0])
		signal(syscall.SIGCONT)()

		tp.awaitPreferredLeaders()
		tp.restarting(func() {
			took := tp.time(signal(syscall.SIGKILL), newLeader, without)
			samples["killed-leader"], samples["killed-all"] = append(samples["killed-leader"], took[0]), append(samples["killed-all"], took[1])
		}, victim)

		tp.awaitPreferredLeaders()
		samples["stopped"] = append(samples["stopped"], tp.time(func() { tp.deletePod(victim) }, without)[0])
		tp.time(func() {}, healthy)
		samples["returned"] = append(samples["returned"], time.Since(tp.startOf(victim)))
	}
	b.ReportMetric(0, "ns/op")
	for name, times := range samples {
		slices.Sort(times)
		b.ReportMetric(times[len(times)/2].Seconds(), name+"-s")
	}
}

// startOf is when a pod's container started, rounded down to a second.
func (tp topic) startOf(daemon string) time.Time {
	now := time.Now()
	tp.PID(daemon)
	var pod corev1.Pod
	tp.Get(daemon, &pod)
	// Waiting for the kubelet to tell is no part of what is measured.
	return pod.Status.ContainerStatuses[0].State.Running.StartedAt.Add(time.Since(now))
}

// time does something, and gives for each check how long it took until every Partition had passed it.
func (tp topic) time(act func(), checks ...func(*v1alpha1.Partition) bool) []time.Duration {
	ctx, cancel := context.WithTimeout(tp.t.Context(), await.Timeout)
	defer cancel()
	rest, err := config.GetConfig()
	tp.must(err)
	watcher, err := client.NewWithWatch(rest, client.Options{Scheme: tp.Client.Scheme()})
	tp.must(err)
	var list v1alpha1.PartitionList
	selection := []client.ListOption{client.InNamespace(tp.Name), client.MatchingLabels{v1alpha1.TopicLabel: tp.name}}
	tp.must(watcher.List(ctx, &list, selection...))
	watchFrom := func(version string) watch.Interface {
		events, err := watcher.Watch(ctx, &list, append(selection, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: version}})...)
		tp.must(err)
		return events
	}
	version := list.ResourceVersion
	events := watchFrom(version) // it ends with ctx

	start, took, passed, left := time.Now(), make([]time.Duration, len(checks)), map[[2]int]bool{}, len(checks)*len(list.Items)
	note := func(p *v1alpha1.Partition) {
		for i, check := range checks {
			if key := [2]int{i, int(p.Spec.Index)}; !passed[key] && check(p) {
				passed[key], took[i] = true, time.Since(start)
				left--
			}
		}
	}
	for i := range list.Items {
		note(&list.Items[i])
	}
	start = time.Now()
	for act(); left > 0; {
		event, open := <-events.ResultChan()
		if !open { // the API server ends a watch that falls behind
			events = watchFrom(version)
			continue
		}
		if event.Type != watch.Modified {
			tp.t.Fatalf("the watch ended with %d checks to go: %v", left, event)
		}
		changed := event.Object.(*v1alpha1.Partition)
		version = changed.ResourceVersion
		note(changed)
	}
	return took
}

// slowWrites delays each write of a Partition's status in this namespace, with an admission webhook.
func (tp topic) slowWrites(delay time.Duration) {
	called := make(chan struct{}, 1)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		select {
		case called <- struct{}{}:
		default:
		}
		time.Sleep(delay)
		review.Request, review.Response = nil, &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		_ = json.NewEncoder(w).Encode(review) // the API server gives up on a write whose daemon was killed
	}))
	server.StartTLS()
	tp.t.Cleanup(server.Close)
	hook := &registrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: tp.Name},
		Webhooks: []registrationv1.ValidatingWebhook{{
			Name: "slow.test.cordwood.io", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(registrationv1.SideEffectClassNone),
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: tp.Name}},
			ClientConfig: registrationv1.WebhookClientConfig{
				URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Update},
				Rule:       registrationv1.Rule{APIGroups: []string{v1alpha1.GroupVersion.Group}, APIVersions: []string{"*"}, Resources: []string{"partitions/status"}},
			}},
		}},
	}
	tp.must(tp.Client.Create(tp.t.Context(), hook))
	tp.t.Cleanup(func() { tp.must(tp.Client.Delete(context.Background(), hook)) })
	await.Until(tp.t, "the webhook", func() error {
		err := tp.Client.Status().Update(tp.t.Context(), tp.partition(0), client.DryRunAll)
		if len(called) == 0 {
			return fmt.Errorf("it has not been called (%w)", err)
		}
		return nil
	})
}

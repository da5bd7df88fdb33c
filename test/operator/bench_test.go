package operator

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/test/internal/process"
)

// BenchmarkThousandTopics applies 1,000 Topics to one cluster, and reports how long they take to settle, the
// operator's peak memory, and its writes in a steady minute and in a restart.
func BenchmarkThousandTopics(b *testing.B) {
	const count = 1000
	for b.Loop() {
		r := newRig(b)
		start := time.Now()
		for i := range count {
			r.must(r.Client.Create(b.Context(), &v1alpha1.Topic{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("topic-", i)}}))
		}
		for ready := 0; ready <= count; time.Sleep(5 * time.Second) {
			var topics v1alpha1.TopicList
			r.must(r.Client.List(b.Context(), &topics))
			ready = 0
			for _, topic := range topics.Items {
				conditions := topic.Status.Conditions
				if says(conditions, v1alpha1.ConditionReconciling, "Idle") && meta.IsStatusConditionTrue(conditions, v1alpha1.ConditionLargeCluster) {
					ready++
				}
			}
			if time.Since(start) > 20*time.Minute {
				b.Fatalf("only %d Topics have settled", ready)
			}
		}
		r.awaitPasses(count)
		b.ReportMetric(time.Since(start).Seconds(), "settle-s")
		writes := r.writes()
		time.Sleep(time.Minute)
		b.ReportMetric(float64(r.writes()-writes), "steady-writes")
		peak := process.Read(b, r.operator.Process.Pid).PeakResident

		r.kill()
		r.start()
		r.awaitPasses(count)
		b.ReportMetric(float64(r.writes()), "restart-writes")
		b.ReportMetric(float64(max(peak, process.Read(b, r.operator.Process.Pid).PeakResident))/(1<<20), "peak-MiB")
	}
	b.ReportMetric(0, "ns/op")
}

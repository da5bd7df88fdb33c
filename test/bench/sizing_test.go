//go:build bench && linux

package bench

import (
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/test/internal/nodetest"
	"github.com/cordwood-io/cordwood/test/internal/process"
)

var writeCount = regexp.MustCompile(`(?m)^apiserver_request_total\{.*resource="(\w+)".*verb="(?:POST|PUT|PATCH|APPLY|DELETE)".*\} (\S+)$`)

// apiWrites counts those of everyone, Kubernetes' own controllers too, but for the heartbeats of leaders and the node.
func apiWrites(b *testing.B) (count float64) {
	for _, match := range writeCount.FindAllStringSubmatch(nodetest.Run(b, "", "kubectl", "get", "--raw=/metrics"), -1) {
		value, err := strconv.ParseFloat(match[2], 64)
		if must(b, err); match[1] != "leases" && match[1] != "nodes" {
			count += value
		}
	}
	return count
}

// BenchmarkSizing applies Topics of one partition and one replica at once, and reports what each costs.
func BenchmarkSizing(b *testing.B) {
	const idle = time.Minute
	for _, count := range []int{1, 50} {
		b.Run(fmt.Sprint("topics=", count), func(b *testing.B) {
			ns := nodetest.New(b)
			var manifests strings.Builder
			for i := range count {
				manifests.WriteString(nodetest.TopicManifest(fmt.Sprint("t", i), "{}"))
			}
			before, start := apiWrites(b), time.Now()
			ns.Apply(manifests.String())
			daemons, bootstrap := &broker{}, ""
			for i := range count {
				bootstrap = ns.AwaitReady(fmt.Sprint("t", i))
			}
			b.ReportMetric(time.Since(start).Seconds(), "ready-s")
			for i := range count {
				daemons.pids = append(daemons.pids, ns.PID(v1alpha1.DaemonName(fmt.Sprint("t", i), 0)))
			}
			ns.AwaitCondition("t0", v1alpha1.ConditionGroupsAvailable)
			consumer := exec.CommandContext(b.Context(), "kcat", "-b", bootstrap, "-t", "t0", "-C", "-q")
			must(b, consumer.Start())
			time.Sleep(15 * time.Second)
			b.ReportMetric(float64(process.Read(b, consumer.Process.Pid).Threads), "kcat-threads")
			must(b, consumer.Process.Kill())
			_ = consumer.Wait() // it reports the kill

			settled, cpu := apiWrites(b), daemons.usage(b).CPU
			time.Sleep(idle)
			usage := daemons.usage(b)
			b.ReportMetric((settled-before)/float64(count), "writes/topic")
			b.ReportMetric(apiWrites(b)-settled, "idle-writes")
			b.ReportMetric(1000*(usage.CPU-cpu).Seconds()/idle.Seconds()/float64(count), "idle-millicores")
			b.ReportMetric(float64(usage.Resident)/(1<<20), "resident-MiB")
			b.ReportMetric(float64(process.Read(b, daemons.pids[0]).Anonymous)/(1<<20), "unshared-MiB")
			b.ReportMetric(0, "ns/op")
		})
	}
}

package workload

import (
	"os"
	"strings"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/test/internal/kafkatest"
	"github.com/cordwood-io/cordwood/test/internal/nodetest"
)

// Verdict completes the history of each partition, and checks it. Every replica must have caught up.
func (w *Load) Verdict(ns *nodetest.Namespace) (found Anomalies, records int) {
	found = Anomalies{}
	for index, tracked := range w.partitions {
		var p v1alpha1.Partition
		ns.Get(v1alpha1.PartitionName(w.topic, int32(index)), &p)
		h := &tracked.history
		h.log, h.replicas = nil, map[string][]byte{}
		for _, text := range (kafkatest.Partition{Bootstrap: w.bootstrap, Topic: w.topic, Index: p.Spec.Index}).Read(w.t) {
			h.log = append(h.log, parseValue(text))
		}
		for _, daemon := range p.Spec.Replicas {
			for _, file := range ns.LogFiles(&p, daemon) {
				content, err := os.ReadFile(file)
				if err != nil {
					w.t.Fatal(err)
				}
				h.replicas[daemon] = append(h.replicas[daemon], content...)
			}
		}
		records += len(h.log)
		for kind, examples := range h.check() {
			for _, example := range examples {
				found.add(kind, "%s: %s", p.Name, example)
			}
		}
	}
	return found, records
}

// ExpectClean fails the test on any anomaly.
func (w *Load) ExpectClean(ns *nodetest.Namespace) {
	w.t.Helper()
	found, records := w.Verdict(ns)
	for kind, examples := range found {
		w.t.Errorf("%s, %d times: %s", kind, len(examples), strings.Join(examples[:min(len(examples), 5)], "; "))
	}
	w.t.Logf("checked %d records", records)
}

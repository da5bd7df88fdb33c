// Package status reports on Topics, with what is wrong first.
package status

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
)

// Severity says how much a finding matters.
type Severity string

// The severities.
const (
	Error    Severity = "error"    // clients are affected, or a person must act
	Warning  Severity = "warning"  // a risk
	Progress Severity = "progress" // work that finishes by itself
)

// Finding is one thing that is not as it should be.
type Finding struct {
	Severity Severity `json:"severity"`
	Subject  string   `json:"subject"`
	Message  string   `json:"message"`
}

// rank is lower for what matters more, and highest for no severity at all.
func (s Severity) rank() int { return slices.Index([]Severity{Error, Warning, Progress, ""}, s) }

// tidy puts the worst first and says each thing once: several conditions often carry one message.
func tidy(findings []Finding) []Finding {
	slices.SortStableFunc(findings, func(a, b Finding) int { return cmp.Compare(a.Severity.rank(), b.Severity.rank()) })
	said := map[string]bool{}
	return slices.DeleteFunc(findings, func(f Finding) bool {
		repeated := said[f.Message]
		said[f.Message] = true
		return repeated
	})
}

// Summary is what a Topic's own status says.
type Summary struct {
	Namespace           string    `json:"namespace"`
	Name                string    `json:"name"`
	KafkaName           string    `json:"kafkaName"`
	Cluster             string    `json:"cluster"`
	State               string    `json:"state"` // Ready, NotReady, Stalled, Paused, Pending or Terminating
	Bootstrap           string    `json:"bootstrap"`
	PartitionCount      int32     `json:"partitionCount"`
	AvailablePartitions int32     `json:"availablePartitions"`
	MovingPartitions    int32     `json:"movingPartitions"`
	Replicas            int32     `json:"replicas"`
	DaemonCount         int32     `json:"daemonCount"`
	ReadyDaemons        int32     `json:"readyDaemons"`
	Findings            []Finding `json:"findings"`
}

func summarize(topic *v1alpha1.Topic) Summary {
	s := Summary{
		Namespace: topic.Namespace, Name: topic.Name, KafkaName: topic.KafkaName(), Cluster: topic.ClusterName(),
		State: stateOf(topic), Bootstrap: topic.Status.Bootstrap, Replicas: 1,
		PartitionCount: topic.Status.Partitions, AvailablePartitions: topic.Status.AvailablePartitions,
		MovingPartitions: topic.Status.MovingPartitions, DaemonCount: topic.Status.Daemons, ReadyDaemons: topic.Status.ReadyDaemons,
		Findings: []Finding{},
	}
	if topic.Spec.Replicas != nil {
		s.Replicas = *topic.Spec.Replicas
	}
	if s.State == "Pending" {
		s.Findings = append(s.Findings, Finding{Warning, "Pending", fmt.Sprintf(
			"the operator has not acted on generation %d yet; if this lasts, check that it runs and watches namespace %s", topic.Generation, topic.Namespace)})
	}
	for _, kind := range conditionOrder(topic.Status.Conditions) {
		if finding, ok := judge(*meta.FindStatusCondition(topic.Status.Conditions, kind)); ok {
			s.Findings = append(s.Findings, finding)
		}
	}
	s.Findings = tidy(s.Findings)
	return s
}

func stateOf(topic *v1alpha1.Topic) string {
	holds := func(condition string) bool { return meta.IsStatusConditionTrue(topic.Status.Conditions, condition) }
	switch {
	case topic.DeletionTimestamp != nil:
		return "Terminating"
	case holds(v1alpha1.ConditionPaused):
		return "Paused"
	case topic.Status.ObservedGeneration != topic.Generation:
		return "Pending"
	case holds(v1alpha1.ConditionStalled):
		return "Stalled"
	case holds(v1alpha1.ConditionReady):
		return "Ready"
	}
	return "NotReady"
}

// conditionOrder puts Stalled first, and last the conditions that only sum up the others.
func conditionOrder(conditions []metav1.Condition) []string {
	weight := map[string]int{v1alpha1.ConditionStalled: -1, v1alpha1.ConditionAvailable: 1, v1alpha1.ConditionReconciling: 2, v1alpha1.ConditionReady: 3}
	var kinds []string
	for _, condition := range conditions {
		kinds = append(kinds, condition.Type)
	}
	slices.SortStableFunc(kinds, func(a, b string) int { return cmp.Compare(weight[a], weight[b]) })
	return kinds
}

// judge returns what a condition says is wrong. One that this plugin does not know counts as a risk while it is True.
func judge(condition metav1.Condition) (Finding, bool) {
	finding := Finding{Warning, condition.Type, cmp.Or(condition.Message, condition.Reason)}
	holds := condition.Status == metav1.ConditionTrue
	switch condition.Type {
	case v1alpha1.ConditionReady:
		return Finding{Progress, "NotReady", finding.Message}, !holds
	case v1alpha1.ConditionAvailable:
		return Finding{Error, "Unavailable", finding.Message}, !holds
	case v1alpha1.ConditionGroupsAvailable:
		return Finding{Warning, "GroupsUnavailable", finding.Message}, !holds
	case v1alpha1.ConditionStalled, v1alpha1.ConditionPodsFailing, v1alpha1.ConditionPartitionsOffline, v1alpha1.ConditionStorageFault:
		finding.Severity = Error
	case v1alpha1.ConditionReconciling, v1alpha1.ConditionScaling, v1alpha1.ConditionResizing, v1alpha1.ConditionRolling:
		finding.Severity = Progress
	}
	return finding, holds
}

// Overview is a line for each of many Topics. It asks no daemon, so it is quick for any number of them.
type Overview struct {
	Topics []Summary `json:"topics"`
}

// NewOverview lists the Topics, the worst off first.
func NewOverview(topics []v1alpha1.Topic) Overview {
	overview := Overview{Topics: []Summary{}}
	for i := range topics {
		overview.Topics = append(overview.Topics, summarize(&topics[i]))
	}
	slices.SortStableFunc(overview.Topics, func(a, b Summary) int {
		return cmp.Compare(a.worst().Severity.rank(), b.worst().Severity.rank())
	})
	return overview
}

func (s Summary) worst() Finding {
	if len(s.Findings) == 0 {
		return Finding{}
	}
	return s.Findings[0]
}

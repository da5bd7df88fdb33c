package monitoring

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cordwood-io/cordwood/test/internal/await"
	"github.com/cordwood-io/cordwood/test/internal/nodetest"
)

type podMonitor struct {
	Spec struct {
		Selector            metav1.LabelSelector
		PodMetricsEndpoints []endpoint
	}
}

type endpoint struct {
	Port        string
	HonorLabels bool
	Relabelings []struct {
		TargetLabel, Replacement string
		SourceLabels             []string
	}
}

// Scrape does what the PodMonitors tell Prometheus to do, in the daemons' and the operator's namespace of the local
// node. It returns the labels of every series, the metric's name among them.
func Scrape(t testing.TB, daemons, operator string) (served []model.Metric) {
	t.Helper()
	for file, namespace := range map[string]string{"podmonitor-daemons.yaml": daemons, "podmonitor-operator.yaml": operator} {
		var monitor podMonitor
		load(t, file, &monitor)
		selector := metav1.FormatLabelSelector(&monitor.Spec.Selector)
		listed := nodetest.Run(t, "", "kubectl", "get", "pods", "--namespace="+namespace, "--selector="+selector, "--output=json")
		var pods corev1.PodList
		if err := json.Unmarshal([]byte(listed), &pods); err != nil || len(pods.Items) == 0 {
			t.Fatalf("%s selects no pod in %s: %v", file, namespace, err)
		}
		for _, pod := range pods.Items {
			// The offsets Topic may be gaining replicas, whose pods have not started yet.
			if pod.DeletionTimestamp == nil && pod.Status.Phase == corev1.PodRunning {
				served = append(served, monitor.Spec.PodMetricsEndpoints[0].scrape(t, &pod)...)
			}
		}
	}
	return served
}

func (e endpoint) scrape(t testing.TB, pod *corev1.Pod) (series []model.Metric) {
	t.Helper()
	ports := pod.Spec.Containers[0].Ports
	i := slices.IndexFunc(ports, func(port corev1.ContainerPort) bool { return port.Name == e.Port })
	if i < 0 {
		t.Fatalf("pod %s has no port named %s", pod.Name, e.Port)
	}
	await.Until(t, "the metrics of "+pod.Name, func() (err error) {
		series, err = fetch("http://" + net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(int(ports[i].ContainerPort))) + "/metrics")
		return err
	})
	series = append(series, model.Metric{model.MetricNameLabel: "up"})
	for name, value := range e.targetLabels(pod) {
		for _, labels := range series {
			if _, own := labels[name]; !own {
				labels[name] = value
			} else if !e.HonorLabels {
				t.Fatalf("Prometheus would rename the label %s of %s", name, labels)
			}
		}
	}
	return series
}

var notInLabelName = regexp.MustCompile(`\W`)

func (e endpoint) targetLabels(pod *corev1.Pod) model.LabelSet {
	labels := model.LabelSet{"namespace": model.LabelValue(pod.Namespace), "pod": model.LabelValue(pod.Name)}
	for _, rule := range e.Relabelings {
		value := rule.Replacement
		for key, label := range pod.Labels {
			if slices.Contains(rule.SourceLabels, "__meta_kubernetes_pod_label_"+notInLabelName.ReplaceAllString(key, "_")) {
				value = label
			}
		}
		if value != "" {
			labels[model.LabelName(rule.TargetLabel)] = model.LabelValue(value)
		}
	}
	return labels
}

func fetch(url string) (series []model.Metric, err error) {
	response, err := (&http.Client{Timeout: await.Timeout / 4}).Get(url)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", url, response.Status)
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(response.Body)
	if err != nil {
		return nil, err
	}
	for _, family := range families {
		samples, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, family)
		if err != nil {
			return nil, err
		}
		for _, sample := range samples {
			series = append(series, sample.Metric)
		}
	}
	return series, nil
}

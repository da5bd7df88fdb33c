package controllers

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/controllers/internal/health"
)

// Passes set these, so a replica that stands by exports none and sums count each Topic once.
var (
	readyGauge   = topicGauge("ready", "1 if the Topic is Ready.")
	stalledGauge = topicGauge("stalled", "1 if the Topic needs a person.")
	offlineGauge = topicGauge("partitions_offline", "Partitions without a live leader.")
	movingGauge  = topicGauge("replicas_moving", "Replicas that are still to copy or to drop.")
)

func topicGauge(name, help string) *prometheus.GaugeVec {
	options := prometheus.GaugeOpts{Name: "cordwood_topic_" + name, Help: help}
	return promauto.With(metrics.Registry).NewGaugeVec(options, []string{"namespace", "topic"})
}

func setMetrics(topic *v1alpha1.Topic, found health.Findings) {
	set := func(gauge *prometheus.GaugeVec, value int) {
		gauge.WithLabelValues(topic.Namespace, topic.Name).Set(float64(value))
	}
	flag := func(condition string) int {
		if holds(topic, condition) {
			return 1
		}
		return 0
	}
	set(readyGauge, flag(v1alpha1.ConditionReady))
	set(stalledGauge, flag(v1alpha1.ConditionStalled))
	set(offlineGauge, int(topic.Status.OfflinePartitions))
	set(movingGauge, found.MovingReplicas)
}

func forgetMetrics(topic client.ObjectKey) {
	for _, gauge := range []*prometheus.GaugeVec{readyGauge, stalledGauge, offlineGauge, movingGauge} {
		gauge.DeleteLabelValues(topic.Namespace, topic.Name)
	}
}

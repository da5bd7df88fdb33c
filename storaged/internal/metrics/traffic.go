// Package metrics exports a daemon's state to Prometheus. docs/monitoring.md
// lists the metrics.
package metrics

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Traffic counts requests and the bytes that they move.
type Traffic struct {
	duration                                 *prometheus.HistogramVec
	errors                                   *prometheus.CounterVec
	produceBytes, produceRecords, fetchBytes *prometheus.CounterVec

	mu     sync.RWMutex
	topics map[string]*Topic
}

// NewTraffic registers the request metrics.
func NewTraffic(registry prometheus.Registerer) *Traffic {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	return &Traffic{
		duration: promauto.With(registry).NewHistogramVec(prometheus.HistogramOpts{
			Name:    "cordwood_request_duration_seconds",
			Help:    "Time from a request's arrival to its answer, long polls and rebalances included.",
			Buckets: []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10},
		}, []string{"api"}),
		errors:         counter("cordwood_request_errors_total", "Error codes sent to clients.", "api", "error"),
		produceBytes:   counter("cordwood_produce_bytes_total", "Bytes of batches taken from producers.", "topic"),
		produceRecords: counter("cordwood_produce_records_total", "Records taken from producers.", "topic"),
		fetchBytes:     counter("cordwood_fetch_bytes_total", "Bytes of batches sent to consumers.", "topic"),
		topics:         map[string]*Topic{},
	}
}

// API measures one Kafka API.
type API struct {
	name   string
	errors *prometheus.CounterVec
	// duration is made on first use: most daemons never see most APIs.
	duration func() prometheus.Observer
}

// API returns the metrics of the API with this name.
func (t *Traffic) API(name string) *API {
	return &API{name: name, errors: t.errors, duration: sync.OnceValue(func() prometheus.Observer {
		return t.duration.WithLabelValues(name)
	})}
}

// Done records a request that arrived at began and is answered now.
func (a *API) Done(began time.Time) { a.duration().Observe(time.Since(began).Seconds()) }

// Failed counts an error code, by its name.
func (a *API) Failed(code string) { a.errors.WithLabelValues(a.name, code).Inc() }

// Topic counts one topic's bytes.
type Topic struct{ produceBytes, produceRecords, fetchBytes prometheus.Counter }

// Topic returns the counters of a topic that this daemon holds, and keeps the
// name. Names that clients made up must not come here, or they would add series.
func (t *Traffic) Topic(name string) *Topic {
	t.mu.RLock()
	topic := t.topics[name]
	t.mu.RUnlock()
	if topic != nil {
		return topic
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	topic = &Topic{t.produceBytes.WithLabelValues(name), t.produceRecords.WithLabelValues(name), t.fetchBytes.WithLabelValues(name)}
	t.topics[name] = topic
	return topic
}

// ForgetTopic drops the counters of a deleted topic.
func (t *Traffic) ForgetTopic(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.topics, name)
	for _, counters := range []*prometheus.CounterVec{t.produceBytes, t.produceRecords, t.fetchBytes} {
		counters.DeleteLabelValues(name)
	}
}

// Produced counts an append.
func (t *Topic) Produced(bytes, records int64) {
	t.produceBytes.Add(float64(bytes))
	t.produceRecords.Add(float64(records))
}

// Fetched counts batches sent to a consumer.
func (t *Topic) Fetched(bytes int64) { t.fetchBytes.Add(float64(bytes)) }

package monitoring

import (
	"strings"
	"testing"

	"github.com/prometheus/common/model"
)

func TestResolveFindsWhatIsNotServed(t *testing.T) {
	served := []model.Metric{{"__name__": "a_total", "api": "Produce", "topic_cluster": "c"}, {"__name__": "up", "job": "j"}}
	recorded := map[string]string{"a:rate": "rate(a_total[1m])", "b:rate": "rate(b_total[1m])"}
	for query, want := range map[string]string{
		`sum by (topic_cluster) (clamp_min(rate(a_total{api="Produce", topic_cluster=~"$topic_cluster"}[$__rate_interval]), 0))`: "",
		`a:rate{api=~"Fetch|Produce"} and on (job) up{job="j"}`:                                                                  "",

		`rate(b_total[1m])`:       "nothing serves b_total",
		`b:rate > 1`:              "nothing serves b:rate",
		`a_total{api="Fetch"}`:    `no series of a_total has api="Fetch"`,
		`a:rate{pod=~"x"}`:        `no series of a:rate has pod=~"x"`,
		`up{job="other"}`:         `no series of up has job="other"`,
		`sum by (topic) (a:rate)`: "no series has the label topic in sum by (topic) (a:rate)",
	} {
		if _, faults := resolve(query, recorded, served); strings.Join(faults, "; ") != want {
			t.Errorf("%s: got %q, want %q", query, faults, want)
		}
	}
}

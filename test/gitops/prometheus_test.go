package gitops

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cordwood-io/cordwood/test/internal/monitoring"
	"github.com/cordwood-io/cordwood/test/internal/nodetest"
)

func TestAlertRules(t *testing.T) {
	dir := t.TempDir()
	rule := decode[struct{ Spec json.RawMessage }](t, readRepoFile(t, "config/prometheus/rules.yaml"))
	writeFile(t, filepath.Join(dir, "rules.yaml"), string(rule.Spec))
	writeFile(t, filepath.Join(dir, "rules_test.yaml"), readRepoFile(t, "test/gitops/testdata/rules_test.yaml"))
	if out, err := nodetest.Try("", "promtool", "test", "rules", filepath.Join(dir, "rules_test.yaml")); err != nil {
		t.Fatal(out, err)
	}
}

func TestEveryAlertHasATestAndARunbook(t *testing.T) {
	tests, runbooks := readRepoFile(t, "test/gitops/testdata/rules_test.yaml"), readRepoFile(t, "docs/runbooks.md")
	alerts := 0
	for _, rule := range monitoring.Rules(t) {
		if rule.Alert == "" {
			continue
		}
		alerts++
		if !strings.Contains(tests, "- alertname: "+rule.Alert+"\n") {
			t.Errorf("no test makes %s fire", rule.Alert)
		}
		if url := rule.Annotations["runbook_url"]; !strings.HasSuffix(url, "/docs/runbooks.md#"+strings.ToLower(rule.Alert)) {
			t.Errorf("%s links to %q", rule.Alert, url)
		}
		if !strings.Contains(runbooks, "\n## "+rule.Alert+"\n") {
			t.Errorf("%s has no runbook", rule.Alert)
		}
	}
	if sections := strings.Count(runbooks, "\n## Cordwood"); sections != alerts {
		t.Errorf("%d runbooks for %d alerts", sections, alerts)
	}
}

func TestDashboardQueriesAreValid(t *testing.T) {
	variables := strings.NewReplacer("$__rate_interval", "1m", "$namespace", ".*", "$topic_cluster", ".*", "$topic", ".*")
	var rules []map[string]string
	for i, query := range monitoring.PanelQueries(t) {
		if query = variables.Replace(query); strings.Contains(query, "$") {
			t.Errorf("unknown variable in %s", query)
		}
		rules = append(rules, map[string]string{"record": fmt.Sprint("panel", i), "expr": query})
	}
	content, err := json.Marshal(map[string]any{"groups": []any{map[string]any{"name": "dashboard", "rules": rules}}})
	if err != nil {
		t.Fatal(err)
	}
	file := filepath.Join(t.TempDir(), "rules.yaml")
	writeFile(t, file, string(content))
	if out, err := nodetest.Try("", "promtool", "check", "rules", file); err != nil {
		t.Fatal(out, err)
	}
}

// Package monitoring reads config/prometheus for tests, and compares it with what daemons and the operator serve.
package monitoring

import (
	"os"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/cordwood-io/cordwood/test/internal/nodetest"
)

// Rule is an alert or a recording rule.
type Rule struct {
	Alert, Record, Expr string
	Annotations         map[string]string
}

// Rules returns every rule.
func Rules(t testing.TB) (rules []Rule) {
	t.Helper()
	var file struct {
		Spec struct{ Groups []struct{ Rules []Rule } }
	}
	load(t, "rules.yaml", &file)
	for _, group := range file.Spec.Groups {
		rules = append(rules, group.Rules...)
	}
	if len(rules) == 0 {
		t.Fatal("found no rules")
	}
	return rules
}

// PanelQueries returns the PromQL of the dashboard's panels, with its variables still in it.
func PanelQueries(t testing.TB) (queries []string) {
	t.Helper()
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	load(t, "dashboard.json", &dashboard)
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	if len(queries) == 0 {
		t.Fatal("found no queries in the dashboard")
	}
	return queries
}

// variableQueries returns the queries that fill the dashboard's variables.
func variableQueries(t testing.TB) (queries []string) {
	t.Helper()
	var dashboard struct {
		Templating struct {
			List []struct{ Type, Query string }
		}
	}
	load(t, "dashboard.json", &dashboard)
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			queries = append(queries, variable.Query)
		}
	}
	return queries
}

func load(t testing.TB, name string, into any) {
	t.Helper()
	content, err := os.ReadFile(nodetest.RepoPath(t, "config/prometheus/"+name))
	if err == nil {
		err = yaml.Unmarshal(content, into)
	}
	if err != nil {
		t.Fatal(err)
	}
}

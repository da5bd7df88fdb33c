package monitoring

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/common/model"

	"github.com/cordwood-io/cordwood/test/internal/nodetest"
)

var (
	// In our queries a word with an underscore or a colon is a metric, unless it is a function or a label.
	selectorPattern = regexp.MustCompile(`([a-z]+[_:][\w:]+|\bup\b)(\(|\{[^}]*\})?`)
	groupingPattern = regexp.MustCompile(`\b(?:by|on|group_left|group_right) \(([^)]*)\)`)
	matcherPattern  = regexp.MustCompile(`(\w+)(=~|=)"([^"]*)"`)
	variablePattern = regexp.MustCompile(`\$\w+`)
	labelValues     = regexp.MustCompile(`^label_values\((.*), (\w+)\)$`)
)

// Unserved names each metric, label and label value that the rules or the dashboard use and that no series has.
func Unserved(t testing.TB, served []model.Metric) []string {
	t.Helper()
	queries, recorded := append(PanelQueries(t), variableQueries(t)...), map[string]string{}
	for _, rule := range Rules(t) {
		queries, recorded[rule.Record] = append(queries, rule.Expr), rule.Expr
	}
	var faults []string
	for _, query := range queries {
		_, found := resolve(labelValues.ReplaceAllString(query, "count by ($2) ($1)"), recorded, served)
		faults = append(faults, found...)
	}
	slices.Sort(faults)
	return slices.Compact(faults)
}

// resolve returns the served series that a query reads, also through recording rules, and what it finds missing.
func resolve(query string, recorded map[string]string, served []model.Metric) (read []model.Metric, faults []string) {
	bare := variablePattern.ReplaceAllString(groupingPattern.ReplaceAllString(query, ""), "")
	for _, selector := range selectorPattern.FindAllStringSubmatch(bare, -1) {
		name, matchers := selector[1], selector[2]
		if matchers == "(" {
			continue
		}
		series := slices.DeleteFunc(slices.Clone(served), func(m model.Metric) bool { return string(m[model.MetricNameLabel]) != name })
		if expr, ok := recorded[name]; ok {
			series, _ = resolve(expr, recorded, served) // the rule is checked by itself too
		}
		if len(series) == 0 {
			faults = append(faults, "nothing serves "+name)
			continue
		}
		for _, matcher := range matcherPattern.FindAllStringSubmatch(matchers, -1) {
			label, exact, value := model.LabelName(matcher[1]), matcher[2] == "=", model.LabelValue(matcher[3])
			if !slices.ContainsFunc(series, func(m model.Metric) bool { return m[label] != "" && (!exact || m[label] == value) }) {
				faults = append(faults, fmt.Sprintf("no series of %s has %s", name, matcher[0]))
			}
		}
		read = append(read, series...)
	}
	for _, grouping := range groupingPattern.FindAllStringSubmatch(query, -1) {
		for label := range strings.FieldsSeq(strings.ReplaceAll(grouping[1], ",", " ")) {
			if len(read) > 0 && !slices.ContainsFunc(read, func(m model.Metric) bool { return m[model.LabelName(label)] != "" }) {
				faults = append(faults, fmt.Sprintf("no series has the label %s in %s", label, query))
			}
		}
	}
	return read, faults
}

// Undocumented names each of Cordwood's metrics that docs/monitoring.md leaves out or makes up.
func Undocumented(t testing.TB, served []model.Metric) (faults []string) {
	t.Helper()
	page, err := os.ReadFile(nodetest.RepoPath(t, "docs/monitoring.md"))
	if err != nil {
		t.Fatal(err)
	}
	documented, exist := map[string]bool{}, map[string]bool{}
	for _, match := range regexp.MustCompile("`(cordwood_\\w+)`").FindAllStringSubmatch(string(page), -1) {
		documented[match[1]] = true
	}
	histogramPart := regexp.MustCompile(`_(bucket|sum|count)$`)
	for _, series := range served {
		name := histogramPart.ReplaceAllString(string(series[model.MetricNameLabel]), "")
		if strings.HasPrefix(name, "cordwood_") && !documented[name] && !exist[name] {
			faults = append(faults, "docs/monitoring.md lacks "+name)
		}
		exist[name] = true
	}
	for name := range documented {
		if !exist[name] {
			faults = append(faults, "docs/monitoring.md has "+name+", which nothing serves")
		}
	}
	return faults
}

package main

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	admission "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
)

// policy returns the kind's ValidatingAdmissionPolicy and its binding. A CRD's own rules cannot do this work: they
// do not see unknown or untyped fields.
func (k kind) policy(closed []closedObject) []any {
	meta := metav1.ObjectMeta{Name: k.plural + ".cordwood.io"}
	spec := admission.ValidatingAdmissionPolicySpec{
		FailurePolicy: new(admission.Fail),
		MatchConstraints: &admission.MatchResources{ResourceRules: []admission.NamedRuleWithOperations{{
			RuleWithOperations: admission.RuleWithOperations{
				Operations: []admission.OperationType{admission.Create, admission.Update},
				Rule: admission.Rule{
					APIGroups:   []string{v1alpha1.GroupVersion.Group},
					APIVersions: []string{v1alpha1.GroupVersion.Version},
					Resources:   []string{k.plural},
				},
			},
		}}},
		// An object that got in before the policy must stay open to annotating and to the removal of finalizers.
		MatchConditions: []admission.MatchCondition{{
			Name:       "spec-changed",
			Expression: "oldObject == null || object.metadata.generation != oldObject.metadata.generation",
		}},
		Variables: []admission.Variable{{Name: "unknownFields", Expression: unknownFields(closed)}},
		Validations: []admission.Validation{
			refuse("unknownFields", fmt.Sprintf(`e + ": unknown field; see kubectl explain %s.cordwood.io --recursive"`, k.plural)),
		},
	}
	if k.plural == "topics" {
		spec.Variables = append(spec.Variables, configVariables()...)
		spec.Validations = append(spec.Validations, configValidations()...)
	}
	apiVersion := admission.SchemeGroupVersion.String()
	return []any{
		&admission.ValidatingAdmissionPolicy{
			TypeMeta: metav1.TypeMeta{APIVersion: apiVersion, Kind: "ValidatingAdmissionPolicy"}, ObjectMeta: meta, Spec: spec,
		},
		&admission.ValidatingAdmissionPolicyBinding{
			TypeMeta: metav1.TypeMeta{APIVersion: apiVersion, Kind: "ValidatingAdmissionPolicyBinding"}, ObjectMeta: meta,
			Spec: admission.ValidatingAdmissionPolicyBindingSpec{
				PolicyName: meta.Name, ValidationActions: []admission.ValidationAction{admission.Deny},
			},
		},
	}
}

// refuse denies a request if the list variable is not empty, with a message made of its first element, e.
func refuse(variable, message string) admission.Validation {
	return admission.Validation{
		Expression:        fmt.Sprintf("size(variables.%s) == 0", variable),
		MessageExpression: fmt.Sprintf("variables.%s.map(e, %s)[0]", variable, message),
	}
}

func unknownFields(closed []closedObject) string {
	var lists []string
	for _, object := range closed {
		prefix := strings.ReplaceAll(strings.Join(append(slices.Clone(object.path), ""), "."), "."+eachItem, eachItem)
		check := fmt.Sprintf(`.filter(k, !(k in ["%s"])).map(k, %q + k)`, strings.Join(object.fields, `", "`), prefix)
		lists = append(lists, atPath("dyn(object)", object.path, check))
	}
	return strings.Join(lists, " +\n")
}

// atPath applies check, which gives a list, to what lies at path below value. From each item of a list on the way it
// keeps the first finding.
func atPath(value string, path []string, check string) string {
	at := slices.Index(path, eachItem)
	switch {
	case len(path) == 0:
		return value + check
	case at < 0:
		return value + ".?" + strings.Join(path, ".?") + ".orValue({})" + check
	}
	return fmt.Sprintf("%s.?%s.orValue([]).map(i, %s).filter(l, size(l) > 0).map(l, l[0])",
		value, strings.Join(path[:at], ".?"), atPath("dyn(i)", path[at+1:], check))
}

const numberPattern = `[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]{1,2})?`

// configVariables repeat ParseConfigValue in CEL. Amounts are doubles here, so a value that is wrong only beyond a
// double's precision passes, and stalls its Topic instead.
func configVariables() []admission.Variable {
	patterns, takes, bounds, factors := map[string]string{}, map[string]string{}, map[string]string{}, map[string]string{}
	var ratios, notZero []string
	for _, key := range v1alpha1.ConfigKeys() {
		patterns[key.Name] = strconv.Quote("^(" + valuePattern(key) + ")$")
		takes[key.Name] = strconv.Quote(accepts(key))
		if key.Unit != "" && key.Unsupported == "" {
			takes[key.Name] += fmt.Sprintf(" + variables.forms.%s", key.Unit)
		}
		if key.Max != 0 {
			bounds[key.Name] = fmt.Sprintf("[%d.0, %d.0]", key.Min, key.Max)
			if key.Unsupported != "" {
				bounds[key.Name] = fmt.Sprintf("[%[1]s.0, %[1]s.0]", key.Default)
			}
		}
		if key.Type == v1alpha1.ConfigDouble {
			ratios = append(ratios, strconv.Quote(key.Name))
		}
		if key.NotZero {
			notZero = append(notZero, strconv.Quote(key.Name))
		}
		for suffix, factor := range key.Unit.Suffixes() {
			factors[suffix] = fmt.Sprintf("%d.0", factor)
		}
	}
	forms := map[string]string{}
	for _, unit := range []v1alpha1.ConfigUnit{v1alpha1.Milliseconds, v1alpha1.Bytes} {
		forms[string(unit)] = strconv.Quote(". Write " + unit.Forms())
	}
	return []admission.Variable{
		{Name: "patterns", Expression: celMap(patterns)},
		{Name: "forms", Expression: celMap(forms)},
		{Name: "takes", Expression: celMap(takes)},
		{Name: "bounds", Expression: celMap(bounds)},
		{Name: "factors", Expression: celMap(factors)},
		{Name: "config", Expression: "dyn(object).?spec.?config.orValue({})"},
		{Name: "unknownKeys", Expression: "variables.config.filter(k, !(k in variables.patterns))"},
		{Name: "values", Expression: `variables.config.filter(k, k in variables.patterns).map(k, [string(k), [variables.config[k]].map(v,
  type(v) == list ? v.map(w, type(w) == string ? string(w) : "?").join(",") :
  type(v) == map ? "{...}" : v == null ? "null" : string(v).trim())[0]])`},
		{Name: "malformed", Expression: "variables.values.filter(e, size(e[1]) > 64 || !e[1].matches(variables.patterns[e[0]]))"},
		{Name: "amounts", Expression: `variables.values.filter(e, e[0] in variables.bounds && !(e in variables.malformed)).map(e, {e[0]:
  e[1].matches("[a-zA-Z]$") ?
    e[1].findAll("[0-9.]+ ?[a-zA-Z]+").map(t, double(t.find("[0-9.]+")) * variables.factors[t.find("[a-zA-Z]+")]).sum() :
    double(e[1])})`},
		{Name: "outOfRange", Expression: fmt.Sprintf(`variables.values.filter(e, variables.amounts.filter(a, e[0] in a).map(a, a[e[0]]).exists(x,
  x < variables.bounds[e[0]][0] || x > variables.bounds[e[0]][1] ||
  x == 0.0 && e[0] in [%s] ||
  x >= 9223372036854775807.0 && !(e[1].matches("^[0-9]{19}$") && e[1] <= "9223372036854775807") ||
  !(e[0] in [%s]) && x > -1e13 && x < 1e13 && [x - double(int(x))].exists(f, f * f > 1e-4 && f * f < 0.98)))`,
			strings.Join(notZero, ", "), strings.Join(ratios, ", "))},
	}
}

func configValidations() []admission.Validation {
	const badValue = `"spec.config: " + e[0] + " cannot be '" + e[1].find("^[ -~]{0,64}") + "': it takes " + variables.takes[e[0]]`
	return []admission.Validation{
		refuse("unknownKeys", `"spec.config: " + e + " is not a Kafka topic config; see kubectl explain topics.cordwood.io.spec.config"`),
		refuse("malformed", badValue),
		refuse("outOfRange", badValue),
		{
			Expression: `!variables.amounts.exists(a, "min.compaction.lag.ms" in a && variables.amounts.exists(b,
  "max.compaction.lag.ms" in b && a["min.compaction.lag.ms"] > b["max.compaction.lag.ms"]))`,
			Message: "spec.config: min.compaction.lag.ms cannot exceed max.compaction.lag.ms",
		},
	}
}

func valuePattern(key v1alpha1.ConfigKey) string {
	words := strings.Join(key.Values, "|")
	term := `[0-9]+([.][0-9]+)? ?(` + strings.Join(slices.Sorted(maps.Keys(key.Unit.Suffixes())), "|") + `)`
	switch {
	case key.Unit == v1alpha1.Milliseconds:
		return numberPattern + "|(" + term + " ?)+"
	case key.Unit == v1alpha1.Bytes:
		return numberPattern + "|" + term
	case key.Unsupported != "":
		return "(?i)" + regexp.QuoteMeta(key.Default)
	case key.Type == v1alpha1.ConfigBoolean:
		return "(?i)true|false"
	case key.Type == v1alpha1.ConfigString:
		return words
	case key.Type == v1alpha1.ConfigList:
		return fmt.Sprintf("|(%[1]s)( *, *(%[1]s))*", words)
	}
	return numberPattern
}

func celMap(entries map[string]string) string {
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		lines = append(lines, fmt.Sprintf("  %q: %s", key, entries[key]))
	}
	return "{\n" + strings.Join(lines, ",\n") + "\n}"
}

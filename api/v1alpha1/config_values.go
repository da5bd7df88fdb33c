package v1alpha1

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
)

// maxValueLength bounds the work that one value can cause.
const maxValueLength = 64

// ParseConfigValue checks text as the value of the topic config called key, and returns it as Kafka prints it:
// "7d" becomes "604800000". The error names the key and the cause.
func ParseConfigValue(key, text string) (string, error) {
	config, ok := LookupConfigKey(key)
	if !ok {
		return "", fmt.Errorf("%q is not a Kafka topic config%s", key, suggestKey(key))
	}
	if len(text) > maxValueLength {
		return "", fmt.Errorf("%s: the value is longer than %d characters", key, maxValueLength)
	}
	value, err := config.parse(strings.TrimSpace(text))
	switch {
	case config.Unsupported != "" && (err != nil || value != config.Default):
		return "", fmt.Errorf("%s: %s, so only the default %q is accepted", key, config.Unsupported, config.Default)
	case err != nil:
		return "", fmt.Errorf("%s: %q %w", key, text, err)
	}
	return value, nil
}

// ValidateConfig checks the rules that span several configs. The values are as ParseConfigValue returns them.
func ValidateConfig(config map[string]string) error {
	minLag, minErr := ConfigInteger(config, "min.compaction.lag.ms")
	maxLag, maxErr := ConfigInteger(config, "max.compaction.lag.ms")
	if err := errors.Join(minErr, maxErr); err != nil {
		return err
	}
	if minLag > maxLag {
		return fmt.Errorf("min.compaction.lag.ms (%d) cannot exceed max.compaction.lag.ms (%d)", minLag, maxLag)
	}
	return nil
}

// ConfigInteger returns an integer config's value in config, or else Kafka's default.
func ConfigInteger(config map[string]string, key string) (int64, error) {
	text, ok := config[key]
	if !ok {
		known, _ := LookupConfigKey(key)
		text = known.Default
	}
	value, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%s: %q is not an integer", key, text)
	}
	return value, nil
}

// Range says in words which numbers the config takes.
func (k ConfigKey) Range() string {
	switch {
	case k.NotZero:
		return fmt.Sprintf("from 1 to %d, or %d", k.Max, k.Min)
	case k.Min == math.MinInt64:
		return "from -2^63 to 2^63-1"
	case k.Max == math.MaxInt64:
		return fmt.Sprintf("from %d to 2^63-1", k.Min)
	}
	return fmt.Sprintf("from %d to %d", k.Min, k.Max)
}

// parse returns an error that reads on from the quoted value.
func (k ConfigKey) parse(text string) (string, error) {
	if text == "null" {
		return "", errors.New("is no value: give one, or leave the key out for the default")
	}
	switch k.Type {
	case ConfigInt, ConfigLong:
		return k.parseInteger(text)
	case ConfigDouble:
		return k.parseRatio(text)
	case ConfigBoolean:
		if text = strings.ToLower(text); text != "true" && text != "false" {
			return "", errors.New("must be true or false")
		}
		return text, nil
	case ConfigList:
		return k.parseList(text)
	default:
		if !slices.Contains(k.Values, text) {
			return "", fmt.Errorf("must be one of %s", strings.Join(k.Values, ", "))
		}
		return text, nil
	}
}

func (k ConfigKey) parseInteger(text string) (string, error) {
	amount, err := k.Unit.parse(text)
	if err != nil {
		return "", err
	}
	if !amount.IsInt() {
		return "", errors.New("is not a whole number" + k.Unit.of())
	}
	value := amount.Num()
	if value.Cmp(big.NewInt(k.Min)) < 0 || value.Cmp(big.NewInt(k.Max)) > 0 || k.NotZero && value.Sign() == 0 {
		return "", fmt.Errorf("is out of range: it must be %s%s", k.Range(), roundingHint(value))
	}
	return value.String(), nil
}

// roundingHint explains a value that is what 2^63-1 becomes on its way through a float.
func roundingHint(value *big.Int) string {
	if rounded, _ := value.Float64(); rounded == math.MaxInt64 {
		return " (Helm and YAML round numbers this large: put 9223372036854775807 in quotes)"
	}
	return ""
}

func (k ConfigKey) parseRatio(text string) (string, error) {
	ratio, err := strconv.ParseFloat(text, 64)
	if !plainNumber().MatchString(text) || err != nil || ratio < float64(k.Min) || ratio > float64(k.Max) {
		return "", fmt.Errorf("must be a number %s", k.Range())
	}
	// Java prints a double with at least one decimal, and one below 0.001 with an exponent.
	mantissa, exponent := strconv.FormatFloat(math.Abs(ratio), 'f', -1, 64), ""
	if ratio != 0 && ratio < 1e-3 {
		mantissa, exponent, _ = strings.Cut(strconv.FormatFloat(ratio, 'e', -1, 64), "e-")
		exponent = "E-" + strings.TrimLeft(exponent, "0")
	}
	if !strings.Contains(mantissa, ".") {
		mantissa += ".0"
	}
	return mantissa + exponent, nil
}

// parseList keeps the order, as Kafka does, and drops repeats.
func (k ConfigKey) parseList(text string) (string, error) {
	if text == "" {
		return "", nil
	}
	var words []string
	for word := range strings.SplitSeq(text, ",") {
		word = strings.TrimSpace(word)
		if !slices.Contains(k.Values, word) {
			return "", fmt.Errorf("must be a comma-separated list of %s", strings.Join(k.Values, " and "))
		}
		if !slices.Contains(words, word) {
			words = append(words, word)
		}
	}
	return strings.Join(words, ","), nil
}

// suggestKey names the config that was probably meant: the one for a broker key, or one a few typing errors away.
func suggestKey(unknown string) string {
	best, bestDistance := "", 4
	for _, key := range configKeys {
		distance := editDistance(strings.ToLower(unknown[:min(len(unknown), maxValueLength)]), key.Name)
		if unknown != "" && key.BrokerKey == unknown {
			distance = 0
		}
		if distance < bestDistance {
			best, bestDistance = key.Name, distance
		}
	}
	if best == "" {
		return ""
	}
	return " (did you mean " + best + "?)"
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}

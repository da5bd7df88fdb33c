// Package term formats text for a person at a terminal. Names, messages and records come from whoever can reach the
// cluster, so nothing printed through this package can carry an escape sequence.
package term

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Safe returns s on one line, with everything that a terminal would act on written as a Go escape.
func Safe(s string) string { return escape(s, "") }

// SafeLines is Safe for text whose line breaks and tabs are worth keeping.
func SafeLines(s string) string { return escape(s, "\n\t") }

func escape(s, keep string) string {
	var out strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&out, `\x%02x`, s[0])
		case unicode.IsGraphic(r) || strings.ContainsRune(keep, r):
			out.WriteRune(r)
		default:
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
		s = s[size:]
	}
	return out.String()
}

// Bytes writes a size in binary units, as Kubernetes counts storage.
func Bytes(n int64) string {
	if n < 1024 {
		return fmt.Sprintf("%d B", n)
	}
	const units = "KMGTPE"
	value, unit := float64(n)/1024, 0
	for value >= 1023.95 {
		value, unit = value/1024, unit+1
	}
	return fmt.Sprintf("%.1f %ciB", value, units[unit])
}

// Count writes n and its noun, which takes an s unless n is 1.
func Count[N int | int32 | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// OrDash returns s, or a dash in place of an empty cell.
func OrDash(s string) string {
	if s == "" {
		return "-"
	}
	return s
}

// Bar draws part out of whole in width cells. Any part above zero shows, and only the whole fills the bar.
func Bar(part, whole int64, width int) string {
	filled := 0
	switch {
	case part <= 0 || whole <= 0:
	case part >= whole:
		filled = width
	default:
		filled = min(max(int(float64(part)/float64(whole)*float64(width)+0.5), 1), width-1)
	}
	return strings.Repeat("█", filled) + strings.Repeat("░", width-filled)
}

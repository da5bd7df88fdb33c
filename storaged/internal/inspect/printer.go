package inspect

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"
)

// printer writes a command's results. Nothing that passes through it can act on a terminal. The first
// error sticks, and flush returns it.
type printer struct {
	out   *bufio.Writer
	json  bool
	items int
	err   error
}

func newPrinter(w io.Writer, asJSON bool) *printer {
	return &printer{out: bufio.NewWriter(w), json: asJSON}
}

func (p *printer) write(text string) {
	if p.err == nil {
		_, p.err = p.out.WriteString(text)
	}
}

func (p *printer) flush() error {
	if p.err == nil {
		p.err = p.out.Flush()
	}
	return p.err
}

// linef prints a line of text output, and nothing in JSON.
func (p *printer) linef(format string, args ...any) {
	if !p.json {
		p.write(printable(fmt.Sprintf(format, args...), false) + "\n")
	}
}

// document prints the whole JSON output, and nothing in text.
func (p *printer) document(value any) {
	if !p.json {
		return
	}
	for line := range strings.Lines(p.encode(value, "  ")) {
		p.write(printable(strings.TrimSuffix(line, "\n"), true) + "\n")
	}
}

// item prints a line of text, or the next element of a JSON array that endItems closes.
func (p *printer) item(kind string, indent int, value fmt.Stringer) {
	if !p.json {
		p.linef("%*s%s", 2*indent, "", value)
		return
	}
	separator := ",\n"
	if p.items++; p.items == 1 {
		separator = "[\n"
	}
	fields := strings.TrimSpace(strings.TrimPrefix(p.encode(value, ""), "{"))
	p.write(fmt.Sprintf(`%s{"type":%q,%s`, separator, kind, printable(fields, true)))
}

func (p *printer) endItems() {
	switch {
	case p.items > 0:
		p.write("\n]\n")
	case p.json:
		p.write("[]\n")
	}
}

func (p *printer) encode(value any, indent string) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); p.err == nil {
		p.err = err
	}
	return text.String()
}

// printable escapes control characters and the like, in JSON's way or in Go's.
func printable(text string, asJSON bool) string {
	text = strings.ToValidUTF8(text, "\uFFFD")
	if !strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return text
	}
	var safe strings.Builder
	for _, r := range text {
		switch {
		case strconv.IsPrint(r):
			safe.WriteRune(r)
		case asJSON:
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(&safe, `\u%04x`, unit)
			}
		default:
			safe.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return safe.String()
}

func formatTime(millis int64) string {
	if millis < 0 {
		return "none"
	}
	return time.UnixMilli(millis).UTC().Format("2006-01-02T15:04:05.000Z")
}

func formatBytes(n int64) string {
	if n < 1<<10 {
		return fmt.Sprintf("%d B", n)
	}
	value, unit := float64(n)/(1<<10), 0
	for ; value >= 1<<10; unit++ {
		value /= 1 << 10
	}
	return fmt.Sprintf("%.1f %ciB", value, "KMGTPE"[unit])
}

func span(first, last int64) string { return fmt.Sprintf("%d..%d", first, last) }

// count writes a number with its noun, as in "1 batch" and "2 batches".
func count[N int | int32 | int64](n N, noun string) string {
	switch {
	case n == 1:
	case strings.HasSuffix(noun, "ch"):
		noun += "es"
	default:
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

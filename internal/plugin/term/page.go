package term

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	xterm "golang.org/x/term"
)

// Tone is what a piece of text means to the reader. Its value is the ANSI code that shows it.
type Tone string

// The tones. Words or marks always say the same, for output without colour.
const (
	Plain   Tone = ""
	Strong  Tone = "1"
	Faint   Tone = "2"
	Bad     Tone = "31"
	Good    Tone = "32"
	Caution Tone = "33"
	Accent  Tone = "36"
)

// Cell is a piece of text with one tone.
type Cell struct {
	Text  string
	Tone  Tone
	Right bool // aligned right in a table
}

// Of returns text in this tone.
func (t Tone) Of(text string) Cell { return Cell{Text: text, Tone: t} }

// Text returns a plain cell.
func Text(text string) Cell { return Cell{Text: text} }

// Number returns a cell that is aligned right.
func Number(value any) Cell { return Cell{Text: fmt.Sprint(value), Right: true} }

// Optional returns the cell of a number that may not be known.
func Optional(value *int64) Cell {
	if value == nil {
		return Number("-")
	}
	return Number(*value)
}

// IsTerminal reports whether stream is a terminal.
func IsTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && xterm.IsTerminal(int(file.Fd()))
}

// Page collects a report, so that it is written, and can fail, once.
type Page struct {
	out    io.Writer
	colour bool
	text   bytes.Buffer
}

// NewPage returns a page for out, in colour if that is a terminal and NO_COLOR is not set.
func NewPage(out io.Writer) *Page {
	return &Page{out: out, colour: IsTerminal(out) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

// Line adds the cells as one line, with nothing between them.
func (p *Page) Line(cells ...Cell) {
	for _, cell := range cells {
		p.text.WriteString(p.paint(cell))
	}
	p.text.WriteByte('\n')
}

// Table adds aligned rows under a header. A header follows the alignment of the first row.
func (p *Page) Table(header []string, rows [][]Cell) {
	heads := make([]Cell, len(header))
	for i, text := range header {
		heads[i] = Cell{Text: text, Tone: Faint, Right: len(rows) > 0 && rows[0][i].Right}
	}
	rows = append([][]Cell{heads}, rows...)
	widths := make([]int, len(header))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], cell.width())
		}
	}
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			padding := strings.Repeat(" ", widths[i]-cell.width())
			if cell.Right {
				line.WriteString(padding + p.paint(cell) + "  ")
			} else {
				line.WriteString(p.paint(cell) + padding + "  ")
			}
		}
		p.text.WriteString(strings.TrimRight(line.String(), " ") + "\n")
	}
}

// Flush writes what has been added and empties the page.
func (p *Page) Flush() error {
	_, err := p.text.WriteTo(p.out)
	return err
}

func (c Cell) width() int { return utf8.RuneCountInString(Safe(c.Text)) }

func (p *Page) paint(cell Cell) string {
	if !p.colour || cell.Tone == Plain || cell.Text == "" {
		return Safe(cell.Text)
	}
	return "\x1b[" + string(cell.Tone) + "m" + Safe(cell.Text) + "\x1b[0m"
}

// WriteJSON writes value and a newline, on one line if indent is empty. It also escapes the control characters that
// JSON itself allows in a string.
func WriteJSON(out io.Writer, value any, indent string) error {
	var encoded, safe bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	for _, r := range encoded.String() {
		if r == '\n' || unicode.IsGraphic(r) {
			safe.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&safe, `\u%04x`, unit)
		}
	}
	_, err := safe.WriteTo(out)
	return err
}

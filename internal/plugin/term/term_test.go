package term

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"
)

func TestSafe(t *testing.T) {
	for text, want := range map[string]string{
		"plain é 木":      "plain é 木",
		"\x1b[2Jclear":   `\x1b[2Jclear`,
		"a\nb\r\x00":     `a\nb\r\x00`,
		"\xff\u009b":     `\xff\u009b`,
		"\u202ereversed": `\u202ereversed`,
	} {
		if got := Safe(text); got != want {
			t.Errorf("Safe(%q) = %s, want %s", text, got, want)
		}
	}
	if got := SafeLines("a\n\tb\r"); got != "a\n\tb\\r" {
		t.Errorf("SafeLines = %q", got)
	}
}

func TestNoOutputCarriesAControlCharacter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.String().Draw(t, "text")
		var drawn, encoded strings.Builder
		page := NewPage(&drawn)
		page.Line(Bad.Of(text))
		page.Table([]string{text}, [][]Cell{{Text(string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")))}})
		if page.Flush() != nil || WriteJSON(&encoded, text, "") != nil {
			t.Fatal("writing failed")
		}
		if all := drawn.String() + encoded.String(); strings.Count(all, "\n") != 4 || strings.ContainsFunc(all, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
			t.Fatalf("unsafe output %q", all)
		}
		var decoded string
		if err := json.Unmarshal([]byte(encoded.String()), &decoded); err != nil || decoded != text {
			t.Fatalf("JSON reads back as %q, %v", decoded, err)
		}
	})
}

func TestColourDoesNotShiftColumns(t *testing.T) {
	var out strings.Builder
	page := &Page{out: &out, colour: true}
	page.Table([]string{"A", "NUMBER", "C"}, [][]Cell{{Bad.Of("██"), Number(7), Text("x")}})
	if err := page.Flush(); err != nil {
		t.Fatal(err)
	}
	if want := "\x1b[31m██\x1b[0m       7  x\n"; !strings.HasSuffix(out.String(), want) {
		t.Errorf("got %q, want it to end in %q", out.String(), want)
	}
}

func TestBarsAndSizes(t *testing.T) {
	for _, c := range [][2]string{
		{Bar(0, 0, 4), "░░░░"}, {Bar(1, 1e9, 4), "█░░░"}, {Bar(50, 100, 4), "██░░"}, {Bar(999, 1000, 4), "███░"}, {Bar(9, 5, 4), "████"},
		{Bytes(1023), "1023 B"}, {Bytes(1536), "1.5 KiB"}, {Bytes(1<<20 - 1), "1.0 MiB"}, {Bytes(1<<63 - 1), "8.0 EiB"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %s, want %s", c[0], c[1])
		}
	}
}

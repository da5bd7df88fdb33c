package records

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestParsePosition(t *testing.T) {
	now := time.Date(2026, 3, 10, 12, 0, 0, 0, time.UTC)
	for text, want := range map[string]Position{
		"beginning": {}, "earliest": {}, "0": {}, "end": {fromEnd: true}, "42": {offset: 42}, "-5": {fromEnd: true, offset: 5},
		"90m": {time: now.Add(-90 * time.Minute)}, "2d": {time: now.Add(-48 * time.Hour)}, "2026-03-10T12:00:00Z": {time: now},
	} {
		if got, err := ParsePosition(text, now); err != nil || got != want {
			t.Errorf("%s: got %+v, %v, want %+v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "-", "--1", "+1", "-1h", "1.5", "1mo", "yesterday", "2026-03-10", "9223372036854775808"} {
		if got, err := ParsePosition(text, now); err == nil {
			t.Errorf("%q was taken for %+v", text, got)
		}
	}
}

func TestFormats(t *testing.T) {
	record := &kgo.Record{
		Topic: "t", Partition: 2, Offset: 7, Timestamp: time.UnixMilli(1234), Value: []byte("a\x1b\xff"),
		Headers: []kgo.RecordHeader{{Key: "h", Value: []byte("1")}, {Key: "i"}},
	}
	for _, c := range []struct {
		layout   string
		terminal bool
		want     string
	}{
		{`%t-%p@%o %T [%k]%K %S %h 100%%\t\x00é\n`, false, "t-2@7 1234 []-1 3 h=1,i= 100%\t\x00é\n"},
		{`%s\n`, false, "a\x1b\xff\n"},
		{`%s\n`, true, `a\x1b\xff` + "\n"},
	} {
		var out strings.Builder
		format, err := ParseFormat(c.layout, c.terminal)
		if err != nil {
			t.Fatal(err)
		}
		if err := format(&out, record); err != nil || out.String() != c.want {
			t.Errorf("%s: got %q, %v, want %q", c.layout, out.String(), err, c.want)
		}
	}
	for _, layout := range []string{"%", "%z", `\q`, `\`} {
		if _, err := ParseFormat(layout, false); err == nil {
			t.Errorf("%q was accepted", layout)
		}
	}

	var out strings.Builder
	const want = `{"topic":"t","partition":2,"offset":7,"timestamp":1234,"key":null,"value":"YRv/","valueEncoding":"base64","headers":[{"key":"h","value":"1"},{"key":"i","value":null}]}` + "\n"
	if err := JSON(&out, record); err != nil || out.String() != want {
		t.Errorf("got %s, %v, want %s", out.String(), err, want)
	}
}

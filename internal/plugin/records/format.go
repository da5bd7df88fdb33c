package records

import (
	"encoding/base64"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cordwood-io/cordwood/internal/plugin/term"
)

// FormatHelp lists the tokens that ParseFormat takes, which are kcat's.
const FormatHelp = `%s value, %S its length, %k key, %K its length, %t topic, %p partition, %o offset, %T timestamp in ms, %h headers, %% and the escapes \n, \r, \t and \xNN`

// Format writes one record.
type Format func(out io.Writer, record *kgo.Record) error

var tokens = map[byte]func(*kgo.Record) string{
	's': func(r *kgo.Record) string { return string(r.Value) },
	'S': func(r *kgo.Record) string { return lengthOf(r.Value) },
	'k': func(r *kgo.Record) string { return string(r.Key) },
	'K': func(r *kgo.Record) string { return lengthOf(r.Key) },
	't': func(r *kgo.Record) string { return r.Topic },
	'p': func(r *kgo.Record) string { return strconv.Itoa(int(r.Partition)) },
	'o': func(r *kgo.Record) string { return strconv.FormatInt(r.Offset, 10) },
	'T': func(r *kgo.Record) string { return strconv.FormatInt(r.Timestamp.UnixMilli(), 10) },
	'%': func(*kgo.Record) string { return "%" },
	'h': func(r *kgo.Record) string {
		pairs := make([]string, len(r.Headers))
		for i, header := range r.Headers {
			pairs[i] = header.Key + "=" + string(header.Value)
		}
		return strings.Join(pairs, ",")
	},
}

func lengthOf(data []byte) string {
	if data == nil {
		return "-1"
	}
	return strconv.Itoa(len(data))
}

// ParseFormat compiles a layout. For a terminal, control characters in records are shown as escapes; anything else
// gets the exact bytes.
func ParseFormat(layout string, terminal bool) (Format, error) {
	var fields []func(*kgo.Record) string
	var literals []string // one before each field, and one after the last
	for {
		before, after, found := strings.Cut(layout, "%")
		literal, err := Unescape(before)
		if err != nil {
			return nil, err
		}
		literals = append(literals, literal)
		if !found {
			break
		}
		if after == "" || tokens[after[0]] == nil {
			return nil, fmt.Errorf("unknown token at %q: use %s", "%"+after, FormatHelp)
		}
		fields, layout = append(fields, tokens[after[0]]), after[1:]
	}
	return func(out io.Writer, record *kgo.Record) error {
		line := []byte(literals[0])
		for i, field := range fields {
			text := field(record)
			if terminal {
				text = term.SafeLines(text)
			}
			line = append(append(line, text...), literals[i+1]...)
		}
		_, err := out.Write(line)
		return err
	}, nil
}

// Unescape turns the backslash escapes of a flag's value, such as \t, into their bytes.
func Unescape(text string) (string, error) {
	var out []byte
	for {
		before, after, found := strings.Cut(text, `\`)
		out = append(out, before...)
		if !found {
			return string(out), nil
		}
		r, multibyte, rest, err := strconv.UnquoteChar(`\`+after, 0)
		if err != nil {
			return "", fmt.Errorf(`unknown escape at "\%s": use \n, \r, \t, \\ or \xNN`, after)
		}
		if multibyte {
			out = utf8.AppendRune(out, r)
		} else {
			out = append(out, byte(r))
		}
		text = rest
	}
}

type jsonRecord struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	Timestamp int64  `json:"timestamp"` // milliseconds since 1970
	jsonPair
	Headers []jsonPair `json:"headers,omitempty"`
}

// jsonPair is a key and a value. One that is not UTF-8 is written in base64, and its encoding says so.
type jsonPair struct {
	Key           *string `json:"key"`
	KeyEncoding   string  `json:"keyEncoding,omitempty"`
	Value         *string `json:"value"`
	ValueEncoding string  `json:"valueEncoding,omitempty"`
}

func newJSONPair(key, value []byte) (pair jsonPair) {
	pair.Key, pair.KeyEncoding = jsonText(key)
	pair.Value, pair.ValueEncoding = jsonText(value)
	return pair
}

func jsonText(data []byte) (text *string, encoding string) {
	switch {
	case data == nil:
		return nil, ""
	case utf8.Valid(data):
		return new(string(data)), ""
	default:
		return new(base64.StdEncoding.EncodeToString(data)), "base64"
	}
}

// JSON is the Format that writes each record as one line of JSON.
func JSON(out io.Writer, r *kgo.Record) error {
	record := jsonRecord{Topic: r.Topic, Partition: r.Partition, Offset: r.Offset, Timestamp: r.Timestamp.UnixMilli(), jsonPair: newJSONPair(r.Key, r.Value)}
	for _, header := range r.Headers {
		record.Headers = append(record.Headers, newJSONPair([]byte(header.Key), header.Value))
	}
	return term.WriteJSON(out, record, "")
}

package secrets

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
)

// Keys of a client's Secret.
const (
	UsernameKey = "username"
	PasswordKey = "password"
	CAKey       = "ca.crt"

	bootstrapKey = "bootstrap.servers"
	protocolKey  = "security.protocol"
	mechanismKey = "sasl.mechanism"
)

// maxPasswordBytes leaves a line of properties within the 512 bytes that kcat reads.
const maxPasswordBytes = 256

// CheckPassword reports why some client could not use a password. The error does not quote it.
func CheckPassword(password string) error {
	switch {
	case password == "":
		return errors.New("it is empty")
	case len(password) > maxPasswordBytes:
		return fmt.Errorf("it has more than %d bytes", maxPasswordBytes)
	case strings.HasSuffix(password, "\n"):
		return errors.New("it ends with a line break, as echo without -n leaves one")
	case !utf8.ValidString(password) || strings.ContainsFunc(password, unicode.IsControl):
		return errors.New("it is not printable UTF-8")
	case strings.TrimSpace(password) != password:
		return errors.New("it starts or ends with a space")
	}
	return nil
}

// Client is what one client needs in order to connect to one listener.
type Client struct {
	Bootstrap          string
	Listener           v1alpha1.Listener
	Username, Password string
	CA                 []byte
}

// Data returns the Secret's data: each value by itself, and files for Java and librdkafka.
func (c Client) Data() (map[string][]byte, error) {
	common := map[string]string{bootstrapKey: c.Bootstrap, protocolKey: protocol(c.Listener)}
	java, librdkafka := map[string]string{}, map[string]string{}
	if c.Listener.NeedsLogin() {
		common[mechanismKey] = ScramSHA512
		java["sasl.jaas.config"] = fmt.Sprintf("org.apache.kafka.common.security.scram.ScramLoginModule required username=%s password=%s;",
			jaasString(c.Username), jaasString(c.Password))
		librdkafka["sasl.username"], librdkafka["sasl.password"] = c.Username, c.Password
	}
	data := map[string][]byte{UsernameKey: []byte(c.Username), PasswordKey: []byte(c.Password)}
	for key, value := range common {
		data[key], java[key], librdkafka[key] = []byte(value), value, value
	}
	inline := maps.Clone(librdkafka)
	if len(c.CA) > 0 {
		data[CAKey] = c.CA
	}
	if len(c.CA) > 0 && c.Listener.TLS {
		java["ssl.truststore.type"], java["ssl.truststore.certificates"] = "PEM", string(c.CA)
		// librdkafka's properties have no way to write a line break.
		librdkafka["ssl.ca.location"], inline["ssl.ca.pem"] = CAKey, string(c.CA)
	}
	data["java.properties"] = properties(java, javaValue)
	data["librdkafka.properties"] = properties(librdkafka, func(value string) string { return value })
	var err error
	data["librdkafka.json"], err = json.MarshalIndent(inline, "", "  ")
	return data, err
}

func protocol(listener v1alpha1.Listener) string {
	name := "PLAINTEXT"
	if listener.TLS {
		name = "SSL"
	}
	if listener.NeedsLogin() {
		name = "SASL_" + name
	}
	return name
}

func properties(values map[string]string, escape func(string) string) []byte {
	var file []byte
	for _, key := range slices.Sorted(maps.Keys(values)) {
		file = fmt.Appendf(file, "%s=%s\n", key, escape(values[key]))
	}
	return file
}

func jaasString(text string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text) + `"`
}

// javaValue writes ASCII only, since Java reads a properties file as Latin-1.
func javaValue(value string) string {
	var escaped []byte
	for _, unit := range utf16.Encode([]rune(value)) {
		switch {
		case unit == '\\':
			escaped = append(escaped, `\\`...)
		case unit == '\n':
			escaped = append(escaped, `\n`...)
		case unit < ' ' || unit > '~':
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		default:
			escaped = append(escaped, byte(unit))
		}
	}
	return string(escaped)
}

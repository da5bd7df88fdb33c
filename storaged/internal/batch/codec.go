package batch

import "fmt"

// Codec is a compression codec, numbered as in a batch's attributes.
type Codec int8

// Kafka's codecs.
const (
	None Codec = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

var codecNames = [...]string{"none", "gzip", "snappy", "lz4", "zstd"}

func (c Codec) known() bool { return c >= None && c <= Zstd }

func (c Codec) String() string {
	if !c.known() {
		return fmt.Sprintf("codec %d", int8(c))
	}
	return codecNames[c]
}

// Compression is a codec and how hard it tries.
type Compression struct {
	Codec Codec
	// Level is on the scale of the codec's compression.*.level config. Zero
	// means the default.
	Level int
}

// ParseCompressionType reads a value of compression.type. recompress is false
// for "producer", which keeps each batch's own codec.
func ParseCompressionType(value string) (codec Codec, recompress bool, err error) {
	switch value {
	case "producer":
		return None, false, nil
	case "uncompressed":
		return None, true, nil
	}
	for c := Gzip; c <= Zstd; c++ {
		if value == c.String() {
			return c, true, nil
		}
	}
	return None, false, fmt.Errorf("compression.type %q: want producer, uncompressed, gzip, snappy, lz4 or zstd", value)
}

package plugin

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cordwood-io/cordwood/internal/plugin/records"
	"github.com/cordwood-io/cordwood/internal/plugin/term"
)

var codecs = map[string]kgo.CompressionCodec{
	"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
	"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
}

type produceFlags struct {
	partition                           int32
	delimiter, keyDelimiter, key, codec string
	headers                             []string
	nullEmpty                           bool
}

func (a *app) produceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "produce TOPIC",
		Short: "Write a record for each line of standard input",
		Long: `Write a record for each line of standard input, as kcat -P does.

Empty lines are skipped. A key picks its partition as in the Java client. The
command succeeds only if every record was acknowledged under acks=all.`,
		Example: `  echo hello | kubectl cordwood produce orders

  # Keys, a header and compression
  kubectl cordwood produce orders -K : -H source=backfill -z zstd < orders.txt

  # A tombstone for one key
  echo 'user-7:' | kubectl cordwood produce profiles -K : -Z`,
		Args:              arguments(1, 1),
		ValidArgsFunction: firstArgument(a.complete(topicNames)),
	}
	var f produceFlags
	names := slices.Sorted(maps.Keys(codecs))
	cmd.Flags().Int32VarP(&f.partition, "partition", "p", -1, "The partition to write to; -1 chooses by key")
	cmd.Flags().StringVarP(&f.delimiter, "delimiter", "D", `\n`, "What ends a record")
	cmd.Flags().StringVarP(&f.keyDelimiter, "key-delimiter", "K", "", "What parts a key from its value")
	cmd.Flags().StringVarP(&f.key, "key", "k", "", "The key of records that have none")
	cmd.Flags().StringArrayVarP(&f.headers, "header", "H", nil, "A header for every record, as NAME=VALUE; may be repeated")
	cmd.Flags().StringVarP(&f.codec, "compression", "z", "none", "One of "+strings.Join(names, ", "))
	cmd.Flags().BoolVarP(&f.nullEmpty, "null-empty", "Z", false, "Send an empty value as null, which is a tombstone")
	completeFlag(cmd, "compression", oneOf(names...))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		producer, err := f.producer()
		if err != nil {
			return usageError(cmd, err)
		}
		cluster, topic, err := a.openTopic(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		producer.Topic = topic.KafkaName()
		if limit, err := strconv.ParseInt(topic.Status.Config["max.message.bytes"], 10, 32); err == nil {
			producer.MaxBatchBytes = int32(limit)
		}
		if term.IsTerminal(cmd.InOrStdin()) {
			tell(cmd)("Type a record on each line, and Ctrl-D to finish.")
		}
		count, err := producer.Produce(cmd.Context(), cluster.Client, cmd.InOrStdin())
		if err != nil {
			return fmt.Errorf("%w (%s acknowledged)", err, term.Count(count, "record"))
		}
		tell(cmd)("Wrote " + term.Count(count, "record") + " to " + producer.Topic + ".")
		return nil
	}
	return cmd
}

func (f produceFlags) producer() (records.Producer, error) {
	delimiter, err := records.Unescape(f.delimiter)
	keyDelimiter, keyErr := records.Unescape(f.keyDelimiter)
	codec, known := codecs[f.codec]
	p := records.Producer{Delimiter: []byte(delimiter), KeyDelimiter: []byte(keyDelimiter), NullEmpty: f.nullEmpty, Compression: codec}
	switch err := errors.Join(err, keyErr); {
	case err != nil:
		return p, err
	case delimiter == "":
		return p, errors.New("--delimiter cannot be empty")
	case !known:
		return p, fmt.Errorf("unknown --compression %q", f.codec)
	}
	if f.partition != -1 {
		p.Partition = &f.partition
	}
	if f.key != "" {
		p.Key = []byte(f.key)
	}
	for _, header := range f.headers {
		name, value, found := strings.Cut(header, "=")
		if !found || name == "" {
			return p, fmt.Errorf("--header %q is not NAME=VALUE", header)
		}
		p.Headers = append(p.Headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
	}
	return p, nil
}

package plugin

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cordwood-io/cordwood/internal/plugin/records"
	"github.com/cordwood-io/cordwood/internal/plugin/term"
)

func (a *app) consumeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "consume TOPIC",
		Short: "Print a Topic's records",
		Long: `Print a Topic's records, as kcat -C does, and wait for more.

On a terminal, control characters are shown as escapes; a pipe or file gets the
exact bytes. Nothing is committed unless --group is given.

Positions for --offset:
  ` + records.PositionHelp + `

Tokens for --format:
  ` + strings.Replace(records.FormatHelp, " %o", "\n  %o", 1),
		Example: `  # All that is there now
  kubectl cordwood consume orders -e

  # The last 10 records of each partition, then new ones
  kubectl cordwood consume orders --offset -10 -f '%p@%o %k: %s\n'

  # The last hour, as a line of JSON for each record
  kubectl cordwood consume orders --offset 1h -e -o json

  # Carry on where group "audit" left off
  kubectl cordwood consume orders -G audit`,
		Args:              arguments(1, 1),
		ValidArgsFunction: firstArgument(a.complete(topicNames)),
	}
	consumer := records.Consumer{Warn: func(err error) { tell(cmd)("warning: " + err.Error()) }}
	out := addOutputFlag(cmd)
	cmd.Flags().Int32SliceVarP(&consumer.Partitions, "partition", "p", nil, "The partitions to read (default: all)")
	from := cmd.Flags().String("offset", "beginning", "Where to start; with --group, only where nothing is committed")
	cmd.Flags().BoolVarP(&consumer.Exit, "exit", "e", false, "Stop after the records that are there now")
	cmd.Flags().Int64VarP(&consumer.Count, "count", "c", 0, "Stop after this many records")
	cmd.Flags().StringVarP(&consumer.Group, "group", "G", "", "Join this consumer group, and commit what is printed")
	layout := cmd.Flags().StringP("format", "f", `%s\n`, "How to print each record")
	keyDelimiter := cmd.Flags().StringP("key-delimiter", "K", "", "Print each key, and this before its value")
	cmd.MarkFlagsMutuallyExclusive("format", "key-delimiter", "output")
	cmd.MarkFlagsMutuallyExclusive("group", "partition")
	completeFlag(cmd, "offset", oneOf("beginning", "end"))
	completeFlag(cmd, "group", a.completeGroups(new("")))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *keyDelimiter != "" {
			*layout = "%k" + strings.ReplaceAll(*keyDelimiter, "%", "%%") + *layout
		}
		var positionErr, formatErr error
		consumer.From, positionErr = records.ParsePosition(*from, time.Now())
		consumer.Format, formatErr = records.ParseFormat(*layout, term.IsTerminal(cmd.OutOrStdout()))
		if consumer.Count < 0 {
			return usageError(cmd, errors.New("--count cannot be negative"))
		}
		if err := cmp.Or(positionErr, formatErr); err != nil {
			return usageError(cmd, err)
		}
		if out.json() {
			consumer.Format = records.JSON
		}
		cluster, topic, err := a.openTopic(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		consumer.Topic = topic.KafkaName()
		if !consumer.Exit && consumer.Count == 0 && term.IsTerminal(cmd.ErrOrStderr()) {
			tell(cmd)(fmt.Sprintf("Reading %s; Ctrl-C stops.", consumer.Topic))
		}
		ctx, stop := untilInterrupted(cmd.Context())
		defer stop()
		return consumer.Consume(ctx, cluster.Client, cmd.OutOrStdout())
	}
	return cmd
}

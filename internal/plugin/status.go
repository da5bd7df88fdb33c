package plugin

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/cordwood-io/cordwood/internal/plugin/daemons"
	"github.com/cordwood-io/cordwood/internal/plugin/kube"
	"github.com/cordwood-io/cordwood/internal/plugin/status"
	"github.com/cordwood-io/cordwood/internal/plugin/term"
)

func (a *app) statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status [TOPIC]",
		Short: "Show how Topics are doing, with what is wrong first",
		Long: `Show how Topics are doing, with what is wrong first.

With no name, it shows a line for each Topic. With a Topic's name or its Kafka
name, it asks that Topic's daemons, and draws partitions, leaders, offsets,
replica lag, elections, moves and disk use.`,
		Example: `  # Every Topic in every namespace
  kubectl cordwood status -A

  # One Topic in full
  kubectl cordwood status orders -n shop

  # The end offset of each partition
  kubectl cordwood status orders -o json | jq '.partitions[].endOffset'`,
		Args:              arguments(0, 1),
		ValidArgsFunction: firstArgument(a.complete(topicNames)),
	}
	out := addOutputFlag(cmd)
	all := cmd.Flags().BoolP("all-namespaces", "A", false, "List the Topics of all namespaces")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) == 0:
			return a.showOverview(cmd, out, *all)
		case *all:
			return usageError(cmd, errors.New("a Topic is named within one namespace: use -n, not -A"))
		}
		client, topic, err := a.topic(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		facts := status.Facts{Topic: topic}
		if facts.Partitions, facts.Daemons, err = client.Children(cmd.Context(), topic); err != nil {
			return err
		}
		facts.Readings = daemons.Read(cmd.Context(), client, facts.Daemons)
		report := status.NewReport(facts)
		return out.write(cmd, report, report.Draw)
	}
	return cmd
}

func (a *app) showOverview(cmd *cobra.Command, out *output, allNamespaces bool) error {
	client, err := a.client()
	if err != nil {
		return err
	}
	nothing := "No Topics in namespace " + client.Namespace + "; -A looks in all."
	if allNamespaces {
		client.Namespace, nothing = "", "No Topics."
	}
	topics, err := kube.Topics.List(cmd.Context(), client, "")
	if err != nil {
		return err
	}
	overview := status.NewOverview(topics)
	return out.write(cmd, overview, func(page *term.Page) {
		if len(topics) == 0 {
			page.Line(term.Text(nothing))
			return
		}
		overview.Draw(page, allNamespaces)
	})
}

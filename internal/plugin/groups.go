package plugin

import (
	"errors"
	"math"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/cordwood-io/cordwood/internal/plugin/groups"
	"github.com/cordwood-io/cordwood/internal/plugin/records"
)

func (a *app) groupsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "groups [GROUP...]",
		Short: "Show the lag of consumer groups, or reset their offsets",
		Long: `Show the lag of consumer groups, the furthest behind first.

With no name, it shows a line for each group; with names, one for each of their
partitions.`,
		Example: `  kubectl cordwood groups
  kubectl cordwood groups billing

  # A group that is itself called "reset"
  kubectl cordwood groups -- reset`,
		Args: arguments(0, math.MaxInt),
	}
	out := addOutputFlag(cmd)
	name := a.addClusterFlag(cmd)
	cmd.ValidArgsFunction = a.completeGroups(name)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		cluster, err := a.openCluster(cmd.Context(), *name)
		if err != nil {
			return err
		}
		return cluster.Admin(func(admin *kadm.Client) error {
			report, err := groups.Collect(cmd.Context(), admin, args)
			if err != nil {
				return err
			}
			if len(args) == 0 {
				return out.write(cmd, report, report.DrawList)
			}
			return out.write(cmd, report, report.DrawPartitions)
		})
	}
	cmd.AddCommand(a.resetCommand())
	return cmd
}

func (a *app) resetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reset GROUP --topic TOPIC --to POSITION",
		Short: "Move a group's committed offsets in a Topic",
		Long: `Move a group's committed offsets in a Topic. The group must have no members.

It only shows what would change, unless --execute is given.

Positions for --to:
  ` + records.PositionHelp,
		Example: `  # See what reading the last two hours again would mean, then do it
  kubectl cordwood groups reset billing --topic orders --to 2h
  kubectl cordwood groups reset billing --topic orders --to 2h --execute

  # Step over a bad record at offset 41 of partition 3
  kubectl cordwood groups reset billing --topic orders -p 3 --to 42 --execute`,
		Args:              arguments(1, 1),
		ValidArgsFunction: firstArgument(a.completeGroups(new(""))),
	}
	out := addOutputFlag(cmd)
	name := cmd.Flags().StringP("topic", "t", "", "The Topic (required)")
	to := cmd.Flags().String("to", "", "The position that the group reads from next (required)")
	partitions := cmd.Flags().Int32SliceP("partition", "p", nil, "The partitions to reset (default: all)")
	execute := cmd.Flags().Bool("execute", false, "Commit the new offsets")
	completeFlag(cmd, "topic", a.complete(topicNames))
	completeFlag(cmd, "to", oneOf("beginning", "end"))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *name == "" || *to == "" {
			return usageError(cmd, errors.New("--topic and --to are required"))
		}
		position, err := records.ParsePosition(*to, time.Now())
		if err != nil {
			return usageError(cmd, err)
		}
		cluster, topic, err := a.openTopic(cmd.Context(), *name)
		if err != nil {
			return err
		}
		return cluster.Admin(func(admin *kadm.Client) error {
			reset, err := groups.PlanReset(cmd.Context(), admin, args[0], topic.KafkaName(), *partitions, position)
			if err == nil && *execute {
				err = reset.Execute(cmd.Context(), admin)
			}
			if err != nil {
				return err
			}
			return out.write(cmd, reset, reset.Draw)
		})
	}
	return cmd
}

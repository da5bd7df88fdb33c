package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/internal/plugin/daemons"
	"github.com/cordwood-io/cordwood/internal/plugin/kube"
	"github.com/cordwood-io/cordwood/internal/plugin/term"
)

func (a *app) segmentsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "segments TOPIC",
		Short: "List a Topic's segment files",
		Long: `List a Topic's segment files, as each partition's leader has them.

For a partition with no leader, it lists those of every replica that is running.`,
		Example: `  kubectl cordwood segments orders

  # Compare the copies of one partition
  kubectl cordwood segments orders -p 0 --all-replicas`,
		Args:              arguments(1, 1),
		ValidArgsFunction: firstArgument(a.complete(topicNames)),
	}
	out := addOutputFlag(cmd)
	wanted := cmd.Flags().Int32SliceP("partition", "p", nil, "The partitions to list (default: all)")
	all := cmd.Flags().Bool("all-replicas", false, "List the followers' files too")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, topic, err := a.topic(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		partitions, members, err := client.Children(cmd.Context(), topic)
		if err != nil {
			return err
		}
		sources, err := segmentSources(partitions, *wanted, *all)
		if err != nil {
			return fmt.Errorf("topic %s %w", topic.Name, err)
		}
		logs, err := listLogs(cmd.Context(), client, topic.KafkaName(), members, sources)
		report := map[string][]daemons.Log{"logs": logs}
		return errors.Join(out.write(cmd, report, func(page *term.Page) { drawLogs(page, logs) }), err)
	}
	return cmd
}

// segmentSources returns, for each daemon to ask, the partitions to take from its answer.
func segmentSources(partitions []v1alpha1.Partition, wanted []int32, allReplicas bool) (map[string][]int32, error) {
	if len(partitions) == 0 {
		return nil, errors.New("has no partitions yet")
	}
	for _, index := range wanted {
		if !slices.ContainsFunc(partitions, func(p v1alpha1.Partition) bool { return p.Spec.Index == index }) {
			return nil, fmt.Errorf("has no partition %d: its partitions are 0 to %d", index, len(partitions)-1)
		}
	}
	sources := map[string][]int32{}
	for _, p := range partitions {
		if len(wanted) > 0 && !slices.Contains(wanted, p.Spec.Index) {
			continue
		}
		holders := []string{p.CurrentLeader()}
		if allReplicas || holders[0] == "" {
			holders = p.Spec.Replicas
		}
		for _, daemon := range holders {
			sources[daemon] = append(sources[daemon], p.Spec.Index)
		}
	}
	return sources, nil
}

// listLogs returns what it could get, and an error for the rest.
func listLogs(ctx context.Context, client *kube.Client, topic string, members []v1alpha1.Daemon, sources map[string][]int32) ([]daemons.Log, error) {
	logs := []daemons.Log{}
	var errs []error
	for _, daemon := range members {
		indexes := sources[daemon.Name]
		if len(indexes) == 0 {
			continue
		}
		held, err := daemons.Logs(ctx, client, &daemon, topic)
		if err != nil {
			errs = append(errs, fmt.Errorf("the files of %s are not listed: %w", daemon.Name, err))
		}
		logs = append(logs, slices.DeleteFunc(held, func(log daemons.Log) bool { return !slices.Contains(indexes, log.Partition) })...)
	}
	slices.SortStableFunc(logs, func(a, b daemons.Log) int { return cmp.Compare(a.Partition, b.Partition) })
	return logs, errors.Join(errs...)
}

func drawLogs(page *term.Page, logs []daemons.Log) {
	const barWidth = 12
	var largest int64
	for _, log := range logs {
		for _, segment := range log.Segments {
			largest = max(largest, segment.LogBytes)
		}
	}
	for i, log := range logs {
		var rows [][]term.Cell
		var total int64
		for _, s := range log.Segments {
			newest := "-"
			if s.MaxTimestamp > 0 {
				newest = time.UnixMilli(s.MaxTimestamp).UTC().Format(time.RFC3339)
			}
			total += s.LogBytes
			rows = append(rows, []term.Cell{
				term.Text(fmt.Sprintf("%020d.log", s.BaseOffset)), term.Number(term.Bytes(s.LogBytes)), term.Accent.Of(term.Bar(s.LogBytes, largest, barWidth)),
				term.Number(term.Bytes(s.IndexBytes)), term.Number(term.Bytes(s.TimeIndexBytes)), term.Text(newest),
			})
		}
		if i > 0 {
			page.Line()
		}
		page.Line(term.Strong.Of(fmt.Sprintf("%s-%d", log.Topic, log.Partition)),
			term.Text(fmt.Sprintf("  %s, %s", term.Count(len(log.Segments), "segment"), term.Bytes(total))), term.Faint.Of("  "+log.Daemon+":"+log.Directory))
		page.Table([]string{"FILE", "SIZE", "", ".index", ".timeindex", "NEWEST RECORD"}, rows)
	}
}

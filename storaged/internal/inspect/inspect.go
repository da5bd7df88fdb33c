// Package inspect holds the commands that read Cordwood's or Kafka's files offline: dump, verify and
// locate. They take no lock and open nothing for writing.
package inspect

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/cordwood-io/cordwood/storaged/internal/batch"
	"github.com/cordwood-io/cordwood/storaged/internal/logdirs"
	"github.com/cordwood-io/cordwood/storaged/internal/partlog"
	"github.com/cordwood-io/cordwood/storaged/internal/segment"
	"github.com/cordwood-io/cordwood/storaged/internal/vfs"
)

// decompressionLimit is far above a daemon's, since these files are the user's own.
const decompressionLimit = 1 << 30

// finish gives a command the output flag, and runs it with a printer for that format.
func finish(cmd *cobra.Command, run func(out *printer, args []string) error) *cobra.Command {
	format := cmd.Flags().StringP("output", "o", "text", "output format: text or json")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{"text", "json"}, cobra.ShellCompDirectiveNoFileComp)))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *format != "text" && *format != "json" {
			return fmt.Errorf("--output %q: want text or json", *format)
		}
		cmd.SilenceUsage = true
		// There is nothing to wind down, so the first Ctrl-C ends the process.
		signal.Reset(os.Interrupt, syscall.SIGTERM)
		if err := batch.SetDecompressionLimit(decompressionLimit); err != nil {
			return err
		}
		out := newPrinter(cmd.OutOrStdout(), *format == "json")
		err := run(out, args)
		if flushErr := out.flush(); err == nil {
			err = flushErr
		}
		if err != nil {
			return printableError{err}
		}
		return nil
	}
	return cmd
}

// printableError keeps the file names in an error from acting on the terminal.
type printableError struct{ error }

func (e printableError) Error() string { return printable(e.error.Error(), false) }
func (e printableError) Unwrap() error { return e.error }

// segmentBases lists the segments of a partition's directory in order.
func segmentBases(entries []vfs.Entry) (bases []int64) {
	for _, entry := range entries {
		if base, suffix, ok := segment.ParseName(entry.Name); ok && suffix == segment.LogSuffix {
			bases = append(bases, base)
		}
	}
	return bases
}

// partitionDirs lists the partitions of a log directory by topic and number.
func partitionDirs(dir string, entries []vfs.Entry) (dirs []string) {
	var ids []partlog.ID
	for _, entry := range entries {
		if id, ok := logdirs.ParsePartitionName(entry.Name); ok && entry.IsDir {
			ids = append(ids, id)
		}
	}
	slices.SortFunc(ids, logdirs.CompareIDs)
	for _, id := range ids {
		dirs = append(dirs, filepath.Join(dir, id.String()))
	}
	return dirs
}

// partitionOf names the partition in dir, which may be a path such as ".".
func partitionOf(dir string) (partlog.ID, bool) {
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return partlog.ID{}, false
	}
	return logdirs.ParsePartitionName(filepath.Base(absolute))
}

// checkpointed reads one checkpoint file of a log directory. It is empty if the file is missing or
// garbled, as it is for the daemon.
func checkpointed(logDir, file string) map[partlog.ID]int64 {
	data, err := os.ReadFile(filepath.Join(logDir, file))
	if err != nil {
		return nil
	}
	entries, err := logdirs.ParseCheckpoint(data)
	if err != nil {
		return nil
	}
	offsets := map[partlog.ID]int64{}
	for _, e := range entries {
		offsets[e.ID] = e.Offset
	}
	return offsets
}

// scanLog lends a CRC-checking scanner of the .log at path, from position on.
func scanLog(path string, base, position int64, use func(*segment.Scanner) error) (err error) {
	f, err := vfs.OS{}.OpenFile(path, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	size, err := f.Size()
	if err != nil {
		return err
	}
	scanner := segment.ScanFile(f, &segment.Dir{Path: filepath.Dir(path)}, base, position, size)
	defer scanner.Close()
	return use(scanner)
}

// describeHole says what is wrong with a run of bytes that holds no batch.
func describeHole(h segment.Hole) string {
	size := h.End - h.Position
	switch {
	case h.Blank:
		return fmt.Sprintf("%d bytes of zeros", size)
	case h.Partial:
		return fmt.Sprintf("the file ends %d bytes into a batch", size)
	case h.Last:
		return fmt.Sprintf("%v; the last %d bytes, from offset %d on, are unreadable", h.Cause, size, h.FirstOffset)
	case h.NextOffset <= h.FirstOffset:
		return fmt.Sprintf("%v; %d bytes are unreadable", h.Cause, size)
	}
	return fmt.Sprintf("%v; %d bytes are unreadable, with offsets %s", h.Cause, size, span(h.FirstOffset, h.NextOffset-1))
}

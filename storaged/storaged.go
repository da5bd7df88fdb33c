// Package storaged is the command line of Cordwood's storage daemon. It puts
// the layers under internal/ together.
package storaged

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/cordwood-io/cordwood/internal/version"
	"github.com/cordwood-io/cordwood/storaged/internal/inspect"
)

// Main runs the command line and returns its exit status.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := newCommand().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "storaged:", err)
		return 1
	}
	return 0
}

func newCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "storaged",
		Short:         "A log engine with Kafka's files and Kafka's protocol",
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, command.CommandPath())
	})
	root.AddCommand(serveCommand(), podCommand(), inspect.DumpCommand(), inspect.VerifyCommand(), inspect.LocateCommand())
	return root
}

// logLevelFlag adds --log-level, and returns what makes a logger once flags are read.
func logLevelFlag(command *cobra.Command) func() *slog.Logger {
	var level slog.LevelVar
	command.Flags().TextVar(&level, "log-level", new(slog.LevelVar), "the least `level` to log: debug, info, warn or error")
	return func() *slog.Logger {
		return slog.New(slog.NewTextHandler(command.ErrOrStderr(), &slog.HandlerOptions{Level: &level}))
	}
}

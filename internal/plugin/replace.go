package plugin

import (
	"bufio"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cordwood-io/cordwood/internal/plugin/kube"
	"github.com/cordwood-io/cordwood/internal/plugin/replace"
	"github.com/cordwood-io/cordwood/internal/plugin/term"
)

type replaceFlags struct {
	out               *output
	yes, dryRun, wait bool
	timeout           time.Duration
}

func (a *app) replaceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replace DAEMON",
		Short: "Discard a daemon's volumes, so that it refills elsewhere",
		Long: `Discard a daemon's volumes, so that it refills elsewhere. This is for a disk, a
node or a zone that is gone for good.

It refuses unless each of the daemon's partitions has another replica that is in
sync, answers now, and has a sound copy.`,
		Example: `  # See whether it is safe
  kubectl cordwood replace cw-orders-2 --dry-run

  # Replace it, and wait until it is in sync again
  kubectl cordwood replace cw-orders-2`,
		Args:              arguments(1, 1),
		ValidArgsFunction: firstArgument(a.complete(daemonNames)),
	}
	f := replaceFlags{out: addOutputFlag(cmd)}
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "Do not ask for confirmation")
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "Only check, and show what would be deleted")
	cmd.Flags().BoolVar(&f.wait, "wait", true, "Wait until the daemon has refilled")
	cmd.Flags().DurationVar(&f.timeout, "timeout", 30*time.Minute, "How long to wait")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if f.out.json() && !f.yes && !f.dryRun {
			return usageError(cmd, errors.New("-o json needs --yes or --dry-run"))
		}
		client, err := a.client()
		if err != nil {
			return err
		}
		plan, err := replace.NewPlan(cmd.Context(), client, args[0])
		if err != nil {
			return err
		}
		if !f.out.json() {
			if err := f.out.write(cmd, plan, plan.Draw); err != nil {
				return err
			}
		}
		if err = plan.Err(); err == nil && !f.dryRun {
			err = f.carryOut(cmd, client, plan)
		}
		return errors.Join(err, f.out.write(cmd, plan, func(page *term.Page) {
			if err == nil && f.dryRun {
				page.Line(term.Text("It is safe to replace " + plan.Daemon + ". Nothing was changed."))
			} else if err == nil {
				page.Line(term.Good.Of("✔ "), term.Text("Replaced "+plan.Daemon+"."))
			}
		}))
	}
	return cmd
}

func (f replaceFlags) carryOut(cmd *cobra.Command, client *kube.Client, plan *replace.Plan) (err error) {
	if !f.yes {
		fmt.Fprint(cmd.ErrOrStderr(), "Type the daemon's name to go on: ")
		answer, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n') // input that ends or fails confirms nothing more
		if strings.TrimSpace(answer) != plan.Daemon {
			return errors.New("not confirmed, so nothing was changed; scripts use --yes")
		}
		// The question may have stood for a long time.
		if plan, err = replace.NewPlan(cmd.Context(), client, plan.Daemon); err != nil {
			return err
		}
	}
	if err := plan.Execute(cmd.Context(), tell(cmd)); err != nil || !f.wait {
		return err
	}
	return plan.AwaitRefill(cmd.Context(), f.timeout, tell(cmd))
}

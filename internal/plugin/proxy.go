package plugin

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/internal/plugin/daemons"
	"github.com/cordwood-io/cordwood/internal/plugin/proxy"
	"github.com/cordwood-io/cordwood/internal/plugin/term"
)

func (a *app) proxyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "proxy",
		Short: "Serve a whole cluster on localhost, for any Kafka client",
		Long: `Serve a whole cluster on localhost, for any Kafka client or IDE.

Each daemon gets a local port of its own as clients learn of it. The proxy
listens on 127.0.0.1 only, in plaintext, and every program on this machine can
use it while it runs.`,
		Example: `  kubectl cordwood proxy -n shop
  kcat -b 127.0.0.1:9092 -L

  # On any free port, for a script: prints {"bootstrap": "127.0.0.1:PORT"}
  kubectl cordwood proxy --port 0 -o json`,
		Args:              arguments(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	out := addOutputFlag(cmd)
	name := a.addClusterFlag(cmd)
	port := cmd.Flags().Uint16P("port", "p", v1alpha1.KafkaPort, "The local bootstrap port; 0 picks a free one")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cluster, err := a.openCluster(cmd.Context(), *name)
		if err != nil {
			return err
		}
		ctx, stop := untilInterrupted(cmd.Context())
		defer stop()
		running, err := proxy.Start(ctx, proxy.Options{Port: int(*port), Bootstrap: daemons.Bootstrap, Dial: cluster.Dial, Notify: tell(cmd)})
		if err != nil {
			return err
		}
		err = out.write(cmd, map[string]string{"bootstrap": running.Address()}, func(page *term.Page) {
			page.Line(term.Text("Point Kafka clients at "), term.Strong.Of(running.Address()), term.Text(" (PLAINTEXT). Ctrl-C stops."))
		})
		if err != nil {
			stop()
		}
		return errors.Join(err, running.Wait())
	}
	return cmd
}

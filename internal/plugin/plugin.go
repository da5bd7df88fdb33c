// Package plugin is the command line of kubectl cordwood. Its subpackages do the work.
package plugin

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // kubeconfigs with an OIDC auth-provider
	"k8s.io/client-go/tools/clientcmd"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/internal/plugin/daemons"
	"github.com/cordwood-io/cordwood/internal/plugin/kube"
	"github.com/cordwood-io/cordwood/internal/plugin/term"
	"github.com/cordwood-io/cordwood/internal/version"
)

// completionProgram is the name that kubectl looks for on PATH to complete this plugin's arguments.
const completionProgram = "kubectl_complete-cordwood"

// Main runs the plugin with a process's arguments, and returns its exit code.
func Main(args []string) int {
	command := newCommand()
	command.SetArgs(commandLine(args))
	if err := command.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "error:", term.SafeLines(err.Error()))
		return 1
	}
	return 0
}

func commandLine(args []string) []string {
	if filepath.Base(args[0]) == completionProgram {
		return append([]string{cobra.ShellCompRequestCmd}, args[1:]...)
	}
	return args[1:]
}

// app is what all commands share: the way to the API server.
type app struct {
	config clientcmd.ClientConfig
	// user is the value of --topic-user.
	user string
}

func newCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "kubectl-cordwood",
		Short: "Look at, read from and write to Cordwood Topics",
		Long: `Look at, read from and write to Cordwood Topics.

Everything goes through the Kubernetes API server, so it works wherever
kubectl port-forward does.`,
		Example: `  kubectl cordwood status orders
  echo hello | kubectl cordwood produce orders
  kubectl cordwood consume orders --exit`,
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl cordwood"},
		Version:       version.String(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.CompletionOptions.DisableDefaultCmd = true // kubectl's own completion asks completionProgram
	a := &app{config: bindKubectlFlags(root)}
	root.AddCommand(a.statusCommand(), a.produceCommand(), a.consumeCommand(), a.segmentsCommand(),
		a.groupsCommand(), a.proxyCommand(), a.replaceCommand(), optionsCommand())
	a.completeKubectlFlags(root)
	a.addUserFlag(root, "produce", "consume", "groups", "proxy")
	root.SetFlagErrorFunc(usageError)
	// kubectl's flags would bury each command's own, so they are listed apart, as kubectl does.
	root.SetUsageTemplate(strings.Replace(root.UsageTemplate(),
		"Global Flags:\n{{.InheritedFlags.FlagUsages | trimTrailingWhitespaces}}", optionsHint, 1))
	root.PersistentFlags().VisitAll(func(flag *pflag.Flag) { flag.Hidden = flag.Name != "namespace" && flag.Name != "context" })
	return root
}

const optionsHint = `kubectl's flags work too, such as -n and --context; "kubectl cordwood options" lists them.`

func bindKubectlFlags(root *cobra.Command) clientcmd.ClientConfig {
	rules, overrides := clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{}
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	clientcmd.BindOverrideFlags(overrides, root.PersistentFlags(), names)
	root.PersistentFlags().StringVar(&rules.ExplicitPath, clientcmd.RecommendedConfigPathFlag, "", "Path to the kubeconfig file")
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
}

func optionsCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "options",
		Short:   "List the kubectl flags that every command takes",
		Example: "  kubectl cordwood options",
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			flags := cmd.Root().PersistentFlags()
			flags.VisitAll(func(flag *pflag.Flag) { flag.Hidden = false })
			_, err := fmt.Fprint(cmd.OutOrStdout(), flags.FlagUsages())
			return err
		},
	}
}

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w\nUsage: %s\nSee %q for examples", err, cmd.UseLine(), cmd.CommandPath()+" --help")
}

func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return usageError(cmd, fmt.Errorf("missing %s", strings.Fields(cmd.Use)[1+len(args)]))
		case len(args) > most:
			return usageError(cmd, fmt.Errorf("unexpected argument %q", args[most]))
		}
		return nil
	}
}

func (a *app) client() (*kube.Client, error) {
	config, err := a.config.ClientConfig()
	if err != nil {
		return nil, err
	}
	namespace, _, err := a.config.Namespace()
	if err != nil {
		return nil, err
	}
	return kube.New(config, namespace)
}

func (a *app) topic(ctx context.Context, name string) (*kube.Client, *v1alpha1.Topic, error) {
	client, err := a.client()
	if err != nil {
		return nil, nil, err
	}
	topic, err := client.FindTopic(ctx, name)
	return client, topic, err
}

// openTopic finds a Topic and connects to its cluster.
func (a *app) openTopic(ctx context.Context, name string) (*daemons.Cluster, *v1alpha1.Topic, error) {
	client, topic, err := a.topic(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	// A Topic that lost a contest for its Kafka name has no id, and that name leads to the winner's records.
	if topic.Status.TopicID == "" {
		return nil, nil, fmt.Errorf(`Topic %[1]s has no partitions yet; see "kubectl cordwood status %[1]s"`, topic.Name) //nolint:staticcheck // Topic is the kind's name
	}
	cluster, err := daemons.Open(ctx, client, topic.ClusterName(), a.user)
	return cluster, topic, err
}

// openCluster connects to the named cluster or, given no name, to the only one or the default one.
func (a *app) openCluster(ctx context.Context, name string) (*daemons.Cluster, error) {
	client, err := a.client()
	if err != nil {
		return nil, err
	}
	if name == "" {
		names, err := clusterNames(ctx, client)
		if err != nil {
			return nil, err
		}
		switch name = v1alpha1.DefaultCluster; {
		case len(names) == 1:
			name = names[0]
		case len(names) > 1 && !slices.Contains(names, name):
			return nil, fmt.Errorf("namespace %s has several clusters; choose one of %s with --topic-cluster", client.Namespace, strings.Join(names, ", "))
		}
	}
	return daemons.Open(ctx, client, name, a.user)
}

// untilInterrupted returns a context that the first interrupt ends. The second ends the process.
func untilInterrupted(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

// tell returns a function that prints a line of progress, apart from the command's output.
func tell(cmd *cobra.Command) func(string) {
	return func(line string) { fmt.Fprintln(cmd.ErrOrStderr(), term.Safe(line)) }
}

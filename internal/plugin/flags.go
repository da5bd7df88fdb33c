package plugin

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/cordwood-io/cordwood/api/v1alpha1"
	"github.com/cordwood-io/cordwood/internal/plugin/kube"
	"github.com/cordwood-io/cordwood/internal/plugin/term"
)

const completionTimeout = 5 * time.Second

// output is the value of -o.
type output string

func addOutputFlag(cmd *cobra.Command) *output {
	o := new(output)
	cmd.Flags().VarP(o, "output", "o", "Output format: json")
	completeFlag(cmd, "output", oneOf("json"))
	return o
}

func (o *output) String() string { return string(*o) }
func (o *output) Type() string   { return "format" }
func (o *output) json() bool     { return *o == "json" }

func (o *output) Set(value string) error {
	if *o = output(value); !o.json() {
		return errors.New("the only format is json")
	}
	return nil
}

// write prints the report as JSON if that was asked for, and draws it otherwise.
func (o *output) write(cmd *cobra.Command, report any, draw func(*term.Page)) error {
	if o.json() {
		return term.WriteJSON(cmd.OutOrStdout(), report, "  ")
	}
	page := term.NewPage(cmd.OutOrStdout())
	draw(page)
	return page.Flush()
}

// addClusterFlag adds --topic-cluster; --cluster is kubectl's.
func (a *app) addClusterFlag(cmd *cobra.Command) *string {
	name := cmd.Flags().String("topic-cluster", "", "The cluster of Topics (default: the namespace's only one, or else "+v1alpha1.DefaultCluster+")")
	completeFlag(cmd, "topic-cluster", a.complete(clusterNames))
	return name
}

// addUserFlag adds --topic-user to the named commands and to those below them; --user is kubectl's.
func (a *app) addUserFlag(root *cobra.Command, names ...string) {
	for _, top := range root.Commands() {
		if !slices.Contains(names, top.Name()) {
			continue
		}
		for _, cmd := range append(slices.Clone(top.Commands()), top) {
			cmd.Flags().StringVar(&a.user, "topic-user", "", "Log in as this TopicUser, with its Secret and only its grants")
			completeFlag(cmd, "topic-user", a.complete(func(ctx context.Context, client *kube.Client) ([]string, error) {
				return distinct(ctx, client, kube.Users, (*v1alpha1.TopicUser).GetName)
			}))
		}
	}
}

func (a *app) completeKubectlFlags(root *cobra.Command) {
	completeFlag(root, "namespace", a.complete(func(ctx context.Context, client *kube.Client) ([]string, error) {
		client.Namespace = ""
		return distinct(ctx, client, kube.Topics, func(t *v1alpha1.Topic) string { return t.Namespace })
	}))
	completeFlag(root, "context", func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		config, _ := a.config.RawConfig() // an unreadable kubeconfig has no contexts to offer
		return oneOf(slices.Sorted(maps.Keys(config.Contexts))...)(cmd, args, prefix)
	})
}

func completeFlag(cmd *cobra.Command, flag string, complete cobra.CompletionFunc) {
	if err := cmd.RegisterFlagCompletionFunc(flag, complete); err != nil {
		panic(err) // the flag does not exist
	}
}

// oneOf offers those of the choices that fit what has been typed. Names that could act on a terminal are left out.
func oneOf(choices ...string) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
		return slices.DeleteFunc(slices.Clone(choices), func(choice string) bool {
			return !strings.HasPrefix(choice, prefix) || choice != term.Safe(choice)
		}), cobra.ShellCompDirectiveNoFileComp
	}
}

// complete offers names from the cluster, and nothing if it cannot be reached.
func (a *app) complete(list func(context.Context, *kube.Client) ([]string, error)) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		var names []string
		if client, err := a.client(); err == nil {
			names, _ = list(ctx, client)
		}
		return oneOf(names...)(cmd, args, prefix)
	}
}

// firstArgument completes the first argument, and offers nothing for the next.
func firstArgument(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(cmd, args, prefix)
	}
}

func distinct[T any](ctx context.Context, client *kube.Client, kind kube.Kind[T], name func(*T) string) ([]string, error) {
	objects, err := kind.List(ctx, client, "")
	names := make([]string, len(objects))
	for i := range objects {
		names[i] = name(&objects[i])
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

func topicNames(ctx context.Context, client *kube.Client) ([]string, error) {
	return distinct(ctx, client, kube.Topics, (*v1alpha1.Topic).GetName)
}

func clusterNames(ctx context.Context, client *kube.Client) ([]string, error) {
	return distinct(ctx, client, kube.Daemons, func(d *v1alpha1.Daemon) string { return d.Spec.Cluster })
}

func daemonNames(ctx context.Context, client *kube.Client) ([]string, error) {
	return distinct(ctx, client, kube.Daemons, (*v1alpha1.Daemon).GetName)
}

func (a *app) completeGroups(cluster *string) cobra.CompletionFunc {
	return a.complete(func(ctx context.Context, _ *kube.Client) (names []string, err error) {
		opened, err := a.openCluster(ctx, *cluster)
		if err != nil {
			return nil, err
		}
		err = opened.Admin(func(admin *kadm.Client) error {
			listed, err := admin.ListGroups(ctx)
			names = listed.Groups()
			return err
		})
		return names, err
	})
}

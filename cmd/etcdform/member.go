package main

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/etcdform/etcdform"
)

// A memberVerb is one of the commands under member.
type memberVerb struct {
	// name is also, capitalised, the first word of the result.
	name                 string
	Short, Long, Example string
	// forAll lets the command go without --name.
	forAll bool
	method func(*etcdform.Config, context.Context, etcdform.MemberOptions) (*etcdform.Result, error)
}

var memberVerbs = []memberVerb{
	{
		name: "restart", Short: "Restart one member, or all in turn", forAll: true, method: (*etcdform.Config).RestartMember,
		Long: `Restart a member with its settings from the files. Without --name, restart all,
one at a time and the leader last. This is refused if the quorum would be lost.`,
		Example: `  etcdform member restart --name etcd1
  etcdform member restart --yes`,
	},
	{
		name: "replace", Short: "Remove a member, and add it again with the others' data", method: (*etcdform.Config).ReplaceMember,
		Long: `Remove a member from the cluster, rename its data, and add it again under a new
ID. It copies the data from the others, which need a quorum. Nothing is deleted.`,
		Example: "  etcdform member replace --name etcd1",
	},
	{
		name: "drain", Short: "Stop a member safely, for work on its host", method: (*etcdform.Config).DrainMember,
		Long: `Transfer leadership away from a member, and stop it. It stays stopped, through
apply and reboots, until member resume. This is refused if the quorum would be
lost.`,
		Example: "  etcdform member drain --name etcd1",
	},
	{
		name: "resume", Short: "Start a drained member", method: (*etcdform.Config).ResumeMember,
		Long:    "Start a drained member, and wait until it is healthy.",
		Example: "  etcdform member resume --name etcd1",
	},
}

func (a *app) memberCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "member",
		Short: "Restart, replace, drain or resume a cluster's member",
		Long: `Restart, replace, drain or resume a member of an etcd_cluster.

With confirm = true in the cluster, a command that disrupts it asks first.`,
		Example: `  etcdform member drain --name etcd1
  etcdform member resume --name etcd1`,
		Args: cobra.NoArgs,
	}
	cmd.RunE = func(*cobra.Command, []string) error {
		return errors.New("say which: member restart, member replace, member drain, or member resume")
	}
	for _, verb := range memberVerbs {
		cmd.AddCommand(a.memberVerbCommand(verb))
	}
	return cmd
}

func (a *app) memberVerbCommand(verb memberVerb) *cobra.Command {
	var options etcdform.MemberOptions
	use := verb.name + " [PATH...] --name MEMBER"
	if verb.forAll {
		use = verb.name + " [PATH...] [--name MEMBER]"
	}
	cmd := &cobra.Command{
		Use: use, Short: verb.Short, Long: verb.Long, Example: verb.Example, ValidArgsFunction: completePaths,
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			// An unset shell variable must not turn the restart of one member into that of all.
			if options.Name == "" && (!verb.forAll || cmd.Flags().Changed("name")) {
				return errNoMember
			}
			return nil
		},
		RunE: a.withConfig(func(cmd *cobra.Command, config *etcdform.Config) error {
			options.Targets = a.targets
			act := func() (*etcdform.Result, error) { return verb.method(config, cmd.Context(), options) }
			result, err := a.change(act)
			if question := strings.Join(result.Questions, "\n"); question != "" {
				options.Preview, options.Review = true, new(etcdform.Review)
				plan, failure := a.observe(act)
				if failure != nil && !plan.HasChanges() {
					return a.conclude(plan, failure, a.printer().Plan)
				}
				if err := a.confirm(cmd.Context(), plan, question, verb.name, "changed"); err != nil {
					return err
				}
				options.Preview = false
				result, err = a.change(act)
			}
			title := strings.ToUpper(verb.name[:1]) + verb.name[1:]
			return a.conclude(result, err, func(r *etcdform.Result) { a.printer().Finished(r, title, "changed") })
		}),
	}
	memberFlag(cmd, &options.Name)
	clusterFlag(cmd, &options.Cluster)
	cmd.Flags().BoolVarP(&options.Confirmed, "yes", "y", false, "do not ask, although the cluster has confirm = true")
	return cmd
}

var errNoMember = errors.New("name the member with --name MEMBER; the other arguments are paths of the configuration")

func memberFlag(cmd *cobra.Command, name *string) {
	cmd.Flags().StringVar(name, "name", "", "the `MEMBER`, as the files name it")
}

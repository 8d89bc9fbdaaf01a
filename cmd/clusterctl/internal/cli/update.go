package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/clusterctl/clusterctl"
	"github.com/clusterctl/clusterctl/upup"
)

// changeOptions are the flags of update and delete, which preview a plan or, with --yes, execute it.
type changeOptions struct {
	runFlags
	yes bool
}

func (o *changeOptions) register(cmd *cobra.Command) {
	o.registerPlan(cmd)
	o.registerExecution(cmd)
	o.registerYes(cmd)
}

func (o *changeOptions) registerYes(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&o.yes, "yes", "y", false, "make the changes instead of only showing them")
}

func (o *changeOptions) run(cmd *cobra.Command, preview, change verb) error {
	do := preview
	if o.yes {
		do = change
		surviveBrokenPipes()
	}
	result, err := o.call(cmd, do)
	return o.finish(cmd, result, err, afterPreview)
}

const afterPreview = "This is a preview. To make these changes, run the command again with --yes."

// optionalClusterWord accepts kops's "update cluster", and explains the likely slip behind any other argument.
func optionalClusterWord(_ *cobra.Command, args []string) error {
	if len(args) > 0 && args[0] == "cluster" {
		args = args[1:]
	}
	if len(args) > 0 {
		return fmt.Errorf("unexpected argument %q: name the spec with -f, and join a consent to its addresses with =, as in --adopt=ADDRESS", args[0])
	}
	return nil
}

// checkExportFlags refuses the flags that an export would ignore. --yes passes, because kops's users give it.
func checkExportFlags(cmd *cobra.Command) (err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if !slices.Contains([]string{"target", "out", "file", "var", "cluster", "yes", "verbosity"}, flag.Name) {
			err = fmt.Errorf("--%s does not go with --target=terraform, which writes the whole spec and makes no plan: leave it out", flag.Name)
		}
	})
	return err
}

func newUpdateCommand() *cobra.Command {
	var o changeOptions
	var target, out string
	cmd := &cobra.Command{
		Use:   "update [cluster]",
		Short: "Show what differs from the spec or, with --yes, change it",
		Long: `Compare the spec with Scaleway DNS and the cluster, and print the plan. Without --yes nothing is written.

The exit status is 0 when done, 1 when something failed, was refused or could not be evaluated, and with
--detailed-exitcode 2 when changes are pending.`,
		Example: `  clusterctl update
  clusterctl update --yes
  clusterctl update --yes --adopt=Deployment.apps/kube-system/coredns
  clusterctl update -f fleet.yaml --stage canary --yes
  clusterctl update -o json --detailed-exitcode`,
		Args: optionalClusterWord,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if target == "terraform" {
				if err := checkExportFlags(cmd); err != nil {
					return err
				}
				cluster, graph, err := o.spec.load(cmd)
				if err != nil {
					return err
				}
				return exportTerraform(cmd, cluster, graph, out)
			}
			if out != "" {
				return errors.New("--out goes with --target=terraform: to save a plan, use `clusterctl plan --out FILE`")
			}
			if o.spec.isFleet(cmd) {
				return o.updateFleet(cmd)
			}
			return o.run(cmd, clusterctl.Plan, clusterctl.Update)
		},
	}
	o.register(cmd)
	o.registerConsents(cmd)
	o.spec.registerFleet(cmd)
	registerChoice(cmd, &target, "target", "", "where the changes go, as the `NAME` in kops", "direct", "direct", "terraform")
	cmd.Flags().StringVar(&out, "out", "", "with --target=terraform, the `DIR` to write to")
	return cmd
}

func newDeleteCommand() *cobra.Command {
	var o changeOptions
	cmd := &cobra.Command{
		Use:   "delete [cluster]",
		Short: "Show all that this cluster owns or, with --yes, remove it",
		Long: `Plan the removal of every record and object that bears this cluster's ownership mark. Without --yes nothing
is written. Objects go first and DNS last, since the cluster may be reached through one of those names.

Namespaces, CRDs, volumes and claims are kept and reported, unless --allow-destructive is given. Protected
objects and suspended addons are always kept.`,
		Example: `  clusterctl delete
  clusterctl delete --yes
  clusterctl delete --yes --only dns`,
		Args: optionalClusterWord,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return o.run(cmd, clusterctl.PlanDelete, clusterctl.Delete)
		},
	}
	o.register(cmd)
	o.registerConsent(cmd, upup.AllowDestructive, "also delete namespaces, CRDs, volumes and claims")
	return cmd
}

package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/clusterctl/clusterctl/cmd/clusterctl/internal/process"
	"github.com/clusterctl/clusterctl/pkg/planfile"
	"github.com/clusterctl/clusterctl/pkg/run"
	"github.com/clusterctl/clusterctl/upup"
)

// changeOptions are the flags of update, delete, disown and rollback, which preview a plan or, with --yes, execute it.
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

func (o *changeOptions) run(cmd *cobra.Command, request run.Request) error {
	if request.Execute = o.yes; o.yes {
		process.SurviveBrokenPipes()
	}
	result, err := o.call(cmd, request)
	return o.finish(cmd, result, err, afterPreview)
}

const afterPreview = "This is a preview. To make these changes, run the command again with --yes."

// optionalClusterWord accepts kops's "update cluster", and explains the likely slip behind any other argument.
func optionalClusterWord(_ *cobra.Command, args []string) error {
	if len(args) > 0 && args[0] == "cluster" {
		args = args[1:]
	}
	if len(args) > 0 {
		return fmt.Errorf("unexpected argument %q: name the spec with -f, and put = between a flag and its "+
			"addresses, as in --adopt=ADDRESS", args[0])
	}
	return nil
}

// checkExportFlags refuses the flags that an export would ignore. --yes passes, because kops's users give it.
func checkExportFlags(cmd *cobra.Command) (err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if !slices.Contains([]string{"target", "out", "file", "var", "var-file", "secret-var-file", "cluster", "yes",
			"verbosity"}, flag.Name) {
			err = fmt.Errorf("--%s cannot be used with --target=terraform, which exports the whole spec and makes "+
				"no plan: leave it out", flag.Name)
		}
	})
	return err
}

func newUpdateCommand() *cobra.Command {
	var o changeOptions
	var target, out string
	cmd := &cobra.Command{
		Use:   "update [cluster]",
		Short: "Preview the changes that the spec asks for, and make them with --yes",
		Long: `Compare the spec with the cluster and its DNS zones, and print a plan of the changes. Nothing
changes until you add --yes. clusterctl then makes the changes, waits until they are ready, and
stores a revision that you can roll back to.

clusterctl refuses a plan with a risky change, such as deleting data or taking over an object that
it did not create. The plan then names the flag that allows the change.

The exit status is 0 on success. It is 1 if a change failed, the plan was refused, or part of the
spec could not be evaluated. With --detailed-exitcode, it is 2 if changes are pending.`,
		Example: `  # Preview the changes, then make them.
  clusterctl update
  clusterctl update --yes

  # Upgrade one addon. If that fails, show its logs and roll it back.
  clusterctl update --addon shop --yes --logs --rollback-on-failure

  # Take over a Deployment that another tool created.
  clusterctl update --yes --adopt=Deployment.apps/kube-system/coredns

  # Replace one password that a chart generated.
  clusterctl update --yes --regenerate Secret/shop/db:password

  # Update the first stage of a fleet.
  clusterctl update -f fleet.yaml --stage canary --yes`,
		Args: optionalClusterWord,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if target == "terraform" {
				if err := checkExportFlags(cmd); err != nil {
					return err
				}
				return exportTerraform(cmd, &o.spec, out)
			}
			if out != "" {
				return errors.New(
					"--out works only with --target=terraform: to save a plan, use `clusterctl plan --out FILE`")
			}
			if o.spec.isFleet(cmd) {
				return o.updateFleet(cmd)
			}
			return o.run(cmd, run.Request{Mode: run.ModeUpdate})
		},
	}
	o.register(cmd)
	o.registerConsents(cmd)
	o.registerRollbackOnFailure(cmd)
	o.spec.registerFleet(cmd)
	registerChoice(cmd, &target, "target", "",
		"for users of kops, the `TARGET` of the changes",
		"direct", "direct", "terraform")
	cmd.Flags().StringVar(&out, "out", "", "with --target=terraform, write the configuration to `DIR`")
	return cmd
}

func newDeleteCommand() *cobra.Command {
	var o changeOptions
	cmd := &cobra.Command{
		Use:   "delete [cluster]",
		Short: "Preview the removal of everything that clusterctl owns, and remove it with --yes",
		Long: `Remove the objects and record sets that clusterctl owns for this cluster. Nothing changes until you
add --yes. Objects are deleted first and DNS records last, because you may reach the cluster through
one of those names.

Namespaces, CRDs, volumes and claims are kept unless you add --allow-destructive. Protected objects
and suspended addons are always kept. The plan lists everything that is kept.`,
		Example: `  # Preview the removal, then carry it out.
  clusterctl delete
  clusterctl delete --yes

  # Remove only the DNS records, for example when the cluster is already gone.
  clusterctl delete --only dns --yes`,
		Args: optionalClusterWord,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return o.run(cmd, run.Request{Mode: run.ModeDelete})
		},
	}
	o.register(cmd)
	o.registerConsent(cmd, upup.AllowDestructive, "also delete namespaces, CRDs, volumes and claims")
	return cmd
}

func newDisownCommand() *cobra.Command {
	var o changeOptions
	cmd := &cobra.Command{
		Use:   "disown ADDRESS... | --addon NAME",
		Short: "Stop managing objects or record sets, and leave them in place",
		Long: `Remove clusterctl's ownership marks from objects and record sets, so that no later run prunes them.
They are not changed in any other way. Nothing happens until you add --yes.

Remove them from the spec as well. While the spec still has them, clusterctl refuses to update
unless you take them back with --adopt.`,
		Example: `  # Preview disowning one object and one record set. Plans show these addresses.
  clusterctl disown Deployment.apps/shop/web DNSRecord/www.example.com/A

  # Hand a whole addon over to another tool.
  clusterctl disown --addon shop --yes`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if (len(args) == 0) == (len(o.opts.DisownAddons) == 0) {
				return errors.New(
					"disown takes addresses, such as Deployment.apps/shop/web, or --addon NAME, but not both")
			}
			for _, address := range args {
				o.opts.Disown = append(o.opts.Disown, planfile.Unescape(address))
			}
			return o.run(cmd, run.Request{Mode: run.ModeDisown})
		},
	}
	o.spec.register(cmd)
	o.registerConnection(cmd)
	o.registerFormat(cmd)
	cmd.Flags().Var(names{&o.opts.DisownAddons}, "addon",
		"disown all objects of the addon `NAME` (repeatable)")
	cmd.Flags().BoolVar(&o.detailedExitCode, "detailed-exitcode", false, "exit with status 2 if changes are pending")
	o.registerTimeout(cmd)
	o.registerMessage(cmd)
	o.registerYes(cmd)
	return cmd
}

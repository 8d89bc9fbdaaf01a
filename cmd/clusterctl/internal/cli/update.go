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
		return fmt.Errorf("unexpected argument %q: name the spec with -f, and join a consent to its addresses with "+
			"=, as in --adopt=ADDRESS", args[0])
	}
	return nil
}

// checkExportFlags refuses the flags that an export would ignore. --yes passes, because kops's users give it.
func checkExportFlags(cmd *cobra.Command) (err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if !slices.Contains([]string{"target", "out", "file", "var", "var-file", "secret-var-file", "cluster", "yes",
			"verbosity"}, flag.Name) {
			err = fmt.Errorf("--%s does not go with --target=terraform, which writes the whole spec and makes no "+
				"plan: leave it out", flag.Name)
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
  clusterctl update --yes --rollback-on-failure --logs
  clusterctl update --yes --adopt=Deployment.apps/kube-system/coredns
  clusterctl update -f fleet.yaml --stage canary --yes
  clusterctl update -o json --detailed-exitcode`,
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
					"--out goes with --target=terraform: to save a plan, use `clusterctl plan --out FILE`")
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
	registerChoice(cmd, &target, "target", "", "where the changes go, as the `NAME` in kops",
		"direct", "direct", "terraform")
	cmd.Flags().StringVar(&out, "out", "", "with --target=terraform, the `DIR` to write to")
	return cmd
}

func newDeleteCommand() *cobra.Command {
	var o changeOptions
	cmd := &cobra.Command{
		Use:   "delete [cluster]",
		Short: "Show all that this cluster owns or, with --yes, remove it",
		Long: `Plan the removal of every record and object that bears this cluster's ownership mark. Without --yes
nothing is written. Objects go first and DNS last, since the cluster may be reached through one of those
names.

Namespaces, CRDs, volumes and claims are kept and reported, unless --allow-destructive is given. Protected
objects and suspended addons are always kept.`,
		Example: `  clusterctl delete
  clusterctl delete --yes
  clusterctl delete --yes --only dns`,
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
		Short: "Show what would stop being ours or, with --yes, remove its marks and leave it running",
		Long: `Remove this cluster's ownership marks from objects and record sets, and change nothing else. Without
--yes nothing is written.

No later run prunes what was disowned. Take it out of the spec too: while it is there, an update is refused unless
--adopt takes it back.`,
		Example: `  clusterctl disown Deployment.apps/shop/web DNSRecord/www.example.com/A
  clusterctl disown --addon shop --yes`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if (len(args) == 0) == (len(o.opts.DisownAddons) == 0) {
				return errors.New("disown takes addresses, such as Deployment.apps/shop/web, or else --addon NAME")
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
		"disown all objects of the addon with this `NAME`; repeatable")
	cmd.Flags().BoolVar(&o.detailedExitCode, "detailed-exitcode", false, "exit with 2 if changes are pending")
	o.registerTimeout(cmd)
	o.registerMessage(cmd)
	o.registerYes(cmd)
	return cmd
}

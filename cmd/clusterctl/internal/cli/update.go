package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// changeOptions are the flags of update and delete, which preview a plan or, with --yes, execute it.
type changeOptions struct {
	spec    specFlag
	connect connectFlags
	plan    planFlags
	execute executeFlags
	output  outputFlags
	yes     bool
}

func (o *changeOptions) register(cmd *cobra.Command) {
	o.spec.register(cmd)
	o.connect.register(cmd)
	o.execute.register(cmd)
	o.output.register(cmd)
	cmd.Flags().BoolVarP(&o.yes, "yes", "y", false, "make the changes instead of only showing them")
}

func (o *changeOptions) run(cmd *cobra.Command, teardown bool) error {
	cluster, graph, err := o.spec.load(cmd)
	if err != nil {
		return err
	}
	s, err := openSession(cmd, request{cluster: cluster, graph: graph, connect: o.connect, plan: o.plan, teardown: teardown})
	if err != nil {
		return err
	}
	defer s.close()
	if o.yes {
		if err := s.lock(o.execute); err != nil {
			return err
		}
	}
	plan, err := s.plan()
	if err != nil {
		return err
	}
	if !o.yes {
		return o.output.preview(cmd, plan, "This is a preview. To make these changes, run the command again with --yes.")
	}
	return o.output.carryOut(s, plan, o.execute)
}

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
		if !slices.Contains([]string{"target", "out", "file", "yes", "verbosity"}, flag.Name) {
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
			return o.run(cmd, false)
		},
	}
	o.register(cmd)
	o.plan.register(cmd)
	registerChoice(cmd, &target, "target", "", "where the changes go, as the `NAME` in kops", "direct", "direct", "terraform")
	cmd.Flags().StringVar(&out, "out", "", "with --target=terraform, the `DIR` to write to")
	return cmd
}

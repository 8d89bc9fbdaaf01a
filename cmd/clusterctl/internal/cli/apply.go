package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/clusterctl/clusterctl/cmd/clusterctl/internal/planfile"
	"github.com/clusterctl/clusterctl/upup"
)

type applyOptions struct {
	spec    specFlag
	connect connectFlags
	execute executeFlags
	output  outputFlags
}

func newApplyCommand() *cobra.Command {
	var o applyOptions
	cmd := &cobra.Command{
		Use:   "apply FILE",
		Short: "Execute a saved plan exactly, or refuse",
		Long: `Plan again, with the spec and the flags of a saved plan, and make the changes if each is one that was saved.

If the spec, a manifest, the cluster, or a record or object that the plan touches differs, nothing is changed and the
differences are named. Changes that are in place already are passed over, so it is safe to run this twice.`,
		Example: `  clusterctl plan --out prod.plan
  clusterctl apply prod.plan`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fmt.Errorf("apply takes one file from `clusterctl plan --out FILE`, not %d: to apply a spec at once, use `clusterctl update --yes`", len(args))
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error { return o.run(cmd, args[0]) },
	}
	cmd.Flags().StringVarP(&o.spec.path, "file", "f", "", "the spec `FILE`, or - for standard input (default: where the plan says)")
	o.connect.register(cmd)
	o.execute.register(cmd)
	o.output.registerFormat(cmd)
	return cmd
}

func (o *applyOptions) run(cmd *cobra.Command, path string) error {
	saved, err := planfile.Read(path)
	if err == nil && o.spec.path == "" {
		o.spec.path, err = saved.Spec.Find(path)
	}
	if err != nil {
		return err
	}
	cluster, graph, err := o.spec.load(cmd)
	if err != nil {
		return err
	}
	differences, err := saved.CompareSpec(cluster.Spec.OwnerID, graph)
	if err != nil || len(differences) > 0 {
		return cmp.Or(err, staleError(path, inputName(o.spec.path), differences))
	}

	flags := saved.Flags
	o.connect.context = cmp.Or(o.connect.context, flags.Context)
	s, err := openSession(cmd, request{cluster: cluster, graph: graph, connect: o.connect, plan: planFlags{
		only: flags.Only, overrides: flags.LifecycleOverrides,
		adopt: flags.Adopt, forceConflicts: flags.ForceConflicts, allowDestructive: flags.AllowDestructive,
	}})
	if err != nil {
		return err
	}
	defer s.close()
	if err := s.lock(o.execute); err != nil {
		return err
	}
	plan, err := s.plan()
	if err != nil {
		return err
	}
	if !plan.Evaluated() { // unlike update, which does what it can: half of an approved plan was not approved
		defer cmd.PrintErrln("The saved plan was not applied.")
		return o.output.preview(cmd, plan, "")
	}
	differences, err = saved.ComparePlan(plan, s.exists)
	if err != nil || len(differences) > 0 {
		return cmp.Or(err, staleError(path, "what is live", differences))
	}
	return o.output.carryOut(s, plan, o.execute)
}

func (s *session) exists(target string, before upup.Document) (bool, error) {
	if target == dnsTarget {
		return s.dns.Exists(s.ctx, before)
	}
	return s.kube.Exists(s.ctx, before)
}

func staleError(path, what string, differences []string) error {
	const listed = 50
	if len(differences) > listed {
		differences = append(differences[:listed], fmt.Sprintf("and %d more", len(differences)-listed))
	}
	return fmt.Errorf("the saved plan %s no longer matches %s, so nothing was changed:\n  %s\nPlan again, and review the new plan",
		path, what, strings.Join(differences, "\n  "))
}

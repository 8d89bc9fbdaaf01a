package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/clusterctl/clusterctl/cmd/clusterctl/internal/planfile"
	"github.com/clusterctl/clusterctl/cmd/clusterctl/internal/report"
	"github.com/clusterctl/clusterctl/upup"
)

type planOptions struct {
	spec    specFlag
	connect connectFlags
	plan    planFlags
	output  outputFlags
	out     string
}

func newPlanCommand() *cobra.Command {
	var o planOptions
	cmd := &cobra.Command{
		Use:   "plan",
		Short: "Show what differs from the spec and, with --out, save that plan for apply",
		Long: `Compare the spec with Scaleway DNS and the cluster, and print the plan. Nothing is written to either.

With --out the plan is saved, with the flags that shape it, for "clusterctl apply" to execute. The file holds no
secret. A plan that is refused or incomplete is not saved.`,
		Example: `  clusterctl plan --out prod.plan
  clusterctl plan --out prod.plan -o markdown > comment.md
  clusterctl plan --detailed-exitcode`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	o.spec.register(cmd)
	o.connect.register(cmd)
	o.plan.register(cmd)
	o.output.register(cmd)
	cmd.Flags().StringVar(&o.out, "out", "", "save the plan as `FILE`")
	return cmd
}

func (o *planOptions) run(cmd *cobra.Command) error {
	if o.out == stdio || o.out == "" && cmd.Flags().Changed("out") {
		return errors.New("--out needs a file's name: standard output shows the plan")
	}
	if o.out != "" {
		if err := planfile.CheckPath(o.out); err != nil {
			return err
		}
	}
	cluster, graph, err := o.spec.load(cmd)
	if err != nil {
		return err
	}
	s, err := openSession(cmd, request{cluster: cluster, graph: graph, connect: o.connect, plan: o.plan})
	if err != nil {
		return err
	}
	defer s.close()
	plan, err := s.plan()
	switch {
	case err != nil:
		return err
	case o.out == "":
		return o.output.preview(cmd, plan, "This plan is not saved. To apply exactly these changes later, add --out FILE.")
	case plan.Refused() || !plan.Evaluated():
		defer cmd.PrintErrln("The plan was not saved.")
	default:
		if err := o.save(cluster.Spec.OwnerID, graph, plan); err != nil {
			return err
		}
		defer cmd.PrintErrln(report.Plain(fmt.Sprintf("Saved. To make exactly these changes, run: clusterctl apply %s", o.out)))
	}
	return o.output.preview(cmd, plan, "")
}

func (o *planOptions) save(owner string, graph *upup.Graph, plan *upup.Plan) error {
	flags := planfile.Flags{
		Context: o.connect.context, Only: o.plan.only, LifecycleOverrides: o.plan.overrides,
		Adopt: o.plan.adopt, ForceConflicts: o.plan.forceConflicts, AllowDestructive: o.plan.allowDestructive,
	}
	saved, err := planfile.New(planfile.Locate(o.spec.path, o.out), flags, owner, graph, plan)
	if err != nil {
		return err
	}
	return saved.Write(o.out)
}

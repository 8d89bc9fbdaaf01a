package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/clusterctl/clusterctl/cmd/clusterctl/internal/process"
	"github.com/clusterctl/clusterctl/pkg/planfile"
	"github.com/clusterctl/clusterctl/pkg/run"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/printable"
)

func newPlanCommand() *cobra.Command {
	var o runFlags
	var out string
	cmd := &cobra.Command{
		Use:   "plan",
		Short: "Preview the changes that the spec asks for, and save the plan with --out",
		Long: `Compare the spec with the cluster and its DNS zones, and print a plan of the changes. This command
changes neither of them.

With --out, the plan is saved together with the flags that shaped it, so that "clusterctl apply" can
make exactly these changes after a review. The file holds no sensitive values. A plan that is
refused or incomplete is not saved.`,
		Example: `  # Save a plan for "clusterctl apply".
  clusterctl plan --out prod.plan

  # Also write it as a comment for a pull request.
  clusterctl plan --out prod.plan -o markdown > comment.md

  # Check for drift: the exit status is 2 if anything differs from the spec.
  clusterctl plan --detailed-exitcode`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := checkOut(cmd, out); err != nil {
				return err
			}
			if o.spec.isFleet(cmd) {
				return o.planAndSaveFleet(cmd, out)
			}
			return o.planAndSave(cmd, run.Request{Mode: run.ModeUpdate}, out)
		},
	}
	o.registerPlan(cmd)
	o.registerConsents(cmd)
	o.registerMessage(cmd)
	o.spec.registerFleet(cmd)
	cmd.Flags().StringVar(&out, "out", "", "save the plan as `FILE`, for \"clusterctl apply\"")
	return cmd
}

func checkOut(cmd *cobra.Command, out string) error {
	switch {
	case out == stdio || out == "" && cmd.Flags().Changed("out"):
		return errors.New("--out needs a file name, because standard output is used to show the plan")
	case out != "":
		return planfile.CheckPath(out)
	}
	return nil
}

// planAndSave shows the plan, and saves it unless out is empty.
func (f *runFlags) planAndSave(cmd *cobra.Command, request run.Request, out string) error {
	result, err := f.call(cmd, request)
	switch {
	case result == nil || out == "":
		return f.finish(cmd, result, err, afterUnsavedPlan)
	case err != nil:
		defer cmd.PrintErrln("The plan was not saved.")
	default:
		if err := result.Save(out); err != nil {
			return err
		}
		defer saySaved(cmd, out)
	}
	return f.finish(cmd, result, err, "")
}

const afterUnsavedPlan = "This plan is not saved. To apply exactly these changes later, add --out FILE."

func saySaved(cmd *cobra.Command, out string) {
	command := "clusterctl apply " + out
	if flag := cmd.Flag("secret-var-file"); flag != nil && flag.Changed {
		command += ", with the same --secret-var-file"
	}
	cmd.PrintErrln(printable.Text("Saved. To make exactly these changes, run: " + command))
}

func newApplyCommand() *cobra.Command {
	var o runFlags
	cmd := &cobra.Command{
		Use:   "apply FILE",
		Short: "Make exactly the changes of a saved plan",
		Long: `Make the changes of a plan that was saved with --out. clusterctl first plans again, with the same
spec and flags, and checks the result against the saved plan.

If this is another cluster, or if an addon or record set in the plan would now change in another
way, clusterctl names the differences and changes nothing. Changes that are pending in other addons
and record sets are listed but not made. Changes that are already in place are skipped, so it is
safe to apply a plan twice.`,
		Example: `  # Save a plan, review it, then apply it.
  clusterctl plan --out prod.plan
  clusterctl apply prod.plan

  # Roll back any addon whose upgrade fails.
  clusterctl apply prod.plan --rollback-on-failure`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fmt.Errorf("apply takes one file from `clusterctl plan --out FILE`, not %d: to apply a spec "+
					"at once, use `clusterctl update --yes`", len(args))
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			process.SurviveBrokenPipes()
			saved, err := o.spec.follow(args[0])
			if err != nil {
				return err
			}
			if saved.Fleet != nil {
				return o.applyFleet(cmd, saved)
			}
			result, err := o.call(cmd, run.ApplyRequest(saved, nil))
			if errors.Is(err, upup.ErrRefused) {
				defer cmd.PrintErrln("The saved plan was not applied. Run `clusterctl plan` again with the flags " +
					"that allow these changes, and apply the new plan.")
			} else if errors.Is(err, run.ErrIncomplete) {
				defer cmd.PrintErrln("The saved plan was not applied.")
			}
			return o.finish(cmd, result, err, "")
		},
	}
	cmd.Flags().StringVarP(&o.spec.path, "file", "f", "",
		"the spec or fleet `FILE`, or - for standard input (default: the file that the plan was made from)")
	cmd.Flags().Var(&o.spec.vars, "var",
		"supply a sensitive variable that the saved plan leaves out, as `NAME=VALUE` (repeatable)")
	o.spec.registerVarFiles(cmd)
	cmd.Flags().Var(names{&o.spec.selection.Clusters}, "cluster", "")
	o.spec.registerFleet(cmd)
	o.registerConnection(cmd)
	o.registerExecution(cmd)
	o.registerRollbackOnFailure(cmd)
	o.registerFormat(cmd)
	return cmd
}

// follow reads a saved plan, and takes from it the variables and, unless one is named, the spec.
func (s *specFlag) follow(path string) (*planfile.Saved, error) {
	saved, err := planfile.Read(path)
	if err == nil && saved.Rollback != 0 {
		return saved, nil // The plan names a revision instead of a spec.
	}
	if err == nil && s.path == "" {
		s.path, err = saved.Spec.Find(path)
	}
	if err == nil {
		s.vars, err = saved.Vars.Complete(s.vars)
	}
	if err == nil {
		s.varFiles, err = saved.VarFiles.Complete(s.varFiles, path)
	}
	return saved, err
}

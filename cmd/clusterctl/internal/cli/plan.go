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
		Short: "Show what differs from the spec and, with --out, save that plan for apply",
		Long: `Compare the spec with Scaleway DNS and the cluster, and print the plan. Nothing is written to either.

With --out the plan is saved, with the flags that shape it, for "clusterctl apply" to execute. The file holds no
secret. A plan that is refused or incomplete is not saved.`,
		Example: `  clusterctl plan --out prod.plan
  clusterctl plan --out prod.plan -o markdown > comment.md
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
	cmd.Flags().StringVar(&out, "out", "", "save the plan as `FILE`")
	return cmd
}

func checkOut(cmd *cobra.Command, out string) error {
	switch {
	case out == stdio || out == "" && cmd.Flags().Changed("out"):
		return errors.New("--out needs a file's name: standard output shows the plan")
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
		Short: "Execute a saved plan exactly, or refuse",
		Long: `Plan again, with the spec and the flags of a saved plan, and make the changes if each is one that was
saved.

If the cluster is another, or if an addon or a record that the plan changes differs, nothing is changed and the
differences are named. Changes that are pending in other addons and records are listed, and are not made.
Changes that are in place already are passed over, so it is safe to run this twice.`,
		Example: `  clusterctl plan --out prod.plan
  clusterctl apply prod.plan`,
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
				defer cmd.PrintErrln("The saved plan was not applied. Consents go to `clusterctl plan`: plan again.")
			} else if errors.Is(err, run.ErrIncomplete) {
				defer cmd.PrintErrln("The saved plan was not applied.")
			}
			return o.finish(cmd, result, err, "")
		},
	}
	cmd.Flags().StringVarP(&o.spec.path, "file", "f", "",
		"the spec or fleet `FILE`, or - for standard input (default: where the plan says)")
	cmd.Flags().Var(&o.spec.vars, "var", "give again, as `NAME=VALUE`, a variable that the plan leaves out as a secret")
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

package cli

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/clusterctl/clusterctl/cmd/clusterctl/internal/process"
	"github.com/clusterctl/clusterctl/pkg/diff"
	"github.com/clusterctl/clusterctl/pkg/report/diffreport"
	"github.com/clusterctl/clusterctl/upup"
)

func newDiffCommand() *cobra.Command {
	var spec specFlag
	var output outputFlags
	var trust bool
	cmd := &cobra.Command{
		Use:   "diff [REF]",
		Short: "Show what the working tree would change compared with a git commit, offline",
		Long: `Show the plan that the working tree would give for a cluster that has the commit REF.

REF is HEAD unless you name a branch, a tag or a hash. This needs no cluster, no credentials and no key, and changes
neither your files nor git's index. It is safe to run on a stranger's pull request: it reads only files inside the
repository, contacts only hosts that REF uses, and never runs sops.

It exits with 1 if an addon could not be compared, or if no consent could get the change applied.`,
		Example: `  clusterctl diff
  clusterctl diff "$(git merge-base origin/main HEAD)" -o markdown > comment.md`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if spec.path == stdio {
				return errors.New("diff compares a file with its version in a commit, so it cannot read standard input")
			}
			ctx, stop := process.Interruptible(cmd)
			defer stop()
			result, err := diff.Compare(ctx, diff.Options{
				Path: spec.path, Ref: append(args, "HEAD")[0], Vars: spec.vars, VarFiles: spec.varFiles,
				Selection: spec.selection, Trust: trust, Events: sourceEvents(cmd),
			})
			if err != nil {
				return err
			}
			return output.finishDiff(cmd, result)
		},
	}
	spec.register(cmd)
	spec.registerFleet(cmd)
	cmd.Flags().Lookup("file").Usage = "the spec or fleet `FILE`"
	output.registerFormat(cmd)
	cmd.Flags().BoolVar(&output.detailedExitCode, "detailed-exitcode", false, "exit with 2 if there are changes")
	cmd.Flags().BoolVar(&trust, "trust", false,
		"allow files outside the repository, new hosts, stored credentials and sops")
	return cmd
}

// finishDiff shows a diff, and gives the exit status.
func (f *outputFlags) finishDiff(cmd *cobra.Command, result *diff.Result) (err error) {
	switch out := cmd.OutOrStdout(); f.format {
	case formatJSON:
		err = diffreport.JSON(out, result)
	case formatMarkdown:
		err = diffreport.Markdown(out, result, f.style(out))
	default:
		err = diffreport.Text(out, result, f.style(out))
	}
	changes := slices.ContainsFunc(result.Plans(), func(plan *upup.Plan) bool { return len(plan.Changes()) > 0 })
	switch verdict := result.Verdict(); {
	case err != nil:
		return err
	case verdict != nil:
		return verdict
	case changes && f.detailedExitCode:
		return statusPending
	}
	return nil
}

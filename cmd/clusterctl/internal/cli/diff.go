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
		Short: "Show what your edits would change, compared with a git commit",
		Long: `Show what would change in a cluster that runs the git commit REF if you applied your working tree.
REF is a branch, a tag or a hash, and is HEAD by default. You need no cluster, credentials or
decryption key. Your files and git's index are not changed.

The command is safe to run on a pull request from someone you don't know. Unless you add --trust, it
reads only files inside the repository, contacts only hosts that REF already uses, and never runs
sops.

The exit status is 1 if an addon could not be compared, or if the change would be refused whatever
flags you gave.`,
		Example: `  # Show the effect of your uncommitted edits.
  clusterctl diff

  # Write the effect of a branch as a comment for its pull request.
  clusterctl diff "$(git merge-base origin/main HEAD)" -o markdown > comment.md`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if spec.path == stdio {
				return errors.New("diff cannot read the spec from standard input, because it compares a file with " +
					"its version in git: name the file with -f")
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
	cmd.Flags().BoolVar(&output.detailedExitCode, "detailed-exitcode", false, "exit with status 2 if there are changes")
	cmd.Flags().BoolVar(&trust, "trust", false,
		"trust the working tree: allow files outside the repository, new hosts, stored credentials and sops")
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

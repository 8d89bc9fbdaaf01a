package cli

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/clusterctl/clusterctl/cmd/clusterctl/internal/process"
	"github.com/clusterctl/clusterctl/pkg/report"
	"github.com/clusterctl/clusterctl/pkg/run"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/printable"
)

const (
	formatText     = "text"
	formatJSON     = "json"
	formatMarkdown = "markdown"

	statusFailed  exitStatus = 1
	statusPending exitStatus = 2
)

// outputFlags say how a plan is shown, and what it makes of the exit status.
type outputFlags struct {
	format                 string
	full, detailedExitCode bool
}

func (f *outputFlags) registerFormat(cmd *cobra.Command) {
	registerChoice(cmd, &f.format, "output", "o", "the output `FORMAT`", formatText, formatText,
		formatJSON, formatMarkdown)
	cmd.Flags().BoolVar(&f.full, "full", false, "show every changed field (by default, a long plan is shortened)")
}

// show writes a plan. As text, it ends with the closing lines.
func (f *outputFlags) show(cmd *cobra.Command, plan *upup.Plan, closing ...string) error {
	out := cmd.OutOrStdout()
	switch f.format {
	case formatJSON:
		return report.JSON(out, plan, nil)
	case formatMarkdown:
		return report.Markdown(out, plan, f.style(out))
	}
	return report.Text(out, plan, f.style(out), closing...)
}

func (f *outputFlags) style(out io.Writer) report.Style {
	style := report.StyleFor(out)
	style.Full = f.full
	return style
}

// call makes a run, for the spec unless it is a rollback. If it executes its plan, the plan and the progress are shown
// meanwhile.
func (f *runFlags) call(cmd *cobra.Command, request run.Request) (*run.Result, error) {
	opts, err := f.options(cmd)
	if err == nil && request.Mode != run.ModeRollback {
		request.Spec, err = f.spec.read(cmd)
	}
	if err != nil {
		return nil, err
	}
	process.CollectLate()
	ctx, stop := process.Interruptible(cmd)
	defer stop()
	var progress *report.Progress
	opts.Events.Waiting = func(holder kube.Holder) {
		cmd.PrintErrln("Waiting for the lock, which is held by", printable.Text(holder.String()))
	}
	opts.Events.Executing = func(plan *upup.Plan) (err error) {
		if f.format != formatJSON {
			err = f.show(cmd, plan)
		}
		progress = report.NewProgress(cmd.ErrOrStderr(), plan)
		return err
	}
	opts.Events.RollingBack = func(plan *upup.Plan) error {
		progress.Close()
		out := cmd.OutOrStdout()
		if f.format != formatText {
			out = cmd.ErrOrStderr()
		}
		// The way back is taken even if nobody reads of it.
		_ = report.RollingBack(out, plan, f.style(out))
		progress = report.NewProgress(cmd.ErrOrStderr(), plan)
		return nil
	}
	opts.Events.Step = func(event upup.Event) { progress.Observe(event) }
	result, err := run.Do(ctx, request, opts)
	if progress != nil {
		progress.Close()
	}
	return result, err
}

// finish shows what call has not, and gives the exit status. A preview as text ends with next, if it can be gone on
// with.
func (f *runFlags) finish(cmd *cobra.Command, result *run.Result, verdict error, next string) error {
	if result == nil {
		return verdict
	}
	var err error
	pending := result.Execution == nil && len(result.Plan.Changes()) > 0
	switch {
	case result.Execution != nil:
		err = f.showOutcome(cmd, report.Ending{
			Plan: result.Plan, Execution: result.Execution, Recovery: result.Recovery, Flags: f.clusterFlags(),
		})
	case pending && !result.Plan.Refused() && next != "":
		err = f.show(cmd, result.Plan, next)
	default:
		err = f.show(cmd, result.Plan)
	}
	switch {
	case err != nil:
		return err
	case verdict == nil && pending && f.detailedExitCode:
		return statusPending
	case verdict == nil:
		return nil
	case errors.Is(verdict, upup.ErrRefused):
		cmd.PrintErrln("Error: the plan is refused, and nothing was changed.")
	case len(result.Plan.Shortfalls) > 0:
		cmd.PrintErrln("Error: the rollback is incomplete.")
	case errors.Is(verdict, run.ErrIncomplete):
		cmd.PrintErrln("Error: the plan is incomplete.")
	}
	for _, target := range result.Plan.Targets { // where the plan went to a program or a file, people get a word too
		if target.Err != nil && f.format != formatText {
			cmd.PrintErrln(printable.Text(fmt.Sprintf("%s: %v", target.Name, target.Err)))
		}
	}
	return statusFailed
}

func (f *outputFlags) showOutcome(cmd *cobra.Command, end report.Ending) (err error) {
	outcome := cmd.OutOrStdout()
	if f.format != formatText {
		outcome = cmd.ErrOrStderr()
	}
	if f.format == formatJSON {
		err = end.JSON(cmd.OutOrStdout())
	}
	busy := slices.ContainsFunc(end.Plan.Steps(), func(s *upup.Step) bool { return s.Action != upup.NoOp || s.Await })
	if err == nil && (busy || !end.Execution.OK()) {
		err = end.Text(outcome, report.StyleFor(outcome))
	}
	if errors.Is(err, syscall.EPIPE) { // what was done must be told somewhere
		err = end.Text(cmd.ErrOrStderr(), report.StyleFor(cmd.ErrOrStderr()))
	}
	return err
}

// clusterFlags returns the flags with which another command finds the file and the kubeconfig that this one had.
func (f *runFlags) clusterFlags() (flags []string) {
	if path := f.spec.path; path != "" && path != stdio && filepath.Clean(path) != defaultSpec {
		flags = append(flags, "-f", path)
	}
	if f.opts.Kubeconfig != "" {
		flags = append(flags, "--kubeconfig", f.opts.Kubeconfig)
	}
	return flags
}

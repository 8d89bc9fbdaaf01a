package cli

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/clusterctl/clusterctl/cmd/clusterctl/internal/report"
	"github.com/clusterctl/clusterctl/upup"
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
	format           string
	detailedExitCode bool
}

func (f *outputFlags) registerFormat(cmd *cobra.Command) {
	registerChoice(cmd, &f.format, "output", "o", "the `FORMAT`", formatText, formatText, formatJSON, formatMarkdown)
}

func (f *outputFlags) register(cmd *cobra.Command) {
	f.registerFormat(cmd)
	cmd.Flags().BoolVar(&f.detailedExitCode, "detailed-exitcode", false, "exit with 2 if changes are pending")
}

func (f *outputFlags) show(cmd *cobra.Command, plan *upup.Plan) error {
	out := cmd.OutOrStdout()
	switch f.format {
	case formatJSON:
		return report.JSON(out, plan, nil)
	case formatMarkdown:
		return report.Markdown(out, plan)
	}
	return report.Text(out, plan, report.StyleFor(out))
}

// preview shows a plan that is not executed. As text it ends with next, if there is something to go on with.
func (f *outputFlags) preview(cmd *cobra.Command, plan *upup.Plan, next string) error {
	if err := f.show(cmd, plan); err != nil {
		return err
	}
	pending := len(plan.Changes()) > 0
	if f.format == formatText && pending && !plan.Refused() && next != "" {
		fmt.Fprintln(cmd.OutOrStdout(), next)
	}
	switch {
	case plan.Refused() || !plan.Evaluated():
		return f.failure(cmd, plan)
	case pending && f.detailedExitCode:
		return statusPending
	}
	return nil
}

// failure ends a command whose plan says what is wrong. Where that went to a program or a file, people get a word too.
func (f *outputFlags) failure(cmd *cobra.Command, plan *upup.Plan) error {
	if plan.Refused() {
		cmd.PrintErrln("Error: the plan is refused, and nothing was changed.")
	} else {
		cmd.PrintErrln("Error: the plan is incomplete.")
	}
	for _, target := range plan.Targets {
		if target.Err != nil && f.format != formatText {
			cmd.PrintErrln(report.Plain(fmt.Sprintf("%s: %v", target.Name, target.Err)))
		}
	}
	return statusFailed
}

// carryOut shows a plan, executes it unless it is refused, and shows how that went.
func (f *outputFlags) carryOut(s *session, plan *upup.Plan, flags executeFlags) error {
	cmd := s.cmd
	if plan.Refused() {
		return f.preview(cmd, plan, "")
	}
	if f.format != formatJSON {
		if err := f.show(cmd, plan); err != nil {
			return err
		}
	}
	result, err := s.execute(plan, flags)
	if err != nil {
		return err
	}
	outcome := cmd.OutOrStdout()
	if f.format != formatText {
		outcome = cmd.ErrOrStderr()
	}
	if f.format == formatJSON {
		err = report.JSON(cmd.OutOrStdout(), plan, result)
	}
	if err == nil && (len(plan.Changes()) > 0 || !result.OK()) {
		err = report.Outcome(outcome, result, report.StyleFor(outcome))
	}
	if errors.Is(err, syscall.EPIPE) { // what was done must be told somewhere
		err = report.Outcome(cmd.ErrOrStderr(), result, report.StyleFor(cmd.ErrOrStderr()))
	}
	switch {
	case err != nil:
		return err
	case !plan.Evaluated():
		return f.failure(cmd, plan)
	case !result.OK():
		return statusFailed
	}
	return nil
}

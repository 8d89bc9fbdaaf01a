package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/clusterctl/clusterctl/cmd/clusterctl/internal/process"
	"github.com/clusterctl/clusterctl/pkg/fleet"
	"github.com/clusterctl/clusterctl/pkg/planfile"
	"github.com/clusterctl/clusterctl/pkg/report/fleetreport"
	"github.com/clusterctl/clusterctl/pkg/run"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/printable"
)

// chooseFleet is parse for a fleet.
func (f *runFlags) chooseFleet(cmd *cobra.Command) (members *fleet.Fleet, opts run.Options, err error) {
	if opts, err = f.fleetOptions(cmd); err == nil {
		members, err = f.spec.members()
	}
	return members, opts, err
}

func (f *runFlags) fleetOptions(cmd *cobra.Command) (run.Options, error) {
	if cmd.Flags().Changed("context") {
		return run.Options{}, errors.New(
			"--context cannot be used with a fleet, because each member names its own context: choose members " +
				"with --cluster")
	}
	return f.options(cmd)
}

// planFleet is a fleetVerb for the members that the flags choose.
func (f *runFlags) planFleet(cmd *cobra.Command) fleetVerb {
	return func(ctx context.Context) (*fleet.Run, error) {
		members, opts, err := f.chooseFleet(cmd)
		if err != nil {
			return nil, err
		}
		return members.Plan(ctx, opts)
	}
}

func (o *changeOptions) updateFleet(cmd *cobra.Command) error {
	if o.yes {
		return o.rollOut(cmd, o.planFleet(cmd))
	}
	return o.callFleet(cmd, o.planFleet(cmd), func(_ context.Context, run *fleet.Run) error {
		return o.previewFleet(cmd, run, afterPreview)
	})
}

// planAndSaveFleet is planAndSave for a fleet.
func (f *runFlags) planAndSaveFleet(cmd *cobra.Command, out string) error {
	return f.callFleet(cmd, f.planFleet(cmd), func(_ context.Context, run *fleet.Run) error {
		if out == "" {
			return f.previewFleet(cmd, run, afterUnsavedPlan)
		}
		if err := run.Save(out); err != nil {
			return err
		}
		defer saySaved(cmd, out)
		return f.previewFleet(cmd, run)
	})
}

func (f *runFlags) applyFleet(cmd *cobra.Command, saved *planfile.Saved) error {
	opts, err := f.fleetOptions(cmd)
	if err == nil && !f.spec.isFleet(cmd) {
		err = cmp.Or(f.spec.err,
			fmt.Errorf("%s is for the fleet %s, and %s is the spec of one cluster: name the fleet with -f", saved.Name,
				saved.Fleet.Name, inputName(f.spec.path)))
	}
	if err != nil {
		return err
	}
	return f.rollOut(cmd, func(ctx context.Context) (*fleet.Run, error) {
		return f.spec.whole.Resume(ctx, saved, f.spec.selection, opts)
	})
}

// fleetVerb plans a fleet's members.
type fleetVerb func(context.Context) (*fleet.Run, error)

// callFleet plans a fleet, and hands the run to then. One that is refused or incomplete it shows instead, and fails.
func (f *runFlags) callFleet(cmd *cobra.Command, plan fleetVerb, then func(context.Context, *fleet.Run) error) error {
	ctx, stop := process.Interruptible(cmd)
	defer stop()
	run, err := plan(ctx)
	if err != nil {
		return err
	}
	if run.Verdict() == nil {
		return then(ctx, run)
	}
	if err := f.showFleet(cmd, run); err != nil {
		return err
	}
	const listed = 10
	if refused := run.Where((*upup.Plan).Refused); len(refused) > 0 {
		cmd.PrintErrf("Error: the plan is refused in %s, and nothing was changed or saved.\n",
			printable.List(refused, listed))
	}
	if unread := run.NotEvaluated(); len(unread) == len(run.Clusters) {
		cmd.PrintErrln("Error: no cluster could be evaluated, and nothing was changed or saved.")
	} else if len(unread) > 0 {
		cmd.PrintErrf("Error: %s could not be evaluated, and nothing was changed or saved.\nTo go on with the "+
			"others, add --skip-cluster=%s\n",
			printable.List(unread, listed), strings.Join(unread, ","))
	}
	return statusFailed
}

func (f *outputFlags) showFleet(cmd *cobra.Command, run *fleet.Run, closing ...string) error {
	out := cmd.OutOrStdout()
	switch f.format {
	case formatJSON:
		return fleetreport.JSON(out, run)
	case formatMarkdown:
		return fleetreport.Markdown(out, run, f.style(out))
	}
	return fleetreport.Text(out, run, f.style(out), closing...)
}

// previewFleet shows a run, and gives the exit status. As text, one with changes ends with the next lines.
func (f *outputFlags) previewFleet(cmd *cobra.Command, run *fleet.Run, next ...string) error {
	if len(run.Changing()) == 0 {
		return f.showFleet(cmd, run)
	}
	if err := f.showFleet(cmd, run, next...); err != nil || !f.detailedExitCode {
		return err
	}
	return statusPending
}

// rollOut plans a fleet, shows the plan, and executes it.
func (f *runFlags) rollOut(cmd *cobra.Command, plan fleetVerb) error {
	process.SurviveBrokenPipes()
	return f.callFleet(cmd, plan, func(ctx context.Context, rollout *fleet.Run) error {
		if f.format != formatJSON {
			if err := f.showFleet(cmd, rollout); err != nil {
				return err
			}
		}
		rollout.Flags = f.clusterFlags()
		progress := fleetreport.NewProgress(cmd.ErrOrStderr(), rollout)
		verdict := rollout.Execute(ctx, progress)
		progress.Close()
		if verdict != nil && !errors.Is(verdict, run.ErrUnfinished) {
			return verdict
		}
		var err error
		if f.format == formatJSON {
			err = f.showFleet(cmd, rollout)
		}
		// What was done must be told somewhere, also if the reader of a pipe has gone.
		if out := cmd.OutOrStdout(); f.format != formatText || fleetreport.Outcome(out, rollout, f.style(out)) != nil {
			err = errors.Join(err, fleetreport.Outcome(cmd.ErrOrStderr(), rollout, f.style(cmd.ErrOrStderr())))
		}
		if err == nil && verdict != nil {
			return statusFailed
		}
		return err
	})
}

func (f *runFlags) fleetStatus(cmd *cobra.Command) error {
	members, opts, err := f.chooseFleet(cmd)
	if err != nil {
		return err
	}
	ctx, stop := process.Interruptible(cmd)
	defer stop()
	health, err := members.Status(ctx, opts)
	switch out := cmd.OutOrStdout(); {
	case err != nil:
	case f.format == formatJSON:
		err = printable.WriteJSON(out, health)
	default:
		err = fleetreport.Health(out, health, f.style(out))
	}
	if err == nil && !health.Healthy {
		return statusFailed
	}
	return err
}

func validateFleet(cmd *cobra.Command, spec *specFlag) error {
	members, err := spec.members()
	if err != nil {
		return err
	}
	unchecked, err := members.Validate(cmd.Context(), sourceEvents(cmd))
	return sayValid(cmd, fmt.Sprintf("%s: the fleet %s (%s)", members.File.Name, members.Name,
		printable.List(members.Names(), 3)), unchecked, err)
}

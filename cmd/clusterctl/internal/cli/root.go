// Package cli holds the commands. Each parses its flags, makes one call, and prints.
package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/clusterctl/clusterctl/cmd/clusterctl/internal/process"
	"github.com/clusterctl/clusterctl/pkg/fetch"
	"github.com/clusterctl/clusterctl/pkg/fleet"
	"github.com/clusterctl/clusterctl/pkg/outfile"
	"github.com/clusterctl/clusterctl/pkg/planfile"
	"github.com/clusterctl/clusterctl/pkg/run"
	"github.com/clusterctl/clusterctl/tasks/kube/history"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/lease"
	"github.com/clusterctl/clusterctl/upup/printable"
)

// Run executes one command line and returns the exit status.
func Run(ctx context.Context, args []string) int {
	root := newRootCommand()
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	if err != nil {
		root.PrintErrln("Error:", printable.Text(err.Error()+hint(err)))
		return 1
	}
	return 0
}

// hint names the flag that gets past an error. Libraries know no flags, so this is the one place that does.
func hint(err error) (text string) {
	for _, h := range []struct {
		cause error
		text  string
	}{
		{planfile.ErrPipedSpec, ": give that spec again with -f"},
		{planfile.ErrSpecNotFound, ": name it with -f"},
		{planfile.ErrNotAPlan, ": make one with `clusterctl plan --out FILE`"},
		{planfile.ErrWithheld, " with --var"},
		{fleet.ErrNotOne, " with --cluster"},
		{history.ErrChoose, " with --to"},
		{fetch.ErrChanged, "\nTo take a URL's new content, run `clusterctl lock --upgrade ADDON`"},
		{lease.ErrHeld, " with --timeout"},
		{outfile.ErrTaken, ": move it away, or choose another place with --out"},
	} {
		if errors.Is(err, h.cause) {
			text += h.text
		}
	}
	if errors.Is(err, kubeapi.ErrNoConnection) || apierrors.IsUnauthorized(err) {
		text += "\nTo choose the cluster and its credentials, use --kubeconfig and --context"
	}
	if lock, ok := errors.AsType[*run.LockError](err); ok && lock.HasDNS {
		text += "\nTo change DNS without the cluster, add --only dns"
	}
	return text
}

// exitStatus ends a command that has already said all there is to say.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "clusterctl",
		Short:         "Manage a Kubernetes cluster's charts, manifests and DNS records from one spec",
		Long:          rootHelp,
		Example:       rootExample,
		Version:       programVersion(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	addGroup(root, "Get started:", newInitCommand(), newImportCommand(), newSandboxCommand())
	addGroup(root, "Work on a spec, without a cluster:", newValidateCommand(), newDiffCommand(), newLockCommand(),
		newRenderCommand(), newGraphCommand(), newExportCommand())
	addGroup(root, "Change a cluster:", newUpdateCommand(), newPlanCommand(), newApplyCommand(), newDisownCommand(),
		newDeleteCommand())
	addGroup(root, "Watch a cluster, and recover:", newStatusCommand(), newHistoryCommand(), newRollbackCommand(),
		newControllerCommand())
	addGroup(root, otherCommands, newSchemaCommand(), newCompletionCommand(), newVersionCommand())
	root.SetHelpCommandGroupID(otherCommands)
	root.SetUsageFunc(printUsage)
	process.RegisterVerbosity(root)
	refuseRepeats(root)
	return root
}

// oneArgument is [cobra.ExactArgs] with a message that says what is wanted.
func oneArgument(what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("`%s` takes one argument: %s", cmd.CommandPath(), what)
		}
		return nil
	}
}

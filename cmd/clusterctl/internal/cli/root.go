// Package cli holds the commands, one file each.
package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/clusterctl/clusterctl/cmd/clusterctl/internal/report"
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
		root.PrintErrln("Error:", report.Plain(err.Error()))
		return 1
	}
	return 0
}

// exitStatus ends a command that has already said all there is to say.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "clusterctl",
		Short:         "Keep a cluster's DNS records, addons and etcd endpoints in line with one spec",
		Version:       programVersion(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(
		// Changing a cluster.
		newUpdateCommand(),
		newPlanCommand(),
		newApplyCommand(),
		newDeleteCommand(),
		newStatusCommand(),

		// Writing a spec.
		newInitCommand(),
		newImportCommand(),
		newValidateCommand(),
		newSchemaCommand(),

		// Other views of a spec.
		newRenderCommand(),
		newGraphCommand(),
		newExportCommand(),

		// Trying it out.
		newSandboxCommand(),
		newVersionCommand(),
		newCompletionCommand(),
	)
	registerVerbosity(root)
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

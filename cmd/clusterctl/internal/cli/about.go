package cli

import (
	"cmp"
	"fmt"
	"io"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
)

// linkedVersion is set by the Makefile. A binary from `go install` has its module's version instead.
var linkedVersion string

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version of this program",
		Example: "  clusterctl version",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "clusterctl %s (%s %s/%s)\n", programVersion(), runtime.Version(),
				runtime.GOOS, runtime.GOARCH)
			return err
		},
	}
}

func programVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "(devel)" {
		return cmp.Or(linkedVersion, info.Main.Version, "devel")
	}
	return cmp.Or(linkedVersion, "devel")
}

// newCompletionCommand stands in for cobra's own, which has no example and accepts a shell that it does not know.
func newCompletionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "completion bash|zsh|fish|powershell",
		Short: "Print the completion script for a shell",
		Long: `Print a script that lets your shell complete commands and flags. Bash also needs the package
bash-completion.`,
		Example: `  # Turn on completion in the current bash.
  source <(clusterctl completion bash)

  # Install it for zsh or fish.
  clusterctl completion zsh > "${fpath[1]}/_clusterctl"
  clusterctl completion fish > ~/.config/fish/completions/clusterctl.fish`,
		ValidArgs: []string{"bash", "zsh", "fish", "powershell"},
		Args:      oneArgument("bash, zsh, fish or powershell"),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch root, out := cmd.Root(), cmd.OutOrStdout(); args[0] {
			case "bash":
				return root.GenBashCompletionV2(out, true)
			case "zsh":
				return root.GenZshCompletion(out)
			case "fish":
				return root.GenFishCompletion(out, true)
			case "powershell":
				return root.GenPowerShellCompletionWithDesc(out)
			}
			return fmt.Errorf("unknown shell %q: use bash, zsh, fish or powershell", args[0])
		},
	}
}

func newSchemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print the JSON Schema of the spec, for your editor",
		Long: `Print the JSON Schema of the spec. An editor that uses yaml-language-server can then complete and
check your spec. Save the schema beside the spec, and make this the spec's first line:

  # yaml-language-server: $schema=cluster.schema.json`,
		Example: `  clusterctl schema > cluster.schema.json`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := io.WriteString(cmd.OutOrStdout(), v1.JSONSchema())
			return err
		},
	}
}

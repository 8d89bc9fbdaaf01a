package cli

import (
	"fmt"

	"github.com/spf13/cobra"
)

// newCompletionCommand stands in for cobra's own, which has no example and accepts a shell that it does not know.
func newCompletionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "completion bash|zsh|fish|powershell",
		Short: "Print the completion script for a shell",
		Long:  "Print the script with which a shell completes commands and flags. Bash needs the package bash-completion.",
		Example: `  source <(clusterctl completion bash)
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

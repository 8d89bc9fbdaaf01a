package cli

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/clusterctl/clusterctl/cmd/clusterctl/internal/export"
)

func newGraphCommand() *cobra.Command {
	var spec specFlag
	var format string
	cmd := &cobra.Command{
		Use:   "graph",
		Short: "Draw the spec's tasks and their order, as DOT or Mermaid",
		Long: `Draw the spec's tasks, grouped by addon and zone. It contacts no target.

An arrow leads from a task to one that comes after it: solid if the first must be ready,
dashed if it need only be written. Arrows that others imply are left out.`,
		Example: `  clusterctl graph | dot -Tsvg > graph.svg
  clusterctl graph -o mermaid`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			draw := export.DOT
			if format == "mermaid" {
				draw = export.Mermaid
			}
			_, graph, err := spec.load(cmd)
			if err != nil {
				return err
			}
			_, err = io.WriteString(cmd.OutOrStdout(), draw(graph))
			return err
		},
	}
	spec.register(cmd)
	registerChoice(cmd, &format, "output", "o", "the `FORMAT`", "dot", "dot", "mermaid")
	return cmd
}

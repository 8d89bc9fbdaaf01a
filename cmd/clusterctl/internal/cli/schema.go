package cli

import (
	"io"

	"github.com/spf13/cobra"

	v1 "github.com/clusterctl/clusterctl/pkg/apis/cluster/v1"
)

func newSchemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print the spec's JSON Schema, for editors",
		Long: `Print the spec's JSON Schema. An editor with yaml-language-server then completes and
checks a spec whose first line is:

  # yaml-language-server: $schema=cluster.schema.json`,
		Example: "  clusterctl schema > cluster.schema.json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := io.WriteString(cmd.OutOrStdout(), v1.JSONSchema())
			return err
		},
	}
}

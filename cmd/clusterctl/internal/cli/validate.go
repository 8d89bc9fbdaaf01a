package cli

import (
	"fmt"

	"github.com/spf13/cobra"
)

func newValidateCommand() *cobra.Command {
	var spec specFlag
	cmd := &cobra.Command{
		Use:   "validate [FILE]",
		Short: "Check a spec and its manifests, offline",
		Long: `Check a spec and the manifests that it names. It needs no credentials and contacts nothing.

Every mistake is listed with its file, line and field, and with what to do about it.`,
		Example: `  clusterctl validate
  clusterctl validate -f prod/cluster.yaml
  clusterctl import kops kops.yaml --zone example.com | clusterctl validate -f -`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 {
				if cmd.Flags().Changed("file") {
					return fmt.Errorf("two specs are named, %s and %s: validate one at a time", spec.path, args[0])
				}
				spec.path = args[0]
			}
			cluster, _, err := spec.load(cmd)
			if err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s: the spec of %s is valid.\n", inputName(spec.path), cluster.Metadata.Name)
			return err
		},
	}
	spec.register(cmd)
	return cmd
}

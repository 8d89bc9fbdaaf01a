package cli

import (
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/clusterctl/clusterctl/cmd/clusterctl/internal/export"
	"github.com/clusterctl/clusterctl/internal/outfile"
	"github.com/clusterctl/clusterctl/internal/printable"
	v1 "github.com/clusterctl/clusterctl/pkg/apis/cluster/v1"
	"github.com/clusterctl/clusterctl/upup"
)

func newExportCommand() *cobra.Command {
	var spec specFlag
	var dir string
	terraform := &cobra.Command{
		Use:   "terraform",
		Short: "Write the spec as a Terraform or OpenTofu configuration",
		Long: `Write the spec as scaleway_domain_record, kubernetes_manifest and kubernetes_secret_v1 resources.
It contacts no target.

Secret values, and addresses that are known only later, become variables.`,
		Example: `  clusterctl export terraform
  clusterctl export terraform --out infra`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cluster, graph, err := spec.load(cmd)
			if err != nil {
				return err
			}
			return exportTerraform(cmd, cluster, graph, dir)
		},
	}
	spec.register(terraform)
	terraform.Flags().StringVar(&dir, "out", "", "write clusterctl.tf into `DIR` instead of printing")

	cmd := &cobra.Command{
		Use:     "export",
		Short:   "Write the spec for another tool",
		Example: "  clusterctl export terraform --out infra",
		Args:    cobra.NoArgs, // with RunE, this makes an unknown tool an error
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(terraform)
	return cmd
}

func exportTerraform(cmd *cobra.Command, cluster *v1.Cluster, graph *upup.Graph, dir string) error {
	if err := export.CheckTerraform(cluster, graph); err != nil {
		return err
	}
	return deliver(cmd, dir, export.Terraform(cluster, graph))
}

// deliver writes outputs into dir or, if that is empty or "-", to standard output.
func deliver(cmd *cobra.Command, dir string, outputs ...export.Output) error {
	var files []outfile.File
	for _, out := range outputs {
		if dir != "" && dir != "-" {
			files = append(files, outfile.File{Path: filepath.Join(dir, out.Name), Data: out.Data, Private: out.Private, Ours: out.Replaces})
		} else if _, err := cmd.OutOrStdout().Write(out.Data); err != nil {
			return err
		}
		for _, note := range out.Notes {
			cmd.PrintErrln("Note:", printable.Text(note))
		}
	}
	if err := outfile.Write(files...); err != nil {
		return err
	}
	for _, file := range files {
		cmd.PrintErrln("Wrote", printable.Text(file.Path))
	}
	return nil
}

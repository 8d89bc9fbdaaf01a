package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/clusterctl/clusterctl/cmd/clusterctl/internal/importer"
	"github.com/clusterctl/clusterctl/internal/outfile"
	"github.com/clusterctl/clusterctl/internal/printable"
	"github.com/clusterctl/clusterctl/pkg/yamlfile"
)

func newImportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import",
		Short: "Turn a kops file, a salt pillar, Helm releases or a DNS zone into a spec",
		Long: `Print the spec for a kops Cluster file, a salt pillar, a cluster's Helm releases, or a DNS zone.

What was changed or left out goes to standard error. Passwords and tokens are never printed.`,
		Example: `  clusterctl import kops kops.yaml --zone example.com > cluster.yaml
  clusterctl import salt master.sls --name prod.example.com > cluster.yaml
  clusterctl import helm --name prod.example.com > cluster.yaml
  clusterctl import zone example.com --name prod.example.com > cluster.yaml`,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("name what to import: `clusterctl import kops FILE`, `clusterctl import salt FILE`, `clusterctl import helm` or `clusterctl import zone ZONE`")
		},
	}
	cmd.AddCommand(newImportKopsCommand(), newImportSaltCommand(), newImportHelmCommand(), newImportZoneCommand())
	return cmd
}

func newImportKopsCommand() *cobra.Command {
	return importCommand(&cobra.Command{
		Use:   "kops FILE",
		Short: "Print the spec for a kops Cluster file",
		Long: `Print the spec for a kops Cluster file of any API version. FILE may be - for standard input.

Of several clusters in one file, --name picks one. An etcd cluster is imported when
--param etcd.CLUSTER.MEMBER=IP gives each of its members an address.`,
		Example: `  clusterctl import kops kops.yaml --zone example.com > cluster.yaml
  kops get cluster prod.example.com -o yaml | clusterctl import kops - --zone example.com`,
		Args: oneArgument("the kops file, or - for standard input"),
	}, func(files []importer.File, options importer.Options) (*importer.Result, error) {
		return importer.Kops(files[0], options)
	})
}

func newImportSaltCommand() *cobra.Command {
	return importCommand(&cobra.Command{
		Use:   "salt FILE...",
		Short: "Print the spec for a pillar of salt-formula-kubernetes",
		Long: `Print the spec for a pillar or reclass class of salt-formula-kubernetes. FILE may be - for standard input.

Several files are merged, and a later one wins. --param KEY=VALUE sets ${_param:KEY}.`,
		Example: `  clusterctl import salt master.sls --name prod.example.com --zone example.com > cluster.yaml
  clusterctl import salt common.yml cluster.yml --name prod.example.com --param cluster_domain=cluster.local`,
	}, importer.Salt)
}

// importCommand gives cmd the flags and the output that the importers share.
func importCommand(cmd *cobra.Command, convert func([]importer.File, importer.Options) (*importer.Result, error)) *cobra.Command {
	options := importer.Options{Params: map[string]string{}}
	var params []string
	cmd.Flags().StringVar(&options.Name, "name", "", "the cluster's DNS `NAME`, in place of the file's")
	cmd.Flags().StringVar(&options.Zone, "zone", "", "the Scaleway DNS `ZONE` for the API's records, in place of the file's")
	cmd.Flags().StringArrayVar(&params, "param", nil, "a `KEY=VALUE` that the file lacks; may be repeated")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		if len(paths) == 0 {
			return errors.New("name the file to import, or - for standard input")
		}
		for _, param := range params {
			key, text, ok := strings.Cut(param, "=")
			if !ok || key == "" {
				return errors.New("--param takes KEY=VALUE, as in --param cluster_domain=cluster.local")
			}
			options.Params[key] = text
		}
		var files []importer.File
		for _, path := range paths {
			data, err := readInput(cmd, path)
			if err != nil {
				return err
			}
			files = append(files, importer.File{Name: inputName(path), Data: data})
		}
		result, err := convert(files, options)
		if err != nil {
			return errors.New(printable.Text(withHeading("the import failed", err).Error()))
		}
		return deliverImport(cmd, result)
	}
	return cmd
}

// deliverImport prints the spec and writes its files, or does neither.
func deliverImport(cmd *cobra.Command, result *importer.Result) error {
	var files []outfile.File
	var paths []string
	for _, file := range result.Files {
		files, paths = append(files, outfile.File{Path: file.Name, Data: file.Data}), append(paths, file.Name)
	}
	surviveBrokenPipes()
	undo, err := outfile.Create(files...)
	if err != nil {
		return err
	}
	if _, err := cmd.OutOrStdout().Write(result.Spec); err != nil {
		undo()
		return err
	}
	printList(cmd, "Wrote these values, which may hold passwords: encrypt them with sops before you commit them.", paths)
	printList(cmd, "Left out:", result.LeftOut)
	printList(cmd, "Notes:", result.Notes)
	return nil
}

func printList(cmd *cobra.Command, heading string, lines []string) {
	if len(lines) > 0 {
		cmd.PrintErrln(heading)
	}
	for _, line := range lines {
		cmd.PrintErrln(" ", printable.Text(line))
	}
}

// withHeading puts a heading over several errors, so that each starts its line with its file and line.
func withHeading(heading string, err error) error {
	if strings.Contains(err.Error(), "\n") {
		return fmt.Errorf("%s:\n%w", heading, err)
	}
	return err
}

// readInput reads a file or standard input, up to one byte more than the parser takes.
func readInput(cmd *cobra.Command, path string) ([]byte, error) {
	input := cmd.InOrStdin()
	if path != stdio {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		input = file
	}
	return io.ReadAll(io.LimitReader(input, yamlfile.MaxBytes+1))
}

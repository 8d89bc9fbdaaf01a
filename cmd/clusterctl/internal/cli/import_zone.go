package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/clusterctl/clusterctl/cmd/clusterctl/internal/importer"
	"github.com/clusterctl/clusterctl/internal/printable"
	"github.com/clusterctl/clusterctl/pkg/dnsname"
	"github.com/clusterctl/clusterctl/tasks/scaleway"
)

func newImportZoneCommand() *cobra.Command {
	var options importer.Options
	cmd := &cobra.Command{
		Use:   "zone ZONE|FILE",
		Short: "Print dns.records for a Scaleway zone or a BIND file",
		Long: `Print spec.dns, with its records, for a live Scaleway zone or for a zone file as registrars export it. Nothing is
written. With --name the output is a whole spec.

The argument is a file if one of that name exists, or - for standard input. What is left out is named on standard
error: the SOA, the zone's name servers, the records of other clusters and of external-dns, dynamic records, and types
that are not supported. Adopting what was imported from a live zone changes no record.`,
		Example: `  clusterctl import zone example.com --name prod.example.com > cluster.yaml
  clusterctl import zone export.txt --zone example.com`,
		Args: oneArgument("the zone, a zone file, or - for standard input"),
		RunE: func(cmd *cobra.Command, args []string) error {
			result, err := importZone(cmd, args[0], options)
			if err != nil {
				return errors.New(printable.Text(err.Error()))
			}
			return deliverImport(cmd, result)
		},
	}
	cmd.Flags().StringVar(&options.Name, "name", "", "print a whole spec for the cluster of this DNS `NAME`, with the records that it owns already")
	cmd.Flags().StringVar(&options.Zone, "zone", "", "the `ZONE` of a file that names none")
	return cmd
}

func importZone(cmd *cobra.Command, source string, options importer.Options) (*importer.Result, error) {
	zone, notAZone := dnsname.Host(source)
	if info, err := os.Stat(source); err == nil && !info.IsDir() || notAZone != nil || options.Zone != "" {
		data, err := readInput(cmd, source)
		if err != nil {
			return nil, err
		}
		return importer.ZoneFile(importer.File{Name: inputName(source), Data: data}, options)
	}
	var result *importer.Result
	credentials, err := scaleway.LoadCredentials()
	if options.Zone = zone; err == nil {
		result, err = importer.LiveZone(cmd.Context(), credentials, options)
	}
	if err != nil {
		return nil, fmt.Errorf("there is no file %s, and the live zone of that name was not imported: %w", source, err)
	}
	return result, nil
}

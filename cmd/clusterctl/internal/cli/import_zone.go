package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/pkg/importer"
	"github.com/clusterctl/clusterctl/pkg/run"
	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
)

func newImportZoneCommand() *cobra.Command {
	var options importer.Options
	var live tasks.Zone
	cmd := &cobra.Command{
		Use:   "zone ZONE|FILE",
		Short: "Print the records of a DNS zone or zone file as part of a spec",
		Long: `Print the dns section of a spec for a live zone or a BIND zone file. With --name, print a whole
spec. The zone is not changed, and adopting the records of a live zone afterwards changes none of
them.

The argument is read as a file if that file exists, and - means standard input. Otherwise it names a
live zone, which is read from Scaleway or, with --server and --key, from your name server.

Some records are left out, and are listed on standard error: the SOA record, the zone's name
servers, records that other clusters or external-dns own, dynamic records, and unsupported types.`,
		Example: `  # Write a whole spec for a zone at Scaleway.
  clusterctl import zone example.com --name prod.example.com > cluster.yaml

  # Read the zone from your own name server.
  clusterctl import zone example.com --server 192.0.2.53 --key clusterctl

  # Read a zone file.
  clusterctl import zone export.txt --zone example.com`,
		Args: oneArgument("the zone, a zone file, or - for standard input"),
		RunE: func(cmd *cobra.Command, args []string) error {
			result, err := importZone(cmd, args[0], live, options)
			if err != nil {
				return err
			}
			return deliverImport(cmd, result)
		},
	}
	cmd.Flags().StringVar(&options.Name, "name", "",
		"print a whole spec for the cluster with this DNS `NAME`, including the records that it already owns")
	cmd.Flags().StringVar(&options.Zone, "zone", "", "the name of the `ZONE`, if the file does not give it")
	cmd.Flags().StringVar(&live.Server, "server", "", "read the zone from the name server at `HOST[:PORT]`")
	cmd.Flags().StringVar(&live.Key, "key", "", "the `NAME` of the TSIG key for --server")
	return cmd
}

func importZone(
	cmd *cobra.Command, source string, live tasks.Zone, options importer.Options,
) (*importer.Result, error) {
	var notAZone error
	live.Name, notAZone = dnsname.Host(source)
	if live.Server != "" || live.Key != "" {
		var valid bool
		live.Server, valid = v1.ServerAddress(live.Server)
		key, notAKey := dnsname.Name(live.Key)
		switch live.Key = key; {
		case !valid:
			return nil, errors.New("--server must give the name server as HOST or HOST:PORT, such as 192.0.2.53:53")
		case notAKey != nil:
			return nil, errors.New("--key must give the name of a TSIG key, whose secret is in CLUSTERCTL_TSIG_KEYS")
		case notAZone != nil || options.Zone != "":
			return nil, errors.New("with --server, give the zone's name as the argument, and no --zone")
		}
		return importer.LiveZone(cmd.Context(), live, run.DNSProviders(nil), options.Name)
	}
	if info, err := os.Stat(source); err == nil && !info.IsDir() || notAZone != nil || options.Zone != "" {
		file, err := readInput(cmd, source)
		if err != nil {
			return nil, err
		}
		return importer.ZoneFile(importer.File{Name: file.Name, Data: file.Data}, options)
	}
	result, err := importer.LiveZone(cmd.Context(), live, run.DNSProviders(nil), options.Name)
	if err != nil {
		return nil, fmt.Errorf("there is no file %s, and the live zone of that name was not imported: %w", source, err)
	}
	return result, nil
}

package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
)

// starterSpec takes the name and the zone.
const starterSpec = `# Preview with "clusterctl update", apply with "clusterctl update --yes".
apiVersion: clusterctl.dev/v1
kind: Cluster
metadata:
  name: %[1]s
spec:
  dns:
    zone: %[2]s # at Scaleway; it must exist already
    # records:
    #   - {name: www.%[2]s, type: CNAME, values: [lb.example.net]}

  # The names api, api.internal and kops-controller.internal under the cluster's name.
  # Until they have addresses they get a placeholder, which never replaces a real address.
  api:
    # addresses: [198.51.100.10]
    # internalAddresses: [10.0.0.10]

  # Remove this section and addons to manage DNS alone.
  kubernetes:
    # context: prod # in your kubeconfig; default: the current one
    # version: "1.34"
    serviceCIDR: 10.96.0.0/16 # must be the cluster's own Service range

  # An addon is on when its key is present.
  addons:
    clusterDNS: {}
    # metricsServer: {}

  # Your own addons: a file or a folder of plain YAML.
  # manifests:
  #   - {name: metallb, path: addons/metallb.yaml}
`

func newInitCommand() *cobra.Command {
	var name, zone, path string
	cmd := &cobra.Command{
		Use:   "init --name NAME --zone ZONE",
		Short: "Write a short spec to start from",
		Long:  `Write a short spec with comments that explain it. An existing spec is never overwritten.`,
		Example: `  # Write cluster.yaml.
  clusterctl init --name prod.example.com --zone example.com

  # Print the spec instead.
  clusterctl init --name prod.example.com --zone example.com -f -`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			spec, err := starter(name, zone)
			if err != nil {
				return err
			}
			if path == stdio {
				_, err = cmd.OutOrStdout().Write(spec)
				return err
			}
			if err := writeNew(path, spec); err != nil {
				return err
			}
			cmd.PrintErrf("Wrote %s. Edit it, then preview the changes with `clusterctl update -f %[1]s`.\n", path)
			return nil
		},
	}
	cmd.Flags().StringVar(&name, "name", "", "the cluster's DNS `NAME`, such as prod.example.com")
	cmd.Flags().StringVar(&zone, "zone", "", "the Scaleway DNS `ZONE` that holds the name, such as example.com")
	cmd.Flags().StringVarP(&path, "file", "f", defaultSpec, "the `FILE` to write, or - for standard output")
	return cmd
}

func starter(name, zone string) ([]byte, error) {
	if name == "" || zone == "" {
		return nil,
			errors.New("give the cluster's name and its DNS zone, as in --name prod.example.com --zone example.com")
	}
	name, err := dnsname.Host(name)
	if err != nil {
		return nil, fmt.Errorf("--name: %w", err)
	}
	if zone, err = dnsname.Host(zone); err != nil {
		return nil, fmt.Errorf("--zone: %w", err)
	}
	if !dnsname.Within(name, zone) {
		return nil, fmt.Errorf("--name %s is outside --zone %s: use a name in the zone, such as prod.%[2]s", name, zone)
	}
	spec := fmt.Appendf(nil, starterSpec, name, zone)
	if _, err := v1.Load("the new spec", spec); err != nil {
		return nil, fmt.Errorf("this --name and --zone give no valid spec:\n%w", err)
	}
	return spec, nil
}

// writeNew writes a file that does not exist, or is empty as after `clusterctl init > cluster.yaml`.
func writeNew(path string, data []byte) error {
	flags := os.O_WRONLY | os.O_CREATE | os.O_EXCL
	if info, err := os.Stat(path); err == nil && info.Size() == 0 {
		flags = os.O_WRONLY
	}
	file, err := os.OpenFile(path, flags, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists already: name another file with -f, or print the spec with -f -", path)
	} else if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}

package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/clusterctl/clusterctl/cmd/clusterctl/internal/process"
	"github.com/clusterctl/clusterctl/model/sources"
	"github.com/clusterctl/clusterctl/pkg/fetch/helmconfig"
	"github.com/clusterctl/clusterctl/pkg/importer"
	"github.com/clusterctl/clusterctl/pkg/outfile"
	"github.com/clusterctl/clusterctl/pkg/specfile"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/helmrelease"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/record"
	"github.com/clusterctl/clusterctl/upup/printable"
)

func newImportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import",
		Short: "Write a spec from Helm, Flux, helmfile, Argo CD, kops, salt or a DNS zone",
		Long: `Print a spec for what another tool manages today. Importing changes nothing in the cluster or in
DNS. Afterwards, preview the takeover with "clusterctl update --adopt".

Whatever had to be changed or left out is listed on standard error. Passwords and tokens are never
printed.`,
		Example: `  # Import the Helm releases of the current cluster.
  clusterctl import helm --name prod.example.com > cluster.yaml

  # Import one cluster of a Flux repository.
  clusterctl import flux clusters/production --name prod.example.com > cluster.yaml

  # Import the records of a DNS zone.
  clusterctl import zone example.com --name prod.example.com > cluster.yaml`,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("name what to import: `clusterctl import kops FILE`, `clusterctl import salt FILE`, " +
				"`clusterctl import flux DIR`, `clusterctl import helmfile FILE`, `clusterctl import argocd`, " +
				"`clusterctl import helm` or `clusterctl import zone ZONE`")
		},
	}
	cmd.AddCommand(newImportKopsCommand(), newImportSaltCommand(), newImportHelmCommand(), newImportZoneCommand(),
		newImportFluxCommand(), newImportHelmfileCommand(), newImportArgoCDCommand())
	return cmd
}

func newImportKopsCommand() *cobra.Command {
	return importCommand(&cobra.Command{
		Use:   "kops FILE",
		Short: "Print a spec for a kops Cluster file",
		Long: `Print a spec for a kops Cluster file of any API version. Use - as FILE to read standard input. If
the file has several clusters, choose one with --name.

To import an etcd cluster, give the address of each of its members with --param
etcd.CLUSTER.MEMBER=IP.`,
		Example: `  # Import a file, or read the cluster straight from kops.
  clusterctl import kops kops.yaml --zone example.com > cluster.yaml
  kops get cluster prod.example.com -o yaml | clusterctl import kops - --zone example.com`,
		Args: oneArgument("the kops file, or - for standard input"),
	}, func(files []importer.File, options importer.Options) (*importer.Result, error) {
		return importer.Kops(files[0], options)
	})
}

func newImportSaltCommand() *cobra.Command {
	return importCommand(&cobra.Command{
		Use:   "salt FILE...",
		Short: "Print a spec for a pillar of salt-formula-kubernetes",
		Long: `Print a spec for a pillar or reclass class of salt-formula-kubernetes. Use - as FILE to read
standard input.

Several files are merged in order, and later files override earlier ones. To give a value for
${_param:KEY}, use --param KEY=VALUE.`,
		Example: `  # Import one pillar.
  clusterctl import salt master.sls --name prod.example.com --zone example.com > cluster.yaml

  # Merge two classes, and give a parameter that they use.
  clusterctl import salt common.yml prod.yml --name prod.example.com --param cluster_domain=cluster.local`,
	}, importer.Salt)
}

// importCommand gives cmd the flags and the output that the importers share.
func importCommand(
	cmd *cobra.Command, convert func([]importer.File, importer.Options) (*importer.Result, error),
) *cobra.Command {
	options := importer.Options{Params: map[string]string{}}
	var params []string
	cmd.Flags().StringVar(&options.Name, "name", "", "the cluster's DNS `NAME` (default: the name in the file)")
	cmd.Flags().StringVar(&options.Zone, "zone", "",
		"the Scaleway DNS `ZONE` for the API server's records (default: the zone in the file)")
	cmd.Flags().StringArrayVar(&params, "param", nil, "supply a value that the file lacks, as `KEY=VALUE` (repeatable)")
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
			file, err := readInput(cmd, path)
			if err != nil {
				return err
			}
			files = append(files, importer.File{Name: file.Name, Data: file.Data})
		}
		result, err := convert(files, options)
		if err != nil {
			return specfile.Mistakes("the import failed", err)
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
	process.SurviveBrokenPipes()
	undo, err := outfile.Create(files...)
	if err != nil {
		return err
	}
	if _, err := cmd.OutOrStdout().Write(result.Spec); err != nil {
		undo()
		return err
	}
	printList(cmd, "Wrote these files. Encrypt those that hold passwords with sops before you commit them.",
		printable.First(paths, 20))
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

func newImportHelmCommand() *cobra.Command {
	var options importer.Options
	var kubeconfig, contextName, out string
	cmd := &cobra.Command{
		Use:   "helm [NAMESPACE/RELEASE...]",
		Short: "Print a spec for a cluster's Helm releases",
		Long: `Print a spec for all Helm releases in the cluster, or for the ones that you name. The cluster is not
changed.

A release's values may hold passwords, so they are written to values/RELEASE.yaml, which only you
can read. Existing files are never replaced. clusterctl looks for each chart in the repositories
that Helm knows on this machine. Where it does not find one, the spec says FIXME, and you fill in
the repository.`,
		Example: `  # Import every release.
  clusterctl import helm --name prod.example.com > cluster.yaml

  # Import two releases from another context.
  clusterctl import helm monitoring/grafana registry/harbor --context prod --name prod.example.com`,
		RunE: func(cmd *cobra.Command, names []string) error {
			cluster, err := readHelm(cmd.Context(), kubeconfig, contextName, names)
			if err != nil {
				return err
			}
			fetch := newFetch()
			cluster.Fetch = func(remote sources.Remote) ([]byte, error) { return fetch(cmd.Context(), remote) }
			cluster.Out = out
			result, err := importer.Helm(cluster, options)
			if err != nil {
				return err
			}
			return deliverImport(cmd, result)
		},
	}
	cmd.Flags().StringVar(&options.Name, "name", "", "the cluster's DNS `NAME`, such as prod.example.com")
	cmd.Flags().StringVar(&out, "out", "", "create the values folder in `DIR` (default: the current folder)")
	cmd.Flags().StringVar(&kubeconfig, "kubeconfig", "",
		"the kubeconfig `FILE` to use (default: the one that kubectl uses)")
	cmd.Flags().StringVar(&contextName, "context", "",
		"use the kubeconfig context `NAME` (default: the current context)")
	return cmd
}

func readHelm(
	ctx context.Context, kubeconfig, contextName string, names []string,
) (cluster importer.HelmCluster, err error) {
	for _, id := range names {
		if namespace, name, _ := strings.Cut(id,
			"/"); len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0 {
			return cluster, fmt.Errorf("%q is not NAMESPACE/RELEASE: `helm list --all-namespaces` shows both", id)
		}
	}
	if cluster.Repositories, err = helmconfig.Repositories(); err != nil {
		return cluster, err
	}
	connection, err := kube.LoadConnection(kubeconfig, contextName)
	if err != nil {
		return cluster, err
	}
	cluster.Context = cmp.Or(contextName, connection.Guessed)
	client, _, err := kubeapi.NewClients(connection.Config, "")
	if err != nil {
		return cluster, err
	}
	if cluster.Version, err = client.Version(ctx); err != nil {
		return cluster, err
	}
	if cluster.Releases, err = readReleases(ctx, client, names); err != nil {
		return cluster, err
	}
	cluster.Reused = map[string]bool{}
	for _, release := range cluster.Releases {
		id := release.Namespace + "/" + release.Name
		if cluster.Reused[id], err = release.MayHaveEarlierDefaults(ctx, client); err != nil {
			return cluster, err
		}
	}
	return cluster, nil
}

func readReleases(ctx context.Context, client *kubeapi.Client, names []string) (all []helmrelease.Release, _ error) {
	if len(names) == 0 {
		return helmrelease.List(ctx, client, "", "")
	}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(names))) {
		namespace, name, _ := strings.Cut(id, "/")
		found, err := helmrelease.Find(ctx, client, record.ID{Namespace: namespace, Name: name})
		switch {
		case err != nil:
			return nil, err
		case len(found) == 0:
			return nil, fmt.Errorf(
				"the cluster has no Helm release %s: `helm list --all-namespaces` shows those that it has", id)
		case found[0].Status != helmrelease.Deployed:
			return nil,
				fmt.Errorf("%s has no deployed revision, and revision %d is %s: repair the release with Helm first",
					id, found[0].Revision, found[0].Status)
		}
		all = append(all, found...)
	}
	return all, nil
}

package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/clusterctl/clusterctl/cmd/clusterctl/internal/importer"
	"github.com/clusterctl/clusterctl/internal/helmconfig"
	"github.com/clusterctl/clusterctl/internal/helmrelease"
	"github.com/clusterctl/clusterctl/internal/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube"
)

func newImportHelmCommand() *cobra.Command {
	var options importer.Options
	var kubeconfig, contextName string
	cmd := &cobra.Command{
		Use:   "helm [NAMESPACE/RELEASE...]",
		Short: "Print the spec for a cluster's Helm releases",
		Long: `Print the spec for the Helm releases in the cluster, or for those named. It changes nothing in the cluster.

Values may be secret, so they go to values/RELEASE.yaml, which only you can read. No file that exists is replaced.
A chart's repository is looked up among those that Helm knows here; where that fails, the spec says FIXME.`,
		Example: `  clusterctl import helm --name prod.example.com > cluster.yaml
  clusterctl import helm monitoring/grafana registry/harbor --context prod > cluster.yaml`,
		RunE: func(cmd *cobra.Command, names []string) error {
			cluster, err := readHelm(cmd.Context(), kubeconfig, contextName, names)
			if err != nil {
				return err
			}
			result, err := importer.Helm(cluster, options)
			if err != nil {
				return err
			}
			return deliverImport(cmd, result)
		},
	}
	cmd.Flags().StringVar(&options.Name, "name", "", "the cluster's DNS `NAME`")
	cmd.Flags().StringVar(&kubeconfig, "kubeconfig", "", "the kubeconfig `FILE` (default: as for kubectl)")
	cmd.Flags().StringVar(&contextName, "context", "", "the kubeconfig context's `NAME` (default: the current one)")
	return cmd
}

func readHelm(ctx context.Context, kubeconfig, contextName string, names []string) (cluster importer.HelmCluster, err error) {
	for _, id := range names {
		if namespace, name, _ := strings.Cut(id, "/"); len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0 {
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
	if len(names) == 0 {
		cluster.Releases, err = helmrelease.List(ctx, client, "", "")
		return cluster, err
	}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(names))) {
		namespace, name, _ := strings.Cut(id, "/")
		found, err := helmrelease.List(ctx, client, namespace, name)
		switch {
		case err != nil:
			return cluster, err
		case len(found) == 0:
			return cluster, fmt.Errorf("the cluster has no Helm release %s: `helm list --all-namespaces` shows those that it has", id)
		case found[0].Status != helmrelease.Deployed:
			return cluster, fmt.Errorf("%s has no deployed revision, and revision %d is %s: mend it with Helm first", id, found[0].Revision, found[0].Status)
		}
		cluster.Releases = append(cluster.Releases, found...)
	}
	return cluster, nil
}

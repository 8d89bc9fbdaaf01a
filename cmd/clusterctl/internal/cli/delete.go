package cli

import (
	"github.com/spf13/cobra"

	"github.com/clusterctl/clusterctl/upup"
)

func newDeleteCommand() *cobra.Command {
	var o changeOptions
	cmd := &cobra.Command{
		Use:   "delete [cluster]",
		Short: "Show all that this cluster owns or, with --yes, remove it",
		Long: `Plan the removal of every record and object that bears this cluster's ownership mark. Without --yes nothing
is written. Objects go first and DNS last, since the cluster may be reached through one of those names.

Namespaces, CRDs, volumes and claims are kept and reported, unless --allow-destructive is given.`,
		Example: `  clusterctl delete
  clusterctl delete --yes
  clusterctl delete --yes --only dns`,
		Args: optionalClusterWord,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd, true) },
	}
	o.register(cmd)
	o.plan.registerScope(cmd)
	registerConsent(cmd, &o.plan.allowDestructive, upup.AllowDestructive, "also delete namespaces, CRDs, volumes and claims")
	return cmd
}

package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/clusterctl/clusterctl"
	"github.com/clusterctl/clusterctl/internal/planfile"
)

func newDisownCommand() *cobra.Command {
	var o changeOptions
	cmd := &cobra.Command{
		Use:   "disown ADDRESS... | --addon NAME",
		Short: "Show what would stop being ours or, with --yes, remove its marks and leave it running",
		Long: `Remove this cluster's ownership marks from objects and record sets, and change nothing else. Without --yes
nothing is written.

No later run prunes what was disowned. Take it out of the spec too: while it is there, an update is refused unless
--adopt takes it back.`,
		Example: `  clusterctl disown Deployment.apps/shop/web DNSRecord/www.example.com/A
  clusterctl disown --addon shop --yes`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if (len(args) == 0) == (len(o.opts.DisownAddons) == 0) {
				return errors.New("disown takes addresses, such as Deployment.apps/shop/web, or else --addon NAME")
			}
			for _, address := range args {
				o.opts.Disown = append(o.opts.Disown, planfile.Unescape(address))
			}
			return o.run(cmd, clusterctl.Plan, clusterctl.Update)
		},
	}
	o.spec.register(cmd)
	o.registerConnection(cmd)
	o.registerFormat(cmd)
	cmd.Flags().Var(names{&o.opts.DisownAddons}, "addon", "disown all objects of the addon with this `NAME`; repeatable")
	cmd.Flags().BoolVar(&o.detailedExitCode, "detailed-exitcode", false, "exit with 2 if changes are pending")
	o.registerTimeout(cmd)
	o.registerMessage(cmd)
	o.registerYes(cmd)
	return cmd
}

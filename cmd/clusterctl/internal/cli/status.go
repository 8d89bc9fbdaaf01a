package cli

import (
	"github.com/spf13/cobra"

	"github.com/clusterctl/clusterctl/cmd/clusterctl/internal/process"
	"github.com/clusterctl/clusterctl/pkg/report"
	"github.com/clusterctl/clusterctl/pkg/run"
	"github.com/clusterctl/clusterctl/upup/printable"
)

func newStatusCommand() *cobra.Command {
	var o runFlags
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Report the health of the addons, records and etcd endpoints, and who holds the lock",
		Long: `Report whether each addon is ready, which API names still hold a placeholder, whether the records and
etcd endpoints are published, and who holds the lock. It writes nothing, and exits with 1 unless all is
healthy.`,
		Example: `  clusterctl status
  clusterctl status -o json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if o.spec.isFleet(cmd) {
				return o.fleetStatus(cmd)
			}
			spec, opts, err := o.parse(cmd)
			if err != nil {
				return err
			}
			ctx, stop := process.Interruptible(cmd)
			defer stop()
			health, err := run.Status(ctx, spec, opts)
			switch {
			case err != nil:
			case o.format == formatJSON:
				err = printable.WriteJSON(cmd.OutOrStdout(), health)
			default:
				err = report.Health(cmd.OutOrStdout(), health)
			}
			if err == nil && !health.Healthy {
				return statusFailed
			}
			return err
		},
	}
	o.spec.register(cmd)
	o.spec.registerFleet(cmd)
	o.registerConnection(cmd)
	o.registerScope(cmd)
	registerChoice(cmd, &o.format, "output", "o", "the `FORMAT`", formatText, formatText, formatJSON)
	return cmd
}

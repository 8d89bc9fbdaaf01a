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
		Short: "Show whether the addons and DNS records are healthy",
		Long: `Show whether each addon is ready, whether the DNS records and etcd endpoints are published, which
API names still have a placeholder address, and who holds the lock.

This command changes nothing. The exit status is 1 unless everything is healthy.`,
		Example: `  # Check everything in the spec.
  clusterctl status

  # Check one addon, and print the result for a script.
  clusterctl status --addon shop -o json`,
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
	registerChoice(cmd, &o.format, "output", "o", "the output `FORMAT`", formatText, formatText, formatJSON)
	return cmd
}

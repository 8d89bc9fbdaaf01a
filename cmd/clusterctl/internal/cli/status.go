package cli

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/clusterctl/clusterctl/cmd/clusterctl/internal/health"
	"github.com/clusterctl/clusterctl/cmd/clusterctl/internal/report"
)

func newStatusCommand() *cobra.Command {
	var spec specFlag
	var r request
	var format string
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Report the health of the addons, records and etcd endpoints, and who holds the lock",
		Long: `Report whether each addon is ready, which API names still hold a placeholder, whether the records and etcd
endpoints are published, and who holds the lock. It writes nothing, and exits with 1 unless all is healthy.`,
		Example: `  clusterctl status
  clusterctl status -o json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if r.cluster, r.graph, err = spec.load(cmd); err != nil {
				return err
			}
			s, err := openSession(cmd, r)
			if err != nil {
				return err
			}
			defer s.close()
			plan, err := s.plan()
			if err != nil {
				return err
			}
			found := health.Check(s.ctx, r.cluster, r.graph, plan, s.kube)
			if format == formatJSON {
				err = report.WriteJSON(cmd.OutOrStdout(), found)
			} else {
				_, err = io.WriteString(cmd.OutOrStdout(), report.Plain(found.Text()))
			}
			if err == nil && !found.Healthy {
				return statusFailed
			}
			return err
		},
	}
	spec.register(cmd)
	r.connect.register(cmd)
	r.plan.registerOnly(cmd)
	registerChoice(cmd, &format, "output", "o", "the `FORMAT`", formatText, formatText, formatJSON)
	return cmd
}

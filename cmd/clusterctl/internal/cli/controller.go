package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/clusterctl/clusterctl/pkg/controller"
	"github.com/clusterctl/clusterctl/pkg/run"
)

func newControllerCommand() *cobra.Command {
	var o runFlags
	var config controller.Config
	var address string
	cmd := &cobra.Command{
		Use:   "controller",
		Short: "Watch a cluster continuously, and repair or report drift",
		Long: `Watch the cluster and its DNS zones until you stop the command. The controller restores what someone
deletes, keeps records in step with the addresses of Services and nodes, and reports all other
drift.

It works from the last applied revision, so it never applies a change to the spec by itself. To run
it inside the cluster, turn on the built-in addon "controller". If several controllers run, one
leads and the others stand by.`,
		Example: `  # Run the controller from this machine, and serve its metrics.
  clusterctl controller --context prod --metrics-address 127.0.0.1:8080

  # Stop its repairs during an incident.
  clusterctl controller pause`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if config.DNSInterval < time.Second {
				return errors.New("--dns-interval must be at least 1s")
			}
			if err := o.locateCluster(cmd); err != nil {
				return err
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			if address != "" {
				if config.Listener, err = new(net.ListenConfig).Listen(ctx, "tcp", address); err != nil {
					return fmt.Errorf("--metrics-address: %w", err)
				}
			}
			debug.SetGCPercent(50) // it runs for good, so memory counts for more than speed
			config.Kubeconfig, config.Context, config.Log = o.opts.Kubeconfig, o.opts.Context, slog.New(
				slog.NewTextHandler(cmd.ErrOrStderr(), nil))
			return controller.Run(ctx, config)
		},
	}
	o.spec.register(cmd)
	o.registerCluster(cmd)
	cmd.Flags().BoolVar(&config.ForceConflicts, "force-conflicts", false,
		"also revert fields and record values that someone else has changed")
	cmd.Flags().DurationVar(&config.DNSInterval, "dns-interval", 30*time.Second,
		"check the DNS zones every `DURATION`")
	cmd.Flags().StringVar(&address, "metrics-address", "", "serve /metrics, /healthz and /readyz at `HOST:PORT`")
	cmd.AddCommand(
		newPauseCommand("pause", "Stop the controller from repairing drift, while it keeps reporting",
			"Repairs are paused. To turn them on again, run `clusterctl controller resume`."),
		newPauseCommand("resume", "Let the controller repair drift again", "Repairs are resumed."),
	)
	return cmd
}

func newPauseCommand(name, short, done string) *cobra.Command {
	var o runFlags
	cmd := &cobra.Command{
		Use: name, Short: short, Example: "  clusterctl controller " + name, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			err := o.locateCluster(cmd)
			if err == nil {
				err = controller.Pause(cmd.Context(), o.opts.Kubeconfig, o.opts.Context, name == "pause")
			}
			if err == nil {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), done)
			}
			return err
		},
	}
	o.spec.register(cmd)
	o.registerCluster(cmd)
	return cmd
}

// locateCluster is locate, and refuses a cluster that is not the spec's.
func (f *runFlags) locateCluster(cmd *cobra.Command) error {
	owner, err := f.locate(cmd)
	if err == nil && owner != "" {
		_, err = run.History(cmd.Context(), owner, f.opts)
	}
	return err
}

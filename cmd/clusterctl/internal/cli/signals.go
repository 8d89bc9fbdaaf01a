package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/clusterctl/clusterctl/cmd/clusterctl/internal/report"
)

// interruptible returns a context that ends at the first Ctrl-C, SIGTERM or SIGHUP. The second one ends the process.
func interruptible(cmd *cobra.Command) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(cmd.Context())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // nohup means it
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		if _, open := <-signals; !open {
			return
		}
		cancel(errors.New("interrupted"))
		cmd.PrintErrln("Interrupted: starting nothing new. Press Ctrl-C again to quit at once.")
		if _, open := <-signals; open {
			report.ClearProgress(cmd.ErrOrStderr())
			os.Exit(1) //nolint:forbidigo // the user has asked twice, and the lock expires by itself
		}
	}()
	return ctx, func() {
		signal.Stop(signals)
		close(signals)
		cancel(nil)
	}
}

// surviveBrokenPipes makes a write to a closed pipe an error instead of the end of the process. Ctrl-C ends the reader
// in `update --yes | tee log` at once, while we still have requests to finish and a lock to release.
func surviveBrokenPipes() {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
}

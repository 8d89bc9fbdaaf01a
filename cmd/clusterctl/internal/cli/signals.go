package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

// interruptible returns a context that ends at the first Ctrl-C or SIGTERM. The second one ends the process.
func interruptible(cmd *cobra.Command) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(cmd.Context())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		if _, open := <-signals; !open {
			return
		}
		cancel(errors.New("interrupted"))
		cmd.PrintErrln("Interrupted: starting nothing new. Press Ctrl-C again to quit at once.")
		if _, open := <-signals; open {
			os.Exit(1) //nolint:forbidigo // the user has asked twice, and the lock expires by itself
		}
	}()
	return ctx, func() {
		signal.Stop(signals)
		close(signals)
		cancel(nil)
	}
}

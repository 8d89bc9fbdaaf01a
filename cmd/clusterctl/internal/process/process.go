// Package process sets what holds for the whole process: how it takes signals, and what its libraries log.
package process

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/client-go/features"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // kubectl has this login built in too
	"k8s.io/klog/v2"

	"github.com/clusterctl/clusterctl/pkg/report/terminal"
)

// Interruptible returns a context that ends at the first Ctrl-C, SIGTERM or SIGHUP. The second one ends the process.
func Interruptible(cmd *cobra.Command) (context.Context, func()) {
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
			terminal.Of(cmd.ErrOrStderr()).Clear()
			os.Exit(1) //nolint:forbidigo // the user has asked twice, and the lock expires by itself
		}
	}()
	return ctx, func() {
		signal.Stop(signals)
		close(signals)
		cancel(nil)
	}
}

// SurviveBrokenPipes makes a write to a closed pipe an error instead of the end of the process. Ctrl-C ends the reader
// in `update --yes | tee log` at once, while we still have requests to finish and a lock to release.
func SurviveBrokenPipes() {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
}

// highestVerbosity is the last level at which client-go logs no bodies, which would show Secrets.
const highestVerbosity = 7

// RegisterVerbosity adds the flag -v to every command.
func RegisterVerbosity(root *cobra.Command) {
	verbosity := root.PersistentFlags().IntP("verbosity", "v", 0,
		"log details at `LEVEL`: 1 shows timings, 6 requests, and 7 their headers; bodies are never logged")
	root.PersistentFlags().IntVar(verbosity, "v", 0, "kubectl's spelling of --verbosity")
	_ = root.PersistentFlags().MarkHidden("v") // the flag exists
	root.PersistentPreRunE = func(*cobra.Command, []string) error {
		slog.SetDefault(slog.New(slog.DiscardHandler)) // for the log package too: Helm's library logs values there
		if *verbosity <= 0 {
			klog.SetLogger(klog.Logger{}) // what client-go would log, it also returns as an error
			return nil
		}
		// The first look at a feature gate logs them all at level 1, so take it while the level is still 0.
		features.FeatureGates().Enabled(features.WatchListClient)
		flags := flag.NewFlagSet("klog", flag.ContinueOnError)
		klog.InitFlags(flags)
		return flags.Set("v", strconv.Itoa(min(*verbosity, highestVerbosity)))
	}
}

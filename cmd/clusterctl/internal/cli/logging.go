package cli

import (
	"flag"
	"strconv"

	"github.com/spf13/cobra"
	"k8s.io/client-go/features"
	"k8s.io/klog/v2"
)

// highestVerbosity is the last level at which client-go logs no bodies, which would show Secrets.
const highestVerbosity = 7

func registerVerbosity(root *cobra.Command) {
	verbosity := root.PersistentFlags().IntP("verbosity", "v", 0, "log at this `LEVEL`: 1 timings, 6 requests, 7 their headers; bodies never")
	root.PersistentFlags().IntVar(verbosity, "v", 0, "kubectl's spelling of --verbosity")
	_ = root.PersistentFlags().MarkHidden("v") // the flag exists
	root.PersistentPreRunE = func(*cobra.Command, []string) error {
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

package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/clusterctl/clusterctl/pkg/planfile"
	"github.com/clusterctl/clusterctl/pkg/run"
	"github.com/clusterctl/clusterctl/upup"
)

const longestMessage = 1000

// runFlags are the flags of the commands that contact the targets. Each command registers those that it takes.
type runFlags struct {
	spec specFlag
	plan planfile.Flags
	opts run.Options
	wait bool
	outputFlags
}

func (f *runFlags) registerCluster(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.opts.Kubeconfig, "kubeconfig", "",
		"the kubeconfig `FILE` to use (default: the one that kubectl uses)")
	cmd.Flags().StringVar(&f.opts.Context, "context", "",
		"use the kubeconfig context `NAME` (default: the one in the spec, or else the current context)")
}

func (f *runFlags) registerConnection(cmd *cobra.Command) {
	f.registerCluster(cmd)
	cmd.Flags().IntVar(&f.opts.Parallelism, "parallelism", 32, "send at most `N` requests at once")
	cmd.Flags().BoolVar(&f.opts.Refresh, "refresh", false,
		"render and read everything again, without using the cache in the cluster")
}

func (f *runFlags) registerScope(cmd *cobra.Command) {
	registerChoice(cmd, &f.opts.Only, "only", "", "include only one `TARGET`", "", run.DNS, run.Kubernetes)
	cmd.Flags().Var(names{
		&f.opts.Addons,
	}, "addon", "include only the addon `NAME`, and no DNS records but those of its host names (repeatable)")
	cmd.Flags().Var(names{&f.opts.SkipAddons}, "skip-addon", "skip the addon `NAME` (repeatable)")
	cmd.Flags().Var(names{&f.opts.Tags}, "tag", "include only the addons with this `TAG` (repeatable)")
	cmd.Flags().Var(names{&f.opts.SkipTags}, "skip-tag", "skip the addons with this `TAG` (repeatable)")
}

// registerPlan adds the flags that every command takes which makes a plan of its own.
func (f *runFlags) registerPlan(cmd *cobra.Command) {
	f.spec.register(cmd)
	f.registerConnection(cmd)
	f.registerScope(cmd)
	f.registerFormat(cmd)
	cmd.Flags().BoolVar(&f.detailedExitCode, "detailed-exitcode", false, "exit with status 2 if changes are pending")
	cmd.Flags().StringSliceVar(&f.plan.LifecycleOverrides, "lifecycle-overrides", nil,
		"change how a type or an address is treated, with a `RULE` of the form TYPE=LIFECYCLE or ADDRESS=LIFECYCLE, "+
			"such as DNSRecord=Ignore")
}

func (f *runFlags) registerConsents(cmd *cobra.Command) {
	f.registerGrants(cmd)
	cmd.Flags().StringSliceVar(&f.opts.Regenerate, "regenerate", nil,
		"replace the generated passwords and certificates in the object or key at `ADDRESS[:KEY]`; an addon's name "+
			"replaces all of its generated values")
}

func (f *runFlags) registerGrants(cmd *cobra.Command) {
	f.registerConsent(cmd, upup.Adopt, "take over existing objects and records that clusterctl does not own")
	f.registerConsent(cmd, upup.ForceConflicts, "overwrite fields that someone else has changed")
	f.registerConsent(cmd, upup.AllowDestructive, "allow replacements and risky deletions")
	f.registerConsent(cmd, upup.AllowMassDeletion,
		"allow deleting over 30% of what clusterctl owns")
	f.registerConsent(cmd, upup.RemoveAdditions, "remove fields that people have added by hand")
}

func (f *runFlags) registerConsent(cmd *cobra.Command, consent upup.Consent, usage string) {
	cmd.Flags().StringSliceVar(f.plan.Consents()[consent], string(consent), nil,
		usage+"; to limit this, add = and the `ADDRESSES`")
	cmd.Flags().Lookup(string(consent)).NoOptDefVal = planfile.Everything
}

func (f *runFlags) registerExecution(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.wait, "wait", true,
		"wait until the changed objects are ready; turn this off with --wait=false")
	cmd.Flags().BoolVar(&f.opts.Logs, "logs", false, "if a workload or hook fails, show the end of its container's log")
	f.registerTimeout(cmd)
	f.registerMessage(cmd)
}

func (f *runFlags) registerRollbackOnFailure(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.opts.RollbackOnFailure, "rollback-on-failure", false,
		"roll each addon whose upgrade fails back to its last healthy state")
}

func (f *runFlags) registerMessage(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&f.opts.Message, "message", "m", "",
		"store this `TEXT` in the history as the reason for the change")
}

func (f *runFlags) registerTimeout(cmd *cobra.Command) {
	cmd.Flags().DurationVar(&f.opts.Timeout, "timeout", 5*time.Minute,
		"wait at most `DURATION` for each addon, and for the lock")
}

// parse reads the spec, and checks the flags.
func (f *runFlags) parse(cmd *cobra.Command) (spec *run.Spec, opts run.Options, err error) {
	if opts, err = f.options(cmd); err == nil {
		spec, err = f.spec.read(cmd)
	}
	return spec, opts, err
}

func (f *runFlags) options(cmd *cobra.Command) (opts run.Options, err error) {
	opts = f.opts
	opts.NoWait, opts.Events = !f.wait, sourceEvents(cmd)
	opts.Overrides, opts.Grants, err = f.plan.Parse()
	switch {
	case err != nil:
	case opts.Parallelism < 1:
		err = errors.New("--parallelism must be at least 1")
	case len(opts.Message) > longestMessage:
		err = fmt.Errorf("--message has %d bytes, and the limit is %d", len(opts.Message), longestMessage)
	case opts.Timeout <= 0 && cmd.Flags().Changed("timeout"):
		err = errors.New("--timeout must be positive, such as 90s or 10m")
	}
	return opts, err
}

// names is a flag's list of names. Unlike pflag's, it keeps an empty one, as an unset variable gives: to drop that
// would widen the run to everything.
type names struct{ list *[]string }

func (n names) String() string { return strings.Join(*n.list, ",") }
func (n names) Type() string   { return "strings" }

func (n names) Set(text string) error {
	*n.list = append(*n.list, strings.Split(text, ",")...)
	return nil
}

// once is a flag's value that refuses a second, different one. Otherwise the first would be passed over in silence.
type once struct {
	pflag.Value
	given bool
}

// refuseRepeats guards the flags that say what to act on, in cmd and all below it.
func refuseRepeats(cmd *cobra.Command) {
	for _, name := range []string{"file", "context", "kubeconfig", "only", "to", "address"} {
		if flag := cmd.Flags().Lookup(name); flag != nil {
			flag.Value = &once{Value: flag.Value}
		}
	}
	for _, child := range cmd.Commands() {
		refuseRepeats(child)
	}
}

func (o *once) Set(value string) error {
	if o.given && value != o.String() {
		return fmt.Errorf("it is already %q, and takes one value: run the command once for each", o.String())
	}
	o.given = true
	return o.Value.Set(value)
}

// choice is a flag's value that must be one of a few words.
type choice struct {
	value   *string
	allowed []string
}

func registerChoice(cmd *cobra.Command, value *string, name, shorthand, usage, initial string, allowed ...string) {
	*value = initial
	cmd.Flags().VarP(choice{value, allowed}, name, shorthand, usage+": "+strings.Join(allowed, ", "))
	// The flag exists.
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp))
}

func (c choice) String() string { return *c.value }
func (c choice) Type() string   { return "string" }

func (c choice) Set(word string) error {
	if word == "ut" || strings.HasPrefix(word, "ut=") { // Terraform's -out, read as -o ut
		return errors.New("write --out with two hyphens")
	}
	if !slices.Contains(c.allowed, word) {
		return fmt.Errorf("use one of %s", strings.Join(c.allowed, ", "))
	}
	*c.value = word
	return nil
}

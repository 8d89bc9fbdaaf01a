package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/clusterctl/clusterctl/upup"
)

// The targets' names, in plans and for --only.
const (
	kubernetesTarget = "kubernetes"
	dnsTarget        = "dns"
)

// connectFlags say how to reach the targets.
type connectFlags struct {
	kubeconfig, context string
	parallelism         int
}

func (f *connectFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.kubeconfig, "kubeconfig", "", "the kubeconfig `FILE` (default: as for kubectl)")
	cmd.Flags().StringVar(&f.context, "context", "", "the kubeconfig context's `NAME` (default: the spec's, or the current one)")
	cmd.Flags().IntVar(&f.parallelism, "parallelism", 32, "send at most `N` requests at once")
}

// planFlags are the choices that shape a plan. Each consent holds addresses, or everything.
type planFlags struct {
	only                                    string
	overrides                               []string
	adopt, forceConflicts, allowDestructive []string
}

// everything is the value of a consent flag that is given bare.
const everything = "all"

func (f *planFlags) register(cmd *cobra.Command) {
	f.registerScope(cmd)
	registerConsent(cmd, &f.adopt, upup.Adopt, "take over records and objects that exist but are not ours")
	registerConsent(cmd, &f.forceConflicts, upup.ForceConflicts, "put back fields that someone else has changed")
	registerConsent(cmd, &f.allowDestructive, upup.AllowDestructive, "allow replacements and risky deletions")
}

func (f *planFlags) registerOnly(cmd *cobra.Command) {
	registerChoice(cmd, &f.only, "only", "", "contact just this `TARGET`", "", dnsTarget, kubernetesTarget)
}

func (f *planFlags) registerScope(cmd *cobra.Command) {
	f.registerOnly(cmd)
	cmd.Flags().StringSliceVar(&f.overrides, "lifecycle-overrides", nil,
		"give tasks another lifecycle, as `TYPE-or-ADDRESS=LIFECYCLE`, such as DNSRecord=Ignore")
}

func registerConsent(cmd *cobra.Command, addresses *[]string, consent upup.Consent, usage string) {
	cmd.Flags().StringSliceVar(addresses, string(consent), nil, usage+": all of them, or with = just these `ADDRESSES`")
	cmd.Flags().Lookup(string(consent)).NoOptDefVal = everything
}

func (f *planFlags) options() (upup.PlanOptions, error) {
	opts := upup.PlanOptions{Overrides: map[string]upup.Lifecycle{}, Types: []string{"DNSRecord", "Manifest", "EtcdEndpoint"}}
	for _, override := range f.overrides {
		selector, name, found := strings.Cut(override, "=")
		if !found {
			return opts, fmt.Errorf("--lifecycle-overrides %q: write TYPE-or-ADDRESS=LIFECYCLE, such as DNSRecord=Ignore", override)
		}
		lifecycle, err := upup.ParseLifecycle(strings.TrimSpace(name))
		if err != nil {
			return opts, fmt.Errorf("--lifecycle-overrides: %w", err)
		}
		opts.Overrides[strings.TrimSpace(selector)] = lifecycle
	}
	for _, flag := range []struct {
		consent   upup.Consent
		addresses []string
	}{{upup.Adopt, f.adopt}, {upup.ForceConflicts, f.forceConflicts}, {upup.AllowDestructive, f.allowDestructive}} {
		for _, address := range flag.addresses {
			switch address = strings.TrimSpace(address); {
			case address == everything || address == "true":
				opts.Grants = append(opts.Grants, upup.Grant{Consent: flag.consent})
			case address == "false":
			case !strings.Contains(address, "/"):
				return opts, fmt.Errorf("--%s: %q is not an address: copy one from the plan, such as Service/kube-system/kube-dns", flag.consent, address)
			default:
				opts.Grants = append(opts.Grants, upup.Grant{Consent: flag.consent, Address: upup.Key(address)})
			}
		}
	}
	return opts, nil
}

// executeFlags tune the making of changes.
type executeFlags struct {
	wait    bool
	timeout time.Duration
}

func (f *executeFlags) register(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.wait, "wait", true, "wait until what was changed is ready")
	cmd.Flags().DurationVar(&f.timeout, "timeout", 5*time.Minute, "give up on the changes, or on waiting for the lock, after this `DURATION`")
}

func (f *executeFlags) check() error {
	if f.timeout <= 0 {
		return errors.New("--timeout must be positive, such as 90s or 10m")
	}
	return nil
}

// choice is a flag's value that must be one of a few words.
type choice struct {
	value   *string
	allowed []string
}

func registerChoice(cmd *cobra.Command, value *string, name, shorthand, usage, initial string, allowed ...string) {
	*value = initial
	cmd.Flags().VarP(choice{value, allowed}, name, shorthand, usage+": "+strings.Join(allowed, ", "))
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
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

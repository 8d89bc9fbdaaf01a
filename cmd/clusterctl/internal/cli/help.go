package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const rootHelp = `clusterctl installs and upgrades what runs on a Kubernetes cluster: Helm charts, kustomizations and
plain manifests, together with their DNS records. You describe them in one file, the spec, which is
cluster.yaml by default. clusterctl shows you a plan before it changes anything, and stores a
history that you can roll back to.`

const rootExample = `  # Write a spec, preview its changes, then make them.
  clusterctl init --name prod.example.com --zone example.com
  clusterctl update
  clusterctl update --yes

  # Try the same on a temporary local cluster.
  clusterctl sandbox -- clusterctl update --yes`

const (
	otherCommands = "Other commands:"
	helpWidth     = 100
	// shortFlagList is the most flags that are easier to read as one list than in sections.
	shortFlagList = 14
)

// Commands are listed in the order in which people need them.
func init() { cobra.EnableCommandSorting = false }

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
	}
	root.AddCommand(commands...)
}

// printUsage stands in for cobra's template, which neither wraps flags nor sorts them into sections.
func printUsage(cmd *cobra.Command) error {
	var text strings.Builder
	text.WriteString("Usage:\n")
	if cmd.Runnable() {
		fmt.Fprintf(&text, "  %s\n", cmd.UseLine())
	}
	if cmd.HasAvailableSubCommands() {
		fmt.Fprintf(&text, "  %s COMMAND\n", cmd.CommandPath())
	}
	if cmd.HasExample() {
		fmt.Fprintf(&text, "\nExamples:\n%s\n", cmd.Example)
	}
	heading := ""
	for _, child := range cmd.Commands() {
		if !child.IsAvailableCommand() {
			continue
		}
		if title := cmp.Or(child.GroupID, "Commands:"); title != heading {
			heading = title
			fmt.Fprintf(&text, "\n%s\n", heading)
		}
		fmt.Fprintf(&text, "  %-*s %s\n", child.NamePadding(), child.Name(), child.Short)
	}
	text.WriteString(flagHelp(cmd))
	if cmd.HasAvailableInheritedFlags() {
		text.WriteString("\nGlobal flags:\n" + cmd.InheritedFlags().FlagUsagesWrapped(helpWidth))
	}
	if cmd.HasAvailableSubCommands() {
		fmt.Fprintf(&text, "\nRun \"%s COMMAND --help\" for a command's examples and flags.\n", cmd.CommandPath())
	}
	_, err := io.WriteString(cmd.OutOrStderr(), text.String())
	return err
}

// flagSections divide a long list of flags. The first takes the flags that no other section names.
var flagSections = []struct {
	title string
	names []string
}{
	{"Flags:", nil},
	{"Flags that choose the spec and the cluster:", []string{
		"file", "var", "var-file", "secret-var-file", "kubeconfig", "context", "cluster", "skip-cluster", "stage",
	}},
	{"Flags that choose a part of the cluster:", []string{
		"addon", "skip-addon", "tag", "skip-tag", "only", "lifecycle-overrides",
	}},
	{"Flags that allow a risky change:", []string{
		"adopt", "force-conflicts", "allow-destructive", "allow-mass-deletion", "remove-additions", "regenerate",
	}},
}

// flagHelp describes a command's own flags.
func flagHelp(cmd *cobra.Command) string {
	count := 0
	cmd.LocalFlags().VisitAll(func(*pflag.Flag) { count++ })
	sets := make([]pflag.FlagSet, len(flagSections))
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		home := 0
		for i, section := range flagSections {
			if count > shortFlagList && slices.Contains(section.names, flag.Name) {
				home = i
			}
		}
		sets[home].AddFlag(flag)
	})
	var text strings.Builder
	for i, section := range flagSections {
		if sets[i].HasAvailableFlags() {
			fmt.Fprintf(&text, "\n%s\n%s", section.title, sets[i].FlagUsagesWrapped(helpWidth))
		}
	}
	return text.String()
}

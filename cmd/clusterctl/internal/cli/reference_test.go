package cli

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	udiff "github.com/aymanbagabas/go-udiff"
	"github.com/spf13/cobra"
)

var rewrite = flag.Bool("update", false, "rewrite the generated files")

// commandsUnder lists the commands that help shows, each before its own.
func commandsUnder(parent *cobra.Command) []*cobra.Command {
	var commands []*cobra.Command
	for _, cmd := range parent.Commands() {
		if cmd.IsAvailableCommand() {
			commands = append(append(commands, cmd), commandsUnder(cmd)...)
		}
	}
	return commands
}

// TestGenerated is also the generator: `make generate` runs it with -update.
func TestGenerated(t *testing.T) {
	const path = "../../../../docs/reference/commands.md"
	want := commandReference(newRootCommand())
	if *rewrite {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if got, _ := os.ReadFile(path); string(got) != want {
		t.Errorf("%s is out of date: run `make generate`\n%s", path,
			udiff.Unified("checked in", "generated", string(got), want))
	}
}

func commandReference(root *cobra.Command) string {
	var page strings.Builder
	block := func(language, text string) {
		if text != "" {
			fmt.Fprintf(&page, "\n```%s\n%s\n```\n", language,
				strings.ReplaceAll("\n"+strings.TrimRight(text, "\n"), "\n  ", "\n")[1:])
		}
	}
	fmt.Fprintf(&page, "# Commands\n\n<!-- Generated from cmd/clusterctl/internal/cli by `make generate`. -->\n\n%s\n",
		root.Long)
	for _, group := range root.Groups() {
		fmt.Fprintf(&page, "\n%s\n\n| Command | What it does |\n|---|---|\n", group.Title)
		for _, cmd := range root.Commands() {
			if cmd.GroupID == group.ID {
				fmt.Fprintf(&page, "| [`%s`](#clusterctl-%s) | %s |\n", cmd.CommandPath(), cmd.Name(), cmd.Short)
			}
		}
	}
	if root.HasAvailablePersistentFlags() {
		page.WriteString("\nEvery command takes this flag:\n")
		block("text", root.PersistentFlags().FlagUsagesWrapped(helpWidth))
	}
	for _, cmd := range commandsUnder(root) {
		fmt.Fprintf(&page, "\n## %s\n\n%s.\n", cmd.CommandPath(), cmd.Short)
		block("sh", cmd.Example)
		usage := strings.TrimSpace(cmd.UseLine()+"\n\n"+cmd.Long) + "\n" + flagHelp(cmd)
		fmt.Fprintf(&page, "\n```text\n%s```\n", usage)
	}
	return page.String()
}

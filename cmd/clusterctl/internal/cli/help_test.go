package cli

import (
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func TestEveryCommandHasAGroupAndAnExample(t *testing.T) {
	root := newRootCommand()
	for _, cmd := range commandsUnder(root) {
		if cmd.Short == "" || !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s needs a Short, and an Example that runs it", cmd.CommandPath())
		}
		if cmd.Parent() == root && !root.ContainsGroup(cmd.GroupID) {
			t.Errorf("%s is in no group", cmd.CommandPath())
		}
	}
}

var (
	// An invocation ends at a pipe, a redirection or a closing parenthesis.
	invocation = regexp.MustCompile(`(?m)(?:^ +|\| |<\()clusterctl ((?:"[^"]*"|[^"|>)\n])*?)(?: [|>]|\)|$)`)
	shellWord  = regexp.MustCompile(`"[^"]*"|'[^']*'|\S+`)
)

func TestEveryExampleParses(t *testing.T) {
	root := newRootCommand()
	for _, cmd := range append(commandsUnder(root), root) {
		// The sandbox's command goes on a line of its own, so that it is checked too.
		found := invocation.FindAllStringSubmatch(strings.ReplaceAll(cmd.Example, " -- ", "\n  "), -1)
		if want := strings.Count(cmd.Example, "clusterctl ") - strings.Count(cmd.Example,
			`"clusterctl `); len(found) != want {
			t.Errorf("%s: found %d of %d examples", cmd.CommandPath(), len(found), want)
		}
		for _, match := range found {
			if err := parseExample(shellWord.FindAllString(match[1], -1)); err != nil {
				t.Errorf("clusterctl %s: %v", match[1], err)
			}
		}
	}
}

func parseExample(words []string) error {
	cmd, rest, err := newRootCommand().Find(words)
	if err == nil {
		err = cmd.ParseFlags(rest)
	}
	if err == nil {
		err = cmd.ValidateArgs(cmd.Flags().Args())
	}
	if err == nil {
		err = cmd.ValidateFlagGroups()
	}
	return err
}

func TestHelpShowsEveryCommandAndFlagOnce(t *testing.T) {
	root := newRootCommand()
	for _, cmd := range append(commandsUnder(root), root) {
		help := cmd.UsageString()
		once := func(pattern string) {
			if n := len(regexp.MustCompile(pattern).FindAllString(help, -1)); n != 1 {
				t.Errorf("the help of %s matches %s %d times:\n%s", cmd.CommandPath(), pattern, n, help)
			}
		}
		for _, child := range cmd.Commands() {
			once(`(?m)^  ` + child.Name() + `  `)
		}
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if !flag.Hidden {
				once(`(?m)^  (-\w,|   ) --` + flag.Name + ` `)
			}
		})
	}
}

func TestFlagSectionsNameRealFlags(t *testing.T) {
	update := newUpdateCommand()
	for _, section := range flagSections {
		for _, name := range section.names {
			if update.Flags().Lookup(name) == nil {
				t.Errorf("update has no --%s", name)
			}
		}
	}
}

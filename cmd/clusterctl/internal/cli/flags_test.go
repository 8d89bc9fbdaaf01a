package cli

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"pgregory.net/rapid"

	"github.com/clusterctl/clusterctl/pkg/planfile"
	"github.com/clusterctl/clusterctl/pkg/report"
	"github.com/clusterctl/clusterctl/upup"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line, parsed later, can still choose another
	m.Run()
}

func TestAFlagThatSaysWhatToActOnTakesOneValue(t *testing.T) {
	for i, cmd := range commandsUnder(newRootCommand()) {
		for _, name := range []string{"file", "context", "kubeconfig", "only"} {
			for second, accepted := range map[string]bool{"dns": true, "kubernetes": false} {
				err := commandsUnder(newRootCommand())[i].ParseFlags([]string{"--" + name, "dns", "--" + name, second})
				if cmd.Flag(name) != nil && (err == nil) != accepted {
					t.Errorf("%s --%s dns --%[2]s %s: %v", cmd.CommandPath(), name, second, err)
				}
			}
		}
	}
}

// finding is a task that stands for what its target found, and findings is that target.
type (
	finding  struct{ upup.Step }
	findings struct {
		all     []finding
		written map[upup.Key]upup.Action
	}
)

func (f finding) Meta() upup.Meta { return upup.Meta{Key: f.Address} }

func (f findings) Plan(context.Context, []upup.Change[finding]) (survey upup.Survey[finding], _ error) {
	for _, found := range f.all {
		found.Guards = slices.Clone(found.Guards)
		survey.Changes = append(survey.Changes, upup.Change[finding]{Task: found, Step: found.Step})
	}
	return survey, nil
}

func (f findings) Apply(_ context.Context, batch []upup.Change[finding]) []error {
	f.written[batch[0].Address] = batch[0].Action
	return []error{nil}
}

func (findings) Ready(context.Context, upup.Change[finding]) ([]string, error) { return nil, nil }

// drawFindings gives runs of steps under each kind of guard, with names that are hard to put on a command line.
func drawFindings(t *rapid.T) []finding {
	adopt, force := upup.Guard{Consent: upup.Adopt, Reason: "foreign"}, upup.Guard{
		Consent: upup.ForceConflicts, Reason: "edited",
	}
	risky, data := upup.Guard{Consent: upup.AllowDestructive, Reason: "risky"}, upup.Guard{
		Consent: upup.AllowDestructive, Reason: "data", Keep: true,
	}
	kinds := []upup.Step{
		{Owned: true},
		{Action: upup.Create},
		{Action: upup.Update, Guards: []upup.Guard{adopt}},
		{Action: upup.Update, Owned: true, Guards: []upup.Guard{force}},
		{Action: upup.Replace, Owned: true, Guards: []upup.Guard{risky}},
		{Action: upup.Replace, Guards: []upup.Guard{adopt, force, risky}},
		{Action: upup.Delete, Owned: true},
		{Action: upup.Delete, Owned: true, Guards: []upup.Guard{risky}},
		{Action: upup.Delete, Owned: true, Guards: []upup.Guard{data}},
		{Action: upup.Delete, Owned: true, Guards: []upup.Guard{risky, data}},
		{Action: upup.Delete, Owned: true, Guards: []upup.Guard{{Reason: "never", Keep: true}}},
	}
	odd := []string{"", "", ",all", " ", "'", `"`, "*", "\r\n", "\u202e", "é", "$x", "+", "%2C", "="}
	var all []finding
	for range rapid.IntRange(1, 6).Draw(t, "runs") {
		step, suffix := rapid.SampledFrom(kinds).Draw(t, "kind"), rapid.SampledFrom(odd).Draw(t, "suffix")
		if step.Action == upup.Delete && len(all) > 0 && rapid.Bool().Draw(t, "encloses") {
			step.CascadesTo = []upup.Key{all[len(all)-1].Address}
		}
		for range rapid.SampledFrom([]int{1, 2, 20, 130}).Draw(t, "length") {
			step.Address = upup.Key(fmt.Sprint("Kind/", len(all), suffix))
			all = append(all, finding{step})
		}
	}
	return all
}

func planWith(t *rapid.T, target findings, args []string) *upup.Plan {
	var f runFlags
	cmd := &cobra.Command{}
	f.registerConsents(cmd)
	if err := cmd.ParseFlags(args); err != nil || cmd.Flags().NArg() > 0 {
		t.Fatalf("%q: %v", args, err)
	}
	_, grants, err := f.plan.Parse()
	if err != nil {
		t.Fatal(err)
	}
	graph, _ := upup.NewGraph(nil)
	plan, err := upup.NewPlan(t.Context(), graph, upup.PlanOptions{Grants: grants}, upup.Bind("test", target, 1))
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

// hintsOf returns the flags that each kind of hint suggests. A folded plan has them only at its end, so that the
// refusals of many steps can stand once.
func hintsOf(t *rapid.T, plan *upup.Plan) map[string][]string {
	var text, full, data strings.Builder
	var parsed struct{ Refusals []struct{ Hint string } }
	if report.Text(&text, plan, report.Style{}) != nil || report.Text(&full, plan, report.Style{Full: true}) != nil ||
		report.JSON(&data, plan, nil) != nil || json.Unmarshal([]byte(data.String()), &parsed) != nil {
		t.Fatal("no report")
	}
	hints := map[string][]string{}
	for _, refusal := range parsed.Refusals {
		hints["JSON"] = append(hints["JSON"], refusal.Hint)
	}
	shellWord := regexp.MustCompile(`^--[a-z-]+(=[\w/%,]+|='[\w/%,*]+')?$`)
	for _, match := range slices.Concat(
		regexp.MustCompile(`(to allow it): (.*)`).FindAllStringSubmatch(text.String(), -1),
		regexp.MustCompile(`\((needs) (.*)\)\n`).FindAllStringSubmatch(full.String(), -1),
	) {
		for word := range strings.FieldsSeq(match[2]) {
			if !shellWord.MatchString(word) {
				t.Fatalf("a shell would not take %s as it is", word)
			}
			hints[match[1]] = append(hints[match[1]], strings.ReplaceAll(word, "'", ""))
		}
	}
	return hints
}

func TestFollowingTheHintsMakesExactlyTheChangesShown(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		all := drawFindings(t)
		var given []string // allowing what is kept can itself make the deletions too many
		for _, found := range rapid.SliceOfN(rapid.SampledFrom(all), 0, 4).Draw(t, "given") {
			given = append(given, "--allow-destructive="+planfile.Escape(found.Address))
		}
		shown := planWith(t, findings{all: all}, given)
		want := map[upup.Key]upup.Action{}
		for _, step := range shown.Changes() {
			want[step.Address] = step.Action
		}
		hints := hintsOf(t, shown)
		if shown.Refused() != (len(hints) == 3) {
			t.Fatalf("refused is %v, with the hints %q", shown.Refused(), hints)
		}
		for where, flags := range hints {
			target := findings{all, map[upup.Key]upup.Action{}}
			_, err := planWith(t, target, slices.Concat(given, flags)).Execute(t.Context(), upup.ExecuteOptions{
				Parallelism: 1,
			})
			if err != nil || !maps.Equal(want, target.written) {
				t.Fatalf("%s %q: %v; shown %q, written %q", where, flags, err, want, target.written)
			}
		}
	})
}

package report

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/clusterctl/clusterctl/upup"
)

// several returns n steps like the one given, whose addresses end in their numbers.
func several(n int, like upup.Step) (steps []*upup.Step) {
	for i := range n {
		step := like
		step.Address += upup.Key(fmt.Sprint(i))
		steps = append(steps, &step)
	}
	return steps
}

func textOf(t fataler, style Style, steps ...*upup.Step) string {
	var out strings.Builder
	if err := Text(&out, planOf(steps...), style, "closing"); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func change(path, before, after string) upup.Field {
	return upup.Field{Path: path, Before: str(before), After: str(after)}
}

func TestFold(t *testing.T) {
	label, hidden := change("metadata.labels.v", "1", "2"), upup.Value{Kind: upup.Sensitive}
	relabelled := func(n int, address upup.Key) []*upup.Step {
		return several(n, upup.Step{Address: address, Action: upup.Update, Fields: []upup.Field{label}})
	}
	for name, c := range map[string]struct {
		steps []*upup.Step
		want  string
	}{
		"new objects by kind, bar those that deserve a look": {slices.Concat(
			several(40, upup.Step{Address: "Service/a-long-namespace/name-", Action: upup.Create, Fields: []upup.Field{
				label,
			}}),
			[]*upup.Step{
				{Address: "Secret/a/b", Action: upup.Create, Unverified: "its namespace is new"},
				{Address: "ClusterRole/c", Action: upup.Create, Access: "reads secrets", Fields: []upup.Field{label}},
				{Address: "Service/a/gone", Action: upup.Create, Drift: true, Why: "someone deleted it"},
				{Address: "Service/a/old", Action: upup.Delete},
			}), `
  - Service/a/old
  + Service/a/gone  # someone deleted it
  + ClusterRole/c
        access: reads secrets
folded
  + Secret/a/b
  + 40 Service: a-long-namespace/name-0, a-long-namespace/name-1, a-long-namespace/name-2 and 37 more
    unverified (1 of these changes): its namespace is new`},

		"the same change once, but not on what has drifted": {slices.Concat(relabelled(2, "A/"),
			relabelled(3, "B.example.com/"), []*upup.Step{
				{
					Address: "Deployment/d", Action: upup.Update, Effects: []string{"restarts its pod"},
					Fields: []upup.Field{label, change("spec.template.metadata.labels.v", "1", "2"),
						change("spec.x.metadata.labels.v", "1", "3")},
				},
				{Address: "A/edited", Action: upup.Update, Drift: true, Fields: []upup.Field{label}},
			}), `
  ~ A/edited
      ~ metadata.labels.v: "1" -> "2"
  ~ Deployment/d
      ~ spec.x.metadata.labels.v: "1" -> "3"
        effect: restarts its pod
folded
  ~ 6 objects: 3 B, 2 A, 1 Deployment
      ~ metadata.labels.v: "1" -> "2"  # also under spec.template`},

		"arguments need no context": {[]*upup.Step{{
			Address: "Deployment/d", Action: upup.Update, Why: "the spec changed", Restarts: 1,
			Effects: []string{"restarts its pod"},
			Fields: []upup.Field{
				{Path: "args", Before: raw(`["--` + strings.Repeat("a", 80) + `","--b=1"]`),
					After: raw(`["--` + strings.Repeat("a", 80) + `","--b=2"]`)},
			},
		}}, `
  ~ Deployment/d  # the spec changed; restarts its pod
      ~ args:
          - - --b=1
          + - --b=2`},

		"two are not many": {relabelled(2, "A/"), `
  ~ A/0
      ~ metadata.labels.v: "1" -> "2"
  ~ A/1
      ~ metadata.labels.v: "1" -> "2"`},

		"hidden values are not taken for the same": {several(3, upup.Step{
			Address: "Secret/", Action: upup.Update, Fields: []upup.Field{
				{Path: "data.k", Before: hidden, After: hidden},
			},
		}), `
  ~ Secret/0
  ~ Secret/1
  ~ Secret/2
        each of these 3:
      ~ data.k: (sensitive) -> (sensitive)`},

		"what is kept shares its flag": {[]*upup.Step{
			{Address: "A/a", Kept: "data", KeptFor: []upup.Key{"A/a"}},
			{Address: "A/b", Kept: "data", KeptFor: []upup.Key{"A/b"}},
			{Address: "A/c", Kept: "data", KeptFor: []upup.Key{"A/c"}},
			{Address: "B/hooked", Kept: "its hook", KeptFor: []upup.Key{"Job/hook"}},
			{Address: "B/protected", Kept: "protected"},
		}, `
  ! A/a
  ! A/b
  ! A/c
        each of these 3:
        kept: data
        to delete it: --allow-destructive=ADDRESS
  ! B/hooked
        kept: its hook
        to delete it: --allow-destructive=Job/hook
  ! B/protected
        kept: protected`},

		"a schema": {slices.Concat(
			several(2, upup.Step{
				Address: "CRD/", Action: upup.Update, Fields: []upup.Field{
					{Path: "a", Routine: true}, {Path: "b", Routine: true},
				},
			}),
			[]*upup.Step{
				{Address: "CRD/x", Action: upup.Update, Effects: []string{"removes the version v1"},
					Fields: []upup.Field{
						{Path: "a", Routine: true},
					}},
			}), `
  ~ CRD/x
        effect: removes the version v1
folded
  ~ 3 CRD: 0, 1, x
      ~ 5 fields of the schema`},

		"hooks by event, in order": {[]*upup.Step{
			{Address: "Job.batch/a/check@post", Action: upup.Create, Schedule: upup.Schedule{Hook: "post-upgrade"}},
			{Address: "ServiceAccount/a/setup@pre", Action: upup.Create, Schedule: upup.Schedule{Hook: "pre-upgrade"}},
			{Address: "ClusterRole.rbac/setup@pre", Action: upup.Create, Schedule: upup.Schedule{Hook: "pre-upgrade"},
				Access: "reads secrets"},
			{Address: "Job.batch/a/migrate@pre", Action: upup.Create, Schedule: upup.Schedule{Hook: "pre-upgrade"}},
		}, `
  ! pre-upgrade hooks, in order:
      + setup: ServiceAccount, ClusterRole
            access: reads secrets
      + Job.batch/a/migrate@pre
  ! post-upgrade hooks, in order:
      + Job.batch/a/check@post`},

		"long lines": {[]*upup.Step{{Address: "A/a", Action: upup.Update, Fields: []upup.Field{
			change("text", strings.Repeat("é", 200)+"1"+strings.Repeat("b", 200),
				strings.Repeat("é", 200)+"22"+strings.Repeat("b", 200)),
			change("json", `{"a":1,"b":2,"c":3,"d":4,"e":"`+strings.Repeat("x", 200)+`"}`,
				`{"a":0,"b":2,"c":3,"d":4,"e":"`+strings.Repeat("x", 200)+`"}`),
		}}}, `
  ~ A/a
      ~ text: ` + fmt.Sprintf(`"…%s1%s…" -> "…%[1]s22%[2]s…"`, strings.Repeat("é", 40), strings.Repeat("b", 40)) + `
      ~ json:
            {
          -   "a": 1,
          +   "a": 0,
              "b": 2,
              "c": 3,
              "d": 4,
            ...`},
	} {
		var out strings.Builder
		s := fold("", c.steps, perKind)
		renderBlocks(&out, Style{}, block{entries: slices.Concat(s.destructive, s.changes)}, block{
			title: "folded", entries: s.routine,
		})
		if diff := cmp.Diff(c.want+"\n", strings.ReplaceAll(out.String(), "\n\n", "\n")); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestOverview(t *testing.T) {
	fresh := func(path, version string) upup.Field { return upup.Field{Path: path, After: str(version)} }
	got := overview(groupsOf(planOf(
		&upup.Step{Group: "addon a", Action: upup.Create, Versions: []upup.Field{
			fresh("chart c", "2"), fresh("image new", "1"),
		}},
		&upup.Step{Group: "addon a", Action: upup.Update, Restarts: 2, Versions: []upup.Field{
			change("chart c", "1", "2"), change("image app", "1", "2"),
		}},
		&upup.Step{Group: "addon a", Action: upup.Replace, Restarts: 1, Guards: []upup.Guard{{}},
			Versions: []upup.Field{
				change("image app", "1", "2"),
			}},
		&upup.Step{Group: "addon quiet", Kept: "data"},
		&upup.Step{Group: "zone z", Action: upup.Delete},
	)), nil)
	want := []string{
		"addon a: 1 to create, 1 to update, 1 to replace; 1 refused; chart c 1 -> 2; images app 1 -> 2, new 1; " +
			"restarts 3 pods", "zone z: 1 to delete",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestOnlyALongPlanIsFolded(t *testing.T) {
	creation := upup.Step{Address: "A/", Group: "large", Action: upup.Create, Fields: []upup.Field{
		{Path: "data", After: str("routine")},
	}}
	creation.After = upup.Document{"apiVersion": "v1", "spec": "the rest"}
	small := &upup.Step{Address: "A/a", Group: "small", Action: upup.Create, Fields: []upup.Field{
		{Path: "data", After: str("wanted")},
	}}
	if got := textOf(t, Style{}, several(20, creation)...); strings.Count(got, `"routine"`) != 20 ||
		!strings.HasSuffix(got, "closing\n") {
		t.Errorf("a small plan:\n%s", got)
	}
	long := append(several(85, creation), small)
	if got := textOf(t, Style{}, long...); strings.Contains(got, `"routine"`) || !strings.Contains(got, `"wanted"`) ||
		!strings.HasSuffix(got, "--full.\n") {
		t.Errorf("a long plan:\n%s", got)
	}
	if got := textOf(t, Style{Full: true}, long...); strings.Count(got, "the rest") != 85 ||
		strings.Contains(got, "--full") {
		t.Errorf("in full:\n%s", got)
	}
}

func TestManyNewAddonsGetALineEach(t *testing.T) {
	var steps []*upup.Step
	for i := range 200 {
		steps = append(steps, &upup.Step{Address: upup.Key(fmt.Sprintf("K%d.example.com/a", i/20)),
			Group: fmt.Sprint(i % 20), Action: upup.Create})
	}
	steps = append(steps, &upup.Step{Address: "A/one", Group: "small", Action: upup.Create}, &upup.Step{
		Address: "B/two", Group: "small", Action: upup.Create,
	})
	got := textOf(t, Style{}, steps...)
	if strings.Count(got, "  + 10 objects: 1 K0, 1 K1, 1 K2, 1 K3, 1 K4, 1 K5, 1 K6, 1 K7, 1 K8, 1 K9\n") != 20 ||
		!strings.Contains(got, "  + A/one\n  + B/two\n") {
		t.Error(got)
	}
}

func TestFoldingHidesNothingThatDeservesALook(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		steps := several(100, upup.Step{Address: "A/filler", Action: upup.Create})
		var wanted []string
		for i := range rapid.IntRange(1, 40).Draw(t, "steps") {
			field := change("f", "old", rapid.SampledFrom([]string{"one", "two", "three"}).Draw(t, "value"))
			step := &upup.Step{Address: upup.Key(fmt.Sprintf("A/%d.", i)), Action: upup.Update, Fields: []upup.Field{
				field,
			}}
			traits := []func(){
				func() { step.Action = upup.Delete }, func() { step.Action = upup.Replace }, func() {
					step.Adopts = true
				}, func() { step.Drift = true },
				func() { step.Hook = "pre-install" }, func() { step.Access = "all" }, func() {
					step.Guards = []upup.Guard{{Consent: upup.ForceConflicts, Granted: true}}
				},
				func() { step.Warnings = []string{"careful"} },
			}
			step.Action = rapid.SampledFrom([]upup.Action{upup.Create, upup.Update}).Draw(t, "action")
			for _, trait := range rapid.SliceOfN(rapid.IntRange(0, len(traits)-1), 0, 2).Draw(t, "traits") {
				traits[trait]()
				wanted = append(wanted, string(step.Address))
			}
			if steps = append(steps, step); step.Action != upup.Create {
				wanted = append(wanted, field.After.Text)
			}
		}
		full := textOf(t, Style{Full: true}, steps...)
		var page strings.Builder
		if err := Markdown(&page, planOf(steps...), Style{}); err != nil {
			t.Fatal(err)
		}
		for _, got := range []string{textOf(t, Style{}, steps...), page.String()} {
			for _, text := range wanted {
				if !strings.Contains(got, text) || strings.Contains(got, "filler99") {
					t.Fatalf("%s is missing, or nothing is folded:\n%s", text, got)
				}
			}
		}
		if textOf(t, Style{Full: true}, steps...) != full {
			t.Fatal("folding changed the plan")
		}
	})
}

func TestALongValueShowsOnlyWhatChanged(t *testing.T) {
	var before, after strings.Builder
	for i := range 100_000 {
		fmt.Fprintln(&before, "line", i)
		fmt.Fprintln(&after, "line", i, strings.Repeat("changed", 1-min(i%100, 1)))
	}
	lines := lineDiff(before.String(), strings.ReplaceAll(after.String(), " \n", "\n"))
	if marked := slices.DeleteFunc(lines, func(l line) bool { return l.mark == unmarked }); len(marked) != 2000 {
		t.Errorf("%d lines are marked for 1,000 that changed", len(marked))
	}
}

func TestAnAppendedLineIsTheOnlyChange(t *testing.T) {
	want := []line{{depth: 2, text: "a"}, {depth: 2, mark: added, tone: green, text: "b"}}
	for _, end := range []string{"", "\n"} {
		if got := lineDiff("a"+end, "a\nb"+end); !slices.Equal(got, want) {
			t.Errorf("ending in %q: got %+v", end, got)
		}
	}
}

func TestALargeRunIsToldByGroup(t *testing.T) {
	steps := slices.Concat(several(300, upup.Step{Address: "A/a", Group: "addon a", Action: upup.Create}),
		several(300, upup.Step{Address: "A/b", Group: "addon b", Action: upup.Update}))
	steps[0].Action = upup.Delete
	var out strings.Builder
	result, progress := &upup.Result{}, NewProgress(&out, planOf(steps...))
	for i, step := range steps {
		event := upup.Event{Step: step, State: upup.Done}
		if i == 599 {
			event.State = upup.Failed
		}
		progress.Observe(event)
		result.Outcomes = append(result.Outcomes, event)
	}
	progress.Close()
	if err := Outcome(&out, result, Style{}); err != nil {
		t.Fatal(err)
	}
	const want = `finished addon a: 299 created, 1 deleted
failed A/b299

Done:
    addon a: 299 created, 1 deleted
      - A/a0
    addon b: 299 updated

Failed:
  ~ A/b299

Not finished. Written: 299 created, 299 updated, 1 deleted.
Not written: A/b299.
`
	if diff := cmp.Diff(want, out.String()); diff != "" {
		t.Error(diff)
	}
}

func TestOnlyAPlanWithSomethingRoutineSaysThatItIsFolded(t *testing.T) {
	deletions := planOf(several(100, upup.Step{Address: "A/", Action: upup.Delete})...)
	creations := planOf(several(100, upup.Step{Address: "A/", Action: upup.Create})...)
	longValue := planOf(&upup.Step{
		Address: "A/a", Action: upup.Update, Fields: []upup.Field{change("text", "", strings.Repeat("line\n", 500))},
	})
	for name, c := range map[string]struct {
		parts  []Part
		folded bool
	}{
		"deletions":             {[]Part{{Plan: deletions}}, false},
		"a long value":          {[]Part{{Plan: longValue}}, false},
		"creations":             {[]Part{{Plan: creations}}, true},
		"creations in one part": {[]Part{{Plan: deletions}, {Plan: creations}, {Plan: deletions}}, true},
	} {
		var text, page strings.Builder
		if err := errors.Join(TextParts(&text, c.parts, "", Style{}),
			MarkdownParts(&page, c.parts, "", "", Style{})); err != nil {
			t.Fatal(err)
		}
		for _, got := range []string{text.String(), page.String()} {
			if strings.Contains(got, "folded") != c.folded || !strings.Contains(got, "--full") {
				t.Errorf("%s:\n%s", name, got)
			}
		}
	}
}

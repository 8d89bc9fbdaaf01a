package upup_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/clusterctl/clusterctl/upup"
)

func TestABadGraphIsNamed(t *testing.T) {
	at := func(source string) func(*job) { return func(j *job) { j.meta.Source = source } }
	for want, tasks := range map[string][]upup.Task{
		"a is defined twice, in x:1 and in y:2: remove one": {
			create("a").with(at("x:1")), create("a").with(at("y:2")),
		},
		"a depends on b, which is not a task": {create("a", "b")},
		"dependency cycle: b -> c -> b: remove one of these dependencies": {
			create("a", "b"), create("b", "c"), create("c", "b"),
		},
	} {
		_, err := upup.NewGraph(tasks)
		same(t, want, fmt.Sprint(err))
	}
}

func verdict(step *upup.Step) string {
	switch {
	case step.Err != nil:
		return "error"
	case step.Refused():
		return "refused"
	case step.Kept != "":
		return "kept"
	case len(step.Warnings) > 0:
		return "warning"
	case step.Action == upup.NoOp:
		return "nothing"
	}
	return string(step.Action)
}

func TestLifecycles(t *testing.T) {
	steps := []upup.Step{
		{Action: upup.Create},
		{Action: upup.Update, Fields: []upup.Field{{Path: "ttl"}}},
		{Err: fmt.Errorf("listing: %w", upup.ErrDenied)},
		{Err: errors.New("down")},
	}
	// missing, different, denied, unreadable, no longer wanted
	for lifecycle, want := range map[upup.Lifecycle][]string{
		upup.Sync:                     {"create", "update", "error", "error", "delete"},
		upup.Ignore:                   {"nothing", "nothing", "nothing", "nothing", "nothing"},
		upup.WarnIfInsufficientAccess: {"create", "update", "warning", "error", "delete"},
		upup.ExistsAndValidates:       {"refused", "refused", "error", "error", "nothing"},
		upup.ExistsAndWarnIfChanges:   {"warning", "warning", "error", "error", "nothing"},
		upup.CreateOnly:               {"create", "nothing", "error", "error", "nothing"},
	} {
		var tasks []upup.Task
		for i, step := range steps {
			tasks = append(tasks, &job{meta: upup.Meta{Key: upup.Key(fmt.Sprint("Job/", i))}, step: step})
		}
		opts := upup.PlanOptions{Overrides: map[string]upup.Lifecycle{"Job": lifecycle}}
		var got []string
		for _, step := range planOf(t, opts, tasks, upup.Bind("test", &scripted[*job]{
			orphans: []*job{orphan("Job/old")},
		}, 1)).Steps() {
			got = append(got, verdict(step))
		}
		t.Run(string(lifecycle), func(t *testing.T) { same(t, want, got) })
	}
}

func TestAnAddressOverridesItsTypeAndAMisspellingIsAnError(t *testing.T) {
	tasks := []upup.Task{create("Job/a"), create("Job/b")}
	binding := upup.Bind("test", &scripted[*job]{}, 1)
	plan := planOf(t, upup.PlanOptions{Overrides: map[string]upup.Lifecycle{"Job": upup.Ignore, "Job/b": upup.Sync}},
		tasks, binding)
	same(t, []string{"nothing", "create"}, []string{verdict(plan.Step("Job/a")), verdict(plan.Step("Job/b"))})

	graph, _ := upup.NewGraph(tasks)
	_, err := upup.NewPlan(t.Context(), graph, upup.PlanOptions{
		Overrides: map[string]upup.Lifecycle{"Jbo": upup.Ignore},
	}, binding)
	same(t, `the lifecycle override "Jbo" matches nothing: give a type or an address as the plan shows it`,
		fmt.Sprint(err))
}

func TestConsents(t *testing.T) {
	destructive := upup.Guard{Consent: upup.AllowDestructive, Reason: "risky"}
	kept := upup.Guard{Consent: upup.AllowDestructive, Reason: "data", Keep: true}
	grant := func(consent upup.Consent, address upup.Key) upup.PlanOptions {
		return upup.PlanOptions{Grants: []upup.Grant{{Consent: consent, Address: address}}}
	}
	for i, c := range []struct {
		guard upup.Guard
		opts  upup.PlanOptions
		want  string
	}{
		{destructive, upup.PlanOptions{}, "refused"},
		{destructive, grant(upup.Adopt, ""), "refused"},
		{destructive, grant(upup.AllowDestructive, "other"), "refused"},
		{destructive, grant(upup.AllowDestructive, "old"), "delete"},
		{destructive, upup.PlanOptions{Teardown: true}, "delete"},
		{kept, upup.PlanOptions{Teardown: true}, "kept"},
		{kept, grant(upup.AllowDestructive, ""), "delete"},
		{kept, grant(upup.AllowMassDeletion, ""), "kept"},
		{destructive, grant(upup.AllowMassDeletion, ""), "refused"},
		{destructive, grant("", ""), "refused"},
		{upup.Guard{Reason: "never"}, grant("", ""), "refused"},
	} {
		old := orphan("old").with(func(j *job) { j.step.Guards = []upup.Guard{c.guard} })
		plan := planOf(t, c.opts, nil, upup.Bind("test", &scripted[*job]{orphans: []*job{old}}, 1))
		_, err := plan.Execute(t.Context(), upup.ExecuteOptions{})
		if got := verdict(plan.Steps()[0]); got != c.want || errors.Is(err, upup.ErrRefused) != (c.want == "refused") {
			t.Errorf("case %d: %s and %v, want %s", i, got, err, c.want)
		}
	}
}

func TestMassDeletionNeedsConsent(t *testing.T) {
	for _, c := range []struct {
		stay, goes int
		refused    bool
	}{{7, 3, false}, {6, 4, true}, {0, 9, false}, {0, 10, true}} {
		var tasks []upup.Task
		target := &scripted[*job]{}
		for i := range c.stay {
			tasks = append(tasks, unchanged(upup.Key(fmt.Sprint("stay", i))))
		}
		for i := range c.goes {
			target.orphans = append(target.orphans, orphan(upup.Key(fmt.Sprint("go", i))))
		}
		if got := planOf(t, upup.PlanOptions{}, tasks, upup.Bind("test", target, 1)).Refused(); got != c.refused {
			t.Errorf("%+v: refused is %v", c, got)
		}
		for _, consent := range []upup.Consent{upup.AllowMassDeletion, upup.AllowDestructive} {
			same(t, false, planOf(t, upup.PlanOptions{Grants: []upup.Grant{{Consent: consent}}}, tasks,
				upup.Bind("test", target, 1)).Refused())
		}
	}
}

func TestAnUnreadableTargetFailsOnlyWhatDependsOnIt(t *testing.T) {
	tasks := []upup.Task{
		unchanged("address"),
		otherJob{create("takes").with(func(j *job) { j.meta.Input = "address" })},
		otherJob{create("needs", "address")},
		otherJob{create("free")},
	}
	sink := upup.Bind("sink", &scripted[otherJob]{}, 1)
	plan := planOf(t, upup.PlanOptions{}, tasks, upup.Bind("source", &scripted[*job]{planErr: errors.New("down")}, 1),
		sink)
	result, _ := plan.Execute(t.Context(), upup.ExecuteOptions{})
	same(t, false, plan.Evaluated())
	same(t, states{"takes": upup.Failed, "needs": upup.Skipped, "free": upup.Done}, statesOf(result))

	plan = planOf(t, upup.PlanOptions{}, tasks, sink)
	same(t, []bool{true, true}, []bool{plan.Evaluated(), plan.Partial})
	same(t, "warning", verdict(plan.Step("takes")))
}

func TestAKeptStepNamesTheConsentsThatWouldDeleteIt(t *testing.T) {
	data, never := upup.Guard{Consent: upup.AllowDestructive, Reason: "data", Keep: true}, upup.Guard{
		Reason: "never", Keep: true,
	}
	cases := []struct {
		key            upup.Key
		guards         []upup.Guard
		encloses, want []upup.Key
	}{
		{"claim", []upup.Guard{data}, nil, []upup.Key{"claim"}},
		{"protected", []upup.Guard{data, never}, nil, nil},
		{"plain", nil, []upup.Key{"claim"}, []upup.Key{"claim"}},
		{"namespace", []upup.Guard{data}, []upup.Key{"claim", "plain"}, []upup.Key{"claim", "namespace"}},
		{"holds protected", []upup.Guard{data}, []upup.Key{"protected", "claim"}, nil},
		{"also holds protected", nil, []upup.Key{"claim", "protected"}, nil},
	}
	steps := func(grants ...upup.Grant) []*upup.Step {
		var orphans []*job
		for _, c := range cases {
			orphans = append(orphans, orphan(c.key).with(func(j *job) {
				j.step.Guards, j.step.CascadesTo = slices.Clone(c.guards), c.encloses
			}))
		}
		return planOf(t, upup.PlanOptions{
			Grants: grants,
		}, nil, upup.Bind("test", &scripted[*job]{orphans: orphans}, 1)).
			Steps()
	}
	for i, step := range steps() {
		if step.Kept == "" || !slices.Equal(step.KeptFor, cases[i].want) {
			t.Errorf("%s is kept (%q) for %q, want %q", step.Address, step.Kept, step.KeptFor, cases[i].want)
		}
		var grants []upup.Grant
		for _, address := range step.KeptFor {
			grants = append(grants, upup.Grant{Consent: upup.AllowDestructive, Address: address})
		}
		if grants == nil {
			grants = []upup.Grant{{Consent: upup.AllowDestructive}}
		}
		if deleted := steps(grants...)[i].Action == upup.Delete; deleted != (step.KeptFor != nil) {
			t.Errorf("%s with %v: deleted is %t", step.Address, grants, deleted)
		}
	}
}

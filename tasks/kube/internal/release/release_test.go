package release

import (
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/plan"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/tasks/kube/record"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

const owner = marks.Owner("prod.example.com")

func object(kind, name string) *unstructured.Unstructured {
	return &unstructured.Unstructured{
		Object: map[string]any{"apiVersion": "v1", "kind": kind, "metadata": map[string]any{
			"namespace": "shop", "name": name,
		}},
	}
}

// change returns the plan's change of one of the addon's objects.
func change(kind, name string, action upup.Action) *plan.Change {
	o := object(kind, name)
	c := &plan.Change{Observed: plan.Orphan(o, kubeapi.Resource{GroupVersionKind: o.GroupVersionKind()})}
	c.Exists, c.Step = action != upup.Create, upup.Step{Address: c.Address, Action: action}
	if action != upup.Delete {
		c.Want = o
	}
	if action == upup.Update {
		c.Step.Fields = make([]upup.Field, 1)
	}
	return c
}

// hooks takes "NAME@EVENT".
func hooks(names ...string) (changes []*plan.Change) {
	for _, name := range names {
		name, event, _ := strings.Cut(name, "@")
		c := change("Pod", name, upup.NoOp)
		c.Task.Hook = &plan.Hook{Event: event}
		changes = append(changes, c)
	}
	return changes
}

func shop(stored record.Record, changes ...*plan.Change) *addon {
	a := &addon{name: "shop", stored: stored, next: stored,
		running: map[string][]*plan.Change{}}
	a.hooks = hooks("prepare@pre-install", "migrate@pre-install", "migrate@pre-upgrade", "seed@post-install",
		"notify@post-upgrade", "wipe@pre-delete")
	for _, c := range changes {
		if c.Want == nil {
			a.pruned = append(a.pruned, c)
		} else {
			a.objects = append(a.objects, c)
		}
	}
	return a
}

func TestWhichHooksRun(t *testing.T) {
	const installing = "prepare@pre-install migrate@pre-install seed@post-install"
	const upgrading = "migrate@pre-upgrade notify@post-upgrade"
	service := func(action upup.Action) *plan.Change { return change("Service", "web", action) }
	takenOver, frozen, leftover := service(upup.Update), service(upup.Update), change("Pod", "old", upup.Delete)
	takenOver.Step.Fields, frozen.Task.Meta.Lifecycle = nil, upup.CreateOnly
	leftover.Live.SetAnnotations(map[string]string{"helm.sh/hook": "post-install"})
	for name, test := range map[string]struct {
		addon *addon
		want  string
		owed  record.Operation
	}{
		"nothing exists": {shop(record.Record{}, service(upup.Create)), installing, record.Install},
		"only a claim is left": {
			shop(record.Record{}, service(upup.Create), change("PersistentVolumeClaim", "data", upup.NoOp)), installing,
			record.Install,
		},
		"nothing changes":   {shop(record.Record{}, service(upup.NoOp)), "", ""},
		"an object changes": {shop(record.Record{}, service(upup.Update)), upgrading, record.Upgrade},
		"an object is new": {shop(record.Record{}, service(upup.NoOp), change("Secret", "key", upup.Create)),
			upgrading, record.Upgrade},
		"an object goes": {shop(record.Record{}, service(upup.NoOp), change("Secret", "key", upup.Delete)),
			upgrading, record.Upgrade},
		"only a hook changes": {shop(record.Record{Hooks: "other"}, service(upup.NoOp)), upgrading,
			record.Upgrade},
		"a hotfix is taken over":      {shop(record.Record{}, takenOver), "", ""},
		"a lifecycle bars the change": {shop(record.Record{}, frozen), "", ""},
		"a former hook is pruned":     {shop(record.Record{}, service(upup.NoOp), leftover), "", ""},
		"it is adopted":               {shop(record.Record{Adopting: true}, service(upup.Update)), "", ""},
		"an install wrote nothing": {shop(record.Record{Pending: record.Install}, service(upup.Create)), installing,
			record.Install},
		"an install wrote some": {
			shop(record.Record{Pending: record.Install}, service(upup.NoOp), change("Secret", "key", upup.Create)),
			"migrate@pre-install seed@post-install", record.Install,
		},
		"an install wrote all": {shop(record.Record{Pending: record.Install}, service(upup.NoOp)), "seed@post-install",
			record.Install},
		"an upgrade wrote some": {shop(record.Record{Pending: record.Upgrade}, service(upup.Update)), upgrading,
			record.Upgrade},
		"and a hook has changed": {shop(record.Record{Pending: record.Upgrade, Hooks: "other"}, service(upup.NoOp)),
			upgrading,
			record.Upgrade},
		"an upgrade wrote all": {shop(record.Record{Pending: record.Upgrade}, service(upup.NoOp)),
			"notify@post-upgrade",
			record.Upgrade},
	} {
		test.addon.planHooks()
		var got []string
		for _, hook := range test.addon.hooks {
			if hook.Step.Action != upup.NoOp {
				got = append(got, hook.Name+"@"+hook.Step.Hook)
			}
		}
		if next := test.addon.next; strings.Join(got, " ") != test.want || next.Pending != test.owed ||
			len(next.DeleteHooks) != 1 {
			t.Errorf("%s: runs %q, owes %q, and stores %d delete hooks", name, got, next.Pending, len(next.DeleteHooks))
		}
	}
}

func TestWhatIsPendingAfterARun(t *testing.T) {
	for name, test := range map[string]struct {
		before   record.Operation
		outcomes map[string]Outcome
		want     record.Operation
	}{
		"all is done": {"", map[string]Outcome{"migrate": Done, "web": Done, "notify": Done}, ""},
		"the post- hook failed": {"", map[string]Outcome{"migrate": Done, "web": Done, "notify": Tried},
			record.Upgrade},
		"an object failed":        {"", map[string]Outcome{"migrate": Done, "web": Tried}, record.Upgrade},
		"the pre- hook failed":    {"", map[string]Outcome{"migrate": Tried}, ""},
		"it failed with old debt": {record.Upgrade, map[string]Outcome{"migrate": Tried}, record.Upgrade},
	} {
		a := shop(record.Record{Pending: test.before}, change("Service", "web", upup.Update))
		a.planHooks()
		if a.finish(func(c *plan.Change) Outcome { return test.outcomes[c.Name] }, true); a.next.Pending != test.want {
			t.Errorf("%s: owes %q, want %q", name, a.next.Pending, test.want)
		}
	}
}

func TestDeleteHooksGuardTheirAddon(t *testing.T) {
	for protected, want := range map[bool]upup.Consent{false: upup.AllowDestructive, true: ""} {
		web := change("Service", "web", upup.Delete)
		if owner.Mark(web.Live, "shop", ""); protected {
			marks.Protect(web.Live)
		}
		a := shop(record.Record{}, web)
		a.hooks = hooks("wipe@pre-delete", "sweep@post-delete")
		a.guardRemoval()
		first := a.hooks[0].Step
		if len(first.Guards) != 1 || !first.Guards[0].Keep || first.Guards[0].Consent != want ||
			!slices.Contains(web.Step.CascadesTo, first.Address) ||
			!slices.Contains(a.hooks[1].Step.CascadesTo, first.Address) {
			t.Errorf("protected %t: guards %+v, and the object goes by %q", protected,
				first.Guards, web.Step.CascadesTo)
		}
	}
}

func TestWhatARemovalLeavesOfARecord(t *testing.T) {
	values := record.Generated{Key: []byte("key"), Values: []record.Value{{Result: []byte(`"password"`)}}}
	for name, test := range map[string]struct {
		generated       record.Generated
		outcome         Outcome
		state, anything bool
	}{
		"all is gone":                {record.Generated{}, Done, false, false},
		"all is gone but a password": {values, Done, false, true},
		"an object was not deleted":  {record.Generated{}, Tried, true, true},
	} {
		stored := record.Record{Pending: record.Delete}
		stored.State, stored.Generated = &record.State{Revision: 3}, test.generated
		a := shop(stored, change("Service", "web", upup.Delete))
		a.hooks = nil
		a.finishRemoval(&plan.Plan{}, func(*plan.Change) Outcome { return test.outcome })
		if (a.next.State != nil) != test.state || a.next.IsEmpty() == test.anything ||
			len(a.next.Generated.Values) != len(test.generated.Values) {
			t.Errorf("%s: the record is %+v", name, a.next)
		}
	}
}

func TestAChartsHooksFollowItsOperation(t *testing.T) {
	for name, test := range map[string]struct {
		operation record.Operation
		adopting  bool
		action    upup.Action
		want      record.Operation
	}{
		"a field is put back":           {"", false, upup.Update, ""},
		"an object is created again":    {"", false, upup.Create, record.Upgrade},
		"an upgrade changes only hooks": {record.Upgrade, false, upup.NoOp, record.Upgrade},
		"it is adopted as it is":        {"", true, upup.Update, ""},
		"an adoption upgrades it":       {record.Upgrade, true, upup.Update, record.Upgrade},
		"it is another release":         {record.Install, false, upup.Update, record.Install},
	} {
		a := shop(record.Record{Adopting: test.adopting}, change("Service", "web", upup.NoOp),
			change("Secret", "key", test.action))
		a.release = &plan.Release{Operation: test.operation}
		if a.planHooks(); a.next.Pending != test.want || (len(a.running) == 0) != (test.want == "") {
			t.Errorf("%s: %q is pending, and hooks run for %d events", name, a.next.Pending, len(a.running))
		}
	}
}

// The last check must hold even where the model has assigned or recovered a value wrongly.
func TestLiveValuesAreNeverReplaced(t *testing.T) {
	const one, two = "first-password", "second-password"
	for name, test := range map[string]struct {
		live, wanted           string
		ours, replace, refused bool
	}{
		"another value takes the field": {live: one, wanted: two, ours: true, refused: true},
		"so too in capitals, inside a text": {live: "u:FIRST-PASSWORD@db", wanted: "u:SECOND-PASSWORD@db", ours: true,
			refused: true},
		"the live value is unknown":         {live: "set by hand", wanted: one, refused: true},
		"so too if the history knows it":    {live: "a later password", wanted: one, ours: true, refused: true},
		"that is asked for":                 {live: one, wanted: two, ours: true, replace: true},
		"the text around the value changes": {live: one + "@old", wanted: one + "@new", ours: true},
		"someone has changed that text":     {live: one + "@other", wanted: one + "@new"},
		"a value joins another":             {live: one, wanted: one + "," + two, ours: true},
		"a hash that we wrote gets another": {live: "0123456789", wanted: "abcdef0123", ours: true},
	} {
		stored := record.Record{}
		stored.Generated.Values = []record.Value{{Result: []byte(`"` + one + `"`)}, {Result: []byte(`"` + two + `"`)}}
		if test.ours {
			stored.Superseded = []string{stored.Generated.Digest(nested.Path("/data/url"), test.live)}
		}
		c := change("ConfigMap", "settings", upup.Update)
		c.Want, c.Task.Generated = object("ConfigMap", "settings"), []plan.GeneratedField{
			{Path: "/data/url", Replace: test.replace},
		}
		c.Live.Object["data"], c.Want.Object["data"] = map[string]any{"url": test.live}, map[string]any{
			"url": test.wanted,
		}
		a := shop(stored, c)
		if a.guardValues(); (len(c.Step.Guards) > 0) != test.refused {
			t.Errorf("%s: the guards are %v", name, c.Step.Guards)
		}
	}
}

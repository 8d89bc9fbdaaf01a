package release

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/inventory"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/plan"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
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

func shop(stored record, changes ...*plan.Change) *addon {
	a := &addon{name: "shop", stored: stored, next: stored, owedBefore: stored.Owed,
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
		owed  occasion
	}{
		"nothing exists": {shop(record{}, service(upup.Create)), installing, install},
		"only a claim is left": {
			shop(record{}, service(upup.Create), change("PersistentVolumeClaim", "data", upup.NoOp)), installing,
			install,
		},
		"nothing changes":   {shop(record{}, service(upup.NoOp)), "", ""},
		"an object changes": {shop(record{}, service(upup.Update)), upgrading, upgrade},
		"an object is new": {shop(record{}, service(upup.NoOp), change("Secret", "key", upup.Create)),
			upgrading, upgrade},
		"an object goes": {shop(record{}, service(upup.NoOp), change("Secret", "key", upup.Delete)),
			upgrading, upgrade},
		"only a hook changes":         {shop(record{Hooks: "other"}, service(upup.NoOp)), upgrading, upgrade},
		"a hotfix is taken over":      {shop(record{}, takenOver), "", ""},
		"a lifecycle bars the change": {shop(record{}, frozen), "", ""},
		"a former hook is pruned":     {shop(record{}, service(upup.NoOp), leftover), "", ""},
		"it is adopted":               {shop(record{Owed: adoption}, service(upup.Update)), "", adoption},
		"an install wrote nothing":    {shop(record{Owed: install}, service(upup.Create)), installing, install},
		"an install wrote some": {
			shop(record{Owed: install}, service(upup.NoOp), change("Secret", "key", upup.Create)),
			"migrate@pre-install seed@post-install", install,
		},
		"an install wrote all":  {shop(record{Owed: install}, service(upup.NoOp)), "seed@post-install", install},
		"an upgrade wrote some": {shop(record{Owed: upgrade}, service(upup.Update)), upgrading, upgrade},
		"and a hook has changed": {shop(record{Owed: upgrade, Hooks: "other"}, service(upup.NoOp)), upgrading,
			upgrade},
		"an upgrade wrote all": {shop(record{Owed: upgrade}, service(upup.NoOp)), "notify@post-upgrade",
			upgrade},
	} {
		test.addon.planHooks()
		var got []string
		for _, hook := range test.addon.hooks {
			if hook.Step.Action != upup.NoOp {
				got = append(got, hook.Name+"@"+hook.Step.Hook)
			}
		}
		if next := test.addon.next; strings.Join(got, " ") != test.want || next.Owed != test.owed ||
			len(next.DeleteHooks) != 1 {
			t.Errorf("%s: runs %q, owes %q, and stores %d delete hooks", name, got, next.Owed, len(next.DeleteHooks))
		}
	}
}

func TestWhatIsOwedAfterARun(t *testing.T) {
	for name, test := range map[string]struct {
		before   occasion
		outcomes map[string]Outcome
		want     occasion
	}{
		"all is done":             {"", map[string]Outcome{"migrate": Done, "web": Done, "notify": Done}, ""},
		"the post- hook failed":   {"", map[string]Outcome{"migrate": Done, "web": Done, "notify": Tried}, upgrade},
		"an object failed":        {"", map[string]Outcome{"migrate": Done, "web": Tried}, upgrade},
		"the pre- hook failed":    {"", map[string]Outcome{"migrate": Tried}, ""},
		"it failed with old debt": {upgrade, map[string]Outcome{"migrate": Tried}, upgrade},
	} {
		a := shop(record{Owed: test.before}, change("Service", "web", upup.Update))
		a.planHooks()
		if a.finishHooks(func(c *plan.Change) Outcome { return test.outcomes[c.Name] }); a.next.Owed != test.want {
			t.Errorf("%s: owes %q, want %q", name, a.next.Owed, test.want)
		}
	}
}

func TestDeleteHooksGuardTheirAddon(t *testing.T) {
	for protected, want := range map[bool]upup.Consent{false: upup.AllowDestructive, true: ""} {
		web := change("Service", "web", upup.Delete)
		if owner.Mark(web.Live, "shop", ""); protected {
			marks.Protect(web.Live)
		}
		a := shop(record{}, web)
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

func TestWhenARecordGoes(t *testing.T) {
	database := change("StatefulSet", "db", upup.Delete)
	database.Live.Object["spec"] = map[string]any{"volumeClaimTemplates": []any{}}
	for name, test := range map[string]struct {
		stored   record
		teardown bool
		pruned   *plan.Change
		outcome  Outcome
		stays    bool
	}{
		"all is gone": {record{Owed: removal}, false, change("Service", "web", upup.Delete), Done,
			false},
		"nothing was deleted": {record{}, false, change("Service", "web", upup.Delete), Untried, true},
		"a claim is kept": {
			record{Owed: removal}, true, change("PersistentVolumeClaim", "data", upup.Delete), Untried, true,
		},
		"an object was disowned": {record{Owed: removal, Retained: true}, true,
			change("Service", "web", upup.Delete), Done, true},
		"a StatefulSet leaves claims": {record{Owed: removal}, false, database, Done, true},
		"the same, under delete":      {record{Owed: removal}, true, database, Done, false},
	} {
		test.stored.generated = []byte("passwords")
		a := shop(test.stored, test.pruned)
		a.hooks = nil
		a.finishRemoval(&plan.Plan{Cluster: plan.Cluster{Teardown: test.teardown}}, func(*plan.Change) Outcome {
			return test.outcome
		})
		if stays := a.next.generated != nil; stays != test.stays || stays != (a.next.data() != nil) {
			t.Errorf("%s: the record is %+v", name, a.next)
		}
	}
}

func TestPins(t *testing.T) {
	secret := func(value string) *unstructured.Unstructured {
		o := object("Secret", "key")
		o.Object["data"] = map[string]any{"password": value}
		return o
	}
	taskFor := func(rendered string) *plan.Task {
		return &plan.Task{Object: secret(rendered), Generated: []nested.Pointer{"/data/password"}}
	}
	pinnedFor := func(rendered string) record {
		p := fieldsOf(taskFor(rendered))[0].pin
		p.Value = json.RawMessage(`"live"`)
		return record{Pins: []pin{p}, generated: []byte("{}")}
	}
	ours, recorded := secret("live"), record{generated: []byte("{}")}
	owner.Mark(ours, "shop", "")
	for name, test := range map[string]struct {
		stored            record
		live              *unstructured.Unstructured
		fresh, regenerate bool
		want              string // the value, or the consent that a refusal asks for
	}{
		"it does not exist":            {fresh: true, want: "rendered"},
		"it is Helm's":                 {live: secret("live"), fresh: true, want: "live"},
		"the record is lost":           {live: ours, fresh: true, want: "live"},
		"it is pinned, and deleted":    {stored: pinnedFor("rendered"), want: "live"},
		"someone has edited it":        {stored: recorded, live: ours, want: "rendered"},
		"the chart asks for another":   {stored: recorded, live: ours, fresh: true, want: "refused: regenerate"},
		"and that is allowed":          {stored: recorded, live: ours, fresh: true, regenerate: true, want: "rendered"},
		"its pin was for another text": {stored: pinnedFor("former"), live: ours, want: "refused: "},
	} {
		a, task := shop(test.stored), taskFor("rendered")
		if a.release = (&plan.Release{Regenerate: test.regenerate}); test.fresh {
			task.Unknown = task.Generated
		}
		a.settle(task, fieldsOf(task)[0], test.live, owner)
		got := nested.String(task.Object.Object, "data", "password")
		for _, guard := range task.Guards {
			got = "refused: " + string(guard.Consent)
		}
		if got != test.want || got == "live" && (len(a.next.Pins) != 1 || len(task.Unknown) > 0) {
			t.Errorf("%s: got %q, want %q; pins %+v, unknown %q", name, got, test.want, a.next.Pins, task.Unknown)
		}
	}
}

// storedState is in users' clusters. Add to it, but never change it.
const storedState = `{"format":1,"pins":[{"address":"Secret/shop/key","path":"/data/password","rendered":"0123","value":"bGl2ZQ=="}],` +
	`"owed":"upgrade","hooks":"4567","deleteHooks":[{"event":"pre-delete","deletePolicies":["hook-failed"],"object":{"kind":"Job"}}],` +
	`"objects":"GVC1Y04=","retained":true}`

func secretWith(state string) *unstructured.Unstructured {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, _ = packer.Write([]byte(state))
	_ = packer.Close()
	secret := object("Secret", "clusterctl-release-shop")
	secret.Object["data"] = map[string]any{"state.json.gz": base64.StdEncoding.EncodeToString(packed.Bytes()),
		"generated": "e30="}
	return secret
}

func TestTheStoredFormat(t *testing.T) {
	want := record{
		Format: 1, Owed: upgrade, Hooks: "4567", Objects: inventory.Addresses{}, Retained: true,
		generated: []byte("{}"),
		Pins: []pin{
			{Address: "Secret/shop/key", Path: "/data/password", Rendered: "0123",
				Value: json.RawMessage(`"bGl2ZQ=="`)},
		},
		DeleteHooks: []storedHook{{"pre-delete", []string{"hook-failed"}, json.RawMessage(`{"kind":"Job"}`)}},
	}
	want.Objects.Add("Secret/shop/key")
	if got, err := decode(secretWith(storedState)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("read %+v, %v", got, err)
	}
	data := want.data()
	unpacker, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding,
		strings.NewReader(nested.String(data, "state.json.gz"))))
	if err != nil {
		t.Fatal(err)
	}
	if state, _ := io.ReadAll(unpacker); string(state) != storedState || data["generated"] != "e30=" || len(data) != 2 {
		t.Errorf("wrote %s in %v", state, data)
	}
	for state, want := range map[string]string{`{"format":2,"owed":{}}`: "from a newer clusterctl", `{}`: "is damaged",
		`{"format":1`: "is damaged"} {
		if _, err := decode(secretWith(state)); !strings.Contains(cmp.Or(err, io.EOF).Error(), want) {
			t.Errorf("%s: got %v, want %q", state, err, want)
		}
	}
}

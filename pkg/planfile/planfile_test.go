package planfile

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/upup"
)

const (
	owner = "prod.example.com"
	// version1 pins the stored format. Every release must read it, so it is never edited.
	version1 = "testdata/version1.plan"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type task struct {
	tasks.Task // A saved plan needs only the methods below.
	meta       upup.Meta
	content    any
}

func (t *task) Meta() upup.Meta      { return t.meta }
func (t *task) Content() any         { return t.content }
func (t *task) Traits() tasks.Traits { return tasks.Traits{} }

// world is a spec's tasks and their plan, as they were when version1 was saved.
type world struct {
	record, secret              *task
	tasks                       []upup.Task
	plan                        *upup.Plan
	www, later, old, job, creds *upup.Step
	oldExists                   bool
}

func set(name string, values ...any) upup.Document {
	return upup.Document{"name": name, "type": "A", "ttl": int64(300), "values": values}
}

func newWorld() *world {
	w := &world{
		record: &task{nil, upup.Meta{Key: "DNSRecord/www.example.com/A", Group: "zone example.com"},
			[]any{300, []string{"192.0.2.2"}, false}},
		secret: &task{nil, upup.Meta{Key: "Secret/web/creds", Group: "addon web"}, map[string]any{
			"apiVersion": "v1", "kind": "Secret", "metadata": map[string]any{"namespace": "web", "name": "creds"},
			"data": map[string]any{"a": "", "b": ""},
		}},
		www: &upup.Step{
			Target: "dns", Address: "DNSRecord/www.example.com/A", Action: upup.Update, Owned: true,
			Before: set("www.example.com", "192.0.2.1"), After: set("www.example.com", "192.0.2.2"),
		},
		later: &upup.Step{Target: "dns", Address: "DNSRecord/lb.example.com/A", Action: upup.Create,
			After: set("lb.example.com"), Unknown: []string{"values"}},
		old: &upup.Step{Target: "dns", Address: "DNSRecord/old.example.com/A", Action: upup.Delete, Owned: true,
			Before: set("old.example.com", "192.0.2.9")},
		job: &upup.Step{
			Target: "kubernetes", Address: "Job.batch/web/setup", Action: upup.Replace, Owned: true,
			Before: upup.Document{"n": int64(1<<53 + 1)}, After: upup.Document{"n": 1.5, "text": "<\u202e>"},
		},
		creds: &upup.Step{
			Target: "kubernetes", Address: "Secret/web/creds", Action: upup.Update, Owned: true,
			Fields: []upup.Field{{Path: "data.a", After: upup.Value{Kind: upup.Sensitive}}},
		},
	}
	w.tasks = []upup.Task{w.record, w.secret}
	w.plan = &upup.Plan{Targets: []upup.TargetPlan{
		{Name: "kubernetes", Identity: "uid-1", Steps: []*upup.Step{w.job, w.creds}},
		{Name: "dns", Identity: "zone example.com", Steps: []*upup.Step{w.www, w.later, w.old}},
	}}
	return w
}

func (w *world) wanted(t testing.TB) Wanted {
	graph, err := upup.NewGraph(w.tasks)
	check(t, err)
	return Wanted{Owner: owner, Tasks: tasks.Of(graph)}
}

// forgetOld takes the deletion out of the plan, and puts the given steps in its place.
func (w *world) forgetOld(steps ...*upup.Step) {
	w.plan.Targets[1].Steps = append([]*upup.Step{w.www, w.later}, steps...)
}

func (w *world) save(t testing.TB) string {
	flags := Flags{Context: "prod", LifecycleOverrides: []string{"Namespace=Ignore"}, AllowDestructive: []string{
		"Job.batch/web/setup",
	}}
	saved, err := New(flags, w.wanted(t), w.plan)
	check(t, err)
	saved.Spec = Location{"prod/cluster.yaml", "cluster.yaml", "../cluster.yaml"}
	path := filepath.Join(t.TempDir(), "plan")
	check(t, saved.Write(path))
	return path
}

func read(t testing.TB, path string) []byte {
	data, err := os.ReadFile(path)
	check(t, err)
	return data
}

func TestVersion1IsStillWhatWeWrite(t *testing.T) {
	path := newWorld().save(t)
	saved, err := Read(path)
	check(t, err)
	saved.Addons = nil // The field is optional, and the first release did not write it.
	check(t, saved.Write(path))
	if got := read(t, path); !bytes.Equal(got, read(t, version1)) {
		t.Errorf("the stored format changed, so it needs a new version:\n%s", got)
	}
}

func TestCompareWithVersion1(t *testing.T) {
	saved, err := Read(version1)
	check(t, err)
	settle := func(s *upup.Step) { s.Action, s.Owned, s.Before, s.Unknown = upup.NoOp, true, s.After, nil }
	mark := &upup.Step{Address: "DNSRecord/_clusterctl-a.old.example.com/TXT", Action: upup.Delete,
		Schedule: upup.Schedule{Completes: "DNSRecord/old.example.com/A"}}
	for name, c := range map[string]struct {
		happen func(*world)
		want   string // empty if the plan still holds
	}{
		"nothing":      {func(*world) {}, ""},
		"a task moved": {func(w *world) { w.record.meta.Source = "cluster.yaml:99" }, ""},
		"a value is known": {func(w *world) {
			w.later.Unknown, w.later.After = nil, set("lb.example.com", "192.0.2.7")
		}, ""},
		"half a replacement": {func(w *world) { w.job.Action, w.job.Before = upup.Create, nil }, ""},
		"half a deletion":    {func(w *world) { w.forgetOld(mark) }, ""},
		"all was applied": {func(w *world) {
			settle(w.www)
			settle(w.later)
			settle(w.job)
			settle(w.creds)
			w.forgetOld()
		}, ""},
		"a Job ran and went": {func(w *world) { *w.job = upup.Step{Address: w.job.Address} }, ""},

		"a record was edited": {func(w *world) { w.record.content = nil }, "www.example.com/A was changed in the spec"},
		"a task was dropped":  {func(w *world) { w.tasks = w.tasks[:1] }, "creds was removed from the spec"},
		"a task was added": {func(w *world) {
			w.tasks = append(w.tasks, &task{meta: upup.Meta{Key: "x"}})
		}, "x was added to the spec"},
		"another cluster": {func(w *world) { w.plan.Targets[0].Identity = "uid-2" }, "uid-1 then, uid-2 now"},
		"a target went":   {func(w *world) { w.plan.Targets = w.plan.Targets[:1] }, "the dns target was on"},
		"drift": {func(w *world) {
			w.www.Before = set("www.example.com", "192.0.2.3")
		}, `values[0] was "192.0.2.1", is "192.0.2.3"`},
		"drift by one": {func(w *world) {
			w.job.Before["n"] = int64(1 << 53)
		}, "n was 9007199254740993, is 9007199254740992"},
		"another input": {func(w *world) {
			w.www.After = set("www.example.com", "192.0.2.3")
		}, "what would be written changed"},
		"an input was lost":  {func(w *world) { w.www.Unknown = []string{"values"} }, "no longer is"},
		"another action":     {func(w *world) { w.www.Action = upup.Create }, "the plan now needs its creation"},
		"a mark was removed": {func(w *world) { w.www.Adopts = true }, "its adoption was not approved"},
		"another secret key": {func(w *world) { w.creds.Fields[0].Path = "data.b" }, "data.b was not approved"},
		"more would be lost": {func(w *world) {
			w.job.Cascade = []string{"data.theirs"}
		}, "destroy what the plan did not show: data.theirs"},
		"a new change": {func(w *world) {
			w.forgetOld(w.old, &upup.Step{Address: "X", Action: upup.Delete})
		}, "X: its deletion was not approved"},
		"disowned": {func(w *world) { w.forgetOld(); w.oldExists = true }, "no longer owns it"},
		"kept":     {func(w *world) { w.old.Action = upup.NoOp }, "now it would stay"},
		"made by another": {func(w *world) {
			settle(w.later)
			w.later.Owned = false
		}, "exists without being owned by this cluster"},
		"settled otherwise": {func(w *world) {
			settle(w.www)
			w.www.InputFrom, w.www.After = "x", set("www.example.com")
		}, "its values differ from the approved ones"},
	} {
		w := newWorld()
		c.happen(w)
		saved.narrowed = false // The scripts show what a narrowed plan passes over.
		inSpec, err := saved.CompareSpec(w.wanted(t))
		check(t, err)
		live, err := saved.ComparePlan(w.plan, func(string, upup.Document) (bool, error) { return w.oldExists, nil })
		check(t, err)
		found := slices.Concat(inSpec, live)
		if got := strings.Join(found, "\n"); len(found) != min(len(c.want), 1) || !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestOnlyTheApprovedCascadeMayBeLost(t *testing.T) {
	w := newWorld()
	w.old.Cascade = []string{"b", "a"}
	saved, err := Read(w.save(t))
	check(t, err)
	for cascade, differences := range map[string]int{"a b": 0, "b": 0, "": 0, "a c": 1} {
		w.old.Cascade = strings.Fields(cascade)
		if found, _ := saved.ComparePlan(w.plan, nil); len(found) != differences {
			t.Errorf("%q: got %q", cascade, found)
		}
	}
}

func TestAFileSurvivesEditorsAndGit(t *testing.T) {
	data := read(t, version1)
	var compact bytes.Buffer
	check(t, json.Compact(&compact, data))
	for _, variant := range []string{"\ufeff" + strings.ReplaceAll(string(data), "\n", "\r\n"), compact.String()} {
		path := filepath.Join(t.TempDir(), "plan")
		check(t, os.WriteFile(path, []byte(variant), 0o600))
		_, err := Read(path)
		check(t, err)
	}
}

func TestDamageIsNoticed(t *testing.T) {
	data := bytes.TrimSpace(read(t, version1))
	want, err := parse(data)
	check(t, err)
	for i := range data {
		flipped := bytes.Clone(data)
		flipped[i] ^= 1
		if _, err := parse(data[:i]); err == nil {
			t.Errorf("the first %d bytes were accepted", i)
		}
		if got, err := parse(flipped); err == nil && spell(got) != spell(want) {
			t.Errorf("a flipped bit in byte %d changed the plan unnoticed", i)
		}
	}
	if _, err := parse([]byte(`{"format":"clusterctl-plan","version":2,"checksum":{}}`)); err == nil ||
		!strings.Contains(err.Error(), "format version 2") {
		t.Errorf("a newer version: %v", err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(read(f, version1))
	f.Fuzz(func(t *testing.T, data []byte) {
		if saved, err := parse(data); (saved == nil) == (err == nil) {
			t.Errorf("got %v and %v", saved, err)
		}
	})
}

func TestWhatTheFirstReleaseShowedMayBeHiddenNow(t *testing.T) {
	const hidden = "(sensitive)"
	secret := func(label string) upup.Document {
		return upup.Document{"metadata": map[string]any{"labels": map[string]any{"example.com/user": label}}}
	}
	for name, c := range map[string]struct {
		saved, now [2]string // before and after
		changes    bool      // now, and unseen
		applies    bool
	}{
		"it stays":                 {[2]string{"a", "a"}, [2]string{hidden, hidden}, false, true},
		"it changes, as was shown": {[2]string{"a", "b"}, [2]string{hidden, hidden}, true, true},
		"it changes with the value": {[2]string{"is " + hidden, "is " + hidden}, [2]string{hidden, hidden}, true,
			true},
		"it has been changed since":   {[2]string{"a", "a"}, [2]string{hidden, "a"}, true, false},
		"hidden, and changed since":   {[2]string{hidden, hidden}, [2]string{hidden, hidden}, true, false},
		"shown, and changed since":    {[2]string{"a", "b"}, [2]string{"c", "b"}, false, false},
		"it is no longer to be shown": {[2]string{hidden, hidden}, [2]string{"a", "a"}, false, false},
	} {
		step := &upup.Step{Address: "Secret/a/b", Action: upup.Update, Before: secret(c.now[0]),
			After: secret(c.now[1])}
		if c.changes {
			step.Fields = []upup.Field{
				{Path: `metadata.labels["example.com/user"]`, Before: upup.Value{Kind: upup.Sensitive}},
			}
		}
		saved := &Saved{
			Targets: map[string]string{"": ""}, Changes: []Change{
				{Address: step.Address, Action: upup.Update, Before: secret(c.saved[0]), After: secret(c.saved[1])},
			},
		}
		if found, err := saved.ComparePlan(&upup.Plan{Targets: []upup.TargetPlan{{Steps: []*upup.Step{step}}}},
			nil); err != nil || (found == nil) != c.applies {
			t.Errorf("%s: got %q and %v", name, found, err)
		}
	}
}

package revision

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/dns"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/history"
	"github.com/clusterctl/clusterctl/upup"
)

// storeOf makes a history with one revision for each word. The inventory names the latest.
func storeOf(outcomes string) *history.Store {
	store := &history.Store{}
	for i, word := range strings.Fields(outcomes) {
		r := &history.Revision{Number: i + 1, Outcome: history.Succeeded, Summary: map[string]int{"update": 1}}
		switch word {
		case "failed", "interrupted":
			r.Outcome = history.Outcome(word)
		case "damaged":
			r.Outcome, r.Err = history.Unreadable, errors.New("it is damaged")
		case "partial":
			r.Partial = true
		case "idle":
			r.Summary = nil
		case "half-back", "narrowly-half-back":
			r.Outcome, r.To, r.Narrowed = history.Interrupted, 1, word != "half-back"
		case "inherited":
			r.RecordsInherited = true
		case "gap":
			store.Marked = 0
			continue
		}
		store.Revisions, store.Marked = append(store.Revisions, r), r.Number
	}
	return store
}

func TestChoose(t *testing.T) {
	for _, c := range []struct {
		history        string
		number         int
		recordsWritten bool
		want           string
	}{
		{"ok ok ok", 0, false, "revision 2"},
		{"ok ok failed", 0, false, "revision 2"},
		{"ok failed interrupted ok", 0, false, "revision 1"},
		{"ok ok idle idle", 0, false, "revision 1"},
		{"ok ok ok half-back", 0, false, "revision 1"},
		{"ok ok ok narrowly-half-back", 0, false, "revision 3"},
		{"ok partial ok", 0, false, "revision 1"},
		{"ok ok gap", 0, false, "revision 2"},
		{"ok failed gap", 0, false, "revision 1"},
		{"ok ok", 0, true, "revision 2"},
		{"ok inherited", 0, true, "revision 1"},
		{"ok damaged ok", 0, false, "it is damaged, so choose a revision"},
		{"ok", 0, false, "no revision before the latest, 1, succeeded"},
		{"", 0, false, "the cluster has no revisions"},
		{"ok failed ok", 2, false, "revision 2"},
		{"ok partial ok", 2, false, "revision 2 does not describe the whole cluster"},
		{"ok damaged ok", 2, false, "it is damaged"},
		{"ok ok", 7, false, "there is no revision 7"},
	} {
		chosen, err := Choose(storeOf(c.history), c.number, c.recordsWritten)
		if err == nil && fmt.Sprint("revision ", chosen.Number) != c.want {
			t.Errorf("%+v: got revision %d", c, chosen.Number)
		} else if err != nil && (!strings.HasPrefix(err.Error(), c.want) || len(strings.Fields(c.want)) == 2) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

// setting is the ConfigMap of an addon, and has its name.
func setting(addon, value string) *kube.Manifest {
	return &kube.Manifest{Addon: addon, Object: &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "ConfigMap", "data": map[string]any{"value": value},
		"metadata": map[string]any{"namespace": "n", "name": addon},
	}}}
}

func record(value string) *dns.RecordSet {
	return &dns.RecordSet{Zone: "example.com", Name: "www.example.com", Type: "TXT", TTL: 60, Values: []string{value}}
}

func stored(all ...tasks.Task) history.Tasks {
	encoded := history.Tasks{}
	for _, task := range all {
		encoded[task.Meta().Key], _ = task.Encode(func(upup.Key) bool { return false })
	}
	return encoded
}

// target plans an update of every task in its scope, and says that every object is live with the value "live".
type target struct {
	tasks.Target
	scope upup.Scope
}

func (f target) Plan(_ context.Context, want []upup.Change[tasks.Task]) (upup.Survey[tasks.Task], error) {
	for i := range want {
		if want[i].Ignored = !f.scope.Includes(want[i].Task.Meta().Addon); !want[i].Ignored {
			want[i].Action = upup.Update
		}
	}
	return upup.Survey[tasks.Task]{Changes: want}, nil
}

func (target) Apply(context.Context, []upup.Change[tasks.Task]) []error         { return nil }
func (target) Ready(context.Context, upup.Change[tasks.Task]) ([]string, error) { return nil, nil }
func (target) Applied(wanted tasks.Task, _ upup.Key) tasks.Task {
	return setting(wanted.Meta().Addon, "live")
}

func TestDescribe(t *testing.T) {
	a, b := func(value string) tasks.Task { return setting("a", value) }, func(value string) tasks.Task {
		return setting("b", value)
	}
	before, ignoreB := stored(a("old"), b("old"), record("old")), map[string]upup.Lifecycle{
		"ConfigMap/n/b": upup.Ignore,
	}
	for name, c := range map[string]struct {
		command    string
		withoutDNS bool
		options    upup.PlanOptions
		excused    upup.Key
		// before is the last good revision, which is the current one unless a run has failed since.
		before, from history.Tasks
		failedSince  bool
		want         history.Tasks
		partial      bool
	}{
		"a whole update": {before: before, want: stored(a("new"), b("new"), record("new"))},
		"an addon has left the spec": {
			before: stored(setting("gone", "old")), want: stored(a("new"), b("new"), record("new")),
		},
		"DNS is left out": {before: before, withoutDNS: true, want: stored(a("new"), b("new"), record("old"))},
		"an addon is skipped": {
			before: before, options: upup.PlanOptions{Scope: upup.Scope{Skip: []string{"b"}}},
			want: stored(a("new"), b("old"), record("new")),
		},
		"a skipped addon was never applied": {
			before: stored(a("old")), options: upup.PlanOptions{Scope: upup.Scope{Skip: []string{"b"}}},
			want: stored(a("new"), record("new")),
		},
		"a skipped addon has left the spec": {
			before: stored(setting("c", "old")), options: upup.PlanOptions{Scope: upup.Scope{Skip: []string{"c"}}},
			want: stored(a("new"), b("new"), setting("c", "old"), record("new")),
		},
		"an object is ignored": {
			before: before, options: upup.PlanOptions{Overrides: ignoreB},
			want: stored(a("new"), b("old"), record("new")),
		},
		"an object is ignored after a failed run": {
			before: before, failedSince: true, options: upup.PlanOptions{Overrides: ignoreB},
			want: stored(a("new"), b("live"), record("new")),
		},
		"a write is denied": {before: before, excused: "ConfigMap/n/a",
			want: stored(a("old"), b("new"), record("new"))},
		"a rollback stores its revision as it was": {
			command: "rollback", before: before, from: stored(a("then")),
			want: stored(a("then"), b("new"), record("new")),
		},
		"disowning keeps the rest": {command: "disown", before: before, want: before},
		"disowning after a failed run": {
			command: "disown", before: before, failedSince: true, want: stored(record("old")), partial: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			wanted := []upup.Task{a("new"), b("new")}
			if !c.withoutDNS {
				wanted = append(wanted, record("new"))
			}
			graph, _ := upup.NewGraph(wanted)
			planned, only := graph, target{scope: c.options.Scope}
			if c.command == "disown" {
				planned, _ = upup.NewGraph(nil)
			}
			plan, err := upup.NewPlan(t.Context(), planned, c.options, upup.Bind("only", only, 1))
			if err != nil {
				t.Fatal(err)
			}
			good := &history.Revision{Cluster: history.Cluster{DNS: history.DNS{Zone: "example.com"}}}
			d := describer{good: good, current: good, Run: Run{
				Adjusted: func(_ upup.Key, task tasks.Stored) tasks.Stored { return task },
				Command:  c.command, Graph: graph, Plan: plan, CoversDNS: !c.withoutDNS,
				Targets: map[string]tasks.Target{"only": only},
				Cluster: &v1.Cluster{
					Spec: v1.ClusterSpec{Kubernetes: &v1.Kubernetes{}, DNS: &v1.DNS{Zone: "example.com"}},
				},
			}}
			d.tasksOf = func(r *history.Revision) history.Tasks {
				return map[*history.Revision]history.Tasks{good: c.before}[r]
			}
			if c.failedSince {
				d.current = nil
			}
			if c.from != nil {
				d.From = &Snapshot{Stored: good, tasks: c.from}
			}
			var revision history.Revision
			got, _ := json.Marshal(d.describe(&revision, map[*upup.Step]bool{plan.Step(c.excused): true}))
			if want, _ := json.Marshal(c.want); string(got) != string(want) {
				t.Errorf("got  %s\nwant %s", got, want)
			}
			if revision.Partial != c.partial || revision.Cluster.Zone != "example.com" ||
				revision.RecordsInherited != (c.withoutDNS || c.command == "disown") {
				t.Errorf("the revision is %+v", revision)
			}
		})
	}
}

func TestRestore(t *testing.T) {
	types, store := kube.Types(), storeOf("ok ok")
	maps.Copy(types, dns.Types())
	then := store.Revisions[0]
	then.Cluster = history.Cluster{Owner: "prod", DNS: history.DNS{Zone: "example.com"}, Limit: 10, Suspended: []string{
		"a",
	}}
	store.Revisions[1].Cluster = history.Cluster{Limit: 3, Suspended: []string{"b"}}
	following := record("")
	following.Type, following.Values, following.From.Service = "A", nil, "n/web"

	snapshot, err := restore(store, Choice{Revision: then}, stored(setting("a", "x"), following), types)
	if err != nil {
		t.Fatal(err)
	}
	var keys []upup.Key
	for _, task := range snapshot.Graph.Tasks() {
		keys = append(keys, task.Meta().Key)
	}
	if !slices.Equal(keys, []upup.Key{"ConfigMap/n/a", "ServiceAddress/n/web", "DNSRecord/www.example.com/A"}) {
		t.Errorf("the tasks are %q", keys)
	}
	spec := snapshot.Cluster.Spec
	if spec.OwnerID != "prod" || spec.History.Limit != 3 ||
		!maps.Equal(spec.AddonNames(), map[string]bool{"a": false, "b": true}) {
		t.Errorf("the limit and the suspended addons must be today's: %+v", spec)
	}

	plan := &upup.Plan{Targets: []upup.TargetPlan{{Steps: []*upup.Step{{Action: upup.Delete, Why: "not in the spec"}}}}}
	if err := snapshot.ExplainRollback(store, plan); err != nil || plan.Changes()[0].Why != "not in that revision" {
		t.Errorf("got %v and %+v", err, plan.Changes()[0])
	}
	if err := snapshot.ExplainRollback(storeOf("ok ok ok"), plan); !errors.Is(err, errConcurrentRun) {
		t.Errorf("after another run: %v", err)
	}

	then.Cluster.Zone = ""
	for want, task := range map[string]tasks.Stored{
		"from a newer clusterctl":  {Addon: "a", Type: "Invention"},
		"it has no object":         {Addon: "a", Type: "Manifest", Spec: []byte("{}")},
		"the revision has no zone": stored(following)[following.Meta().Key],
	} {
		_, err := restore(store, Choice{Revision: then}, history.Tasks{"A/b": task}, types)
		if err == nil || !strings.HasPrefix(err.Error(), "revision 1: A/b") || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

package history

import (
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/clusterctl/clusterctl/upup"
)

// The file has the Secrets of format 1 as users have stored them. Never rewrite it: a later format gets a file of its
// own.
func TestFormat1Opens(t *testing.T) {
	want := &Revision{
		Format: 1, Number: 7, Time: time.Date(2026, 12, 29, 9, 0, 0, 0, time.UTC), User: "deploy",
		Commit: "5c1f3d17-dirty", Message: "checkout fails", Command: "rollback", To: 5, Gap: true, Partial: true,
		Outcome: Failed, Unfinished: []Unfinished{{"ConfigMap/default/c1", upup.Failed}}, Summary: map[string]int{
			"update": 1,
		},
		Checksums: map[upup.Key]string{
			"DNSRecord/www.example.com/A": "clusterctl sum=0badcafe",
		},
		Cluster: Cluster{"prod.example.com", "prod", "1.34", DNS{Zone: "example.com", RecordQuota: 1000},
			[]string{"dashboard"}, 20},
	}
	tasks := Tasks{address(1): {Addon: "app", Type: "Manifest", Spec: json.RawMessage(`{"object":2}`)},
		address(2): {Type: "DNSRecord", Spec: json.RawMessage(`{}`)}}
	want.Digest = Digest(want.Cluster, tasks)
	steps := []*upup.Step{{
		Address: address(1), Action: upup.Update, Target: "kubernetes", Group: "addon app", Addon: "app",
		Source:   "app.yaml:1",
		Schedule: upup.Schedule{Hook: "pre-upgrade"}, Adopts: true, Disowns: true, Why: "why", Drift: true,
		Access: "access", Restarts: 2, Effects: []string{"effect"}, Cascade: []string{"lost"},
		Fields: []upup.Field{
			{Path: "a", Before: upup.Value{Kind: upup.String, Text: "x"}, After: upup.Value{Kind: upup.JSON, Text: "1"},
				Manager: "kubectl", Routine: true},
			{Path: "b", Before: upup.Value{Kind: upup.Sensitive}, After: upup.Value{Kind: upup.Unknown}},
		},
		Versions: []upup.Field{{Path: "image web", After: upup.Value{Kind: upup.String, Text: "2"}}},
	}}

	var all secrets
	if text, err := os.ReadFile("testdata/format-1.json"); err != nil || json.Unmarshal(text, &all) != nil {
		t.Fatal("the golden file cannot be read:", err)
	}
	s := all.open()
	got := s.Latest()
	gotTasks, tasksErr := s.Tasks(got)
	gotSteps, stepsErr := s.Changes(got)
	if tasksErr != nil || stepsErr != nil {
		t.Fatal(tasksErr, stepsErr)
	}
	diff := cmp.Diff(want, got, cmpopts.IgnoreFields(Revision{}, "Layers", "Changed", "own")) + cmp.Diff(tasks,
		gotTasks) + cmp.Diff(steps, gotSteps)
	if diff += cmp.Diff(all["revision"], got.secret()); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

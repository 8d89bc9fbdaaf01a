package report

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	tfjson "github.com/hashicorp/terraform-json"
	"pgregory.net/rapid"

	"github.com/clusterctl/clusterctl/pkg/health"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/printable"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func str(text string) upup.Value { return upup.Value{Kind: upup.String, Text: text} }
func raw(text string) upup.Value { return upup.Value{Kind: upup.JSON, Text: text} }

func planOf(steps ...*upup.Step) *upup.Plan {
	return &upup.Plan{Targets: []upup.TargetPlan{{Name: "dns", Steps: steps}}}
}

// richPlan holds one of everything that a plan can say.
func richPlan() *upup.Plan {
	const corefile = ".:53 {\n    errors\n    health\n    ready\n    prometheus :9153\n    forward . %s\n    cache " +
		"30\n    loop\n    reload\n    loadbalance\n}\n"
	foreign := []upup.Guard{{Reason: "it already exists, and clusterctl does not own it", Consent: upup.Adopt}}
	secret := upup.Value{Kind: upup.Sensitive}
	cluster := []*upup.Step{
		{Address: "Service/kube-system/kube-dns", Group: "addon clusterDNS"},
		{
			Address: "ConfigMap/kube-system/coredns", Group: "addon clusterDNS", Action: upup.Update,
			Why: "the spec changed",
			Fields: []upup.Field{
				{Path: "data.Corefile", Before: str(fmt.Sprintf(corefile, "192.0.2.1")),
					After: str(fmt.Sprintf(corefile, "192.0.2.2"))},
			},
		},
		{
			Address: "Deployment.apps/kube-system/coredns", Group: "addon clusterDNS", Action: upup.Update,
			Why: "someone changed the live object", Effects: []string{"restarts 2 pods"},
			Guards: []upup.Guard{{Reason: "kubectl-edit set a field", Consent: upup.ForceConflicts, Granted: true}},
			Fields: []upup.Field{
				{Path: "spec.template.spec.containers[coredns].image", Before: str("coredns:1"),
					After: str("coredns:2"), Manager: "kubectl-edit"},
				{Path: "spec.template.spec.tolerations",
					After: raw(
						`[{"key":"CriticalAddonsOnly","operator":"Exists"},{"key":"spot","operator":"Exists"}]`)},
				{Path: "spec.paused", Before: raw("true")},
			},
		},
		{Address: "ConfigMap/tools/a", Group: "addon tools", Action: upup.Create, Why: "new in the spec",
			Unverified: "its namespace is new"},
		{Address: "ConfigMap/tools/b", Group: "addon tools", Action: upup.Create, Why: "new in the spec",
			Unverified: "its namespace is new"},
		{Address: "Secret/default/key", Group: "addon tools", Action: upup.Update, Fields: []upup.Field{
			{Path: "data.key", Before: secret, After: secret},
		}},
		{
			Address: "Job.batch/default/setup", Group: "addon tools", Action: upup.Replace,
			Unverified: "the credentials are read-only", Cascade: []string{"metadata.labels.team"},
			Effects: []string{"loses 1 field that is not ours"},
			Fields: []upup.Field{
				{Path: "metadata.labels.team", Before: str("a"), Manager: "kubectl-label"},
				{Path: "spec.selector", Before: raw("{}"),
					After: upup.Value{Kind: upup.Unknown, Text: "the API server"}},
			},
			Guards: []upup.Guard{{Reason: "spec.template cannot change in place", Consent: upup.AllowDestructive}},
		},
		{
			Address: "ConfigMap/default/theirs", Group: "addon tools", Ignored: true,
			Warnings: []string{"it differs from the spec"},
			Fields:   []upup.Field{{Path: "data.text", Before: str("a\nb\n"), After: str("a\nb")}},
		},
		{Address: "Widget.example.com/w", Group: "addon tools", Source: "tools.yaml:40",
			Err: errors.New("the server has no such kind")},
		{Address: "Namespace/old", Group: "addon old", Kept: "it may hold data", KeptFor: []upup.Key{"Namespace/old"},
			Effects: []string{"deletes the claim orders"}, Cascade: []string{"PersistentVolumeClaim/old/orders"}},
		{Address: "Deployment.apps/default/web", Group: "addon web", Schedule: upup.Schedule{Await: true},
			Warnings: []string{"it is still not ready: pod web-1 cannot pull its image"}},
	}
	zone := []*upup.Step{
		{
			Address: "DNSRecord/app.example.com/A", Action: upup.Create, Why: "new in the spec",
			After: upup.Document{"ttl": 60, "values": nil}, Unknown: []string{"values"},
			Fields: []upup.Field{
				{Path: "ttl", After: raw("60")},
				{Path: "values", After: upup.Value{Kind: upup.Unknown, Text: "Service ingress/gateway"}},
			},
		},
		{Address: "DNSRecord/*.example.com/A", Action: upup.Update, Adopts: true, Guards: foreign},
		{Address: "DNSRecord/www.example.com/A", Action: upup.Update, Adopts: true, Guards: foreign},
		{
			Address: "DNSRecord/old.example.com/A", Action: upup.Delete, Why: "no longer in the spec",
			Before: upup.Document{"ttl": 300}, Fields: []upup.Field{{Path: "values", Before: raw(`["192.0.2.9"]`)}},
			Effects: []string{"old answers stay cached for 300 seconds"},
		},
	}
	for _, step := range cluster {
		step.Target = "kubernetes"
	}
	for _, step := range zone {
		step.Target, step.Group = "dns", "zone example.com"
	}
	return &upup.Plan{Targets: []upup.TargetPlan{
		{Name: "kubernetes", Identity: "cluster 1", Steps: cluster,
			Warnings: []string{"the server is older than the spec says"}},
		{Name: "dns", Identity: "zone example.com", Steps: zone},
	}}
}

func richResult(plan *upup.Plan) *upup.Result {
	c := plan.Changes()
	return &upup.Result{Outcomes: []upup.Event{
		{Step: c[0], State: upup.Done, Written: true},
		{Step: c[1], State: upup.Failed, Written: true, Err: errors.New("pod coredns-1 is in a crash loop")},
		{Step: c[2], State: upup.Skipped, Err: errors.New("Namespace/tools failed")},
		{Step: c[3], State: upup.Skipped, Err: errors.New("Namespace/tools failed")},
		{Step: c[4], State: upup.Excused, Err: upup.ErrDenied},
		{Step: c[5], State: upup.Interrupted, Err: errors.New("the run was interrupted")},
		{Step: c[9], State: upup.Held, Err: errors.New("another change failed")},
	}}
}

type fataler interface{ Fatal(...any) }

// formats returns every report of a plan, by the name of its golden file.
func formats(t fataler, plan *upup.Plan, result *upup.Result) map[string]string {
	reports := map[string]string{}
	for name, write := range map[string]func(io.Writer) error{
		"plan.txt":    func(w io.Writer) error { return Text(w, plan, Style{}) },
		"plan.md":     func(w io.Writer) error { return Markdown(w, plan, Style{}) },
		"result.json": func(w io.Writer) error { return JSON(w, plan, result) },
		"outcome.txt": func(w io.Writer) error { return Outcome(w, result, Style{}) },
	} {
		var out bytes.Buffer
		if err := write(&out); err != nil {
			t.Fatal(err)
		}
		reports[name] = out.String()
	}
	return reports
}

func TestGolden(t *testing.T) {
	plan := richPlan()
	for name, got := range formats(t, plan, richResult(plan)) {
		path := filepath.Join("testdata", name)
		if *update {
			if err := os.WriteFile(path, []byte(got), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		want, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(string(want), got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestTerraformJSONReadsThePlan(t *testing.T) {
	var parsed tfjson.Plan
	if err := parsed.UnmarshalJSON([]byte(formats(t, richPlan(), &upup.Result{})["result.json"])); err != nil {
		t.Fatal(err)
	}
	if parsed.Complete == nil || *parsed.Complete {
		t.Error("a plan with a task that was not evaluated must say that it is not complete")
	}
	changes := map[string]*tfjson.Change{}
	for _, resource := range parsed.ResourceChanges {
		changes[resource.Type+"/"+resource.Name] = resource.Change
	}
	if len(changes) != 10 || !changes["Job.batch/default/setup"].Actions.DestroyBeforeCreate() ||
		!changes["DNSRecord/www.example.com/A"].Actions.Update() ||
		!changes["DNSRecord/old.example.com/A"].Actions.Delete() {
		t.Errorf("wrong changes: %v", changes)
	}
	if diff := cmp.Diff(map[string]any{
		"values": true,
	}, changes["DNSRecord/app.example.com/A"].AfterUnknown); diff != "" {
		t.Error(diff)
	}
}

func TestOnlyACleanPlanSaysNoChanges(t *testing.T) {
	const refused, incomplete = "The plan is refused", "The plan is incomplete"
	for _, c := range []struct {
		target upup.TargetPlan
		want   string
	}{
		{upup.TargetPlan{Steps: []*upup.Step{{}, {Kept: "data"}}}, "No changes."},
		{upup.TargetPlan{Steps: []*upup.Step{{Schedule: upup.Schedule{Await: true}}}},
			"Nothing to change. Not ready since an earlier run: 1."},
		{upup.TargetPlan{Err: io.EOF}, incomplete},
		{upup.TargetPlan{Steps: []*upup.Step{{Err: io.EOF}}}, incomplete},
		{upup.TargetPlan{Refusal: "wrong cluster"}, refused},
		{upup.TargetPlan{Steps: []*upup.Step{{Guards: []upup.Guard{{Reason: "no"}}}}}, refused},
	} {
		if got := summary(&upup.Plan{Targets: []upup.TargetPlan{c.target}}); !strings.HasPrefix(got, c.want) {
			t.Errorf("%+v: got %q, want %q", c.target, got, c.want)
		}
	}
}

func TestNoReasonIsCutOff(t *testing.T) {
	result, addon := &upup.Result{}, health.Addon{}
	for i := range 3 * listedDone {
		reason := fmt.Sprintf("%s\nreason %d ends here", strings.Repeat("long ", 1000), i)
		result.Outcomes = append(result.Outcomes, upup.Event{
			Step: &upup.Step{}, State: upup.Failed, Err: errors.New(reason),
		})
		addon.Problems = append(addon.Problems, health.Problem{Reason: reason})
	}
	var out strings.Builder
	if err := errors.Join(Outcome(&out, result, Style{}),
		Health(&out, &health.Cluster{Addons: []health.Addon{addon}})); err != nil {
		t.Fatal(err)
	}
	if got := strings.Count(out.String(), "ends here"); got != 2*len(result.Outcomes) {
		t.Errorf("the two reports have %d of %d reasons each", got, len(result.Outcomes))
	}
}

func TestColourOnlyDecorates(t *testing.T) {
	var plain, coloured bytes.Buffer
	if err := errors.Join(Text(&plain, richPlan(), Style{}), Text(&coloured, richPlan(), Style{
		Color: true,
	})); err != nil {
		t.Fatal(err)
	}
	stripped := coloured.String()
	for _, code := range []tone{"0", bold, faint, red, green, yellow, cyan, alarm} {
		stripped = strings.ReplaceAll(stripped, "\x1b["+string(code)+"m", "")
	}
	if stripped != plain.String() || stripped == coloured.String() {
		t.Errorf("got:\n%s", coloured.String())
	}
}

func TestAnyTextStaysText(t *testing.T) {
	pieces := []string{"\x1b[2J", "\r", "\n", "\u202e", "\u009b", "\x7f", "\xff", "\u2028", "\U000e0041", "```",
		"````\n", "</details>", "@team", "é", " "}
	rapid.Check(t, func(t *rapid.T) {
		text := "VALUE" + strings.Join(rapid.SliceOf(rapid.SampledFrom(pieces)).Draw(t, "text"), "") + "VALUE"
		step := &upup.Step{
			Address: upup.Key(text), Group: text, Action: upup.Replace, Why: text, Effects: []string{text},
			Cascade: []string{text}, Unverified: text, Warnings: []string{text}, Guards: []upup.Guard{
				{Reason: text, Consent: upup.Adopt},
			}, After: upup.Document{
				text: text,
			},
			Fields: []upup.Field{{Path: text, Before: str(text), After: str(text + "."), Manager: text}},
		}
		plan := planOf(step, &upup.Step{Source: text, Err: errors.New(text)})
		reports := formats(t, plan, &upup.Result{
			Outcomes: []upup.Event{{Step: step, State: upup.Failed, Err: errors.New(text)}},
		})
		for name, got := range reports {
			if !utf8.ValidString(got) || strings.ContainsAny(got, "\x1b\r\u202e\u009b\x7f\u2028\U000e0041") {
				t.Fatalf("%s holds a control character: %q", name, got)
			}
		}
		if outside := markup(t, reports["plan.md"]); strings.Contains(outside, "VALUE") ||
			strings.Count(outside, "</details>") != 1 {
			t.Fatalf("a value left its code block:\n%s", reports["plan.md"])
		}
	})
}

// markup returns what a CommonMark reader finds outside code blocks and code elements.
func markup(t fataler, page string) string {
	var outside, fence string
	for l := range strings.Lines(page) {
		switch trimmed := strings.TrimSpace(l); {
		case fence != "":
			if strings.HasPrefix(trimmed, fence) && strings.Trim(trimmed, "`") == "" {
				fence = ""
			}
		case strings.HasPrefix(l, "```"):
			fence = strings.TrimSuffix(trimmed, "diff")
		default:
			before, code, _ := strings.Cut(l, "<code>")
			_, after, _ := strings.Cut(code, "<")
			outside += before + after
		}
	}
	if fence != "" {
		t.Fatal("a code block is left open")
	}
	return outside
}

func TestMarkdownFitsAComment(t *testing.T) {
	for name, c := range map[string]struct {
		steps, groups int
		value         string
		action        upup.Action
	}{
		"many changes":   {3000, 3, "x", upup.Create},
		"many groups":    {2000, 2000, "x", upup.Create},
		"many deletions": {5000, 1, "x", upup.Delete},
		"long text":      {2, 1, strings.Repeat("line\n", 20_000), upup.Create},
		"long line":      {2, 1, strings.Repeat("`", 100_000), upup.Create},
	} {
		steps := []*upup.Step{{Address: "Job.batch/default/precious", Group: "last", Action: upup.Replace}}
		for i := range c.steps {
			steps = append(steps, &upup.Step{
				Address: upup.Key(fmt.Sprint("ConfigMap/default/number-", i)), Group: fmt.Sprint(i % c.groups),
				Action: c.action,
				Fields: []upup.Field{{Path: "data.text", After: str(c.value)}},
			})
		}
		var out, folded bytes.Buffer
		if err := errors.Join(Markdown(&out, planOf(steps...), Style{Full: true}),
			Markdown(&folded, planOf(steps...), Style{})); err != nil {
			t.Fatal(err)
		}
		if open, _, _ := strings.Cut(folded.String(), "<details>"); folded.Len() > markdownLimit ||
			!strings.Contains(open, "precious") {
			t.Errorf("%s, folded: %d bytes, starting with:\n%s", name, folded.Len(), printable.Clip(open, 500))
		}
		open, _, _ := strings.Cut(out.String(), "<details>")
		if out.Len() > markdownLimit || !strings.Contains(markup(t, out.String()), "shortened") ||
			!strings.Contains(open, "precious") || !strings.Contains(open, fmt.Sprint(c.steps, " to ", c.action)) {
			t.Errorf("%s: %d bytes, starting with:\n%s", name, out.Len(), printable.Clip(open, 500))
		}
	}
}

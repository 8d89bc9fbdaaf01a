package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/review"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/ssa"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
	"github.com/clusterctl/clusterctl/upup/printable"
)

// describe adds to a change what people and saved plans need.
func describe(g guarded) *Change {
	step := &g.Step
	if g.rescoped {
		step.Address = g.Address
	}
	if g.Task.Hook != nil {
		step.Hook = g.Task.Hook.Event
	}
	step.Warnings = append(step.Warnings, g.Task.Warnings...)
	if step.Action == upup.NoOp {
		if g.Unready != nil {
			step.Warnings = append(step.Warnings,
				fmt.Sprintf("an earlier run wrote it, and it is still not ready: %v", g.Redact(g.Unready)))
		}
		return g.Change
	}
	r := g.Redactor()
	if step.Action == upup.Update {
		g.Want = g.pair.Want
	}
	step.After = r.Document(ssa.View(g.Want))
	if step.Action == upup.Create {
		step.Fields = showUnknown(g.Task, review.Highlights(r.Mask(ssa.View(g.Creation(false))), g.Kind(), r))
		if g.getsNameLabel() {
			step.Fields = append(step.Fields, upup.Field{Path: "metadata.labels.name", After: ssa.ValueOf(g.Name)})
		}
		step.Drift = step.Why == deletedByHand
		summarize(g)
		return g.Change
	}
	var taken []string
	if g.Rewrite != nil {
		taken = g.Rewrite.From
	}
	step.Before = r.Document(g.pair.Managed(taken...))
	step.Why, step.Drift = why(g)
	step.Fields = showUnknown(g.Task, step.Fields)
	g.redactOthers()
	rolls := slices.ContainsFunc(g.verdict.Differences, func(d ssa.Difference) bool {
		return d.Path.StartsWith("spec", "template")
	})
	step.Effects, step.Restarts = podEffects(g.Live, step.Action, rolls)
	summarize(g)
	if step.Action == upup.Replace {
		step.Effects = slices.Insert(step.Effects, 0, "the object is gone for a moment and gets a new UID")
		describeLosses(g.Change, g.pair)
		return g.Change
	}
	if marks.Protected(g.Live) && !g.Task.Protect {
		step.Effects = append(step.Effects, protectionEnds)
	}
	if len(step.Cascade) > 0 {
		step.Effects = append(step.Effects, "removes what was added by hand: "+Abridge(step.Cascade))
	}
	for _, manager := range slices.Sorted(maps.Keys(g.verdict.TakenOver)) {
		step.Effects = append(step.Effects,
			fmt.Sprintf("takes over these fields from %s, without changing their values: %s", manager,
				r.Text(Abridge(g.verdict.TakenOver[manager]))))
	}
	return g.Change
}

// showUnknown marks the fields whose values a chart will generate only in the run that writes them.
func showUnknown(task *Task, fields []upup.Field) []upup.Field {
	for _, pointer := range task.Unknown {
		path := ssa.PathTo(task.Object.Object, pointer).String()
		for i, field := range fields {
			if field.Path == path && field.After.Kind == upup.Sensitive {
				fields[i].After = upup.Value{Kind: upup.Unknown}
			}
		}
	}
	return fields
}

// summarize adds what stands for a step's fields in a long plan.
func summarize(g guarded) {
	step := &g.Step
	var chart review.Chart
	if r := g.Task.Release; r != nil {
		chart = review.Chart{Name: r.Chart, Version: r.Version}
	}
	step.Versions, step.Access = review.Versions(step, chart), g.Redactor().Text(review.Access(step.Before, step.After))
	if step.Action == upup.Update && g.Kind() == kubeapi.CRDKind() {
		review.Schema(step)
	}
}

const (
	deletedByHand  = "someone deleted the live object"
	byHand         = "someone changed the live object"
	protectionEnds = "it is no longer protected from deletion"
)

// OnlyDrift reports whether the change does nothing but undo what someone else has done.
func (c *Change) OnlyDrift() bool { return c.Step.Why == deletedByHand || c.Step.Why == byHand }

func why(g guarded) (text string, drift bool) {
	const spec = "the spec changed"
	conflicts := len(g.verdict.Overruled) > 0
	// The digest does not cover sensitive values, but someone else's edit of one would be a conflict.
	specChanged := !g.pair.SameManifest() || marks.Addon(g.Live) != g.Task.Addon ||
		marks.Protected(g.Live) != g.Task.Protect ||
		!conflicts && slices.ContainsFunc(g.Step.Fields, func(f upup.Field) bool {
			return f.Before.Kind == upup.Sensitive && f.After.Kind != upup.Absent
		})
	switch {
	case g.Step.Adopts:
		return "new in the spec", false
	case len(g.Step.Fields) == 0 && len(g.verdict.TakenOver) > 0:
		return "the spec now has the values that someone set by hand", false
	case specChanged && conflicts:
		return spec + ", and " + byHand, true
	case specChanged && g.pair.SameManifest() &&
		slices.ContainsFunc(g.Task.Generated, func(f GeneratedField) bool { return f.Replace }):
		return "a generated value is renewed, or follows the live one", false
	case specChanged:
		return spec, false
	case g.pair.Unfinished() && len(g.Step.Fields) == 0:
		return "an earlier run was interrupted while taking it over", false
	}
	return byHand, true
}

// describeAdditions lists the additions: as lost with the change, or as staying. One that clashes with the manifest is
// neither, but a field that the change overrules.
func (v verification) describeAdditions(step *upup.Step) {
	if len(v.additions) == 0 || v.action == upup.Replace { // A replacement names all that it loses.
		return
	}
	r := v.Redactor()
	for _, a := range v.additions {
		if path := r.Text(a.Path.String()); v.removesAdditions() {
			step.Cascade = append(step.Cascade, path)
		} else if v.preview.Result == nil || a.In(v.preview.Result) {
			step.Additions = append(step.Additions, upup.Addition{Address: v.Address, Path: path, Manager: a.Manager})
		}
	}
}

// describeLosses says what goes with an object that is deleted or replaced.
func describeLosses(c *Change, pair ssa.Pair) {
	step := &c.Step
	if nested.Value(c.Live.Object, "spec", "volumeClaimTemplates") != nil && !takesItsClaims(c.Live) {
		step.Effects = append(step.Effects, "its pods' claims and their data are kept")
	}
	for _, lost := range pair.Foreign(c.Redactor()) {
		if !slices.ContainsFunc(step.Fields, func(f upup.Field) bool { return f.Path == lost.Path }) {
			step.Fields = append(step.Fields, lost)
		}
	}
	c.redactOthers()
	if lost := LostFields(pair); len(lost) > 0 {
		step.Effects = append(step.Effects, "these fields, which others have set, are lost: "+Abridge(lost))
	}
	pair.Want = c.Identity() // The deletion is held to all that others have set, whether it comes back or not.
	step.Cascade = LostFields(pair)
}

// redactOthers hides the sensitive values of any object where others have written them into the live object. In one
// that is adopted, they have written everything, such as a password that the spec moves to a Secret.
func (c *Change) redactOthers() {
	step := &c.Step
	hide := c.known.Beside(step.After)
	for i, field := range step.Fields {
		if field.Manager != "" {
			step.Fields[i].Before.Text = c.known.Text(field.Before.Text)
		} else if step.Adopts {
			step.Fields[i].Before.Text = hide(field.Before.Text)
		}
	}
	if step.Adopts || step.Drift {
		nested.ReplaceText(map[string]any(step.Before), hide)
	}
}

// podEffects says what a change of a live workload does to its pods, and how many of them restart.
func podEffects(live *unstructured.Unstructured, action upup.Action, rolls bool) (effects []string, restarts int) {
	if !kubeapi.IsWorkload(kubeapi.KindOf(live)) {
		return nil, 0
	}
	pods, restarts := "its pods", 1
	for _, path := range [][]string{{"spec", "replicas"}, {"status", "desiredNumberScheduled"}} {
		switch count, known := nested.Value(live.Object, path...).(int64); {
		case !known:
		case count == 0:
			return nil, 0
		case count == 1:
			pods = "its pod"
		default:
			pods, restarts = fmt.Sprintf("its %d pods", count), int(count)
		}
	}
	switch {
	case action == upup.Delete:
		return []string{"stops " + pods}, 0
	case action == upup.Replace:
		return []string{"restarts " + pods + ", all at once"}, restarts
	case rolls && nested.String(live.Object, "spec", "updateStrategy", "type") != "OnDelete" &&
		!strings.HasPrefix(live.GetKind(), "Replica") && live.GetKind() != "Job":
		return []string{"restarts " + pods}, restarts
	}
	return nil, 0
}

// Abridge lists names, but not so many that the list hides the plan.
func Abridge(names []string) string { return printable.List(names, 30) }

package report

import (
	"encoding/json"
	"io"
	"maps"
	"strings"

	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/printable"
)

// formatVersion is that of the Terraform plan format whose shape we follow.
const formatVersion = "1.2"

// The types below are a promise to users' scripts: keys may be added, never renamed or removed.
type jsonPlan struct {
	FormatVersion   string          `json:"format_version"`
	Complete        bool            `json:"complete"`
	Summary         counts          `json:"summary"`
	Targets         []jsonTarget    `json:"targets"`
	ResourceChanges []jsonResource  `json:"resource_changes"`
	Refusals        []jsonNote      `json:"refusals"`
	Warnings        []jsonNote      `json:"warnings"`
	Kept            []jsonNote      `json:"kept"`
	NotReady        []jsonNote      `json:"not_ready"`
	Errors          []jsonNote      `json:"errors"`
	Additions       []upup.Addition `json:"additions"`
	Suspended       []string        `json:"suspended"`
	Result          *jsonResult     `json:"result,omitempty"`
	Recovery        *jsonRecovery   `json:"recovery,omitempty"`
}

type jsonTarget struct {
	Name      string `json:"name"`
	Identity  string `json:"identity,omitempty"`
	Evaluated bool   `json:"evaluated"`
}

type jsonResource struct {
	Address    upup.Key     `json:"address"`
	Mode       string       `json:"mode"`
	Type       string       `json:"type"`
	Name       string       `json:"name"`
	Change     jsonChange   `json:"change"`
	Target     string       `json:"target"`
	Group      string       `json:"group,omitempty"`
	Source     string       `json:"source,omitempty"`
	Hook       string       `json:"hook,omitempty"`
	Adopts     bool         `json:"adopts,omitempty"`
	Disowns    bool         `json:"disowns,omitempty"`
	Fields     []jsonField  `json:"fields,omitempty"`
	Why        string       `json:"why,omitempty"`
	Drift      bool         `json:"drift,omitempty"`
	Access     string       `json:"access,omitempty"`
	Restarts   int          `json:"restarts,omitempty"`
	Effects    []string     `json:"effects,omitempty"`
	Cascade    []string     `json:"cascade,omitempty"`
	Unverified string       `json:"unverified,omitempty"`
	Refused    bool         `json:"refused,omitempty"`
	Outcome    *jsonOutcome `json:"outcome,omitempty"`
}

type jsonChange struct {
	Actions      []upup.Action   `json:"actions"`
	Before       upup.Document   `json:"before"`
	After        upup.Document   `json:"after"`
	AfterUnknown map[string]bool `json:"after_unknown"`
}

type jsonField struct {
	Path        string `json:"path"`
	Before      any    `json:"before"`
	After       any    `json:"after"`
	Sensitive   bool   `json:"sensitive,omitempty"`
	Unknown     bool   `json:"unknown,omitempty"`
	UnknownFrom string `json:"unknown_from,omitempty"`
	Manager     string `json:"manager,omitempty"`
}

type jsonNote struct {
	Target  string       `json:"target,omitempty"`
	Address upup.Key     `json:"address,omitempty"`
	Message string       `json:"message"`
	Consent upup.Consent `json:"consent,omitempty"`
	Hint    string       `json:"hint,omitempty"`
	Effects []string     `json:"effects,omitempty"`
	Cascade []string     `json:"cascade,omitempty"`
}

type jsonOutcome struct {
	Address upup.Key   `json:"address,omitempty"`
	State   upup.State `json:"state"`
	Written bool       `json:"written"`
	Message string     `json:"message,omitempty"`
}

type jsonResult struct {
	OK         bool          `json:"ok"`
	Unfinished []jsonOutcome `json:"unfinished"`
	Error      string        `json:"error,omitempty"`
}

// JSON writes the plan in the shape of Terraform's JSON plan. With a result, it also says how each change ended.
func JSON(w io.Writer, plan *upup.Plan, result *upup.Result) error {
	return printable.WriteJSON(w, jsonOf(plan, result))
}

func jsonOf(plan *upup.Plan, result *upup.Result) *jsonPlan {
	doc := &jsonPlan{
		FormatVersion: formatVersion, Complete: plan.Evaluated() && !plan.Partial && len(plan.Shortfalls) == 0,
		Summary: count(plan.Steps()),
		// Scripts iterate over these, so none may be null.
		Targets: []jsonTarget{}, ResourceChanges: []jsonResource{},
		Refusals: []jsonNote{}, Warnings: []jsonNote{}, Kept: []jsonNote{}, NotReady: []jsonNote{},
		Errors: []jsonNote{}, Additions: additionsOf(plan), Suspended: append([]string{}, plan.Scope.Suspended...),
	}
	for _, target := range plan.Targets {
		doc.addTarget(target)
	}
	doc.Warnings = addNotes(doc.Warnings, jsonNote{}, plan.Warnings...)
	doc.Errors = addNotes(doc.Errors, jsonNote{}, plan.Shortfalls...)
	if result != nil {
		doc.addResult(result)
	}
	return doc
}

func (p *jsonPlan) addTarget(target upup.TargetPlan) {
	alone := upup.Plan{Targets: []upup.TargetPlan{target}}
	p.Targets = append(p.Targets, jsonTarget{target.Name, target.Identity, alone.Evaluated()})
	about := jsonNote{Target: target.Name}
	p.Refusals = addNotes(p.Refusals, about, target.Refusal)
	p.Warnings = addNotes(p.Warnings, about, target.Warnings...)
	p.Errors = addNotes(p.Errors, about, errorText(target.Err))
	for _, step := range target.Steps {
		about.Address = step.Address
		p.Warnings = addNotes(p.Warnings, about, step.Warnings...)
		p.Kept = addNotes(p.Kept, jsonNote{Target: target.Name, Address: step.Address, Effects: step.Effects,
			Cascade: step.Cascade}, step.Kept)
		p.Errors = addNotes(p.Errors, about, errorText(step.Err))
		p.NotReady = addNotes(p.NotReady, about, whyNotReady(step))
		for _, guard := range step.Guards {
			refusal := jsonNote{Target: target.Name, Address: step.Address, Message: guard.Reason,
				Consent: guard.Consent}
			if guard.Consent != "" {
				refusal.Hint = hint(guard, step)[0]
			}
			if !guard.Granted {
				p.Refusals = append(p.Refusals, refusal)
			}
		}
		if step.Action != upup.NoOp {
			p.ResourceChanges = append(p.ResourceChanges, resourceOf(step))
		}
	}
}

func addNotes(notes []jsonNote, about jsonNote, messages ...string) []jsonNote {
	for _, about.Message = range messages {
		if about.Message != "" {
			notes = append(notes, about)
		}
	}
	return notes
}

func (p *jsonPlan) addResult(result *upup.Result) {
	p.Result = &jsonResult{OK: result.OK(), Unfinished: []jsonOutcome{}, Error: errorText(result.Err)}
	outcomes := map[upup.Key]*jsonOutcome{}
	for _, event := range result.Outcomes {
		outcome := jsonOutcome{State: event.State, Written: event.Written, Message: errorText(event.Err)}
		outcomes[event.Step.Address] = new(outcome)
		if event.State != upup.Done && event.State != upup.Excused {
			outcome.Address = event.Step.Address
			p.Result.Unfinished = append(p.Result.Unfinished, outcome)
		}
	}
	for i := range p.ResourceChanges {
		p.ResourceChanges[i].Outcome = outcomes[p.ResourceChanges[i].Address]
	}
}

func resourceOf(step *upup.Step) jsonResource {
	change := jsonChange{[]upup.Action{step.Action}, step.Before, maps.Clone(step.After), map[string]bool{}}
	if step.Action == upup.Replace {
		change.Actions = []upup.Action{upup.Delete, upup.Create}
	}
	for _, key := range step.Unknown {
		change.AfterUnknown[key] = true
		delete(change.After, key)
	}
	kind, name, _ := strings.Cut(string(step.Address), "/")
	resource := jsonResource{
		Address: step.Address, Mode: "managed", Type: kind, Name: name, Change: change,
		Target: step.Target, Group: step.Group, Source: step.Source, Hook: step.Hook, Adopts: step.Adopts,
		Disowns: step.Disowns, Why: step.Why, Effects: step.Effects, Cascade: step.Cascade, Unverified: step.Unverified,
		Refused: step.Refused(), Drift: step.Drift, Access: step.Access, Restarts: step.Restarts,
	}
	for _, field := range step.Fields {
		f := jsonField{
			Path: field.Path, Before: jsonValue(field.Before), After: jsonValue(field.After), Manager: field.Manager,
			Sensitive: field.Before.Kind == upup.Sensitive || field.After.Kind == upup.Sensitive,
		}
		if field.After.Kind == upup.Unknown {
			f.Unknown, f.UnknownFrom = true, field.After.Text
		}
		resource.Fields = append(resource.Fields, f)
	}
	return resource
}

func jsonValue(value upup.Value) any {
	switch value.Kind {
	case upup.String:
		return value.Text
	case upup.JSON:
		return json.RawMessage(value.Text)
	default:
		return nil
	}
}

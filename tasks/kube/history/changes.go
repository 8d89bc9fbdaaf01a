package history

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/clusterctl/clusterctl/upup"
)

// change is the stored part of a step. Its documents are left out: they would store each object twice more.
type change struct {
	Address  upup.Key    `json:"address"`
	Action   upup.Action `json:"action"`
	Target   string      `json:"target"`
	Group    string      `json:"group,omitempty"`
	Source   string      `json:"source,omitempty"`
	Hook     string      `json:"hook,omitempty"`
	Adopts   bool        `json:"adopts,omitempty"`
	Disowns  bool        `json:"disowns,omitempty"`
	Fields   []field     `json:"fields,omitempty"`
	Versions []field     `json:"versions,omitempty"`
	Why      string      `json:"why,omitempty"`
	Drift    bool        `json:"drift,omitempty"`
	Access   string      `json:"access,omitempty"`
	Restarts int         `json:"restarts,omitempty"`
	Effects  []string    `json:"effects,omitempty"`
	Cascade  []string    `json:"cascade,omitempty"`
	Addon    string      `json:"addon,omitempty"`
}

type field struct {
	Path    string `json:"path"`
	Before  value  `json:"before,omitzero"`
	After   value  `json:"after,omitzero"`
	Manager string `json:"manager,omitempty"`
	Routine bool   `json:"routine,omitempty"`
}

type value struct {
	Kind upup.ValueKind `json:"kind"`
	Text string         `json:"text,omitempty"`
}

func packChanges(steps []*upup.Step) []byte {
	fields := func(all []upup.Field) (stored []field) {
		for _, f := range all {
			stored = append(stored, field{f.Path, value(f.Before), value(f.After), f.Manager, f.Routine})
		}
		return stored
	}
	changes := make([]change, len(steps))
	for i, s := range steps {
		changes[i] = change{
			s.Address, s.Action, s.Target, s.Group, s.Source, s.Hook, s.Adopts, s.Disowns,
			fields(s.Fields), fields(s.Versions), s.Why, s.Drift, s.Access, s.Restarts, s.Effects, s.Cascade, s.Addon,
		}
	}
	return pack(func(out *json.Encoder) error { return out.Encode(changes) })
}

// Changes returns the steps that a revision's run set out to make, without Before and After.
func (s *Store) Changes(r *Revision) ([]*upup.Step, error) {
	if r.Err != nil || r.Changed == nil {
		return nil, r.Err
	}
	var changes []change
	text, err := s.open(r, r.Changed)
	if err = cmp.Or(err, json.Unmarshal(text, &changes)); err != nil {
		return nil, damaged(r.Number, fmt.Errorf("its changes cannot be read: %w", err))
	}
	fields := func(stored []field) (all []upup.Field) {
		for _, f := range stored {
			all = append(all, upup.Field{Path: f.Path, Before: upup.Value(f.Before), After: upup.Value(f.After),
				Manager: f.Manager, Routine: f.Routine})
		}
		return all
	}
	steps := make([]*upup.Step, len(changes))
	for i, c := range changes {
		addon, isAddon := strings.CutPrefix(c.Group, "addon ") // format 1 stores only the heading
		if !isAddon {
			addon = c.Addon
		}
		steps[i] = &upup.Step{
			Address: c.Address, Action: c.Action, Target: c.Target, Group: c.Group, Source: c.Source,
			Schedule: upup.Schedule{Hook: c.Hook}, Adopts: c.Adopts, Disowns: c.Disowns, Fields: fields(c.Fields),
			Versions: fields(c.Versions), Why: c.Why, Drift: c.Drift, Access: c.Access, Restarts: c.Restarts,
			Effects: c.Effects, Cascade: c.Cascade,
			Addon: addon,
		}
	}
	return steps, nil
}

// Summarize counts changes under the keys of a plan's summary.
func Summarize(steps []*upup.Step) map[string]int {
	counts := map[string]int{}
	for _, step := range steps {
		switch {
		case step.Disowns:
			counts["disown"]++
		case step.Adopts && step.Action == upup.Update:
			counts["adopt"]++
		default:
			counts[string(step.Action)]++
		}
	}
	return counts
}

package release

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/plan"
	"github.com/clusterctl/clusterctl/tasks/kube/record"
	"github.com/clusterctl/clusterctl/tasks/kube/redact"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// keepLeaving reads back the passwords that this plan takes out of the cluster. Someone may have changed one by hand,
// and that is the one to put back if the key returns.
func (a *addon) keepLeaving() {
	if a.stored.State == nil {
		return
	}
	next := &a.next.Generated
	for _, c := range slices.Concat(a.objects, a.pruned) {
		for f, written := range a.stored.State.Fields {
			if f.Address != c.Address || !f.InSecret() || c.Live == nil || c.Want != nil && f.In(c.Want.Object) != nil {
				continue
			}
			live := f.Text(f.In(c.Live.Object))
			if live == "" || next.Digest(f.Path, live) == written {
				continue
			}
			next.Values, next.Secrets = slices.Clone(next.Values), maps.Clone(next.Secrets)
			for i, v := range next.Values {
				if texts := v.Texts(); slices.Contains(v.Fields, f) && len(texts) == 1 && v.Result[0] == '"' &&
					next.Digest(f.Path, texts[0]) == written {
					next.Values[i].Result = resultOf(v, live)
				}
			}
			if data := maps.Clone(next.Secrets[f.Address]); data != nil {
				data[f.Path.Parts()[1]], next.Secrets[f.Address] = f.In(c.Live.Object), data
			}
		}
	}
}

func resultOf(v record.Value, text string) json.RawMessage {
	if v.Call == record.LookedUpData {
		text = base64.StdEncoding.EncodeToString([]byte(text))
	}
	result, _ := json.Marshal(text) // Text always marshals.
	return result
}

// hideLeaving hides the generated values in what an adoption removes. No mark on another tool's object says that a
// field is sensitive.
func (a *addon) hideLeaving() {
	holdsValue := func(text string) bool {
		return slices.ContainsFunc(a.next.Generated.Values, func(v record.Value) bool {
			return len(v.Fields) > 0 && len(v.Texts()[0]) >= record.Shortest && v.IsIn(text)
		})
	}
	for _, c := range slices.Concat(a.objects, a.retired) {
		if !c.Step.Adopts && c.Want != nil {
			continue
		}
		for i, f := range c.Step.Fields {
			if holdsValue(f.Before.Text) {
				c.Step.Fields[i].Before = upup.Value{Kind: upup.Sensitive}
			}
		}
		hideIn(c, holdsValue)
	}
}

func hideIn(c *plan.Change, holdsValue func(string) bool) {
	var hide func(content any) any
	hide = func(content any) any {
		switch content := content.(type) {
		case map[string]any:
			for key, value := range content {
				content[key] = hide(value)
			}
		case []any:
			for i, item := range content {
				content[i] = hide(item)
			}
		case string:
			if holdsValue(content) {
				return redact.Hidden
			}
		}
		return content
	}
	for key := range c.Step.Before {
		if key != "apiVersion" && key != "kind" && key != "metadata" {
			c.Step.Before[key] = hide(nested.Copy(c.Step.Before[key], true))
		}
	}
	hide(nested.Map(c.Step.Before, "metadata", "annotations"))
}

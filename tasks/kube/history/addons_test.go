package history

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/clusterctl/clusterctl/upup"
)

// tasksFrom reads words such as "web:a=1", which gives the addon web an object a. After a slash comes its sensitive
// value.
func tasksFrom(text string) Tasks {
	tasks := Tasks{}
	for word := range strings.FieldsSeq(text) {
		addon, rest, _ := strings.Cut(word, ":")
		name, value, _ := strings.Cut(rest, "=")
		spec, secret, hasSecret := strings.Cut(value, "/")
		task := Task{Addon: addon, Type: "Manifest", Spec: json.RawMessage(spec)}
		if hasSecret {
			task.Sensitive = json.RawMessage(secret)
		}
		tasks[upup.Key("ConfigMap/n/"+name)] = task
	}
	return tasks
}

func TestCompare(t *testing.T) {
	update := func(addon string) []*upup.Step { return []*upup.Step{{Addon: addon, Action: upup.Update}} }
	hidden := update("web")
	hidden[0].Fields = []upup.Field{{After: upup.Value{Kind: upup.Sensitive}}}
	for name, c := range map[string]struct {
		before, after string
		steps         []*upup.Step
		gap           bool
		want          map[string]Addon
	}{
		"one of two": {"web:a=1 db:b=1", "web:a=2 db:b=1", update("web"), false,
			map[string]Addon{"web": {Changed: true}, "db": {}}},
		"drift":            {"web:a=1", "web:a=1", update("web"), false, map[string]Addon{"web": {}}},
		"nothing to write": {"web:a=1", "web:a=2", nil, false, map[string]Addon{"web": {}}},
		"in a gap":         {"web:a=1", "web:a=2", nil, true, map[string]Addon{"web": {Changed: true}}},
		"a stored value": {"web:a=1/1", "web:a=1/2", update("web"), false,
			map[string]Addon{"web": {Changed: true}}},
		"an unreadable value": {"web:a=1", "web:a=1/2", hidden, false, map[string]Addon{"web": {Changed: true}}},
		"renamed": {"web:a=1", "shop:a=1", update("shop"), false,
			map[string]Addon{"shop": {Formerly: "web"}}},
		"renamed and pruned": {"web:a=1 web:b=1", "shop:a=1", update("web"), false,
			map[string]Addon{"shop": {Formerly: "web", Changed: true}}},
		"moved": {"web:a=1 web:b=1 db:c=1", "web:a=1 db:b=1 db:c=1", update("db"), false,
			map[string]Addon{"web": {}, "db": {Changed: true}}},
		"removed": {"web:a=1", "", update("web"), false, map[string]Addon{"web": {Changed: true, Removed: true}}},
	} {
		if diff := cmp.Diff(c.want, Compare(tasksFrom(c.before), tasksFrom(c.after), c.steps, c.gap)); diff != "" {
			t.Errorf("%s (-want +got)\n%s", name, diff)
		}
	}
}

func TestAStateThatWasNeverSeenReadyAndThenFailedIsNotHealthy(t *testing.T) {
	s := &Store{}
	for i, addon := range []Addon{
		{Outcome: Succeeded, Changed: true}, {Outcome: Failed},
		{Outcome: Succeeded, Changed: true, Unconfirmed: true}, {Outcome: Failed},
		{Outcome: Succeeded, Changed: true, Unconfirmed: true}, {Outcome: Failed, Changed: true},
	} {
		s.Revisions = append(s.Revisions, &Revision{
			Format: format, Number: i + 1, Addons: map[string]Addon{"a": addon},
		})
	}
	var healthy []int
	for _, state := range s.States("a") {
		if state.Healthy {
			healthy = append(healthy, state.Revision.Number)
		}
	}
	if fmt.Sprint(healthy) != "[5 1]" {
		t.Errorf("the healthy revisions are %v", healthy)
	}
}

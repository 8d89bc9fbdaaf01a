package rollback

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/plan"
	"github.com/clusterctl/clusterctl/tasks/kube/record"
	"github.com/clusterctl/clusterctl/tasks/kube/redact"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// An addon can hold a copy of a password from another's Secret, through valuesFrom, lookup or a shared variable. If the
// copy went back and the Secret did not, the addon would log in with a password that is no longer in use. A revision
// does not say where a value came from, so its text has to tell.

// sharedValue is a sensitive field that holds the text of a key of another addon's Secret, both as the revision has
// them.
type sharedValue struct {
	holder        *plan.Task
	field, source record.Field
	text          string
}

// findSharedValues returns the values that come from the Secrets that the plan leaves as they are.
func (n *Notes) findSharedValues(tasks []*plan.Task) (shared []sharedValue) {
	var keys []sharedValue
	for _, task := range tasks {
		if !isSecret(task) || n.cluster.Manages(task) || len(task.Redacted) > 0 {
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(nested.Map(task.Object.Object, "data"))) {
			source := record.Field{Address: addressOf(task), Path: nested.PathOf("data", key)}
			if text := source.Text(source.In(task.Object.Object)); text != "" {
				keys = append(keys, sharedValue{holder: task, source: source, text: text})
			}
		}
	}
	for _, task := range tasks {
		if len(keys) == 0 || !n.cluster.Manages(task) {
			continue
		}
		for _, path := range redact.Holes(task.Object, task.StoredSensitive) {
			field := record.Field{Address: addressOf(task), Path: path}
			wanted := field.Text(nested.All(task.Object.Object, path))
			for _, key := range keys {
				if key.holder.Addon != task.Addon && strings.Contains(wanted, key.text) {
					shared = append(shared, sharedValue{task, field, key.source, key.text})
				}
			}
		}
	}
	return shared
}

// keepSharedValues gives each field the live value of its Secret, if the live field has followed the Secret to that
// value. The text around it goes back.
func (n *Notes) keepSharedValues(ctx context.Context, shared []sharedValue) error {
	shared = slices.DeleteFunc(shared, func(v sharedValue) bool { return !n.differsInKeptSecret(v.source) })
	// A URL goes before the password that is in it.
	slices.SortStableFunc(shared, func(a, b sharedValue) int { return len(b.text) - len(a.text) })
	holders := make([]*plan.Task, len(shared))
	for i, v := range shared {
		holders[i] = v.holder
	}
	lives, err := n.cluster.LiveOf(ctx, holders, ", to compare it with the revision", func(int) bool { return true })
	if err != nil {
		return err
	}
	for i, v := range shared {
		if lives[i] == nil {
			continue
		}
		now, object := v.source.Text(v.source.In(n.kept[v.source.Address].live.Object)), v.holder.Object.Object
		live, wanted := v.field.Text(nested.All(lives[i].Object, v.field.Path)),
			v.field.Text(nested.All(object, v.field.Path))
		if !hasFollowed(wanted, live, v.text, now) {
			continue
		}
		nested.Replace(object, v.field.Path, func(_ string, value any) any { return v.replaceIn(value, now) })
		v.holder.Warnings = append(v.holder.Warnings, fmt.Sprintf(
			"it keeps the live value of %s at %s, because that Secret is not rolled back", v.source, v.field.Path))
		n.adjust(v.holder)
	}
	return nil
}

// hasFollowed reports whether a field's live text has the value now where the wanted text has the value then.
func hasFollowed(wanted, live, then, now string) bool {
	switch {
	case now == "" || !strings.Contains(wanted, then):
		return false
	case min(len(then), len(now)) < record.Shortest: // It may be in other text by chance.
		return strings.ReplaceAll(wanted, then, now) == live
	}
	return strings.Count(live, now) > strings.Count(wanted, now) ||
		strings.Contains(live, now) && strings.Count(live, then) < strings.Count(wanted, then)
}

// replaceIn returns a field's content with other text in place of the shared text.
func (v sharedValue) replaceIn(content any, now string) any {
	return nested.ReplaceText(content, func(text string) string {
		if text = strings.ReplaceAll(v.field.Text(text), v.text, now); v.field.InSecret() {
			return base64.StdEncoding.EncodeToString([]byte(text))
		}
		return text
	})
}

package planfile

import (
	"maps"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/tasks/kube/redact"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// hideAsIn hides the entries of the metadata that a step hides. The first release showed some that may hold a sensitive
// value. One that it showed to change becomes an approved change of a sensitive field, and no other does.
func (c *Change) hideAsIn(step *upup.Step) {
	c.Before, c.After, c.Sensitive = withOwnMetadata(c.Before), withOwnMetadata(c.After), slices.Clone(c.Sensitive)
	for _, section := range [][]string{{"metadata"}, {"metadata", "labels"}, {"metadata", "annotations"}} {
		before, after := nested.Map(c.Before, section...), nested.Map(c.After, section...)
		for _, path := range sensitiveFields(step) {
			key, found := strings.CutPrefix(path, strings.Join(section, "."))
			if key = strings.Trim(key, `.["]`); found && (spell(before[key]) != spell(after[key]) ||
				hiddenInPart(after[key])) {
				c.Sensitive = append(c.Sensitive, path)
			}
		}
		hideLike(before, nested.Map(step.Before, section...))
		hideLike(after, nested.Map(step.After, section...))
	}
}

// hiddenInPart reports a copy as the first release wrote it, which changes with its sensitive value.
func hiddenInPart(entry any) bool {
	text, _ := entry.(string)
	return text != redact.Hidden && strings.Contains(text, redact.Hidden)
}

func withOwnMetadata(document upup.Document) upup.Document {
	if metadata := nested.Map(document, "metadata"); metadata != nil {
		document = maps.Clone(document)
		document["metadata"] = nested.Clone(metadata)
	}
	return document
}

func hideLike(entries, like map[string]any) {
	for key := range entries {
		if like[key] == redact.Hidden {
			entries[key] = redact.Hidden
		}
	}
}

package review

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
	"github.com/clusterctl/clusterctl/upup/printable"
)

var versionPath = regexp.MustCompile(`^spec\.versions\[[^]]*\](\.schema\..*|\.additionalPrinterColumns.*)?$`)

// Schema sums up a CRD's change in the step's effects, and marks as routine the fields that those stand for.
func Schema(step *upup.Step) {
	for i, field := range step.Fields {
		step.Fields[i].Routine = versionPath.MatchString(field.Path)
	}
	before, after := versionsOf(step.Before), versionsOf(step.After)
	say := func(format string, args ...any) { step.Effects = append(step.Effects, fmt.Sprintf(format, args...)) }
	for _, name := range slices.Sorted(maps.Keys(before)) {
		if after[name] == nil {
			say("removes the version %s", name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(after)) {
		was, is := before[name], after[name]
		if was == nil {
			say("adds the version %s", name)
		}
		if is["storage"] == true && was["storage"] != true {
			say("objects are now stored as %s", name)
		}
		var b breaks
		b.compare("", nested.Map(was, "schema", "openAPIV3Schema"), nested.Map(is, "schema", "openAPIV3Schema"))
		if len(b.removed) > 0 {
			say("%s loses fields, and so do its objects: %s", name, printable.List(b.removed, listedFields))
		}
		if len(b.retyped) > 0 {
			say("%s changes the type of: %s", name, printable.List(b.retyped, listedFields))
		}
		if len(b.required) > 0 {
			say("%s now requires: %s", name, printable.List(b.required, listedFields))
		}
	}
}

const listedFields = 30

func versionsOf(crd map[string]any) map[string]map[string]any {
	versions := map[string]map[string]any{}
	for _, item := range nested.Maps(crd, "spec", "versions") {
		versions[nested.String(item, "name")] = item
	}
	return versions
}

// breaks lists the fields in which an object that fitted one schema may not fit the next.
type breaks struct{ removed, retyped, required []string }

func (b *breaks) compare(path string, before, after map[string]any) {
	if before == nil || after == nil {
		return
	}
	child := func(name string) string { return strings.TrimPrefix(path+"."+name, ".") }
	if kind := nested.String(after, "type"); kind != "" && kind != nested.String(before, "type") {
		b.retyped = append(b.retyped, path)
		return
	}
	for _, name := range texts(after["required"]) {
		if !slices.Contains(texts(before["required"]), name) {
			b.required = append(b.required, child(name))
		}
	}
	properties := nested.Map(before, "properties")
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		kept := nested.Map(after, "properties", name)
		if kept == nil && after["x-kubernetes-preserve-unknown-fields"] != true &&
			after["additionalProperties"] == nil {
			b.removed = append(b.removed, child(name))
		}
		b.compare(child(name), nested.AsMap(properties[name]), kept)
	}
	b.compare(path+"[]", nested.Map(before, "items"), nested.Map(after, "items"))
	b.compare(child("*"), nested.Map(before, "additionalProperties"), nested.Map(after, "additionalProperties"))
}

// texts returns the strings of a list.
func texts(list any) (found []string) {
	items, _ := list.([]any)
	for _, item := range items {
		if text, ok := item.(string); ok {
			found = append(found, text)
		}
	}
	return found
}

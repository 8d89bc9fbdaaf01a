package chart

import (
	"bytes"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
	helm "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
)

// unknownKeys warns of the values that a chart has no default for and no template reads. Many mappings are free-form,
// so it stays silent where a template may take one whole, unless the key looks like a misspelling.
func unknownKeys(loaded *helm.Chart, values Values) []string {
	k := keyCheck{top: loaded, given: values}
	k.check(values, loaded, loaded.Values, nil, 0)
	return k.warnings
}

type keyCheck struct {
	top      *helm.Chart
	given    Values
	code     []byte // all that may read a value, once it is needed
	warnings []string
}

// check goes through one mapping. The last depth keys of its path are below the chart that owns it.
func (k *keyCheck) check(values Values, owner *helm.Chart, defaults Values, path []string, depth int) {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		table, _ := values[key].(Values)
		fallback, known := defaults[key]
		at := append(slices.Clip(path), key)
		if depth == 0 {
			if sub := subcharts(owner)[key]; sub != nil {
				overridden, _ := fallback.(Values)
				k.check(table, sub, loader.MergeMaps(sub.Values, overridden), at, 0)
				continue
			}
			known = known || key == "global" || key == "tags" || key == "enabled" && len(path) > 0
		}
		if inner, _ := fallback.(Values); known && len(inner) > 0 && key != "global" {
			k.check(table, owner, inner, at, depth+1)
		}
		if known || values[key] == nil {
			continue
		}
		if meant := misspelt(key, defaults); !k.mayBeRead(owner, at[len(at)-depth-1:], meant != "") {
			warning := fmt.Sprintf("the chart %s does not know the value %s", k.top.Name(), strings.Join(at, "."))
			if meant != "" {
				warning += fmt.Sprintf(": did you mean %s?", meant)
			}
			k.warnings = append(k.warnings, warning)
		}
	}
}

func (k *keyCheck) mayBeRead(owner *helm.Chart, path []string, looksMisspelt bool) bool {
	if k.code == nil {
		k.code = fmt.Append(codeOf(k.top), k.given) // values may be templates too
	}
	parents, key := path[:len(path)-1], regexp.QuoteMeta(path[len(path)-1])
	has := func(text []byte, pattern string) bool { return regexp.MustCompile(pattern).Match(text) }
	for _, file := range owner.Raw {
		if file.Name == "values.yaml" && has(file.Data, `#[ \t#]*`+key+`:`) { // an option that is off by default
			return true
		}
	}
	if has(k.code, `"`+key+`"`) || bytes.Contains(owner.Schema, []byte(`"`+path[len(path)-1]+`"`)) {
		return true
	}
	takenWhole := slices.ContainsFunc(parents, func(parent string) bool {
		return has(k.code, `\.`+regexp.QuoteMeta(parent)+`[^\w.]`) || has(k.code, `"`+regexp.QuoteMeta(parent)+`"`)
	})
	switch {
	case takenWhole && !looksMisspelt:
		return true
	case takenWhole:
		return has(k.code, `\.`+key+`\b`)
	case len(parents) > 0:
		return has(k.code, `\.`+regexp.QuoteMeta(parents[len(parents)-1])+`\.`+key+`\b`)
	case has(k.code, `\.Values(\.AsMap)?[^\w.]`):
		return has(k.code, `\.`+key+`\b`) || has(k.code, `to(Yaml|Json) \$?\.Values[^\w.]`) && !looksMisspelt
	}
	return has(k.code, `\.Values\.`+key+`\b`)
}

// codeOf returns a chart's templates, and the files and conditions that may name a value.
func codeOf(loaded *helm.Chart) (code []byte) {
	for _, file := range loaded.Raw {
		if bytes.Contains(file.Data, []byte(".Values")) || strings.HasPrefix(file.Name, "templates/") {
			if !strings.HasPrefix(file.Name, "charts/") && !strings.HasSuffix(file.Name, ".md") {
				code = append(code, file.Data...)
			}
		}
	}
	for _, wanted := range loaded.Metadata.Dependencies {
		for condition := range strings.SplitSeq(wanted.Condition, ",") {
			code = fmt.Appendf(code, " .Values.%s ", strings.TrimSpace(condition))
		}
	}
	for _, sub := range loaded.Dependencies() {
		code = append(code, codeOf(sub)...)
	}
	return code
}

// misspelt returns the default's key that a key is nearly, or "". A number or a suffix makes a new name, not a slip.
func misspelt(key string, defaults Values) string {
	for _, known := range slices.Sorted(maps.Keys(defaults)) {
		if len(known) > 4 && !strings.ContainsAny(key, "0123456789") &&
			(!strings.HasPrefix(key, known) || key == known+"s") &&
			levenshtein.Distance(strings.ToLower(key), strings.ToLower(known), nil) <= min(2, len(known)/4) {
			return known
		}
	}
	return ""
}

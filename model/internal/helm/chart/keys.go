package chart

import (
	"bytes"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/agext/levenshtein"
	"helm.sh/helm/v4/pkg/chart/common"
	helm "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/clusterctl/clusterctl/upup/nested"
)

// unknownKeys warns of the values that a chart has no default for and no template reads. Many mappings are free-form,
// so it stays silent where a template may take one whole, unless the key looks like a misspelling.
func unknownKeys(loaded *helm.Chart, values Values) []string {
	k := keyCheck{top: loaded, given: values, found: map[string]bool{}}
	k.check(values, loaded, loaded.Values, nil, 0)
	return k.warnings
}

type keyCheck struct {
	top   *helm.Chart
	given Values
	code  []byte // all that may read a value, once it is needed
	// words has those of the code, the defaults and the schemas, and found whether the code has each pattern. They
	// spare a search of the code for each of many keys.
	words, found map[string]bool
	warnings     []string
}

// check goes through one mapping. The last depth keys of its path are below the chart that owns it.
func (k *keyCheck) check(values Values, owner *helm.Chart, defaults Values, path []string, depth int) {
	subs := subcharts(owner)
	// Comparing every key with every default would take too long in a huge mapping.
	var candidates []string
	if len(values)*len(defaults) < 1_000_000 {
		candidates = slices.Sorted(maps.Keys(defaults))
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		table, _ := values[key].(Values)
		fallback, known := defaults[key]
		at := append(slices.Clip(path), key)
		if depth == 0 {
			if sub := subs[key]; sub != nil {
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
		if meant := misspelt(key, candidates); !k.mayBeRead(owner, at[len(at)-depth-1:], meant != "") {
			warning := fmt.Sprintf("the chart %s does not know the value %s", k.top.Name(), strings.Join(at, "."))
			if meant != "" {
				warning += fmt.Sprintf(": did you mean %s?", meant)
			}
			k.warnings = append(k.warnings, warning)
		}
	}
}

func (k *keyCheck) mayBeRead(owner *helm.Chart, path []string, looksMisspelt bool) bool {
	if k.words == nil {
		k.readCode()
	}
	parents, name := path[:len(path)-1], path[len(path)-1]
	key, occurs := regexp.QuoteMeta(name), !slices.ContainsFunc(wordsOf(name), func(w string) bool {
		return !k.words[w]
	})
	has := func(pattern string) bool {
		if _, known := k.found[pattern]; !known {
			k.found[pattern] = regexp.MustCompile(pattern).Match(k.code)
		}
		return k.found[pattern]
	}
	hasKey := func(before, after string) bool { return occurs && has(before+key+after) }
	// This is an option that is off by default.
	if occurs && slices.ContainsFunc(owner.Raw, func(file *common.File) bool {
		return file.Name == "values.yaml" && regexp.MustCompile(`#[ \t#]*`+key+`:`).Match(file.Data)
	}) {
		return true
	}
	if hasKey(`"`, `"`) || occurs && bytes.Contains(owner.Schema, []byte(`"`+name+`"`)) {
		return true
	}
	takenWhole := slices.ContainsFunc(parents, func(parent string) bool {
		return has(`\.`+regexp.QuoteMeta(parent)+`[^\w.]`) || has(`"`+regexp.QuoteMeta(parent)+`"`)
	})
	switch {
	case takenWhole && !looksMisspelt:
		return true
	case takenWhole:
		return hasKey(`\.`, `\b`)
	case len(parents) > 0:
		return hasKey(`\.`+regexp.QuoteMeta(parents[len(parents)-1])+`\.`, `\b`)
	case has(`\.Values(\.AsMap)?[^\w.]`):
		return hasKey(`\.`, `\b`) || has(`to(Yaml|Json) \$?\.Values[^\w.]`) && !looksMisspelt
	}
	return hasKey(`\.Values\.`, `\b`)
}

func (k *keyCheck) readCode() {
	k.code, k.words = codeOf(k.top), map[string]bool{}
	nested.Each(k.given, func(text string) {
		if strings.Contains(text, "{{") { // Values may be templates too.
			k.code = append(k.code, text+"\n"...)
		}
	})
	add := func(text []byte) {
		for _, word := range wordsOf(string(text)) {
			k.words[word] = true
		}
	}
	add(k.code)
	for _, file := range k.top.Raw {
		if strings.HasSuffix(file.Name, "values.yaml") || strings.HasSuffix(file.Name, "values.schema.json") {
			add(file.Data)
		}
	}
}

// wordsOf splits text where \b does in a regular expression.
func wordsOf(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool {
		return r > unicode.MaxASCII || r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r)
	})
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
func misspelt(key string, defaults []string) string {
	for _, known := range defaults {
		if len(known) > 4 && !strings.ContainsAny(key, "0123456789") &&
			(!strings.HasPrefix(key, known) || key == known+"s") &&
			levenshtein.Distance(strings.ToLower(key), strings.ToLower(known), nil) <= min(2, len(known)/4) {
			return known
		}
	}
	return ""
}

package importer

import (
	"encoding/base64"
	"errors"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/envsubst"

	"github.com/clusterctl/clusterctl/pkg/importer/internal/tree"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// scope holds the variables of a Kustomization.
type scope struct {
	isOn   bool
	values map[string]variable
	// sources are the objects of substituteFrom, and missing those of them whose keys are not known.
	sources []applied
	missing []string
}

// variable is one of a scope. The text of a Secret's is never used.
type variable struct {
	text string
	// secret names the Secret that has it.
	secret string
}

func isExempt(o object) bool { return o.mark(kustomizeGroup+"/substitute") == "disabled" }

// dataOf returns the keys of a ConfigMap or a Secret.
func dataOf(o object) map[string]string {
	data := map[string]string{}
	for _, section := range []string{"data", "stringData"} {
		for key := range nested.Map(o.Content, section) {
			data[key] = nested.String(o.Content, section, key)
			if decoded, err := base64.StdEncoding.DecodeString(data[key]); err == nil && o.kind == "Secret" &&
				section == "data" {
				data[key] = string(decoded)
			}
		}
	}
	return data
}

func variablesOf(source applied) map[string]variable {
	variables := map[string]variable{}
	o := source.object
	o.Content = source.by.scope.substituted(o)
	for name, text := range dataOf(o) {
		if variables[name] = (variable{text: text}); o.kind == "Secret" || tree.Encrypted(text) {
			variables[name] = variable{secret: o.String()}
		}
	}
	return variables
}

func (x *flux) scopeOf(k *kustomization) *scope {
	postBuild, s := k.spec.get("postBuild"), &scope{values: map[string]variable{}}
	for _, ref := range postBuild.get("substituteFrom").items() {
		source, name, found := x.find(ref, k.namespace)
		variables := map[string]variable{}
		if found {
			variables = variablesOf(source)
		}
		secret := slices.ContainsFunc(slices.Collect(maps.Values(variables)), func(v variable) bool {
			return v.secret != ""
		})
		if !found || secret && fileOf(source) == "" {
			s.missing = append(s.missing, name)
			x.remark(ref, "the variables of %s are in no file of their own: save them in one, and add it to "+
				"varsFrom or give it with --secret-var-file", name)
			continue
		}
		s.sources = append(s.sources, source)
		maps.Copy(s.values, variables)
	}
	for _, name := range postBuild.get("substitute").mapKeys() {
		s.values[name] = variable{text: nested.String(postBuild.get("substitute").mapping(), name)}
	}
	s.isOn = postBuild.get("substituteStrategy").text() == "Always" || len(s.values)+len(s.missing) > 0
	return s
}

// fileOf returns the file on disk that holds just an object, with the keys that it has in the cluster, or "".
func fileOf(o applied) string {
	t := o.by.folder.tree
	documents, err := t.Documents(o.File)
	if err != nil || t.URL != "" || len(documents) != 1 {
		return ""
	}
	written, final := newObject(documents[0], ""), o.object
	if o.kind == "ConfigMap" {
		final.Content = o.by.scope.substituted(final)
	}
	if written.kind != o.kind || !maps.Equal(dataOf(written), dataOf(final)) {
		return ""
	}
	return o.File
}

func evaluate(text string, lookup func(name string) (string, bool)) (result string, err error) {
	defer func() {
		if recover() != nil { // The library does not check all of a substring's bounds.
			err = errors.New("a substring is out of bounds")
		}
	}()
	return envsubst.Eval(text, lookup)
}

// expand replaces the variables in a text. Those whose values are secret or unknown stay references.
func (s *scope) expand(text string) string {
	if s == nil || !s.isOn || !strings.Contains(text, "$") {
		return text
	}
	result, err := evaluate(text, func(name string) (string, bool) {
		v, found := s.values[name]
		if v.secret != "" || !found && len(s.missing) > 0 && isRequired(text, name) {
			return "${" + name + "}", true
		}
		return strings.ReplaceAll(v.text, "\n", ""), true
	})
	if err != nil {
		return text
	}
	return result
}

// isRequired reports whether a text uses a variable without a default.
func isRequired(text, name string) bool {
	_, err := evaluate(text, func(other string) (string, bool) { return "", other != name })
	return err != nil
}

func (s *scope) substituted(o object) map[string]any {
	if s == nil || !s.isOn || isExempt(o) {
		return o.Content
	}
	return nested.AsMap(mapTexts(o.Content, s.expand))
}

func mapTexts(content any, replace func(string) string) any {
	switch content := content.(type) {
	case map[string]any:
		fields := map[string]any{}
		for key, child := range content {
			fields[replace(key)] = mapTexts(child, replace)
		}
		return fields
	case []any:
		items := []any{}
		for _, item := range content {
			items = append(items, mapTexts(item, replace))
		}
		return items
	case string:
		return replace(content)
	}
	return content
}

// shareVariables lists the files of substituteFrom in varsFrom. A ConfigMap that disagrees with an earlier one is left
// to the entries that use it.
func (x *flux) shareVariables() {
	seen := map[string]bool{}
	for _, k := range x.kustomizations {
		if k.scope == nil {
			continue
		}
		for _, source := range k.scope.sources {
			variables := variablesOf(source)
			if seen[source.String()] || len(variables) == 0 ||
				slices.ContainsFunc(sortedKeys(variables), func(name string) bool {
					earlier, found := x.variables[name]
					return found && earlier != variables[name] && variables[name].secret == ""
				}) {
				continue
			}
			seen[source.String()] = true
			file := fileOf(source)
			if file == "" {
				texts := map[string]any{}
				for name, v := range variables {
					texts[name] = v.text
				}
				data, _ := encode(valuesNode(texts)) // It writes to memory.
				file = path.Join(x.Out, "vars", regexp.MustCompile(`[^\w.-]`).ReplaceAllString(
					source.namespace+"."+source.name, "-")+".yaml")
				x.result.Files = append(x.result.Files, File{file, data})
			}
			x.varsFrom = append(x.varsFrom, file)
			maps.Copy(x.variables, variables)
		}
	}
}

// setVariables has an entry see the variables that its Kustomization does. With all, it gets those too that the
// contents do not use.
func (x *flux) setVariables(e *manifest, k *kustomization, contents []any, all bool) {
	s := k.scope
	if !s.isOn {
		return
	}
	required := map[string]bool{}
	mapTexts(contents, func(text string) string {
		_, _ = evaluate(text, func(name string) (string, bool) { // Validation reports a malformed reference.
			required[name] = required[name] || isRequired(text, name)
			return "", true
		})
		return text
	})
	if all {
		for name := range s.values {
			required[name] = required[name] || false
		}
	}
	if e.Substitute = "flux"; e.Vars == nil {
		e.Vars = freeform{}
	}
	for _, name := range sortedKeys(required) {
		own, isSet := s.values[name]
		shared, isShared := x.variables[name]
		switch {
		case isSet && isShared && own == shared:
		case own.secret != "":
			e.fix("its variable %s is from %s, and a later file of varsFrom has another: rename one", name, own.secret)
		case isSet:
			e.Vars[name] = x.withReferences(k.parent, own.text)
		case len(s.missing) > 0 && !isShared:
			x.supplied[name] = "unknown"
		case required[name] && !isShared:
			x.remark(e.from, "nothing sets the variable %s, so it is empty, as it was before Flux 2.9", name)
			fallthrough
		case isShared:
			e.Vars[name] = ""
		}
	}
}

// withReferences returns a variable's value as a spec writes it. A parent has left in it the references to secrets.
func (x *flux) withReferences(parent *kustomization, text string) string {
	return regexp.MustCompile(`\$\{\w+}`).ReplaceAllStringFunc(text, func(reference string) string {
		name := reference[2 : len(reference)-1]
		if parent == nil || parent.scope.expand(reference) != reference || !parent.scope.isOn {
			return reference
		}
		if _, isShared := x.variables[name]; !isShared {
			x.supplied[name] = "unknown"
		}
		return "${vars." + name + "}"
	})
}

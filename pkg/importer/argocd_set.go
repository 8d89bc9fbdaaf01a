package importer

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template"

	"github.com/Masterminds/sprig/v3"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/clusterctl/clusterctl/pkg/importer/internal/tree"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// row is one set of parameters that a generator gives.
type row = map[string]any

// applicationSet fills in a template for each row of its generators.
type applicationSet struct {
	*argoCD
	spec map[string]any
	// isGo says that the templates are Go's, in which rows are nested. Otherwise a row's keys have dots in them.
	isGo bool
}

// generate returns the Applications of an ApplicationSet whose generators need nothing but repositories.
func (a *argoCD) generate(o object) (applications []object, _ error) {
	s := applicationSet{a, nested.Map(o.Content, "spec"), nested.Value(o.Content, "spec", "goTemplate") == true}
	for _, generator := range nested.Maps(s.spec, "generators") {
		rows, err := s.rows(generator)
		if err != nil {
			return nil, err
		}
		pattern := nested.Map(s.spec, "template")
		for kind := range generator {
			pattern = loader.MergeMaps(pattern, nested.Map(generator, kind, "template"))
		}
		for _, r := range rows {
			content, err := s.application(pattern, r)
			if err != nil {
				return nil, err
			}
			applications = append(applications, newObject(tree.Object{File: o.File, Content: content}, o.namespace))
		}
	}
	if len(applications) == 0 {
		return nil, errors.New("its generators give nothing")
	}
	a.omit(a.valueOf(o.File, "ApplicationSet.spec.strategy", s.spec["strategy"]), "")
	a.remark(a.valueOf(o.File, "", nil),
		"the ApplicationSet became one entry for each Application that it generates now: add an entry yourself for "+
			"any later Application")
	return applications, nil
}

func (s applicationSet) application(pattern map[string]any, r row) (map[string]any, error) {
	filled, err := s.fill(map[string]any{"template": pattern, "patch": s.spec["templatePatch"]}, r)
	if err != nil {
		return nil, err
	}
	var patch map[string]any
	if yaml.Unmarshal([]byte(nested.String(filled, "patch")), &patch) != nil {
		return nil, errors.New("its templatePatch does not give YAML")
	}
	content := loader.MergeMaps(nested.Map(filled, "template"), patch)
	content["apiVersion"], content["kind"] = argoGroup+"/v1alpha1", "Application"
	return content, nil
}

// fill puts a row into each text.
func (s applicationSet) fill(content map[string]any, r row) (_ map[string]any, failure error) {
	filled := mapTexts(content, func(text string) string {
		if !strings.Contains(text, "{{") {
			return text
		} else if !s.isGo {
			return regexp.MustCompile(`\{\{.*?}}`).ReplaceAllStringFunc(text, func(tag string) string {
				if replacement, found := r[strings.TrimSpace(tag[2:len(tag)-2])]; found {
					return fmt.Sprint(replacement)
				}
				return tag
			})
		}
		var out strings.Builder
		parsed, err := template.New("").Funcs(templateFuncs()).Parse(text)
		if err == nil {
			if slices.Contains(nested.List(s.spec, "goTemplateOptions"), any("missingkey=error")) {
				parsed.Option("missingkey=error")
			}
			err = parsed.Execute(&out, r)
		}
		if err != nil { // That error may quote a value.
			failure = errors.New("one of its templates cannot be filled in")
		}
		return out.String()
	})
	return nested.AsMap(filled), failure
}

func templateFuncs() template.FuncMap {
	funcs := sprig.HermeticTxtFuncMap() // These read neither the environment nor the network.
	funcs["normalize"] = normalize
	funcs["toYaml"] = func(content any) (string, error) {
		data, err := yaml.Marshal(content)
		return strings.TrimSuffix(string(data), "\n"), err
	}
	funcs["fromYaml"] = func(text string) (content map[string]any, err error) {
		err = yaml.Unmarshal([]byte(text), &content)
		return content, err
	}
	funcs["fromYamlArray"] = func(text string) (content []any, err error) {
		err = yaml.Unmarshal([]byte(text), &content)
		return content, err
	}
	return funcs
}

func normalize(name string) string {
	return strings.Trim(regexp.MustCompile(`[^a-z0-9.-]`).ReplaceAllString(strings.ToLower(name), "-"), "-.")
}

// flatten returns the values that are not mappings or lists, by their dotted paths.
func flatten(prefix string, content any) row {
	flat := row{}
	switch content := content.(type) {
	case map[string]any:
		for key, child := range content {
			maps.Copy(flat, flatten(prefix+key+".", child))
		}
	case []any:
		for i, child := range content {
			maps.Copy(flat, flatten(prefix+strconv.Itoa(i)+".", child))
		}
	default:
		flat[strings.TrimSuffix(prefix, ".")] = content
	}
	return flat
}

func (s applicationSet) shape(r row) row {
	if s.isGo {
		return r
	}
	return flatten("", r)
}

func (s applicationSet) rows(generator map[string]any) (rows []row, err error) {
	kinds := slices.DeleteFunc(sortedKeys(generator), func(key string) bool { return key == "selector" })
	switch kind := strings.Join(kinds, " and "); kind {
	case "list":
		var more []row
		if yaml.Unmarshal([]byte(nested.String(generator, kind, "elementsYaml")), &more) != nil {
			return nil, errors.New("its elementsYaml is not a list")
		}
		for _, element := range append(nested.Maps(generator, kind, "elements"), more...) {
			rows = append(rows, s.shape(element))
		}
	case "git":
		rows, err = s.gitRows(nested.Map(generator, kind))
	case "matrix":
		rows, err = s.matrixRows(nested.Maps(generator, kind, "generators"))
	case "merge":
		rows, err = s.mergeRows(nested.Map(generator, kind))
	default:
		err = fmt.Errorf("only Argo CD can run its %s generator", kind)
	}
	if err != nil || generator["selector"] == nil {
		return rows, err
	}
	var written metav1.LabelSelector
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(nested.Map(generator, "selector"), &written)
	selector, selectorErr := metav1.LabelSelectorAsSelector(&written)
	if err != nil || selectorErr != nil {
		return nil, errors.New("its selector is not valid")
	}
	return slices.DeleteFunc(rows, func(r row) bool {
		set := labels.Set{}
		for key, content := range flatten("", r) {
			set[key] = fmt.Sprint(content)
		}
		return !selector.Matches(set)
	}), nil
}

func (s applicationSet) matrixRows(generators []map[string]any) (rows []row, _ error) {
	if len(generators) != 2 {
		return nil, errors.New("its matrix does not have two generators")
	}
	firsts, err := s.rows(generators[0])
	if err != nil {
		return nil, err
	}
	for _, first := range firsts {
		var seconds []row
		generator, err := s.fill(generators[1], first)
		if err == nil {
			seconds, err = s.rows(generator)
		}
		if err != nil {
			return nil, err
		} else if len(rows)+len(seconds) > maxApplications {
			return nil, fmt.Errorf("its matrix has more than the limit of %d rows", maxApplications)
		}
		for _, second := range seconds {
			rows = append(rows, loader.MergeMaps(second, first))
		}
	}
	return rows, nil
}

func (s applicationSet) mergeRows(merge map[string]any) (rows []row, _ error) {
	keyOf := func(r row) string {
		flat, values := flatten("", r), []any{}
		for _, key := range nested.List(merge, "mergeKeys") {
			values = append(values, flat[fmt.Sprint(key)])
		}
		text, _ := json.Marshal(values) // They came from JSON.
		return string(text)
	}
	places := map[string]int{}
	for i, generator := range nested.Maps(merge, "generators") {
		more, err := s.rows(generator)
		if err != nil {
			return nil, err
		}
		for _, r := range more {
			if place, found := places[keyOf(r)]; found {
				rows[place] = loader.MergeMaps(rows[place], r)
			} else if i == 0 {
				places[keyOf(r)], rows = len(rows), append(rows, r)
			}
		}
	}
	return rows, nil
}

// gitRows gives a row for each matching folder, or for each item in the matching files.
func (s applicationSet) gitRows(git map[string]any) (rows []row, _ error) {
	patterns, wantsDirs := nested.Maps(git, "files"), git["directories"] != nil
	if wantsDirs {
		patterns = nested.Maps(git, "directories")
	}
	if len(patterns) == 0 {
		return nil, nil
	}
	probe, _, _ := strings.Cut(nested.String(patterns[0], "path"), "*")
	at := s.locate(nested.String(git, "repoURL"), nested.String(git, "revision"), ".", probe)
	var found []string
	err := cmp.Or(at.unread, at.tree.Walk(at.top, func(name string, isDir bool) bool {
		isHidden := isDir && strings.HasPrefix(path.Base(name), ".")
		if isDir == wantsDirs && !isHidden && matchesAny(patterns, at.tree.Rel(at.top, name), isDir) {
			found = append(found, name)
		}
		return !isHidden
	}))
	if err != nil {
		return nil, err
	}
	for _, name := range found {
		contents := []row{{}}
		if !wantsDirs {
			if contents, err = readRows(at.tree, name); err != nil {
				return nil, err
			}
		}
		for _, content := range contents {
			r := loader.MergeMaps(s.shape(content), s.pathRow(nested.String(git, "pathParamPrefix"),
				at.tree.Rel(at.top, name), wantsDirs))
			values, err := s.fill(nested.Map(git, "values"), r)
			if err != nil {
				return nil, err
			}
			rows = append(rows, loader.MergeMaps(r, s.shape(row{"values": values})))
		}
	}
	return rows, nil
}

// matchesAny reports whether a pattern includes a path and none excludes it.
func matchesAny(patterns []map[string]any, name string, isDir bool) (included bool) {
	for _, p := range patterns {
		text := nested.String(p, "path")
		matches, _ := path.Match(text, name) // A malformed pattern matches nothing.
		// For files, Argo CD asks git, where * also matches a slash.
		if pattern, err := tree.Pattern(regexp.MustCompile(`\*+`).ReplaceAllString(text, "**")); !isDir && err == nil {
			matches = pattern.Match(name) && (!strings.Contains(text, "/*/") || matches ||
				strings.Count(name, "/") >= strings.Count(text, "/"))
		}
		if matches && p["exclude"] == true {
			return false
		}
		included = included || matches
	}
	return included
}

func readRows(t *tree.Tree, name string) ([]row, error) {
	data, err := t.Read(name)
	if err != nil {
		return nil, err
	}
	one, several := row{}, []row(nil)
	if yaml.Unmarshal(data, &one) == nil {
		return []row{one}, nil
	} else if yaml.Unmarshal(data, &several) == nil {
		return several, nil
	}
	return nil, fmt.Errorf("%s is neither a mapping nor a list of them", name)
}

// pathRow returns the parameters that describe a folder or a file.
func (s applicationSet) pathRow(prefix, name string, isDir bool) row {
	dir, about := name, row{}
	if !isDir {
		dir, about["filename"], about["filenameNormalized"] = path.Dir(name), path.Base(name),
			normalize(path.Base(name))
	}
	about["basename"], about["basenameNormalized"] = path.Base(dir), normalize(path.Base(dir))
	segments := strings.Split(dir, "/")
	if s.isGo {
		if about["path"], about["segments"] = dir, segments; prefix != "" {
			return row{prefix: row{"path": about}}
		}
		return row{"path": about}
	}
	key := strings.TrimPrefix(prefix+".path", ".")
	r := flatten(key+".", about)
	r[key] = dir
	for i, segment := range segments {
		r[key+"["+strconv.Itoa(i)+"]"] = segment
	}
	return r
}

package chart

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
	helm "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/clusterctl/clusterctl/upup/nested"
)

func hasSchema(loaded *helm.Chart) bool {
	return loaded.Schema != nil || slices.ContainsFunc(loaded.Dependencies(), hasSchema)
}

// checkSchemas takes the place of Helm's own check, which downloads what a schema refers to and quotes the values.
func (c *Chart) checkSchemas(loaded *helm.Chart, values Values, at []string) error {
	var errs []error
	if loaded.Schema != nil {
		schema, err := c.compile(loaded.Schema)
		if err != nil {
			return fmt.Errorf("%s/values.schema.json: %w", loaded.ChartFullPath(), err)
		}
		if failure, failed := errors.AsType[*jsonschema.ValidationError](schema.Validate(values)); failed {
			problems := slices.Compact(slices.Sorted(slices.Values(explain(failure, at))))
			errs = append(errs, fmt.Errorf("the values do not fit %s/values.schema.json:\n  %s", loaded.ChartFullPath(),
				strings.Join(problems, "\n  ")))
		}
	}
	for _, sub := range loaded.Dependencies() {
		if table, isTable := values[sub.Name()].(Values); isTable {
			errs = append(errs, c.checkSchemas(sub, table, append(slices.Clip(at), sub.Name())))
		}
	}
	return errors.Join(errs...)
}

// compile lets any value pass for a part of the schema that is in another file.
func (c *Chart) compile(text []byte) (*jsonschema.Schema, error) {
	const name = "file:///values.schema.json"
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	hasUnknown := redirectOutsideRefs(document)
	const unchecked = "the chart's schema refers to other files, which are not fetched: those values are not checked"
	if hasUnknown && !slices.Contains(c.Warnings, unchecked) { // A subchart's schema may do so too.
		c.Warnings = append(c.Warnings, unchecked)
	}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	if err := errors.Join(compiler.AddResource(name, document), compiler.AddResource(unknownSchema, true)); err != nil {
		return nil, err
	}
	schema, err := compiler.Compile(name)
	if err == nil && hasUnknown {
		relax(schema)
	}
	return schema, err
}

// unknownSchema stands for every schema in another file.
const unknownSchema = "file:///clusterctl/unknown.json"

// relax drops the rules that could refuse a value because it passes for an unknown schema.
func relax(root *jsonschema.Schema) {
	users := map[*jsonschema.Schema][]*jsonschema.Schema{root: nil}
	all, unknown := []*jsonschema.Schema{root}, []*jsonschema.Schema{}
	for i := 0; i < len(all); i++ {
		if strings.HasPrefix(all[i].Location, unknownSchema) {
			unknown = append(unknown, all[i])
		}
		eachPart(reflect.ValueOf(*all[i]), func(part *jsonschema.Schema) {
			if _, seen := users[part]; !seen {
				all = append(all, part)
			}
			users[part] = append(users[part], all[i])
		})
	}
	unsure := map[*jsonschema.Schema]bool{}
	for i := 0; i < len(unknown); i++ {
		if s := unknown[i]; !unsure[s] {
			unsure[s], unknown = true, append(unknown, users[s]...)
		}
	}
	for s := range unsure {
		if slices.ContainsFunc(s.OneOf, func(branch *jsonschema.Schema) bool { return unsure[branch] }) {
			if s.AnyOf == nil {
				s.AnyOf = s.OneOf
			}
			s.OneOf = nil
		}
		if unsure[s.Not] {
			s.Not = nil
		}
		if unsure[s.If] {
			s.If, s.Then, s.Else = nil, nil, nil
		}
		if unsure[s.Contains] {
			s.MaxContains = nil
		}
		s.UnevaluatedProperties, s.UnevaluatedItems = nil, nil
	}
}

// eachPart visits the schemas in the exported fields of a schema.
func eachPart(value reflect.Value, visit func(*jsonschema.Schema)) {
	if !value.IsValid() || !value.CanInterface() {
		return
	}
	if part, isSchema := reflect.TypeAssert[*jsonschema.Schema](value); isSchema {
		if part != nil {
			visit(part)
		}
		return
	}
	switch value.Kind() {
	case reflect.Pointer, reflect.Interface:
		eachPart(value.Elem(), visit)
	case reflect.Struct:
		for _, field := range value.Fields() {
			eachPart(field, visit)
		}
	case reflect.Slice, reflect.Map:
		for _, item := range value.Seq2() {
			eachPart(item, visit)
		}
	}
}

// redirectOutsideRefs points to unknownSchema each $ref that neither a fragment nor an $id of the document answers.
func redirectOutsideRefs(document any) (found bool) {
	var ids []string
	nested.Each(document, func(table map[string]any) {
		if id, _ := table["$id"].(string); id != "" {
			ids = append(ids, strings.TrimSuffix(id, "#"))
		}
	})
	nested.Each(document, func(table map[string]any) {
		ref, _ := table["$ref"].(string)
		if file, _, _ := strings.Cut(ref, "#"); file != "" && !slices.ContainsFunc(ids, func(id string) bool {
			return strings.HasSuffix(id, file)
		}) {
			table["$ref"], found = unknownSchema, true
		}
	})
	return found
}

// explain says what the schema asks of each value that fails, and never what the value is.
func explain(failure *jsonschema.ValidationError, at []string) (problems []string) {
	for _, cause := range failure.Causes {
		problems = append(problems, explain(cause, at)...)
	}
	if len(problems) > 0 {
		return problems
	}
	var problem string
	switch broken := failure.ErrorKind.(type) {
	case *kind.Type, *kind.Required, *kind.AdditionalProperties, *kind.Enum, *kind.Const, *kind.FalseSchema:
		problem = broken.LocalizedString(message.NewPrinter(language.English))
	case *kind.Pattern:
		problem = fmt.Sprintf("must match %q", broken.Want)
	case *kind.Minimum:
		problem = "must be at least " + broken.Want.RatString()
	case *kind.Maximum:
		problem = "must be at most " + broken.Want.RatString()
	default:
		problem = fmt.Sprintf("breaks the rule %q", strings.Join(broken.KeywordPath(), "/"))
	}
	return []string{
		cmp.Or(strings.Join(slices.Concat(at, failure.InstanceLocation), "."), "at the top") + ": " + problem,
	}
}

package v1

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	udiff "github.com/aymanbagabas/go-udiff"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"

	"github.com/clusterctl/clusterctl/model/spec/v1/internal/decode"
)

var update = flag.Bool("update", false, "rewrite the generated files")

const repository = "../../.."

// TestGenerated is also the generator: `make generate` runs it with -update.
func TestGenerated(t *testing.T) {
	g := generator{t, fieldComments(t)}
	var schema bytes.Buffer
	encoder := json.NewEncoder(&schema)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(g.schema()); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		"schema.json": schema.String(), repository + "/docs/reference/fields.md": g.reference(),
	} {
		if *update {
			if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
				t.Fatal(err)
			}
		} else if got, _ := os.ReadFile(path); string(got) != want {
			t.Errorf("%s is out of date: run `make generate`\n%s", path,
				udiff.Unified("checked in", "generated", string(got), want))
		}
	}
}

// fieldComments returns the doc comments of this package's struct fields, by "Type.Field".
func fieldComments(t *testing.T) map[string]string {
	comments := map[string]string{}
	paths, _ := filepath.Glob("*.go")
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			spec, ok := node.(*ast.TypeSpec)
			if !ok {
				continue
			}
			if structure, ok := spec.Type.(*ast.StructType); ok {
				for _, field := range structure.Fields.List {
					for _, name := range field.Names {
						comments[spec.Name.Name+"."+name.Name] = strings.Join(strings.Fields(field.Doc.Text()), " ")
					}
				}
			}
		}
	}
	return comments
}

type generator struct {
	t        *testing.T
	comments map[string]string
}

// declarer returns the struct that declares a field, which may be embedded in owner.
func declarer(owner reflect.Type, f decode.StructField) reflect.Type {
	if len(f.Index) > 1 {
		return owner.FieldByIndex(f.Index[:len(f.Index)-1]).Type
	}
	return owner
}

// comment returns a field's doc comment, with its key in place of its Go name.
func (g generator) comment(owner reflect.Type, f decode.StructField) string {
	name := declarer(owner, f).Name() + "." + f.Name
	rest, ok := strings.CutPrefix(g.comments[name], f.Name+" ")
	if !ok {
		g.t.Errorf("%s needs a doc comment that starts with its name", name)
	}
	return "`" + f.Key + "` " + rest
}

type object = map[string]any

func (g generator) schema() object {
	definitions := object{}
	cluster, fleet := reflect.TypeFor[Cluster](), reflect.TypeFor[Fleet]()
	spec := g.structSchema(cluster, definitions)
	// A layer may leave out any field. Only a file that names a cluster and extends nothing is known to be whole.
	spec["if"], spec["then"] = object{
		"required": []string{"metadata"}, "not": object{"required": []string{"extends"}},
	}, requirements(cluster)
	return object{
		"$schema": "http://json-schema.org/draft-07/schema#", "title": "clusterctl cluster spec, layer or fleet",
		"type":        "object",
		"if":          object{"properties": object{"kind": object{"const": fleetKind}}, "required": []string{"kind"}},
		"then":        object{"allOf": []object{g.structSchema(fleet, definitions), requirements(fleet)}},
		"else":        spec,
		"definitions": definitions,
	}
}

// requirements returns a schema of what must be present in a value, which is empty if nothing must.
func requirements(t reflect.Type) object {
	schema, properties := object{}, object{}
	switch {
	case t.Kind() == reflect.Pointer:
		if schema = requirements(t.Elem()); decode.HasFields(t.Elem()) && slices.ContainsFunc(decode.FieldsOf(t.Elem()),
			decode.StructField.Required) {
			// A section without a value is on, and then lacks its required fields.
			schema["not"] = object{"type": "null"}
		}
		return schema
	case t.Kind() == reflect.Slice && len(requirements(t.Elem())) > 0:
		return object{"items": requirements(t.Elem())}
	case !decode.HasFields(t):
		return schema
	}
	var required []string
	for _, f := range decode.FieldsOf(t) {
		if f.Required() {
			required = append(required, f.Key)
			schema["required"] = required
		}
		if inner := requirements(f.Type); len(inner) > 0 {
			properties[f.Key], schema["properties"] = inner, properties
		}
	}
	if t == reflect.TypeFor[Manifest]() {
		var sources []object
		for _, key := range []string{"path", "url", "chart", "kustomize"} {
			sources = append(sources, object{"required": []string{key}})
		}
		schema["anyOf"] = sources
	}
	if len(schema) > 0 && t.Implements(reflect.TypeFor[switched]()) {
		return object{
			"if": object{"type": "object", "properties": object{"enabled": object{"const": false}},
				"required": []string{
					"enabled",
				}}, "else": schema,
		}
	}
	return schema
}

// reference is a variable that stands alone, which may take the place of a value of any type.
const reference = `^\$\{vars\.[A-Za-z0-9_./-]+(:-[^}]*)?\}$`

func (g generator) structSchema(t reflect.Type, definitions object) object {
	properties := object{}
	for _, f := range decode.FieldsOf(t) {
		property := g.valueSchema(f.Type, f.Tag, !f.Required(), definitions)
		property["description"] = g.comment(t, f)
		if text := f.Tag.Get("default"); text != "" {
			property["default"] = g.yamlValue(text)
		}
		properties[f.Key] = property
	}
	return object{"properties": properties, "additionalProperties": false}
}

func (g generator) valueSchema(t reflect.Type, tag reflect.StructTag, nullable bool, definitions object) object {
	schema, types := object{}, []string{"integer"}
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		return g.valueSchema(t.Elem(), tag, nullable, definitions)
	case kind == reflect.Interface:
		return schema
	case decode.HasFields(t):
		definitions[t.Name()] = g.structSchema(t, definitions)
		schema["allOf"], types = []object{{"$ref": "#/definitions/" + t.Name()}}, []string{"object"}
	case t == reflect.TypeFor[resource.Quantity]():
		types = []string{"string", "number"}
	case kind == reflect.Struct:
		types = []string{"string"}
	case kind == reflect.Slice:
		item := g.valueSchema(t.Elem(), tag, false, definitions)
		schema["items"], types = object{"if": object{"const": "$inherit"}, "else": item}, []string{"array"}
	case kind == reflect.Map:
		schema["additionalProperties"], types = g.valueSchema(t.Elem(), tag, true, definitions), []string{"object"}
	case kind == reflect.String && tag.Get("enum") != "":
		var choices []any
		for _, choice := range decode.ChoicesOf(tag) {
			choices = append(choices, choice)
			if choice == "true" || choice == "false" {
				choices = append(choices, choice == "true")
			}
		}
		if nullable {
			choices = append(choices, nil)
		}
		return object{"anyOf": []object{{"enum": choices}, {"type": "string", "pattern": reference}}}
	case kind == reflect.String:
		types = []string{"string", "number", "boolean"} // Load takes 1.30 and no as text
	case kind == reflect.Bool:
		types = []string{"boolean"}
	default:
		if kind == reflect.Float64 {
			types = []string{"number"}
		}
		for key, keyword := range map[string]string{"min": "minimum", "max": "maximum"} {
			if limit := tag.Get(key); limit != "" {
				schema[keyword] = json.Number(limit)
			}
		}
	}
	if !slices.Contains(types, "string") {
		schema["pattern"], types = reference, append(types, "string")
	}
	if nullable {
		types = append(types, "null")
	}
	if schema["type"] = types; len(types) == 1 {
		schema["type"] = types[0]
	}
	return schema
}

func (g generator) yamlValue(text string) (value any) {
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		g.t.Error(err)
	}
	return value
}

// page is the field reference, with one table for each type at the first path that has it.
type page struct {
	generator
	strings.Builder
	headings map[reflect.Type]string
}

func (g generator) reference() string {
	p := &page{generator: g, headings: map[reflect.Type]string{reflect.TypeFor[Overrides](): "Overrides"}}
	p.WriteString("# Fields\n\n<!-- Generated from model/spec/v1 by `make generate`. -->\n\n" +
		"Every field of a spec, and then of a [fleet](#fleet). [The spec file](spec.md) says how values are read.\n")
	p.table(reflect.TypeFor[Cluster](), "")
	p.table(reflect.TypeFor[Overrides](), "Overrides")
	p.table(reflect.TypeFor[Fleet](), "Fleet")
	return p.String()
}

func (p *page) table(t reflect.Type, path string) {
	if path != "" {
		fmt.Fprintf(p, "\n## %s\n", path)
	}
	p.WriteString("\n| Field | Type | Default | Meaning |\n|---|---|---|---|\n")
	var nested []reflect.Type
	hasOverrides := false
	for _, f := range decode.FieldsOf(t) {
		if owner := declarer(t, f); owner != t && owner == reflect.TypeFor[Overrides]() {
			hasOverrides = true
			continue
		}
		inner := f.Type
		for inner.Kind() == reflect.Pointer || inner.Kind() == reflect.Slice {
			inner = inner.Elem()
		}
		if _, isListed := p.headings[inner]; decode.HasFields(inner) && !isListed {
			p.headings[inner], nested = strings.TrimPrefix(path+"."+f.Key, "."), append(nested, inner)
		}
		fallback := ""
		if text := f.Tag.Get("default"); text != "" {
			fallback = "`" + text + "`"
		} else if f.Required() {
			fallback = "required"
		}
		meaning := strings.NewReplacer("|", `\|`, "<", "&lt;", "*", `\*`).Replace(p.comment(t, f))
		fmt.Fprintf(p, "| `%s` | %s | %s | %s |\n", f.Key, p.typeName(f.Type, f.Tag), fallback, meaning)
	}
	if hasOverrides {
		p.WriteString("\nIt also takes the [overrides](#overrides).\n")
	}
	for _, inner := range nested {
		p.table(inner, p.headings[inner])
	}
}

func (p *page) typeName(t reflect.Type, tag reflect.StructTag) string {
	names := map[reflect.Type]string{
		reflect.TypeFor[netip.Addr](): "IP address", reflect.TypeFor[netip.Prefix](): "CIDR",
		reflect.TypeFor[resource.Quantity](): "quantity", reflect.TypeFor[any](): "any YAML",
		reflect.TypeFor[bool](): "true or false",
	}
	switch kind := t.Kind(); {
	case names[t] != "":
		return names[t]
	case kind == reflect.Pointer:
		return p.typeName(t.Elem(), tag)
	case kind == reflect.Slice:
		return "list of " + p.typeName(t.Elem(), tag)
	case kind == reflect.Map:
		return "map to " + p.typeName(t.Elem(), tag)
	case decode.HasFields(t):
		return "[fields](#" + strings.ToLower(strings.ReplaceAll(p.headings[t], ".", "")) + ")"
	case tag.Get("enum") != "":
		return "`" + strings.Join(decode.ChoicesOf(tag), "`, `") + "`"
	case kind == reflect.String || kind == reflect.Struct:
		return "text"
	}
	name := "integer"
	if t.Kind() == reflect.Float64 {
		name = "number"
	}
	if least := tag.Get("min"); least != "" {
		name += " from " + least
	}
	if most := tag.Get("max"); most != "" {
		name += " up to " + most
	}
	return name
}

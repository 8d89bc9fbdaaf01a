package v1

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"sigs.k8s.io/yaml"
)

var yamlBlock = regexp.MustCompile("(?ms)^```ya?ml\n(.*?)^```")

// documentedSpecs returns the specs in docs/examples, and the blocks of the manual that are a spec or
// start with "spec:". Blank lines before each block make an error's line that of the page.
func documentedSpecs(t testing.TB) map[string]string {
	specs := map[string]string{}
	read := func(path string) string {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
	for _, pattern := range []string{
		"README.md", "docs/*.md", "docs/*/*.md", "docs/examples/*.yaml", "docs/examples/*/*.yaml",
	} {
		paths, _ := filepath.Glob(filepath.Join(repository, pattern))
		for _, path := range paths {
			text, name := read(path), strings.TrimPrefix(path, repository+"/")
			if filepath.Ext(path) == ".yaml" && strings.Contains(text, "apiVersion: "+APIVersion) {
				specs[name] = text
			}
			for _, match := range yamlBlock.FindAllStringSubmatchIndex(text, -1) {
				block, padding := text[match[2]:match[3]], strings.Repeat("\n", strings.Count(text[:match[2]], "\n"))
				for specs[name] != "" {
					name += "+"
				}
				if strings.HasPrefix(block, "spec:") {
					specs[name] = padding + block + preamble
				} else if strings.Contains("\n"+block, "\napiVersion: clusterctl.dev") {
					specs[name] = padding + block
				}
			}
		}
	}
	if len(specs) == 0 {
		t.Fatal("found no example")
	}
	return specs
}

func checkSchema(t *testing.T) func(spec string) error {
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(JSONSchema()))
	if err != nil {
		t.Fatal(err)
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("schema.json", document); err != nil {
		t.Fatal(err)
	}
	compiled, err := compiler.Compile("schema.json")
	if err != nil {
		t.Fatal(err)
	}
	return func(spec string) error {
		var value any
		if err := yaml.Unmarshal([]byte(spec), &value); err != nil {
			t.Fatal(err)
		}
		return compiled.Validate(value)
	}
}

func TestDocumentedSpecsAreValid(t *testing.T) {
	check := checkSchema(t)
	for name, spec := range documentedSpecs(t) {
		name = strings.TrimRight(name, "+")
		_, err := Load(name, []byte(spec))
		if errors.Is(err, ErrFleet) {
			_, err = LoadFleet(name, []byte(spec))
		}
		// Scripts run those that name other files.
		if err != nil && !strings.Contains(spec, "\nextends:") && !strings.Contains(spec, "\nvarsFrom:") {
			t.Error(err)
		}
		if err := check(spec); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestSchemaAgreesWithLoad(t *testing.T) {
	check := checkSchema(t)
	for spec, isValid := range map[string]bool{
		`{kubernetes: {version: 1.34}, addons: {dashboard: , zoneDNS: {enabled: false}}}`:      true,
		`{dns: {zone: example.com, records: [{name: example.com, type: TXT, values: [007]}]}}`: true,
		`{kubernetes: , addons: {zoneDNS: }}`:                                                  false,
		`{kubernetes: , addons: {zoneDNS: {}}}`:                                                false,
		`{kubernetes: , addons: {dashbord: {}}}`:                                               false,
		`{kubernetes: , addons: {dashboard: true}}`:                                            false,
		`{kubernetes: , addons: {metricsServer: {replicas: 0}}}`:                               false,
		`{kubernetes: , manifests: [{name: a}]}`:                                               false,
		`{dns: {zone: example.com, type: Secret}}`:                                             false,
		`{dns: {zone: example.com, records: [{name: example.com, type: TXT, values: text}]}}`:  false,
	} {
		_, byLoad := loadBody(spec)
		if bySchema := check(preamble + "spec: " + spec); (byLoad == nil) != isValid || (bySchema == nil) != isValid {
			t.Errorf("%s: want valid %t; Load says %v, the schema %v", spec, isValid, byLoad, bySchema)
		}
	}
}

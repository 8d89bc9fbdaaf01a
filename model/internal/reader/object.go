package reader

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/clusterctl/clusterctl/model/internal/kinds"
	"github.com/clusterctl/clusterctl/model/yamlfile"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// decoder turns one document's values into objects.
type decoder struct {
	document
	decoded
	minor int
}

type typeMeta struct{ apiVersion, kind string }

// collect adds the object that a node holds, or a List's items. The items of a list such as SecretList may leave
// out their type, and then have the implied one.
func (d *decoder) collect(node *yaml.Node, implied typeMeta) {
	if node = yamlfile.Resolve(node); node.Tag == "!!null" || len(d.errs) >= maxErrors {
		return
	}
	itemKind, isList := strings.CutSuffix(yamlfile.Field(node, "kind").Value, "List")
	if items := yamlfile.Field(node, "items"); isList && node.Kind == yaml.MappingNode &&
		(items.Kind == yaml.SequenceNode || items.Tag == "!!null") {
		if len(items.Content) > maxObjects {
			d.errs = append(d.errs, d.errorf(node.Line, "%w", errTooManyObjects))
			return
		}
		first := len(d.objects)
		for _, item := range items.Content {
			d.collect(item, typeMeta{yamlfile.Field(node, "apiVersion").Value, itemKind})
		}
		for i := first; i < len(d.objects); i++ {
			d.objects[i].InList = true
		}
		return
	}
	if object, err := d.object(node, implied); err != nil {
		d.errs = append(d.errs, err)
	} else if object != nil {
		d.objects = append(d.objects, Object{Unstructured: object, Source: d.source(node.Line),
			Locate: d.locator(node.Line, node.Column), Warnings: d.droppedFields(object, node),
			line: node.Line, column: node.Column})
	}
}

func (d *decoder) object(node *yaml.Node, implied typeMeta) (*unstructured.Unstructured, error) {
	switch node.Kind {
	case yaml.MappingNode:
	case yaml.SequenceNode:
		return nil, d.errorf(node.Line,
			"this is a list, not an object: put --- between objects, or make them the items of a `kind: List`")
	default:
		return nil, d.errorf(node.Line,
			"this is text, not a Kubernetes object: if the file was downloaded, check that the download worked")
	}
	content, err := d.mapping(node)
	if err != nil || len(content) == 0 {
		return nil, err
	}
	if implied.kind != "" && content["kind"] == nil && content["apiVersion"] == nil {
		content["apiVersion"], content["kind"] = implied.apiVersion, implied.kind
	}
	object := &unstructured.Unstructured{Object: content}
	if d.rendered {
		nameHook(object)
	}
	for _, check := range []func(*unstructured.Unstructured) *flaw{
		d.checkType, checkName, checkSecretFields, checkTextMaps,
	} {
		if f := check(object); f != nil {
			return nil, d.errorf(yamlfile.Line(node, f.path...), "%s", f.text)
		}
	}
	return object, nil
}

// Check finds what a patch may have done to an object that was read, and that no message of the server's should show.
func Check(object *unstructured.Unstructured) error {
	if f := cmp.Or(checkSecretFields(object), checkTextMaps(object)); f != nil {
		return errors.New(f.text)
	}
	return nil
}

// flaw is what is wrong with a field.
type flaw struct {
	path []string
	text string
}

func flawAt(field, format string, args ...any) *flaw {
	return &flaw{strings.Split(field, "."), fmt.Sprintf(format, args...)}
}

func (d *decoder) checkType(object *unstructured.Unstructured) *flaw {
	apiVersion, kind := object.GetAPIVersion(), object.GetKind()
	version, err := schema.ParseGroupVersion(apiVersion)
	switch {
	case version.Group == "kustomize.config.k8s.io",
		apiVersion == "" && strings.HasPrefix(strings.ToLower(path.Base(d.file)), "kustomization"):
		return flawAt("kind", "this is a kustomization, and %s", kustomizeAdvice)
	case kind == "" && path.Base(d.file) == "Chart.yaml":
		return flawAt("kind", "this is a Helm chart, and %s", helmAdvice)
	case version.Group == "clusterctl.dev":
		return flawAt("kind", "this is a clusterctl spec, not a manifest: keep the manifests in a folder of their own")
	case kind == "":
		return flawAt("kind",
			"kind is missing: every document must be a Kubernetes object, with apiVersion, kind and metadata.name")
	case apiVersion == "":
		return flawAt("apiVersion", "apiVersion is missing: add it, such as v1 or apps/v1")
	case err != nil || version.Version == "" || strings.ContainsAny(apiVersion, " \t\n"):
		return flawAt("apiVersion", "apiVersion is not a version, or a group and a version, such as v1 or apps/v1")
	case len(validation.IsDNS1035Label(strings.ToLower(kind))) > 0:
		return flawAt("kind", "kind must be one word, such as ConfigMap")
	}
	if removal, found := kinds.Removed(version.WithKind(kind)); found && removal.Minor <= d.minor {
		return flawAt("apiVersion", "%s %s was removed in Kubernetes 1.%d: use %s", apiVersion, kind,
			removal.Minor, removal.Successor)
	}
	return nil
}

func checkName(object *unstructured.Unstructured) *flaw {
	metadata := nested.Map(object.Object, "metadata")
	for _, field := range []string{"name", "namespace"} {
		if _, isText := metadata[field].(string); !isText && metadata[field] != nil {
			return flawAt("metadata."+field, "metadata.%s is not text: put quotes around it", field)
		}
	}
	switch name, namespace := object.GetName(), object.GetNamespace(); {
	case name == "" && metadata["generateName"] != nil:
		return flawAt("metadata.generateName",
			"%s has only a generateName, so no later run could find it again: set metadata.name", object.GetKind())
	case name == "":
		return flawAt("metadata", "%s has no name: set metadata.name", object.GetKind())
	case name == "." || name == ".." || strings.ContainsAny(name, "/%\r\n"):
		return flawAt("metadata.name", "metadata.name cannot be . or .., nor hold a /, a %% or a line break")
	case namespace != "" && len(validation.IsDNS1123Label(namespace)) > 0:
		return flawAt("metadata.namespace",
			"metadata.namespace must be at most 63 lower-case letters, digits and inner hyphens")
	}
	return nil
}

// checkSecretFields catches values that a slip has put where no output would know to hide them.
func checkSecretFields(object *unstructured.Unstructured) *flaw {
	if object.GetAPIVersion() != "v1" || object.GetKind() != "Secret" {
		isSecretLike := strings.HasPrefix(strings.ToLower(object.GetKind()), "secret") ||
			object.Object["stringData"] != nil
		if isSecretLike && !strings.Contains(object.GetAPIVersion(), ".") {
			return flawAt("kind", "this looks like a Secret, which has apiVersion v1 and kind Secret: correct them")
		}
		return nil
	}
	metadata := nested.Map(object.Object, "metadata")
	for _, section := range []struct {
		path    []string
		content map[string]any
		known   string
	}{
		{nil, object.Object, "apiVersion kind metadata type immutable data stringData status"},
		{[]string{"metadata"}, metadata, metadataFields},
	} {
		for _, key := range slices.Sorted(maps.Keys(section.content)) {
			if !slices.Contains(strings.Fields(section.known), key) {
				return &flaw{append(section.path, key),
					fmt.Sprintf("Secret %q has an unknown field%s: check its spelling and indentation; "+
						"values go under data or stringData, beside metadata", object.GetName(), quoteKey(key))}
			}
		}
	}
	return nil
}

// checkTextMaps checks the maps whose values must be text. The server's own errors about them quote the values.
func checkTextMaps(object *unstructured.Unstructured) *flaw {
	f := cmp.Or(checkTextMap(object, "metadata.labels", false), checkTextMap(object, "metadata.annotations", false))
	switch object.GetAPIVersion() + " " + object.GetKind() {
	case "v1 Secret":
		return cmp.Or(f, checkTextMap(object, "data", true), checkTextMap(object, "stringData", false))
	case "v1 ConfigMap":
		return cmp.Or(f, checkTextMap(object, "data", false), checkTextMap(object, "binaryData", true))
	}
	return f
}

// checkTextMap also spells each value as the server will store it: null as empty text, base64 on one line.
func checkTextMap(object *unstructured.Unstructured, field string, isBase64 bool) *flaw {
	path := strings.Split(field, ".")
	value := nested.Value(object.Object, path...)
	entries, isMap := value.(map[string]any)
	if !isMap && value != nil {
		return flawAt(field, "%s of %s %q must be a map, with a line `key: value` for each entry", field,
			object.GetKind(), object.GetName())
	}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		text, isText := entries[key].(string)
		var problem string
		switch {
		case entries[key] == nil && quoteKey(key) == "":
			problem = "is missing: put a space after the colon"
		case entries[key] != nil && !isText:
			problem = "is not text: put quotes around it"
		case isBase64:
			data, err := base64.StdEncoding.DecodeString(text)
			if text = base64.StdEncoding.EncodeToString(data); err != nil {
				problem = "is not base64: encode it, or move it to " +
					map[string]string{"data": "stringData", "binaryData": "data"}[field]
			}
		}
		if problem != "" {
			return &flaw{
				append(path, key), fmt.Sprintf("%s of %s %q: the value of key%s %s", field, object.GetKind(),
					object.GetName(), quoteKey(key), problem),
			}
		}
		entries[key] = text
	}
	return nil
}

// quoteKey returns a key for a message, after a space. It leaves out one that Kubernetes would not take, because
// {password:secret} is all key to YAML.
func quoteKey(key string) string {
	if len(validation.IsConfigMapKey(strings.Replace(key, "/", ".", 1))) > 0 {
		return ""
	}
	return fmt.Sprintf(" %q", key)
}

package importer

import (
	"cmp"
	"encoding/json"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/openapi"
	"sigs.k8s.io/kustomize/kyaml/resid"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/clusterctl/clusterctl/model/yamlfile"
	"github.com/clusterctl/clusterctl/pkg/importer/internal/tree"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// object is a Kubernetes object, with the name and namespace that it has in the cluster.
type object struct {
	tree.Object
	group, version, kind, name, namespace string
}

func newObject(from tree.Object, defaultNamespace string) object {
	apiVersion, kind := nested.String(from.Content, "apiVersion"), nested.String(from.Content, "kind")
	parsed := schema.FromAPIVersionAndKind(apiVersion, kind)
	o := object{Object: from, group: parsed.Group, version: parsed.Version, kind: kind,
		name: nested.String(from.Content, "metadata", "name")}
	if !openapi.IsCertainlyClusterScoped(kyaml.TypeMeta{APIVersion: apiVersion, Kind: kind}) {
		o.namespace = cmp.Or(nested.String(from.Content, "metadata", "namespace"), defaultNamespace)
	}
	return o
}

func (o object) id() string { return o.group + "/" + o.String() }

func (o object) String() string { return subjectOf(o.kind, o.namespace, o.name) }

func subjectOf(kind, namespace, name string) string {
	return kind + " " + strings.TrimPrefix(namespace+"/"+name, "/")
}

// mark returns an annotation or else a label.
func (o object) mark(key string) string {
	return cmp.Or(nested.String(o.Content, "metadata", "annotations", key),
		nested.String(o.Content, "metadata", "labels", key))
}

// matches reports whether the target of a kustomize patch picks the object.
func (o object) matches(target map[string]any) bool {
	var s types.Selector
	if data, err := json.Marshal(target); err != nil || json.Unmarshal(data, &s) != nil {
		return false
	}
	has := func(text, section string) bool {
		set := labels.Set{}
		for key := range nested.Map(o.Content, "metadata", section) {
			set[key] = nested.String(o.Content, "metadata", section, key)
		}
		parsed, err := labels.Parse(text)
		return err == nil && parsed.Matches(set)
	}
	regex, err := types.NewSelectorRegex(&s)
	return err == nil && regex.MatchGvk(resid.Gvk{Group: o.group, Version: o.version, Kind: o.kind}) &&
		regex.MatchName(o.name) && regex.MatchNamespace(o.namespace) &&
		has(s.LabelSelector, "labels") && has(s.AnnotationSelector, "annotations")
}

// valueOf returns JSON as a place in a file. It has no lines, since kustomize keeps none.
func (c *conversion) valueOf(file, path string, content any) value {
	return value{c: c, file: file, path: path, layers: []layer{{file, valuesNode(content)}}}
}

// content returns a value as JSON.
func (v value) content() any {
	v.dismiss()
	return contentOf(v.node())
}

func (v value) mapping() map[string]any {
	if v.exists() && !v.is(yaml.MappingNode) {
		v.fail("must be a mapping: write key: value")
	}
	return nested.AsMap(v.content())
}

// verbatim is text for a field that may well hold braces or a certificate.
func (v value) verbatim() string {
	if v.dismiss(); v.is(yaml.ScalarNode) {
		return v.node().Value
	}
	return v.text()
}

// isSet reports whether a value is anything but empty, zero or false.
func (v value) isSet() bool {
	if !v.is(yaml.ScalarNode) {
		return v.exists() && len(v.node().Content) > 0
	}
	truth, isBool := yamlfile.Bool(v.node())
	return truth || !isBool && v.node().Value != "" && v.node().Value != "0"
}

// field returns a value's path without the indexes, which is the same in every file.
func (v value) field() string { return regexp.MustCompile(`\[\d+]`).ReplaceAllString(v.path, "") }

// ignore dismisses keys that mean nothing once the other tool is gone.
func (v value) ignore(keys ...string) {
	for _, key := range keys {
		v.peek(key).dismiss()
	}
}

package model

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"helm.sh/helm/v4/pkg/strvals"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/model/internal/helm/chart"
	"github.com/clusterctl/clusterctl/model/sops"
	"github.com/clusterctl/clusterctl/model/sources"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/redact"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// sourceOfValues is what was found for an item of valuesFrom.
type sourceOfValues struct {
	v1.ValuesSource
	text             string
	found, sensitive bool
	// foreign is set if it was read from a live object that is not ours.
	foreign bool
}

// missingSource returns an error if the chart cannot go without a source that was not found.
func (e *entry) missingSource() error {
	for i, s := range e.valuesFrom {
		if !s.found && !s.Optional && e.seesCluster() {
			return e.errorAt("valuesFrom", i,
				fmt.Errorf("addon %s: %w: neither the spec nor the cluster has %s in the "+
					"namespace %s: create it, or make it optional", e.Name, sources.ErrNoValues, s,
					cmp.Or(e.Namespace, "default")))
		}
	}
	return nil
}

// seesCluster reports whether a source that is not found does not exist.
func (e *entry) seesCluster() bool { return e.from.Cluster != nil && !e.from.Simulated }

// hasAllValues reports whether the values are those that a run would use, so that the chart's schema applies.
func (e *entry) hasAllValues() bool {
	return len(e.valuesFrom) == len(e.ValuesFrom) && (e.seesCluster() ||
		!slices.ContainsFunc(e.valuesFrom, func(s sourceOfValues) bool { return !s.found }))
}

func (e *entry) warnOfMissingValues() {
	if e.err != nil || e.hasAllValues() || e.outside(e.Name) {
		return
	}
	e.unchecked = e.from.Unchecked != nil
	for _, s := range e.valuesFrom {
		if !s.found && e.from.Warning != nil {
			e.from.Warning(fmt.Errorf("addon %s is rendered without %s, which only the cluster can have", e.Name, s))
		}
	}
}

// configurationOf returns the ConfigMaps and Secrets that the entries have so far.
func configurationOf(entries []*entry) map[upup.Key]*kube.Manifest {
	objects := map[upup.Key]*kube.Manifest{}
	for _, e := range entries {
		manifests := e.manifests
		if len(manifests) == 0 && len(e.extra) > 0 { // Its chart is not rendered yet.
			manifests, _, _ = e.overridden(nil) // Its render reports the errors.
		}
		for _, m := range manifests {
			if kind := kubeapi.KindOf(m.Object); kind.String() == "ConfigMap" || kind.String() == "Secret" {
				objects[kube.Address(kind, cmp.Or(m.Object.GetNamespace(), m.DefaultNamespace), m.Object.GetName())] = m
			}
		}
	}
	return objects
}

// readTooEarly reports whether the entry has taken values from a live object that another addon's chart adopts.
func (e *entry) readTooEarly(own map[upup.Key]*kube.Manifest) bool {
	return slices.ContainsFunc(e.valuesFrom, func(s sourceOfValues) bool {
		m := own[kube.Address(schema.GroupKind{Kind: s.Kind()}, cmp.Or(e.Namespace, "default"), s.Name())]
		return s.foreign && m != nil && m.Addon != e.Name && !e.outside(m.Addon)
	})
}

// findValues looks for the entry's valuesFrom among the spec's own objects, and then in the cluster.
func (e *entry) findValues(ctx context.Context, own map[upup.Key]*kube.Manifest) error {
	e.valuesFrom = make([]sourceOfValues, len(e.ValuesFrom))
	namespace := cmp.Or(e.Namespace, "default")
	for i, source := range e.ValuesFrom {
		s, kind := &e.valuesFrom[i], schema.GroupVersionKind{Version: "v1", Kind: source.Kind()}
		s.ValuesSource = source
		// An addon that the run leaves out stays as it is in the cluster.
		m := own[kube.Address(kind.GroupKind(), namespace, source.Name())]
		if m != nil && (e.from.Cluster == nil || e.outside(e.Name) || !e.outside(m.Addon)) {
			if s.read(m.Object, len(m.Sensitive) > 0); e.from.Keyless != nil && len(m.Sensitive) > 0 {
				s.found = s.found && s.mergeInto(&values{}) == nil // A stand-in is no values file.
			}
			continue
		}
		if e.from.Cluster == nil {
			continue
		}
		live, err := e.from.Cluster.Lookup(ctx, kind, namespace, source.Name())
		if err != nil {
			return e.errorAt("valuesFrom", i, err)
		}
		for _, content := range live {
			// One of ours that the spec no longer has is about to be pruned.
			if owner := e.from.Cluster.AddonOf(content); owner == "" || e.outside(owner) {
				object := &unstructured.Unstructured{Object: content}
				s.read(object, len(redact.Stored(object)) > 0)
				s.foreign = owner == ""
			}
		}
	}
	return nil
}

func (s *sourceOfValues) read(object *unstructured.Unstructured, hasSensitive bool) {
	plain, encoded := "data", "binaryData"
	if s.Secret != "" {
		plain, encoded = "stringData", "data"
	}
	s.sensitive = hasSensitive || s.Secret != ""
	if s.text, s.found = nested.Value(object.Object, plain, s.Key).(string); !s.found {
		s.text, s.found = nested.Value(object.Object, encoded, s.Key).(string)
		decoded, _ := base64.StdEncoding.DecodeString(s.text) // The reader or the server has checked it.
		s.text = string(decoded)
	}
}

// mergeInto lays the source over the values so far. Its error quotes nothing of it.
func (s sourceOfValues) mergeInto(v *values) (err error) {
	if s.TargetPath == "" {
		masked := []byte(s.text)
		if s.sensitive {
			masked, err = maskValues(masked)
		}
		if err = cmp.Or(err, v.merge([]byte(s.text), masked)); err != nil {
			return fmt.Errorf("%s %w, or add targetPath if it is a single value", s, err)
		}
		return nil
	}
	if !utf8.ValidString(s.text) {
		return fmt.Errorf("%s is not UTF-8 text, which a value must be", s)
	}
	value := typedAsBySet(s.text)
	masked := value
	if s.sensitive {
		masked = maskValue(value)
	}
	if v.plain, err = withValue(v.plain, s.TargetPath, value); err == nil {
		v.masked, err = withValue(v.masked, s.TargetPath, masked)
	}
	return err
}

// typedAsBySet gives text the type that `helm --set` would, as Flux does. Quotes around it keep it text.
func typedAsBySet(text string) any {
	if len(text) > 1 && strings.ContainsAny(text[:1], `"'`) && text[0] == text[len(text)-1] {
		return text[1 : len(text)-1]
	}
	if number, err := strconv.ParseInt(text, 10, 64); err == nil && strconv.FormatInt(number, 10) == text {
		return number
	}
	if strings.EqualFold(text, "true") || strings.EqualFold(text, "false") {
		return strings.EqualFold(text, "true")
	}
	return text
}

// withValue returns a copy of the values with one set at a path such as a.b[0].c.
func withValue(values chart.Values, path string, value any) (chart.Values, error) {
	out := chart.Values{}
	maps.Copy(out, nested.AsMap(nested.Copy(values, true)))
	if strvals.ParseIntoFile(path+"=-", out, func([]rune) (any, error) { return value, nil }) != nil {
		return nil, fmt.Errorf("targetPath %q does not lead to a place in the values: write it as for `helm --set`",
			path)
	}
	return out, nil
}

// maskValues returns a values file with a stand-in for each of its values.
func maskValues(file []byte) ([]byte, error) {
	values, err := chart.MergeValues(nil, file)
	if err != nil {
		return nil, err
	}
	return json.Marshal(maskValue(values))
}

func maskValue(value any) any {
	switch value := value.(type) {
	case map[string]any:
		for key := range value {
			value[key] = maskValue(value[key])
		}
	case []any:
		for i := range value {
			value[i] = maskValue(value[i])
		}
	case string:
		return sops.StandIn("!!str", len(value), value).Value
	case bool:
		return !value
	case int64:
		return maskNumber(value)
	case float64:
		return maskNumber(value)
	}
	return value
}

func maskNumber[N int64 | float64](number N) N {
	if number == 1 {
		return 2
	}
	return 1
}

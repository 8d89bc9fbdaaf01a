package schemas

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/kubernetes/scheme" //nolint:depguard // Helm links it in anyway.
	baseversion "k8s.io/component-base/version"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup/nested"
	"github.com/clusterctl/clusterctl/upup/suggest"
)

// builtIn returns the Go type of one of Kubernetes' own kinds, or nil.
func builtIn(kind schema.GroupVersionKind) reflect.Type {
	switch kind {
	case kubeapi.CRDKind().WithVersion("v1"):
		return reflect.TypeFor[apiextensionsv1.CustomResourceDefinition]()
	case kubeapi.APIServiceKind().WithVersion("v1"):
		return reflect.TypeFor[apiregistrationv1.APIService]()
	}
	return scheme.Scheme.AllKnownTypes()[kind]
}

// builtInMinor returns the minor version of the Kubernetes that the types come from.
func builtInMinor() int { return int(version.MustParse(baseversion.DefaultKubeBinaryVersion).Minor()) }

func (c *Checker) checkBuiltIn(content map[string]any, kind reflect.Type) []flaw {
	w := walker{Checker: c}
	w.check(content, kind)
	for i := range w.flaws {
		if f := &w.flaws[i]; f.Unknown && c.cluster.Minor() > builtInMinor() {
			f.Warning = true
			f.Text += fmt.Sprintf(" (it may be newer than Kubernetes 1.%d, whose schemas are built in)", builtInMinor())
		}
	}
	return w.flaws
}

// walker holds a value to a Go type. Decoding would do that too, but it stops at the first value of a wrong type, does
// not say which item of a list has it, and quotes it.
type walker struct {
	*Checker
	path  []string
	flaws []flaw
}

func (w *walker) at() nested.Pointer { return nested.Pointer(nested.PathOf(w.path...)) }

func (w *walker) descend(part string, visit func()) {
	w.path = append(w.path, part)
	visit()
	w.path = w.path[:len(w.path)-1]
}

func (w *walker) check(value any, t reflect.Type) {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if value == nil {
		return
	}
	if wanted := w.mismatch(value, t); wanted != "" {
		w.flaws = append(w.flaws, invalid(w.at(), "must be "+wanted))
	}
}

// mismatch checks what a value holds, and says what the value should be if it is not of the type.
func (w *walker) mismatch(value any, t reflect.Type) (wanted string) {
	content, isMap := value.(map[string]any)
	text, isText := value.(string)
	fits := true
	switch kind := t.Kind(); {
	case kind == reflect.Struct && reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()):
		// The other types that decode themselves hold any JSON, as far as the server's schema goes.
		if wanted = scalarName(t); wanted != "" {
			encoded, _ := json.Marshal(value) // It holds JSON values only.
			fits = json.Unmarshal(encoded, reflect.New(t).Interface()) == nil
		}
	case kind == reflect.Struct:
		fits, wanted = isMap, "a map"
		w.checkFields(content, t)
	case kind == reflect.Map:
		fits, wanted = isMap, "a map"
		for key, item := range content {
			w.descend(key, func() { w.check(item, t.Elem()) })
		}
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		_, err := base64.StdEncoding.DecodeString(text)
		fits, wanted = isText && err == nil, "text in base64"
	case kind == reflect.Slice:
		var list []any
		list, fits = value.([]any)
		wanted = "a list"
		for i, item := range list {
			w.descend(strconv.Itoa(i), func() { w.check(item, t.Elem()) })
		}
	case kind == reflect.String:
		if fits, wanted = isText, "text"; !isMap && reflect.TypeOf(value).Kind() != reflect.Slice {
			wanted = "text: put quotes around it"
		}
	case kind == reflect.Bool:
		_, fits = value.(bool)
		wanted = "true or false, without quotes"
	case kind == reflect.Float64:
		_, fits = number(value)
		wanted = "a number, without quotes"
	case kind == reflect.Int32 || kind == reflect.Int64:
		n, isNumber := number(value)
		fits, wanted = isNumber && n == math.Trunc(n), "a whole number, without quotes"
	}
	if fits {
		return ""
	}
	return wanted
}

func scalarName(t reflect.Type) string {
	switch t {
	case reflect.TypeFor[resource.Quantity]():
		return "a quantity, such as 500m or 1Gi"
	case reflect.TypeFor[intstr.IntOrString]():
		return "a whole number or text"
	case reflect.TypeFor[metav1.Time](), reflect.TypeFor[metav1.MicroTime]():
		return "a time in the form of RFC 3339"
	}
	return ""
}

func number(value any) (n float64, isNumber bool) {
	if whole, isWhole := value.(int64); isWhole {
		return float64(whole), true
	}
	n, isNumber = value.(float64)
	return n, isNumber
}

func (w *walker) checkFields(content map[string]any, t reflect.Type) {
	fields, _ := w.fields.Get(t, func() (map[string]reflect.StructField, error) { return fieldsOf(t), nil })
	for key, value := range content {
		w.descend(key, func() {
			field, known := fields[key]
			if !known {
				w.flaws = append(w.flaws, unknownField(w.at(), slices.Sorted(maps.Keys(fields))))
				return
			}
			if w.check(value, field.Type); field.Tag.Get("patchMergeKey") == "name" {
				w.checkNames(value)
			}
		})
	}
}

// checkNames finds two items of one name, such as two variables of a container, which an apply rejects.
func (w *walker) checkNames(value any) {
	list, _ := value.([]any)
	first := map[string]int{}
	for i, item := range list {
		name := nested.String(nested.AsMap(item), "name")
		if j, seen := first[name]; seen && name != "" {
			w.flaws = append(w.flaws, invalid(w.at().Child(strconv.Itoa(i)).Child("name"),
				fmt.Sprintf("item %d of the list has this name too: remove one of them", j)))
		} else {
			first[name] = i
		}
	}
}

// fieldsOf returns a struct's fields by their names in JSON.
func fieldsOf(t reflect.Type) map[string]reflect.StructField {
	fields := map[string]reflect.StructField{}
	for field := range t.Fields() {
		switch name, _, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case name == "" && field.Anonymous:
			maps.Copy(fields, fieldsOf(field.Type))
		case name != "-" && name != "":
			fields[name] = field
		}
	}
	return fields
}

func unknownField(at nested.Pointer, fields []string) flaw {
	parts := at.Parts()
	f := invalid(at, "unknown field: check its spelling and indentation")
	if meant := suggest.Closest(parts[len(parts)-1], fields); meant != "" {
		f.Text = fmt.Sprintf("unknown field: did you mean %q?", meant)
	}
	f.Unknown = true
	return f
}

// checkLabels applies the rules that hold for the labels and annotations of every kind.
func checkLabels(content map[string]any) (flaws []flaw) {
	note := func(at nested.Pointer, what string, problems []string) {
		if len(problems) > 0 {
			problem, _, _ := strings.Cut(problems[0], " (e.g.")
			flaws = append(flaws, invalid(at, "this is not a valid "+what+": "+problem))
		}
	}
	for key, value := range nested.Map(content, "metadata", "labels") {
		at := nested.Pointer("/metadata/labels").Child(key)
		text, _ := value.(string)
		note(at, "key", validation.IsQualifiedName(key))
		note(at, "value", validation.IsValidLabelValue(text))
	}
	for key := range nested.Map(content, "metadata", "annotations") {
		note(nested.Pointer("/metadata/annotations").Child(key), "key",
			validation.IsQualifiedName(strings.ToLower(key)))
	}
	return flaws
}

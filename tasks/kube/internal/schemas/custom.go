package schemas

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	utilvalidation "k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/version"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/ssa"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// custom is one version of a CRD. Only served is set if the CRD does not serve that version.
type custom struct {
	served []string

	openAPI    map[string]any
	structural *structural.Structural
	validator  validation.SchemaValidator
	// rules compiles the CEL rules, which is slow. It returns nil if there are none.
	rules     func() *cel.Validator
	hasStatus bool
	// mutated is set if admission may change an object before the server validates it.
	mutated bool
}

// customOf returns nil if the kind has no CRD, or one that the server would not take.
func (c *Checker) customOf(kind schema.GroupVersionKind) *custom {
	found, _ := c.custom.Get(kind, func() (*custom, error) {
		crd := c.crds[kind.GroupKind()]
		if crd == nil && c.cluster.CRD != nil {
			crd = c.cluster.CRD(kind)
		}
		return c.prepare(crd, kind), nil
	})
	return found
}

func (c *Checker) prepare(crd map[string]any, kind schema.GroupVersionKind) *custom {
	d := &custom{}
	for _, v := range nested.Maps(crd, "spec", "versions") {
		if v["served"] == true {
			d.served = append(d.served, kind.Group+"/"+nested.String(v, "name"))
		}
	}
	if len(d.served) == 0 {
		return nil
	}
	if !slices.Contains(d.served, kind.GroupVersion().String()) {
		return d
	}
	own := kubeapi.VersionIn(crd, kind.Version)
	d.openAPI, d.hasStatus = nested.Map(own, "schema", "openAPIV3Schema"), nested.Map(own,
		"subresources", "status") != nil
	var external apiextensionsv1.JSONSchemaProps
	var internal apiextensions.JSONSchemaProps
	if d.openAPI == nil || runtime.DefaultUnstructuredConverter.FromUnstructured(d.openAPI, &external) != nil ||
		apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(&external, &internal, nil) != nil {
		return nil
	}
	var err error
	if d.structural, err = structural.NewStructural(&internal); err != nil ||
		len(structural.ValidateStructural(nil, d.structural)) > 0 || defaulting.PruneDefaults(d.structural) != nil {
		return nil
	}
	// A server ignores the formats that are newer than it is.
	release := version.MajorMinor(1, uint(min(c.cluster.Minor(), builtInMinor())))
	if d.validator, _, err = validation.NewSchemaValidatorForVersion(&internal, release); err != nil {
		return nil
	}
	d.mutated = slices.ContainsFunc(c.mutating, func(rule map[string]any) bool {
		lists := func(key string, names ...any) bool {
			return slices.ContainsFunc(nested.List(rule, key), func(name any) bool {
				_, isText := name.(string)
				return isText && slices.Contains(names, name)
			})
		}
		return lists("apiGroups", "*", kind.Group) &&
			lists("resources", "*", "*/*", nested.String(crd, "spec", "names", "plural"))
	})
	d.rules = sync.OnceValue(func() *cel.Validator {
		return cel.NewValidator(d.structural, true, celconfig.PerCallLimit)
	})
	return d
}

// checkCustom takes the server's steps in the server's order.
func (c *Checker) checkCustom(ctx context.Context, object *unstructured.Unstructured, d *custom) (flaws []flaw) {
	if d.structural == nil {
		return []flaw{
			invalid("/apiVersion", "the CRD does not serve this version: use "+strings.Join(d.served, " or ")),
		}
	}
	content := d.asReceived(object.Object)
	if problems := utilvalidation.IsDNS1123Subdomain(object.GetName()); len(problems) > 0 {
		flaws = append(flaws, invalid("/metadata/name",
			"must be at most 253 lower-case letters, digits, and inner hyphens or dots"))
	}
	metadata := walker{Checker: c, path: []string{"metadata"}}
	metadata.check(content["metadata"], reflect.TypeFor[metav1.ObjectMeta]())
	for _, f := range metadata.flaws {
		// The reader has warned of an unknown one, which the server drops if it does not reject it.
		if !f.Unknown || !d.structural.XPreserveUnknownFields && c.cluster.Minor() <= builtInMinor() {
			flaws = append(flaws, f)
		}
	}
	// After an apply, the server prunes an object only as it stores it.
	unknown := pruning.PruneWithOptions(nested.Copy(content, true), d.structural, true,
		structural.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})
	for _, path := range unknown {
		flaws = append(flaws, d.unknown(pointerTo(content, path)))
	}
	flaws = append(flaws, listsForText(content, d.structural, "")...)
	defaulting.PruneNonNullableNullsWithoutDefaults(content, d.structural)
	if defaulting.Default(content, d.structural); d.hasStatus {
		delete(content, "status")
	}
	errs := slices.Concat(validation.ValidateCustomResource(nil, content, d.validator),
		objectmeta.Validate(ctx, nil, content, d.structural, false),
		listtype.ValidateListSetsAndMaps(nil, d.structural, content))
	for _, err := range errs {
		flaws = append(flaws, d.explain(pointerTo(content, err.Field), err))
	}
	if slices.ContainsFunc(errs, blocksRules) || d.rules() == nil {
		return flaws
	}
	errs, _ = d.rules().Validate(ctx, nil, d.structural, content, nil, celconfig.RuntimeCELCostBudget)
	for _, err := range errs {
		flaws = append(flaws, d.explainRule(pointerTo(content, err.Field), err))
	}
	return flaws
}

// asReceived returns a copy of an object as the server decodes it: a whole number is an int64, and the nulls are gone
// that we would not send.
func (d *custom) asReceived(object map[string]any) (content map[string]any) {
	sent := nested.AsMap(nested.Copy(object, true))
	ssa.SettleNulls(sent, func() map[string]any { return d.openAPI })
	encoded, _ := json.Marshal(sent) // It holds JSON values only.
	_ = utiljson.Unmarshal(encoded, &content)
	return content
}

// unknown tells the fields that an apply rejects from those that it lets pass, and that the server then drops: those
// of a map without any properties, and all below a map that preserves unknown fields.
func (d *custom) unknown(at nested.Pointer) flaw {
	parts, s := at.Parts(), d.structural
	dropped := s.XPreserveUnknownFields
	for _, part := range parts[:len(parts)-1] {
		s = below(s, part)
		dropped = dropped || s.XPreserveUnknownFields
	}
	f := unknownField(at, slices.Sorted(maps.Keys(s.Properties)))
	// The server gives the root the fields that every object has.
	if f.Warning = dropped || len(s.Properties) == 0 && s != d.structural && !s.XEmbeddedResource; f.Warning {
		f.Text = strings.Replace(f.Text, "unknown field", "unknown field, which the server drops", 1)
	}
	return f
}

// below returns the schema of a field or an item.
func below(s *structural.Structural, part string) *structural.Structural {
	switch property, declared := s.Properties[part]; {
	case declared:
		return &property
	case s.Items != nil:
		return s.Items
	case s.AdditionalProperties != nil && s.AdditionalProperties.Structural != nil:
		return s.AdditionalProperties.Structural
	}
	return &structural.Structural{}
}

// listsForText finds what an apply rejects, although the validator lets it pass for text that has a format.
func listsForText(value any, s *structural.Structural, at nested.Pointer) (flaws []flaw) {
	list, isList := value.([]any)
	if isList && s.Type == "string" && s.ValueValidation != nil && s.ValueValidation.Format != "" {
		return []flaw{invalid(at, "must be of type string")}
	}
	for i, item := range list {
		flaws = append(flaws, listsForText(item, below(s, ""), at.Child(strconv.Itoa(i)))...)
	}
	for key, item := range nested.AsMap(value) {
		flaws = append(flaws, listsForText(item, below(s, key), at.Child(key))...)
	}
	return flaws
}

// blocksRules reports an error after which the server evaluates no CEL rule.
func blocksRules(err *field.Error) bool {
	return slices.Contains([]field.ErrorType{
		field.ErrorTypeNotSupported, field.ErrorTypeRequired, field.ErrorTypeTooLong, field.ErrorTypeTooMany,
		field.ErrorTypeTypeInvalid,
	}, err.Type)
}

func (d *custom) explain(at nested.Pointer, err *field.Error) flaw {
	f := invalid(at, cmp.Or(err.Detail, err.Type.String()))
	switch _, problem, hasPath := strings.Cut(err.Detail, " in body "); {
	case err.Type == field.ErrorTypeRequired:
		f.Text = "this field is required: add it"
		return d.unlessMutated(f)
	case err.Type == field.ErrorTypeDuplicate:
		f.Text = "an earlier item of the list is the same, or has the same key: remove one of them"
	case err.Type == field.ErrorTypeNotSupported:
		f.Text = strings.Replace(err.Detail, "supported values:", "must be one of", 1)
	case hasPath:
		f.Text, _, _ = strings.Cut(problem, `: "`) // The value would follow.
	case err.Type == field.ErrorTypeInvalid:
		f.discreet = "it does not fit the schema (the details would show a sensitive value)"
	}
	return f
}

func (d *custom) explainRule(at nested.Pointer, err *field.Error) flaw {
	f := invalid(at, cmp.Or(err.Detail, err.Type.String()))
	if strings.HasPrefix(err.Detail, "rule compile") { // A newer server may have a function that we lack.
		f.Text = "a rule of the CRD could not be checked, since it does not compile with the built-in CEL library"
		f.Warning = true
		return f
	}
	// Any message that the CRD does not spell out may be made from the object's values.
	f.ofRule, f.discreet = true, "it breaks a rule of the CRD (the message could show a sensitive value)"
	nested.Each(d.openAPI, func(rule map[string]any) {
		text, isRule := rule["rule"].(string)
		if isRule && err.Detail == strings.TrimSpace(cmp.Or(nested.String(rule, "message"),
			"failed rule: "+strings.TrimSpace(text))) {
			f.discreet = ""
		}
	})
	return d.unlessMutated(f)
}

// unlessMutated makes a warning of what a default may mend.
func (d *custom) unlessMutated(f flaw) flaw {
	if d.mutated {
		const note = ", unless a mutating webhook or policy in the spec corrects that"
		if f.Warning, f.Text = true, f.Text+note; f.discreet != "" {
			f.discreet += note
		}
	}
	return f
}

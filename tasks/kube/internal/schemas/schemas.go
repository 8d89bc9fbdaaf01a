// Package schemas checks objects without an API server: built-in kinds against Kubernetes' own types, and custom
// resources against their CRDs, with the code that the server runs. The verdict is that on a server-side apply which
// creates the object. Where the server might accept the object, a finding is only a warning.
package schemas

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup/nested"
	"github.com/clusterctl/clusterctl/upup/parallel"
)

// Checker prepares each schema when an object first needs it. It is safe for concurrent use.
type Checker struct {
	cluster  Cluster
	crds     map[schema.GroupKind]map[string]any
	mutating []map[string]any // These are the rules that say what admission may change.

	custom parallel.Memo[schema.GroupVersionKind, *custom]
	fields parallel.Memo[reflect.Type, map[string]reflect.StructField]
}

// Cluster is what is known of the cluster that the objects are for.
type Cluster struct {
	// Minor returns its minor Kubernetes version.
	Minor func() int
	// CRD, if set, returns the installed CRD of a kind, or nil.
	CRD func(schema.GroupVersionKind) map[string]any
}

// New returns a checker that knows the CRDs and the mutating webhooks and policies among the objects.
func New(objects []*unstructured.Unstructured, cluster Cluster) *Checker {
	c := &Checker{cluster: cluster, crds: map[schema.GroupKind]map[string]any{}}
	for _, object := range objects {
		switch kubeapi.KindOf(object).String() {
		case kubeapi.CRDKind().String():
			c.crds[kubeapi.KindDefinedBy(object.Object)] = object.Object
		case "MutatingWebhookConfiguration.admissionregistration.k8s.io":
			for _, webhook := range nested.Maps(object.Object, "webhooks") {
				c.mutating = append(c.mutating, nested.Maps(webhook, "rules")...)
			}
		case "MutatingAdmissionPolicy.admissionregistration.k8s.io":
			c.mutating = append(c.mutating, nested.Maps(object.Object, "spec", "matchConstraints", "resourceRules")...)
		}
	}
	return c
}

// Object is an object in the form that is sent.
type Object struct {
	*unstructured.Unstructured
	// Sensitive lists the fields that no finding may say anything about, but that they are wrong.
	Sensitive []nested.Pointer
	// StandIns is set if those fields do not hold the real values, so that nothing follows from them.
	StandIns bool
}

// Finding is what is wrong with one field. It never quotes a sensitive value.
type Finding struct {
	At nested.Pointer
	// Text names the field, and says what is wrong with it.
	Text string
	// Warning is set if the server may accept the object all the same.
	Warning bool
	// Unknown is set if the schema has no such field.
	Unknown bool
}

// flaw is a finding whose text is not yet fit to be shown.
type flaw struct {
	Finding
	// discreet replaces Text, if that may quote a sensitive value.
	discreet string
	// ofRule is set for a CEL rule, which may have read other fields than the one that it blames.
	ofRule bool
}

const mostFindings = 10 // for one object

// Check returns what is wrong with an object, errors first. known is false if there is no schema for its kind.
func (c *Checker) Check(ctx context.Context, object Object) (findings []Finding, known bool) {
	var flaws []flaw
	if kind := object.GroupVersionKind(); builtIn(kind) != nil {
		flaws = c.checkBuiltIn(object.Object, builtIn(kind))
	} else if definition := c.customOf(kind); definition != nil {
		flaws = c.checkCustom(ctx, object.Unstructured, definition)
	} else {
		return nil, false
	}
	for _, f := range append(flaws, checkLabels(object.Object)...) {
		if finding, holds := object.reveal(f); holds {
			findings = append(findings, finding)
		}
	}
	rank := map[bool]int{true: 1}
	slices.SortFunc(findings, func(a, b Finding) int {
		return cmp.Or(rank[a.Warning]-rank[b.Warning], strings.Compare(a.Text, b.Text))
	})
	findings = slices.Compact(findings)
	return findings[:min(len(findings), mostFindings)], true
}

// CheckUpdate is [Checker.Check] for an apply that turns a live object into a result. Others may have set what the
// object lacks, and the server lets an invalid value stay as it is.
func (c *Checker) CheckUpdate(ctx context.Context, object Object, live, result *unstructured.Unstructured) []Finding {
	findings, _ := c.Check(ctx, object)
	if len(findings) == 0 {
		return nil
	}
	before, _ := c.Check(ctx, Object{Unstructured: live, Sensitive: object.Sensitive})
	after, _ := c.Check(ctx, Object{Unstructured: result, Sensitive: object.Sensitive})
	return slices.DeleteFunc(findings, func(f Finding) bool {
		var was, is any = live.Object, result.Object
		for _, part := range f.At.Parts() {
			was, is = child(was, part), child(is, part)
		}
		return !f.Unknown && (!slices.Contains(after, f) || slices.Contains(before, f) && reflect.DeepEqual(was, is))
	})
}

// reveal turns a flaw into a finding. It does not hold if it may come from a stand-in.
func (o Object) reveal(f flaw) (finding Finding, holds bool) {
	touched := f.ofRule && len(o.Sensitive) > 0
	for _, sensitive := range o.Sensitive {
		switch {
		case isBelow(f.At, sensitive): // The keys down there are sensitive too.
			f.At, f.discreet, touched = sensitive, "a sensitive value in it does not fit the schema", true
		case f.Unknown:
		case f.At == sensitive || isBelow(sensitive, f.At):
			touched = true
		}
	}
	if touched {
		f.Text = cmp.Or(f.discreet, f.Text)
	}
	if f.At != "" {
		f.Text = fieldName(o.Object, f.At) + ": " + f.Text
	}
	return f.Finding, !touched || !o.StandIns
}

func isBelow(pointer, parent nested.Pointer) bool {
	return strings.HasPrefix(string(pointer), string(parent)+"/")
}

func invalid(at nested.Pointer, text string) flaw { return flaw{Finding: Finding{At: at, Text: text}} }

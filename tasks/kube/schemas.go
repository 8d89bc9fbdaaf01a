package kube

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/plan"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/schemas"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/parallel"
)

// SchemaOptions are the settings of [CheckSchemas].
type SchemaOptions struct {
	// Minor is the cluster's minor Kubernetes version.
	Minor int
	// Only, if set, picks the tasks to check. The CRDs of the others still count.
	Only func(upup.Task) bool
	// StandIns is set if sensitive fields may not hold their real values, for want of a key.
	StandIns bool
}

// CheckSchemas checks the objects among some tasks against Kubernetes' own schemas and the CRDs among them. The error
// has a line for each field that the API server would reject. The warnings are about what it would drop or may reject,
// and name each kind that has no known schema once.
func CheckSchemas(ctx context.Context, all []upup.Task, opts SchemaOptions) (warnings []string, err error) {
	var objects []*unstructured.Unstructured
	var picked []*Manifest
	seen := map[[2]string]bool{}
	for _, task := range all {
		m, isManifest := task.(*Manifest)
		if !isManifest || m.Lifecycle == upup.Ignore {
			continue
		}
		// A hook has a task for each of its events.
		if place := [2]string{m.Source, string(kubeapi.AddressOf(m.Object))}; !seen[place] {
			seen[place], objects = true, append(objects, m.Object)
			if opts.Only == nil || opts.Only(m) {
				picked = append(picked, m)
			}
		}
	}
	checker := schemas.New(objects, schemas.Cluster{Minor: func() int { return opts.Minor }})
	type verdict struct{ warnings, mistakes []string }
	verdicts := make([]verdict, len(picked))
	parallel.For(len(picked), runtime.GOMAXPROCS(0), func(i int) {
		if ctx.Err() != nil {
			return
		}
		m, v := picked[i], &verdicts[i]
		findings, known := checker.Check(ctx,
			schemas.Object{Unstructured: m.Desired(), Sensitive: m.Sensitive, StandIns: opts.StandIns})
		if !known {
			v.warnings = []string{fmt.Sprintf("the objects of kind %s in %s were not checked, because the spec has "+
				"no valid CRD for that kind", m.Object.GetKind(), m.Object.GetAPIVersion())}
		}
		for _, f := range findings {
			line := fmt.Sprintf("%s: addon %s: %s: %s", plan.SourceOf(m.Source, m.Locate, f.At), m.Addon,
				kubeapi.AddressOf(m.Object), f.Text)
			if f.Warning {
				v.warnings = append(v.warnings, line)
			} else {
				v.mistakes = append(v.mistakes, line)
			}
		}
		// The reader has found what the server drops from metadata. A chart's warnings are among its traits.
		if m.Release == nil && kubeapi.IsCustomResource(kubeapi.KindOf(m.Object)) && v.mistakes == nil {
			v.warnings = append(v.warnings, m.Warnings...)
		}
	})
	var mistakes []string
	for _, v := range verdicts {
		warnings, mistakes = append(warnings, v.warnings...), append(mistakes, v.mistakes...)
	}
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	const mostMistakes = 100
	var errs []error
	for _, mistake := range mistakes[:min(len(mistakes), mostMistakes)] {
		errs = append(errs, errors.New(mistake))
	}
	if more := len(mistakes) - mostMistakes; more > 0 {
		errs = append(errs, fmt.Errorf("%d more fields do not fit their schemas", more))
	}
	return slices.Compact(slices.Sorted(slices.Values(warnings))), errors.Join(errs...)
}

package plan

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/schemas"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// newChecker knows the schemas that the cluster will have after this plan. What it cannot read, it does not check.
func newChecker(ctx context.Context, c Cluster, s *snapshot) *schemas.Checker {
	var wanted []*unstructured.Unstructured
	for _, o := range s.objects {
		if !o.Ignored() && !o.Task.Abridged.appliesTo(o.Want) {
			wanted = append(wanted, o.Want)
		}
	}
	return schemas.New(wanted, schemas.Cluster{
		Minor: sync.OnceValue(func() int {
			text, _ := c.Reader.Version(ctx)
			if parsed, err := version.ParseGeneric(text); err == nil {
				return int(parsed.Minor())
			}
			return 0
		}),
		CRD: func(kind schema.GroupVersionKind) map[string]any {
			if i, provided := s.providers[kind.GroupKind().WithVersion("")]; provided && !s.objects[i].Ignored() {
				return s.objects[i].definition()
			}
			if in, err := c.Discovery.Exact(ctx, kind); err == nil {
				if live, _ := c.Reader.Find(ctx, kubeapi.CRDs(), "", in.Plural+"."+in.Group); live != nil {
					return live.Object
				}
			}
			return nil
		},
	})
}

// checkSchema stands in for a dry run that could not be made, or that was judged by a CRD which this plan changes.
func (v *verifier) checkSchema(ctx context.Context, found *verification) {
	task := found.Task
	if found.unverified == "" && found.pending.Provider != upup.Update || found.refusal != "" || found.err != nil ||
		len(task.Redacted) > 0 || v.Simulated {
		return
	}
	object := schemas.Object{Unstructured: found.Want,
		Sensitive: append(nested.Pointers(found.Want.Object, task.StoredSensitive), task.Sensitive...)}
	var findings []schemas.Finding
	if found.action == upup.Update {
		findings = v.checker.CheckUpdate(ctx, object, found.Live, found.preview.Result)
	} else {
		findings, _ = v.checker.Check(ctx, object)
	}
	var mistakes []string
	for _, f := range findings {
		line := fmt.Sprintf("%s: %s", SourceOf(task.Meta.Source, task.Locate, f.At), f.Text)
		if f.Warning {
			found.warnings = append(found.warnings, line)
		} else {
			mistakes = append(mistakes, line)
		}
	}
	if len(mistakes) > 0 {
		found.refusal = "it does not fit its schema:\n" + strings.Join(mistakes, "\n")
	}
}

// SourceOf returns where a field is written or, if that is not known, where its object is.
func SourceOf(object string, locate func(nested.Pointer) string, field nested.Pointer) string {
	if locate == nil {
		return cmp.Or(object, "the manifest")
	}
	return locate(field)
}

package plan

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup"
)

// balanced returns a Service with some fields of its spec and annotations, given as "name=value".
func balanced(settings string) *unstructured.Unstructured {
	spec, annotations := map[string]any{"type": "LoadBalancer"}, map[string]any{}
	addresses := []any{map[string]any{"ip": "192.0.2.1"}}
	for setting := range strings.FieldsSeq(settings) {
		name, value, _ := strings.Cut(setting, "=")
		if field, inSpec := strings.CutPrefix(name, "spec."); inSpec {
			spec[field] = value
		} else if name == "status" {
			addresses = append(addresses, map[string]any{"ip": value})
		} else {
			annotations[scalewayPrefix+name] = value
		}
	}
	return &unstructured.Unstructured{Object: map[string]any{
		"metadata": map[string]any{"annotations": annotations}, "spec": spec,
		"status": map[string]any{"loadBalancer": map[string]any{"ingress": addresses}},
	}}
}

func TestLoadBalancerGuard(t *testing.T) {
	const gone, pin = "deleted", "spec.loadBalancerIP=192.0.2.1"
	for _, c := range []struct{ before, after, guard, effect string }{
		{"", gone, "", ""},
		{"id=a spec.loadBalancerClass=other", gone, "", ""},
		{"id=a", gone, "releases", "192.0.2.1"},
		{"id=a", "id=a spec.type=NodePort", "releases", "192.0.2.1"},
		{"id=a ip-ids=x", "id=a spec.type=NodePort", "releases", "192.0.2.1"},
		{"id=a ip-ids=x", gone, "", "keeps its pinned"},
		{"id=a externally-managed=True", gone, "", "managed elsewhere"},
		{"id=a externally-managed=true", "id=a", "all other frontends", "192.0.2.1"},
		{"id=a", "id=b", "another load balancer", "192.0.2.1"},
		{"id=a", "id=a private=true", "private changes", "192.0.2.1"},
		{"id=a private=false", "id=a", "", ""},
		{"ip-ids=x,y", "ip-ids=y,x spec.loadBalancerIP=192.0.2.9", "", ""},
		{"ip-ids=x", "ip-ids=y", "ip-ids changes", "192.0.2.1"},
		{"id=a", "id=a " + pin, "", ""},
		{"id=a status=2001:db8::1", "id=a " + pin, "one present IP", "2001:db8::1"},
		{"id=a " + pin, "id=a spec.loadBalancerIP=192.0.2.9", "one present IP", "192.0.2.1"},
		{"id=a " + pin, "id=a", "", "no longer pinned"},
		{"id=a pn-ids=x", "id=a pn-ids=y", "", "private networks"},
		{"id=a type=LB-S", "id=a type=LB-GP-M zone=fr-par-2", "", ""},
	} {
		change := &Change{Step: upup.Step{Action: upup.Delete}}
		change.Resource, change.Live = kubeapi.Services(), balanced(c.before)
		if c.after != gone {
			change.Step.Action, change.Want = upup.Update, balanced(c.after)
		}
		guardLoadBalancer(change)
		guard, effect := "", strings.Join(change.Step.Effects, "\n")
		for _, g := range change.Step.Guards {
			guard += g.Reason
		}
		if !strings.Contains(guard, c.guard) || (guard == "") != (c.guard == "") ||
			!strings.Contains(effect, c.effect) || (effect == "") != (c.effect == "") {
			t.Errorf("from %q to %q: guard %q, effect %q", c.before, c.after, guard, effect)
		}
	}
}

package plan

import (
	"fmt"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/inventory"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/ssa"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/upup"
)

// observed returns an object that bears the marks of an owner, if one is named, as if the listing had found it.
func observed(t *testing.T, owner marks.Owner, text string) Observed {
	t.Helper()
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte("{"+text+"}"), &object.Object); err != nil {
		t.Fatal(err)
	}
	if owner != "" {
		owner.Mark(object, "app", "digest")
	}
	return Orphan(object, kubeapi.Resource{GroupVersionKind: object.GroupVersionKind()})
}

func TestCompare(t *testing.T) {
	const job = "apiVersion: batch/v1, kind: Job, spec: {ttlSecondsAfterFinished: 0}, metadata: {name: once"
	wanted := observed(t, "us", job+"}")
	for _, test := range []struct {
		live              *unstructured.Unstructured
		existed, finished bool
		want              string
	}{
		{want: "create new in the spec"},
		{existed: true, want: "create clusterctl has not seen this version of the Job finish"},
		{existed: true, finished: true, want: fmt.Sprint(upup.NoOp, " ")},
		{live: wanted.Live, want: "update "},
		{live: observed(t, "us", job+`, deletionTimestamp: "2030-01-01T00:00:00Z"}`).Live,
			want: "create someone is deleting the live object"},
		{live: observed(t, "", job+"}").Live, want: "update , adopts"},
		{live: observed(t, "them", job+"}").Live, want: "update , refused"},
		{live: observed(t, "", job+", ownerReferences: [{kind: CronJob, name: c, controller: true}]}").Live,
			want: "update , refused"},
	} {
		o, s := Observed{Desired: wanted.Desired, Live: test.live}, &snapshot{
			owner: "us", inventory: new(inventory.Inventory).Next("us", nil),
		}
		if o.Want = wanted.Live; test.existed {
			s.inventory.Existed.Add(o.Address)
		}
		if test.finished {
			s.inventory.FinishedJobs[o.Address] = "digest"
		}
		c := compare(o, s)
		got := fmt.Sprint(c.action, " ", c.why, map[bool]string{true: ", adopts"}[c.adopts],
			map[bool]string{true: ", refused"}[c.refusal != ""])
		if got != test.want {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}

func TestWriteGuards(t *testing.T) {
	const plain, protected = "apiVersion: v1, kind: ConfigMap", "apiVersion: v1, kind: ConfigMap, metadata: " +
		"{annotations: {clusterctl.dev/protect: 'true'}}"
	for name, test := range map[string]struct {
		live      string
		action    upup.Action
		adopts    bool
		refusal   string
		denied    error
		overruled []string
		want      []upup.Consent // "" is one that nothing lifts
	}{
		"an update": {live: plain, action: upup.Update},
		"a hotfix": {live: plain, action: upup.Update, overruled: []string{"kubectl"}, want: []upup.Consent{
			upup.ForceConflicts,
		}},
		"an adoption": {live: plain, action: upup.Update, adopts: true, overruled: []string{"helm"},
			want: []upup.Consent{upup.Adopt}},
		"a replacement": {live: plain, action: upup.Replace, overruled: []string{"kubectl"},
			want: []upup.Consent{upup.AllowDestructive}},
		"adopted to be replaced": {live: plain, action: upup.Replace, adopts: true, want: []upup.Consent{
			upup.Adopt, upup.AllowDestructive,
		}},
		"protected": {live: protected, action: upup.Replace, want: []upup.Consent{""}},
		"rejected":  {live: plain, action: upup.Update, refusal: "no", want: []upup.Consent{""}},
		"denied":    {live: plain, action: upup.Update, denied: upup.ErrDenied, want: []upup.Consent{""}},
	} {
		o := observed(t, "us", test.live)
		o.refusal = test.refusal
		v := verification{comparison: comparison{Observed: o, action: test.action, adopts: test.adopts},
			denied: test.denied, preview: ssa.Preview{Result: o.Live}}
		var got []upup.Consent
		for _, g := range guardsOf(v, ssa.Verdict{Overruled: test.overruled}) {
			got = append(got, g.Consent)
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestDeletionGuards(t *testing.T) {
	for _, test := range []struct {
		object string
		users  []upup.Key
		want   string
	}{
		{"apiVersion: v1, kind: ConfigMap", nil, ""},
		{"apiVersion: v1, kind: Namespace, metadata: {name: shop}", nil, "kept without allow-destructive"},
		{"apiVersion: v1, kind: Namespace, metadata: {name: shop}", []upup.Key{"Secret/shop/s"}, "kept without "},
		{"apiVersion: v1, kind: Namespace, metadata: {name: kube-system}", nil, "kept without "},
		{"apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition", nil, "kept without allow-destructive"},
		{"apiVersion: v1, kind: PersistentVolume", nil, "kept without allow-destructive"},
		{"apiVersion: example.com/v1, kind: Namespace", nil, ""},
		{"apiVersion: v1, kind: Service, metadata: {name: kube-dns}", nil, "refused without allow-destructive"},
	} {
		got := ""
		for _, g := range deletionGuards(observed(t, "us", test.object), test.users) {
			got += map[bool]string{true: "kept", false: "refused"}[g.Keep] + " without " + string(g.Consent)
		}
		if got != test.want {
			t.Errorf("%s: got %q, want %q", test.object, got, test.want)
		}
	}
}

func TestEachKindIsDeletedBeforeWhatItNeeds(t *testing.T) {
	order := []string{
		"MutatingWebhookConfiguration.admissionregistration.k8s.io", "Widget.example.com", "Deployment.apps",
		"RoleBinding.rbac.authorization.k8s.io", "CustomResourceDefinition.apiextensions.k8s.io", "Namespace",
	}
	stage := func(kind string) int {
		return deletionStage(Orphan(&unstructured.Unstructured{}, kubeapi.Resource{
			GroupVersionKind: schema.ParseGroupKind(kind).WithVersion("v1"),
		}))
	}
	for i, kind := range order[1:] {
		if stage(order[i]) >= stage(kind) {
			t.Errorf("%s is not deleted before %s", order[i], kind)
		}
	}
}

func TestAllocations(t *testing.T) {
	service := func(spec string) Observed {
		return observed(t, "us", "apiVersion: v1, kind: Service, metadata: {name: new}, spec: {"+spec+"}")
	}
	wanted := service("clusterIP: 10.0.0.1, ports: [{nodePort: 30001}, {nodePort: 30002}, {port: 80}]")
	wanted.Want = wanted.Live
	held := allocations{
		holders: map[any]upup.Key{"10.0.0.1": "Service/theirs", int64(30001): "Service/old",
			int64(30002): wanted.Address},
		bundles: map[upup.Key]upup.Key{"Service/old": wanted.Address, wanted.Address: wanted.Address},
	}
	var step upup.Step
	if held.check(wanted.Desired, &step); len(step.Guards) != 1 || step.Guards[0].Reason[:8] != "10.0.0.1" {
		t.Errorf("got %v", step.Guards)
	}
	for _, test := range []struct {
		service *unstructured.Unstructured
		want    []any
	}{
		{held.withoutFreed(wanted.Want), []any{"10.0.0.1", int64(30002)}},
		{withUnknownAllocations(wanted.Want, service("clusterIP: 10.0.0.1").Live), []any{"10.0.0.1"}},
		{service("clusterIP: None, clusterIPs: [{}], ports: [x]").Live, nil},
	} {
		if got := allocatedTo(test.service); !slices.Equal(got, test.want) {
			t.Errorf("got %v, want %v", got, test.want)
		}
	}
}

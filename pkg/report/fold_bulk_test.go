package report

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/clusterctl/clusterctl/upup"
)

// addons returns steps like the one given for twelve objects of each addon.
func addons(n int, like upup.Step) (steps []*upup.Step) {
	for i := range n {
		for _, kind := range []string{
			"Service", "ConfigMap", "ServiceAccount", "Deployment.apps", "NetworkPolicy.networking.k8s.io", "Role",
			"RoleBinding", "DaemonSet.apps", "Endpoints", "Job.batch", "PersistentVolumeClaim", "Database.example.com",
		} {
			step := like
			step.Target, step.Group = "kubernetes", fmt.Sprint("addon app", i)
			step.Address = upup.Key(fmt.Sprintf("%s/app%d/%.6s-%[2]d-x", kind, i, strings.ToLower(kind)))
			steps = append(steps, &step)
		}
	}
	return steps
}

func TestStepsInBulk(t *testing.T) {
	deletion := upup.Step{Action: upup.Delete}
	adoption := func(granted bool) upup.Step {
		return upup.Step{
			Action: upup.Update, Adopts: true, Guards: []upup.Guard{{Consent: upup.Adopt, Granted: granted}},
			Fields: []upup.Field{{Path: `metadata.annotations["meta.helm.sh/release-name"]`, Before: str("a")}},
		}
	}
	special := func(address upup.Key, step upup.Step) *upup.Step {
		step.Target, step.Group, step.Address = "kubernetes", "addon app0", address
		return &step
	}
	overwrites := adoption(true)
	overwrites.Fields = append(overwrites.Fields, change("data.a", "theirs", "ours"))
	others := []*upup.Step{
		special("Service/a/shared", upup.Step{Action: upup.Delete, Cascade: []string{"x"},
			Effects: []string{"loses x"}}),
		special("Service/a/dns", upup.Step{Action: upup.Delete, Guards: []upup.Guard{
			{Consent: upup.AllowDestructive, Granted: true, Reason: "pods need it"},
		}}),
		special("Role/a/kept", upup.Step{Kept: "a hook", KeptFor: []upup.Key{"Job/hook"}}),
		special("ConfigMap/a/edited", overwrites),
	}
	for name, c := range map[string]struct {
		steps    []*upup.Step
		allNamed bool
	}{
		"a few addons deleted":   {addons(4, deletion), true},
		"forty addons deleted":   {addons(40, deletion), false},
		"twenty addons adopted":  {addons(20, adoption(true)), false},
		"adoptions that need it": {addons(20, adoption(false)), true},
	} {
		steps := slices.Concat(c.steps, others)
		var page strings.Builder
		if err := Markdown(&page, planOf(steps...), Style{}); err != nil {
			t.Fatal(err)
		}
		text, full := textOf(t, Style{}, steps...), textOf(t, Style{Full: true}, steps...)
		if lines := strings.Count(text, "\n"); lines > 150 {
			t.Errorf("%s: %d lines", name, lines)
		}
		for _, got := range []string{text, page.String()} {
			for _, step := range c.steps {
				address := string(step.Address)
				named := strings.Contains(got, address[strings.LastIndex(address, "/")+1:])
				if named != (c.allNamed || strings.HasPrefix(address, "Persistent") ||
					strings.HasPrefix(address, "Data")) ||
					!strings.Contains(full, address) {
					t.Fatalf("%s: %s is named: %t\n%s", name, address, named, got)
				}
			}
			for _, want := range []string{
				"PersistentVolumeClaim/app3/persis-3-x", "loses x", "Service/a/dns", "allowed: pods need it",
				"Role/a/kept", "--allow-destructive=Job/hook", `"theirs" -> "ours"`,
			} {
				if !strings.Contains(got, want) {
					t.Errorf("%s: %s is missing:\n%s", name, want, got)
				}
			}
			if !c.allNamed && !strings.Contains(got, "s 1 Service, 1 ConfigMap, 1 ServiceAccount, 1 Deployment, ") {
				t.Errorf("%s: the kinds are not counted:\n%s", name, got)
			}
		}
	}
}

func TestManyKeptObjectsShareOneFlag(t *testing.T) {
	steps := several(4, upup.Step{Address: "Namespace/", Kept: "data"})
	for i, step := range steps {
		step.KeptFor = []upup.Key{step.Address, upup.Key(fmt.Sprint("Claim/", i/2))}
	}
	var out strings.Builder
	renderBlocks(&out, Style{}, block{entries: section{}.withBulk(steps).changes})
	const want = `
  ! Namespace/0, Namespace/1, Namespace/2, Namespace/3
        kept: data
        to delete them all: --allow-destructive=Claim/0,Claim/1,Namespace/0,Namespace/1,Namespace/2,Namespace/3

`
	if out.String() != want {
		t.Error(out.String())
	}
}

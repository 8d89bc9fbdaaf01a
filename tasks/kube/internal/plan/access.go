package plan

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/clusterctl/clusterctl/internal/kubeapi"
	"github.com/clusterctl/clusterctl/upup"
)

func deniedGuard(why string) upup.Guard {
	return upup.Guard{Denied: true, Reason: "the run would stop halfway: " + why + ": grant the permission, or use other credentials"}
}

// checkAccess objects to the writes that no dry run has tried, and that the credentials may not make.
func checkAccess(ctx context.Context, c Cluster, changes []*Change) {
	verbs, granting := map[*Change][]string{}, map[string]bool{}
	for _, change := range changes {
		switch step := &change.Step; {
		case step.Action == upup.Delete || step.Action == upup.Replace:
			verbs[change] = []string{"delete"}
		case step.Action == upup.Create && step.Unverified != "" && len(step.Guards) == 0 && change.Served():
			verbs[change] = []string{"patch", "create"}
		}
		if change.NewNamespace && change.Resource.Kind == "RoleBinding" {
			granting[change.Namespace] = true // perhaps to these very credentials
		}
	}
	type request struct {
		verb            string
		in              kubeapi.Resource
		namespace, name string
	}
	var answers kubeapi.Memo[request, bool]
	denied := func(r request) bool {
		allowed, err := answers.Get(r, func() (bool, error) { return c.Reader.Allowed(ctx, r.verb, r.in, r.namespace, r.name) })
		return err == nil && !allowed
	}
	everything := kubeapi.Resource{Plural: "*"}
	if everything.Group = "*"; len(verbs) == 0 || !denied(request{verb: "*", in: everything}) {
		return
	}
	asked := slices.Collect(maps.Keys(verbs))
	each(c.Parallelism, len(asked), func(i int) {
		change := asked[i]
		for _, verb := range verbs[change] {
			if !granting[change.Namespace] && denied(request{verb, change.Resource, change.Namespace, ""}) &&
				denied(request{verb, change.Resource, change.Namespace, change.Name}) {
				change.Step.Guards = append(change.Step.Guards, deniedGuard(fmt.Sprintf("these credentials may not %s %s", verb, change.Resource.Plural)))
				return
			}
		}
	})
}

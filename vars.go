package clusterctl

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/clusterctl/clusterctl/internal/planfile"
	"github.com/clusterctl/clusterctl/internal/redact"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/upup"
)

// savedVars returns the run's variables for a saved plan. It withholds a value that shows in sensitive fields alone,
// or that may, since the graph is not whole.
func (s *Spec) savedVars(graph *upup.Graph, whole bool) planfile.Vars {
	if len(s.input.Vars) == 0 {
		return nil
	}
	var hidden, public strings.Builder
	public.WriteString(s.Cluster.Metadata.Name)
	for _, task := range graph.Tasks() {
		_ = json.NewEncoder(&public).Encode([]any{task.Meta().Key, content(task)}) // what is missing there is only withheld
		if manifest, ok := task.(*kube.Manifest); ok {
			object := manifest.Object.DeepCopy()
			redact.Values(object.Object, redact.Paths(object, manifest.Sensitive), func(_ string, value any) any {
				decoded, _ := base64.StdEncoding.DecodeString(fmt.Sprint(value))
				fmt.Fprintln(&hidden, value, string(decoded))
				return value
			})
		}
	}
	vars := planfile.Vars{}
	for name, value := range s.input.Vars {
		if vars[name] = &value; (!whole || strings.Contains(hidden.String(), value)) && !strings.Contains(public.String(), value) {
			vars[name] = nil
		}
	}
	return vars
}

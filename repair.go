package clusterctl

import (
	"context"
	"strings"
	"time"

	"github.com/clusterctl/clusterctl/internal/controllerstate"
	"github.com/clusterctl/clusterctl/internal/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/scaleway"
	"github.com/clusterctl/clusterctl/upup"
)

// repairs is the controller's say in a run. The command's package private describes it.
type repairs = interface {
	Opened(*scaleway.Target)
	Locked(context.Context) error
	Leave(*upup.Step, upup.Key) bool
	Assessed(*Health)
}

// repair is [Plan] or [Update] for a revision's spec, cut down to what the controller may do. It stores no revision.
func repair(ctx context.Context, spec *Spec, opts Options, writes bool, by repairs) (*Result, error) {
	r := &run{spec: spec, opts: opts, writes: writes, repairs: by}
	r.review = func(ctx context.Context, plan *upup.Plan) error {
		switch {
		case plan.Targets[0].Identity == "" || plan.Targets[0].Refusal != "":
		case writes:
			r.kube.MarkRevision(spec.restored.revision.Number)
		case len(plan.Changes()) == 0: // or the repair is more urgent
			by.Assessed(healthOf(ctx, spec.Cluster, r.graph, plan, r.kube))
		}
		return nil
	}
	return r.do(ctx)
}

// ControllerHealth is what the controller last told of itself. It has no bearing on whether the cluster is healthy.
type ControllerHealth struct {
	// Leader is empty if no replica leads.
	Leader   string    `json:"leader"`
	Revision int       `json:"revision"`
	LastPass time.Time `json:"last_pass,omitzero"`
	// Waiting says why it stands still, and Paused who has paused it.
	Waiting string `json:"waiting"`
	Paused  string `json:"paused"`
	// Reports has the first of the differences that it leaves.
	Reports []Problem `json:"reports"`
}

// controllerHealth returns nil if the cluster shows no sign of a controller, or the credentials may not ask.
func (r *run) controllerHealth(ctx context.Context) *ControllerHealth {
	connection, err := r.connection()
	if err != nil {
		return nil
	}
	reader, _, err := kubeapi.NewClients(connection.Config, "")
	if err != nil {
		return nil
	}
	leader, status, _ := controllerstate.ReadStatus(ctx, reader)
	state, _ := controllerstate.Read(ctx, reader)
	if _, wanted := r.spec.Cluster.Spec.AddonNames()["controller"]; status == nil && state.Paused == "" && !wanted {
		return nil
	}
	health := &ControllerHealth{Paused: state.Paused, Reports: []Problem{}}
	if leader != nil {
		health.Leader = strings.TrimPrefix(leader.Name, controllerstate.HolderPrefix)
	}
	if status != nil {
		health.Revision, health.LastPass, health.Waiting = status.Revision, status.LastPass, status.Waiting
		for _, report := range status.Reports {
			health.Reports = append(health.Reports, Problem(report))
		}
	}
	return health
}

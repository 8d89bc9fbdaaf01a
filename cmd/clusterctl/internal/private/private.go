// Package private is the part of package clusterctl that only this command may use.
package private

import (
	"context"

	"github.com/clusterctl/clusterctl"
	"github.com/clusterctl/clusterctl/internal/bridge"
	"github.com/clusterctl/clusterctl/internal/history"
	"github.com/clusterctl/clusterctl/internal/planfile"
	"github.com/clusterctl/clusterctl/internal/specfile"
	"github.com/clusterctl/clusterctl/tasks/scaleway"
	"github.com/clusterctl/clusterctl/upup"
)

// Root holds the forms of the exported verbs that take variables, a fleet's members, or a plan that is in no file, and
// the verbs that only the command has.
var Root = bridge.Root.(interface {
	Load(specfile.Input) (*clusterctl.Spec, error)
	// Lock is [clusterctl.LockSources] for specs that share one lock file.
	Lock(ctx context.Context, specs []*clusterctl.Spec, upgrade []string, events clusterctl.Events) ([]clusterctl.SourceChange, error)
	// Execute is Apply for a plan that this process has made, by Plan or Check. It keeps the values that charts generated.
	Execute(ctx context.Context, name string, saved *planfile.Saved, shown *clusterctl.Result, opts clusterctl.Options) (*clusterctl.Result, error)
	// Approve returns what [clusterctl.Result.Save] would write, but for the place of the spec.
	Approve(*clusterctl.Result) (*planfile.Saved, error)
	// Apply is [clusterctl.Apply]. Messages call the plan name. Check ends where Apply would begin to write, and takes no lock.
	Apply(ctx context.Context, name string, saved *planfile.Saved, spec *clusterctl.Spec, opts clusterctl.Options) (*clusterctl.Result, error)
	Check(ctx context.Context, name string, saved *planfile.Saved, spec *clusterctl.Spec, opts clusterctl.Options) (*clusterctl.Result, error)
	// History returns a cluster's revisions. owner, if set, is whose they must be.
	History(ctx context.Context, owner string, opts clusterctl.Options) (*history.Store, error)
	// Revision returns a spec whose update is the rollback to a revision or, for 0, to the last good one.
	Revision(ctx context.Context, owner string, number int, opts clusterctl.Options) (*clusterctl.Spec, *history.Revision, error)
	// Restore returns the spec of a revision that has been read. Repair plans it as the controller does, or updates to it.
	Restore(*history.Store, *history.Revision) (*clusterctl.Spec, error)
	Repair(ctx context.Context, spec *clusterctl.Spec, opts clusterctl.Options, writes bool, by Repairs) (*clusterctl.Result, error)
})

// Repairs is the controller's say in a run. The methods are called in this order.
type Repairs = interface {
	// Locked is called once a run that writes has the lock. An error ends it.
	Locked(context.Context) error
	// Opened hands over the zone that is about to be planned, or nil.
	Opened(*scaleway.Target)
	// Leave is [upup.PlanOptions.Leave].
	Leave(*upup.Step, upup.Key) bool
	// Assessed is called by a run that only plans, and has found nothing to repair.
	Assessed(*clusterctl.Health)
}

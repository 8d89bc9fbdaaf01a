// Package clusterctl is one run on one cluster, as the command of that name makes it.
//
// [Load] a spec, then call a verb: [Plan], [Update], [PlanDelete], [Delete], [Apply] or [Status]. Calls share nothing
// but the spec, so many may go on at once. Nothing is printed: [Events] tell what happens, and a [Result] how it ended.
//
// This package only forwards to [run], which has the code.
package clusterctl

import (
	"context"
	"io"

	"github.com/clusterctl/clusterctl/pkg/health"
	"github.com/clusterctl/clusterctl/pkg/run"
)

type (
	// Spec is a valid spec, and the place of the files that it names.
	Spec = run.Spec
	// Options are the choices for one run, which the command takes as flags.
	Options = run.Options
	// Events are told what a run does.
	Events = run.Events
	// Download is the state of one download.
	Download = run.Download
	// Result is what a run planned and did.
	Result = run.Result
	// SourceChange is one difference that [LockSources] made to the lock file.
	SourceChange = run.SourceChange
)

// The targets' names, in plans and for Options.Only.
const (
	Kubernetes = run.Kubernetes
	DNS        = run.DNS
)

var (
	// ErrIncomplete says that a target or a task could not be evaluated. The plan says which.
	ErrIncomplete = run.ErrIncomplete
	// ErrUnfinished says that a change failed, was put off or did not become ready. The execution says which.
	ErrUnfinished = run.ErrUnfinished
	// ErrStale says that an approved plan is no longer what would be done.
	ErrStale = run.ErrStale
)

// Load reads and checks the spec at path, with the layers that it extends.
func Load(path string) (*Spec, error) { return run.Load(path) }

// Read is [Load] for a spec that is in no file. Messages call it name, and its paths start from the current folder.
func Read(name string, input io.Reader) (*Spec, error) { return run.Read(name, input) }

// LockSources pins the remote sources of the specs in their lock file. The addons in upgrade take the newest version.
func LockSources(ctx context.Context, specs []*Spec, upgrade []string, events Events) ([]SourceChange, error) {
	return run.LockSources(ctx, specs, upgrade, events)
}

// Plan compares the spec with what is live. It writes nothing, and takes no lock.
func Plan(ctx context.Context, spec *Spec, opts Options) (*Result, error) {
	return run.Plan(ctx, spec, opts)
}

// Update takes the lock, plans, and makes the changes unless the plan is refused.
func Update(ctx context.Context, spec *Spec, opts Options) (*Result, error) {
	return run.Update(ctx, spec, opts)
}

// Apply is [Update], but makes only the changes of the plan that is saved at path.
func Apply(ctx context.Context, path string, spec *Spec, opts Options) (*Result, error) {
	return run.Apply(ctx, path, spec, opts)
}

// PlanDelete is [Plan] for the removal of all that the cluster owns.
func PlanDelete(ctx context.Context, spec *Spec, opts Options) (*Result, error) {
	return run.PlanDelete(ctx, spec, opts)
}

// Delete removes all that the cluster owns. It keeps what may hold data, unless that is granted too.
func Delete(ctx context.Context, spec *Spec, opts Options) (*Result, error) {
	return run.Delete(ctx, spec, opts)
}

// Status reports how the cluster is doing, and writes nothing.
func Status(ctx context.Context, spec *Spec, opts Options) (*health.Cluster, error) {
	return run.Status(ctx, spec, opts)
}

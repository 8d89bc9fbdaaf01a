package run

import (
	"errors"
	"time"

	"github.com/clusterctl/clusterctl/pkg/health"
	"github.com/clusterctl/clusterctl/pkg/planfile"
	"github.com/clusterctl/clusterctl/pkg/revision"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/scaleway"
	"github.com/clusterctl/clusterctl/upup"
)

// The targets' names, in plans and for Options.Only.
const (
	Kubernetes = "kubernetes"
	DNS        = "dns"
)

// Options are the choices for one run. The zero value finds credentials as kubectl and Scaleway's tools do, covers
// the whole spec, and consents to nothing risky.
type Options struct {
	// Kubeconfig is a file's path. Context overrides the spec's context, and the current one.
	Kubeconfig, Context string
	// Scaleway, if set, stands in for the SCW_* variables and the configuration file.
	Scaleway *scaleway.Credentials

	// Only names the one target to contact.
	Only string
	// Addons narrows the run to these addons, and leaves DNS out. SkipAddons narrows it to all but those. Outside
	// that scope nothing is written or pruned. A name must be that of an addon in the spec or in the cluster.
	Addons, SkipAddons []string
	// Tags and SkipTags add to those the entries of spec.manifests that have any of these tags. A tag does not choose
	// an addon that is skipped. SkipTags also leaves out the addons that have left the spec, whose tags are unknown.
	Tags, SkipTags []string
	// Disown makes [Plan] and [Update] do nothing but remove our marks from these objects and record sets, which
	// stay as they are. DisownAddons does that for all objects of those addons.
	Disown       []upup.Key
	DisownAddons []string
	// Overrides maps a task type or an address to the lifecycle that replaces the task's own.
	Overrides map[string]upup.Lifecycle
	Grants    []upup.Grant
	// Regenerate names the generated values to make anew: those of an object's key as "ADDRESS:KEY", of an object by
	// its address, or of an addon by its name.
	Regenerate []string

	// Refresh has the run do without what earlier runs have left in the cluster's cache. The plan is the same.
	Refresh bool

	// Message is the reason to store with the run's revision.
	Message string

	// Parallelism bounds the requests in flight. The default is 32.
	Parallelism int
	// Timeout bounds the wait for the lock, and then the changes of each addon that has no timeout of its own. The
	// records count as one addon. The default is five minutes.
	Timeout time.Duration
	// NoWait counts a change as done once it is written, ready or not.
	NoWait bool
	// RollbackOnFailure takes each addon whose upgrade fails back to its last healthy state. The run still ends with
	// [ErrUnfinished]. It never undoes a first install, and deletes no data.
	RollbackOnFailure bool
	// Logs adds the end of the failing container's log to the error of a workload or hook that fails.
	Logs bool

	Events Events
}

// Events are told what a run does, one at a time. Any may be nil.
type Events struct {
	// Waiting is called once for each run that holds the lock before this one.
	Waiting func(kube.Holder)
	// Executing is called with the plan just before its first change, under the lock. An error calls the run off.
	Executing func(*upup.Plan) error
	// RollingBack is like Executing, for the plan of a rollback on failure. Step is told of that plan only if this is
	// set.
	RollingBack func(*upup.Plan) error
	// Step is called when a change reaches a state. It must return quickly.
	Step func(upup.Event)
	// Warning is called with trouble that does not fail the run, such as a lock that is left to expire.
	Warning func(error)
	// Download is called as each download starts, advances and ends.
	Download func(Download)
}

func (e Events) warn(err error) {
	if err != nil && e.Warning != nil {
		e.Warning(err)
	}
}

// Download is the state of one download.
type Download struct {
	// URL holds no credentials.
	URL string
	// Total is -1 if the server has not said.
	Received, Total int64
	// Done is set in the last call, whether or not the download succeeded.
	Done bool
}

// Result is what a run planned and did. A verb returns it whenever there is a plan to show, even with an error:
// [upup.ErrRefused], [ErrIncomplete] or [ErrUnfinished]. With any other error it is nil, and nothing was changed.
type Result struct {
	Plan *upup.Plan
	// Execution is nil unless the plan was executed.
	Execution *upup.Result
	// Recovery may be set after an update that did not finish. It says what was rolled back, and what still can be.
	Recovery *revision.Recovery
	// Health is set in ModeStatus, and by a preview in ModeRepair that has found nothing to repair.
	Health *health.Cluster

	run *run
}

var (
	// ErrIncomplete says that a target or a task could not be evaluated, or that a rollback leaves something out. The
	// plan says which.
	ErrIncomplete = errors.New("the plan is incomplete")
	// ErrUnfinished says that a change failed, was put off or did not become ready. The execution says which.
	ErrUnfinished = errors.New("not all changes were made")
	// ErrStale says that an approved plan is no longer what would be done.
	ErrStale = planfile.ErrStale
)

func (r *Result) err() error {
	switch {
	case r.Plan.Refused():
		return upup.ErrRefused
	case !r.Plan.Evaluated() || len(r.Plan.Shortfalls) > 0:
		return ErrIncomplete
	case r.Execution != nil && !r.Execution.OK():
		return ErrUnfinished
	}
	return nil
}

// LockError says why a run could not take the cluster's lock.
type LockError struct {
	Err error
	// HasDNS is set if the run covers DNS too, which a run for that target alone changes without the lock.
	HasDNS bool
}

func (e *LockError) Error() string { return e.Err.Error() }
func (e *LockError) Unwrap() error { return e.Err }

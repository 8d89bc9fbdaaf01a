package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/kube/cache"
	"github.com/clusterctl/clusterctl/tasks/kube/history"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/apply"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/inventory"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/plan"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/readiness"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/rollback"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/lease"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/tasks/kube/record"
	"github.com/clusterctl/clusterctl/tasks/kube/redact"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/parallel"
)

const defaultParallelism = 32

// ErrUnreachable is wrapped by the errors of a target whose API server does not answer.
var ErrUnreachable = kubeapi.ErrUnreachable

// Options say whose objects a [Target] manages, and how.
type Options struct {
	// OwnerID goes into every ownership mark.
	OwnerID string
	// Zones, if set, is given the DNS zones that the inventory remembers, and returns those to remember from now on.
	Zones func(remembered []tasks.Zone) []tasks.Zone
	// Settle is how long to wait for an address that a change may move, before the old one is taken to stay.
	Settle time.Duration
	// Version, such as "1.34", is the oldest server that the tasks suit. It may be empty.
	Version string
	// Parallelism bounds the requests in flight while planning. The default is 32.
	Parallelism int
	// Logs has [Target.Explain] add the end of the failing container's log.
	Logs bool
	// Teardown makes the target remove its inventory and its lock once nothing of ours is left.
	Teardown bool
	// Prior lists tasks that are no longer wanted, whose objects are looked for even if the inventory is lost.
	Prior []Task
	// Scope names the addons that may be changed. The tasks of the others must still be planned, or be Unread.
	Scope upup.Scope
	// Declared names the addons of the spec. Deleting the objects of one that has no task needs consent.
	Declared []string
	// Grants say of which objects to remove additions, by [upup.RemoveAdditions]. The engine sees to other consents.
	Grants []upup.Grant
	// Cache, if set, may tell that objects are unchanged without their being read.
	Cache *cache.Cache
	// Remembering, if set, is a reader of that kind, with which the plan shares its first reads. It is for previews.
	Remembering *kubeapi.Client
	// Records, if set, returns the addon records that a preview has read already.
	Records func(context.Context) record.Listing
	// Distant is what [Distant] has returned for the scope, if those addons have no tasks. The plan then looks only at
	// the other addons' namespaces, and must not be executed.
	Distant []string
	// Disown has a plan only remove our marks: from the objects at Addresses or, without any, from all in the scope.
	Disown    bool
	Addresses []upup.Key
	// FromRevision says that the tasks are those of a revision, so that no hook runs. With Rollback, the cluster goes
	// back to that revision, and nothing goes that no revision could bring back.
	FromRevision, Rollback bool
	// Missing tells, by addon, of the sensitive values that the revision's tasks lack. IgnoresSecrets says that the
	// user has chosen to keep the live ones.
	Missing        map[string]history.Missing
	IgnoresSecrets bool
	// Saved reports whether a revision holds an object's present sensitive values. A rollback deletes it only then.
	Saved func(address upup.Key) bool
	// Regenerate names the generated values that a rollback may restore, although they have changed since.
	Regenerate []string
}

// Target is one cluster. It implements [tasks.Target], and [upup.Target] for [Task]. It can be planned
// again and again, one plan at a time; only the latest can be executed. Close it when done.
type Target struct {
	opts           Options
	connection     Connection
	reader, writer *kubeapi.Client
	discovery      *kubeapi.Discovery // renewed for each plan
	tracker        *readiness.Tracker
	known          redact.Known

	lease *lease.Lease
	// borrowed is set if the lease is another target's to release.
	borrowed bool
	// What Lock found, so that the plan after it neither waits for a dead server again nor writes without the lock.
	unreachable error
	refusal     string

	plan    *plan.Plan     // the latest
	applier *apply.Applier // of the latest plan
	zones   []tasks.Zone   // likewise
	hosts   *hostReader    // likewise
	// waiting has the time at which each task was first asked for an address.
	waiting parallel.Memo[upup.Key, time.Time]
	notes   *rollback.Notes // These are of the latest plan, and nil unless its tasks are a revision's.
}

// NewTarget prepares a target. It sends no request.
func NewTarget(connection Connection, opts Options) (*Target, error) {
	if opts.OwnerID == "" {
		return nil, errors.New("a Kubernetes target needs an owner id")
	}
	if opts.Parallelism <= 0 {
		opts.Parallelism = defaultParallelism
	}
	t := &Target{opts: opts, connection: connection}
	var err error
	if t.reader, t.writer, err = kubeapi.NewClients(connection.Config, t.owner().Manager()); err != nil {
		return nil, err
	}
	t.opts.Remembering = cmp.Or(opts.Remembering, t.reader)
	if opts.Records == nil {
		t.opts.Records = func(ctx context.Context) record.Listing { return record.List(ctx, t.reader, t.owner()) }
	}
	t.discovery = kubeapi.NewDiscovery(t.reader)
	t.tracker = readiness.NewTracker(t.reader, t.owner().Selector(), &t.known)
	t.tracker.Logs = opts.Logs
	return t, nil
}

func (t *Target) owner() marks.Owner { return marks.Owner(t.opts.OwnerID) }

// Binding implements [tasks.Target].
func (t *Target) Binding(name string) upup.Binding { return upup.Bind(name, t, 1) }

// Close ends the target's watches and releases its lock.
func (t *Target) Close(ctx context.Context) error {
	if t.tracker.Close(); t.borrowed {
		return nil
	}
	return t.lease.Release(ctx)
}

// objection says why this cluster must not be touched at all, or returns "".
func (t *Target) objection(serverVersion string, stored inventory.Stored) string {
	host := t.connection.Config.Host
	switch {
	case stored.Version > inventory.Version:
		return fmt.Sprintf("the inventory at %s has format %d, from a newer clusterctl: upgrade this one",
			host, stored.Version)
	case stored.Exists() && stored.Owner != t.owner():
		return fmt.Sprintf(
			"the cluster at %s is managed as %q, not as %q. If it is the wrong cluster, choose another context "+
				"of the kubeconfig. If the cluster was renamed, add this line under spec: ownerID: %s", host,
			stored.Owner,
			t.owner(), stored.Owner)
	case !stored.Exists() && t.connection.Guessed != "" && !t.opts.Teardown && !t.opts.Disown:
		return fmt.Sprintf(
			"nobody manages the cluster at %s yet, and the kubeconfig has several contexts. To start managing it, "+
				"name the right one in spec.kubernetes.context (the current one is %s)", host, t.connection.Guessed)
	}
	server, serverErr := version.ParseGeneric(serverVersion)
	wanted, wantedErr := version.ParseGeneric(t.opts.Version)
	if serverErr == nil && wantedErr == nil && !t.opts.Teardown && !t.opts.Disown &&
		server.LessThan(wanted.WithPatch(0)) {
		return fmt.Sprintf("the spec is for Kubernetes %s, but the cluster at %s runs %s: lower "+
			"spec.kubernetes.version, or upgrade the cluster first",
			t.opts.Version, host, serverVersion)
	}
	return ""
}

// identify returns the UID of kube-system, which lasts as long as the cluster does.
func (t *Target) identify(ctx context.Context) (string, error) {
	namespace, err := readSystemNamespace(ctx, t.opts.Remembering)
	if kubeapi.IsDenied(err) {
		return t.connection.Config.Host, nil
	}
	if err != nil {
		return "", fmt.Errorf("reading the namespace %s: %w", metav1.NamespaceSystem, kubeapi.Explain(err))
	}
	return string(namespace.GetUID()), nil
}

func readSystemNamespace(ctx context.Context, reader *kubeapi.Client) (*unstructured.Unstructured, error) {
	return reader.Get(ctx, kubeapi.Namespaces(), "", metav1.NamespaceSystem)
}

package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptrace"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/clusterctl/clusterctl/upup"
)

const (
	systemNamespace    = "kube-system"
	reachTimeout       = 5 * time.Second
	defaultParallelism = 32
)

// ErrUnreachable is wrapped by the errors of a target whose API server does not answer.
var ErrUnreachable = errors.New("cannot reach the API server")

// Options say whose objects a [Target] manages, and how.
type Options struct {
	// OwnerID goes into every ownership mark.
	OwnerID string
	// Zone is the DNS zone that the cluster publishes in, if any. The inventory remembers it, to notice a move.
	Zone string
	// Version, such as "1.34", is the oldest server that the tasks suit. It may be empty.
	Version string
	// Parallelism bounds the requests in flight while planning. The default is 32.
	Parallelism int
	// Teardown makes the target remove its inventory and its lock once nothing of ours is left.
	Teardown bool
	// Former lists tasks that are no longer wanted, whose kinds are searched even if the inventory is lost.
	Former []Task
}

// Target is one cluster, for one plan and its execution. It implements [upup.Target] for [Task]; bind it with a batch
// size of one. Close it when done.
type Target struct {
	opts           Options
	owner          owner
	connection     Connection
	reader, writer *client
	discovery      discovery
	reached        memo[struct{}, string]

	// What Plan found, for Apply, Ready and Finish.
	items      map[upup.Key]*item
	inventory  *inventory
	unsearched map[schema.GroupKind]bool // kinds that could not be listed

	lease      *lease
	refusal    string // why Lock left the cluster alone
	watches    memo[query, *watch]
	background context.Context // ends at Close
	stop       context.CancelFunc
	running    sync.WaitGroup
	widening   sync.Mutex
	widened    bool
}

// NewTarget prepares a target. It sends no request.
func NewTarget(connection Connection, opts Options) (*Target, error) {
	if opts.OwnerID == "" {
		return nil, errors.New("a Kubernetes target needs an owner id")
	}
	if opts.Parallelism <= 0 {
		opts.Parallelism = defaultParallelism
	}
	t := &Target{opts: opts, owner: owner(opts.OwnerID), connection: connection}
	var err error
	if t.reader, t.writer, err = newClients(connection.Config, t.owner.manager()); err != nil {
		return nil, err
	}
	t.discovery.client = t.reader
	t.background, t.stop = context.WithCancel(context.Background())
	return t, nil
}

// Close ends the target's watches and releases its lock.
func (t *Target) Close(ctx context.Context) error {
	t.stop()
	t.running.Wait()
	return t.lease.release(ctx)
}

// reach returns the server's version. It asks once, so that an unreachable server costs one timeout.
func (t *Target) reach(ctx context.Context) (string, error) {
	return t.reached.get(struct{}{}, func() (string, error) {
		ctx, cancel := withTimeoutOnceConnecting(ctx, reachTimeout)
		defer cancel()
		var info struct {
			GitVersion string `json:"gitVersion"`
		}
		err := t.reader.getPath(ctx, "/version", &info)
		switch {
		case err == nil:
			return info.GitVersion, nil
		case apierrors.IsUnauthorized(err) || isDenied(err):
			return "", explain(err)
		}
		return "", fmt.Errorf("%w at %s: %w: check the network and the kubeconfig", ErrUnreachable, t.connection.Config.Host, err)
	})
}

// withTimeoutOnceConnecting starts the clock at the first attempt to connect. Before that a credential plugin runs,
// and may wait for a person to log in.
func withTimeoutOnceConnecting(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	start := sync.OnceFunc(func() {
		time.AfterFunc(timeout, func() { cancel(fmt.Errorf("no answer within %s", timeout)) })
	})
	trace := &httptrace.ClientTrace{GetConn: func(string) { start() }, GotConn: func(httptrace.GotConnInfo) { start() }}
	return httptrace.WithClientTrace(ctx, trace), func() { cancel(nil) }
}

// objection says why this cluster must not be touched at all, or returns "".
func (t *Target) objection(serverVersion string, stored *inventory) string {
	host := t.connection.Config.Host
	switch {
	case stored.Version > formatVersion:
		return fmt.Sprintf("the inventory at %s has format %d, from a newer clusterctl: upgrade this one", host, stored.Version)
	case stored.exists() && stored.Owner != t.owner:
		return fmt.Sprintf("the cluster at %s is managed as %q, not as %q. If it is the wrong cluster, choose another with "+
			"--context. If the cluster was renamed, add this line under spec: ownerID: %s", host, stored.Owner, t.owner, stored.Owner)
	case !stored.exists() && t.connection.Guessed != "" && !t.opts.Teardown:
		return fmt.Sprintf("nobody manages the cluster at %s yet, and the kubeconfig has several contexts. To claim it, name the "+
			"right one in spec.kubernetes.context or with --context (the current one is %s)", host, t.connection.Guessed)
	}
	server, serverErr := version.ParseGeneric(serverVersion)
	wanted, wantedErr := version.ParseGeneric(t.opts.Version)
	if serverErr == nil && wantedErr == nil && !t.opts.Teardown && server.LessThan(wanted.WithPatch(0)) {
		return fmt.Sprintf("the spec is for Kubernetes %s, but the cluster at %s runs %s: lower spec.kubernetes.version, or upgrade the cluster first",
			t.opts.Version, host, serverVersion)
	}
	return ""
}

// identify returns the UID of kube-system, which lasts as long as the cluster does.
func (t *Target) identify(ctx context.Context) (string, error) {
	namespace, err := t.reader.get(ctx, namespaces(), "", systemNamespace)
	if isDenied(err) {
		return t.connection.Config.Host, nil
	}
	if err != nil {
		return "", fmt.Errorf("reading the namespace %s: %w", systemNamespace, explain(err))
	}
	return string(namespace.GetUID()), nil
}

func namespaces() resource { return coreResource("Namespace", "namespaces", false) }

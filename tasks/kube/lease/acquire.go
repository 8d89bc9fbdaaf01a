package lease

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// RunLock is the Lease in kube-system that a run holds while it writes.
const RunLock = "clusterctl"

// ErrHeld is wrapped by the error of a wait that timed out.
var ErrHeld = errors.New("another run holds the lock")

// Options say which Lease is the lock, who asks for it, and how patiently.
type Options struct {
	Namespace, Name string
	// Identity tells people who is running, such as "user@host".
	Identity string
	// Timeout bounds the wait for another run.
	Timeout time.Duration
	// Waiting, if set, is called once for each run that is waited for.
	Waiting func(Holder)
	// Annotations, if set, gives those of each write.
	Annotations func() map[string]any
}

// Holder is a run that holds the lock.
type Holder struct {
	Name  string
	Since time.Time
}

func (h Holder) String() string {
	return fmt.Sprintf("%s, since %s", h.Name, h.Since.UTC().Format(time.RFC3339))
}

// holderOf has no name for a Lease that is free.
func holderOf(live *unstructured.Unstructured) Holder {
	since, _ := time.Parse(time.RFC3339Nano, nested.String(live.Object, "spec", "acquireTime"))
	return Holder{nested.String(live.Object, "spec", "holderIdentity"), since}
}

func durationOf(live *unstructured.Unstructured) time.Duration {
	if seconds, _ := nested.Value(live.Object, "spec", "leaseDurationSeconds").(int64); seconds > 0 {
		return time.Duration(seconds) * time.Second
	}
	return duration
}

// looksAbandoned compares the holder's clock with ours. That is a reason to keep watching a Lease, never to take it.
func looksAbandoned(live *unstructured.Unstructured) bool {
	renewed, _ := time.Parse(time.RFC3339Nano, nested.String(live.Object, "spec", "renewTime"))
	return time.Since(renewed) > durationOf(live)
}

// Acquire takes the Lease and renews it until [Lease.Release]. The returned context ends if it is lost.
func Acquire(ctx context.Context, writer *kubeapi.Client, opts Options) (*Lease, context.Context, error) {
	opts.Identity += " " + rand.Text()[:6] // one person may have two runs
	l := &Lease{client: writer, opts: opts}
	if err := l.acquire(ctx); err != nil {
		_ = l.remove(ctx) // a request whose answer was lost may have taken it; failing that, it expires
		return nil, nil, err
	}
	held, lose := context.WithCancelCause(ctx)
	renewing, stop := context.WithCancel(context.WithoutCancel(ctx))
	var done sync.WaitGroup
	done.Go(func() {
		if err := l.keep(renewing); err != nil {
			lose(err)
		}
	})
	l.held, l.stopRenewing = held, func() { stop(); done.Wait() }
	return l, held, nil
}

func (l *Lease) acquire(ctx context.Context) error {
	var (
		began, answered = time.Now(), time.Now()
		other           sighting
		announced       string
	)
	for {
		live, err := l.read(ctx)
		if err == nil && !slices.Contains([]string{"", l.opts.Identity}, holderOf(live).Name) && !other.expired(live) {
			holder := holderOf(live)
			// If a short timeout ended the wait for a dead run's Lease, no run with that timeout could ever take it.
			expiring := !other.renewed && looksAbandoned(live) && durationOf(live) <= duration
			if time.Since(began) > l.opts.Timeout && !expiring {
				return fmt.Errorf("%w (%s): %s: wait for it, or allow a longer timeout", ErrHeld, l, holder)
			}
			if holder.Name != announced && l.opts.Waiting != nil {
				l.opts.Waiting(holder)
			}
			announced, answered = holder.Name, time.Now()
		} else {
			if err == nil || apierrors.IsNotFound(err) {
				if err = l.write(ctx, live); err == nil {
					return nil
				}
			}
			outrun := apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) ||
				apierrors.IsNotFound(err) && live != nil
			if !outrun && !kubeapi.IsTransient(err) || time.Since(answered) > l.patience() {
				return fmt.Errorf("taking the lock (%s): %w", l, kubeapi.Explain(err))
			}
		}
		if !kubeapi.Sleep(ctx, retryInterval) {
			return context.Cause(ctx)
		}
	}
}

// sighting is what watching another run's Lease has shown.
type sighting struct {
	version string
	since   time.Time
	renewed bool
}

// expired takes one more look, and reports whether the Lease has stood still for its whole duration.
func (s *sighting) expired(live *unstructured.Unstructured) bool {
	if version := live.GetResourceVersion(); version != s.version {
		*s = sighting{version, time.Now(), s.version != ""}
	}
	return time.Since(s.since) > durationOf(live)
}

// HolderOf returns the run that holds the lock now, or nil. One look cannot tell a dead run from one whose clock is
// behind, so a Lease that looks abandoned is watched for as long as a renewal takes.
func HolderOf(ctx context.Context, reader *kubeapi.Client, namespace, name string) (*Holder, error) {
	live, err := awaitRenewal(ctx, reader, namespace, name, func(live *unstructured.Unstructured) bool {
		return holderOf(live).Name == "" || !looksAbandoned(live)
	})
	if live == nil || holderOf(live).Name == "" {
		return nil, err
	}
	return new(holderOf(live)), nil
}

// HeldSince reports whether a run that took the lock no later than a moment of its own clock is still at work. That
// takes as long as a renewal does.
func HeldSince(ctx context.Context, reader *kubeapi.Client, namespace, name string, moment time.Time) bool {
	later := func(live *unstructured.Unstructured) bool {
		return holderOf(live).Since.Truncate(time.Second).After(moment)
	}
	live, _ := awaitRenewal(ctx, reader, namespace, name, later) // a lock that cannot be read shows no run
	return live != nil && !later(live)
}

// awaitRenewal returns the Lease once it is renewed or a look at it is enough, and nil if it is gone or stands still.
func awaitRenewal(
	ctx context.Context, reader *kubeapi.Client, namespace, name string, enough func(*unstructured.Unstructured) bool,
) (*unstructured.Unstructured, error) {
	for first, began := "", time.Now(); time.Since(began) <= renewInterval+2*retryInterval; kubeapi.Sleep(ctx,
		retryInterval/2) {
		live, err := reader.Find(ctx, kubeapi.Leases(), namespace, name)
		if err != nil {
			return nil, fmt.Errorf("reading the lock: %w", kubeapi.Explain(err))
		}
		if live == nil || enough(live) || first != "" && first != live.GetResourceVersion() {
			return live, nil
		}
		first = live.GetResourceVersion()
	}
	return nil, nil
}

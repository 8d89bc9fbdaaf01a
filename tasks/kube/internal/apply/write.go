package apply

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/plan"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/ssa"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

var (
	errStale      = errors.New("it was changed after the plan was made: run again")
	errTaken      = errors.New("someone else created it after the plan was made: run again")
	errStillThere = errors.New("the old object is still being deleted")
	// errPrepared ends an attempt that only made the object fit for the next.
	errPrepared = errors.New("its field managers keep changing")
)

func (a *Applier) write(ctx context.Context, p *progress) (kubeapi.Reply, error) {
	switch p.Step.Action {
	case upup.Create:
		return a.create(ctx, p)
	case upup.Replace:
		// Asked once more, since the changes before this one may have altered the answer.
		_, err := a.cluster.Reader.Create(ctx, p.Resource, p.Replacement())
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return kubeapi.Reply{}, fmt.Errorf("its replacement cannot be created: %w", err)
		}
		if _, err := a.delete(ctx, p); err != nil {
			return kubeapi.Reply{}, err
		}
		return a.create(ctx, p)
	}
	answer, err := a.update(ctx, p)
	if apierrors.IsNotFound(err) && p.Provider == upup.NoOp {
		err = errStale
	}
	return answer, err
}

func (a *Applier) create(ctx context.Context, p *progress) (kubeapi.Reply, error) {
	if !p.Served() {
		a.cluster.Discovery.Forget(p.Resource.GroupVersion())
		served, err := a.cluster.Discovery.Exact(ctx, p.Resource.GroupVersionKind)
		if err != nil {
			return kubeapi.Reply{}, err
		}
		p.Desired = p.ServedBy(served, a.cluster.Owner)
	}
	answer, err := a.writer.Apply(ctx, p.Resource, p.Creation(p.NewNamespace), false)
	if !apierrors.IsConflict(err) {
		return answer, err
	}
	switch live, lookupErr := a.writer.Get(ctx, p.Resource, p.Namespace, p.Name); {
	case lookupErr != nil:
		return kubeapi.Reply{}, err
	case kubeapi.IsTerminating(live):
		return kubeapi.Reply{}, errStillThere
	case marks.Same(live, p.Want): // An earlier attempt made it, and its answer was lost.
		answer.Body, err = json.Marshal(live.Object)
		return answer, err
	}
	return kubeapi.Reply{}, errTaken
}

// movedOn reports that a write failed only because the object is no longer in the state that it was made for.
func movedOn(err error) bool {
	return apierrors.IsConflict(err) && !kubeapi.IsFieldConflict(err) || kubeapi.IsOtherUID(err) ||
		errors.Is(err, errPrepared)
}

// conditionally makes a write that the server holds to the resourceVersion of the state that it is given. If the
// object has moved on, as its status does all the time, the write is made for the later state, provided that check
// passes on that. All writes to existing objects go through here.
func (a *Applier) conditionally(
	ctx context.Context, p *progress, live *unstructured.Unstructured,
	check, write func(*unstructured.Unstructured) error,
) error {
	const attempts = 6 // They follow without a pause, since a controller may be busy with the object.
	for attempt := 1; ; attempt++ {
		err := write(live)
		if !movedOn(err) || attempt == attempts {
			return err
		}
		if live, err = a.writer.Get(ctx, p.Resource, p.Namespace, p.Name); err == nil {
			err = check(live)
		}
		if err != nil {
			return err
		}
	}
}

// whileUntouched is conditionally for as long as nobody touches what the manifest is about.
func (a *Applier) whileUntouched(ctx context.Context, p *progress, known ssa.Pair, write func(ssa.Pair) error) error {
	pair := known
	return a.conditionally(ctx, p, known.Live, func(live *unstructured.Unstructured) error {
		if pair = known.With(live); !known.StillHolds(pair, p.Rewrite, p.attempts > 1) {
			return errStale
		}
		return nil
	}, func(*unstructured.Unstructured) error { return write(pair) })
}

// update writes an existing object in up to four steps. After each of them but the last, a later plan can tell from
// its managedFields that the job is not finished.
func (a *Applier) update(ctx context.Context, p *progress) (answer kubeapi.Reply, err error) {
	pair := ssa.NewPair(a.cluster.Owner, p.Want, p.Live)
	step := func(write func(ssa.Pair) error) {
		if err == nil && answer.Body != nil {
			var written *unstructured.Unstructured
			if written, err = kubeapi.ObjectOf(answer, nil); err == nil {
				pair = pair.With(written)
			}
		}
		if err == nil {
			err = a.whileUntouched(ctx, p, pair, write)
		}
	}
	if p.Rewrite != nil {
		var managers any
		step(func(pair ssa.Pair) (err error) {
			body := pair.Body(*p.Rewrite)
			body.SetAPIVersion(p.Want.GetAPIVersion())
			managers = nested.Value(body.Object, "metadata", "managedFields")
			answer, err = a.writer.Update(ctx, p.Resource, body)
			return err
		})
		// The server forgets all field managers of an object that no longer fitted its CRD. Without them, the next
		// change would take others' fields for ours, and remove them.
		step(func(pair ssa.Pair) (err error) {
			if len(pair.Live.GetManagedFields()) == 0 {
				answer, err = a.writer.Update(ctx, p.Resource,
					ssa.With(pair.Live, "metadata", "managedFields", managers))
			}
			return err
		})
	}
	step(func(pair ssa.Pair) (err error) {
		answer, err = a.apply(ctx, p, pair)
		return err
	})
	if kubeapi.IsOutdated(err) && p.Rewrite == nil {
		// The plan's dry run could not see this coming, since the CRD had not changed yet.
		p.Rewrite = &ssa.Rewrite{}
		return a.update(ctx, p)
	}
	if p.Rewrite != nil || pair.EditedByHand() {
		step(func(pair ssa.Pair) error {
			if entries, changed := pair.Settle(p.Defaults); changed {
				return a.writer.SetManagedFields(ctx, p.Resource, pair.Live, entries)
			}
			return nil
		})
	}
	return answer, err
}

func (a *Applier) apply(ctx context.Context, p *progress, pair ssa.Pair) (answer kubeapi.Reply, err error) {
	entries, prepare := pair.HandOver()
	if !prepare {
		// The UID keeps an apply from creating the object anew.
		object := ssa.With(pair.Want, "metadata", "uid", string(pair.Live.GetUID()))
		object.SetResourceVersion(pair.Live.GetResourceVersion())
		answer, err = a.writer.Apply(ctx, p.Resource, object, p.Force || p.Rewrite != nil)
		if entries, prepare = pair.InVersion(); !prepare || !kubeapi.IsUnconvertible(err) {
			return answer, err
		}
	}
	if err := a.writer.SetManagedFields(ctx, p.Resource, pair.Live, entries); err != nil {
		return answer, err
	}
	return answer, errPrepared
}

// delete removes the object if it is still ours, and takes no more along than the plan showed.
func (a *Applier) delete(ctx context.Context, p *progress) (gone bool, err error) {
	unplanned := func(lost []string) error {
		lost = slices.DeleteFunc(lost, func(name string) bool { return slices.Contains(p.Step.Cascade, name) })
		if len(lost) > 0 {
			return fmt.Errorf("it now holds %s, which the plan did not show and which would be deleted with it: run "+
				"again to see a new plan",
				plan.Abridge(lost))
		}
		return nil
	}
	contents, _ := a.cluster.Contents(ctx, p.Live) // The plan has said what cannot be listed.
	if err := unplanned(slices.Concat(contents[0].Protected, contents[0].Foreign)); err != nil {
		return false, err
	}
	err = a.conditionally(ctx, p, p.Live, func(live *unstructured.Unstructured) error {
		switch {
		case live.GetUID() != p.Live.GetUID():
			return nil
		case !marks.Same(live, p.Live):
			return errors.New(
				"its ownership marks were changed after the plan was made, so it was not touched: run again")
		}
		return unplanned(plan.LostFields(ssa.NewPair(a.cluster.Owner, p.Identity(), live)))
	}, func(live *unstructured.Unstructured) (err error) {
		if gone = live.GetUID() != p.Live.GetUID(); !gone {
			gone, err = a.writer.Delete(ctx, p.Resource, live)
		}
		return err
	})
	// These can take hours, and the cluster sees to them.
	if apierrors.IsNotFound(err) || err == nil && kubeapi.HoldsData(p.Kind()) {
		return true, nil
	}
	return gone, err
}

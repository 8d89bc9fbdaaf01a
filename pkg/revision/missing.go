package revision

import (
	"errors"
	"fmt"
	"slices"

	"github.com/clusterctl/clusterctl/tasks/kube/history"
	"github.com/clusterctl/clusterctl/upup"
)

// missing works out, for each addon that the cluster has or is to have, what a run needs to know if it lacks the
// addon's sensitive values.
func (c Choice) missing(store *history.Store, stored history.Tasks) map[string]history.Missing {
	latest, all := store.Latest(), map[string]history.Missing{}
	for name := range store.AddonsOf(latest) {
		all[name] = history.Missing{}
	}
	for _, task := range stored {
		all[task.Addon] = history.Missing{}
	}
	since := map[*history.Revision]history.Missing{}
	for name := range all {
		r := c.of(name)
		if _, found := since[r]; !found {
			since[r] = changesSince(store, r)
		}
		m, then, now := since[r], nameIn(store, name, r), latest.Addons[name].Values
		// They may have changed, and changed back.
		if m.Format1 = r.Format == 1; now != nil && !store.Gap() && slices.Equal(now, r.Addons[then].Values) {
			m.Changed, m.Unknown = nil, false
		}
		if _, err := store.Values(r, then); m.Format1 {
			m.Reason = fmt.Sprintf(
				"revision %d was stored by an older clusterctl, which did not store sensitive values", r.Number)
		} else if m.Reason = fmt.Sprintf("revision %d does not hold them", r.Number); err != nil {
			m.Reason = err.Error()
		}
		all[name] = m
	}
	return all
}

// saved reports whether a revision holds the sensitive values that were last applied to an object.
func saved(store *history.Store, address upup.Key) bool {
	gap := store.Gap()
	for _, r := range slices.Backward(store.Revisions) {
		if task, found := tasksOf(store, r)[address]; found {
			// Credentials that may not read the values can still see that they were stored.
			_, err := store.Values(r, task.Addon)
			return !gap && (task.Sensitive != nil || errors.Is(err, upup.ErrDenied))
		}
		gap = gap || r.Gap
	}
	return false
}

// changesSince returns what the runs after a revision have done to sensitive values.
func changesSince(store *history.Store, r *history.Revision) history.Missing {
	m, previous := history.Missing{Changed: map[upup.Key][]string{}, Unknown: store.Gap()}, r
	for _, later := range store.Revisions[slices.Index(store.Revisions, r)+1:] {
		steps, err := store.Changes(later)
		m.Unknown, previous = m.Unknown || later.Gap || err != nil || later.Number != previous.Number+1, later
		for _, step := range steps {
			switch {
			case step.Hook != "" || step.Action == upup.Create && step.Drift:
			case step.Action == upup.Create || step.Action == upup.Delete:
				m.Changed[step.Address] = append(m.Changed[step.Address], "")
			default:
				m.Changed[step.Address] = append(m.Changed[step.Address], history.SensitiveChanges(step)...)
			}
		}
	}
	return m
}

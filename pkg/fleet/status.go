package fleet

import (
	"context"
	"fmt"
	"slices"

	"github.com/clusterctl/clusterctl/pkg/health"
	"github.com/clusterctl/clusterctl/pkg/run"
)

// Health is a fleet's health. Its JSON form is promised to scripts.
type Health struct {
	FormatVersion string         `json:"format_version"`
	Fleet         string         `json:"fleet"`
	Healthy       bool           `json:"healthy"`
	Clusters      []MemberHealth `json:"clusters"`
}

type MemberHealth struct {
	Name   string          `json:"name"`
	Stage  string          `json:"stage"`
	Status *health.Cluster `json:"status"`
}

// Status reports how each member is doing. One that could not be read is unhealthy, and no error.
func (f *Fleet) Status(ctx context.Context, opts run.Options) (*Health, error) {
	f, err := f.within(opts)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Concat(opts.Addons, opts.SkipAddons) {
		if !f.hasAddon(name) {
			return nil, fmt.Errorf("no spec of %s has an addon named %q: correct the name", f.subject(), name)
		}
	}
	h := &Health{FormatVersion: health.FormatVersion, Fleet: f.Name, Clusters: make([]MemberHealth, len(f.Members))}
	err = f.read(ctx, func(ctx context.Context, i int) {
		m := f.Members[i]
		status, err := run.Status(ctx, m.Spec, opts)
		if err != nil {
			status = health.NewCluster(m.Name)
			status.Errors = []string{err.Error()}
		}
		h.Clusters[i] = MemberHealth{m.Name, m.Stage.Name, status}
	})
	if err != nil {
		return nil, err
	}
	if h.Healthy = !slices.ContainsFunc(h.Clusters, func(c MemberHealth) bool { return !c.Status.Healthy }); h.Healthy {
		err = f.CheckVars(true)
	}
	return h, err
}

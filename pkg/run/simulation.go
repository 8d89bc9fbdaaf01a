package run

import (
	"context"

	"github.com/clusterctl/clusterctl/model"
	"github.com/clusterctl/clusterctl/model/sources"
	"github.com/clusterctl/clusterctl/pkg/run/internal/facts"
	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/dns"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/memory"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/parallel"
)

// Simulation stands in for the cluster and the zones, and keeps in memory what runs write to them. Such a run reads no
// credentials, takes no lock and stores no revision. If it executes, it also applies the addons that are suspended,
// since a real cluster has those from before.
type Simulation struct {
	Server *memory.Server
	// Sources changes what the next run's graph is built from.
	Sources func(*sources.Sources)

	zones parallel.Memo[string, dns.Provider]
}

func (s *Simulation) provider(zone tasks.Zone) (dns.Provider, error) {
	return s.zones.Get(zone.Name, func() (dns.Provider, error) { return &dns.Memory{}, nil })
}

// buildSimulated is build for a simulation.
func (r *run) buildSimulated(ctx context.Context) (err error) {
	if r.Execute {
		r.scope.Suspended = nil
	}
	r.connection.Config = r.Simulation.Server.Config()
	if r.reader, _, err = kubeapi.NewClients(r.connection.Config, ""); err != nil {
		return err
	}
	r.from = r.sources()
	r.from.Cluster = facts.New(r.connection, r.reader, r.spec.Cluster.Spec.OwnerID)
	r.from.Simulated = true
	r.Simulation.Sources(&r.from)
	r.graph, err = model.BuildFrom(ctx, r.spec.Cluster, r.from)
	return err
}

// providers returns the function that gives each zone its provider for this run.
func (r *run) providers() func(tasks.Zone) (dns.Provider, error) {
	if r.Simulation != nil {
		return r.Simulation.provider
	}
	return DNSProviders(r.opts.Scaleway)
}

// Graph returns the tasks that the run planned.
func (r *Result) Graph() *upup.Graph { return r.run.graph }

// Sources returns where the spec's addons come from, for a caller that reads them without a run.
func (s *Spec) Sources(events Events) sources.Sources { return s.sources(events, true) }

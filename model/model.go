// Package model turns a spec into a graph of tasks, without touching the network.
//
// There is one builder for each subject of the spec. A builder only says what should exist: the order among
// Kubernetes objects is inferred afterwards, alike for built-in addons and for the user's own.
package model

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/clusterctl/clusterctl/model/internal/helm/chart"
	"github.com/clusterctl/clusterctl/model/internal/order"
	"github.com/clusterctl/clusterctl/model/sources"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/dns"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/parallel"
)

// maxTasks is the most tasks that one spec may ask for.
const maxTasks = 100_000

// build is what the builders read, and the tasks and errors that they have added so far.
type build struct {
	cluster *v1.Cluster
	// masked is the spec with stand-ins for its sensitive variables, or nil if it has none. unrevealed says why cluster
	// has only stand-ins too, and uncheckedVars that it does for want of a key.
	masked        *v1.Cluster
	unrevealed    error
	uncheckedVars bool
	from          sources.Sources
	trees         parallel.Memo[sources.Remote, fs.FS]
	tasks         []upup.Task
	errs          []error
	// records are the record sets among the tasks.
	records []*dns.RecordSet
	// followed has the keys of the tasks that read addresses.
	followed map[upup.Key]bool
	// unread is set if the tasks of an addon are missing.
	unread bool
}

func (b *build) add(more ...tasks.Task) {
	for _, task := range more {
		b.tasks = append(b.tasks, task)
	}
}

// report notes those of the errors that are not nil. The build goes on, to find the others too.
func (b *build) report(errs ...error) {
	for _, err := range errs {
		// Many addons may lack the same variables.
		if b.unrevealed == nil || !errors.Is(err, b.unrevealed) || !errors.Is(errors.Join(b.errs...), b.unrevealed) {
			b.errs = append(b.errs, err)
		}
	}
}

// Build returns the tasks of a spec that [v1.Load] has accepted, or what every builder found wrong with it.
// Manifests are read from files, where dir is the spec's folder and an absolute path starts at the root.
// Charts are rendered as for an empty cluster, and a source that must be fetched or decrypted is an error.
func Build(cluster *v1.Cluster, files fs.FS, dir string) (*upup.Graph, error) {
	return BuildFrom(context.Background(), cluster, sources.Sources{Files: files, Dir: dir})
}

// BuildFrom is [Build] for this module's own commands, which also hand in downloads, decryption and a cluster's facts.
func BuildFrom(ctx context.Context, cluster *v1.Cluster, from sources.Sources) (*upup.Graph, error) {
	b, ctx := &build{cluster: cluster, from: from}, chart.TakingTurns(ctx, from.Charts)
	b.reveal(ctx)
	// Each builder checks that its subject is on, and sees the tasks of those before it.
	b.addManifests(ctx)
	b.addAPI()
	b.addEtcd()
	b.addAddons()
	b.addRecords()
	b.addHosts()
	b.addController()
	if err := errors.Join(b.errs...); err != nil {
		return nil, err
	}
	if len(b.tasks) > maxTasks {
		return nil, fmt.Errorf("%s: the spec asks for %d tasks, and the limit is %d", cluster.Source("spec"),
			len(b.tasks), maxTasks)
	}
	order.Infer(slices.DeleteFunc(slices.Clone(b.tasks), isIdleHook), dependsOn(cluster), from.Outside == nil)
	return upup.NewGraph(b.tasks)
}

// isIdleHook reports a Helm hook that is never made, and so takes no part in the inferred order.
func isIdleHook(task upup.Task) bool { return task.Meta().Lifecycle == upup.Ignore }

// Records returns the record sets of a spec. It reads and renders no addon, and so lacks their host names.
func Records(cluster *v1.Cluster) ([]*dns.RecordSet, error) {
	b := &build{cluster: cluster}
	b.addAPI()
	b.addEtcd()
	b.addRecords()
	if err := errors.Join(b.errs...); err != nil {
		return nil, err
	}
	_, err := upup.NewGraph(b.tasks)
	return b.records, err
}

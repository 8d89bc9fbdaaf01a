// Package model turns a spec into a graph of tasks, without touching the network.
//
// There is one builder for each subject of the spec. A builder only says what should exist: the order among
// Kubernetes objects is inferred afterwards, alike for built-in addons and for the user's own.
package model

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/clusterctl/clusterctl/model/internal/order"
	v1 "github.com/clusterctl/clusterctl/pkg/apis/cluster/v1"
	"github.com/clusterctl/clusterctl/upup"
)

// maxTasks is the most tasks that one spec may ask for.
const maxTasks = 100_000

// builder adds one subject's tasks to a build. It is called for every spec, so it checks that its subject is on.
type builder func(*build) error

// builders lists the builders. Each sees the tasks of those before it.
func builders() []builder {
	return []builder{
		buildManifests,
		buildAPI,
		buildEtcd,
		buildAddons,
		buildRecords,
	}
}

// build is what the builders read, and the tasks that they have added so far.
type build struct {
	cluster *v1.Cluster
	files   fs.FS
	dir     string
	tasks   []upup.Task
}

func (b *build) add(tasks ...upup.Task) { b.tasks = append(b.tasks, tasks...) }

// Build returns the tasks of a spec that [v1.Load] has accepted, or what every builder found wrong with it.
// Manifests are read from files, where dir is the spec's folder and an absolute path starts at the root.
func Build(cluster *v1.Cluster, files fs.FS, dir string) (*upup.Graph, error) {
	b := &build{cluster: cluster, files: files, dir: dir}
	var errs []error
	for _, addTasks := range builders() {
		errs = append(errs, addTasks(b))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	if len(b.tasks) > maxTasks {
		return nil, fmt.Errorf("%s: the spec asks for %d tasks, and the limit is %d", cluster.Source("spec"), len(b.tasks), maxTasks)
	}
	order.Infer(b.tasks, dependsOn(cluster))
	return upup.NewGraph(b.tasks)
}

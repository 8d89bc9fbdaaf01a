package main

import (
	"bytes"
	"context"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// floorParallelism is clusterctl's default, so that the ratio shows only what clusterctl adds.
const floorParallelism = 32

// floor sends the requests that the work cannot do without, and nothing else: one list of each kind, or a dry run of
// each object and then an apply of each.
func floor(ctx context.Context, work string) error {
	if work == "fleet" {
		return fleetFloor(ctx)
	}
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return err
	}
	client, err := newClient(config)
	if err != nil {
		return err
	}
	if work == "list" {
		return inParallel(len(kinds), func(i int) error {
			body, err := client.Get().AbsPath(kinds[i].path).DoRaw(ctx)
			if err != nil {
				return err
			}
			return new(unstructured.UnstructuredList).UnmarshalJSON(body)
		})
	}
	data, err := os.ReadFile(floorFile)
	if err != nil {
		return err
	}
	objects := slices.Collect(bytes.Lines(data))
	for _, dryRun := range []bool{true, false} {
		if err := inParallel(len(objects), func(i int) error {
			request := client.Patch(types.ApplyPatchType).AbsPath(kinds[i%len(kinds)].path, nameOf(i)).
				Param("fieldManager", "floor")
			if dryRun {
				request.Param("dryRun", "All")
			}
			return request.Body(objects[i]).Do(ctx).Error()
		}); err != nil {
			return err
		}
	}
	return nil
}

// fleetFloor asks each member's server for its version, and then for one list of each kind. It decodes nothing, so its
// time is that of the servers and the proxies.
func fleetFloor(ctx context.Context) error {
	kubeconfig, err := clientcmd.LoadFromFile(os.Getenv("KUBECONFIG"))
	if err != nil {
		return err
	}
	return inParallel(fleetMembers, func(member int) error {
		config, err := clientcmd.NewDefaultClientConfig(*kubeconfig, &clientcmd.ConfigOverrides{
			CurrentContext: contextOf(member),
		}).ClientConfig()
		if err != nil {
			return err
		}
		client, err := newClient(config)
		if err != nil {
			return err
		}
		get := func(path string) error { return client.Get().AbsPath(path).Do(ctx).Error() }
		if err := get("/version"); err != nil {
			return err
		}
		return inParallel(len(kinds), func(i int) error { return get(kinds[i].path) })
	})
}

func newClient(config *rest.Config) (*rest.RESTClient, error) {
	config.QPS = -1
	return rest.UnversionedRESTClientFor(dynamic.ConfigFor(config))
}

func inParallel(count int, do func(i int) error) error {
	var group errgroup.Group
	group.SetLimit(floorParallelism)
	for i := range count {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}

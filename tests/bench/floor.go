package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/engine"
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
	switch work {
	case "list":
		var paths []string
		for _, kind := range kinds {
			paths = append(paths, kind.path)
		}
		return planFloor(ctx, client, manifestFile, paths)
	case "platform":
		return planFloor(ctx, client, "platform/charts/*", platformPaths())
	case "changed":
		var both errgroup.Group
		both.Go(renderFloor)
		both.Go(func() error { return planFloor(ctx, client, "platform/charts/*", platformPaths()) })
		return both.Wait()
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

// planFloor hashes the files, and lists the metadata of each kind. Secrets it lists whole, as they hold the records and
// the generated values. It decodes nothing.
func planFloor(ctx context.Context, client *rest.RESTClient, pattern string, paths []string) error {
	files, err := filepath.Glob(pattern)
	if err != nil {
		return err
	}
	return inParallel(len(paths)+len(files), func(i int) error {
		if i >= len(paths) {
			data, err := os.ReadFile(files[i-len(paths)])
			sha256.Sum256(data)
			return err
		}
		request := client.Get().AbsPath(paths[i])
		if strings.HasSuffix(paths[i], "/secrets") {
			request.Param("labelSelector", "!clusterctl.dev/history")
		} else {
			request.SetHeader("Accept",
				"application/vnd.kubernetes.protobuf;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1")
		}
		return request.Do(ctx).Error()
	})
}

// renderFloor checks the values of the chart that changes and renders it, once. It parses nothing of the result.
func renderFloor() error {
	found, _ := filepath.Glob("platform/charts/" + changedChart + "-[0-9]*.tgz")
	chart, err := loader.Load(found[0])
	if err != nil {
		return err
	}
	values, err := util.ToRenderValues(chart, nil, common.ReleaseOptions{Name: changedChart, IsInstall: true}, nil)
	if err == nil {
		_, err = engine.Render(chart, values)
	}
	return err
}

// platformPaths returns the collections in which the forty charts have objects.
func platformPaths() (paths []string) {
	for api, resources := range map[string]string{
		"/api/v1/": "configmaps namespaces persistentvolumeclaims secrets " +
			"serviceaccounts services",
		"/apis/apps/v1/":                         "daemonsets deployments statefulsets",
		"/apis/admissionregistration.k8s.io/v1/": "mutatingwebhookconfigurations validatingwebhookconfigurations",
		"/apis/apiextensions.k8s.io/v1/":         "customresourcedefinitions",
		"/apis/batch/v1/":                        "jobs",
		"/apis/monitoring.coreos.com/v1/":        "alertmanagers prometheuses prometheusrules servicemonitors",
		"/apis/networking.k8s.io/v1/":            "ingressclasses networkpolicies",
		"/apis/policy/v1/":                       "poddisruptionbudgets",
		"/apis/rbac.authorization.k8s.io/v1/":    "clusterrolebindings clusterroles rolebindings roles",
	} {
		for resource := range strings.FieldsSeq(resources) {
			paths = append(paths, api+resource)
		}
	}
	return paths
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

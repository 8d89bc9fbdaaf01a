package kubeapi

import (
	"cmp"
	"context"
	"net/http"
	"net/url"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"k8s.io/klog/v2"

	"github.com/clusterctl/clusterctl/upup/nested"
)

const pageSize = "500"

// Query picks objects of one resource.
type Query struct {
	Resource
	Namespace      string // It is empty for all namespaces.
	Labels, Fields string
	// MetadataOnly has List and Watch leave out all of an object but its metadata.
	MetadataOnly bool
}

func (c *Client) search(q Query, params url.Values) *rest.Request {
	request := c.request(http.MethodGet, q.Resource, q.Namespace, "")
	if q.MetadataOnly {
		kind := "PartialObjectMetadataList"
		if params.Has("watch") {
			kind = "PartialObjectMetadata"
		}
		request.SetHeader("Accept", "application/json;as="+kind+";g=meta.k8s.io;v=v1,application/json")
	}
	params.Set("labelSelector", q.Labels)
	params.Set("fieldSelector", q.Fields)
	for key := range params {
		if value := params.Get(key); value != "" {
			request.Param(key, value)
		}
	}
	return request
}

// List hands each object to visit once, a page at a time, and returns the version to watch from.
func (c *Client) List(
	ctx context.Context, q Query, visit func(*unstructured.Unstructured),
) (resourceVersion string, err error) {
	visited := map[types.NamespacedName]bool{}
	for next, limit, restarts := "", pageSize, 0; ; {
		asker := *c
		if next != "" || restarts > 0 || q.MetadataOnly { // Only a plain first page is worth remembering.
			asker.answers = nil
		}
		page, err := ObjectOf(asker.read(ctx, c.search(q, url.Values{"limit": {limit}, "continue": {next}}), "", once))
		if next != "" && statusOf(err).Code == http.StatusGone {
			// etcd has compacted the list's snapshot away. If that happens again, only a list in one piece will end.
			if next, restarts = "", restarts+1; restarts > 1 {
				limit = ""
			}
			continue
		}
		if err != nil {
			return "", err
		}
		// The first snapshot's version, since a watch must not miss what became of the objects visited then.
		resourceVersion, next = cmp.Or(resourceVersion, page.GetResourceVersion()), page.GetContinue()
		for _, item := range nested.Maps(page.Object, "items") {
			object := &unstructured.Unstructured{Object: item}
			name := types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
			if visited[name] {
				continue
			}
			if next != "" {
				visited[name] = true
			}
			object.SetGroupVersionKind(q.GroupVersionKind) // Items of built-in kinds come without a kind.
			visit(object)
		}
		if next == "" {
			return resourceVersion, nil
		}
	}
}

// ResourceVersion returns the version to watch from, for one who needs no list.
func (c *Client) ResourceVersion(ctx context.Context, q Query) (string, error) {
	page, err := ObjectOf(c.do(ctx, c.search(q, url.Values{"limit": {"1"}})))
	if err != nil {
		return "", err
	}
	return page.GetResourceVersion(), nil
}

// Watch hands each change since resourceVersion to visit. It resumes a broken stream, and returns when ctx ends or
// watching leads nowhere: it is denied, the version has expired, or a stream brought nothing. Then list again.
func (c *Client) Watch(
	ctx context.Context, q Query, resourceVersion string, visit func(object *unstructured.Unstructured, deleted bool),
) {
	ctx, stop := context.WithCancel(klog.NewContext(ctx, klog.Logger{}))
	defer stop()
	var last string
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, resourceVersion, &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, from metav1.ListOptions) (watch.Interface, error) {
			if from.ResourceVersion == last {
				stop()
			}
			last = from.ResourceVersion
			params := url.Values{"watch": {"true"}, "allowWatchBookmarks": {"true"}, "resourceVersion": {last}}
			return c.search(q, params).Watch(ctx)
		},
	})
	if err != nil {
		return // The list had no version, as with an aggregated API that cannot be watched.
	}
	for event := range watcher.ResultChan() {
		if object, ok := event.Object.(*unstructured.Unstructured); ok && event.Type != watch.Error {
			visit(object, event.Type == watch.Deleted)
		}
	}
}

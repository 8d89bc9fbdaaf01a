// Package facts reads what charts may learn of a cluster. It never writes, and asks each thing once.
package facts

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/tasks/kube/record"
	"github.com/clusterctl/clusterctl/upup/parallel"
)

// Cluster implements [sources.Cluster]. It is safe for concurrent use.
type Cluster struct {
	connection kube.Connection
	client     *kubeapi.Client
	discovery  *kubeapi.Discovery
	owner      string

	once    sync.Once
	basics  basics
	lookups parallel.Memo[lookup, []map[string]any]
	asked   sync.Map                                                     // the keys of lookups
	secrets parallel.Memo[string, map[string]*unstructured.Unstructured] // ours, by namespace and name
	history parallel.Memo[struct{}, map[record.ID]*record.State]
}

// basics is what every chart needs.
type basics struct {
	version string
	served  []string
	records record.Listing
	err     error
}

type lookup struct {
	kind            schema.GroupVersionKind
	namespace, name string
}

// New returns the facts of a cluster, as one owner's addons see them. It makes no request.
func New(connection kube.Connection, client *kubeapi.Client, owner string) *Cluster {
	return &Cluster{connection: connection, client: client, discovery: kubeapi.NewDiscovery(client), owner: owner}
}

func (c *Cluster) read(ctx context.Context) *basics {
	c.once.Do(func() {
		b := &c.basics
		var core, groups []string
		var coreErr, groupsErr error
		all, contact := errgroup.WithContext(ctx)
		// This one alone tells quickly that the server is out of reach.
		all.Go(func() (err error) { b.version, err = c.client.Version(contact); return err })
		all.Go(func() error { core, coreErr = c.client.Served(contact, "/api"); return nil })
		all.Go(func() error { groups, groupsErr = c.client.Served(contact, "/apis"); return nil })
		all.Go(func() error { b.records = record.List(contact, c.client, marks.Owner(c.owner)); return nil })
		// Nearly all lookups are of this API.
		all.Go(func() error { _, _ = c.discovery.Exact(contact, kubeapi.Secrets().GroupVersionKind); return nil })
		if err := all.Wait(); err != nil {
			*b = basics{err: err}
			return
		}
		b.served, b.err = slices.Sorted(slices.Values(slices.Concat(core, groups))), cmp.Or(coreErr, groupsErr)
	})
	return &c.basics
}

func (c *Cluster) Capabilities(ctx context.Context) (version string, apiVersions []string, err error) {
	b := c.read(ctx)
	return b.version, b.served, b.err
}

func (c *Cluster) Records(ctx context.Context) record.Listing { return c.read(ctx).records }

// Lookup finds nothing of a kind that is not served, whose CRD may come in the same run.
func (c *Cluster) Lookup(
	ctx context.Context, kind schema.GroupVersionKind, namespace, name string,
) ([]map[string]any, error) {
	key := lookup{kind, namespace, name}
	c.asked.Store(key, true)
	return c.lookups.Get(key, func() (objects []map[string]any, err error) {
		keep := func(object *unstructured.Unstructured) {
			object.SetManagedFields(nil)
			objects = append(objects, object.Object)
		}
		resolve := c.discovery.Exact
		if kind.Version == "" {
			kind.Version, resolve = "v1", c.discovery.AnyVersion
		}
		in, err := resolve(ctx, kind)
		switch {
		case err != nil:
		case name == "":
			_, err = c.client.List(ctx, kubeapi.Query{Resource: in, Namespace: namespace}, keep)
		case !in.Namespaced || namespace != "":
			var object *unstructured.Unstructured
			if object, err = c.get(ctx, in, namespace, name); err == nil {
				keep(object)
			}
		}
		return objects, kubeapi.Explain(kubeapi.IgnoreAbsent(err))
	})
}

// get looks for a Secret among our own first, if the plan is going to share that list. Most lookups are of those.
func (c *Cluster) get(
	ctx context.Context, in kubeapi.Resource, namespace, name string,
) (*unstructured.Unstructured, error) {
	if in == kubeapi.Secrets() && c.client.Remembers() {
		ours, _ := c.secrets.Get(namespace, func() (map[string]*unstructured.Unstructured, error) {
			byName := map[string]*unstructured.Unstructured{}
			query := kubeapi.Query{Resource: in, Namespace: namespace, Labels: marks.Owner(c.owner).Selector()}
			_, err := c.client.List(ctx, query, func(o *unstructured.Unstructured) { byName[o.GetName()] = o })
			return byName, err
		})
		if ours[name] != nil {
			return ours[name].DeepCopy(), nil
		}
	}
	return c.client.Get(ctx, in, namespace, name)
}

func (c *Cluster) AddonOf(content map[string]any) string {
	if object := (&unstructured.Unstructured{Object: content}); marks.OwnerOf(object) == marks.Owner(c.owner) {
		return marks.Addon(object)
	}
	return ""
}

// Again asks all that was asked once more, and returns the new facts if they differ, or else nil.
func (c *Cluster) Again(ctx context.Context) *Cluster {
	if now := New(c.connection, c.client, c.owner); !c.HoldIn(ctx, now) {
		return now
	}
	return nil
}

// HoldIn reports whether all that was asked has the same answer in other facts.
func (c *Cluster) HoldIn(ctx context.Context, now *Cluster) bool {
	var differs atomic.Bool
	compare := func(a, b any) { differs.CompareAndSwap(false, !reflect.DeepEqual(a, b)) }
	var all sync.WaitGroup
	all.Go(func() { compare(c.read(ctx), now.read(ctx)) })
	for key := range c.asked.Range {
		all.Go(func() {
			l, _ := key.(lookup)
			before, _ := c.Lookup(ctx, l.kind, l.namespace, l.name)
			after, err := now.Lookup(ctx, l.kind, l.namespace, l.name)
			compare([]any{before, nil}, []any{after, err})
		})
	}
	all.Wait()
	return !differs.Load()
}

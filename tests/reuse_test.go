package tests

import (
	"context"
	"errors"
	"maps"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery" //nolint:depguard // only the product must start quickly
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/clusterctl/clusterctl/pkg/sandbox"
)

// A pool passes API servers from script to script, since starting one takes more CPU than most scripts do. A server
// is passed on only when it serves just the resources and objects that it started with, each at its first version.
type pool struct {
	owner testing.TB // the servers end with it
	idle  chan *server
}

// lasting is a script whose cleanups wait for the pool's owner.
type lasting struct {
	testing.TB
	owner testing.TB
}

func (l lasting) Cleanup(f func()) { l.owner.Cleanup(f) }
func (l lasting) TempDir() string  { return l.owner.TempDir() }

// lend gives a server to one script, until that ends.
func (p *pool) lend(tb testing.TB) (s *server) {
	select {
	case s = <-p.idle:
	default:
		s = startServer(lasting{tb, p.owner}, sandbox.Options{})
		// A new server is still making some objects of its own.
		for settled := false; !settled; {
			now, err := s.contents(tb.Context())
			if err != nil {
				tb.Fatal(err)
			}
			s.fresh, settled = now, maps.Equal(now, s.fresh)
		}
	}
	tb.Cleanup(func() {
		if !s.stopped && s.empty(p.owner.Context()) {
			p.idle <- s
		} else if err := s.Close(); err != nil {
			tb.Error(err)
		}
	})
	return s
}

// An entry is an object or, without a name, a resource.
type entry struct {
	resource        schema.GroupVersionResource
	namespace, name string
}

func (s *server) config() *rest.Config {
	config := s.RESTConfig()
	config.WarningHandler = rest.NoWarnings{}
	config.UserAgent = "sandbox-readiness"
	return config
}

// contents returns all that a client can list, with the objects' resource versions. After an error it returns a part.
func (s *server) contents(ctx context.Context) (map[entry]string, error) {
	served, err := discovery.NewDiscoveryClientForConfigOrDie(s.config()).ServerPreferredResources()
	resources, parseErr := discovery.GroupVersionResources(discovery.FilteredBy(discovery.SupportsAllVerbs{
		Verbs: []string{"list", "delete"},
	}, served))
	err = errors.Join(err, parseErr)
	client, found := metadata.NewForConfigOrDie(s.config()), map[entry]string{}
	for resource := range resources {
		found[entry{resource: resource}] = "served"
		list, listErr := client.Resource(resource).List(ctx, metav1.ListOptions{})
		if listErr != nil {
			err = errors.Join(err, listErr)
			continue
		}
		for _, object := range list.Items {
			// The server renews its own.
			if resource.Resource != "leases" || !strings.HasPrefix(object.Name, "apiserver-") {
				found[entry{resource, object.Namespace, object.Name}] = object.ResourceVersion
			}
		}
	}
	return found, err
}

// empty deletes what a script has left, and reports whether the server is then as new.
func (s *server) empty(ctx context.Context) bool {
	const rounds, worthDeleting = 4, 100
	client := metadata.NewForConfigOrDie(s.config())
	for range rounds {
		now, err := s.contents(ctx)
		if err == nil && maps.Equal(now, s.fresh) {
			return true
		}
		for e, version := range s.fresh {
			if now[e] != version {
				return false
			}
			delete(now, e)
		}
		if len(now) > worthDeleting {
			return false
		}
		for e := range now {
			if e.name == "" {
				continue
			}
			// The next round shows what has failed.
			objects := client.Resource(e.resource).Namespace(e.namespace)
			if e.resource.Resource != "customresourcedefinitions" { // whose finalizer deletes their objects
				_, _ = objects.Patch(ctx, e.name, types.JSONPatchType,
					[]byte(`[{"op": "remove", "path": "/metadata/finalizers"}]`), metav1.PatchOptions{})
			}
			_ = objects.Delete(ctx, e.name, *metav1.NewDeleteOptions(0))
		}
		time.Sleep(200 * time.Millisecond) // for namespaces to go
	}
	return false
}

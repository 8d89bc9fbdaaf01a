package readiness

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/clusterctl/clusterctl/pkg/sandbox"
	"github.com/clusterctl/clusterctl/pkg/sandbox/sandboxtest"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
)

func TestTracker(t *testing.T) {
	world := sandboxtest.Start(t, sandbox.Options{NoDNS: true, NoControllers: true})
	must := func(t *testing.T, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	reader, writer, err := kubeapi.NewClients(world.RESTConfig(), "test")
	must(t, err)
	admin, err := dynamic.NewForConfig(world.RESTConfig())
	must(t, err)

	for _, mode := range []string{"watching", "listing"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			var watches atomic.Int32
			config := world.RESTConfig()
			config.Wrap(func(next http.RoundTripper) http.RoundTripper {
				return transport(func(r *http.Request) (*http.Response, error) {
					if r.URL.Query().Has("watch") && watches.Add(1) > 0 && mode == "listing" {
						r = r.Clone(r.Context())
						r.Header.Set("Impersonate-User", "nobody")
					}
					return next.RoundTrip(r)
				})
			})
			watcher, _, err := kubeapi.NewClients(config, "test")
			must(t, err)
			tracker, ctx := NewTracker(watcher, "owner="+mode, nil), t.Context()
			defer tracker.Close()

			write := func(kind, content string) Object {
				object := parse(t, kind, content)
				in, err := kubeapi.NewDiscovery(reader).Exact(ctx, object.GroupVersionKind())
				must(t, err)
				object.SetName(mode)
				object.SetLabels(map[string]string{"owner": mode})
				if in.Namespaced {
					object.SetNamespace("default")
				}
				written, err := kubeapi.ObjectOf(writer.Create(ctx, in, object))
				must(t, err)
				return Object{Resource: in, Namespace: object.GetNamespace(), Name: mode, Written: written,
					WrittenAt: time.Now()}
			}
			patch := func(o Object, patch string, subresource ...string) {
				_, err := admin.Resource(o.GroupVersion().WithResource(o.Plural)).Namespace(o.Namespace).
					Patch(ctx, o.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)
				must(t, err)
			}
			remove := func(o Object) {
				o.Written.SetResourceVersion("")
				_, err := writer.Delete(ctx, o.Resource, o.Written.DeepCopy())
				must(t, err)
			}
			await := func(want string, ask func() error) {
				t.Helper()
				for deadline := time.Now().Add(time.Minute); !strings.Contains(fmt.Sprint(ask()),
					want); time.Sleep(20 * time.Millisecond) {
					if time.Now().After(deadline) {
						t.Fatalf("got %v, want %q", ask(), want)
					}
				}
			}
			const done = "<nil>"

			held := write("ConfigMap", "metadata: {finalizers: [example.com/a]}")
			claim := write("PersistentVolumeClaim",
				"spec: {storageClassName: "+mode+", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1}}}")
			must(t, tracker.Ready(ctx, held))
			await("no StorageClass", func() error { return tracker.Check(ctx, claim.Written) })
			if watches.Load() > 0 {
				t.Error("an object at hand was watched")
			}
			await("no StorageClass", func() error { return tracker.Ready(ctx, claim) })
			write("StorageClass.storage.k8s.io", "provisioner: example.com/a, volumeBindingMode: WaitForFirstConsumer")
			await(done, func() error { return tracker.Ready(ctx, claim) })

			set := write("ReplicationController",
				"spec: {template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}")
			ready := func() error { return tracker.Ready(ctx, set) }
			await("generation is 1", ready)
			// An object that loses its label leaves the watch as a deleted one does.
			patch(set, `{"metadata": {"labels": {"owner": null}}}`)
			patch(set, `{"status": {"observedGeneration": 1, "replicas": 1, "readyReplicas": 1, `+
				`"availableReplicas": 1}}`, "status")
			await(done, ready)
			remove(set)
			await("someone deleted it", ready)

			gone := func() error { return tracker.Gone(ctx, held, held.Written.GetUID()) }
			patch(held, `{"metadata": {"labels": null}}`)
			remove(held)
			await("held by the finalizers example.com/a", gone)
			patch(held, `{"metadata": {"finalizers": null}}`)
			await(done, gone)

			addresses := func() error {
				found, err := tracker.Addresses(ctx, "default", mode)
				return cmp.Or(err, fmt.Errorf("found %v", found))
			}
			await("does not exist", addresses)
			balancer := write("Service", "spec: {type: LoadBalancer, ports: [{port: 80}]}")
			patch(balancer, `{"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}}`, "status")
			await("found [192.0.2.1]", addresses)
		})
	}
}

type transport func(*http.Request) (*http.Response, error)

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) { return t(r) }

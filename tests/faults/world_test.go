package faults

import (
	"context"
	"net/http"
	"sync"
	"testing"
	"time"

	domain "github.com/scaleway/scaleway-sdk-go/api/domain/v2beta1"
	"github.com/scaleway/scaleway-sdk-go/scw"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/clusterctl/clusterctl/pkg/sandbox"
	"github.com/clusterctl/clusterctl/pkg/sandbox/sandboxtest"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tests/internal/checkout"
	"github.com/clusterctl/clusterctl/upup"
)

// world is a sandbox that also holds other people's records and objects. Cases take turns in it.
type world struct {
	binary    string
	sandbox   *sandbox.Sandbox
	transport http.RoundTripper
	cluster   dynamic.Interface
	dns       *domain.API

	foreignRecords map[string]domain.Record // by id
	foreignObjects map[upup.Key]string      // their resource versions
	// Every kind and object that some spec has asked for. They are looked for whatever marks they bear.
	kinds map[schema.GroupVersionKind]bool
	asked map[upup.Key]bool

	// These are for encrypted files. env goes to the runs that have such files.
	dir, recipient string
	ciphertexts    map[string][]byte
	env            []string

	current spec
	cases   map[string]int
}

func newWorld(t *testing.T) *world {
	w := &world{
		binary: checkout.Build(t), sandbox: sandboxtest.Start(t, sandbox.Options{Zones: []string{zone}}),
		foreignRecords: map[string]domain.Record{}, foreignObjects: map[upup.Key]string{},
		kinds: map[schema.GroupVersionKind]bool{}, asked: map[upup.Key]bool{}, current: spec{Delete: true},
		cases: map[string]int{}, dir: t.TempDir(),
	}
	var err error
	config := w.sandbox.RESTConfig()
	config.WarningHandler = rest.NoWarnings{}
	w.transport, err = rest.TransportFor(rest.AnonymousClientConfig(config))
	must(t, err)
	w.cluster, err = dynamic.NewForConfig(config)
	must(t, err)
	client, err := scw.NewClient(scw.WithAPIURL(w.sandbox.DNS.URL),
		scw.WithAuth(w.sandbox.DNS.AccessKey, w.sandbox.DNS.SecretKey))
	must(t, err)
	w.dns = domain.NewAPI(client)

	w.changeRecords(t, &domain.RecordChange{Add: &domain.RecordChangeAdd{Records: []*domain.Record{
		{Name: "", Type: "MX", TTL: 300, Priority: 10, Data: "10 mail.example.net."},
		{Name: "www", Type: "A", TTL: 300, Data: "192.0.2.80"},
		{Name: "web", Type: "TXT", TTL: 300, Data: `"shares a name with ours"`},
		{Name: "api.staging", Type: "A", TTL: 60, Data: "192.0.2.81"},
		{Name: "_clusterctl-a.api.staging", Type: "TXT", TTL: 60, Data: `"v=1 owner=staging.example.com"`},
	}}})
	for _, record := range w.records(t) {
		w.foreignRecords[record.ID] = *record
	}
	for _, kind := range []string{"ConfigMap", "Secret", "ServiceAccount"} {
		for _, namespace := range []string{"default", "kube-system"} {
			object := &unstructured.Unstructured{
				Object: map[string]any{"apiVersion": "v1", "kind": kind, "metadata": map[string]any{"name": "foreign"}},
			}
			object, err := w.resource(object.GroupVersionKind()).Namespace(namespace).Create(t.Context(),
				object, metav1.CreateOptions{})
			must(t, err)
			w.kinds[object.GroupVersionKind()], w.foreignObjects[keyOf(object)] = true, object.GetResourceVersion()
		}
	}
	var balancer sync.WaitGroup
	balancer.Go(func() { w.balance(t.Context()) })
	t.Cleanup(balancer.Wait)
	return w
}

const balancerAddress = "198.51.100.7"

// balance stands in for a cloud, which gives a LoadBalancer Service its address after a moment.
func (w *world) balance(ctx context.Context) {
	services := w.resource(schema.GroupVersionKind{Version: "v1", Kind: "Service"}).Namespace("shop")
	patch := []byte(`{"status": {"loadBalancer": {"ingress": [{"ip": "` + balancerAddress + `"}]}}}`)
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		// There may be none.
		_, _ = services.Patch(ctx, "web", types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	}, 200*time.Millisecond)
}

func keyOf(object *unstructured.Unstructured) upup.Key {
	return kube.Address(object.GroupVersionKind().GroupKind(), object.GetNamespace(), object.GetName())
}

func (w *world) resource(kind schema.GroupVersionKind) dynamic.NamespaceableResourceInterface {
	resource, _ := meta.UnsafeGuessKindToResource(kind)
	return w.cluster.Resource(resource)
}

func (w *world) objects(t *testing.T) map[upup.Key]*unstructured.Unstructured {
	objects := map[upup.Key]*unstructured.Unstructured{}
	for kind := range w.kinds {
		list, err := w.resource(kind).List(t.Context(), metav1.ListOptions{})
		if apierrors.IsNotFound(err) { // its CRD is gone
			continue
		}
		must(t, err)
		for i := range list.Items {
			objects[keyOf(&list.Items[i])] = &list.Items[i]
		}
	}
	return objects
}

func (w *world) records(t *testing.T) []*domain.Record {
	list, err := w.dns.ListDNSZoneRecords(&domain.ListDNSZoneRecordsRequest{DNSZone: zone}, scw.WithAllPages())
	must(t, err)
	return list.Records
}

func (w *world) changeRecords(t *testing.T, change *domain.RecordChange) {
	_, err := w.dns.UpdateDNSZoneRecords(&domain.UpdateDNSZoneRecordsRequest{
		DNSZone: zone, Changes: []*domain.RecordChange{change},
	})
	must(t, err)
}

func (w *world) leases() dynamic.ResourceInterface {
	return w.resource(schema.GroupVersionKind{Group: "coordination.k8s.io", Version: "v1", Kind: "Lease"}).
		Namespace("kube-system")
}

func (w *world) isLocked(t *testing.T) bool {
	_, err := w.leases().Get(t.Context(), "clusterctl", metav1.GetOptions{})
	if !apierrors.IsNotFound(err) {
		must(t, err)
	}
	return err == nil
}

// patchLease changes the spec of the Lease, if a dead run has left one.
func (w *world) patchLease(t *testing.T, spec string) {
	if _, err := w.leases().Patch(t.Context(), "clusterctl", types.MergePatchType, []byte(`{"spec": `+spec+`}`),
		metav1.PatchOptions{}); !apierrors.IsNotFound(err) {
		must(t, err)
	}
}

// freeLease spares a case the seconds that a dead run's Lease takes to expire. interruptTwice waits for one.
func (w *world) freeLease(t *testing.T) { w.patchLease(t, `{"holderIdentity": null}`) }

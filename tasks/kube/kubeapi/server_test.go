package kubeapi

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/rest"

	"github.com/clusterctl/clusterctl/pkg/sandbox"
	"github.com/clusterctl/clusterctl/pkg/sandbox/sandboxtest"
)

// TestServer is one test because its parts share an API server. Each works in a namespace of its own name.
func TestServer(t *testing.T) {
	world := sandboxtest.Start(t, sandbox.Options{NoDNS: true, NoControllers: true})
	for name, part := range map[string]func(*cluster){
		"values": testValues, "delete": testDelete, "list": testList, "watch": testWatch, "discovery": testDiscovery,
		"access": testAccess, "wording": testWording, "versions": testVersionWording, "policies": testPolicyWording,
		"webhooks": testWebhookWording,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := &cluster{T: t, config: world.RESTConfig(), namespace: name}
			c.reader, c.writer = clients(t, c.config, "test")
			c.must(`{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}`)
			part(c)
		})
	}
}

type cluster struct {
	*testing.T
	config         *rest.Config
	reader, writer *Client
	namespace      string
}

func clients(t *testing.T, config *rest.Config, manager string) (reader, writer *Client) {
	reader, writer, err := NewClients(config, manager)
	if err != nil {
		t.Fatal(err)
	}
	return reader, writer
}

func (c *cluster) check(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

// eventually waits for what the server loads in the background.
func (c *cluster) eventually(try func() error) {
	c.Helper()
	deadline := time.Now().Add(time.Minute)
	for err := try(); err != nil; err = try() {
		if time.Now().After(deadline) {
			c.Fatal(err)
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func (c *cluster) parse(manifest string) (in Resource, object *unstructured.Unstructured) {
	c.Helper()
	object = &unstructured.Unstructured{}
	c.check(yaml.Unmarshal([]byte("---\n"+strings.NewReplacer("$NS", c.namespace, "\t", " ").Replace(manifest)),
		&object.Object))
	c.eventually(func() (err error) {
		in, err = NewDiscovery(c.reader).Exact(c.Context(), object.GroupVersionKind())
		return err
	})
	if in.Namespaced && object.GetNamespace() == "" {
		object.SetNamespace(c.namespace)
	}
	return in, object
}

func (c *cluster) apply(as *Client, manifest string) (*unstructured.Unstructured, error) {
	c.Helper()
	in, object := c.parse(manifest)
	return ObjectOf(as.Apply(c.Context(), in, object, false))
}

func (c *cluster) must(manifest string) *unstructured.Unstructured {
	c.Helper()
	live, err := c.apply(c.writer, manifest)
	c.check(err)
	return live
}

func configMap(name, metadata string) string {
	return `{apiVersion: v1, kind: ConfigMap, data: {a: b}, metadata: {name: ` + name + `, ` + metadata + `}}`
}

func (c *cluster) define(versions ...string) (*unstructured.Unstructured, error) {
	return c.apply(c.writer,
		`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: things.$NS.example.com},
	  spec: {group: $NS.example.com, scope: Namespaced, names: {kind: Thing, plural: things}, versions: [`+
			strings.Join(versions, ", ")+`]}}`)
}

func version(name string, storage bool, spec string) string {
	return fmt.Sprintf(`{name: %s, served: true, storage: %t, schema: {openAPIV3Schema: {type: object, properties: `+
		`{spec: {type: object, %s}}}}}`, name, storage, spec)
}

func testValues(c *cluster) {
	_, err := c.define(version("v1", true, "x-kubernetes-preserve-unknown-fields: true, x-kubernetes-map-type: atomic"))
	c.check(err)
	var everyKind []rune
	for _, span := range [][2]rune{{0, 0x2100}, {0xd7f0, 0xd7ff}, {0xe000, 0xe001}, {0xfdd0, 0x10010},
		{0x1f600, 0x1f601}, {0x10fffe, 0x10ffff}} {
		for r := span[0]; r <= span[1]; r++ {
			everyKind = append(everyKind, r)
		}
	}
	want := map[string]any{
		"numbers": []any{1e21, 1e20, 1e19, -1e21, 1e-7, 0.1, 1.5e300, 5e-324, int64(math.MaxInt64),
			int64(math.MinInt64)},
	}
	for _, text := range []string{
		string(everyKind), "wait \u0085 done", "\ufeffa", "", " ", "<<", "null", "~", "yes", "0x10", "2001-01-01",
		`\u0085`, `a\`, `":`, "? a", "a\n--- b", strings.Repeat("k", 1001), strings.Repeat("k", 1023),
		strings.Repeat("\u0085", 200), strings.Repeat(`"`, 600),
	} {
		want[text] = map[string]any{text: []any{text}, "a": text}
	}
	in, object := c.parse(`{apiVersion: $NS.example.com/v1, kind: Thing, metadata: {name: odd}}`)
	object.Object["spec"] = want
	live, err := ObjectOf(c.writer.Apply(c.Context(), in, object, false))
	c.check(err)
	if diff := cmp.Diff(want, live.Object["spec"]); diff != "" {
		c.Errorf("sent (-) and stored (+):\n%s", diff)
	}
}

func testDelete(c *cluster) {
	c.must(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}`)
	const pod = `{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {nodeName: %q, containers: [{name: a, ` +
		`image: a}]}}`
	for manifest, want := range map[string]bool{
		configMap("plain", ""):                                                              true,
		configMap("held", "finalizers: [example.com/a]"):                                    false,
		fmt.Sprintf(pod, "unscheduled", ""):                                                 true,
		fmt.Sprintf(pod, "graceful", "node"):                                                false,
		`{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {ports: [{port: 80}]}}`: true,
		`{apiVersion: v1, kind: Namespace, metadata: {name: $NS-2}}`:                        false,
	} {
		in, _ := c.parse(manifest)
		live := c.must(manifest)
		for range 2 {
			gone, err := c.writer.Delete(c.Context(), in, live)
			_, lookup := c.reader.Get(c.Context(), in, live.GetNamespace(), live.GetName())
			if err != nil || gone != want || gone != apierrors.IsNotFound(lookup) {
				c.Errorf("%s: gone is %t, want %t; error %v, then %v", manifest, gone, want, err, lookup)
			}
			live.SetResourceVersion("")
		}
	}

	old := c.must(configMap("moved", ""))
	moved := c.must(configMap("moved", "labels: {a: b}"))
	if gone, err := c.writer.Delete(c.Context(), ConfigMaps(), old); gone || !apierrors.IsConflict(err) {
		c.Errorf("an object that has moved on: gone is %t, error %v", gone, err)
	}
	if _, err := c.reader.Delete(c.Context(), ConfigMaps(), moved); err == nil {
		c.Error("the reader deleted")
	}
	_, err := c.writer.Delete(c.Context(), ConfigMaps(), moved)
	c.check(err)
	c.must(configMap("moved", ""))
	gone, err := c.writer.Delete(c.Context(), ConfigMaps(), old)
	if _, lookup := c.reader.Get(c.Context(), ConfigMaps(), c.namespace, "moved"); !gone ||
		err != nil || lookup != nil {
		c.Errorf("a replaced object: gone is %t, error %v; its successor: %v", gone, err, lookup)
	}
}

// through returns a reader whose requests pass a function, which may answer in the server's place.
func (c *cluster) through(intercept func(*http.Request) *http.Response) *Client {
	config := rest.CopyConfig(c.config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return transport(func(r *http.Request) (*http.Response, error) {
			r = r.Clone(r.Context())
			if response := intercept(r); response != nil {
				return response, nil
			}
			return next.RoundTrip(r)
		})
	})
	reader, _ := clients(c.T, config, "test")
	return reader
}

func testList(c *cluster) {
	want := []string{"a", "b", "c", "d", "e"}
	for _, name := range want {
		c.must(configMap(name, ""))
	}
	for _, expiries := range []int{0, 1, 100} {
		left := expiries
		reader := c.through(func(r *http.Request) *http.Response {
			if r.URL.Query().Has("continue") && left > 0 {
				left--
				return respond(http.StatusGone, "")
			}
			r.URL.RawQuery = strings.Replace(r.URL.RawQuery, "limit="+pageSize, "limit=2", 1)
			return nil
		})
		var got []string
		_, err := reader.List(c.Context(), Query{Resource: ConfigMaps(), Namespace: c.namespace,
			MetadataOnly: expiries == 1}, func(o *unstructured.Unstructured) {
			if got = append(got, o.GetName()); o.GetKind() != "ConfigMap" ||
				(o.Object["data"] == nil) != (expiries == 1) {
				c.Errorf("visited %v", o)
			}
		})
		if err != nil || !slices.Equal(got, want) || expiries > 0 && left == expiries {
			c.Errorf("with %d expiries, %d unused: visited %v, error %v", expiries, left, got, err)
		}
	}
}

func testWatch(c *cluster) {
	q := Query{Resource: ConfigMaps(), Namespace: c.namespace}
	from, err := c.reader.List(c.Context(), q, nil)
	c.check(err)
	live := c.must(configMap("a", ""))
	var watches atomic.Int32
	brief := c.through(func(r *http.Request) *http.Response {
		if r.URL.RawQuery += "&timeoutSeconds=1"; watches.Add(1) == 2 {
			_, _ = c.writer.Delete(c.Context(), ConfigMaps(), live) // or no event comes
		}
		return nil
	})
	ctx, cancel := context.WithTimeout(c.Context(), time.Minute)
	defer cancel()
	var events []bool
	brief.Watch(ctx, q, from, func(_ *unstructured.Unstructured, deleted bool) {
		if events = append(events, deleted); deleted {
			cancel()
		}
	})
	if !slices.Equal(events, []bool{false, true}) {
		c.Errorf("across a broken stream, the events' deleted is %v", events)
	}
}

func testDiscovery(c *cluster) {
	_, err := c.define(version("v1", true, ""), version("v2", false, ""))
	c.check(err)
	thing, _ := c.parse(`{apiVersion: $NS.example.com/v2, kind: Thing}`)
	discovery := NewDiscovery(c.through(func(r *http.Request) *http.Response {
		if r.URL.Path == "/apis/batch/v1" {
			return respond(http.StatusForbidden, "")
		}
		return nil
	}))
	c.eventually(func() error {
		all, err := discovery.All(c.Context())
		if err == nil || !strings.Contains(err.Error(), "batch/v1") || !slices.Contains(all, thing) ||
			!slices.Contains(all, Leases()) || !slices.Contains(all, Pods()) {
			return errors.Join(fmt.Errorf("found %v", all), err)
		}
		for _, r := range all {
			if r.Kind == "Binding" || r.Kind == "Scale" || r.GroupKind() == thing.GroupKind() && r != thing {
				c.Errorf("found %v", r)
			}
		}
		return nil
	})
	retired := thing.GroupKind().WithVersion("v0")
	if _, err := discovery.Exact(c.Context(), retired); !errors.Is(err, ErrNotServed) {
		c.Errorf("an unknown version: %v", err)
	}
	if found, err := discovery.AnyVersion(c.Context(), retired); found != thing {
		c.Errorf("any version: %v, %v", found, err)
	}
}

// as returns the reader of a user who has one rule in the namespace.
func (c *cluster) as(rule string) *Client {
	c.must(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: user}, rules: [` + rule + `]}`)
	c.must(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: user}, roleRef: {kind: ` +
		`Role, name: user}, subjects: [{kind: User, name: user}]}`)
	config := rest.CopyConfig(c.config)
	config.Impersonate.UserName = "user"
	reader, _ := clients(c.T, config, "test")
	return reader
}

func testAccess(c *cluster) {
	user := c.as(`{apiGroups: [""], resources: [secrets], resourceNames: [a], verbs: [delete]}`)
	c.eventually(func() error {
		a, errA := user.Allowed(c.Context(), "delete", Secrets(), c.namespace, "a")
		b, errB := user.Allowed(c.Context(), "delete", Secrets(), c.namespace, "b")
		if !a || b {
			return fmt.Errorf("allowed: %t and %t", a, b)
		}
		return errors.Join(errA, errB)
	})
}

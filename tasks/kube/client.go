package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

const (
	requestTimeout = time.Minute
	pageSize       = "500"
)

// resource is where the server keeps one kind in one version.
type resource struct {
	schema.GroupVersionKind
	plural     string
	namespaced bool
}

func coreResource(kind, plural string, namespaced bool) resource {
	return resource{schema.GroupVersionKind{Version: "v1", Kind: kind}, plural, namespaced}
}

func apiPath(version schema.GroupVersion) string {
	if version.Group == "" {
		return "/api/" + version.Version
	}
	return path.Join("/apis", version.Group, version.Version)
}

// client speaks to the API server in plain JSON.
type client struct {
	rest    *rest.RESTClient
	manager string
	// dryRun turns every write into a dry run. Reads and dry runs are safe to repeat, so such a client retries them.
	dryRun bool
}

// newClients returns a client that cannot write, and one that can. They share their connections.
func newClients(config *rest.Config, manager string) (reader, writer *client, err error) {
	config = dynamic.ConfigFor(config)
	config.QPS = -1 // parallelism bounds the load, and the server's 429 is obeyed
	config.UserAgent = "clusterctl"
	config.WarningHandler = rest.NoWarnings{} // they go into the plan instead
	shared, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, nil, fmt.Errorf("the kubeconfig's credentials are not usable: %w", err)
	}
	guarded := &http.Client{Transport: readOnly{shared.Transport}}
	reader, writer = &client{manager: manager, dryRun: true}, &client{manager: manager}
	if reader.rest, err = rest.UnversionedRESTClientForConfigAndClient(config, guarded); err != nil {
		return nil, nil, err
	}
	writer.rest, err = rest.UnversionedRESTClientForConfigAndClient(config, shared)
	return reader, writer, err
}

// readOnly is a transport that lets only reads and server-side dry runs through.
type readOnly struct{ next http.RoundTripper }

func (t readOnly) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method != http.MethodGet && (r.Method == http.MethodDelete || r.URL.Query().Get("dryRun") != "All") {
		return nil, fmt.Errorf("%s %s is a write, and planning must not write", r.Method, r.URL.Path)
	}
	if t.next == nil {
		return http.DefaultTransport.RoundTrip(r)
	}
	return t.next.RoundTrip(r)
}

// reply is a successful answer. It is decoded only by those who need it.
type reply struct {
	body     []byte
	warnings []string
}

func (r reply) object() (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	if err := utiljson.Unmarshal(r.body, &object.Object); err != nil {
		return nil, fmt.Errorf("the server's answer is not JSON: %w", err)
	}
	return object, nil
}

func objectOf(r reply, err error) (*unstructured.Unstructured, error) {
	if err != nil {
		return nil, err
	}
	return r.object()
}

func (c *client) request(verb string, in resource, namespace, name string) *rest.Request {
	request := c.rest.Verb(verb).AbsPath(apiPath(in.GroupVersion())).
		NamespaceIfScoped(namespace, namespace != "").Resource(in.plural)
	if name != "" {
		request.Name(name)
	}
	return request
}

func (c *client) do(ctx context.Context, request *rest.Request) (reply, error) {
	const retries, firstDelay = 5, 50 * time.Millisecond
	for attempt := 0; ; attempt++ {
		answer, err := doOnce(ctx, request)
		if !c.dryRun || attempt == retries || !isHiccup(err) || !sleep(ctx, firstDelay<<attempt) {
			return answer, err
		}
	}
}

func doOnce(ctx context.Context, request *rest.Request) (reply, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return reply{}, err
	}
	var answer reply
	for _, warning := range result.Warnings() {
		answer.warnings = append(answer.warnings, warning.Text)
	}
	answer.body, _ = result.Raw()
	return answer, nil
}

func (c *client) getPath(ctx context.Context, path string, into any) error {
	answer, err := c.do(ctx, c.rest.Get().AbsPath(path))
	if err != nil {
		return err
	}
	return json.Unmarshal(answer.body, into)
}

func (c *client) get(ctx context.Context, in resource, namespace, name string) (*unstructured.Unstructured, error) {
	return objectOf(c.do(ctx, c.request(http.MethodGet, in, namespace, name)))
}

// query picks objects of one resource.
type query struct {
	resource
	namespace      string // empty for all
	labels, fields string
}

func (c *client) search(q query, params url.Values) *rest.Request {
	request := c.request(http.MethodGet, q.resource, q.namespace, "")
	params.Set("labelSelector", q.labels)
	params.Set("fieldSelector", q.fields)
	for key := range params {
		if value := params.Get(key); value != "" {
			request.Param(key, value)
		}
	}
	return request
}

// list hands each object to visit, a page at a time, and returns the version to watch from.
func (c *client) list(ctx context.Context, q query, visit func(*unstructured.Unstructured)) (string, error) {
	for next := ""; ; {
		page, err := objectOf(c.do(ctx, c.search(q, url.Values{"limit": {pageSize}, "continue": {next}})))
		if err != nil {
			return "", err
		}
		for _, item := range listAt(page.Object, "items") {
			object := &unstructured.Unstructured{Object: asMap(item)}
			object.SetGroupVersionKind(q.GroupVersionKind) // items of built-in kinds come without
			visit(object)
		}
		if next = page.GetContinue(); next == "" {
			return page.GetResourceVersion(), nil
		}
	}
}

func (c *client) write(ctx context.Context, request *rest.Request, content any) (reply, error) {
	body, err := json.Marshal(content)
	if err != nil {
		return reply{}, err
	}
	if c.dryRun {
		request.Param("dryRun", "All")
	}
	return c.do(ctx, request.Param("fieldManager", c.manager).Body(body))
}

func (c *client) apply(ctx context.Context, in resource, object *unstructured.Unstructured, force bool) (reply, error) {
	request := c.request(http.MethodPatch, in, object.GetNamespace(), object.GetName()).
		SetHeader("Content-Type", string(types.ApplyPatchType))
	// An apply rejects unknown fields whatever this says. Any other value has the server parse the body a second time,
	// for duplicate keys, which a marshalled map cannot have.
	request.Param("fieldValidation", "Ignore")
	if force {
		request.Param("force", "true")
	}
	return c.write(ctx, request, object.Object)
}

func (c *client) post(ctx context.Context, in resource, object *unstructured.Unstructured) (reply, error) {
	return c.write(ctx, asStrictJSON(c.request(http.MethodPost, in, object.GetNamespace(), "")), object.Object)
}

func (c *client) put(ctx context.Context, in resource, object *unstructured.Unstructured) (reply, error) {
	return c.write(ctx, asStrictJSON(c.request(http.MethodPut, in, object.GetNamespace(), object.GetName())), object.Object)
}

// setManagers replaces an object's managedFields. It fails with a conflict if the object has moved on.
func (c *client) setManagers(ctx context.Context, in resource, live *unstructured.Unstructured, entries []any) error {
	request := c.request(http.MethodPatch, in, live.GetNamespace(), live.GetName()).
		SetHeader("Content-Type", string(types.MergePatchType))
	_, err := c.write(ctx, request, map[string]any{"metadata": map[string]any{
		"resourceVersion": live.GetResourceVersion(), "managedFields": entries,
	}})
	return err
}

// delete removes this very object, not a later one of its name, and lets the cluster collect its children.
func (c *client) delete(ctx context.Context, in resource, live *unstructured.Unstructured) error {
	body := fmt.Sprintf(`{"propagationPolicy":"Background","preconditions":{"uid":%q}}`, live.GetUID())
	_, err := c.do(ctx, asJSON(c.request(http.MethodDelete, in, live.GetNamespace(), live.GetName())).Body([]byte(body)))
	if isGone(err) {
		return nil
	}
	return err
}

func asJSON(request *rest.Request) *rest.Request {
	return request.SetHeader("Content-Type", "application/json")
}

func asStrictJSON(request *rest.Request) *rest.Request {
	return asJSON(request).Param("fieldValidation", "Strict")
}

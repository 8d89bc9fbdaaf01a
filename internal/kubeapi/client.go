// Package kubeapi talks to a Kubernetes API server in plain JSON, and tells its errors apart.
package kubeapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"path"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/clusterctl/clusterctl/internal/nested"
)

const (
	requestTimeout = time.Minute
	pageSize       = "500"
)

// Resource is where the server keeps one kind in one version.
type Resource struct {
	schema.GroupVersionKind
	Plural     string
	Namespaced bool
}

func coreResource(kind, plural string, namespaced bool) Resource {
	return Resource{schema.GroupVersionKind{Version: "v1", Kind: kind}, plural, namespaced}
}

func apiPath(version schema.GroupVersion) string {
	if version.Group == "" {
		return "/api/" + version.Version
	}
	return path.Join("/apis", version.Group, version.Version)
}

// Client speaks to the API server in plain JSON.
type Client struct {
	rest          *rest.RESTClient
	host, manager string
	// dryRun turns every write into a dry run. Reads and dry runs are safe to repeat, so such a client retries them.
	dryRun bool
}

// NewClients returns a client that cannot write, and one that can. They share their connections.
func NewClients(config *rest.Config, manager string) (reader, writer *Client, err error) {
	config = dynamic.ConfigFor(config)
	config.QPS = -1 // parallelism bounds the load, and the server's 429 is obeyed
	config.UserAgent = "clusterctl"
	config.WarningHandler = rest.NoWarnings{} // they go into the plan instead
	shared, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, nil, fmt.Errorf("the kubeconfig's credentials are not usable: %w", err)
	}
	guarded := &http.Client{Transport: readOnly{shared.Transport}}
	reader, writer = &Client{host: config.Host, manager: manager, dryRun: true}, &Client{host: config.Host, manager: manager}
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

// Reply is a successful answer. It is decoded only by those who need it.
type Reply struct {
	Body     []byte
	Warnings []string
}

func (r Reply) object() (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	if err := utiljson.Unmarshal(r.Body, &object.Object); err != nil {
		return nil, fmt.Errorf("the server's answer is not JSON: %w", err)
	}
	return object, nil
}

func ObjectOf(r Reply, err error) (*unstructured.Unstructured, error) {
	if err != nil {
		return nil, err
	}
	return r.object()
}

func (c *Client) request(verb string, in Resource, namespace, name string) *rest.Request {
	request := c.rest.Verb(verb).AbsPath(apiPath(in.GroupVersion())).
		NamespaceIfScoped(namespace, namespace != "").Resource(in.Plural)
	if name != "" {
		request.Name(name)
	}
	return request
}

func (c *Client) do(ctx context.Context, request *rest.Request) (Reply, error) {
	const retries, firstDelay = 5, 50 * time.Millisecond
	for attempt := 0; ; attempt++ {
		answer, err := doOnce(ctx, request)
		if !c.dryRun || attempt == retries || !IsTransient(err) || !Sleep(ctx, firstDelay<<attempt) {
			return answer, err
		}
	}
}

func doOnce(ctx context.Context, request *rest.Request) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return Reply{}, err
	}
	var answer Reply
	for _, warning := range result.Warnings() {
		answer.Warnings = append(answer.Warnings, warning.Text)
	}
	answer.Body, _ = result.Raw()
	return answer, nil
}

func (c *Client) getPath(ctx context.Context, path string, into any) error {
	answer, err := c.do(ctx, c.rest.Get().AbsPath(path))
	if err != nil {
		return err
	}
	return json.Unmarshal(answer.Body, into)
}

func (c *Client) Get(ctx context.Context, in Resource, namespace, name string) (*unstructured.Unstructured, error) {
	return ObjectOf(c.do(ctx, c.request(http.MethodGet, in, namespace, name)))
}

// Query picks objects of one resource.
type Query struct {
	Resource
	Namespace      string // empty for all
	Labels, Fields string
	MetadataOnly   bool
}

func (c *Client) search(q Query, params url.Values) *rest.Request {
	request := c.request(http.MethodGet, q.Resource, q.Namespace, "")
	params.Set("labelSelector", q.Labels)
	params.Set("fieldSelector", q.Fields)
	for key := range params {
		if value := params.Get(key); value != "" {
			request.Param(key, value)
		}
	}
	return request
}

// List hands each object to visit, a page at a time, and returns the version to watch from.
func (c *Client) List(ctx context.Context, q Query, visit func(*unstructured.Unstructured)) (string, error) {
	for next := ""; ; {
		page, err := ObjectOf(c.do(ctx, c.search(q, url.Values{"limit": {pageSize}, "continue": {next}})))
		if err != nil {
			return "", err
		}
		for _, item := range nested.List(page.Object, "items") {
			object := &unstructured.Unstructured{Object: nested.AsMap(item)}
			object.SetGroupVersionKind(q.GroupVersionKind) // items of built-in kinds come without
			visit(object)
		}
		if next = page.GetContinue(); next == "" {
			return page.GetResourceVersion(), nil
		}
	}
}

func (c *Client) write(ctx context.Context, request *rest.Request, content any) (Reply, error) {
	body, err := json.Marshal(content)
	if err != nil {
		return Reply{}, err
	}
	if c.dryRun {
		request.Param("dryRun", "All")
	}
	return c.do(ctx, request.Param("fieldManager", c.manager).Body(body))
}

func (c *Client) Apply(ctx context.Context, in Resource, object *unstructured.Unstructured, force bool) (Reply, error) {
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

func (c *Client) Create(ctx context.Context, in Resource, object *unstructured.Unstructured) (Reply, error) {
	return c.write(ctx, asStrictJSON(c.request(http.MethodPost, in, object.GetNamespace(), "")), object.Object)
}

func (c *Client) Update(ctx context.Context, in Resource, object *unstructured.Unstructured) (Reply, error) {
	return c.write(ctx, asStrictJSON(c.request(http.MethodPut, in, object.GetNamespace(), object.GetName())), object.Object)
}

// SetManagedFields replaces an object's managedFields. It fails with a conflict if the object has moved on.
func (c *Client) SetManagedFields(ctx context.Context, in Resource, live *unstructured.Unstructured, entries []any) error {
	request := c.request(http.MethodPatch, in, live.GetNamespace(), live.GetName()).
		SetHeader("Content-Type", string(types.MergePatchType))
	_, err := c.write(ctx, request, map[string]any{"metadata": map[string]any{
		"resourceVersion": live.GetResourceVersion(), "managedFields": entries,
	}})
	return err
}

// Delete removes this very object, and lets the cluster collect its children. If live has a resourceVersion and the
// object has moved on, that is a conflict. An object that finalizers or a grace period hold is not gone.
func (c *Client) Delete(ctx context.Context, in Resource, live *unstructured.Unstructured) (gone bool, err error) {
	preconditions := map[string]any{"uid": live.GetUID()}
	if version := live.GetResourceVersion(); version != "" {
		preconditions["resourceVersion"] = version
	}
	body, _ := json.Marshal(map[string]any{"propagationPolicy": "Background", "preconditions": preconditions})
	last, err := ObjectOf(c.do(ctx, asJSON(c.request(http.MethodDelete, in, live.GetNamespace(), live.GetName())).Body(body)))
	switch {
	case IsGone(err):
		return true, nil
	case err != nil:
		return false, err
	}
	return !IsTerminating(last), nil
}

// Allowed asks whether the credentials may do something.
func (c *Client) Allowed(ctx context.Context, verb string, in Resource, namespace, name string) (bool, error) {
	reviews := Resource{schema.GroupVersionKind{Group: "authorization.k8s.io", Version: "v1", Kind: "SelfSubjectAccessReview"}, "selfsubjectaccessreviews", false}
	review := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"resourceAttributes": map[string]any{
		"verb": verb, "group": in.Group, "version": in.Version, "resource": in.Plural, "namespace": namespace, "name": name,
	}}}}
	review.SetGroupVersionKind(reviews.GroupVersionKind)
	review, err := ObjectOf(c.Create(ctx, reviews, review))
	return err == nil && nested.Value(review.Object, "status", "allowed") == true, err
}

const reachTimeout = 5 * time.Second

var ErrUnreachable = errors.New("cannot reach the API server")

// ErrNoConnection says that the kubeconfig leads to no cluster, so nothing was tried.
var ErrNoConnection = errors.New("cannot connect to a cluster")

// Version returns the server's version, such as "v1.34.3".
func (c *Client) Version(ctx context.Context) (string, error) {
	ctx, cancel := withTimeoutOnceConnecting(ctx, reachTimeout)
	defer cancel()
	var info struct {
		GitVersion string `json:"gitVersion"`
	}
	err := c.getPath(ctx, "/version", &info)
	if err == nil || apierrors.IsUnauthorized(err) || IsDenied(err) {
		return info.GitVersion, Explain(err)
	}
	return "", fmt.Errorf("%w at %s: %w: check the network and the kubeconfig", ErrUnreachable, c.host, err)
}

func asJSON(request *rest.Request) *rest.Request {
	return request.SetHeader("Content-Type", "application/json")
}

func asStrictJSON(request *rest.Request) *rest.Request {
	return asJSON(request).Param("fieldValidation", "Strict")
}

// withTimeoutOnceConnecting starts the clock at the first attempt to connect. Before that a credential plugin runs,
// and may wait for a person to log in.
func withTimeoutOnceConnecting(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	start := sync.OnceFunc(func() {
		time.AfterFunc(timeout, func() { cancel(fmt.Errorf("no answer within %s", timeout)) })
	})
	trace := &httptrace.ClientTrace{GetConn: func(string) { start() }, GotConn: func(httptrace.GotConnInfo) { start() }}
	return httptrace.WithClientTrace(ctx, trace), func() { cancel(nil) }
}

// Sleep reports whether the time passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// Package kubeapi talks to a Kubernetes API server in plain JSON, and tells its errors apart.
package kubeapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/clusterctl/clusterctl/upup/nested"
	"github.com/clusterctl/clusterctl/upup/parallel"
)

// ErrNoConnection says that the kubeconfig leads to no cluster, so nothing was tried.
var ErrNoConnection = errors.New("cannot connect to a cluster")

// Client speaks to the API server in plain JSON. It is safe for concurrent use, and can serve many runs.
type Client struct {
	rest          *rest.RESTClient
	host, manager string
	// dryRun turns every write into a dry run. Reads and dry runs are safe to repeat, so such a client retries them.
	dryRun bool
	// patience is how long it waits for a server that is restarting or overloaded.
	patience time.Duration
	server   *server
	// answers is nil unless the client is [Client.Remembering].
	answers *parallel.Memo[string, Reply]
}

// NewClients returns a client that cannot write, and one that can. They share their connections.
func NewClients(config *rest.Config, manager string) (reader, writer *Client, err error) {
	config = dynamic.ConfigFor(config)
	config.NegotiatedSerializer = withProtobufErrors{config.NegotiatedSerializer}
	config.QPS = -1 // Parallelism bounds the load, and the server's 429 is obeyed.
	config.UserAgent = "clusterctl"
	config.WarningHandler = rest.NoWarnings{} // They go into the plan instead.
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return &firstAlone{next: next, connected: make(chan struct{})}
	})
	shared, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, nil, fmt.Errorf("the kubeconfig's credentials are not usable: %w", err)
	}
	guarded := &http.Client{Transport: readOnly{shared.Transport}}
	writer = &Client{host: config.Host, manager: manager, server: &server{}}
	reader = &Client{host: config.Host, manager: manager, server: writer.server, dryRun: true, patience: time.Minute}
	if reader.rest, err = rest.UnversionedRESTClientForConfigAndClient(config, guarded); err != nil {
		return nil, nil, err
	}
	writer.rest, err = rest.UnversionedRESTClientForConfigAndClient(config, shared)
	return reader, writer, err
}

// Impatient returns a client that does not wait out a restart, for a caller that asks again by itself.
func (c *Client) Impatient() *Client {
	impatient := *c
	impatient.patience = 0
	return &impatient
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

// firstAlone is a transport that holds requests back until the first has its connection, which HTTP/2 lets them share.
// Otherwise each would make a TLS handshake of its own, and all but one of those would be thrown away.
type firstAlone struct {
	next      http.RoundTripper
	started   atomic.Bool
	connected chan struct{}
}

// longestHold keeps a server that is out of reach from being found out much later.
const longestHold = 500 * time.Millisecond

func (t *firstAlone) RoundTrip(r *http.Request) (*http.Response, error) {
	if t.started.Swap(true) {
		<-t.connected
		return t.next.RoundTrip(r)
	}
	release := sync.OnceFunc(func() { close(t.connected) })
	defer release()
	defer time.AfterFunc(longestHold, release).Stop()
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { release() }}
	return t.next.RoundTrip(r.WithContext(httptrace.WithClientTrace(r.Context(), trace)))
}

// Reply is a successful answer. It is decoded only by those who need it.
type Reply struct {
	Body     []byte
	Warnings []string
}

// ObjectOf decodes the result of a write.
func ObjectOf(r Reply, err error) (*unstructured.Unstructured, error) {
	if err != nil {
		return nil, err
	}
	object := &unstructured.Unstructured{}
	if err := utiljson.Unmarshal(r.Body, &object.Object); err != nil {
		return nil, fmt.Errorf("the server's answer is not JSON: %w", err)
	}
	return object, nil
}

// request passes over the namespace of a kind that has none.
func (c *Client) request(verb string, in Resource, namespace, name string) *rest.Request {
	request := c.rest.Verb(verb).AbsPath(apiPath(in.GroupVersion())).
		NamespaceIfScoped(namespace, in.Namespaced && namespace != "").Resource(in.Plural)
	if name != "" {
		request.Name(name)
	}
	return request
}

func (c *Client) Get(ctx context.Context, in Resource, namespace, name string) (*unstructured.Unstructured, error) {
	return ObjectOf(c.read(ctx, c.request(http.MethodGet, in, namespace, name), "", once))
}

// Find is Get, but returns nil for an object that does not exist.
func (c *Client) Find(ctx context.Context, in Resource, namespace, name string) (*unstructured.Unstructured, error) {
	live, err := c.Get(ctx, in, namespace, name)
	return live, IgnoreAbsent(err)
}

// Allowed asks whether the credentials may do something.
func (c *Client) Allowed(ctx context.Context, verb string, in Resource, namespace, name string) (bool, error) {
	status, err := c.review(ctx, "authorization.k8s.io", "SelfSubjectAccessReview",
		map[string]any{"spec": map[string]any{"resourceAttributes": map[string]any{
			"verb": verb, "group": in.Group, "version": in.Version, "resource": in.Plural, "namespace": namespace,
			"name": name,
		}}})
	return status["allowed"] == true, err
}

// User asks whose the credentials are.
func (c *Client) User(ctx context.Context) (string, error) {
	status, err := c.review(ctx, "authentication.k8s.io", "SelfSubjectReview", map[string]any{})
	return nested.String(status, "userInfo", "username"), err
}

// review sends an object that is only a question, and returns the status that answers it.
func (c *Client) review(ctx context.Context, group, kind string, content map[string]any) (map[string]any, error) {
	content["apiVersion"], content["kind"] = group+"/v1", kind
	question := &unstructured.Unstructured{Object: content}
	in := Resource{GroupVersionKind: question.GroupVersionKind(), Plural: strings.ToLower(kind) + "s"}
	answer, err := ObjectOf(c.Create(ctx, in, question))
	if err != nil {
		return nil, err
	}
	return nested.Map(answer.Object, "status"), nil
}

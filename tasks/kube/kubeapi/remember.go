package kubeapi

import (
	"context"
	"errors"
	"net/url"

	"k8s.io/client-go/rest"

	"github.com/clusterctl/clusterctl/upup/parallel"
)

// Remembering returns a client that makes each read only once, and from then on repeats its answer. The parts of a
// preview can thus share their reads, and ask ahead for one another.
func (c *Client) Remembering() *Client {
	remembering := *c
	remembering.answers = &parallel.Memo[string, Reply]{}
	return &remembering
}

// Remembers reports whether the client is [Client.Remembering].
func (c *Client) Remembers() bool { return c.answers != nil }

// Prefetch has a client that remembers ask what [Client.List] will begin with or, for a query that is MetadataOnly,
// what [Client.ListMetadata] will. Those report a failure.
func (c *Client) Prefetch(ctx context.Context, q Query) {
	if q.MetadataOnly {
		_, _ = c.read(ctx, c.search(q, url.Values{}), acceptMetadata, once)
	} else {
		_, _ = c.read(ctx, c.search(q, url.Values{"limit": {pageSize}}), "", once)
	}
}

// read sends a GET. With an empty accept it asks for JSON.
func (c *Client) read(ctx context.Context, request *rest.Request, accept string, try attempt) (Reply, error) {
	if accept != "" {
		request.SetHeader("Accept", accept)
	}
	send := func() (Reply, error) { return c.send(ctx, request, try) }
	if !c.Remembers() {
		return send()
	}
	answer, err := c.answers.Get(accept+" "+request.URL().String(), send)
	if errors.Is(err, context.Canceled) && ctx.Err() == nil { // Whoever asked first has given up.
		return send()
	}
	return answer, err
}

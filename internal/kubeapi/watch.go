package kubeapi

import (
	"context"
	"encoding/json"
	"net/url"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Watch hands each change since version to visit, until the stream ends.
func (c *Client) Watch(ctx context.Context, q Query, version string, visit func(object *unstructured.Unstructured, deleted bool)) error {
	body, err := c.search(q, url.Values{"watch": {"true"}, "resourceVersion": {version}}).Stream(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }()
	for decoder := json.NewDecoder(body); ; {
		var event struct {
			Type   string          `json:"type"`
			Object json.RawMessage `json:"object"`
		}
		if err := decoder.Decode(&event); err != nil || event.Type == "ERROR" {
			return err
		}
		object, err := Reply{Body: event.Object}.object()
		if err != nil {
			return err
		}
		visit(object, event.Type == "DELETED")
	}
}

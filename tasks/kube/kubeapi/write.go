package kubeapi

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/clusterctl/clusterctl/upup/nested"
)

func (c *Client) write(ctx context.Context, request *rest.Request, contentType string, content any) (Reply, error) {
	body, err := json.Marshal(content)
	if err != nil {
		return Reply{}, err
	}
	if contentType == string(types.ApplyPatchType) {
		body = asYAML(body)
	}
	if c.dryRun {
		request.Param("dryRun", "All")
	}
	return c.do(ctx, request.SetHeader("Content-Type", contentType).Param("fieldManager", c.manager).Body(body))
}

// Apply is a server-side apply. With force it overrules other managers.
func (c *Client) Apply(ctx context.Context, in Resource, object *unstructured.Unstructured, force bool) (Reply, error) {
	// An apply rejects unknown fields whatever this says. Any other value has the server parse the body a second time,
	// for duplicate keys, which a marshalled map cannot have.
	request := c.request(http.MethodPatch, in, object.GetNamespace(), object.GetName()).Param("fieldValidation",
		"Ignore")
	if force {
		request.Param("force", "true")
	}
	return c.write(ctx, request, string(types.ApplyPatchType), object.Object)
}

// asYAML respells compact JSON so that a YAML parser, which is what reads an apply, finds the same values. YAML takes
// some characters for line breaks and forbids others, unless they are escaped, and a long key must be announced.
func asYAML(body []byte) []byte {
	const longKey = 1000 // The limit is 1024 characters.
	out, opened := make([]byte, 0, len(body)), -1
	for i := 0; i < len(body); i++ {
		switch b := body[i]; {
		case b >= 0x7f:
			r, size := utf8.DecodeRune(body[i:])
			if r <= 0x9f || r == 0xfeff || r == 0xfffe || r == 0xffff {
				out = fmt.Appendf(out, `\u%04x`, r)
			} else {
				out = append(out, body[i:i+size]...) // YAML has no surrogate pairs
			}
			i += size - 1
		case b == '\\':
			out = append(out, b, body[i+1])
			i++
		case b != '"':
			out = append(out, b)
		case opened < 0:
			opened, out = len(out), append(out, b)
		default:
			if len(out)-opened > longKey && body[i+1] == ':' {
				out = slices.Insert(out, opened, '?', ' ')
			}
			opened, out = -1, append(out, b)
		}
	}
	return out
}

// Create is a POST.
func (c *Client) Create(ctx context.Context, in Resource, object *unstructured.Unstructured) (Reply, error) {
	request := c.request(http.MethodPost, in, object.GetNamespace(), "")
	return c.write(ctx, request.Param("fieldValidation", "Strict"), runtime.ContentTypeJSON, object.Object)
}

// Update is a PUT. It fails with a conflict if the object has a resourceVersion, and the live one has moved on.
func (c *Client) Update(ctx context.Context, in Resource, object *unstructured.Unstructured) (Reply, error) {
	request := c.request(http.MethodPut, in, object.GetNamespace(), object.GetName())
	return c.write(ctx, request.Param("fieldValidation", "Strict"), runtime.ContentTypeJSON, object.Object)
}

// SetManagedFields replaces an object's managedFields. It fails with a conflict if the object has moved on.
func (c *Client) SetManagedFields(
	ctx context.Context, in Resource, live *unstructured.Unstructured, entries []any,
) error {
	return c.PatchMetadata(ctx, in, live, map[string]any{"managedFields": entries})
}

// PatchMetadata is a merge patch of an object's metadata. It fails with a conflict if the object has moved on.
func (c *Client) PatchMetadata(
	ctx context.Context, in Resource, live *unstructured.Unstructured, metadata map[string]any,
) error {
	metadata["resourceVersion"] = live.GetResourceVersion()
	request := c.request(http.MethodPatch, in, live.GetNamespace(), live.GetName())
	_, err := c.write(ctx, request, string(types.MergePatchType), map[string]any{"metadata": metadata})
	return err
}

// Delete removes this very object, and lets the cluster collect its children. If live has a resourceVersion and the
// object has moved on, that is a conflict. An object that finalizers or a grace period hold is not gone.
func (c *Client) Delete(ctx context.Context, in Resource, live *unstructured.Unstructured) (gone bool, err error) {
	preconditions := map[string]any{"uid": live.GetUID()}
	if version := live.GetResourceVersion(); version != "" {
		preconditions["resourceVersion"] = version
	}
	// Strings only.
	body, _ := json.Marshal(map[string]any{"propagationPolicy": "Background", "preconditions": preconditions})
	request := c.request(http.MethodDelete, in, live.GetNamespace(), live.GetName())
	last, err := ObjectOf(c.do(ctx, request.SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body)))
	switch {
	case IsGone(err):
		return true, nil
	case err != nil:
		return false, err
	}
	// The answer is a Status or the object's last state, and a pod without a grace period is marked even as it goes.
	unheld := len(last.GetFinalizers()) == 0 &&
		nested.Value(last.Object, "metadata", "deletionGracePeriodSeconds") == int64(0)
	return !IsTerminating(last) || unheld, nil
}

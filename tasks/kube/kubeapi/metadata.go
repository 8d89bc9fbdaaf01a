package kubeapi

import (
	"bytes"
	"context"
	"encoding/json"
	"net/url"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// ListMetadata returns the metadata of objects, in one request. It asks for Protocol Buffers, where managedFields stay
// bytes, which saves the server and us most of the work of a list.
func (c *Client) ListMetadata(ctx context.Context, q Query) ([]metav1.PartialObjectMetadata, error) {
	const as = ";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,"
	answer, err := c.do(ctx, c.search(q, url.Values{}).SetHeader("Accept",
		runtime.ContentTypeProtobuf+as+runtime.ContentTypeJSON+as+runtime.ContentTypeJSON))
	if err != nil {
		return nil, err
	}
	var list metav1.PartialObjectMetadataList
	var envelope runtime.Unknown
	if body, isProtobuf := bytes.CutPrefix(answer.Body, []byte("k8s\x00")); !isProtobuf {
		err = json.Unmarshal(body, &list)
	} else if err = envelope.Unmarshal(body); err == nil {
		err = list.Unmarshal(envelope.Raw)
	}
	return list.Items, err
}

package kubeapi

import (
	"bytes"
	"context"
	"encoding/json"
	"net/url"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion/scheme"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
)

// These lists are asked for in Protocol Buffers, where managedFields and data stay bytes. That saves the server and us
// most of the work. Each takes one request.

const (
	asMetadata     = ";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,"
	acceptMetadata = runtime.ContentTypeProtobuf + asMetadata + runtime.ContentTypeJSON + asMetadata +
		runtime.ContentTypeJSON
)

// ListMetadata returns the metadata of objects.
func (c *Client) ListMetadata(ctx context.Context, q Query) ([]metav1.PartialObjectMetadata, error) {
	var list metav1.PartialObjectMetadataList
	err := c.readMessage(ctx, c.search(q, url.Values{}), acceptMetadata, &list)
	return list.Items, err
}

// ListData is for Secrets that hold compressed data. It hands visit each one's data, and enough of the rest to delete
// it.
func (c *Client) ListData(
	ctx context.Context, q Query, visit func(secret *unstructured.Unstructured, data map[string][]byte),
) error {
	var list corev1.SecretList
	request := c.search(q, url.Values{}).SetHeader("Accept-Encoding", "identity")
	if err := c.readMessage(ctx, request, runtime.ContentTypeProtobuf+","+runtime.ContentTypeJSON, &list); err != nil {
		return err
	}
	for _, item := range list.Items {
		secret := &unstructured.Unstructured{}
		secret.SetGroupVersionKind(q.GroupVersionKind)
		secret.SetNamespace(item.Namespace)
		secret.SetName(item.Name)
		secret.SetUID(item.UID)
		secret.SetResourceVersion(item.ResourceVersion)
		secret.SetAnnotations(item.Annotations)
		visit(secret, item.Data)
	}
	return nil
}

type message interface{ Unmarshal([]byte) error }

func (c *Client) readMessage(ctx context.Context, request *rest.Request, accept string, into message) error {
	answer, err := c.read(ctx, request, accept, once)
	if err != nil {
		return err
	}
	body, isProtobuf := bytes.CutPrefix(answer.Body, []byte("k8s\x00"))
	if !isProtobuf {
		return json.Unmarshal(body, into)
	}
	var envelope runtime.Unknown
	if err := envelope.Unmarshal(body); err != nil {
		return err
	}
	return into.Unmarshal(envelope.Raw)
}

// withProtobufErrors lets a client decode the errors of such requests, which come in Protocol Buffers too.
type withProtobufErrors struct{ runtime.NegotiatedSerializer }

func (s withProtobufErrors) SupportedMediaTypes() []runtime.SerializerInfo {
	info, _ := runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), runtime.ContentTypeProtobuf)
	return append(slices.Clip(s.NegotiatedSerializer.SupportedMediaTypes()), info)
}
